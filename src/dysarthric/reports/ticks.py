"""Round numbers for an axis."""

import math

_STEPS = (1, 2, 2.5, 5, 10)
_MOST_STEPS = 7
_MOST_SUBDIVIDED_DECADES = 3


def linear_ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Evenly spaced values that enclose ``low < high``; only whole numbers if ``whole``."""
    least = max((high - low) / _MOST_STEPS, 1 if whole else 0)
    decade = 10.0 ** math.floor(math.log10(least))
    steps = (size * decade for size in _STEPS)
    step = next(step for step in steps if step >= least and (step.is_integer() or not whole))
    return [step * at for at in range(math.floor(low / step), math.ceil(high / step) + 1)]


def log_ticks(low: float, high: float) -> list[float]:
    """Values for a logarithmic axis that enclose ``0 < low < high``."""
    first, last = math.log10(low), math.log10(high)
    if last - first > _MOST_SUBDIVIDED_DECADES:
        return [10**power for power in linear_ticks(first, last, whole=True)]
    powers = range(math.floor(first) - 1, math.ceil(last) + 1)
    ticks = [size * 10.0**power for power in powers for size in (1, 2, 5)]
    start = max(tick for tick in ticks if tick <= low)
    end = min(tick for tick in ticks if tick >= high)
    return [tick for tick in ticks if start <= tick <= end]
