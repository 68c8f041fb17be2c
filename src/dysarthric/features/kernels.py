"""The recursions of the spectral features, compiled. Importing this loads Numba."""

import math

import numpy as np

from dysarthric._utils.jit import compile_kernel
from dysarthric.features.framing import Doubles
from dysarthric.signal import Floats

# Kim and Stern's constants.
_MEDIUM_FRAMES, _NEIGHBOUR_BANDS = 2, 4
_RISE, _FALL, _FIRST_SHARE = 0.999, 0.5, 0.9
_PEAK_DECAY, _MASKED_SHARE = 0.85, 0.2
_EXCITED_RATIO = 2.0
_MEAN_MEMORY = 0.999
_TINY = 1e-30

kernel = compile_kernel(error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
"""Allows sums to be reordered, so that they vectorize.

The cache detects changes only in a kernel's own file, so a kernel calls none from another file.
"""


@kernel
def _levinson(lags: Doubles, predictor: Doubles, reflection: Doubles) -> float:
    """Fill both arrays (order,) from an autocorrelation (order + 1,), and return the error."""
    error = float(lags[0])
    for order in range(len(predictor)):
        residue = lags[order + 1]
        for at in range(order):
            residue += predictor[at] * lags[order - at]
        step = -residue / error if abs(residue) < error else 0.0
        for at in range((order + 1) // 2):
            low, high = predictor[at], predictor[order - 1 - at]
            predictor[at], predictor[order - 1 - at] = low + step * high, high + step * low
        predictor[order] = reflection[order] = step
        error *= 1 - step * step
    return error


@kernel
def predict(frames: Floats, window: int, predictors: Floats, reflections: Floats) -> None:
    """Fill two arrays (frames, order) from windows that are followed by ``order`` zeros."""
    order = predictors.shape[1]
    lags, predictor, reflection = np.empty(order + 1), np.empty(order), np.empty(order)
    frame = np.empty(window + order)
    for row in range(len(frames)):
        for at in range(len(frame)):
            frame[at] = frames[row, at]
        for lag in range(order + 1):
            total = 0.0
            for at in range(window):
                total += frame[at] * frame[at + lag]
            lags[lag] = total
        _levinson(lags, predictor, reflection)
        for at in range(order):
            predictors[row, at], reflections[row, at] = predictor[at], reflection[at]


@kernel
def all_pole_cepstra(spectra: Floats, to_lags: Doubles, cepstra: Floats) -> None:
    """Fill (frames, lags) with the cepstra of all-pole models of positive (frames, bands)."""
    order = len(to_lags) - 1
    lags, predictor, reflection = np.empty(order + 1), np.empty(order), np.empty(order)
    for row in range(len(spectra)):
        for lag in range(order + 1):
            total = 0.0
            for band in range(spectra.shape[1]):
                total += to_lags[lag, band] * spectra[row, band]
            lags[lag] = total
        cepstra[row, 0] = math.log(_levinson(lags, predictor, reflection))
        for index in range(1, order + 1):
            total = 0.0
            for earlier in range(1, index):
                total += earlier * cepstra[row, earlier] * predictor[index - earlier - 1]
            cepstra[row, index] = -predictor[index - 1] - total / index


@kernel
def _lower_envelope(last: float, value: float, is_first: bool) -> float:
    memory = _RISE if value >= last else _FALL
    return _FIRST_SHARE * value if is_first else memory * last + (1 - memory) * value


@kernel
def suppress_background(power: Floats, cleaned: Floats) -> None:
    """PNCC's noise suppression, temporal masking and smoothing, of positive (frames, bands)."""
    frames, bands = power.shape
    background, floor, peak = np.zeros(bands), np.zeros(bands), np.zeros(bands)
    gains = np.zeros(bands + 1)  # Cumulative.
    for row in range(frames):
        first, stop = max(0, row - _MEDIUM_FRAMES), min(frames, row + _MEDIUM_FRAMES + 1)
        for band in range(bands):
            medium = 0.0
            for near in range(first, stop):
                medium += power[near, band]
            medium /= stop - first
            background[band] = _lower_envelope(background[band], medium, row == 0)
            above = max(medium - background[band], 0.0)
            floor[band] = kept = _lower_envelope(floor[band], above, row == 0)
            if medium >= _EXCITED_RATIO * background[band]:
                is_onset = above >= _PEAK_DECAY * peak[band]
                kept = max(kept, above if is_onset else _MASKED_SHARE * peak[band])
            peak[band] = max(_PEAK_DECAY * peak[band], above)
            gains[band + 1] = gains[band] + kept / medium
        for band in range(bands):
            low, high = max(0, band - _NEIGHBOUR_BANDS), min(bands, band + _NEIGHBOUR_BANDS + 1)
            cleaned[row, band] = power[row, band] * (gains[high] - gains[low]) / (high - low)


@kernel
def divide_by_running_mean(power: Floats) -> None:
    """In place, on (frames, bands). The mean starts at the clip's, since a word is too short."""
    frames, bands = power.shape
    levels, mean = np.zeros(frames), 0.0
    for row in range(frames):
        for band in range(bands):
            levels[row] += power[row, band] / bands
        mean += levels[row] / frames
    for row in range(frames):
        mean = _MEAN_MEMORY * mean + (1 - _MEAN_MEMORY) * levels[row]
        for band in range(bands):
            power[row, band] /= mean + _TINY
