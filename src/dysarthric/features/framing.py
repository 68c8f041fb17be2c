"""The frames that every feature shares: one for each 10 ms, centred on it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.audio import SPEECH_RATE
from dysarthric.limits import Limits
from dysarthric.signal import Floats

FRAME_RATE = 100
HOP = SPEECH_RATE // FRAME_RATE
SHORTEST_MS, WINDOW_MS, LONGEST_MS = 2.0, 25.0, 128.0
ENERGY_FLOOR = np.finfo(np.float32).eps
"""Of power in 16-bit units, in which it lies far below the quietest speech."""

Doubles: TypeAlias = NDArray[np.float64]
Filters: TypeAlias = list[tuple[slice, slice, Floats]]
"""A filter matrix in pieces along its diagonal, with their rows and columns."""

_LEAST_FFT = 512
_PRE_EMPHASIS = np.float32(0.97)
_BLOCK_FRAMES = 128  # Small enough for every intermediate array to stay in the processor's cache.
_GROUP_BANDS = 8


def frame_count(samples: Floats) -> int:
    """How many frames audio (samples,) at 16 kHz gives."""
    return (len(samples) + HOP // 2) // HOP


def window_length(window_ms: float) -> int:
    """In samples. It is even, so that windows of any length have the same centre."""
    Limits("window_ms", SHORTEST_MS, LONGEST_MS).check(window_ms)
    return 2 * round(window_ms * SPEECH_RATE / 2000)


def fft_size(window: int) -> int:
    """The power of two to which a window of so many samples is padded."""
    return max(_LEAST_FFT, 1 << (window - 1).bit_length())


def windowed_frames(samples: Floats, window: int) -> Iterator[tuple[slice, Floats]]:
    """Pre-emphasised Hamming windows in 16-bit units, a block at a time.

    Yields:
        Which frames, and an array (frames, ``fft_size``) that the next block overwrites.
    """
    hamming, count = _hamming_block(window), frame_count(samples)
    scratch = np.empty_like(hamming[:count])
    for first in range(0, count, _BLOCK_FRAMES):
        frames = scratch[: count - first]
        start = first * HOP - (window - HOP) // 2
        span = mirrored(samples, start - 1, start + (len(frames) - 1) * HOP + frames.shape[1])
        emphasised = span[1:] - _PRE_EMPHASIS * span[:-1]
        step = emphasised.itemsize
        frames[:] = np.ndarray(frames.shape, np.float32, emphasised, strides=(HOP * step, step))
        frames *= hamming[: len(frames)]
        # Kaldi emphasises each frame alone, taking its first sample to follow a copy of itself.
        frames[:, 0] = span[1::HOP][: len(frames)] * ((1 - _PRE_EMPHASIS) * hamming[0, 0])
        yield slice(first, first + len(frames)), frames


def band_power(samples: Floats, window: int, filters: Filters) -> Floats:
    """Each frame's power in each band, shape (frames, bands), at least ``ENERGY_FLOOR``."""
    power = np.empty((frame_count(samples), filters[-1][1].stop), np.float32)
    for block, frames in windowed_frames(samples, window):
        # NumPy's transform stays in float32 only if it is scaled. SciPy's is slow to import.
        parts = np.fft.rfft(frames, norm="forward").view(np.float32)
        np.square(parts, out=parts)
        for rows, columns, weights in filters:
            np.matmul(parts[:, rows], weights, out=power[block, columns])
    power *= fft_size(window) ** 2
    return np.maximum(power, ENERGY_FLOOR, out=power)


def grouped(weights: Floats) -> Filters:
    """Weights of the power spectrum (bins, bands), without the zeros far from the diagonal.

    Small products also keep BLAS on one thread, and so in one cache.
    """
    weights = np.repeat(weights, 2, axis=0)  # For the squared real and imaginary parts.
    groups = []
    for first in range(0, weights.shape[1], _GROUP_BANDS):
        columns = slice(first, min(first + _GROUP_BANDS, weights.shape[1]))
        used = np.flatnonzero(weights[:, columns].any(axis=1))
        rows = slice(used[0], used[-1] + 1)
        groups.append((rows, columns, weights[rows, columns].copy()))
    return groups


def mirrored(samples: Floats, start: int, stop: int) -> Floats:
    """A slice that may reach past either end, where the audio is mirrored."""
    before, after = max(-start, 0), max(stop - len(samples), 0)
    if not (before or after):
        return samples[start:stop]
    if max(before, after) > len(samples):
        return np.pad(samples, (before, after), "symmetric")[start + before : stop + before]
    # The same result as np.pad, without its overhead, which is felt on short words.
    head, tail = samples[:before][::-1], samples[len(samples) - after :][::-1]
    return np.concatenate((head, samples[start + before : stop], tail))


@lru_cache(maxsize=16)
def _hamming_block(window: int) -> Floats:
    """A row for each frame of a block, which multiplies faster than by broadcasting."""
    hamming = np.pad(np.hamming(window) * 2**15, (0, fft_size(window) - window))
    return np.tile(hamming.astype(np.float32), (_BLOCK_FRAMES, 1))
