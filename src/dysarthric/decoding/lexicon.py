"""From words to the token sequences with which a CTC model writes them."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.signal import Floats

Spelling: TypeAlias = tuple[int, ...]
Pronunciations: TypeAlias = Mapping[str, Sequence[Sequence[str]]]
"""Each word's ways of being written, as lists of a model's tokens."""

MAX_WORD_CHARACTERS = 60
"""The longest word in a grammar."""


class Spellings(NamedTuple):
    """Spelling ``s`` is ``tokens[starts[s] : stops[s]]``, and writes word number ``owners[s]``."""

    tokens: NDArray[np.int32]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    owners: NDArray[np.int64]


class Lexicon:
    """Spells words in letters or word pieces, or looks them up for a model that emits phonemes.

    Args:
        vocabulary: The model's.
        pronunciations: Token sequences for words, beside any that can be spelled.
        equivalents: Tokens to be heard as another token, such as the variants of one phoneme.

    Attributes:
        blank: The index of the blank.
        delimiter: The index of the token between words; -1 if the model has none.
        own_words: The words that ``extended`` added.
        name: Identifies what ``extended`` added; empty if nothing.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        pronunciations: Pronunciations | None = None,
        equivalents: Mapping[str, str] | None = None,
    ) -> None:
        tokens = vocabulary.tokens
        self.vocabulary, self.blank = vocabulary, vocabulary.blank
        self.pronunciations = pronunciations or {}
        self.own_words: tuple[str, ...] = ()
        self.name = ""
        self._index = {text: index for index, text in reversed(list(enumerate(tokens)))}
        self._index[""] = self.blank
        self.delimiter = self._index.get(" ", -1)
        self._longest = max(map(len, tokens))
        self._symbols = {text.strip(): i for text, i in self._index.items() if text.strip()}
        same = {self._symbols[a]: self._symbols[b] for a, b in (equivalents or {}).items()}
        targets = [same.get(index, self._index[text]) for index, text in enumerate(tokens)]
        self._folds = [(source, to) for source, to in enumerate(targets) if source != to]

    def with_variants(self, pronunciations: Pronunciations) -> Self:
        """A lexicon that also accepts these pronunciations, without favouring their words."""
        other = copy(self)
        both = {w: [*self.pronunciations.get(w, ()), *ways] for w, ways in pronunciations.items()}
        other.pronunciations = {**self.pronunciations, **both}
        return other

    def extended(self, pronunciations: Pronunciations, name: str) -> Self:
        """A lexicon that also has these pronunciations, as a user's own words."""
        other = self.with_variants(pronunciations)
        other.own_words, other.name = (*self.own_words, *pronunciations), name
        return other

    def can_spell(self, text: str) -> bool:
        """Whether every word of a normalised text has a spelling, and a length to search for."""
        return all(len(word) <= MAX_WORD_CHARACTERS and self.spell(word) for word in text.split())

    def spell(self, word: str) -> list[Spelling]:
        """Every token sequence that writes a normalised word; none if the model cannot.

        A model that lacks a word's accents writes it without them.
        """
        found = []
        if not self.vocabulary.is_phonetic:
            found.append(self._letters(word) or self._letters(_without_accents(word)))
        if word not in self.pronunciations:
            return found if any(found) else []
        found += map(self.tokens_of, self.pronunciations[word])
        return [spelling for spelling in dict.fromkeys(found) if spelling]

    def spell_all(self, words: Sequence[str]) -> Spellings:
        """What ``spell`` gives for each word, in order, but far sooner for plain letters."""
        letters = self._characters("".join(words))
        lengths = np.fromiter(map(len, words), np.int64)
        is_special = np.fromiter(map(self.pronunciations.__contains__, words), bool)
        is_special[lengths.cumsum().searchsorted(np.flatnonzero(letters < 0), "right")] = True

        # The other words are spelled one by one, and their tokens follow all the letters.
        special = np.flatnonzero(is_special)
        spelled = [self.spell(words[at]) for at in special.tolist()]
        spellings = list(chain.from_iterable(spelled))
        tokens = np.append(letters, np.fromiter(chain.from_iterable(spellings), np.int32))
        lengths = np.append(lengths, np.fromiter(map(len, spellings), np.int64))
        owners = np.append(np.arange(len(words)), special.repeat(list(map(len, spelled))))
        kept = np.delete(np.arange(len(owners)), special)
        kept = kept[owners[kept].argsort(kind="stable")]
        stops = lengths.cumsum()[kept]
        return Spellings(tokens, stops - lengths[kept], stops, owners[kept])

    def tokens_of(self, symbols: Iterable[str]) -> Spelling:
        """The indices of these tokens; empty if the model lacks one."""
        try:
            return tuple(map(self._symbols.__getitem__, symbols))
        except KeyError:
            return ()

    def frames(self, emissions: Emissions) -> Floats:
        """Log-probabilities (frames, tokens) in which tokens that write the same are one token."""
        log_probs = emissions.log_probs.copy()
        for source, target in self._folds:
            np.logaddexp(log_probs[:, target], log_probs[:, source], out=log_probs[:, target])
            log_probs[:, source] = -np.inf
        return log_probs

    def _characters(self, text: str) -> NDArray[np.int32]:
        """Each character's token, or -1. All are -1 unless the model writes single letters."""
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        table = np.full(codes.max(initial=0) + 1, -1, np.int32)
        if self._longest == 1:
            for symbol, token in self._symbols.items():
                if ord(symbol) < len(table):
                    table[ord(symbol)] = token
        return table.take(codes)

    def _letters(self, word: str) -> Spelling:
        if self._longest == 1:
            return self.tokens_of(word)
        # Word pieces, longest first. Without a delimiter, the first carries the word's space.
        rest, pieces = word if self.delimiter >= 0 else f" {word}", []
        while rest:
            starts = (rest[:length] for length in range(self._longest, 0, -1))
            if (piece := next((start for start in starts if start in self._index), None)) is None:
                return ()
            pieces.append(self._index[piece])
            rest = rest[len(piece) :]
        return tuple(pieces)


def _without_accents(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
