"""Power-normalised cepstral coefficients, after Kim and Stern."""

from functools import cache

import numpy as np

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.features import framing
from dysarthric.features.cepstrum import add_deltas, cepstra
from dysarthric.features.filterbank import MOST_BANDS
from dysarthric.features.framing import FRAME_RATE, WINDOW_MS
from dysarthric.limits import Limits
from dysarthric.signal import Signal

_LOWEST_HZ = 200
# Glasberg and Moore: a filter at f Hz is (f + offset) / quality wide.
_EAR_QUALITY, _EAR_OFFSET_HZ = 9.26449, 228.833
_LEAST_GAIN = 0.005
_EXPONENT = np.float32(1 / 15)


def pncc(signal: Signal, *, coefficients: int = 13, bands: int = 40, order: int = 2) -> Signal:
    """Power-normalised cepstra, designed for noise and reverberation, with their deltas.

    Gammatone bands lose their slowly varying background and their decaying tails, are divided by
    the running mean power, and are raised to the power 1/15. Gain does not change the result.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        coefficients: How many to keep, at most ``bands``.
        bands: How many filters span 200 Hz to 8 kHz, at most 120.
        order: How many derivatives to append; 0 for none.

    Returns:
        Shape (frames, coefficients x (order + 1)) at 100 Hz, by default (frames, 39).
    """
    from dysarthric.features import kernels

    window = framing.window_length(WINDOW_MS)
    filters = _gammatones(bands, framing.fft_size(window))
    power = framing.band_power(conform(signal).data, window, filters)
    cleaned = np.empty_like(power)
    kernels.suppress_background(power, cleaned)
    kernels.divide_by_running_mean(cleaned)
    compressed = Signal(np.power(cleaned, _EXPONENT, out=cleaned), FRAME_RATE)
    return add_deltas(cepstra(compressed, coefficients), order=order)


@cache
def _gammatones(bands: int, fft_size: int) -> framing.Filters:
    """Fourth-order filters, evenly spaced in bandwidths. Each power response sums to 1."""
    Limits("bands", 1, MOST_BANDS).check(bands)
    ends = _LOWEST_HZ + _EAR_OFFSET_HZ, SPEECH_RATE / 2 + _EAR_OFFSET_HZ
    centres = np.geomspace(*ends, bands, endpoint=False)
    bins = np.fft.rfftfreq(fft_size, 1 / SPEECH_RATE)[:, None] + _EAR_OFFSET_HZ
    gains = (1 + ((bins - centres) / (1.019 * centres / _EAR_QUALITY)) ** 2) ** -2
    power = np.where(gains < _LEAST_GAIN, 0, gains**2)
    return framing.grouped((power / power.sum(axis=0)).astype(np.float32))
