"""Telling from its level whether a take is worth recording again."""

from typing import Literal, TypeAlias

import numpy as np

from dysarthric.signal import Signal

Fault: TypeAlias = Literal["silent", "faint", "clipped"]

_FRAME_SECONDS = 0.02
# The click of a key or a switch is loud too, but does not last this many frames.
_SUSTAINED_FRAMES = 6
_SILENT_DB = -70
_FAINT_DB = -50
_LEAST_RISE_DB = 6
_FULL_SCALE = 0.99


def fault_of(take: Signal) -> Fault | None:
    """What is wrong with a mono take, shape (samples,), if anything."""
    size = round(_FRAME_SECONDS * take.rate)
    frames = take.data[: len(take) // size * size].reshape(-1, size)
    if len(frames) < _SUSTAINED_FRAMES:
        return "silent"
    levels = np.sort(10 * np.log10(frames.var(axis=1) + 1e-12))
    sustained, background = levels[-_SUSTAINED_FRAMES], levels[len(levels) // 20]
    if sustained < _SILENT_DB:
        return "silent"
    if np.count_nonzero(np.abs(frames).max(axis=1) >= _FULL_SCALE) >= _SUSTAINED_FRAMES // 2:
        return "clipped"
    return "faint" if sustained < max(_FAINT_DB, background + _LEAST_RISE_DB) else None
