"""How long a run lasts, and how its learning rate rises and falls."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from dysarthric.errors import DysarthricError

Precision: TypeAlias = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Schedule:
    """The settings of a run that do not depend on its task.

    Attributes:
        epochs: Passes over the data.
        minutes: The loop's time budget, with validations and checkpoints, counted across resumes.
        warmup: The share of the run in which the learning rate rises linearly from 0.
        decay: The last share of the run, in which it falls linearly to 0.
        patience: Stop after this many validations without a better score, but not in the warm-up.
        validations: How many are spread over the run. One more precedes the first step.
        clip_norm: The largest norm of all gradients together.
        seed: Decides the order of the data and every random draw.
        precision: The number format of the forward pass. Trained parameters stay in float32.
        checkpoint_seconds: The least time between checkpoints.
    """

    epochs: int
    minutes: float | None = None
    warmup: float = 0.1
    decay: float = 0.5
    patience: int | None = None
    validations: int = 10
    clip_norm: float | None = 1.0
    seed: int = 0
    precision: Precision = "auto"
    checkpoint_seconds: float = 60

    def __post_init__(self) -> None:
        for name, least in {"epochs": 1, "patience": 1, "validations": 1, "seed": 0}.items():
            value = getattr(self, name)
            if value is not None or name != "patience":
                is_valid = isinstance(value, int) and value >= least
                self._require(is_valid, name, f"a whole number, {least} or more")
        for name in ("minutes", "clip_norm"):
            value = getattr(self, name)
            self._require(value is None or 0 < value < math.inf, name, "a number above 0")
        for name in ("warmup", "decay"):
            self._require(0 <= getattr(self, name) <= 1, name, "a share from 0 to 1")
        self._require(self.warmup + self.decay <= 1, "decay", "at most 1 minus warmup")
        self._require(self.checkpoint_seconds >= 0, "checkpoint_seconds", "0 or more")
        choices = get_args(Precision)
        self._require(self.precision in choices, "precision", f"one of {', '.join(choices)}")

    def rate(self, done: float) -> float:
        """The learning rate as a share of its peak, when a share ``done`` of the run is behind."""
        rise = done / self.warmup if self.warmup else 1.0
        fall = (1 - done) / self.decay if self.decay else 1.0
        return max(0.0, min(rise, 1.0, fall))

    def _require(self, condition: bool, name: str, expected: str) -> None:
        if not condition:
            raise DysarthricError(f"{name} must be {expected}, not {getattr(self, name)!r}")
