"""Hearing one of a grammar's sentences, or none."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.grammar import lattice
from dysarthric.decoding.grammar.lattice import Lattice, Masses
from dysarthric.decoding.grammar.near_misses import NearMissScorer, add_competitor
from dysarthric.decoding.grammar.rules import Grammar
from dysarthric.decoding.grammar.search import Search, Slot
from dysarthric.decoding.grammar.spellings import WordSpellings
from dysarthric.decoding.lexicon import MAX_WORD_CHARACTERS, Lexicon
from dysarthric.emissions import Emissions
from dysarthric.errors import DysarthricError
from dysarthric.transcript import Alternative, Transcript

MAX_SECONDS = 60.0
"""A clip with more audio than this, once its pauses are trimmed, is rejected."""

TEMPERATURE = 1.5
"""Divides the model's log-probabilities, which are far too sure on unclear speech."""

BLANK_PENALTY = 0.7
"""Is then taken from the blank's, since the model drops sounds that it cannot make out."""

OTHER_TOKEN = 0.1
"""Any other text is weighted by this much for each of its tokens."""

# Other speech is as likely as one sentence, so that an entry needs the same evidence in any list.
# In a longer list than this its prior stops falling, or whole sentences would get through.
_LONG_LIST = 300
_MOST_LISTED = 100_000
_ALTERNATIVES = 5
_LEAST_ALTERNATIVE = 1e-4


class GrammarDecoder:
    """A ``Decoder`` that returns a sentence of a grammar, or an empty text for anything else.

    A sentence's score is the log of its prior times its CTC probability, summed over every
    alignment of every spelling. Its confidence is its share of all the sentences, of "anything
    else", and of the best sentence's likeliest near miss. A clip is rejected when anything else
    outweighs the whole grammar, the near miss outweighs the best sentence, or the model emits no
    token at all.

    Args:
        grammar: A ``Grammar``, the path of its file, or its lines.
        lexicon: Spells words in the model's tokens.
        min_confidence: Also reject a sentence whose confidence is below this.
        english: Whether a model that writes letters may spell the words by their English sound.

    Attributes:
        near_misses: Scores a sentence against its variants with a word changed, added or dropped.
        supplied_text: For reports on overlap with test prompts: the grammar's sentences, or its
            phrases if there are over 100,000 of those sentences.

    Raises:
        DysarthricError: The grammar is broken, or the model cannot write one of its words.
    """

    def __init__(
        self,
        grammar: Grammar | str | PathLike[str] | Iterable[str],
        lexicon: Lexicon,
        *,
        min_confidence: float = 0.0,
        english: bool = True,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise DysarthricError(f"the least confidence must be from 0 to 1, not {min_confidence}")
        self.grammar, self.lexicon = Grammar.of(grammar), lexicon
        if self.grammar.english_line and not english:
            raise self.grammar.error(
                f"line {self.grammar.english_line}: digits are read only in English; write them "
                "as words, or state --language en"
            )
        self.min_confidence = min_confidence
        self._spellings = WordSpellings(lexicon, english=english)
        self.near_misses = NearMissScorer(self._spellings)
        choices = self.grammar.choices
        phrases = dict.fromkeys(phrase for choice in choices for phrase in choice)
        self._other_prior = 1 / min(self.grammar.size, _LONG_LIST)
        listed = self.grammar if self.grammar.size <= _MOST_LISTED else phrases
        self.supplied_text: Mapping[str, Collection[str]] = {"word list": tuple(listed)}

        for word in dict.fromkeys(word for phrase in phrases for word in phrase.split()):
            if not lexicon.can_spell(word):
                raise self.grammar.error(
                    f"line {self.grammar.lines[word]}: the model cannot write "
                    f"{word[:MAX_WORD_CHARACTERS]!r}; spell it as it sounds, or remove it"
                )
        forwards = {choice: self._lattice(choice) for choice in choices}
        later = {choice for each in self.grammar.patterns for choice in each.choices[1:]}
        slots = {
            choice: Slot(choice, each, lattice.backwards(each) if choice in later else each)
            for choice, each in forwards.items()
        }
        self._patterns = [
            ([slots[choice] for choice in each.choices], each.weight)
            for each in self.grammar.patterns
        ]

    def __str__(self) -> str:
        floor = f", confidence at least {self.min_confidence:g}" * bool(self.min_confidence)
        variants = ", with sound-alikes" * self._spellings.has_sound_alikes
        return f"grammar {self.grammar}{variants}, near-miss scoring{floor}"

    def __call__(self, emissions: Emissions) -> Transcript:
        """The likeliest sentence. A rejected clip has no text, but keeps its alternatives."""
        if (frames := self._frames(emissions)) is None:
            return Transcript("")
        search, other = Search(frames, self._patterns), math.exp(self._anything_else(frames))
        total = search.total + other
        shares: dict[str, float] = {}
        for text, mass in search.sentences(_LEAST_ALTERNATIVE * total):
            if len(shares) == _ALTERNATIVES:
                break
            shares[text] = min(1.0, shares.get(text, 0.0) + mass / total)
        if not shares:
            return Transcript("")
        ranked = [Alternative(*share) for share in sorted(shares.items(), key=lambda s: -s[1])]
        log_odds = self.near_misses.compute_log_odds(emissions, ranked[0].text)
        alternatives = add_competitor(ranked, log_odds)
        text, confidence = alternatives[0].text, alternatives[0].confidence
        if other > search.total or log_odds > 0 or confidence < self.min_confidence:
            return Transcript("", alternatives=alternatives)
        words = text.split()
        timed = timed_words(emissions, self.lexicon, words, [confidence] * len(words))
        return Transcript(text, confidence, timed, alternatives)

    def candidates(self, emissions: Emissions, count: int) -> list[tuple[str, float]]:
        """Up to ``count`` sentences with their ``scores``, best first. None is empty."""
        if (frames := self._frames(emissions)) is None:
            return []
        found = _distinct(Search(frames, self._patterns).sentences())
        return [(text, math.log(mass)) for text, mass in islice(found, count)]

    def scores(self, emissions: Emissions, texts: Iterable[str]) -> NDArray[np.float64]:
        """The natural log of prior times probability for normalised texts, shape (texts,).

        A text outside the grammar gets ``-inf``, as does one below about -660. The empty text
        gets the score of anything else. A clip without speech, or past ``MAX_SECONDS``, gives 0
        for the empty text and ``-inf`` for the rest.
        """
        texts = list(texts)
        if (frames := self._frames(emissions)) is None:
            return np.array([-np.inf if text else 0.0 for text in texts])
        found = np.array([self.grammar.prior(text) for text in texts], np.float64)
        if inside := [text for text, prior in zip(texts, found, strict=True) if prior]:
            ends = lattice.silence(frames), lattice.silence(frames[:, ::-1])
            found[found > 0] *= lattice.masses(frames, self._lattice(inside), *ends)
        with np.errstate(divide="ignore"):
            return np.where(
                [not text for text in texts], self._anything_else(frames), np.log(found)
            )

    def _frames(self, emissions: Emissions) -> Masses | None:
        """Softened probabilities (tokens, frames); ``None`` for no speech, or too much."""
        if not 0 < len(emissions.log_probs) * emissions.frame_seconds <= MAX_SECONDS:
            return None
        frames = self._spellings.select_rows(emissions)
        # Softening finds letters in any noise, so the model itself must have heard one.
        if not frames.argmax(axis=0).any():
            return None
        frames /= TEMPERATURE
        frames[0] -= BLANK_PENALTY
        frames = np.exp(frames)
        return np.ascontiguousarray(frames / frames.sum(axis=0))

    def _anything_else(self, frames: Masses) -> float:
        return lattice.any_text(frames, OTHER_TOKEN) + math.log(self._other_prior)

    def _lattice(self, phrases: Iterable[str]) -> Lattice:
        return lattice.phrase_lattice(phrases, self._spellings.get_lattice)


def _distinct(sentences: Iterable[tuple[str, float]]) -> Iterator[tuple[str, float]]:
    """Leave out a sentence that a likelier rule has already given."""
    seen = set()
    for text, mass in sentences:
        if text not in seen:
            seen.add(text)
            yield text, mass
