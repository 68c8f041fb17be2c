"""Scoring a phrase against its near misses, which share most of its text and of its sound."""

import math
from collections.abc import Sequence

from dysarthric.commands.examples import Example
from dysarthric.commands.hearing import Ear
from dysarthric.decoding.grammar.near_misses import NearMissScorer
from dysarthric.decoding.grammar.spellings import WordSpellings
from dysarthric.emissions import Emissions
from dysarthric.text import is_english

LEGIBLE_WEIGHT = 0.5
"""The minimum weight of the text evidence if the model read every example of a phrase correctly."""


class PhraseVerifier:
    """Checks a clip against a phrase's text, and against the hypotheses of its examples."""

    def __init__(self, ear: Ear) -> None:
        self._lexicon = ear.lexicon
        self._scorer = NearMissScorer(WordSpellings(ear.lexicon, english=is_english(ear.language)))

    def compute_log_odds(
        self, emissions: Emissions, phrase: str, examples: Sequence[Example]
    ) -> float:
        """The log-odds of a near miss against ``phrase``, which these are the examples of.

        A clip that the model misreads as it misread an example is no near miss. The result is
        ``-inf`` if the model's text is no evidence for this phrase: it read nothing in an example,
        or no example fits ``phrase`` and no two have the same hypothesis.
        """
        hypotheses = [_get_hypothesis(example) for example in examples]
        if not all(text and self._lexicon.can_spell(text) for text in hypotheses):
            return -math.inf
        fits_phrase = not examples or any(example.text_odds > 0 for example in examples)
        if not fits_phrase and len(set(hypotheses)) == len(hypotheses):
            return -math.inf
        is_legible = len(examples) > 1 and set(hypotheses) == {phrase}
        return min(
            self._scorer.compute_log_odds(emissions, text, min_weight=LEGIBLE_WEIGHT * is_legible)
            for text in {phrase, *hypotheses}
            if self._lexicon.can_spell(text)
        )


def _get_hypothesis(example: Example) -> str:
    """Without a stored hypothesis, the text itself if the model accepted the take as that."""
    is_accepted = example.is_distinct and example.text_odds > 0
    return example.hypothesis or (example.text if is_accepted else "")
