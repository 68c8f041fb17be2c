"""Mel-frequency cepstral coefficients and their derivatives."""

from functools import cache

import numpy as np

from dysarthric.errors import DysarthricError
from dysarthric.features.filterbank import log_filterbank
from dysarthric.features.framing import WINDOW_MS
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

# For a larger product BLAS would start threads, which go on spinning beside the other clips' work.
_PRODUCT_FRAMES = 768


def mfcc(
    signal: Signal,
    *,
    coefficients: int = 13,
    bands: int = 26,
    order: int = 2,
    window_ms: float = WINDOW_MS,
) -> Signal:
    """Mel-frequency cepstral coefficients with their deltas.

    The steps are those of ``log_filterbank``, an orthonormal DCT-II, and ``add_deltas``.
    Coefficient 0 is kept. There is no dither, liftering or mean normalisation.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        coefficients: How many to keep, at most ``bands``.
        bands: How many mel filters.
        order: How many derivatives to append; 0 for none.
        window_ms: The length of a window, from 2 to 128.

    Returns:
        Shape (frames, coefficients x (order + 1)) at 100 Hz, by default (frames, 39).
    """
    energies = log_filterbank(signal, bands=bands, window_ms=window_ms)
    return add_deltas(cepstra(energies, coefficients), order=order)


def cepstra(energies: Signal, coefficients: int) -> Signal:
    """The first coefficients of the orthonormal DCT-II of each frame (frames, bands)."""
    matrix = _dct_matrix(energies.data.shape[1], coefficients)
    pieces = np.split(energies.data, range(_PRODUCT_FRAMES, len(energies) - 1, _PRODUCT_FRAMES))
    return Signal(np.concatenate([piece @ matrix for piece in pieces]), energies.rate)


def deltas(features: Signal) -> Signal:
    """The least-squares slope over five frames, per frame. The end frames are repeated.

    Takes any signal of shape (frames, ...), and keeps its shape and rate.
    """
    data = features.data
    padded = np.concatenate((data[:1], data[:1], data, data[-1:], data[-1:]))
    slopes = padded[4:] - padded[:-4]
    slopes *= 2
    slopes += padded[3:-1] - padded[1:-3]
    slopes /= 10
    return Signal(slopes, features.rate)


def add_deltas(features: Signal, *, order: int = 2) -> Signal:
    """Append ``deltas``, their deltas and so on: (frames, n) becomes (frames, n x (order + 1))."""
    if order < 0:
        raise DysarthricError(f"order must be 0 or more, but got {order}")
    parts = [features]
    for _ in range(order):
        parts.append(deltas(parts[-1]))
    return Signal(np.column_stack([part.data for part in parts]), features.rate)


@cache
def _dct_matrix(bands: int, coefficients: int) -> Floats:
    Limits("coefficients", 1, bands).check(coefficients)
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)))
    return np.array(cosines / np.linalg.norm(cosines, axis=0), np.float32)
