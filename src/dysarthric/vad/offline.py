"""Finding the speech in a whole recording, for trimming its pauses."""

import math

import numpy as np
from numpy.typing import NDArray

from dysarthric.signal import Floats, Signal, whole_frames
from dysarthric.vad import bands

MARGIN_SECONDS = 0.2
"""How much of a pause is kept on each side of speech."""

# A faint rise above the background is speech if it lasts longer than a click; a strong one always.
_FAINT_DB = 7.0
_FAINT_SECONDS = 0.12
_STRONG_DB = 20.0
# Long recordings get a background for each stretch, because theirs changes.
_STRETCH_SECONDS = 30.0


def speech_frames(audio: Signal, hop: int) -> NDArray[np.bool_]:
    """Which frames hold speech or lie within ``MARGIN_SECONDS`` of it.

    Where nothing stands well clear of the background, speech may be hidden in it, and every
    frame is kept.

    Args:
        audio: Shape (samples,).
        hop: Samples a frame. About 20 ms suits the thresholds.

    Returns:
        One value for each frame, the last of which may be partial.
    """
    frame_rate = audio.rate / hop
    frames = whole_frames(audio.data, hop)
    if len(frames) <= 2 * MARGIN_SECONDS * frame_rate:
        return np.ones(-(-len(audio) // hop), bool)
    stretches = np.array_split(frames, math.ceil(audio.duration / _STRETCH_SECONDS))
    rises = [bands.own_rise_db(bands.power(part, audio.rate), frame_rate) for part in stretches]
    speech = is_speech(np.concatenate(rises).max(axis=1), frame_rate)
    kept = _count_near(speech, 2 * round(MARGIN_SECONDS * frame_rate) + 1) > 0
    return np.append(kept, kept[-1]) if len(audio) % hop else kept


def is_speech(rise_db: Floats, frame_rate: float) -> NDArray[np.bool_]:
    """Label frames by the rise of their clearest band. If none stands out, all are speech."""
    strong = rise_db > _STRONG_DB
    if not strong.any():
        return np.ones_like(strong)
    width = round(_FAINT_SECONDS * frame_rate)
    lasting = _count_near(rise_db > _FAINT_DB, width) == width
    return strong | (_count_near(lasting, width) > 0)


def _count_near(flags: NDArray[np.bool_], width: int) -> NDArray[np.int64]:
    """How many flags are set in the window around each frame."""
    start = width // 2
    return np.convolve(flags.astype(np.int64), np.ones(width, np.int64))[start : start + len(flags)]
