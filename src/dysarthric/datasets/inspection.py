"""A check of every recording in a corpus, in place of listening to each one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from dysarthric.audio import conform
from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets.files import MIN_SECONDS
from dysarthric.errors import DysarthricError, FileError
from dysarthric.signal import Signal, whole_frames
from dysarthric.text import normalize

_FRAME_SECONDS = 0.02
_SPEECH_CONTRAST_DB = 6
_QUIETEST_POWER = 2.0**-30  # One step of 16-bit audio, squared.
_CLIPPED_SHARE = 0.01
_NEAR_PEAK = 0.99
_LONGEST_SECONDS = 60
_LEAD_SECONDS = 8
_SECONDS_PER_CHARACTER = 0.5
_FRAMES_AT_ONCE = 4096

THRESHOLDS: Mapping[str, str] = MappingProxyType(
    {
        "unreadable": "cannot be decoded in full",
        "too short": f"under {MIN_SECONDS} s",
        "silent": f"never rises {_SPEECH_CONTRAST_DB} dB above its own background",
        "clipped": f"over {_CLIPPED_SHARE:.0%} of its samples are at its peak",
        "overlong": f"over {_LONGEST_SECONDS} s, or {_LEAD_SECONDS} s plus "
        f"{_SECONDS_PER_CHARACTER} s a character of its text",
    }
)
"""Each kind of flag, and when a recording gets it."""


@dataclass(frozen=True)
class SpeakerSummary:
    """How much of one speaker a corpus holds, flagged recordings included.

    Attributes:
        speaker: The speaker.
        severity: Their label; several are joined by commas.
        recordings: Counting each microphone.
        takes: Acts of speaking.
        hours: Of readable audio, counting each microphone.
    """

    speaker: str
    severity: str
    recordings: int
    takes: int
    hours: float


@dataclass(frozen=True)
class Flag:
    """A reason to listen to a recording. It stays in the corpus.

    Attributes:
        id: The utterance's id.
        item: Its file, or its id if it has none.
        kind: A key of ``THRESHOLDS``.
        detail: What was measured, or why the file is unreadable.
    """

    id: str
    item: str
    kind: str
    detail: str


@dataclass(frozen=True)
class Inspection:
    """What a corpus holds, what its reader left out, and what looks wrong.

    Attributes:
        speakers: Sorted by name.
        skipped: How many items the reader left out for each reason, commonest first.
        flags: In the corpus's order. A recording may have more than one.
    """

    speakers: tuple[SpeakerSummary, ...]
    skipped: Mapping[str, int] = field(hash=False)
    flags: tuple[Flag, ...]

    @property
    def hours(self) -> float:
        """All the readable audio, counting each microphone."""
        return sum(speaker.hours for speaker in self.speakers)

    @property
    def flagged(self) -> dict[str, int]:
        """How many recordings have each kind of flag, zeros included."""
        return {kind: sum(flag.kind == kind for flag in self.flags) for kind in THRESHOLDS}


def inspect(corpus: Corpus, progress: Callable[[int, int], None] | None = None) -> Inspection:
    """Decode every recording, one at a time, and flag those past ``THRESHOLDS``.

    Args:
        corpus: Any corpus.
        progress: Called after each recording, with the number done and the total.
    """
    hours = dict.fromkeys(corpus.speakers, 0.0)
    flags: list[Flag] = []
    for done, utterance in enumerate(corpus, start=1):
        seconds, faults = _examine(utterance)
        hours[utterance.speaker] += seconds / 3600
        flags += (Flag(utterance.id, str(utterance.path or utterance.id), *f) for f in faults)
        if progress:
            progress(done, len(corpus))
    speakers = tuple(
        SpeakerSummary(
            speaker,
            severity=", ".join(sorted({utterance.severity for utterance in own} - {""})),
            recordings=len(own),
            takes=len({utterance.take for utterance in own}),
            hours=hours[speaker],
        )
        for speaker, own in sorted(corpus.grouped("speaker").items())
    )
    reasons = Counter(skipped.reason for skipped in corpus.skipped)
    return Inspection(speakers, dict(reasons.most_common()), tuple(flags))


def _examine(utterance: Utterance) -> tuple[float, list[tuple[str, str]]]:
    try:
        signal = conform(utterance.load())
    except DysarthricError as error:
        return 0, [("unreadable", error.cause if isinstance(error, FileError) else str(error))]
    return signal.duration, list(_faults(signal, utterance.text))


def _faults(signal: Signal, text: str) -> Iterator[tuple[str, str]]:
    seconds = signal.duration
    if seconds < MIN_SECONDS:
        yield "too short", f"{seconds * 1000:.0f} ms"
        return
    if (contrast := _contrast_db(signal)) < _SPEECH_CONTRAST_DB:
        yield "silent", f"rises {contrast:.1f} dB above its background"
    elif (share := _share_at_peak(signal)) > _CLIPPED_SHARE:
        yield "clipped", f"{share:.1%} of samples at the peak"
    characters = len(normalize(text).replace(" ", ""))
    if seconds > min(_LONGEST_SECONDS, _LEAD_SECONDS + _SECONDS_PER_CHARACTER * characters):
        yield "overlong", f"{seconds:.1f} s for {characters} characters"


def _contrast_db(signal: Signal) -> float:
    """The loudest frame against the quietest twentieth, so that the level does not matter."""
    size = round(_FRAME_SECONDS * signal.rate)
    frames = whole_frames(signal.data, size)
    starts = range(0, len(frames), _FRAMES_AT_ONCE)
    powers = np.concatenate([frames[at : at + _FRAMES_AT_ONCE].var(axis=1) for at in starts])
    powers = np.sort(powers) + _QUIETEST_POWER
    return float(10 * np.log10(powers[-1] / powers[len(powers) // 20]))


def _share_at_peak(signal: Signal) -> float:
    # The recording's own peak, since clipped audio is often turned down afterwards.
    data = signal.data
    limit = _NEAR_PEAK * min(1, max(data.max(), -data.min()))
    return int(np.count_nonzero(data >= limit) + np.count_nonzero(data <= -limit)) / len(data)
