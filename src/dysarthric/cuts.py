"""Cutting long recordings where they are quietest, so that memory stays bounded."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dysarthric.signal import Floats


def quiet_pieces(
    frames: Floats,
    longest: int,
    between: tuple[int, int],
    width: int,
    level: Callable[[Floats], Floats] = lambda samples: samples.var(axis=1),
) -> list[slice]:
    """Slices that cover the frames once. Every length is in frames.

    Args:
        frames: Shape (frames, ...). By default, the samples of each.
        longest: What is left is cut again until it is no longer than this.
        between: The least and the most that is cut off.
        width: The cut goes in the middle of the quietest stretch of this length.
        level: How loud each of some frames is.
    """
    earliest, latest = between
    cuts = [0]
    while len(frames) - cuts[-1] > longest:
        levels = level(frames[cuts[-1] + earliest : cuts[-1] + latest])
        quietest = int(np.convolve(levels, np.ones(width), "valid").argmin())
        cuts.append(cuts[-1] + earliest + quietest + width // 2)
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(frames)])]
