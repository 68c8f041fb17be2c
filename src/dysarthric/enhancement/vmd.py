"""Variational mode decomposition, with wavelet thresholding of each mode."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.enhancement.blocks import blockwise
from dysarthric.enhancement.noise import MEMORY_SECONDS, noise_power
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

_Reals: TypeAlias = NDArray[np.floating]

_BLOCK_SECONDS = 30.0
_WAVELET = "sym8"
_LOWEST_BAND_HZ = 500
_POOLED_BINS = 1024
_MOST_ITERATIONS = 100
_TOLERANCE = 1e-5
"""In cycles a sample."""


def vmd_wavelet(
    clip: Signal, *, modes: int = 5, penalty: float = 2000.0, threshold: float = 1.5
) -> Signal:
    """Split speech into narrow modes, and shrink each one's wavelet coefficients.

    Args:
        clip: Audio at any rate, shape (samples,) or (samples, channels).
        modes: How many, from 1 to 16.
        penalty: On a mode's bandwidth, from 1 to a million. The literature calls it alpha.
        threshold: In standard deviations of the noise, from 0 to 10. At 0 nothing changes.

    Returns:
        Mono audio of the same length and rate.
    """
    import pywt
    from scipy.fft import next_fast_len

    Limits("modes", 1, 16, whole=True).check(modes)
    Limits("penalty", 1, 1e6).check(penalty)
    Limits("threshold", 0, 10).check(threshold)
    depth = max(0, round(np.log2(clip.rate / 2 / _LOWEST_BAND_HZ)))

    def enhance(samples: Floats) -> Floats:
        length = len(samples)
        padded = np.pad(samples, (0, next_fast_len(length, real=True) - length), "reflect")
        parts = variational_modes(padded, modes, penalty)
        levels = min(depth, pywt.dwt_max_level(len(padded), _WAVELET))
        bands = pywt.wavedec(parts, _WAVELET, level=levels)
        summed = []
        for band in bands:
            power = band * band
            noise = noise_power(power.T, clip.rate * band.shape[1] / len(padded)).T
            # The non-negative garrote: unlike soft thresholding, it leaves loud speech its level.
            limit = threshold**2 * noise
            summed.append((band * (1 - limit / np.maximum(power, limit + 1e-30))).sum(axis=0))
        joined: Floats = pywt.waverec(summed, _WAVELET)
        return joined[:length]

    return blockwise(clip, enhance, seconds=_BLOCK_SECONDS, context=MEMORY_SECONDS / 2)


def variational_modes(samples: Floats, count: int, penalty: float) -> Floats:
    """Shape (count + 1, samples): the modes from low to high, then what remains.

    This minimises the objective of Dragomiretskiy and Zosso (2014), in the form that allows for
    noise. Given their centres, the best modes are fixed filters of the input. So only the centres
    are iterated, and on a pooled power spectrum.
    """
    from scipy.fft import dct, idct

    # The cosine transform is the spectrum of the signal mirrored at its ends.
    spectrum = dct(samples, norm="ortho")
    frequencies = np.arange(len(samples), dtype=np.float32) / (2 * len(samples))
    starts = np.arange(0, len(samples), max(1, len(samples) // _POOLED_BINS))
    power = spectrum.astype(np.float64) ** 2 + 1e-30
    pooled = np.add.reduceat(power, starts)
    places = np.add.reduceat(power * frequencies, starts) / pooled
    centres = np.arange(count) / (2 * count)
    for _ in range(_MOST_ITERATIONS):
        weights = _filters(places, centres, penalty)[:-1] ** 2 * pooled
        before, centres = centres, weights @ places / weights.sum(axis=1)
        if np.abs(centres - before).max() < _TOLERANCE:
            break
    filters = _filters(frequencies, np.sort(centres).astype(np.float32), penalty)
    parts: Floats = idct(filters * spectrum, norm="ortho", overwrite_x=True)
    return parts


def _filters(frequencies: _Reals, centres: _Reals, penalty: float) -> _Reals:
    """Each mode's share of each frequency, then the remainder's: (modes + 1, frequencies)."""
    pulls = np.ones((len(centres) + 1, len(frequencies)), frequencies.dtype)
    pulls[:-1] /= penalty * (frequencies - centres[:, None]) ** 2 + 1e-12
    pulls /= pulls.sum(axis=0)
    return pulls
