"""Linear prediction: of the samples, and of an auditory spectrum."""

from functools import cache

import numpy as np

from dysarthric.audio import conform
from dysarthric.features import framing
from dysarthric.features.cepstrum import add_deltas
from dysarthric.features.filterbank import centre_frequencies, mel_power
from dysarthric.features.framing import FRAME_RATE, WINDOW_MS, Doubles
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

_MOST_COEFFICIENTS = 64
_COMPRESSION = np.float32(0.33333)  # Kaldi's cube root.


def lpc(signal: Signal, *, coefficients: int = 16) -> Signal:
    """Linear prediction coefficients, by autocorrelation of ``log_filterbank``'s windows.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        coefficients: The predictor's order, at most 64.

    Returns:
        Shape (frames, coefficients) at 100 Hz: ``a1, a2, ...`` of the stable all-pole filter
        ``1 / (1 + a1 / z + a2 / z² + ...)``. Silence gives zeros.
    """
    return Signal(_predict(signal, coefficients)[0], FRAME_RATE)


def reflection_coefficients(signal: Signal, *, coefficients: int = 16) -> Signal:
    """The lattice form of ``lpc``, with the same arguments.

    Returns:
        Shape (frames, coefficients) at 100 Hz, from -1 to 1. Each is the last coefficient of the
        predictor of that order.
    """
    return Signal(_predict(signal, coefficients)[1], FRAME_RATE)


def plp(signal: Signal, *, coefficients: int = 13, bands: int = 26, order: int = 2) -> Signal:
    """Perceptual linear prediction cepstra with their deltas, as Kaldi computes them.

    Coefficient 0 is the log of the prediction error. There is no dither or liftering.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        coefficients: How many, at most ``bands``. The predictor's order is one less.
        bands: How many mel filters.
        order: How many derivatives to append; 0 for none.

    Returns:
        Shape (frames, coefficients x (order + 1)) at 100 Hz, by default (frames, 39).
    """
    from dysarthric.features import kernels

    to_autocorrelation = _auditory_transform(bands, coefficients)
    power = mel_power(signal, bands)
    cepstra = np.empty((len(power), coefficients), np.float32)
    kernels.all_pole_cepstra(np.power(power, _COMPRESSION, out=power), to_autocorrelation, cepstra)
    return add_deltas(Signal(cepstra, FRAME_RATE), order=order)


def _predict(signal: Signal, coefficients: int) -> tuple[Floats, Floats]:
    from dysarthric.features import kernels

    Limits("coefficients", 1, _MOST_COEFFICIENTS).check(coefficients)
    samples = conform(signal).data
    shape = (framing.frame_count(samples), coefficients)
    predictors, reflections = np.empty(shape, np.float32), np.empty(shape, np.float32)
    window = framing.window_length(WINDOW_MS)
    for block, frames in framing.windowed_frames(samples, window):
        kernels.predict(frames, window, predictors[block], reflections[block])
    return predictors, reflections


@cache
def _auditory_transform(bands: int, lags: int) -> Doubles:
    """Shape (lags, bands): equal-loudness weights, then an inverse DFT of the compressed bands."""
    squares = centre_frequencies(bands) ** 2
    Limits("coefficients", 1, bands).check(lags)
    loudness = (squares / (squares + 400**2)) ** 2 * (squares + 1200**2) / (squares + 3100**2)
    # The first and the last band also stand for 0 Hz and 8 kHz.
    spectra = np.pad(np.diag(loudness**_COMPRESSION), ((1, 1), (0, 0)), "edge")
    return np.fft.irfft(spectra, axis=0)[:lags].copy()
