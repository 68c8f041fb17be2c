"""The odds that a clip holds a near miss of a sentence: a word substituted, inserted or deleted.

A sentence's overall score cannot tell, because its other words outweigh the one that differs. So
the sentence is aligned with the best path, and each span in which they differ is scored alone.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from dysarthric.decoding.english import pronunciations_of
from dysarthric.decoding.grammar import lattice
from dysarthric.decoding.grammar.lattice import Masses
from dysarthric.decoding.grammar.spellings import WordSpellings
from dysarthric.emissions import Emissions
from dysarthric.transcript import Alternative

# The penalties are in nats, and were tuned with `benchmarks/near_misses.py --split tuning`.
NEAR_MISS_PENALTY = 8.5
"""The weighted log-likelihood ratio at which a near miss is as probable as the sentence."""

OOV_PENALTY = 7.0
"""Added if the span's hypothesis is not in the dictionary, and so is more often a misspelling."""

MISMATCH_PENALTY = 2.0
"""Added for each further mismatch, since scattered errors indicate unclear speech."""

SINGLE_WORD_PENALTY = 3.0
"""Added for a sentence of one word, which has no other words to show that the speech is clear."""

CLEAR_UNCERTAINTY, UNCLEAR_UNCERTAINTY = 0.01, 0.25
"""The weight of the ratio falls from 1 to 0 between these values of the clip's uncertainty."""

# A few tokens say little about a clip, so they are averaged with this prior.
_PRIOR_TOKEN_COUNT, _PRIOR_UNCERTAINTY = 2, 0.1
_MIN_PROBABILITY = 1e-280
# More words than this in one span are not compared for homophones: the variants multiply.
_MAX_HOMOPHONE_WORDS = 4
# The ending -ed is not released before these phones: "turned the" sounds like "turn the".
_MASKING_PHONES = frozenset({"T", "D", "TH", "DH"})


class _BestPath(NamedTuple):
    """The tokens of the greedy hypothesis.

    Attributes:
        rows: Each token's row in ``WordSpellings``.
        texts: Each token's text, with a leading space if it starts a word.
        start_frames: Each token's first frame, followed by the frame count.
        stop_frames: 0, followed by the frame after each token.
        peaks: Each token's probability in its best frame.
    """

    rows: list[int]
    texts: list[str]
    start_frames: list[int]
    stop_frames: list[int]
    peaks: list[float]

    def compute_uncertainty(self) -> float:
        """The mean probability that a token leaves to the others, from 0 to 1."""
        total = len(self.peaks) - sum(self.peaks) + _PRIOR_TOKEN_COUNT * _PRIOR_UNCERTAINTY
        return total / (len(self.peaks) + _PRIOR_TOKEN_COUNT)

    def is_word_boundary(self, index: int) -> bool:
        return index in (0, len(self.texts)) or self.texts[index].startswith(" ")


class _Match(NamedTuple):
    """A word of the sentence, and the range of the best path's tokens that spells it exactly."""

    word_index: int
    start: int
    stop: int


class _Mismatch(NamedTuple):
    """The sentence's words and the best path's words between two neighboring matches."""

    left: _Match
    right: _Match
    expected: Sequence[str]
    actual: Sequence[str]


class NearMissScorer:
    """Compares a sentence with the variants of it that the acoustic model prefers."""

    def __init__(self, spellings: WordSpellings) -> None:
        self._spellings, self._lexicon = spellings, spellings.lexicon

    def compute_log_odds(
        self, emissions: Emissions, text: str, *, min_weight: float = 0.0
    ) -> float:
        """The log-odds of the likeliest near miss against ``text``; ``-inf`` if there is none.

        Args:
            emissions: The model's output for one clip.
            text: A normalised sentence that the lexicon can spell.
            min_weight: A floor, from 0 to 1, for the weight of the acoustic evidence, which
                otherwise falls to 0 on unclear speech.
        """
        path = self._decode_best_path(emissions)
        uncertainty_range = CLEAR_UNCERTAINTY, UNCLEAR_UNCERTAINTY
        weight = float(np.interp(path.compute_uncertainty(), uncertainty_range, (1, min_weight)))
        words = text.split()
        if not weight or not (mismatches := list(self._find_mismatches(words, path))):
            return -math.inf
        frames = np.exp(self._spellings.select_rows(emissions))
        scores = []
        for mismatch in mismatches:
            is_oov = not self._are_dictionary_words(mismatch.actual)
            ratio = self._compute_log_ratio(frames, path, mismatch, is_oov=is_oov)
            further_count = len(mismatches) - 1 + len(mismatch.expected[1:])
            scores.append(weight * ratio - OOV_PENALTY * is_oov - MISMATCH_PENALTY * further_count)
        return max(scores) - NEAR_MISS_PENALTY - SINGLE_WORD_PENALTY * (len(words) == 1)

    def _decode_best_path(self, emissions: Emissions) -> _BestPath:
        log_probs = self._lexicon.frames(emissions)
        tokens = log_probs.argmax(axis=1)
        starts = np.flatnonzero(np.diff(tokens, prepend=-1))
        peaks = np.exp(np.maximum.reduceat(log_probs.max(axis=1), starts))
        bounds = pairwise([*starts.tolist(), len(tokens)])
        path, space = _BestPath([], [], [], [0], []), ""
        for token, (start, stop), peak in zip(tokens[starts], bounds, peaks.tolist(), strict=True):
            token_text = self._lexicon.vocabulary.tokens[token]
            if row := self._spellings.rows.get(token):
                path.rows.append(row)
                path.texts.append(space + token_text)
                path.start_frames.append(start)
                path.stop_frames.append(stop)
                path.peaks.append(peak)
                space = ""
            else:
                space = space or token_text
        path.start_frames.append(len(tokens))
        return path

    def _find_mismatches(self, words: Sequence[str], path: _BestPath) -> Iterator[_Mismatch]:
        end = len(path.rows)
        matches = [_Match(-1, 0, 0), *self._match_words(words, path), _Match(len(words), end, end)]
        for left, right in pairwise(matches):
            expected = words[left.word_index + 1 : right.word_index]
            actual = "".join(path.texts[left.stop : right.start]).split()
            next_word = words[right.word_index] if right.word_index < len(words) else ""
            if (expected or actual) and not self._are_homophones(expected, actual, next_word):
                yield _Mismatch(left, right, expected, actual)

    def _match_words(self, words: Sequence[str], path: _BestPath) -> Iterator[_Match]:
        """Tokens are aligned, not words, since a phoneme model writes no word boundaries."""
        spellings = [self._spellings.spell_word(word)[0] for word in words]
        bounds = list(accumulate(map(len, spellings), initial=0))
        rows = [row for spelling in spellings for row in spelling]
        for block in Levenshtein.editops(rows, path.rows).as_matching_blocks():
            for word_index, (start, stop) in enumerate(pairwise(bounds)):
                if block.a <= start and stop <= block.a + block.size:
                    match = _Match(word_index, start + block.b - block.a, stop + block.b - block.a)
                    if path.is_word_boundary(match.start) and path.is_word_boundary(match.stop):
                        yield match

    def _compute_log_ratio(
        self, frames: Masses, path: _BestPath, mismatch: _Mismatch, *, is_oov: bool
    ) -> float:
        """The best path against the expected words, with a matched word on each side as context.

        An out-of-vocabulary hypothesis may spell them by sound, so their variants count then.
        """
        left, right, expected, _ = mismatch
        frames = np.ascontiguousarray(
            frames[:, path.stop_frames[left.start] : path.start_frames[right.stop]]
        )
        before, after = path.rows[left.start : left.stop], path.rows[right.start : right.stop]
        get_lattice = self._spellings.get_lattice if is_oov else self._build_exact_lattice
        reference = [*_build_chain(before), *map(get_lattice, expected), *_build_chain(after)]
        hypothesis = _build_chain(path.rows[left.start : right.stop])
        return _compute_log_prob(frames, hypothesis) - _compute_log_prob(frames, reference)

    def _build_exact_lattice(self, word: str) -> lattice.Lattice:
        return lattice.word_lattice([[dict.fromkeys(self._spellings.spell_word(word), 1.0)]])

    def _are_dictionary_words(self, words: Sequence[str]) -> bool:
        return all(self._spellings.has_sound_alikes and pronunciations_of(word) for word in words)

    def _are_homophones(
        self, expected: Sequence[str], actual: Sequence[str], next_word: str
    ) -> bool:
        word_count = max(len(expected), len(actual))
        if not self._spellings.has_sound_alikes or word_count > _MAX_HOMOPHONE_WORDS:
            return False
        return bool(
            _list_pronunciations(expected, next_word) & _list_pronunciations(actual, next_word)
        )


def add_competitor(ranked: Sequence[Alternative], log_odds: float) -> tuple[Alternative, ...]:
    """Renormalise confidences for a competitor that has ``log_odds`` against ``ranked[0]``."""
    scale = 1 / (1 + ranked[0].confidence * math.exp(log_odds))
    return tuple(Alternative(item.text, item.confidence * scale) for item in ranked)


def _list_pronunciations(words: Sequence[str], next_word: str) -> set[tuple[str, ...]]:
    """Each phone sequence of ``words``, followed by the first phone of ``next_word``, if known."""
    suffixes = {phones[:1] for phones in pronunciations_of(next_word)} or {()}
    for word in reversed(words):
        pairs = list(product(pronunciations_of(word), suffixes))
        suffixes = {phones + suffix for phones, suffix in pairs}
        if word.endswith("ed"):
            suffixes |= {
                phones[:-1] + suffix
                for phones, suffix in pairs
                if _MASKING_PHONES.intersection(suffix[:1])
            }
    return suffixes


def _build_chain(rows: Sequence[int]) -> list[lattice.Lattice]:
    """The lattice of exactly these tokens; none if there are no tokens."""
    return [lattice.word_lattice([[{tuple(rows): 1.0}]])] if rows else []


def _compute_log_prob(frames: Masses, parts: Sequence[lattice.Lattice]) -> float:
    """The CTC log-probability of the parts in sequence, for probabilities (rows, frames)."""
    # The opening of the blank at one extra frame is the sum over all complete paths.
    frames = np.column_stack([frames, np.zeros(len(frames))])
    opening = lattice.silence(frames)
    for part in parts:
        opening = lattice.extend(frames, part, 0, 1, opening)
    return math.log(max(opening[0, -1], _MIN_PROBABILITY))
