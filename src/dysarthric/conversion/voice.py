"""What is usual for one speaker, and speech measured against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dysarthric import vad
from dysarthric.features import world
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

_VAD_FRAMES = 4
_LOUD_PERCENTILE = 90
_LEAST_DEVIATION = 1e-3
_LOG_PITCH = Limits("the mean or deviation of log F0", 0, 10)
_FARTHEST = 6.0
"""Standard deviations. Digital silence lies far beyond, and would swamp the normalisation."""


def speech_frames(audio: Signal) -> NDArray[np.bool_]:
    """Which 5 ms frames of audio at 16 kHz are speech, or close to it."""
    kept = vad.speech_frames(audio, _VAD_FRAMES * world.HOP).repeat(_VAD_FRAMES)
    return kept[: -(-len(audio) // world.HOP)]


def level_of(cepstra: Floats) -> Floats:
    """The recording's gain, as an offset (coefficients,) that only the first coefficient has."""
    offset = np.zeros(cepstra.shape[1], np.float32)
    offset[0] = np.percentile(cepstra[:, 0], _LOUD_PERCENTILE)
    return offset


@dataclass(frozen=True, eq=False)
class Voice:
    """A speaker's statistics over speech, with each recording's gain taken out.

    Attributes:
        mean: Of the mel-cepstra, shape (coefficients,).
        deviation: Their standard deviation, of the same shape.
        pitch: ``None`` if the speaker is never voiced.
    """

    mean: Floats
    deviation: Floats
    pitch: world.PitchRange | None

    @classmethod
    def of(cls, cepstra: Floats, contours: Sequence[Floats]) -> Self:
        """From mel-cepstra (frames, coefficients) and F0 contours in Hz."""
        mean, deviation = np.array([cepstra.mean(0, float), cepstra.std(0, float)], np.float32)
        return cls(mean, deviation.clip(min=_LEAST_DEVIATION), world.PitchRange.of(contours))

    def standardize(self, cepstra: Floats) -> Floats:
        """Mel-cepstra (frames, coefficients) to a mean of 0 and a standard deviation of 1."""
        return ((cepstra - self.mean) / self.deviation).clip(-_FARTHEST, _FARTHEST)

    def restore(self, standard: Floats) -> Floats:
        """The inverse of ``standardize``, on (frames, coefficients)."""
        return np.asarray(standard.clip(-_FARTHEST, _FARTHEST) * self.deviation + self.mean)

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        pitch = self.pitch and vars(self.pitch)
        return {"mean": self.mean.tolist(), "deviation": self.deviation.tolist(), "pitch": pitch}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of ``to_dict``."""
        mean, deviation = np.array([stored["mean"], stored["deviation"]], np.float32)
        if mean.ndim != 1 or not (np.isfinite([mean, deviation]).all() and deviation.min() > 0):
            raise ValueError("a voice needs finite means and positive deviations")
        if stored["pitch"] is None:
            return cls(mean, deviation, None)
        pitch = {name: _LOG_PITCH.check(float(value)) for name, value in stored["pitch"].items()}
        return cls(mean, deviation, world.PitchRange(**pitch))
