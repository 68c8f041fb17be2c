"""Removing slow noise by empirical mode decomposition and the Hurst exponent (EMDH)."""

import numpy as np

from dysarthric.enhancement.blocks import blockwise
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

_BLOCK_SECONDS, _CONTEXT_SECONDS = 4.0, 0.2
_WAVELET = "db6"
# Frames of 32 ms are judged by their four octaves below 250 Hz. With higher octaves in the fit,
# the modes that hold a voice's pitch look like slow noise.
_JUDGED_RATE, _JUDGED_POINTS = 500, 16


def emd_hurst(clip: Signal, *, threshold: float = 0.9, modes: int = 10) -> Signal:
    """Drop the slow modes that look like noise (Zao, Coelho and Flandrin, 2014).

    Each frame keeps its modes up to the last whose Hurst exponent is below the threshold. That
    removes rumble and drift, and leaves hiss as it is.

    Args:
        clip: Audio at any rate, shape (samples,) or (samples, channels).
        threshold: From 0 to 10. A higher one keeps more.
        modes: How many are sifted out, from 1 to 16. What remains counts as one more.

    Returns:
        Mono audio of the same length and rate.
    """
    from dysarthric.enhancement.sifting import empirical_modes

    Limits("threshold", 0, 10).check(threshold)
    Limits("modes", 1, 16, whole=True).check(modes)
    step = max(1, round(clip.rate / _JUDGED_RATE))
    frame = step * _JUDGED_POINTS

    def enhance(samples: Floats) -> Floats:
        length = len(samples)
        parts = empirical_modes(np.pad(samples, (0, -length % frame), "reflect"), modes)
        frames = parts.reshape(len(parts), -1, _JUDGED_POINTS, step).mean(axis=-1)
        is_speech = (hurst_exponent(frames) < threshold) & frames.any(axis=-1)
        # The fastest mode always stays, so that no frame is emptied.
        is_speech[0] = True
        is_dropped = ~np.logical_or.accumulate(is_speech[::-1])[::-1]
        # Sifting also invents slow waves that cancel between modes. Taking those away would add
        # noise, so the dropped modes go only as far as the input really holds them.
        slow = (frames * is_dropped[..., None]).sum(axis=0)
        held = np.vecdot(slow, frames.sum(axis=0)) / (np.vecdot(slow, slow) + 1e-30)
        # Modes fade between the frames' centres, because switching them would click.
        places = (np.arange(length) + 0.5) / frame - 0.5
        result = samples.copy()
        for part, weights in zip(parts, is_dropped * held.clip(0, 1), strict=True):
            result -= part[:length] * np.interp(places, np.arange(len(weights)), weights)
        return result

    return blockwise(clip, enhance, seconds=_BLOCK_SECONDS, context=_CONTEXT_SECONDS)


def hurst_exponent(series: Floats) -> Floats:
    """How fast wavelet power grows with scale: 0.5 for white noise, and 1.5 for a random walk.

    Takes shape (..., time), where time is a power of two from 4 up, and returns shape (...).
    Short series give less for a random walk: about 1.25 from 16 points.
    """
    import pywt
    from scipy.special import digamma

    powers = []
    while series.shape[-1] > 1:
        series, details = pywt.dwt(series, _WAVELET, "periodization")
        # The log of a mean of few squares is too low by this much (Veitch and Abry, 1999).
        half = details.shape[-1] / 2
        bias = (digamma(half) - np.log(half)) / np.log(2)
        powers.append(np.log2(np.mean(details**2, axis=-1) + 1e-30) - bias)
    octaves = np.arange(len(powers)) - (len(powers) - 1) / 2
    slopes: Floats = np.stack(powers, axis=-1) @ octaves / (octaves @ octaves)
    return ((1 + slopes) / 2).astype(np.float32)
