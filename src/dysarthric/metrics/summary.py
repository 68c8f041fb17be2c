"""From each recording's counts to a group's figures."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dysarthric.metrics.resampling import (
    MIN_SPEAKERS,
    MIN_TAKES,
    Interval,
    Unit,
    ratio_interval,
    sign_flip_p_value,
)
from dysarthric.metrics.wer_wrr import ErrorCounts, rate


@dataclass(frozen=True)
class Summary:
    """One group's figures. Rates are fractions, and ``None`` without reference words.

    Attributes:
        speakers: How many speakers the group holds.
        takes: How many takes.
        recordings: How many scored recordings; more than the takes if every microphone counts.
        counts: Word counts, pooled.
        cer: The pooled character error rate.
        interval: Around ``wer``; ``None`` for too few takes.
        speaker_mean_wer: The unweighted mean of the speakers' own rates.
        speaker_mean_interval: Around that mean; ``None`` for too few speakers.
    """

    speakers: int
    takes: int
    recordings: int
    counts: ErrorCounts
    cer: float | None
    interval: Interval | None
    speaker_mean_wer: float | None
    speaker_mean_interval: Interval | None

    @property
    def wer(self) -> float | None:
        """The pooled word error rate."""
        return self.counts.wer

    @property
    def wrr(self) -> float | None:
        """The pooled word recognition rate."""
        return self.counts.wrr

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        return {"wer": self.wer, "wrr": self.wrr, "words": self.counts.words, **asdict(self)}


@dataclass(frozen=True)
class Difference:
    """How one system differs from another on the same takes.

    Attributes:
        wer: Its WER less the other's, so negative is better; ``None`` without reference words.
        interval: Around that difference; ``None`` for too few takes.
        p_value: Two-sided, from a paired permutation test.
        unit: What the test swaps between the systems.
    """

    wer: float | None
    interval: Interval | None
    p_value: float
    unit: Unit


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts for each scored recording, with the speaker and take that it belongs to.

    Attributes:
        words: Hits, substitutions, deletions and insertions, shape (recordings, 4).
        characters: Character errors and reference characters, shape (recordings, 2).
        speakers: A number for each speaker, shape (recordings,).
        takes: A number for each take, shape (recordings,).
    """

    words: NDArray[np.int64]
    characters: NDArray[np.int64]
    speakers: NDArray[np.int64]
    takes: NDArray[np.int64]

    @property
    def errors(self) -> NDArray[np.int64]:
        """Word errors, shape (recordings,)."""
        return np.asarray(self.words[:, 1:].sum(axis=1))

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Reference words, shape (recordings,)."""
        return np.asarray(self.words[:, :3].sum(axis=1))

    def select(self, recordings: Sequence[int]) -> "Tally":
        """The recordings at these positions."""
        at = np.asarray(recordings, dtype=np.intp)
        return Tally(self.words[at], self.characters[at], self.speakers[at], self.takes[at])

    def summary(self) -> Summary:
        """The figures of all the recordings together."""
        errors, lengths = (_totals(row, self.speakers) for row in (self.errors, self.lengths))
        rates = np.sort(errors[lengths > 0] / lengths[lengths > 0])
        unit, clusters, takes = self._design()
        interval = mean_interval = None
        if takes >= MIN_TAKES:
            totals = _totals(self.errors, clusters), _totals(self.lengths, clusters)
            words = int(lengths.sum())
            interval = ratio_interval(*totals, unit, words)
            if unit == "speaker":
                mean_interval = ratio_interval(rates, np.ones_like(rates), unit, words)
        return Summary(
            speakers=len(lengths),
            takes=len(np.unique(self.takes)),
            recordings=len(self.words),
            counts=ErrorCounts(*self.words.sum(axis=0).tolist()),
            cer=rate(*self.characters.sum(axis=0).tolist()),
            interval=interval,
            speaker_mean_wer=float(rates.mean()) if len(rates) else None,
            speaker_mean_interval=mean_interval,
        )

    def difference_from(self, other: "Tally") -> Difference:
        """Compare with another system's counts for the same recordings, in the same order."""
        unit, clusters, takes = other._design()
        extra, lengths = (
            _totals(row, clusters) for row in (self.errors - other.errors, self.lengths)
        )
        words = int(lengths.sum())
        difference = rate(int(extra.sum()), words)
        interval = (
            ratio_interval(extra, lengths, unit, words, best=-1) if takes >= MIN_TAKES else None
        )
        # A written form in a reference can have readings of different lengths for the two systems.
        if difference is not None and (other_words := int(other.lengths.sum())):
            offset = int(other.errors.sum()) * (1 / words - 1 / other_words)
            difference += offset
            interval = interval and replace(
                interval, low=interval.low + offset, high=interval.high + offset
            )
        return Difference(difference, interval, sign_flip_p_value(extra), unit)

    def _design(self) -> tuple[Unit, NDArray[np.int64], int]:
        """What to resample, which of those each recording is in, and how many takes hold words."""
        spoken = self.lengths > 0
        takes = len(np.unique(self.takes[spoken]))
        if len(np.unique(self.speakers[spoken])) >= MIN_SPEAKERS:
            return "speaker", self.speakers, takes
        return "take", self.takes, takes


def numbered(labels: Iterable[Hashable]) -> NDArray[np.int64]:
    """The same number for equal labels, as ``Tally`` needs for speakers and takes."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], dtype=np.int64)


def _totals(values: NDArray[np.int64], clusters: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.bincount(np.unique(clusters, return_inverse=True)[1], values).astype(np.int64)
