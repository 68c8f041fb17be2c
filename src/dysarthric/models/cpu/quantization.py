"""The work on either side of an 8-bit matrix product, each as one pass over memory.

Numba compiles these on first use and keeps the machine code on disk.
"""

import numpy as np
from numpy.typing import NDArray

from dysarthric._utils.jit import compile_kernel
from dysarthric.models.cpu import ZERO_POINT
from dysarthric.signal import Floats

CHUNK = 256
"""Rows are mixed in pieces of this length, so their width must be a multiple of it."""

_kernel = compile_kernel(error_model="numpy", fastmath={"contract", "nnan", "nsz"})
_f32 = np.float32
# Rounding adds at most 1 to a sum of two values, so one below 128 cannot exceed 128.
_PAIR_WEIGHT = _f32(127 / 127.99)


@compile_kernel(cache=False, inline="always")
def _mix_fours(source: Floats, target: Floats, start: int, gap: int) -> None:
    """Multiply sets of four values, ``gap`` apart, by the orthogonal matrix ``1/2 - I``.

    Unlike the usual Hadamard matrix it has equal row sums, so it does not pile the mean of
    activations that share a sign onto one channel.
    """
    for i in range(start, start + gap):
        a, b, c, d = source[i], source[i + gap], source[i + 2 * gap], source[i + 3 * gap]
        half = _f32(0.5) * ((a + b) + (c + d))
        target[i], target[i + gap] = half - a, half - b
        target[i + 2 * gap], target[i + 3 * gap] = half - c, half - d


@_kernel
def quantize(
    values: Floats, step: int, bound_pairs: bool, integers: NDArray[np.uint8], scales: Floats
) -> None:
    """Mix each row's channels in sets of 16 and round the row to bytes with its own scale.

    Args:
        values: Flat input. Row ``r`` starts at ``r * step``, so rows may overlap.
        step: See ``values``.
        bound_pairs: Scale so that the sum of columns ``2k`` and ``2k + 1`` is within ±128, as
            well as each value within ±127.
        integers: Output of shape (rows, width), offset by ``ZERO_POINT``.
        scales: Output of shape (rows,): what one integer step is worth.
    """
    rows, width = integers.shape
    halfway = np.empty(CHUNK, np.float32)
    mixed = np.empty(width, np.float32)
    bits = mixed.view(np.int32)
    for row in range(rows):
        for start in range(0, width, CHUNK):
            _mix_fours(values[row * step + start :], halfway, 0, 64)
            target = mixed[start:]
            for quarter in range(4):
                _mix_fours(halfway, target, quarter * 64, 16)
        # Magnitudes order like their bits, and an integer maximum vectorises.
        largest = np.int32(0)
        for i in range(width):
            largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
        if bound_pairs:
            for i in range(width // 2):
                pair_sum = _f32((mixed[2 * i] + mixed[2 * i + 1]) * _PAIR_WEIGHT).view(np.int32)
                largest = max(largest, np.int32(pair_sum & 0x7FFFFFFF))
        scale = max(np.int32(largest).view(np.float32), _f32(1e-20)) / _f32(127)
        scales[row] = scale
        inverse = _f32(1) / scale
        for i in range(width):
            integers[row, i] = np.int32(mixed[i] * inverse + _f32(ZERO_POINT + 0.5))


@compile_kernel(cache=False, inline="always")
def _gelu(x: np.float32) -> np.float32:
    """GELU through the normal tail of Abramowitz and Stegun, 26.2.19 (error under 2e-7)."""
    a = min(abs(x), _f32(8))
    series = _f32(0.0000053830) * a + _f32(0.0000488906)
    series = (series * a + _f32(0.0000380036)) * a + _f32(0.0032776263)
    series = (series * a + _f32(0.0211410061)) * a + _f32(0.0498673470)
    tail = _f32(1) / (series * a + _f32(1))
    tail *= tail
    tail *= tail
    tail *= tail
    return max(x, _f32(0)) - _f32(0.5) * a * tail * tail


@_kernel
def rescale(products: Floats, scales: Floats, bias: Floats, gelu: bool) -> None:
    """Scale (rows, outputs) by row, add the bias and apply a GELU if asked, in place."""
    for row in range(products.shape[0]):
        values, scale = products[row], scales[row]
        if gelu:
            for i in range(len(values)):
                values[i] = _gelu(values[i] * scale + bias[i])
        else:
            for i in range(len(values)):
                values[i] = values[i] * scale + bias[i]
