"""Attention in bfloat16, which is two to four times as fast as PyTorch's on short clips."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dysarthric._utils.jit import compile_kernel
from dysarthric.models.cpu import ROW_STEP

_f32, _i32 = np.float32, np.int32

# Larger jobs go one head at a time, so that the scores stay in the cache.
_CACHED_SCORES = 2**20


def attend(*parts: Tensor) -> Tensor:
    """From scaled queries, keys and values, each (..., frames, width), to (..., frames, width)."""
    frames = parts[0].shape[-2]
    padded = []
    for part in parts:
        shape = (*part.shape[:-2], frames + -frames % ROW_STEP, part.shape[-1])
        padded.append(part.new_zeros(shape, dtype=torch.bfloat16))
        padded[-1][..., :frames, :] = part
    return attend_to(*padded, frames=frames)[..., :frames, :]


def attend_to(
    queries: Tensor, keys: Tensor, values: Tensor, *, frames: int | None = None
) -> Tensor:
    """Scaled queries (..., rows, width) against keys and values (..., frames, width).

    Any past the first ``frames`` must be zero, and are ignored.
    """
    if queries.ndim > 2 and queries[..., 0].numel() * keys.shape[-2] > _CACHED_SCORES:
        heads = zip(queries, keys, values, strict=True)
        return torch.stack([attend_to(*each, frames=frames) for each in heads])
    scores = queries @ keys.mT
    rows = scores.view(torch.int16).numpy().reshape(-1, scores.shape[-1])
    _softmax(rows, frames or rows.shape[1])
    result: Tensor = scores @ values
    return result


@compile_kernel(cache=False, inline="always")
def _in_order(bits: np.int32) -> np.int32:
    """Map a float's bits to an integer that sorts as the float does, and back again."""
    return _i32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@compile_kernel(cache=False, inline="always")
def _exp(x: np.float32) -> np.float32:
    """The exponential of ``x <= 0`` to 1e-4, which is finer than bfloat16."""
    power = max(x * _f32(1.442695), _f32(-100))
    whole = np.floor(power)
    part = power - whole
    cubic = ((_f32(0.0780245) * part + _f32(0.2260672)) * part + _f32(0.6958335)) * part
    return _f32(cubic + _f32(0.9999252)) * _i32((_i32(whole) + 127) << 23).view(np.float32)


@compile_kernel(error_model="numpy", fastmath=True)
def _softmax(scores: NDArray[np.int16], width: int) -> None:
    """Softmax in place over the start of each row of bfloat16 numbers, given as their bits."""
    weights = np.empty(width, np.float32)
    for index in range(len(scores)):
        row = scores[index]
        largest = _i32(-(2**31))
        for i in range(width):
            largest = max(largest, _in_order(_i32(_i32(row[i]) << 16)))
        peak = _i32(_in_order(largest)).view(np.float32)
        total = _f32(0)
        for i in range(width):
            weight = _exp(_i32(_i32(row[i]) << 16).view(np.float32) - peak)
            weights[i] = weight
            total += weight
        inverse = _f32(1) / total
        for i in range(width):
            row[i] = (_f32(weights[i] * inverse).view(np.int32) + 0x8000) >> 16
