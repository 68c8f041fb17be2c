"""Converting PCM sample values to floats at full scale ±1."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_AUDIO_RATE = 4_000
"""The lowest sample rate of audio, in Hz. Features and tracks have lower frame rates."""

_HEADROOM = 2  # Resampling and lossy decoding overshoot full scale.
# Gain and noise augmentation leave floats above 1, but not this many by 30 dB.
_PCM_MAGNITUDE, _PCM_FRACTION = 32, 0.01
_OFFSET_TOLERANCE = 0.1


class SampleScale(NamedTuple):
    """The amplitude of full scale and the value of silence. Wider formats compare greater."""

    full_scale: float = 1.0
    offset: float = 0.0

    def normalize_samples(self, samples: NDArray[Any]) -> NDArray[np.float32]:
        """Return float32 at full scale ±1, of the same shape. The input is not modified."""
        if self.offset:
            # In float64, since float32 cannot resolve quiet samples around 2**31.
            samples = np.subtract(samples, self.offset, dtype=np.float64)
        floats = samples.astype(np.float32, copy=False)
        return floats if self.full_scale == 1 else floats * np.float32(1 / self.full_scale)


UNIT_SCALE = SampleScale()
INT16_SCALE, INT24_SCALE, INT32_SCALE = (SampleScale(2.0 ** (bits - 1)) for bits in (16, 24, 32))


def get_dtype_scale(dtype: np.dtype[Any]) -> SampleScale:
    """Return the scale of samples that use the whole range of an integer ``dtype``."""
    full_scale = 2.0 ** (8 * dtype.itemsize - 1)
    return SampleScale(full_scale, full_scale if dtype.kind == "u" else 0.0)


def get_integer_scale(samples: NDArray[np.integer]) -> SampleScale:
    """Return the scale that an integer array's dtype implies.

    32-bit arrays are also containers for 16-bit and 24-bit values. 64-bit integers, the default
    of Python and NumPy, imply nothing unless their values need that width: they get
    ``UNIT_SCALE``, and ``infer_scale`` applies to them as to floats.
    """
    scale = get_dtype_scale(samples.dtype)
    if samples.itemsize <= 2 or not samples.size:
        return scale
    low, high = float(samples.min()), float(samples.max())
    if samples.itemsize == 8:
        return scale if max(-low, high) > 2**32 else UNIT_SCALE
    if max(-low, high) > 2**24 or _has_zero_low_bits(samples, 8):
        return scale
    return _select_scale(samples, low, high, headroom=1)


def infer_scale(samples: NDArray[np.float32], low: float, high: float) -> SampleScale:
    """Return the scale of float audio, which may hold unscaled PCM values.

    Args:
        samples: Finite, of any shape.
        low: Their minimum.
        high: Their maximum.
    """
    if max(-low, high) <= _HEADROOM:
        return UNIT_SCALE
    large_count = np.count_nonzero(np.abs(samples) > _PCM_MAGNITUDE)
    if large_count > _PCM_FRACTION * np.count_nonzero(samples) or is_integral(samples):
        return _select_scale(samples, low, high, _HEADROOM)
    return UNIT_SCALE


def is_integral(samples: NDArray[np.float32]) -> bool:
    """Whether every sample is an integer."""
    return np.array_equal(samples, np.rint(samples))


def _select_scale(samples: NDArray[Any], low: float, high: float, headroom: float) -> SampleScale:
    """Return the narrowest PCM format that holds the range from ``low`` to ``high``."""
    if low >= 0:
        mean = samples.mean(dtype=np.float64)
        for offset in (2.0**7, 2.0**15, 2.0**23, 2.0**31):
            if high <= 2 * offset and abs(mean / offset - 1) < _OFFSET_TOLERANCE:
                return SampleScale(offset, offset)
    peak = max(-low, high) / headroom
    if peak <= INT16_SCALE.full_scale:
        return INT16_SCALE
    if peak <= INT24_SCALE.full_scale and not _has_zero_low_bits(samples, 16):
        return INT24_SCALE
    return INT32_SCALE


def _has_zero_low_bits(samples: NDArray[Any], bit_count: int) -> bool:
    """Whether the low ``bit_count`` bits are unused, as when audio is widened to 32 bits."""
    return not (samples % 2**bit_count).any()
