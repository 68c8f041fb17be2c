"""What happened in a run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class LossPoint:
    """A point of the loss curve.

    Attributes:
        step: The last step that it covers.
        seconds: Since the run began.
        losses: The mean of each named loss since the previous point, without skipped steps.
    """

    step: int
    seconds: float
    losses: Mapping[str, float]


@dataclass(frozen=True)
class ValidationPoint:
    """One validation. A score that is not finite is ``None``, and such a figure is left out.

    Attributes:
        step: The steps behind it.
        seconds: Since the run began.
        score: Lower is better.
        figures: Whatever else the objective measured.
    """

    step: int
    seconds: float
    score: float | None
    figures: Mapping[str, float]


@dataclass(frozen=True)
class History:
    """The record of a finished run.

    Attributes:
        steps: Steps taken.
        epochs: Passes over the data, with the fraction of the last.
        seconds: Time in the loop, across resumes.
        stopped: ``finished``, ``time budget``, ``no improvement``, or how the run failed.
        kept_step: The step whose parameters were kept; 0 for the starting parameters.
        losses: At most 500 points.
        validations: In order, from the one before the first step.
        skipped: Steps whose update was left out because it was not finite.
    """

    steps: int
    epochs: float
    seconds: float
    stopped: str
    kept_step: int
    losses: list[LossPoint]
    validations: list[ValidationPoint]
    skipped: int = 0

    def series(self) -> dict[str, list[tuple[float, float]]]:
        """Each loss's curve, as steps and values."""
        series: dict[str, list[tuple[float, float]]] = {}
        for point in self.losses:
            for name, loss in point.losses.items():
                series.setdefault(name, []).append((point.step, loss))
        return series

    def to_dict(self) -> dict[str, Any]:
        """The record as strict JSON values."""
        return asdict(self)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of ``to_dict``."""
        points = {
            "losses": [LossPoint(**point) for point in document["losses"]],
            "validations": [ValidationPoint(**point) for point in document["validations"]],
        }
        return cls(**{**document, **points})
