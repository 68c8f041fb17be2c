"""Making typical speech sound dysarthric."""

import numpy as np
import scipy

from dysarthric.augmentation.envelope import reduce_articulation
from dysarthric.augmentation.inputs import mono
from dysarthric.augmentation.interpolation import interpolated
from dysarthric.augmentation.tempo import change_tempo
from dysarthric.corpus import report_timing
from dysarthric.limits import Limits
from dysarthric.signal import Signal, whole_frames

SEVERITY = Limits("the severity", 0, 1)

# Each at severity 1.
_SLOWING = 0.8
_BLUR = 0.6
_PITCH_DEVIATION = 0.04
_PAUSE_CHANCE = 0.5
_PAUSE_SECONDS = (0.15, 0.5)

_PITCH_TURNS_A_SECOND = 12
_BLOCK_TURNS = 16
_FRAME_SECONDS = 0.01
# A quiet point is the lowest within this reach, and well below speech on both sides.
_REACH_FRAMES = 25
_DIP = 10 ** (-20 / 10)
_SPEECH = 10 ** (-25 / 10)


def simulate_dysarthria(clip: Signal, severity: float, rng: np.random.Generator) -> Signal:
    """Reduce the articulation, unsettle the pitch, slow the speech, and pause at quiet points.

    Args:
        clip: Shape (samples,) or (samples, channels).
        severity: From 0, which changes nothing, to 1. It is no clinical scale.
        rng: Draws the pitch's course and the pauses.
    """
    clip = mono(clip)
    if not SEVERITY.check(severity) or not len(clip):
        return clip
    clip = _unsteady(reduce_articulation(clip, _BLUR * severity), _PITCH_DEVIATION * severity, rng)
    return _with_pauses(change_tempo(clip, 1 / (1 + _SLOWING * severity)), severity, rng)


def _unsteady(clip: Signal, deviation: float, rng: np.random.Generator) -> Signal:
    """Play at a wavering speed, which never gets more than a few milliseconds out of time."""
    span = max(1, round(clip.rate / _PITCH_TURNS_A_SECOND))
    # Eased from one lead to the next, the speed then has this standard deviation.
    leads = rng.normal(0, deviation * 2 * span / np.pi, len(clip) // span + 2)
    leads[0] = 0
    ease = (1 - np.cos(np.pi * np.arange(span) / span)) / 2
    pieces = []
    for turn in range(0, len(leads) - 1, _BLOCK_TURNS):
        near = leads[turn : turn + _BLOCK_TURNS + 1, None]
        curve = (near[:-1] + (near[1:] - near[:-1]) * ease).ravel()
        pieces.append(interpolated(clip.data, turn * span + np.arange(len(curve)) + curve))
    return Signal(np.concatenate(pieces)[: len(clip)], clip.rate)


def _with_pauses(clip: Signal, severity: float, rng: np.random.Generator) -> Signal:
    hop = max(2, round(_FRAME_SECONDS * clip.rate))
    frames = whole_frames(clip.data, hop)
    if not len(frames):
        return clip
    power = np.vecdot(frames, frames)
    sides = np.minimum(np.maximum.accumulate(power), np.maximum.accumulate(power[::-1])[::-1])
    lowest, highest = (
        extreme(power, 2 * _REACH_FRAMES + 1)
        for extreme in (scipy.ndimage.minimum_filter1d, scipy.ndimage.maximum_filter1d)
    )
    quiet = (power == lowest) & (power < _DIP * highest) & (sides > _SPEECH * power.max())
    # Digital silence is a run of equal minima, which counts once.
    points = np.flatnonzero(quiet[1:] & ~quiet[:-1]) + 1
    points = points[rng.random(len(points)) < _PAUSE_CHANCE * severity]
    if not len(points):
        return clip
    cuts = points * hop + hop // 2
    lengths = (rng.uniform(*_PAUSE_SECONDS, len(cuts)) * clip.rate).astype(int)
    # Pauses hiss as faintly as the room, since digital silence would give them away.
    hiss = float(np.diff(frames[power.argmin()]).std()) / 2**0.5
    samples = clip.data.copy()
    samples[points[:, None] * hop + np.arange(hop)] *= np.abs(np.linspace(-1, 1, hop))
    first, *rest = np.split(samples, cuts)
    pauses = (hiss * rng.standard_normal(length, np.float32) for length in lengths)
    paused = np.concatenate([first, *(x for pair in zip(pauses, rest, strict=True) for x in pair)])
    before = np.array([0, *cuts.repeat(2), len(clip)])
    after = before + np.append(0, lengths.cumsum()).repeat(2)
    report_timing(after / len(paused), before / len(clip))
    return Signal(paused, clip.rate)
