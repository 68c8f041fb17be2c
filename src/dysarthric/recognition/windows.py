"""Cutting long audio into overlapping windows, so that memory stays bounded."""

from typing import NamedTuple

from dysarthric.cuts import quiet_pieces
from dysarthric.signal import Signal, whole_frames

_WINDOW_SECONDS = 16.0
_CONTEXT_SECONDS = 1.5
# A cut is made at the quietest moment this close to a window's end.
_SEARCH_SECONDS = 5.0
_QUIET_SECONDS = 0.2
# In frames. oneDNN keeps megabytes of code for every length that it meets.
_LENGTH_STEP = 32


class Window(NamedTuple):
    """A stretch of audio to recognise.

    Attributes:
        samples: What the model hears, as a slice of the audio.
        frames: Which of the window's own frames to keep. The others are only context.
    """

    samples: slice
    frames: slice


def windows(audio: Signal, hop: int, whole_seconds: float) -> list[Window]:
    """Windows whose kept frames, joined, cover every frame of the audio once.

    Args:
        audio: Shape (samples,).
        hop: Samples a frame.
        whole_seconds: Audio up to this long is one window.
    """
    if audio.duration <= whole_seconds:
        return [Window(slice(None), slice(None))]
    size, context, search, quiet = (
        max(1, round(seconds * audio.rate / hop))
        for seconds in (_WINDOW_SECONDS, _CONTEXT_SECONDS, _SEARCH_SECONDS, _QUIET_SECONDS)
    )
    frames = whole_frames(audio.data, hop)
    *cut, rest = quiet_pieces(frames, size + search, (size - search, size), quiet)
    result = []
    for start, end in ((piece.start, piece.stop) for piece in cut):
        first = max(0, start - context)
        last = end + context + (first - end - context) % _LENGTH_STEP
        result.append(Window(slice(first * hop, last * hop), slice(start - first, end - first)))
    first = max(0, rest.start - context)
    return [*result, Window(slice(first * hop, None), slice(rest.start - first, None))]
