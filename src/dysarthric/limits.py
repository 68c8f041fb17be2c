"""The range of values that a setting may take."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from dysarthric.errors import DysarthricError


class Limits(NamedTuple):
    """A setting's name for messages, its least and most, and whether it must be a whole number."""

    name: str
    least: float
    most: float
    whole: bool = False

    def check(self, value: float) -> float:
        """The value, if it is within the limits."""
        if not self.least <= value <= self.most or (self.whole and not isinstance(value, Integral)):
            kind = "a whole number " if self.whole else ""
            raise DysarthricError(
                f"{self.name} must be {kind}from {self.least:g} to {self.most:g}, not {value}"
            )
        return value

    def draw(self, rng: np.random.Generator, low: float, high: float) -> float:
        """A uniform value. Both ends are checked, so that a bad range fails at the first draw."""
        if self.check(low) > self.check(high):
            raise DysarthricError(f"low ({low}) is above high ({high}) for {self.name}")
        return float(rng.uniform(low, high))
