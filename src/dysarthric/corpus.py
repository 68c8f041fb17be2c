"""Utterances and immutable collections of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from dysarthric.audio import AudioFile
from dysarthric.errors import DysarthricError
from dysarthric.signal import Signal, Transform

Stream: TypeAlias = Callable[[], Signal]
"""Loads one of an utterance's signals when called."""

CONTROL = "control"
"""The severity of a speaker without dysarthria."""

DYSARTHRIC = "dysarthric"
"""The group of speakers whose severity names a degree of dysarthria, or a cause of it."""

UNCLASSIFIED = "unclassified"
"""The group of speakers whose severity could mean either, such as a number on an unknown scale."""

SYNTHETIC = "synthetic"
"""The severity of a text-to-speech voice."""

_LABELS = ("id", "speaker", "text", "take", "severity", "day", "microphone")

_MISSING_SEVERITIES = ("", "unknown", "n/a", "na", "nan", "null", "?", "-", "unrated", "not rated")
_CONTROL_TERM = re.compile(
    r"\b(?:(?:healthy)?controls?|ctr?ls?|hcs?|healthy|(?:neuro)?typical(?:ly)?|normal|none"
    r"|unimpaired|unaffected|wnl"
    r"|(?:no|non|not|without) ?(?:speech )?(?:dysarthri\w+|impair\w+|disorder\w*|pathol\w+))\b"
)
_DYSARTHRIC_TERM = re.compile(
    r"\b(?:mild(?:ly)?|mod(?:erate(?:ly)?)?|sev(?:ere(?:ly)?)?|profound(?:ly)?|slight|minimal|marked"
    r"|high|mid|medium|low|dys|(?:dys|an)arthri\w+|impaired|disordered|pathological|atypical|patients?"
    r"|als|mnd|pd|parkinson\w*|cp|palsy|stroke|sclerosis|tbi|ataxi\w+|spastic|flaccid|\w+kinetic"
    r"|ms|msa|psp|huntington\w*|down(?:'?s)? syndrome|dystoni\w+|brain injury|extreme|verylow)\b"
)
_UNCERTAINTY_TERM = re.compile(r"\b(?:no|non|not|un|near|nearly|almost|possibl[ey]|suspected)\b|\?")


def normalize_severity(label: str) -> str:
    """Return a severity in lower case: ``"control"`` however it is written, empty if unknown."""
    group = classify_severity(label)
    return group if group in ("", CONTROL) else _fold_severity(label)


@lru_cache(maxsize=4096)
def classify_severity(label: str) -> str:
    """Return ``CONTROL``, ``DYSARTHRIC``, ``SYNTHETIC`` or ``UNCLASSIFIED``; empty if unknown."""
    name = _fold_severity(label)
    if name in _MISSING_SEVERITIES:
        return ""
    if name == SYNTHETIC:
        return SYNTHETIC
    remainder, control_count = _CONTROL_TERM.subn(" ", re.sub(r"[\s_\d-]+", " ", name))
    is_dysarthric = bool(_DYSARTHRIC_TERM.search(remainder))
    if bool(control_count) == is_dysarthric or _UNCERTAINTY_TERM.search(remainder):
        return UNCLASSIFIED
    return DYSARTHRIC if is_dysarthric else CONTROL


def _fold_severity(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).lower().split()).rstrip(".")


@dataclass(frozen=True, slots=True)
class Utterance:
    """One recording of one act of speaking. Nothing is read until a stream is called.

    Attributes:
        id: Unique within its corpus.
        speaker: Who spoke.
        text: What was said, as the corpus writes it.
        take: The act of speaking. Every microphone and every altered copy shares it,
            and no split separates them.
        streams: Loaders by name. ``"audio"`` is always there.
        severity: The speaker's label, ``"control"`` for typical speech; empty if unknown.
        day: The speaker's recording day or visit; empty if unknown.
        microphone: Which microphone; empty if unknown.
        extra: Any other labels, such as a manifest's other columns.
    """

    id: str
    speaker: str
    text: str
    take: str
    streams: Mapping[str, Stream] = field(hash=False)
    severity: str = ""
    day: str = ""
    microphone: str = ""
    extra: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def path(self) -> Path | None:
        """The audio's file, if it comes straight from one."""
        audio = self.streams["audio"]
        return audio.path if isinstance(audio, AudioFile) else None

    def load(self, stream: str = "audio") -> Signal:
        """Read one stream."""
        return self.streams[stream]()

    def label(self, name: str) -> str:
        """The value of a text attribute or of an entry in ``extra``."""
        if name in _LABELS:
            return str(getattr(self, name))
        if name not in self.extra:
            known = ", ".join([*_LABELS, *self.extra])
            raise DysarthricError(f"no label named {name!r}; choose from {known}")
        return self.extra[name]


_Shares: TypeAlias = NDArray[np.float64]
# Not part of a transform's result, because any transform that follows it would drop that.
_timings: ContextVar[list[tuple[_Shares, _Shares]]] = ContextVar("timings")


def report_timing(after: _Shares, before: _Shares) -> None:
    """Tell ``transformed``, from within a transform, of an uneven change of time.

    Args:
        after: Rising points of the result, as shares of its duration from 0 to 1.
        before: Where each lay in the transform's input, likewise.
    """
    _timings.get([]).append((after, before))


@dataclass(frozen=True, eq=False)
class _Altered:
    source: Utterance
    transform: Transform

    def __call__(self) -> Signal:
        return self.transform(self.source.load())

    def retimed(self, name: str) -> Signal:
        stream, audio = self.source.load(name), self.source.load()
        timings: list[tuple[_Shares, _Shares]] = []
        token = _timings.set(timings)
        try:
            duration = self.transform(audio).duration
        finally:
            _timings.reset(token)
        if not (duration and len(audio)):
            return stream
        data, steps = stream.data, stream.rate * audio.duration
        if timings:
            shares = np.arange(len(stream)) / steps
            for after, before in reversed(timings):
                shares += np.interp(shares, after, before - after)
            data = data[np.rint(shares * steps).astype(int).clip(0, len(stream) - 1)]
        return Signal(data, stream.rate * audio.duration / duration)


def transformed(utterance: Utterance, transform: Transform) -> Utterance:
    """A copy, of the same take, whose audio passes through ``transform`` each time it is loaded.

    The other streams stay in step. They get a new rate if the duration changes, and frames are
    repeated or dropped where the transform calls ``report_timing``.
    """
    audio = _Altered(utterance, transform)
    others = {name: partial(audio.retimed, name) for name in utterance.streams}
    return replace(utterance, streams={**others, "audio": audio})


def original(utterance: Utterance) -> Utterance:
    """The recording that a copy from ``transformed`` goes back to; else the utterance itself."""
    audio = utterance.streams["audio"]
    return original(audio.source) if isinstance(audio, _Altered) else utterance


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something that was left out.

    Attributes:
        item: The file, or the table and its line.
        reason: A short phrase that is the same for every item of its kind, so they can be counted.
    """

    item: str
    reason: str

    @classmethod
    def of(cls, utterance: Utterance, reason: str) -> "Skipped":
        """An utterance, named by its file or else by its id."""
        return cls(str(utterance.path or utterance.id), reason)


def require_some(usable: Sized, skipped: Iterable[Skipped], use: str = "trained on") -> None:
    """Refuse to go on with nothing, with the commonest reasons why recordings were left out."""
    if not len(usable):
        raise DysarthricError(f"no recording can be {use}: {commonest_reasons(skipped)}")


def commonest_reasons(skipped: Iterable[Skipped]) -> str:
    """The three main reasons with their counts, for a message that no recording is left."""
    reasons = Counter(item.reason for item in skipped).most_common(3)
    return "; ".join(f"{count:,} x {reason}" for reason, count in reasons) or "there are none"


@dataclass(frozen=True, repr=False)
class Corpus(Sequence[Utterance]):
    """An immutable sequence of utterances, with what was skipped and why.

    Attributes:
        utterances: In a fixed order. Within a take, the preferred microphone comes first.
        skipped: What the reader left out. Selections keep the whole list.
        name: For reports.
        terms: The corpus's makers and terms of use, where known.
    """

    utterances: tuple[Utterance, ...]
    skipped: tuple[Skipped, ...] = ()
    name: str = ""
    terms: str = ""

    def __len__(self) -> int:
        return len(self.utterances)

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self.utterances)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...
    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...
    def __getitem__(self, index: int | slice) -> "Utterance | Corpus":
        if isinstance(index, slice):
            return self.containing(self.utterances[index])
        return self.utterances[index]

    def __repr__(self) -> str:
        return f"<Corpus {self.name!r}: {len(self)} utterances, {len(self.skipped)} skipped>"

    @property
    def speakers(self) -> tuple[str, ...]:
        """The speakers, sorted."""
        return tuple(sorted({utterance.speaker for utterance in self}))

    def containing(self, utterances: Iterable[Utterance]) -> "Corpus":
        """A corpus with this one's name and terms, holding other utterances."""
        return replace(self, utterances=tuple(utterances))

    def filter(self, keep: Callable[[Utterance], bool]) -> "Corpus":
        """The utterances for which ``keep`` is true."""
        return self.containing(filter(keep, self))

    def where(self, /, **labels: str | Collection[str]) -> "Corpus":
        """The utterances whose labels have the given value, or one of the given values.

        ``corpus.where(speaker=["F01", "M05"], microphone="head")``

        Raises:
            DysarthricError: A value occurs nowhere in the corpus, which is usually a typo.
        """
        selection = self
        for name, values in labels.items():
            wanted = {values} if isinstance(values, str) else set(values)
            present = {utterance.label(name) for utterance in self}
            if missing := wanted - present:
                choices = ", ".join(sorted(present - {""})[:20]) or "none"
                raise DysarthricError(f"no {name} {min(missing)!r} in the corpus; it has {choices}")
            selection = self.containing(u for u in selection if u.label(name) in wanted)
        return selection

    def grouped(self, label: str) -> dict[str, "Corpus"]:
        """One corpus for each value of a label, in order of first appearance."""
        groups: dict[str, list[Utterance]] = {}
        for utterance in self:
            groups.setdefault(utterance.label(label), []).append(utterance)
        return {value: self.containing(members) for value, members in groups.items()}
