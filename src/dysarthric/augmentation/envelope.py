"""Changing the vocal tract's filter, while the harmonics and their phases stay."""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from dysarthric.augmentation.inputs import mono
from dysarthric.augmentation.interpolation import interpolated
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

WARP = Limits("the vocal tract's factor", 0.7, 1.4)

_HOP_SECONDS = 0.016
_BLOCK_FRAMES, _PRODUCT_FRAMES = 512, 24
# Shorter than the period of a high voice, so that the envelope holds no harmonics.
_QUEFRENCY_SECONDS = 0.0025
_REFINEMENTS = 3
_MOST_NEPERS = 3.5  # 30 dB.
# Above this share of the band the warp bends, to leave the highest frequency in place.
_KNEE = 0.6
_SYLLABLE_FRAMES = 15
_TINY = 1e-9


def warp_vocal_tract(clip: Signal, factor: float) -> Signal:
    """Multiply the formants' frequencies by ``factor``, at the same length, pitch and loudness.

    Args:
        clip: Shape (samples,) or (samples, channels).
        factor: From 0.7 to 1.4. Above 1 imitates a shorter vocal tract.
    """
    if WARP.check(factor) == 1:
        return mono(clip)

    def warped(envelopes: Floats) -> Floats:
        top = envelopes.shape[1] - 1
        knee = _KNEE * top * min(factor, 1)
        sources = np.interp(np.arange(top + 1), [0, knee, top], [0, knee / factor, top])
        return interpolated(envelopes.T, sources).T

    return _reshaped(mono(clip), warped)


def reduce_articulation(clip: Signal, share: float) -> Signal:
    """Move each spectrum of mono audio this share of the way to the mean of the sounds near it."""

    def blurred(envelopes: Floats) -> Floats:
        # Louder frames count for more, or sounds would drift towards the room's noise.
        weights = np.exp(envelopes.max(axis=1, keepdims=True))
        window = np.ones(_SYLLABLE_FRAMES)
        near, total = (
            scipy.ndimage.convolve1d(x, window, 0) for x in (envelopes * weights, weights)
        )
        moved: Floats = envelopes + share * (near / total - envelopes)
        return moved

    return _reshaped(clip, blurred)


def _reshaped(clip: Signal, change: Callable[[Floats], Floats]) -> Signal:
    """Filter each frame so that its log envelope, (frames, bins), becomes the changed one."""
    hop = scipy.fft.next_fast_len(max(1, round(_HOP_SECONDS * clip.rate)), real=True)
    window, analysis, synthesis = _bases(hop, round(_QUEFRENCY_SECONDS * clip.rate))
    padded = np.pad(clip.data, (hop, hop + -len(clip) % hop))
    frames = sliding_window_view(padded, 2 * hop)[::hop]
    result = np.zeros((len(frames) + 1, hop), np.float32)
    for start in range(0, len(frames), _BLOCK_FRAMES):
        spectra = scipy.fft.rfft(frames[start : start + _BLOCK_FRAMES] * window)
        sizes = np.abs(spectra) + _TINY
        logs = np.log(sizes)
        envelopes = _smoothed(logs, analysis, synthesis)
        # Filling the valleys and smoothing again lifts the envelope onto the harmonics' peaks.
        for _ in range(_REFINEMENTS):
            envelopes = _smoothed(np.maximum(logs, envelopes), analysis, synthesis)
        nepers = change(envelopes) - envelopes
        nepers -= nepers.mean(axis=1, keepdims=True)
        gains = np.exp(nepers.clip(-_MOST_NEPERS, _MOST_NEPERS))
        changed = sizes * gains
        gains *= np.sqrt(np.vecdot(sizes, sizes) / np.vecdot(changed, changed))[:, None]
        pieces = scipy.fft.irfft(spectra * gains) * window
        result[start : start + len(pieces)] += pieces[:, :hop]
        result[start + 1 : start + 1 + len(pieces)] += pieces[:, hop:]
    return Signal(result.ravel()[hop : hop + len(clip)], clip.rate)


def _smoothed(logs: Floats, analysis: Floats, synthesis: Floats) -> Floats:
    """For a larger product BLAS would start threads, which spin beside those of a training."""
    pieces = (logs[at : at + _PRODUCT_FRAMES] for at in range(0, len(logs), _PRODUCT_FRAMES))
    return np.concatenate([piece @ analysis @ synthesis for piece in pieces])


@cache
def _bases(hop: int, order: int) -> tuple[Floats, Floats, Floats]:
    """The window, and the matrices from log spectra to low cepstra and back."""
    window = np.sin(np.pi * np.arange(2 * hop) / (2 * hop)).astype(np.float32)
    cosines = scipy.fft.idct(np.eye(order + 1, hop + 1, dtype=np.float32), norm="ortho")
    return window, cosines.T.copy(), cosines
