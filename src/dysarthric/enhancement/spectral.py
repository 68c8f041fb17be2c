"""Filters that turn down each bin of a short-time spectrum by its share of noise."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dysarthric.enhancement.blocks import blockwise
from dysarthric.enhancement.noise import MEMORY_SECONDS, noise_power
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

_HOP_SECONDS = 0.016
_BLOCK_SECONDS = 60.0
_SMOOTHED_BINS = 5
_LEAST_SNR = 1e-6
_LEAST_PRIOR = 10**-2.5


def spectral_subtraction(
    clip: Signal, *, oversubtraction: float = 3.0, reduction_db: float = 15.0
) -> Signal:
    """Subtract the noise's power spectrum (Berouti, Schwartz and Makhoul, 1979).

    Args:
        clip: Audio at any rate, shape (samples,) or (samples, channels).
        oversubtraction: How many times the noise is subtracted, from 0 to 10.
        reduction_db: The most that a bin is turned down, from 0 to 100.

    Returns:
        Mono audio of the same length and rate.
    """
    Limits("oversubtraction", 0, 10).check(oversubtraction)
    return _filter(
        clip, lambda snr: np.sqrt(np.maximum(1 - oversubtraction / snr, 0)), reduction_db
    )


def wiener(clip: Signal, *, smoothing: float = 0.96, reduction_db: float = 15.0) -> Signal:
    """A Wiener filter with a decision-directed estimate of the SNR (Scalart and Filho, 1996).

    Args:
        clip: Audio at any rate, shape (samples,) or (samples, channels).
        smoothing: The last frame's weight in that estimate, from 0 to 0.999.
        reduction_db: The most that a bin is turned down, from 0 to 100.

    Returns:
        Mono audio of the same length and rate.
    """
    return _filter(clip, _decision_directed(lambda share, _: share, smoothing), reduction_db)


def log_mmse(clip: Signal, *, smoothing: float = 0.96, reduction_db: float = 15.0) -> Signal:
    """The least-squares estimate of the log spectrum (Ephraim and Malah, 1985).

    The arguments and the result are those of ``wiener``.
    """
    return _filter(clip, _decision_directed(log_mmse_gain, smoothing), reduction_db)


def log_mmse_gain(share: Floats, snr: Floats) -> Floats:
    """``share * exp(E1(share * snr) / 2)``, where E1 is the exponential integral.

    Args:
        share: Speech's expected share of the power, which is the Wiener gain.
        snr: The observed power over the noise's.
    """
    excess = np.interp(share * snr, *_excess_table()).astype(np.float32)
    gain: Floats = np.sqrt(share * (share + excess / snr))
    return gain


@cache
def _excess_table() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """``v exp(E1(v)) - v``. Unlike E1 it is bounded and smooth, so a short table holds it."""
    from scipy.special import exp1

    v = np.linspace(1e-6, 3.5, 64) ** 2
    return v, v * np.expm1(exp1(v))


def _decision_directed(
    rule: Callable[[Floats, Floats], Floats], smoothing: float
) -> Callable[[Floats], Floats]:
    """Gains by a rule, where each frame's expected SNR leans on the last frame's result."""
    Limits("smoothing", 0, 0.999).check(smoothing)

    def gains(snrs: Floats) -> Floats:
        fresh = (1 - smoothing) * np.maximum(snrs - 1, 0) + _LEAST_PRIOR
        result, carried = np.empty_like(snrs), smoothing * np.maximum(snrs[0] - 1, 0)
        for frame, snr in enumerate(snrs):
            prior = carried + fresh[frame]
            result[frame] = gain = rule(prior / (1 + prior), snr)
            carried = smoothing * gain * gain * snr
        return result

    return gains


def _filter(clip: Signal, gains: Callable[[Floats], Floats], reduction_db: float) -> Signal:
    """``gains`` takes each bin's power over the noise's, shape (frames, bins)."""
    from scipy.fft import irfft, next_fast_len, rfft
    from scipy.ndimage import convolve1d

    Limits("reduction_db", 0, 100).check(reduction_db)
    hop = next_fast_len(max(1, round(_HOP_SECONDS * clip.rate)), real=True)
    # Applied twice, half-overlapping copies of it add up to 1.
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))

    def enhance(samples: Floats) -> Floats:
        padded = np.pad(samples, (hop, hop + -len(samples) % hop), "reflect")
        spectra = rfft(sliding_window_view(padded, 2 * hop)[::hop] * window)
        power = np.abs(spectra) ** 2
        smooth = convolve1d(power, np.full(_SMOOTHED_BINS, 1 / _SMOOTHED_BINS))
        snr = np.maximum(power / noise_power(smooth, clip.rate / hop), _LEAST_SNR)
        spectra *= np.clip(gains(snr), 10 ** (-reduction_db / 20), 1)
        frames: Floats = irfft(spectra) * window
        return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(samples)]

    return blockwise(clip, enhance, seconds=_BLOCK_SECONDS, context=MEMORY_SECONDS)
