"""The level of speech, and noise to mix into it."""

import math

import numpy as np
import scipy

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.augmentation.inputs import mono
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal, whole_frames

SNR = Limits("the SNR in dB", -100, 100)
GAIN = Limits("the gain in dB", -100, 100)

_SLOPE = Limits("the noise's slope", -2, 2)
_FRAME_SECONDS = 0.02
# Speech is active within this margin of its own level, as in ITU-T P.56.
_MARGIN_DB = 15.9
# Noise is flat below this, or inaudible rumble would take up the SNR.
_CORNER_HZ = 100.0
_FEWEST_SAMPLES = 16


def change_volume(clip: Signal, gain_db: float) -> Signal:
    """Make audio (samples,) louder by -100 to 100 dB. Nothing is clipped at full scale."""
    return Signal(mono(clip).data * 10 ** (float(GAIN.check(gain_db)) / 20), clip.rate)


def coloured_noise(
    seconds: float, slope: float, rng: np.random.Generator, rate: float = SPEECH_RATE
) -> Signal:
    """Noise (samples,) of unit power at ``rate`` Hz, at least this long, that loops seamlessly.

    Above 100 Hz its power falls as ``frequency ** -slope``: 0 is white, 1 pink and 2 brown.
    """
    length = scipy.fft.next_fast_len(max(_FEWEST_SAMPLES, math.ceil(seconds * rate)), real=True)
    hertz = np.arange(length // 2 + 1, dtype=np.float32) * np.float32(rate / length)
    sizes = np.exp(np.log(np.maximum(hertz, _CORNER_HZ)) * np.float32(-_SLOPE.check(slope) / 2))
    # Each sample sums thousands of these, so it is Gaussian though they are uniform.
    spectrum = (rng.random(2 * len(sizes), np.float32) - 0.5).view(np.complex64)
    samples = scipy.fft.irfft(spectrum * sizes, length)
    return Signal(samples * (math.sqrt(length) / np.linalg.norm(samples)), rate)


def add_noise(clip: Signal, noise: Signal, snr_db: float, rng: np.random.Generator) -> Signal:
    """Add a random stretch of noise, ``snr_db`` below the clip's active speech.

    Pauses do not count towards the speech's level, so padding a clip does not make the noise
    quieter. Digital silence stays silent. The sum is not clipped, and may exceed full scale.

    Args:
        clip: Shape (samples,) or (samples, channels).
        noise: At any rate. It is repeated if it is shorter than the clip.
        snr_db: From -100 to 100.
        rng: Chooses where in the noise to begin.

    Returns:
        Mono audio at the clip's rate.

    Raises:
        DysarthricError: The noise is silent, or the ratio is out of range.
    """
    SNR.check(snr_db)
    source = conform(noise, round(clip.rate)).data
    if not len(source) or not np.ptp(source):
        raise DysarthricError("the noise is silent")
    return mix(mono(clip), source, snr_db, rng)


def mix(clip: Signal, source: Floats, snr_db: float, rng: np.random.Generator) -> Signal:
    """``add_noise`` for checked mono audio of one rate. Long noise costs no more time."""
    if not len(clip):
        return clip
    start, length = int(rng.integers(len(source))), len(clip)
    stretch = np.resize(np.append(source[start:][:length], source[:start][:length]), length)
    # A stretch that falls in a silent gap of the noise cannot be scaled to any level.
    power = float(stretch.var()) or math.inf
    gain = math.sqrt(_active_power(clip) / power) * 10 ** (-snr_db / 20)
    return Signal(clip.data + gain * (stretch - stretch.mean()), clip.rate)


def _active_power(clip: Signal) -> float:
    """The mean power of the most frames that all lie within the margin of that mean."""
    size = max(1, min(len(clip), round(_FRAME_SECONDS * clip.rate)))
    powers = np.sort(whole_frames(clip.data, size).var(axis=1))[::-1]
    means = powers.cumsum(dtype=np.float64) / np.arange(1, len(powers) + 1)
    return float(means[powers >= means * 10 ** (-_MARGIN_DB / 10)][-1])
