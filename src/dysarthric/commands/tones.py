"""Touch tones, with which an application presses a telephone's keys."""

import numpy as np

from dysarthric.audio.blocks import RATES
from dysarthric.errors import DysarthricError
from dysarthric.signal import Signal

# The keypad and frequencies of ITU-T Q.23.
_KEYS = "123A456B789C*0#D"
_ROWS_HZ = (697, 770, 852, 941)
_COLUMNS_HZ = (1209, 1336, 1477, 1633)
# Both are over twice the 40 ms that receivers under Q.24 need.
_TONE_SECONDS = _GAP_SECONDS = 0.1
_FADE_SECONDS = 0.005
# The higher tone is 2 dB louder, because a line weakens it more.
_ROW_LEVEL, _COLUMN_LEVEL = 0.2, 0.25
_SEPARATORS = "-()."
_MAX_KEYS = 1_000


def dtmf(keys: str, rate: int = 8000) -> Signal:
    """The tones of some keys: 100 ms each, with faded edges, then 100 ms of silence.

    Args:
        keys: Up to 1,000 of 0-9, ``*``, ``#`` and A-D in either case. The spaces, hyphens, dots
            and round brackets of a written number are skipped.
        rate: In Hz.

    Returns:
        Audio of shape (samples,).
    """
    RATES.check(rate)
    pressed = [key for key in keys if key not in _SEPARATORS and not key.isspace()]
    if len(pressed) > _MAX_KEYS:
        raise DysarthricError(f"{len(pressed)} keys are more than the limit of {_MAX_KEYS}")
    times = np.arange(round(_TONE_SECONDS * rate)) / rate
    from_edge = np.minimum(times, times[::-1])
    envelope = np.sin(np.pi / 2 * np.minimum(from_edge / _FADE_SECONDS, 1)) ** 2
    slots = np.zeros((len(pressed), len(times) + round(_GAP_SECONDS * rate)), np.float32)
    for slot, key in zip(slots, pressed, strict=True):
        if key.upper() not in _KEYS:
            raise DysarthricError(f"{key!r} is not a telephone key; use 0-9, *, # and A-D")
        row, column = divmod(_KEYS.index(key.upper()), len(_COLUMNS_HZ))
        low, high = np.sin(2 * np.pi * np.outer([_ROWS_HZ[row], _COLUMNS_HZ[column]], times))
        slot[: len(times)] = envelope * (_ROW_LEVEL * low + _COLUMN_LEVEL * high)
    return Signal(slots.ravel(), rate)
