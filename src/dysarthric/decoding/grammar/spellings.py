"""The weighted spellings of words, as lattices over the rows of a frame matrix."""

from functools import cache

import numpy as np

from dysarthric.decoding.grammar import lattice
from dysarthric.decoding.grammar.lattice import Masses, Way
from dysarthric.decoding.grammar.sound_alikes import rarity, sound_alikes
from dysarthric.decoding.lexicon import Lexicon, Spelling
from dysarthric.emissions import Emissions

OWN_SPELLING = 0.5
"""The weight of a word's own spelling, beside its sound-alikes."""


class WordSpellings:
    """Spells words in row indices: row 0 is the blank, and the others are the writing tokens.

    Args:
        lexicon: Spells words in the model's tokens.
        english: Whether a model that writes letters may spell the words by their English sound.

    Attributes:
        has_sound_alikes: Whether the lattices include phonetic variants.
        rows: The row index of each token index.
        get_lattice: The cached lattice of a word that ``lexicon`` can spell.
    """

    def __init__(self, lexicon: Lexicon, *, english: bool) -> None:
        vocabulary = lexicon.vocabulary
        self.lexicon = lexicon
        self.has_sound_alikes = english and lexicon.delimiter >= 0 and not vocabulary.is_phonetic
        writing_tokens = [token for token, text in enumerate(vocabulary.tokens) if text.strip()]
        self.rows = {token: row for row, token in enumerate([lexicon.blank, *writing_tokens])}
        self.get_lattice = cache(self._build_lattice)
        self._get_letter_rows = cache(lambda letters: self._to_rows(lexicon.tokens_of(letters)))

    def spell_word(self, word: str) -> list[Spelling]:
        """The lexicon's spellings of a normalised word, without phonetic variants."""
        return list(map(self._to_rows, self.lexicon.spell(word)))

    def select_rows(self, emissions: Emissions) -> Masses:
        """Log-probabilities, shape (rows, frames)."""
        log_probs = self.lexicon.frames(emissions).T.astype(np.float64)
        frames = log_probs[list(self.rows)]
        if self.lexicon.delimiter >= 0:
            # The model splits and joins unclear words at will, so a space counts as a blank.
            frames[0] = np.logaddexp(frames[0], log_probs[self.lexicon.delimiter])
        return frames

    def _build_lattice(self, word: str) -> lattice.Lattice:
        spellings = self.spell_word(word)
        pronunciations = sound_alikes(word) if self.has_sound_alikes else []
        weight = (OWN_SPELLING * rarity(word) if pronunciations else 1.0) / len(spellings)
        variants: list[Way] = [[dict.fromkeys(spellings, weight)]]
        for steps in pronunciations:
            row_steps = [
                {
                    rows: step_weight
                    for letters, step_weight in step.items()
                    if (rows := self._get_letter_rows(letters)) or not letters
                }
                for step in steps
            ]
            if all(row_steps):
                variants.append([{(): 1 / len(pronunciations)}, *row_steps])
        return lattice.word_lattice(variants)

    def _to_rows(self, tokens: Spelling) -> Spelling:
        return tuple(map(self.rows.__getitem__, tokens))
