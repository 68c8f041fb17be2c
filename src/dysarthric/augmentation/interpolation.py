"""Reading an array between its steps."""

import numpy as np
from numpy.typing import NDArray

from dysarthric.signal import Floats


def interpolated(data: Floats, positions: NDArray[np.float64]) -> Floats:
    """Linearly along the first axis. Positions past either end read that end."""
    below = np.floor(positions)
    shares = (positions - below).astype(np.float32).reshape(-1, *[1] * (data.ndim - 1))
    steps = below.astype(np.intp)
    lower, upper = (data.take(at, axis=0, mode="clip") for at in (steps, steps + 1))
    upper -= lower
    upper *= shares
    upper += lower
    return upper
