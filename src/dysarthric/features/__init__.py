"""Acoustic features. Each is a ``Transform``: a signal in, a signal out."""

from collections.abc import Callable

from dysarthric.features import world
from dysarthric.features.cepstrum import add_deltas, deltas, mfcc
from dysarthric.features.cycles import Perturbation, jitter_shimmer, perturbation
from dysarthric.features.f0 import pitch, pitch_features
from dysarthric.features.filterbank import log_filterbank
from dysarthric.features.power_normalized import pncc
from dysarthric.features.prediction import lpc, plp, reflection_coefficients
from dysarthric.features.resolutions import multi_resolution
from dysarthric.signal import Signal

METHODS: dict[str, Callable[..., Signal]] = {
    "fbank": log_filterbank,
    "mfcc": mfcc,
    "lpc": lpc,
    "reflection": reflection_coefficients,
    "plp": plp,
    "pncc": pncc,
    "pitch": pitch,
    "kaldi-pitch": pitch_features,
    "jitter-shimmer": jitter_shimmer,
    "multi-resolution": multi_resolution,
}
"""Each feature by name. All give finite values (frames, n), for the same frames at 100 Hz."""

__all__ = [
    "METHODS",
    "Perturbation",
    "add_deltas",
    "deltas",
    "jitter_shimmer",
    "log_filterbank",
    "lpc",
    "mfcc",
    "multi_resolution",
    "perturbation",
    "pitch",
    "pitch_features",
    "plp",
    "pncc",
    "reflection_coefficients",
    "world",
]
