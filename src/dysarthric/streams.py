"""Putting streams of different rates side by side."""

from collections.abc import Mapping

import numpy as np

from dysarthric.errors import DysarthricError
from dysarthric.signal import Floats, Signal

TOLERANCE_SECONDS = 0.1
"""How far the durations of streams may differ by default."""


class StreamError(DysarthricError):
    """The streams of one recording do not fit together."""


def joined(streams: Mapping[str, Signal], tolerance: float = TOLERANCE_SECONDS) -> Signal:
    """Frames of several streams as one array (frames, all their values), on the first's clock.

    The others are interpolated. One that ends a little early repeats its last frame.

    Args:
        streams: By name, each of shape (frames, ...). They start together.
        tolerance: In seconds.

    Raises:
        StreamError: A duration differs from the first's by more than ``tolerance``.
    """
    (first_name, first), *_ = streams.items()
    for name, stream in streams.items():
        if abs(stream.duration - first.duration) > tolerance:
            raise StreamError(
                f"{name} lasts {stream.duration:.2f} s but {first_name} {first.duration:.2f} s; "
                f"they may differ by {tolerance:g} s"
            )
    return Signal(np.hstack([_on_clock(each, first) for each in streams.values()]), first.rate)


def _on_clock(stream: Signal, clock: Signal) -> Floats:
    values = stream.data.reshape(len(stream), int(np.prod(stream.data.shape[1:])))
    if not len(stream):
        return np.zeros((len(clock), values.shape[1]), np.float32)
    # Each frame stands for the middle of its step.
    at = ((np.arange(len(clock)) + 0.5) * (stream.rate / clock.rate) - 0.5).clip(0, len(stream) - 1)
    below, share = at.astype(int), (at % 1).astype(np.float32)[:, None]
    above = values.take(below + 1, axis=0, mode="clip")
    return np.asarray(values[below] * (1 - share) + above * share)
