"""The one array type: samples or frames, with their clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dysarthric._utils import pcm
from dysarthric.errors import DysarthricError

Floats: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, eq=False, init=False)
class Signal:
    """A frozen, time-first array with its rate: audio and features alike.

    An integer array of shape (time,) or (time, channels) at a ``rate`` of 4 kHz or more is PCM
    audio, and is scaled to ±1. Features, tracks and all floats keep their values.

    Attributes:
        data: Read-only float32, shape (time,) for audio at full scale ±1, or (time, ...).
        rate: Steps along the first axis per second, in Hz.
    """

    data: Floats
    rate: float

    def __init__(self, data: ArrayLike, rate: float) -> None:
        array = np.asarray(data)
        if array.dtype.kind in "iu" and 0 < array.ndim <= 2 and rate >= pcm.MIN_AUDIO_RATE:
            array = pcm.get_integer_scale(array).normalize_samples(array)
        # A view, so that freezing it leaves the caller's array writable.
        view = array.astype(np.float32, copy=False).view()
        if view.ndim == 0:
            raise DysarthricError("a signal needs a time axis, but got a single number")
        if not 0 < rate < np.inf:
            raise DysarthricError(f"a signal's rate must be positive, but got {rate}")
        view.flags.writeable = False
        object.__setattr__(self, "data", view)
        object.__setattr__(self, "rate", rate)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def duration(self) -> float:
        """Length in seconds."""
        return len(self) / self.rate


Transform: TypeAlias = Callable[[Signal], Signal]
"""Features, augmentation, enhancement and voice conversion all have this shape."""


def whole_frames(samples: Floats, hop: int) -> Floats:
    """A view (frames, hop) of samples (samples,), without those that fill no frame."""
    return samples[: len(samples) // hop * hop].reshape(-1, hop)


def moments(clips: Sequence[NDArray[Any]]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's mean and variance over clips (frames, columns), without joining them."""
    count = sum(map(len, clips))
    mean = np.asarray(sum(clip.sum(axis=0, dtype=np.float64) for clip in clips) / count)
    return mean, np.asarray(sum(np.square(clip - mean).sum(axis=0) for clip in clips) / count)
