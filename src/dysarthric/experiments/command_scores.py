"""Counting what commands got right, what a wake phrase missed, and how long events took."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dysarthric.experiments.breakdown import UNLABELLED, severity_rank
from dysarthric.metrics import Interval
from dysarthric.metrics.resampling import LEVEL, MIN_SPEAKERS, MIN_TAKES, Unit, ratio_interval
from dysarthric.reports import Table
from dysarthric.reports.table import counts, interval_cells, percent


class Decision(NamedTuple):
    """One test. ``heard`` is empty for a rejection, which is right unless ``is_enrolled``."""

    id: str
    speaker: str
    severity: str
    text: str
    heard: str
    is_enrolled: bool


@dataclass(frozen=True)
class Share:
    """So many of so many takes. ``rate`` is ``None`` of none, and ``interval`` of too few."""

    count: int
    total: int
    rate: float | None
    interval: Interval | None

    @classmethod
    def of(cls, outcomes: Sequence[tuple[Decision, bool]]) -> Self:
        """The share that is true, resampling speakers if there are enough, and else takes."""
        flags, interval = np.array([flag for _, flag in outcomes], float), None
        speakers = [each.speaker for each, _ in outcomes]
        takes = [f"{each.speaker} {each.id}" for each, _ in outcomes]
        if len(set(takes)) >= MIN_TAKES:
            unit: Unit = "speaker" if len(set(speakers)) >= MIN_SPEAKERS else "take"
            at = np.unique(speakers if unit == "speaker" else takes, return_inverse=True)[1]
            interval = ratio_interval(np.bincount(at, flags), np.bincount(at), unit, len(flags))
        return cls(
            int(flags.sum()), len(flags), float(flags.mean()) if outcomes else None, interval
        )

    def cells(self) -> list[str]:
        """The total, the rate and the interval."""
        return [*counts(self.total), percent(self.rate), interval_cells(self.interval)[0]]


@dataclass(frozen=True)
class Accuracy:
    """A group's tests.

    Attributes:
        right: Of the takes of enrolled phrases. A rejection counts as not right.
        wrong: How many of those gave another command.
        rejected: How many gave none.
        unenrolled_rejected: Of the takes of other phrases.
    """

    right: Share
    wrong: int
    rejected: int
    unenrolled_rejected: Share

    @classmethod
    def of(cls, decisions: Sequence[Decision]) -> Self:
        """Count these."""
        own = [each for each in decisions if each.is_enrolled]
        right = Share.of([(each, each.heard == each.text) for each in own])
        rejected = sum(not each.heard for each in own)
        others = Share.of([(each, not each.heard) for each in decisions if not each.is_enrolled])
        return cls(right, right.total - right.count - rejected, rejected, others)


def accuracy_by(decisions: Sequence[Decision], label: str) -> dict[str, Accuracy]:
    """By ``speaker`` or ``severity``."""
    groups: dict[str, list[Decision]] = {}
    for each in sorted(decisions, key=lambda d: (severity_rank(d.severity), d.speaker)):
        groups.setdefault(getattr(each, label) or UNLABELLED, []).append(each)
    return {name: Accuracy.of(own) for name, own in groups.items()}


def accuracy_table(title: str, heading: str, groups: Mapping[str, Accuracy]) -> Table:
    """A row for each group."""
    columns = [heading, "Tests", "Right", "95% interval", "Wrong", "Rejected"]
    rows = [
        [name, *a.right.cells(), *counts(a.wrong, a.rejected), *a.unenrolled_rejected.cells()]
        for name, a in groups.items()
    ]
    others = ("Unenrolled", "Of those rejected", "Its interval")
    table = Table(title, [*columns, *others], rows)
    has_others = any(each.unenrolled_rejected.total for each in groups.values())
    return table if has_others else table.without(*others)


class OperatingPoint(NamedTuple):
    """A wake phrase's errors at one threshold. Rates are for one profile."""

    threshold: float
    tests: int
    missed: int
    hours: float
    false_wakes: int

    @property
    def per_hour(self) -> float:
        """False wakes an hour."""
        return self.false_wakes / self.hours

    @property
    def upper_bound(self) -> float:
        """The one-sided 95% Poisson limit of ``per_hour``."""
        from scipy.special import gammaincinv

        return float(gammaincinv(self.false_wakes + 1, LEVEL)) / self.hours


@dataclass(frozen=True)
class WakeScores:
    """What one or more profiles of a wake phrase heard.

    Attributes:
        tests: For each take of the phrase, the log-odds of its best candidate, or -inf.
        false: The log-odds of each candidate in the background.
        seconds: Of background, summed over the profiles.
        checked_seconds: How much of it reached the second stage.
    """

    tests: Sequence[float] = ()
    false: Sequence[float] = ()
    seconds: float = 0.0
    checked_seconds: float = 0.0

    def __add__(self, other: "WakeScores") -> "WakeScores":
        return WakeScores(
            (*self.tests, *other.tests),
            (*self.false, *other.false),
            self.seconds + other.seconds,
            self.checked_seconds + other.checked_seconds,
        )

    def at(self, threshold: float) -> OperatingPoint:
        """The errors if it woke at these log-odds or more."""
        missed = sum(odds < threshold for odds in self.tests)
        false = sum(odds >= threshold for odds in self.false)
        return OperatingPoint(threshold, len(self.tests), missed, self.seconds / 3600, false)


class Delay(NamedTuple):
    """How long a command's event took, in seconds.

    Attributes:
        stream: From the end of the speech to the block of audio that decided it.
        compute: From the arrival of that block to the event.
        pause: The profile's tolerated pause.
    """

    stream: float
    compute: float
    pause: float


def latencies(delays: Sequence[Delay]) -> dict[str, dict[str, float]]:
    """The median and the worst of each measure, in seconds."""
    measures: dict[str, Iterable[float]] = {
        "after the end of speech": (d.stream + d.compute for d in delays),
        "after the tolerated pause": (d.stream + d.compute - d.pause for d in delays),
        "computing alone": (d.compute for d in delays),
    }
    ordered = {name: sorted(values) for name, values in measures.items() if delays}
    return {name: {"median": float(np.median(v)), "worst": v[-1]} for name, v in ordered.items()}


def latency_table(delays: Sequence[Delay]) -> Table:
    """In milliseconds."""
    rows = [
        [name, *counts(*(round(1000 * seconds) for seconds in own.values()))]
        for name, own in latencies(delays).items()
    ]
    note = f"Takes that gave an event: {len(delays)}. Below 0, it came before the pause had passed."
    return Table("Latency", ["Delay (ms)", "Median", "Worst"], rows, note)
