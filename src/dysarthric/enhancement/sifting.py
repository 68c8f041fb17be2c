"""Empirical mode decomposition (Huang et al., 1998), compiled with Numba."""

import numpy as np
from numpy.typing import NDArray

from dysarthric._utils.jit import compile_kernel
from dysarthric.signal import Floats

# A fixed number keeps the modes about an octave apart (Wu and Huang, 2009), and the time linear.
_SIFTS = 10


@compile_kernel()
def empirical_modes(samples: Floats, count: int) -> Floats:
    """Shape (count + 1, samples): the modes from fast to slow, then what remains.

    They add up to the input. Modes that the input lacks are zero.
    """
    modes = np.zeros((count + 1, len(samples)), np.float32)
    rest = modes[count]
    rest[:] = samples
    peaks, troughs = np.zeros((2, len(samples) + 2), np.int64)
    work = np.empty((3, len(samples) + 2))
    for mode in modes[:count]:
        trial = rest.copy()
        for sift in range(_SIFTS):
            highs, lows = _find_extrema(trial, peaks, troughs)
            if min(highs, lows) < 4:
                if not sift:
                    return modes
                break
            mode[:] = 0
            _add_envelope(trial, peaks[:highs], 1, work, mode)
            _add_envelope(trial, troughs[:lows], -1, work, mode)
            for i in range(len(trial)):
                trial[i] -= mode[i] / 2
        for i in range(len(trial)):
            mode[i] = trial[i]
            rest[i] -= trial[i]
    return modes


@compile_kernel(cache=False)
def _find_extrema(
    x: Floats, peaks: NDArray[np.int64], troughs: NDArray[np.int64]
) -> tuple[int, int]:
    """Fill in where they are, between both ends of ``x``, and count them with those ends."""
    highs = lows = 1
    for i in range(1, len(x) - 1):
        # Written without branches, which noise would make unpredictable.
        peaks[highs] = troughs[lows] = i
        highs += (x[i] > x[i - 1]) & (x[i] >= x[i + 1])
        lows += (x[i] < x[i - 1]) & (x[i] <= x[i + 1])
    peaks[highs] = troughs[lows] = len(x) - 1
    return highs + 1, lows + 1


@compile_kernel(cache=False, fastmath=True, error_model="numpy")
def _add_envelope(
    x: Floats, knots: NDArray[np.int64], sign: int, work: NDArray[np.float64], total: Floats
) -> None:
    """Add the natural cubic spline through ``x`` at the knots. ``sign`` is 1 above and -1 below."""
    heights, ratios, bends, last = work[0], work[1], work[2], len(knots) - 1
    for k in range(last + 1):
        heights[k] = x[knots[k]]
    # The envelope ends level with its nearest extremum, unless the signal lies outside that.
    heights[0] = sign * max(sign * heights[0], sign * heights[1])
    heights[last] = sign * max(sign * heights[last], sign * heights[last - 1])
    # The tridiagonal system for a sixth of each second derivative.
    ratios[0] = bends[0] = bends[last] = 0
    for k in range(1, last):
        before, after = knots[k] - knots[k - 1], knots[k + 1] - knots[k]
        turn = (heights[k + 1] - heights[k]) / after - (heights[k] - heights[k - 1]) / before
        pivot = 1 / (2 * (before + after) - before * ratios[k - 1])
        ratios[k], bends[k] = after * pivot, (turn - before * bends[k - 1]) * pivot
    for k in range(last - 1, -1, -1):
        bends[k] -= ratios[k] * bends[k + 1]
        span = total[knots[k] : knots[k + 1]]
        width, height, square = len(span), heights[k], 3 * bends[k]
        slope = (heights[k + 1] - height) / width - width * (2 * bends[k] + bends[k + 1])
        cube = (bends[k + 1] - bends[k]) / width
        for t in range(width):
            span[t] += height + t * (slope + t * (square + t * cube))
    total[-1] += heights[last]
