"""Classifying a whole clip as speech or as another sound, such as noise or a cough."""

from collections import deque

import numpy as np

from dysarthric.audio.mono import SPEECH_RATE, conform
from dysarthric.signal import Floats, Signal, whole_frames
from dysarthric.vad.bands import SILENT_POWER
from dysarthric.vad.silero import iterate_speech_probabilities

# Silero's output depends on the level, so every clip is scaled to this peak.
_PEAK_AMPLITUDE = 0.5
# Subtracting a moving average of 8 ms twice removes a DC offset, and 25 dB of hum at 50 Hz.
_HIGH_PASS_SAMPLES = 128
# A click is limited to this multiple of the highest peak that 3 of 5 frames of 10 ms reach.
_CLICK_RATIO, _CLICK_FILTER_FRAMES = 1.5, 5
_SMOOTHING_FRAMES = 3
_MIN_WEAK_PROBABILITY = 0.25
# Coughs and sneezes reach probabilities that slurred speech reaches too. Their attack is shorter,
# so an impulsive clip has the higher threshold.
_MIN_PROBABILITY, _MIN_IMPULSIVE_PROBABILITY = 0.65, 0.9
# A clip is impulsive if its level first nears the peak within 5 frames of 10 ms.
_LEVEL_HOP, _MAX_ATTACK_FRAMES = SPEECH_RATE // 100, 5
_ATTACK_START_DB, _ATTACK_END_DB = -22.0, -6.0


def contains_speech(clip: Signal) -> bool:
    """Whether any 0.1 s of the clip is probably speech. Loud noise can mask speech."""
    samples = _scale_samples(clip)
    probability = _find_max_probability(samples, _MIN_IMPULSIVE_PROBABILITY)
    return probability >= _MIN_IMPULSIVE_PROBABILITY or (
        probability >= _MIN_PROBABILITY and not _is_impulsive(samples)
    )


def may_contain_speech(clip: Signal) -> bool:
    """Like ``contains_speech``, with a threshold that most speech in loud noise reaches too."""
    return (
        _find_max_probability(_scale_samples(clip), _MIN_WEAK_PROBABILITY) >= _MIN_WEAK_PROBABILITY
    )


def _scale_samples(clip: Signal) -> Floats:
    """Normalize the peak after removing DC, hum and clicks, which would otherwise set it."""
    # SciPy is slow to import, and a confident transcript is never tested.
    from scipy.ndimage import median_filter, uniform_filter1d

    samples = conform(clip).data
    for _ in range(2):
        samples = samples - uniform_filter1d(samples, _HIGH_PASS_SAMPLES)
    frame_peaks = np.abs(whole_frames(samples, _LEVEL_HOP)).max(axis=1)
    limit = _CLICK_RATIO * median_filter(frame_peaks, _CLICK_FILTER_FRAMES).max(initial=0)
    peak = float(min(limit, frame_peaks.max(initial=0)))
    scaled: Floats = np.clip(samples, -peak, peak)
    return scaled / peak * _PEAK_AMPLITUDE if peak else scaled


def _find_max_probability(samples: Floats, stop_threshold: float) -> float:
    """The highest smoothed speech probability, or the first that reaches ``stop_threshold``."""
    recent: deque[float] = deque(maxlen=_SMOOTHING_FRAMES)
    max_probability = 0.0
    for probability in iterate_speech_probabilities(samples):
        recent.append(probability)
        max_probability = max(max_probability, sum(recent) / _SMOOTHING_FRAMES)
        if max_probability >= stop_threshold:
            break
    return max_probability


def _is_impulsive(samples: Floats) -> bool:
    # The first difference removes rumble, which would mask the attack.
    power = np.square(whole_frames(np.diff(samples), _LEVEL_HOP)).mean(axis=1)
    levels = 10 * np.log10(np.convolve(power, np.ones(3), "same") + SILENT_POWER)
    levels -= levels.max()
    attack_end = int(np.argmax(levels > _ATTACK_END_DB))
    quiet = np.flatnonzero(levels[:attack_end] < _ATTACK_START_DB)
    return len(quiet) > 0 and attack_end - int(quiet[-1]) <= _MAX_ATTACK_FRAMES
