"""SpecAugment: warping and masking features."""

import numpy as np

from dysarthric.augmentation.interpolation import interpolated
from dysarthric.corpus import report_timing
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Signal

_MASKS = Limits("the number of masks", 0, 100)
_WIDTH = Limits("a mask's share", 0, 1)
_WARP = Limits("the time warp's share", 0, 0.25)


def spec_augment(
    clip: Signal,
    rng: np.random.Generator,
    *,
    time_masks: int = 2,
    time_share: float = 0.1,
    frequency_masks: int = 2,
    frequency_share: float = 0.15,
    warp: float = 0.05,
) -> Signal:
    """Warp features in time, then replace stretches of frames and of columns by the columns' means.

    Sizes are shares of the clip, so a short word is never masked whole.

    Args:
        clip: Features, shape (frames, columns). The result has the same shape.
        rng: Draws the warp, and each mask's width and place.
        time_masks: How many stretches of frames.
        time_share: The most that each covers, from 0 to 1.
        frequency_masks: How many stretches of columns.
        frequency_share: The most that each covers, from 0 to 1.
        warp: The furthest that a point moves, as a share of the clip from 0 to 0.25. The frames on
            each side of it stretch to follow.
    """
    if clip.data.ndim != 2:
        raise DysarthricError(
            f"SpecAugment takes features (frames, columns), not {clip.data.shape}"
        )
    frames, columns = clip.data.shape
    times = _stretches(frames, time_masks, time_share, rng)
    bands = _stretches(columns, frequency_masks, frequency_share, rng)
    if _WARP.check(warp) and frames:
        point = rng.uniform(2 * warp, 1 - 2 * warp)
        after, before = np.array([[0, point + rng.uniform(-warp, warp), 1], [0, point, 1]])
        report_timing(after, before)
        data = interpolated(
            clip.data, np.interp(np.arange(frames), after * frames, before * frames)
        )
    else:
        data = clip.data.copy()
    means = np.einsum("tc->c", data) / max(frames, 1)
    for stretch in times:
        data[stretch] = means
    for stretch in bands:
        data[:, stretch] = means[stretch]
    return Signal(data, clip.rate)


def _stretches(size: int, count: int, share: float, rng: np.random.Generator) -> list[slice]:
    _MASKS.check(count)
    widest = int(_WIDTH.check(share) * size)
    widths = [int(rng.random() * (widest + 1)) for _ in range(count)]
    return [slice(start := int(rng.random() * (size - w + 1)), start + w) for w in widths]
