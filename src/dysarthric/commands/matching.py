"""Fusing a phrase's text and its examples into the odds that it was said."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dysarthric.commands.examples import Example, Examples
from dysarthric.commands.hearing import Ear, Heard
from dysarthric.commands.spelling import Spelling

WEIGHTS = {
    "has examples": -7.49,
    "log distance": -18.83,
    "log takes": 0.99,
    "log frames": 0.87,
    "text is plain": 3.91,
    "text fits unclear speech": 3.27,
    "text trails": -1.14,
    "text alone": 1.34,
    "log phrases": -0.53,
    "text for": 4.77,
    "text against": -1.77,
}
"""Log-odds against anything else, fitted by ``benchmarks/command_weights.py``."""

_NEAREST = 2
_ODDS_SCALE, _LEGIBLE_ODDS = 3.0, 8.0
_LEAST_DISTANCE = 0.05
_USUAL_FRAMES, _MOST_FRAMES = 500, 2_000


class Matcher:
    """Scores a clip against phrases, with or without examples of each.

    Adding the two scores fails, because the model rules out the right text of an unclear word by
    a huge margin. So beside examples a text counts against its phrase only a little, where another
    fits better. It counts for it if it is heard plainly, or fits at all in unclear speech.
    """

    def __init__(self, ear: Ear, phrases: Sequence[str], examples: Sequence[Example]) -> None:
        self.phrases, self._spelling = tuple(phrases), Spelling(ear, phrases)
        self.examples = Examples(examples) if examples else None

    def log_odds(
        self, heard: Heard, *, without: Example | None = None, rivals: int | None = None
    ) -> NDArray[np.float64]:
        """Of each phrase against anything else, shape (phrases,). See ``Examples.distances``."""
        evidence = self.evidence(heard, without=without, rivals=rivals)
        return np.asarray(evidence @ list(WEIGHTS.values()))

    def evidence(
        self, heard: Heard, *, without: Example | None = None, rivals: int | None = None
    ) -> NDArray[np.float64]:
        """Shape (phrases, weights)."""
        distances = (
            self.examples.distances(heard.sound(), without, rivals=rivals) if self.examples else {}
        )
        rows, texts = [], self._spelling.odds(heard.emissions) / _ODDS_SCALE
        best = texts.max(initial=-np.inf)
        for phrase, text in zip(self.phrases, texts, strict=True):
            if self.examples and (takes := self.examples.takes(phrase, without)):
                own_odds = np.mean([take.text_odds for take in takes])
                unclarity = (1 - np.tanh(own_odds / _LEGIBLE_ODDS)) / 2
                nearest = np.sort(distances[phrase])[:_NEAREST].mean()
                found = {
                    "has examples": 1.0,
                    "log distance": np.log(max(nearest, _LEAST_DISTANCE)),
                    "log takes": np.log(len(takes)),
                    "log frames": np.log(
                        min(self.examples.frame_count, _MOST_FRAMES) / _USUAL_FRAMES
                    ),
                    "text is plain": _above(2 * text - 4),
                    "text fits unclear speech": unclarity * np.arcsinh(_above(text)),
                    "text trails": np.arcsinh(best - text),
                }
            else:
                found = {
                    "text alone": 1.0,
                    "log phrases": np.log(len(self.phrases)),
                    "text for": np.arcsinh(_above(2 * text - 2)),
                    "text against": np.arcsinh(_above(-text)),
                }
            rows.append([found.get(name, 0.0) for name in WEIGHTS])
        return np.array(rows).reshape(-1, len(WEIGHTS))


def _above(value: float) -> float:
    """A smooth ``max(value, 0)``."""
    return float(np.logaddexp(0, value))
