"""The interface through which every system transcribes and is evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, overload

from dysarthric import audio
from dysarthric.corpus import Utterance
from dysarthric.datasets import fingerprints
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.garbage import rare_full_collections
from dysarthric.signal import Signal
from dysarthric.transcript import Transcript

if TYPE_CHECKING:
    from dysarthric.models.checkpoint import Checkpoint

Recording: TypeAlias = str | PathLike[str] | Signal | Utterance
"""Anything that a recogniser accepts."""


class Origin(NamedTuple):
    """How ``load_recognizer`` made a recogniser.

    Attributes:
        checkpoint: The model or the profile.
        language: The one spoken; empty if unknown.
        device: As it was asked for.
        reload: Makes a recogniser with the same options from another checkpoint.
    """

    checkpoint: "Checkpoint"
    language: str
    device: str | None
    reload: "Callable[[Checkpoint], Recognizer]"


class Recognizer(ABC):
    """Turns recordings into transcripts. A subclass supplies ``settings`` and ``recognize``."""

    sample_rate: int = audio.SPEECH_RATE
    """The rate of the audio that ``recognize`` takes, in Hz."""

    group_seconds: float = 120.0
    """About how much audio is read ahead and handed to ``recognize`` at once."""

    origin: Origin | None = None
    """Set by ``load_recognizer``, so that the recogniser can be personalised."""

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts, starting with ``model`` and ``preset``.

        Reports print it, and an evaluation resumes only if it is unchanged.
        """

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The normalised lines of any text that the user gave it, by what each is for.

        Reports state how far they overlap with the test prompts.
        """
        return {}

    def has_learned_from(self, utterance: Utterance) -> bool:
        """Whether this library trained or validated the model on this take."""
        lineage = self.origin and self.origin.checkpoint.lineage
        if not lineage or not lineage.recordings:
            return False
        return lineage.has_learned(fingerprints.every(utterance))

    @abstractmethod
    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""

    @overload
    def transcribe(self, recordings: Recording) -> Transcript: ...  # type: ignore[overload-overlap]
    @overload
    def transcribe(self, recordings: Iterable[Recording]) -> list[Transcript]: ...
    def transcribe(
        self, recordings: Recording | Iterable[Recording]
    ) -> Transcript | list[Transcript]:
        """Transcribe a path, a ``Signal`` or an ``Utterance``, or a list of them.

        Raises:
            AudioError: A file cannot be read. ``transcribe_each`` carries on instead.
        """
        if isinstance(recordings, str | PathLike | Signal | Utterance):
            return self.transcribe([recordings])[0]
        transcripts = []
        for outcome in self.transcribe_each(recordings):
            if isinstance(outcome, AudioError):
                raise outcome
            transcripts.append(outcome)
        return transcripts

    def transcribe_each(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AudioError]:
        """Yield, in order and in bounded memory, each transcript or why its file is unreadable."""
        group: list[Signal | AudioError] = []
        seconds = 0.0
        for recording in recordings:
            try:
                clip = self._load(recording)
            except AudioError as error:
                group.append(error)
                continue
            group.append(clip)
            seconds += clip.duration
            if seconds >= self.group_seconds:
                yield from self._recognize_group(group)
                group, seconds = [], 0.0
        yield from self._recognize_group(group)

    @rare_full_collections()  # The first call loads or compiles kernels.
    def _recognize_group(self, group: list[Signal | AudioError]) -> list[Transcript | AudioError]:
        transcripts = iter(self.recognize([clip for clip in group if isinstance(clip, Signal)]))
        return [next(transcripts) if isinstance(clip, Signal) else clip for clip in group]

    def _load(self, recording: Recording) -> Signal:
        if isinstance(recording, Utterance):
            recording = recording.load()
        if isinstance(recording, Signal):
            return audio.conform(recording, self.sample_rate)
        if isinstance(recording, str | PathLike):
            return audio.read(recording, self.sample_rate)
        raise DysarthricError(
            f"cannot transcribe {type(recording).__name__} values; give a path, an Utterance, "
            "or an array with its rate as Signal(samples, rate)"
        )
