"""What the streaming detector knows of one speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dysarthric.audio.mono import conform
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal, whole_frames
from dysarthric.vad import bands
from dysarthric.vad.offline import MARGIN_SECONDS, is_speech

GAP_SECONDS = 0.26
"""A quiet stretch of this length ends a burst. A shorter one may lie inside a word."""

_DEFAULT_PAUSE = 2.5
_PAUSE = Limits("the pause in seconds", 0.3, 60)
_LEARNED_PAUSES = (1.0, 6.0)
_PAUSE_FACTOR, _PAUSE_EXTRA = 1.5, 0.5
_TAKES_TO_SHORTEN = 3
# What is briefer than this, or this far below the take's loudest, is a click or a breath.
_WORD_SECONDS, _WORD_RANGE_DB = 0.16, 20.0

_DEFAULT_WEIGHTS = (0.0, 0.0, 0.0, 0.0, 0.5)
_CENTRE_DB = 7.0
_RISE_RANGE_DB = (0.0, 30.0)
# How far a fit may move each weight, then the bias. Even at these limits steady noise is not
# speech and a clear rise in any one band is.
_REACH = np.array([0.05, 0.05, 0.05, 0.05, 0.1, 0.4])
# The default counts for as much as this many frames at the limit of that reach.
_PRIOR_FRAMES = 50.0


@dataclass(frozen=True)
class Calibration:
    """A logistic regression on frame energy, and how long this speaker may pause.

    Attributes:
        pause_seconds: The tolerated pause, from 0.3 to 60. A longer one ends the utterance.
        weights: Log-odds of speech for each dB by which a rise above the noise floor exceeds
            7 dB: one for each of the four bands, and one for the clearest band.
        bias: Log-odds of speech when every band has risen by 7 dB.
    """

    pause_seconds: float = _DEFAULT_PAUSE
    weights: tuple[float, ...] = _DEFAULT_WEIGHTS
    bias: float = 0.0

    def __post_init__(self) -> None:
        _PAUSE.check(self.pause_seconds)
        count = len(_DEFAULT_WEIGHTS)
        if len(self.weights) != count or not np.isfinite([*self.weights, self.bias]).all():
            raise DysarthricError(f"a calibration needs {count} weights and a bias, all finite")

    @classmethod
    def fit(cls, recordings: Sequence[Signal]) -> Self:
        """Learn from one speaker's takes, each of one utterance.

        Pause trimming labels the frames. Takes in which it finds no background are left out, and
        the regression is held near the default, so that it still works in another room.

        The tolerated pause is 1.5 times the longest pause between words plus 0.5 s, from 1 to 6 s.
        It is shorter than the default only if at least three takes each have two such pauses.
        """
        rises, labels, pauses = [], [], []
        for recording in recordings:
            samples = conform(recording).data
            frames = whole_frames(samples, bands.HOP)
            if len(frames) <= 2 * MARGIN_SECONDS * bands.FRAME_RATE:
                continue
            powers = bands.power(frames, bands.HOP * bands.FRAME_RATE)
            rise = bands.own_rise_db(powers, bands.FRAME_RATE)
            speech = is_speech(rise.max(axis=1), bands.FRAME_RATE)
            if not speech.all():
                rises.append(rise)
                labels.append(speech)
                pauses.append(_pauses(speech, powers.sum(axis=1)))
        if not rises:
            return cls()
        *weights, bias = _regress(_features(np.concatenate(rises)), np.concatenate(labels))
        return cls(_tolerated(pauses), tuple(weights), bias)

    def log_odds(self, rise_db: Floats) -> NDArray[np.float64]:
        """From rises above the noise floor (frames, bands) to the odds of speech (frames,)."""
        odds: NDArray[np.float64] = (_features(rise_db) * self.weights).sum(axis=1) + self.bias
        return odds

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {"pause_seconds": self.pause_seconds, "weights": [*self.weights], "bias": self.bias}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of ``to_dict``."""
        try:
            weights = tuple(map(float, values["weights"]))
            return cls(float(values["pause_seconds"]), weights, float(values["bias"]))
        except (KeyError, TypeError, ValueError) as error:
            raise DysarthricError(
                "a calibration needs numbers for pause_seconds, weights and bias"
            ) from error


def _features(rise_db: Floats) -> Floats:
    least, most = _RISE_RANGE_DB
    rise = np.minimum(np.maximum(rise_db, least), most) - _CENTRE_DB
    return np.concatenate([rise, rise.max(axis=1, keepdims=True)], axis=1)


def _regress(features: Floats, speech: NDArray[np.bool_]) -> list[float]:
    """The weights and then the bias, under a Gaussian prior around the default."""
    from scipy.optimize import minimize
    from scipy.special import expit

    default = np.array([*_DEFAULT_WEIGHTS, 0.0])
    inputs = np.column_stack([features, np.ones(len(features))])
    # Both classes weigh the same, so that how tightly the takes are cropped does not matter.
    counts = np.bincount(speech)
    shares = (counts.min() / counts)[speech.astype(int)]

    def loss(moves: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = inputs @ (default + moves * _REACH)
        value = shares @ (np.logaddexp(0, odds) - speech * odds) + _PRIOR_FRAMES * moves @ moves / 2
        return value, (shares * (expit(odds) - speech)) @ inputs * _REACH + _PRIOR_FRAMES * moves

    best = minimize(loss, np.zeros_like(default), jac=True, bounds=[(-1, 1)] * len(default))
    return [round(float(value), 4) for value in default + best.x * _REACH]


def _pauses(speech: NDArray[np.bool_], power: Floats) -> list[float]:
    """The pauses between a take's words, in seconds."""
    stretches = np.flatnonzero(np.diff(speech, prepend=False, append=False)).reshape(-1, 2)
    faintest = power.max() * 10 ** (-_WORD_RANGE_DB / 10)
    words = [
        (start, stop)
        for start, stop in stretches
        if stop - start >= _WORD_SECONDS * bands.FRAME_RATE and power[start:stop].max() >= faintest
    ]
    gaps = (float(after[0] - before[1]) / bands.FRAME_RATE for before, after in pairwise(words))
    return [gap for gap in gaps if gap >= GAP_SECONDS]


def _tolerated(pauses_by_take: list[list[float]]) -> float:
    least, most = _LEARNED_PAUSES
    # One pause does not show several words: a single effortful word often has one.
    if sum(len(pauses) > 1 for pauses in pauses_by_take) < _TAKES_TO_SHORTEN:
        least = _DEFAULT_PAUSE
    longest = max(chain.from_iterable(pauses_by_take), default=0)
    return round(min(max(longest * _PAUSE_FACTOR + _PAUSE_EXTRA, least), most), 2)
