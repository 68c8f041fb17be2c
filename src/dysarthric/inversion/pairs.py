"""Reading each recording's audio with its tracks."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from dysarthric import ema, streams
from dysarthric.audio import conform, read
from dysarthric.audio.segments import AudioSegment
from dysarthric.corpus import Corpus, Skipped, Utterance, commonest_reasons, original
from dysarthric.datasets import fingerprints
from dysarthric.errors import DysarthricError, FileError
from dysarthric.features.framing import FRAME_RATE, frame_count
from dysarthric.models.scheduling import run_on_cores
from dysarthric.reports.skips import skip_notices
from dysarthric.reports.table import plural
from dysarthric.signal import Floats, Signal

_STREAM = "ema"
_FEWEST_FRAMES = 10
_FEWEST_COMPARED, _RATE_ERROR = 4, 0.02
_Result = TypeVar("_Result")


class Pair(NamedTuple):
    """One recording.

    Attributes:
        utterance: Its labels.
        audio: Mono, at 16 kHz.
        tracks: Shape (frames, channels), on the audio's 100 Hz frames. What was not measured is
            NaN, as is the whole of a channel that never moves.
        names: Of the channels.
        durations: Of the audio and the tracks, in seconds. For a segment, of the whole files.
        take: A digest of the tracks, which every microphone and every copy of the audio shares.
    """

    utterance: Utterance
    audio: Signal
    tracks: Floats
    names: tuple[str, ...]
    durations: tuple[float, float]
    take: str

    def prints(self) -> set[str]:
        """Two recordings that share one of these are the same take, whatever their names."""
        return {self.take, fingerprints.of_audio(original(self.utterance))} - {""}


@dataclass
class Reader:
    """Goes through corpora, and keeps what the user should be told about them.

    Attributes:
        tolerance: Seconds by which the durations of audio and tracks may differ.
        skipped: What was left out.
        mismatches: The differences, in seconds, that were tolerated but are worth a notice.
    """

    tolerance: float
    skipped: list[Skipped] = field(default_factory=list)
    mismatches: list[float] = field(default_factory=list)
    _seconds: dict[Path, float] = field(default_factory=dict, repr=False)

    @property
    def notices(self) -> list[str]:
        """What was left out, and what was used although its lengths differ."""
        notices = skip_notices(self.skipped)
        if self.mismatches:
            notices.append(
                f"In {plural(len(self.mismatches), 'recording')}, audio and tracks differ in "
                f"length by up to {max(self.mismatches):.2f} s. They were taken to start together, "
                "and the overhang was not used. If that is unexpected, check ema_rate."
            )
        return notices

    def each(self, corpus: Corpus, work: Callable[[Pair], _Result]) -> Iterator[_Result]:
        """What ``work`` makes of each usable recording, on all cores.

        Raises:
            DysarthricError: None is usable, or the durations show that a rate is wrong.
        """

        def run(utterance: Utterance) -> tuple[tuple[float, float], _Result] | Skipped:
            pair = self._read(utterance)
            return pair if isinstance(pair, Skipped) else (pair.durations, work(pair))

        skipped = list(corpus.skipped)
        used: dict[str, list[tuple[float, float]]] = {}
        for utterance, outcome in zip(corpus, run_on_cores(run, corpus), strict=True):
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
                continue
            (audio, tracks), result = outcome
            used.setdefault(utterance.speaker, []).append((audio, tracks))
            if abs(tracks - audio) > streams.TOLERANCE_SECONDS:
                self.mismatches.append(abs(tracks - audio))
            yield result
        for speaker, durations in used.items():
            _check_rate(speaker, durations)
        self.skipped += skipped
        if not used:
            raise DysarthricError(f"no recording has usable tracks: {commonest_reasons(skipped)}")

    def _read(self, utterance: Utterance) -> Pair | Skipped:
        item = str(utterance.path or utterance.id)
        if _STREAM not in utterance.streams:
            return Skipped(item, "no tracks (a manifest names them in its column ema)")
        try:
            audio, (measured, names) = conform(utterance.load()), _tracks(utterance)
            durations = self._of_files(utterance) or (audio.duration, measured.duration)
        except FileError as error:
            return Skipped(str(error.path), error.cause)
        if abs(durations[0] - durations[1]) > self.tolerance:
            return Skipped(
                f"{item} (audio {durations[0]:.2f} s, tracks {durations[1]:.2f} s)",
                f"audio and tracks differ in length by over {self.tolerance:g} s "
                "(check ema_rate, or raise --tolerance)",
            )
        clock = Signal(np.empty((frame_count(audio.data), 0)), FRAME_RATE)
        tracks = streams.joined({"audio": clock, "tracks": measured}, np.inf).data.copy()
        tracks[round(measured.duration * FRAME_RATE) :] = np.nan
        is_known = np.isfinite(tracks)
        highest = tracks.max(axis=0, where=is_known, initial=-np.inf)
        moves = highest > tracks.min(axis=0, where=is_known, initial=np.inf)
        is_usable = moves & (is_known.sum(axis=0) >= _FEWEST_FRAMES)
        if not is_usable.any():
            return Skipped(item, "no channel has 0.1 s of movement")
        take = hashlib.sha256(measured.data.tobytes()).hexdigest()[:16]
        return Pair(utterance, audio, np.where(is_usable, tracks, np.nan), names, durations, take)

    def _of_files(self, utterance: Utterance) -> tuple[float, float] | None:
        """The durations of a segment's whole files. Its own agree even if the rate is wrong."""
        audio, tracks = utterance.streams["audio"], utterance.streams[_STREAM]
        if not (isinstance(audio, AudioSegment) and isinstance(tracks, ema.TrackFile)):
            return None
        if audio.path not in self._seconds:
            self._seconds[audio.path] = read(audio.path).duration
        return self._seconds[audio.path], tracks.whole().signal.duration


def _check_rate(speaker: str, durations: list[tuple[float, float]]) -> None:
    """A wrong rate keeps short recordings within the tolerance, but shows as a constant ratio."""
    audio, tracks = np.array(durations).T
    ratio, overhang = np.median(tracks / audio), np.median(tracks - audio)
    as_ratio = np.median(np.abs(tracks - ratio * audio))
    as_overhang = np.median(np.abs(tracks - audio - overhang))
    is_constant = len(audio) >= _FEWEST_COMPARED and 2 * (as_ratio + 1 / FRAME_RATE) < as_overhang
    if is_constant and abs(ratio - 1) > _RATE_ERROR:
        raise DysarthricError(
            f"the tracks of the speaker {speaker!r} last {ratio:.2f} times as long as the audio; "
            "check ema_rate"
        )


def _tracks(utterance: Utterance) -> tuple[Signal, tuple[str, ...]]:
    stream = utterance.streams[_STREAM]
    if isinstance(stream, ema.TrackFile):
        tracks = stream.tracks()
        masked = np.where(tracks.valid, tracks.signal.data, np.nan)
        return Signal(masked, tracks.signal.rate), tuple(tracks.names)
    signal = stream()
    channels = math.prod(signal.data.shape[1:])
    masked = np.where(np.isfinite(signal.data), signal.data, np.nan)
    return Signal(masked, signal.rate), tuple(f"channel{number + 1}" for number in range(channels))
