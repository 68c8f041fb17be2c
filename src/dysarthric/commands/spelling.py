"""Scoring phrases by their text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dysarthric.commands.hearing import Ear
from dysarthric.decoding import GrammarDecoder
from dysarthric.emissions import Emissions
from dysarthric.text import is_english

_WORST_ODDS = -60.0


class Spelling:
    """How well the model's letters agree with each of some phrases."""

    def __init__(self, ear: Ear, phrases: Sequence[str]) -> None:
        self._phrases = list(phrases)
        spelled = [phrase for phrase in phrases if ear.lexicon.can_spell(phrase)]
        is_by_sound = is_english(ear.language)
        self._decoder = (
            GrammarDecoder(spelled, ear.lexicon, english=is_by_sound) if spelled else None
        )

    def odds(self, emissions: Emissions) -> NDArray[np.float64]:
        """Log-odds of each phrase against any other text, shape (phrases,)."""
        if self._decoder is None:
            return np.full(len(self._phrases), _WORST_ODDS)
        scores = self._decoder.scores(emissions, [*self._phrases, ""])
        return np.asarray(scores[:-1] - scores[-1]).clip(min=_WORST_ODDS)

    def is_distinct(self, emissions: Emissions, phrase: str) -> bool:
        """Whether the model prefers ``phrase`` to each of its near misses, however unsure it is."""
        if self._decoder is None or not self._decoder.lexicon.can_spell(phrase):
            return False
        return self._decoder.near_misses.compute_log_odds(emissions, phrase, min_weight=1) < 0
