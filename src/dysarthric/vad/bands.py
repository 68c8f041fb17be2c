"""Frame energy in four bands, and how far it rises above a background."""

from functools import cache

import numpy as np

from dysarthric.audio.mono import SPEECH_RATE
from dysarthric.signal import Floats

STARTS_HZ = (100, 500, 1200, 3000)
SMOOTHING_SECONDS = 0.06
BACKGROUND_SECONDS = 0.2
FRAME_RATE = 50
"""Frames a second in a stream, and in the takes that calibrate its detector."""
HOP = SPEECH_RATE // FRAME_RATE
SILENT_POWER = np.float32(1e-15)


def power(frames: Floats, rate: float) -> Floats:
    """From samples (frames, hop) to power (frames, bands)."""
    hop = frames.shape[1]
    spectrum = np.fft.rfft(frames * _window(hop))
    starts = [round(start * hop / rate) for start in STARTS_HZ]
    summed: Floats = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, starts, axis=1)
    return summed


def rise_db(level: Floats, background: Floats) -> Floats:
    """How far powers (frames, bands) lie above the background's (bands,)."""
    rise: Floats = 10 * np.log10((level + SILENT_POWER) / (background + SILENT_POWER))
    return rise


def own_rise_db(powers: Floats, frame_rate: float) -> Floats:
    """How far smoothed powers (frames, bands) lie above each band's quietest moment."""
    width = max(1, round(SMOOTHING_SECONDS * frame_rate))
    background = running_mean(powers, round(BACKGROUND_SECONDS * frame_rate)).min(axis=0)
    edges = [powers[:1]] * (width // 2), [powers[-1:]] * ((width - 1) // 2)
    return rise_db(running_mean(np.concatenate([*edges[0], powers, *edges[1]]), width), background)


def running_mean(values: Floats, width: int) -> Floats:
    """The mean of every ``width`` rows in a row, which leaves ``width - 1`` fewer."""
    count = len(values) - width + 1
    mean: Floats = np.mean([values[start : start + count] for start in range(width)], axis=0)
    return mean


@cache
def _window(hop: int) -> Floats:
    return np.hanning(hop).astype(np.float32)
