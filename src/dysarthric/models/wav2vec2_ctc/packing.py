"""Clips laid end to end, so that a batch needs no padding and no mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.signal import Floats

Indices = NDArray[np.int64]


def starts(lengths: Indices) -> Indices:
    """Where each run begins when runs of these lengths lie end to end."""
    return np.cumsum(lengths) - lengths


def places(lengths: Indices) -> Indices:
    """Each element's place within its own run: ``[2, 3]`` gives ``[0, 1, 0, 1, 2]``."""
    return np.arange(lengths.sum()) - np.repeat(starts(lengths), lengths)


def send(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy an array to a device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@dataclass(frozen=True)
class Spans:
    """Which frames belong to which clip.

    Attributes:
        frames: How many each clip has, shape (clips,).
        bounds: Where each clip's frames start, and then their total; int32, shape (clips + 1,).
    """

    frames: Indices
    bounds: Tensor

    @classmethod
    def of(cls, frames: Indices, device: torch.device) -> Self:
        """The spans of clips with so many frames each."""
        return cls(frames, send(np.cumsum([0, *frames], dtype=np.int32), device))


@dataclass(frozen=True)
class Packed:
    """A batch of clips, each filled up with zeros to a whole number of hops.

    Attributes:
        samples: Shape (hops, samples per hop).
        owner: The clip that each hop belongs to, shape (hops,).
        remaining: Samples from the start of each hop to the end of its clip, shape (hops,).
        kept: The hops at which a whole frame starts, shape (frames,).
        spans: The frames that each clip gives.
    """

    samples: Tensor
    owner: Tensor
    remaining: Tensor
    kept: Tensor
    spans: Spans

    @classmethod
    def of(cls, clips: Sequence[Floats], shape: Architecture, device: torch.device) -> Self:
        """Pack clips of shape (samples,), each long enough for one frame."""
        lengths = np.array([len(clip) for clip in clips])
        frames = np.array([shape.frames(len(clip)) for clip in clips])
        hops = -(-lengths // shape.hop)
        owner = np.repeat(np.arange(len(clips)), hops)
        samples = torch.empty(len(owner), shape.hop, pin_memory=device.type == "cuda")
        silence = np.zeros(shape.hop, np.float32)
        parts = [part for clip in clips for part in (clip, silence[: -len(clip) % shape.hop])]
        np.concatenate(parts, out=samples.numpy().reshape(-1))
        return cls(
            samples=samples.to(device, non_blocking=True),
            owner=send(owner, device),
            remaining=send(lengths[owner] - places(hops) * shape.hop, device),
            kept=send(np.flatnonzero(places(hops) < frames[owner]), device),
            spans=Spans.of(frames, device),
        )

    def clip_sums(self, values: Tensor) -> Tensor:
        """Add up (hops, ...) within each clip, giving (clips, ...)."""
        totals = values.new_zeros(len(self.spans.frames), *values.shape[1:])
        return totals.index_add_(0, self.owner, values)
