"""Changing how fast speech is, with or without its pitch."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dysarthric import audio
from dysarthric.augmentation.inputs import mono
from dysarthric.limits import Limits
from dysarthric.signal import Signal

SLOWEST, FASTEST = 0.25, 4.0
FACTOR = Limits("the factor", SLOWEST, FASTEST)

_HOP_SECONDS = 0.015
# Half the period of the deepest voices.
_SEARCH_SECONDS = 0.007


def change_speed(clip: Signal, factor: float) -> Signal:
    """Play audio (samples,) ``factor`` times as fast, which moves its pitch and formants too."""
    FACTOR.check(factor)
    return audio.conform(Signal(clip.data, clip.rate * factor), round(clip.rate))


def change_tempo(clip: Signal, factor: float) -> Signal:
    """Make audio (samples,) ``factor`` times as fast at the same pitch.

    It overlaps 30 ms pieces, each shifted to where it best continues the last (WSOLA).
    """
    FACTOR.check(factor)
    clip = mono(clip)
    if factor == 1 or not len(clip):
        return clip
    hop, reach = (max(1, round(s * clip.rate)) for s in (_HOP_SECONDS, _SEARCH_SECONDS))
    length = max(1, round(len(clip) / factor))
    pieces = -(-length // hop) + 1
    samples = np.pad(clip.data, (hop + reach, round((2 * factor + 3) * hop) + 2 * reach))
    starts = [reach]
    for nominal in np.round(np.arange(1, pieces) * hop * factor).astype(int).tolist():
        follows = samples[starts[-1] + hop : starts[-1] + 2 * hop]
        likeness = np.correlate(samples[nominal : nominal + 2 * reach + hop], follows)
        starts.append(nominal + int(likeness.argmax()))
    window = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    faded = sliding_window_view(samples, 2 * hop)[starts]
    faded *= window
    return Signal((faded[:-1, hop:] + faded[1:, :hop]).ravel()[:length], clip.rate)
