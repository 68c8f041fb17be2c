"""Log mel filter bank energies, by Kaldi's conventions."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.features import framing
from dysarthric.features.framing import FRAME_RATE, WINDOW_MS, Doubles
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

MOST_BANDS = 120  # Not far beyond, a low filter falls between two DFT bins and hears nothing.
_LOWEST_HZ = 20
_MEL_SCALE, _MEL_BREAK_HZ = 1127, 700


def log_filterbank(signal: Signal, *, bands: int = 26, window_ms: float = WINDOW_MS) -> Signal:
    """Pre-emphasis, Hamming windows, DFT, triangular mel filters and the natural logarithm.

    Windows are centred on each 10 ms step, so a second of audio gives 100 frames.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        bands: How many filters span 20 Hz to 8 kHz, at most 120.
        window_ms: The length of a window, from 2 to 128.

    Returns:
        Shape (frames, bands) at 100 Hz: the log of the power of samples in 16-bit units.
    """
    power = mel_power(signal, bands, window_ms)
    return Signal(np.log(power, out=power), FRAME_RATE)


def mel_power(signal: Signal, bands: int, window_ms: float = WINDOW_MS) -> Floats:
    """``log_filterbank`` before its logarithm, shape (frames, bands)."""
    window = framing.window_length(window_ms)
    filters = _mel_filters(bands, framing.fft_size(window))
    return framing.band_power(conform(signal).data, window, filters)


def centre_frequencies(bands: int) -> Doubles:
    """Where each filter peaks, in Hz."""
    return _MEL_BREAK_HZ * np.expm1(_edges(bands)[1:-1] / _MEL_SCALE)


@cache
def _mel_filters(bands: int, fft_size: int) -> framing.Filters:
    edges = _edges(bands)
    bins = _mel(np.fft.rfftfreq(fft_size, 1 / SPEECH_RATE))
    triangles = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    return framing.grouped(triangles.astype(np.float32))


def _edges(bands: int) -> Doubles:
    Limits("bands", 1, MOST_BANDS).check(bands)
    return np.linspace(_mel(_LOWEST_HZ), _mel(SPEECH_RATE / 2), bands + 2, dtype=np.float64)


def _mel(hertz: ArrayLike) -> Doubles:
    return np.asarray(_MEL_SCALE * np.log1p(np.divide(hertz, _MEL_BREAK_HZ)))
