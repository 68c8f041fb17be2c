"""Cleaning speech before it is recognised. Each method is a ``Transform`` on audio."""

from collections.abc import Callable

from dysarthric.enhancement.emd import emd_hurst
from dysarthric.enhancement.rate import normalize_rate
from dysarthric.enhancement.spectral import log_mmse, spectral_subtraction, wiener
from dysarthric.enhancement.vmd import vmd_wavelet
from dysarthric.signal import Signal

METHODS: dict[str, Callable[..., Signal]] = {
    "rate": normalize_rate,
    "subtraction": spectral_subtraction,
    "wiener": wiener,
    "logmmse": log_mmse,
    "emd": emd_hurst,
    "vmd": vmd_wavelet,
}
"""Each method by its short name."""

__all__ = [
    "METHODS",
    "emd_hurst",
    "log_mmse",
    "normalize_rate",
    "spectral_subtraction",
    "vmd_wavelet",
    "wiener",
]
