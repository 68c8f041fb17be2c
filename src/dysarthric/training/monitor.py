"""Watching the losses: a curve of bounded size, and the signs of divergence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from dysarthric.errors import DysarthricError
from dysarthric.training.history import LossPoint

_MOST_POINTS = 500
_OPENING_STEPS = 10
_EXPLOSION = 20
"""A loss this many times the opening loss, or than 1 if that is more, is a bad step."""
_MOST_TROUBLE = 20


class TrainingError(DysarthricError):
    """A run that diverged or collapsed before it had improved on its starting parameters."""


class Outcome(IntEnum):
    """What became of a step's update."""

    APPLIED = 0
    RESCALED = 1
    """Skipped because float16's loss scale was too high, which is routine."""
    NOT_FINITE = 2


@dataclass
class Monitor:
    """Takes in every step, in order. Its fields are JSON values, which checkpoints store."""

    steps: int = 0
    skipped: int = 0
    opening: list[float] = field(default_factory=list)
    trouble: int = 0
    """Up by one for a bad step and down by one for a good step."""
    symptom: str = ""
    has_diverged: bool = False
    stride: int = 1
    ends: list[tuple[int, float]] = field(default_factory=list)
    """The step and the time of each point."""
    totals: list[dict[str, tuple[float, int]]] = field(default_factory=list)
    """The sum and the count of each loss at each point."""

    def record(self, losses: Mapping[str, float], outcome: Outcome, seconds: float) -> None:
        """Note the next step."""
        if self.steps % self.stride == 0:
            if len(self.ends) == _MOST_POINTS:
                self._halve()
            self.ends.append((0, 0.0))
            self.totals.append({})
        self.steps += 1
        self.ends[-1] = (self.steps, seconds)
        if outcome == Outcome.APPLIED:
            _add(self.totals[-1], {name: (loss, 1) for name, loss in losses.items()})
        else:
            self.skipped += 1
        if outcome != Outcome.RESCALED and not self.has_diverged:
            self._judge(sum(losses.values()), outcome)

    def divergence(self, *, is_over: bool) -> str:
        """The symptom, if there is one. A short run that is over needs fewer bad steps."""
        was_mostly_bad = is_over and 2 * self.trouble > self.steps
        return self.symptom if self.has_diverged or was_mostly_bad else ""

    def curve(self) -> list[LossPoint]:
        """The mean losses so far."""
        return [
            LossPoint(*end, {name: total / count for name, (total, count) in totals.items()})
            for end, totals in zip(self.ends, self.totals, strict=True)
        ]

    def _judge(self, loss: float, outcome: Outcome) -> None:
        # The opening is the yardstick: a loss that nears 0 and bounces back has not exploded.
        usual = sum(self.opening) / len(self.opening) if self.opening else abs(loss)
        if outcome == Outcome.NOT_FINITE:
            self.symptom = "the loss or its gradient is not finite"
        elif loss > _EXPLOSION * max(usual, 1.0):
            self.symptom = f"the loss rose from {usual:.3g} to {loss:.3g}"
        else:
            self.trouble = max(0, self.trouble - 1)
            if len(self.opening) < _OPENING_STEPS:
                self.opening.append(abs(loss))
            return
        self.trouble += 1
        self.has_diverged = self.trouble >= _MOST_TROUBLE

    def _halve(self) -> None:
        for first, second in zip(self.totals[::2], self.totals[1::2], strict=True):
            _add(first, second)
        self.ends, self.totals, self.stride = self.ends[1::2], self.totals[::2], 2 * self.stride


def _add(totals: dict[str, tuple[float, int]], more: Mapping[str, tuple[float, int]]) -> None:
    for name, (total, count) in more.items():
        total_before, count_before = totals.get(name, (0.0, 0))
        totals[name] = (total_before + total, count_before + count)
