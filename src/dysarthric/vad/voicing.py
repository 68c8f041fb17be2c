"""Whether a sound has a voice's pitch, which clatter and hiss lack."""

import numpy as np

from dysarthric.audio.mono import SPEECH_RATE
from dysarthric.signal import Floats
from dysarthric.vad.bands import HOP, SILENT_POWER, running_mean

_FRAME, _FFT = 3 * HOP, 2048
_PITCH_HZ = (60, 500)
_HARMONICS_HZ = (80, 1500)
_HELD_FRAMES = 4
_LEAST_CORRELATION = 0.3


def has_pitch(samples: Floats) -> bool:
    """Whether 16 kHz audio, shape (samples,), holds a pitch of 60 to 500 Hz for 0.12 s."""
    if len(samples) < _FRAME + _HELD_FRAMES * HOP:
        return False
    frames = np.lib.stride_tricks.sliding_window_view(samples, _FRAME)[::HOP]
    # Magnitudes, not powers, so that one ringing resonance counts for less than many harmonics.
    spectrum = np.abs(np.fft.rfft(frames * np.hanning(_FRAME), _FFT))
    hertz = np.fft.rfftfreq(_FFT, 1 / SPEECH_RATE)
    spectrum *= (_HARMONICS_HZ[0] <= hertz) & (hertz <= _HARMONICS_HZ[1])
    correlation = np.fft.irfft(spectrum)
    at_pitch = correlation[:, SPEECH_RATE // _PITCH_HZ[1] : SPEECH_RATE // _PITCH_HZ[0]]
    peaks = at_pitch.max(axis=1) / (correlation[:, 0] + SILENT_POWER)
    return bool(running_mean(peaks, _HELD_FRAMES).max() >= _LEAST_CORRELATION)
