"""Random changes to a batch of packed frames, so that a few recordings go further."""

import numpy as np
import torch
from torch import Tensor

from dysarthric.models.wav2vec2_ctc.packing import Indices, places, send, starts

_TEMPO_RANGE = 0.2
_MASKED_FRAMES, _MASK_LENGTH = 0.05, 5
_MASKED_CHANNELS, _CHANNEL_BANDS = 0.1, 48
# oneDNN compiles a kernel for every shape, so stretched clips get only a few different lengths.
_FINE_STEP, _COARSE_STEP, _COARSE_FROM = 8, 32, 160


def stretched(
    features: Tensor, frames: Indices, least: Indices, rng: np.random.Generator
) -> tuple[Tensor, Indices]:
    """Change each clip's tempo by dropping or repeating frames.

    Args:
        features: Shape (frames, channels), the clips one after another.
        frames: How many each clip has, shape (clips,).
        least: How many each must keep, shape (clips,).
        rng: Draws the tempos.

    Returns:
        The new features and the new numbers of frames.
    """
    wanted = frames * np.exp(rng.uniform(-_TEMPO_RANGE, _TEMPO_RANGE, len(frames)))
    step = np.where(wanted < _COARSE_FROM, _FINE_STEP, _COARSE_STEP)
    lengths = (np.maximum(np.round(wanted / step), np.ceil(least / step)) * step).astype(np.int64)
    owner = np.repeat(np.arange(len(frames)), lengths)
    within = (places(lengths) + rng.random(len(frames))[owner]) * (frames / lengths)[owner]
    rows = starts(frames)[owner] + np.minimum(within.astype(np.int64), frames[owner] - 1)
    return features[send(rows, features.device)], lengths


def masked(hidden: Tensor, frames: Indices, rng: np.random.Generator) -> Tensor:
    """Zero short runs of (frames, width), in proportion to its length, and bands of each clip."""
    count, width = hidden.shape
    begins = rng.random(count) < _MASKED_FRAMES / _MASK_LENGTH
    kept_frames = np.convolve(begins, np.ones(_MASK_LENGTH))[:count, None] == 0
    kept_bands = rng.random((len(frames), _CHANNEL_BANDS)) >= _MASKED_CHANNELS
    kept = send(kept_frames & np.repeat(kept_bands, frames, axis=0), hidden.device)
    bands = torch.arange(width, device=hidden.device) * _CHANNEL_BANDS // width
    return hidden * kept[:, bands]
