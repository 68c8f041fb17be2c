"""Speeding slow speech up to a typical rate, without knowing its words."""

import numpy as np

from dysarthric import audio, vad
from dysarthric.augmentation import change_tempo
from dysarthric.features import log_filterbank
from dysarthric.signal import Floats, Signal
from dysarthric.vad.bands import HOP, running_mean

# Unhurried speech with its pauses trimmed: the seconds that a clip takes, and a syllable adds.
_SECONDS_A_CLIP, _SECONDS_A_SYLLABLE = 0.8, 0.24
_LEAST_TEMPO, _MOST_TEMPO = 1.2, 1.8
# About 250 Hz to 3.6 kHz, where vowels are loud.
_BANDS, _VOWEL_BANDS = 16, slice(2, 11)
_SMOOTHED_FRAMES = 5
# The shallow dip also splits some syllables, which the constants above allow for.
_DIP_DB, _DISTINCT_DIP_DB = 3.0, 9.0
# Syllables count down to this far below the loudest. Noise above that would hide some, and make
# any speech seem slow.
_RANGE_DB = 25.0


def normalize_rate(clip: Signal) -> Signal:
    """Speed slow speech up, by at most 1.8 and at the same pitch. Other speech stays as it is.

    Args:
        clip: Audio at any rate, shape (samples,) or (samples, channels).

    Returns:
        Mono audio at the clip's rate.
    """
    speech = audio.conform(clip)
    kept = np.repeat(vad.speech_frames(speech, HOP), HOP)[: len(speech)]
    tempo = fitting_tempo(Signal(speech.data[kept], speech.rate))
    return change_tempo(audio.conform(clip, round(clip.rate)), tempo)


def fitting_tempo(trimmed: Signal) -> float:
    """The factor, from 1 to 1.8, that gives audio with trimmed pauses a typical syllable rate."""
    if trimmed.duration < _LEAST_TEMPO * _SECONDS_A_CLIP:
        return 1.0
    levels = _compute_vowel_levels(trimmed)
    background, loudest = np.quantile(levels, [0.03, 0.99]).tolist()
    if loudest - background < _RANGE_DB:
        return 1.0
    syllables = max(1, _count_peaks(levels.tolist(), loudest - _RANGE_DB, _DIP_DB))
    slowness = trimmed.duration / (_SECONDS_A_CLIP + _SECONDS_A_SYLLABLE * syllables)
    tempo = min(round(slowness, 1), _MOST_TEMPO)
    return tempo if tempo >= _LEAST_TEMPO else 1.0


def count_syllables(clip: Signal) -> int:
    """Estimate the syllables in audio of shape (samples,) from its distinct level peaks."""
    if clip.duration < _SECONDS_A_SYLLABLE:
        return 0
    levels = _compute_vowel_levels(clip)
    background, loudest = np.quantile(levels, [0.03, 0.99]).tolist()
    # In noise, only the upper half of the range counts, since the background has peaks too.
    min_level = max(loudest - _RANGE_DB, (loudest + background) / 2)
    return _count_peaks(levels.tolist(), min_level, _DISTINCT_DIP_DB)


def _compute_vowel_levels(clip: Signal) -> Floats:
    """The smoothed level of the vowel bands in dB, shape (frames,)."""
    power = np.exp(log_filterbank(clip, bands=_BANDS).data[:, _VOWEL_BANDS]).sum(axis=1)
    return running_mean(10 * np.log10(power), _SMOOTHED_FRAMES)


def _count_peaks(levels: list[float], faintest: float, dip_db: float) -> int:
    """How many peaks between two dips rise above the faintest level, all in dB."""
    count, is_rising, extreme = 0, True, -np.inf
    for level in levels:
        if (level > extreme) == is_rising:
            extreme = level
        elif abs(level - extreme) > dip_db:
            count += is_rising and extreme > faintest
            is_rising, extreme = not is_rising, level
    return count
