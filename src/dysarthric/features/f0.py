"""The fundamental frequency, and whether there is one."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.features.cepstrum import deltas
from dysarthric.features.framing import FRAME_RATE, HOP, Doubles, frame_count, mirrored
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

LOWEST_HZ, HIGHEST_HZ = 65.0, 600.0  # Just above the hum of the mains.
_LEAST_HZ, _MOST_HZ = 30, 1000
_RATE, _HOP = SPEECH_RATE // 2, HOP // 2
_WINDOW = 240
_BLOCK_FRAMES = 1024
_CANDIDATES = 6
_ABSENT = -1e3
# Breath noise lies mostly above the first harmonics, and rumble below them.
_LOW_PASS_HZ, _HIGH_PASS_HZ = 400, 65
_VOICED_LIKENESS = 0.47
# Hum is periodic too, so quiet frames need more likeness. Quiet is near the background, but at
# least the first of these below the loud frames, and always beyond the second.
_LEAST_DEPTH_DB, _MOST_DEPTH_DB = 15.0, 32.0
_BACKGROUND_QUANTILE, _LOUD_QUANTILE, _FADE_DB = 0.1, 0.98, 12.0
_SILENT_POWER = 1e-13
_LOG_ODDS_PER_SCORE = 6.0
# Kaldi's.
_MEAN_FRAMES = 151
_VOICING_SCALE, _PITCH_SCALE, _DELTA_SCALE = 2, 2, 10


class Track(NamedTuple):
    """Arrays of shape (frames,).

    Attributes:
        hertz: 0 where the frame is unvoiced.
        voicing: The probability that it is voiced.
        likeness: The normalised correlation at its likeliest period, voiced or not.
    """

    hertz: Floats
    voicing: Floats
    likeness: Floats


def pitch(
    signal: Signal, *, lowest_hz: float = LOWEST_HZ, highest_hz: float = HIGHEST_HZ
) -> Signal:
    """F0 and the probability of voicing, from the best path through peaks of correlation.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        lowest_hz: The lowest F0 to look for, at least 30.
        highest_hz: The highest, at most 1,000.

    Returns:
        Shape (frames, 2) at 100 Hz: F0 in Hz, and the probability. F0 is 0 where that is under 0.5.
    """
    found = track(conform(signal).data, lowest_hz, highest_hz)
    return Signal(np.column_stack([found.hertz, found.voicing]), FRAME_RATE)


def pitch_features(
    signal: Signal, *, lowest_hz: float = LOWEST_HZ, highest_hz: float = HIGHEST_HZ
) -> Signal:
    """``pitch`` in the form and at the scales that Kaldi gives a recogniser.

    Returns:
        Shape (frames, 3) at 100 Hz. A measure of voicing, which is lower for clearer voicing; log
        F0, interpolated through unvoiced frames, less its mean over 1.5 s; and log F0's delta.
    """
    hertz, voicing, likeness = track(conform(signal).data, lowest_hz, highest_hz)
    features = np.zeros((len(hertz), 3), np.float32)
    features[:, 0] = _VOICING_SCALE * ((1.0001 - likeness) ** 0.15 - 1)
    if len(voiced := np.flatnonzero(hertz)):
        logs = np.interp(np.arange(len(hertz)), voiced, np.log(hertz[voiced]))
        weights = voicing + 1e-3  # A long pause has a mean too.
        means = moving_sum(weights * logs, _MEAN_FRAMES) / moving_sum(weights, _MEAN_FRAMES)
        features[:, 1] = _PITCH_SCALE * (logs - means)
        features[:, 2] = _DELTA_SCALE * deltas(Signal(logs, FRAME_RATE)).data
    return Signal(features, FRAME_RATE)


def track(samples: Floats, lowest_hz: float, highest_hz: float) -> Track:
    """Follow the pitch of audio (samples,) at 16 kHz."""
    from dysarthric.features import periodicity

    Limits("lowest_hz", _LEAST_HZ, _MOST_HZ).check(lowest_hz)
    Limits("highest_hz", lowest_hz, _MOST_HZ).check(highest_hz)
    if not frame_count(samples):
        return Track(*np.zeros((3, 0), np.float32))
    shortest = int(_RATE / highest_hz)
    octaves, scores, power = _candidates(samples, lowest_hz, shortest)
    octaves = np.column_stack([np.zeros_like(power), octaves])
    scores = np.column_stack([_VOICED_LIKENESS + _quietness(power), scores])
    # Both directions together give the score of the best whole path through each candidate.
    totals = scores.copy()
    for step in (1, -1):
        periodicity.add_best_paths(octaves, scores, step, totals)
    best = np.arange(len(totals)), 1 + totals[:, 1:].argmax(axis=1)
    margin = totals[best] - totals[:, 0]
    hertz = np.clip(_RATE / np.exp2(octaves[best]), lowest_hz, highest_hz)
    likeness = scores[best] + periodicity.OCTAVE_COST * (octaves[best] - math.log2(shortest))
    voicing = (1 + np.tanh(margin * (_LOG_ODDS_PER_SCORE / 2))) / 2
    return Track(hertz * (voicing >= 0.5), voicing, likeness.clip(0, 1))


def moving_sum(values: NDArray[Any], frames: int) -> Doubles:
    """The sum over an odd number of frames around each of (frames,), in float64."""
    return np.convolve(values, np.ones(frames))[frames // 2 :][: len(values)]


def _candidates(samples: Floats, lowest_hz: float, shortest: int) -> tuple[Floats, Floats, Floats]:
    """As ``periodicity.find_periods`` fills them, from the filtered audio at 8 kHz."""
    from dysarthric.features import periodicity

    taps, longest, count = _band_pass(), math.ceil(_RATE / lowest_hz), frame_count(samples)
    span = _WINDOW + longest + 2
    octaves = np.ones((count, _CANDIDATES), np.float32)
    scores, power = np.full_like(octaves, _ABSENT), np.empty(count, np.float32)
    for first in range(0, count, _BLOCK_FRAMES):
        block = slice(first, first + _BLOCK_FRAMES)
        halved = np.empty((len(power[block]) - 1) * _HOP + span, np.float32)
        start = first * HOP + HOP // 2 - span - len(taps) // 2
        heard = mirrored(samples, start, start + 2 * len(halved) + len(taps))
        # A copy is contiguous and writable, so one compiled version serves every array.
        periodicity.filter_and_halve(heard.copy(), taps, halved)
        periodicity.find_periods(
            halved, _HOP, _WINDOW, shortest, longest, octaves[block], scores[block], power[block]
        )
    return octaves, scores, power


def _quietness(power: Floats) -> Floats:
    """For each frame, from 0 if it is loud enough for speech to 1 if it cannot be."""
    levels = 10 * np.log10(power + np.float32(_SILENT_POWER))
    ranks = [int(quantile * len(levels)) for quantile in (_BACKGROUND_QUANTILE, _LOUD_QUANTILE)]
    background, loud = np.partition(levels, ranks)[ranks]
    edge = min(max(background + _FADE_DB / 2, loud - _MOST_DEPTH_DB), loud - _LEAST_DEPTH_DB)
    return np.where(power > _SILENT_POWER, (0.5 + (edge - levels) / _FADE_DB).clip(0, 1), 1)


@cache
def _band_pass() -> Floats:
    """A difference of two Gaussians, which does not ring: ringing would pass for a pitch."""
    widths = SPEECH_RATE / (2 * np.pi * np.array([[_LOW_PASS_HZ], [_HIGH_PASS_HZ]]))
    reach = int(3 * widths.max())
    narrow, wide = np.exp(-0.5 * (np.arange(-reach, reach + 1) / widths) ** 2)
    return np.asarray(narrow / narrow.sum() - wide / wide.sum(), np.float32)
