"""Enhancing audio of any length, a block at a time."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.signal import Floats, Signal

_FADE_SECONDS = 0.02


def blockwise(
    clip: Signal, enhance: Callable[[Floats], Floats], *, seconds: float, context: float
) -> Signal:
    """Mix a clip to mono, enhance overlapping blocks of it, and cross-fade them.

    Args:
        clip: Shape (samples,) or (samples, channels), at any rate.
        enhance: Keeps the length. Its input peaks at 1, so results do not depend on the level.
        seconds: The most that is kept of each block.
        context: Seconds that ``enhance`` also hears on each side. Longer than the fade.
    """
    # Relabelled, so that channels are mixed and nothing is resampled.
    samples = conform(Signal(clip.data, SPEECH_RATE)).data
    count = min(len(samples), int(np.ceil(clip.duration / seconds)))
    edges = np.linspace(0, len(samples), count + 1).astype(int)
    margin, fade = round(context * clip.rate), round(_FADE_SECONDS * clip.rate)
    result = np.zeros(len(samples), np.float32)
    for start, end in pairwise(edges):
        first = max(0, start - margin)
        block = samples[first : end + margin]
        if peak := np.abs(block).max():
            kept = peak * enhance(block / peak)[start - first : end - first + fade]
            if start:
                tail = result[start : start + fade]
                kept[:fade] += np.linspace(1, 0, fade) * (tail - kept[:fade])
            result[start : start + len(kept)] = kept
    return Signal(result, clip.rate)
