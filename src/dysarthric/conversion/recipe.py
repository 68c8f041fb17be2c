"""How a converter is trained."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self

from dysarthric.defaults import CONVERTER_SIZES
from dysarthric.errors import DysarthricError
from dysarthric.features.world import COEFFICIENTS

if TYPE_CHECKING:
    from dysarthric.training.schedule import Precision, Schedule

MOST_STEPS, LARGEST_BATCH = 2_000_000, 64
_PAPER = {
    "steps": 269_000,
    "learning_rate": 2e-4,
    "cycle_weight": 10.0,
    "identity_weight": 5.0,
    "identity_steps": 10_000,
}
# The small generator starts as the identity, where the paper's weights would hold it.
_SMALL = {"steps": 6_000, "learning_rate": 1e-3, "cycle_weight": 2.0, "identity_steps": 0}
STRENGTHS = {"paper": 1.0, "small": 0.6}
"""After a short run, part of the change is nearer the target than all of it, and clearer."""
_DEFAULTS = {"paper": _PAPER, "small": _PAPER | _SMALL}


@dataclass(frozen=True)
class ConversionRecipe:
    """The settings of a run. ``None`` means the default for the size.

    Attributes:
        size: ``paper`` or ``small``. By default ``paper`` on a GPU and ``small`` on a CPU.
        steps: Updates.
        minutes: A time budget. A run that would overrun it is shortened.
        batch_size: Crops of each voice in a step.
        masking: Also learn to fill in masked frames, as in MaskCycleGAN-VC.
        learning_rate: The generators'. The discriminators' is half of it.
        cycle_weight: Of the cycle loss, beside 1 for each adversarial loss.
        identity_weight: Of the identity loss.
        identity_steps: How long the identity loss applies.
        coefficients: Mel-cepstral coefficients a frame.
        seed: Decides the starting weights and the crops.
        precision: The number format of training.
    """

    size: str | None = None
    steps: int | None = None
    minutes: float | None = None
    batch_size: int = 1
    masking: bool = False
    learning_rate: float | None = None
    cycle_weight: float | None = None
    identity_weight: float | None = None
    identity_steps: int | None = None
    coefficients: int = COEFFICIENTS
    seed: int = 0
    precision: "Precision" = "auto"

    def __post_init__(self) -> None:
        if self.size not in (None, *CONVERTER_SIZES):
            choices = " or ".join(CONVERTER_SIZES)
            raise DysarthricError(f"size must be {choices}, not {self.size!r}")
        limits = {
            "steps": (1, MOST_STEPS),
            "batch_size": (1, LARGEST_BATCH),
            "identity_steps": (0, MOST_STEPS),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise DysarthricError(f"{name} must be from {least} to {most:,}, not {value!r}")
        for name in ("learning_rate", "cycle_weight", "identity_weight"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise DysarthricError(f"{name} must be a number above 0, not {value}")

    def described(self) -> dict[str, str]:
        """The settings as text, for telling one run from another."""
        return {name: str(value) for name, value in asdict(self).items()}

    def filled(self, device_type: str) -> Self:
        """With every default in place, for ``cpu`` or ``cuda``."""
        size = self.size or ("paper" if device_type == "cuda" else "small")
        unset = {k: value for k, value in _DEFAULTS[size].items() if getattr(self, k) is None}
        return replace(self, size=size, **unset)  # type: ignore[arg-type]

    def schedule(self) -> "Schedule":
        """A steady learning rate that falls to 0 over the second half."""
        from dysarthric.training.schedule import Schedule

        return Schedule(
            epochs=1,
            minutes=self.minutes,
            warmup=0.0,
            validations=1,
            clip_norm=None,
            seed=self.seed,
            precision=self.precision,
        )
