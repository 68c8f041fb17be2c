"""The way from the mouth to a microphone: reflections, and the delays along an array."""

import math

import numpy as np
import scipy

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.augmentation.inputs import mono
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Signal

RT60 = Limits("the RT60 in seconds", 0.1, 10)

_DIRECT = Limits("the direct sound's level in dB", -10, 60)
_POSITION = Limits("the microphone's position", -16, 16)
_SPACING = Limits("the microphones' spacing in metres", 0, 0.5)
_ANGLE = Limits("the talker's angle in degrees", -90, 90)
_METRES_A_SECOND = 343.0
_SINC_REACH = 16


def reverberate(clip: Signal, response: Signal) -> Signal:
    """Convolve audio with a room's impulse response, at the same length and power.

    The direct sound, which is the response's first sample of at least half its peak, is not
    delayed. The tail that would ring on past the clip's end is cut.

    Args:
        clip: Shape (samples,) or (samples, channels).
        response: At any rate: a recorded one, or one from ``room_response``.

    Raises:
        DysarthricError: The response is silent.
    """
    clip = mono(clip)
    taps = conform(response, round(clip.rate)).data
    if not taps.any():
        raise DysarthricError("the impulse response is silent")
    if not len(clip):
        return clip
    direct = int((np.abs(taps) >= np.abs(taps).max() / 2).argmax())
    end = direct + len(clip)
    wet = scipy.signal.oaconvolve(clip.data, taps[:end])[direct:end]
    wet *= np.linalg.norm(clip.data) / (np.linalg.norm(wet) or 1)
    return Signal(wet, clip.rate)


def room_response(
    rt60: float, rng: np.random.Generator, rate: float = SPEECH_RATE, *, direct_db: float = 5.0
) -> Signal:
    """A synthetic impulse response (samples,): the direct sound, then exponentially dying noise.

    Args:
        rt60: The seconds in which it falls by 60 dB, from 0.1 to 10.
        rng: Draws the reflections.
        rate: In Hz.
        direct_db: The direct sound's energy over that of all reflections, from -10 to 60.
    """
    length = math.ceil(RT60.check(rt60) * rate)
    decay = np.exp(np.arange(length, dtype=np.float32) * (math.log(1e-3) / length))
    tail = rng.standard_normal(length, np.float32) * decay
    tail *= 10 ** (-_DIRECT.check(direct_db) / 20) / np.linalg.norm(tail)
    return Signal(np.append(np.float32(1), tail), rate)


def virtual_microphone(
    clip: Signal, position: int, *, spacing: float = 0.04, degrees: float = 45.0
) -> Signal:
    """What another microphone of a linear array would hear of a distant talker.

    That is the same sound with a linear phase shift: a delay of ``position * spacing *
    sin(degrees) / 343`` seconds, which need not be whole samples. The length stays.

    Args:
        clip: Shape (samples,) or (samples, channels), from the microphone at position 0.
        position: How many places along the array, from -16 to 16.
        spacing: Metres between neighbours, up to 0.5.
        degrees: The talker's angle from straight ahead, from -90 to 90.
    """
    clip = mono(clip)
    metres = _POSITION.check(position) * _SPACING.check(spacing)
    delay = metres * math.sin(math.radians(_ANGLE.check(degrees))) / _METRES_A_SECOND * clip.rate
    if not delay or not len(clip):
        return clip
    whole = round(delay)
    # A windowed sinc as two matrix products, which beat a convolution's many short sums.
    row = 2 * _SINC_REACH
    offsets = np.arange(3 * row) - (row + _SINC_REACH) + delay - whole
    window = np.cos(np.pi / 2 * (offsets / _SINC_REACH).clip(-1, 1)) ** 2
    taps = (np.sinc(offsets) * window).astype(np.float32)
    weights = taps[np.arange(row, 3 * row)[:, None] - np.arange(row)]
    padded = np.zeros(len(clip) + 2 * abs(whole) + 3 * row, np.float32)
    padded[abs(whole) + whole + _SINC_REACH :][: len(clip)] = clip.data
    rows = padded[abs(whole) :][: (len(clip) // row + 2) * row].reshape(-1, row)
    shifted = rows[:-1] @ weights[:row] + rows[1:] @ weights[row:]
    return Signal(shifted.ravel()[: len(clip)], clip.rate)
