"""Recordings as a live microphone would bring them: in a room, and perhaps in noise."""

import zlib
from dataclasses import dataclass

import numpy as np

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.augmentation import add_noise
from dysarthric.signal import Floats, Signal

_QUIET_SAMPLES = SPEECH_RATE // 10
# A tightly cropped clip has no quiet stretch, so the room is held this far below its loudest.
_LEAST_ROOM_DB = 30.0
_GAP_SECONDS = (0.3, 1.0)
_LEAD_SECONDS = 1.0


@dataclass(frozen=True)
class Stage:
    """Gives mono audio at 16 kHz, which is always the same for the same clip.

    Attributes:
        noise: To mix in, if any.
        snr_db: How far it lies below each clip's active speech.
    """

    noise: Signal | None = None
    snr_db: float = 10.0

    def __call__(self, clip: Signal, before: float = 0.0, after: float = 0.0) -> Signal:
        """The clip, with so many seconds of its own room on each side."""
        samples = conform(clip).data
        rng = _generator(samples)
        lead, tail = (_room(samples, round(s * SPEECH_RATE), rng) for s in (before, after))
        padded = Signal(np.concatenate([lead, samples, tail]), SPEECH_RATE)
        return padded if self.noise is None else add_noise(padded, self.noise, self.snr_db, rng)

    def alone(self, clip: Signal, pause_seconds: float) -> Signal:
        """As a stream of its own, which outlasts the tolerated pause."""
        return self(clip, _LEAD_SECONDS, pause_seconds + _LEAD_SECONDS)

    def in_turn(self, clip: Signal) -> Signal:
        """With a short gap, for the next clip to follow."""
        return self(clip, after=_generator(clip.data).uniform(*_GAP_SECONDS))


def _generator(samples: Floats) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(samples.tobytes()))


def _room(samples: Floats, length: int, rng: np.random.Generator) -> Floats:
    """Steady noise with the spectrum of the quietest stretch. Zeros would sink the noise floor."""
    from scipy.signal import fftconvolve

    stretches = samples[: len(samples) // _QUIET_SAMPLES * _QUIET_SAMPLES]
    stretches = stretches.reshape(-1, _QUIET_SAMPLES)
    powers = stretches.var(axis=1)
    if not length or not powers.any():
        return np.zeros(length, np.float32)
    at = np.where(powers > 0, powers, np.inf).argmin()
    colour = (stretches[at] - stretches[at].mean()) * np.hanning(_QUIET_SAMPLES)
    noise = fftconvolve(rng.standard_normal(length + _QUIET_SAMPLES - 1), colour, mode="valid")
    power = min(powers[at], powers.max() * 10 ** (-_LEAST_ROOM_DB / 10))
    room: Floats = (noise * np.sqrt(power / (colour @ colour))).astype(np.float32)
    return room
