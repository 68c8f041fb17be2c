"""Fitting a run into its time budget, without touching one that fits."""

import math
from dataclasses import dataclass

_SLACK = 0.05
"""How far, as a share of the budget, a run may lag before the clock pulls it along."""
_UNTOUCHED = 0.7
"""The share of the budget after which the learning rate is capped."""
_MARGIN = 1.25
_CHECKPOINT_SHARE = 0.05


@dataclass
class Times:
    """What a run has measured, in seconds on the main process's clock. Checkpoints store it."""

    elapsed: float = 0.0
    first_step_end: float | None = None
    step: float = 0.0
    """The longest recent step."""
    validation: float = 0.0
    validated_at: float = 0.0
    checkpoint: float = 0.0
    checkpointed_at: float = 0.0


@dataclass(frozen=True)
class Budget:
    """Decisions that follow from the times alone, so that all processes take the same."""

    minutes: float | None
    times: Times

    @property
    def left(self) -> float:
        """Seconds for steps, after setting aside the last validation and checkpoint."""
        if self.minutes is None:
            return math.inf
        closing = _MARGIN * (self.times.validation + self.times.checkpoint)
        return 60 * self.minutes - closing - self.times.elapsed

    def has_room(self, seconds: float = 0.0) -> bool:
        """Whether something this long fits, and a step after it."""
        return self.left > _MARGIN * (seconds + self.times.step)

    def done(self) -> float:
        """The least share of the run that counts as done. A run on course is always ahead."""
        if self.minutes is None or self.times.first_step_end is None:
            return 0.0
        spent = self.times.elapsed - self.times.first_step_end
        share = spent / (spent + self.left) if self.left > 0 else 1.0
        return max(0.0, (share - _SLACK) / (1 - _SLACK))

    def rate_cap(self) -> float:
        """The highest learning rate, as a share of the peak. It is 0 when time is up."""
        late = self.times.elapsed - _UNTOUCHED * 60 * (self.minutes or math.inf)
        return self.left / (late + self.left) if late > 0 else 1.0

    def allows_validation(self, *, is_behind: bool) -> bool:
        """A run that is behind gives at most a third of its time to validations."""
        since = self.times.elapsed - self.times.validated_at
        is_too_soon = is_behind and since < 2 * self.times.validation
        return self.has_room(self.times.validation) and not is_too_soon

    def allows_checkpoint(self, interval: float) -> bool:
        """Whether one is due. Slow ones are spaced further apart."""
        since = self.times.elapsed - self.times.checkpointed_at
        is_due = since >= max(interval, self.times.checkpoint / _CHECKPOINT_SHARE)
        return is_due and self.has_room(self.times.checkpoint)
