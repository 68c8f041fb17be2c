"""Estimating the noise under speech, without being told where the pauses are."""

import numpy as np

from dysarthric.signal import Floats

MEMORY_SECONDS = 5.0
"""A sound that lasts this long is noise. It exceeds a vowel that is held for 4 s."""

_STEP_SECONDS = 0.064
# The lowest of many short averages lies about this far below their mean.
_BIAS = 2.0
_LEAST_POWER = 1e-14


def noise_power(power: Floats, rate: float) -> Floats:
    """The highest level that each band stays above for ``MEMORY_SECONDS``, corrected for bias.

    This is minimum statistics that looks both ways, so it follows a change of noise without lag.

    Args:
        power: Shape (time, bands).
        rate: Steps along the first axis per second.

    Returns:
        The same shape, above 0.
    """
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    count = max(1, len(power) // max(1, round(_STEP_SECONDS * rate)))
    edges = np.arange(count + 1) * len(power) // count
    sizes = np.diff(edges)
    steps = np.add.reduceat(power, edges[:-1]) / sizes[:, None].astype(np.float32)
    # Only whole windows count, or a word at either end of the clip would be taken for noise.
    width = min(count, round(MEMORY_SECONDS / _STEP_SECONDS))
    lowest = minimum_filter1d(steps, width, axis=0, mode="constant")
    floor = maximum_filter1d(lowest, width, axis=0, mode="constant", origin=width % 2 - 1)
    return np.repeat(np.maximum(_BIAS * floor, _LEAST_POWER), sizes, axis=0)
