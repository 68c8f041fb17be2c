"""How far converted speech lies from the target's, measured on mel-cepstra."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from dysarthric.errors import DysarthricError

MOST_FRAME_PAIRS = 150_000_000
"""The largest product of two lengths that is aligned: a minute each at 200 frames a second."""

_DECIBELS = 10 / np.log(10)
_MODULATION_FRAMES = 64


def mel_cepstral_distortion(first: ArrayLike, second: ArrayLike) -> float:
    """The mean distance in dB between two readings of one text, aligned by dynamic time warping.

    Each has shape (frames, coefficients). The first coefficient, the level, is left out.
    """
    from scipy.spatial.distance import cdist

    ours, theirs = sorted(_spectral_shapes([first, second]), key=len)
    if len(ours) * len(theirs) > MOST_FRAME_PAIRS:
        raise DysarthricError("too long to align; compare one sentence at a time")
    columns = np.arange(len(theirs))
    # The cost and the length of the best path to each cell of a row, with a cell before the first.
    cost, length = np.r_[0.0, np.full(len(theirs), np.inf)], np.zeros(len(theirs) + 1)
    for frame in ours:
        distances = cdist(frame[None], theirs)[0]
        above = columns + (cost[1:] < cost[:-1])
        # A path enters the row once and then runs along it, which a running minimum solves.
        run = distances.cumsum()
        entering = cost[above] + distances - run
        best = np.minimum.accumulate(entering)
        entry = np.maximum.accumulate(np.where(entering == best, columns, 0))
        cost = np.r_[np.inf, best + run]
        length = np.r_[0, length[above][entry] + columns - entry + 1]
    return float(_DECIBELS * np.sqrt(2) * max(0.0, cost[-1]) / length[-1])


def modulation_spectrum_distance(first: Iterable[ArrayLike], second: Iterable[ArrayLike]) -> float:
    """The RMS difference in dB between the mean log modulation spectra of two sets of recordings.

    It grows when trajectories are too smooth or too rough, and needs no common text. Each recording
    has shape (frames, coefficients), of which the first is left out. Spectra are over Hann windows
    of 64 frames that overlap by half, each less its mean.
    """
    sets = [list(first), list(second)]
    if not all(sets):
        raise DysarthricError("each set needs at least one recording")
    shapes = _spectral_shapes([*sets[0], *sets[1]])
    ours, theirs = map(_modulation_spectrum, (shapes[: len(sets[0])], shapes[len(sets[0]) :]))
    return float(np.sqrt(np.mean((ours - theirs) ** 2)))


def _modulation_spectrum(recordings: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """In dB, shape (coefficients, frequencies)."""
    total, count = np.zeros(()), 0
    for cepstra in recordings:
        padded = np.pad(
            cepstra, ((0, max(0, _MODULATION_FRAMES - len(cepstra))), (0, 0)), "reflect"
        )
        windows = sliding_window_view(padded, _MODULATION_FRAMES, 0)[:: _MODULATION_FRAMES // 2]
        tapered = (windows - windows.mean(-1, keepdims=True)) * np.hanning(_MODULATION_FRAMES)
        total = total + 10 * np.log10(np.abs(np.fft.rfft(tapered)) ** 2 + 1e-12).sum(0)
        count += len(windows)
    return total / count


def _spectral_shapes(recordings: Iterable[ArrayLike]) -> list[NDArray[np.float64]]:
    arrays = [np.asarray(cepstra, np.float64) for cepstra in recordings]
    for array in arrays:
        is_matrix = array.ndim == 2 and len(array) and array.shape[1] > 1
        if not is_matrix or array.shape[1:] != arrays[0].shape[1:] or not np.isfinite(array).all():
            raise DysarthricError(
                "mel-cepstra must be finite and of shape (frames, coefficients), with the same "
                f"coefficients throughout, but got {array.shape}"
            )
    return [np.ascontiguousarray(array[:, 1:]) for array in arrays]
