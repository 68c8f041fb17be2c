"""Keeping repeated words and phrases, which language models score as improbable and delete."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.best_path import greedy
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.emissions import Emissions
from dysarthric.transcript import Word

Phrase: TypeAlias = tuple[str, ...]
TextScorer: TypeAlias = Callable[[Sequence[str]], NDArray[np.float64]]
"""Maps normalised texts to scores in natural logs, shape (texts,)."""

_MAX_PHRASE_WORDS = 6
# The spellings of two copies differ in unclear speech. These are minimum Indel similarities.
_MIN_WORD_SIMILARITY, _MIN_PHRASE_SIMILARITY = 0.6, 0.75
# Two loosely similar words are common in any sentence, so a pair has a higher minimum.
_MIN_PAIR_SIMILARITY = 0.8
# Replaces the language score of each copy after the first.
_COPY_LOG_PROB = -2.0
# Limits on the hypotheses that are rescored for one repetition.
_MAX_HYPOTHESES, _MAX_PHRASES, _MAX_EXPANDED_WORDS = 10, 12, 30


class Repetition(NamedTuple):
    """Consecutive copies of a word or phrase in the greedy transcript.

    Attributes:
        copies: Two or more, each with the same number of words. Their spellings may differ.
        start: The midpoint of the gap to the previous word in seconds, or ``-inf``.
        end: The midpoint of the gap to the next word in seconds, or ``inf``.
    """

    copies: tuple[Phrase, ...]
    start: float
    end: float


def find_repetitions(words: Sequence[Word]) -> list[Repetition]:
    """Find the repetitions among timed words, in order and without overlap."""
    texts = tuple(word.text for word in words)
    repetitions, index = [], 0
    while index < len(words):
        periods = range(1, _MAX_PHRASE_WORDS + 1)
        runs = [run for period in periods if len(run := _match_copies(texts, index, period)) > 1]
        if not runs:
            index += 1
            continue
        copies = max(runs, key=lambda run: (len(run) - 1) * len(run[0]))
        stop = index + len(copies) * len(copies[0])
        start = (words[index - 1].end + words[index].start) / 2 if index else -np.inf
        end = (words[stop - 1].end + words[stop].start) / 2 if stop < len(words) else np.inf
        repetitions.append(Repetition(copies, start, end))
        index = stop
    return repetitions


def _match_copies(words: Phrase, start: int, period: int) -> tuple[Phrase, ...]:
    """The phrase of ``period`` words at ``start``, and the similar phrases that follow it."""
    cutoff = _MIN_WORD_SIMILARITY if period == 1 else _MIN_PHRASE_SIMILARITY
    copies = [words[start : start + period]]
    for index in range(start + period, len(words) - period + 1, period):
        phrase = words[index : index + period]
        if not any(_is_similar(phrase, copy, cutoff) for copy in copies[-3:]):
            break
        copies.append(phrase)
    if len(copies) == 2 and not _is_similar(copies[0], copies[1], _MIN_PAIR_SIMILARITY):
        del copies[1]
    return tuple(copies)


def _is_similar(left: Phrase, right: Phrase, cutoff: float) -> bool:
    return Indel.normalized_similarity("".join(left), "".join(right)) >= cutoff and all(
        Indel.normalized_similarity(*pair) >= 0.5 for pair in zip(left, right, strict=True)
    )


def collapse_repetitions(text: str) -> tuple[str, float]:
    """The text with one copy of each repeated phrase, and the log-probability of the others."""
    words: list[str] = []
    copy_count = 0
    for word in text.split():
        words.append(word)
        for period in range(1, min(_MAX_PHRASE_WORDS, len(words) // 2) + 1):
            if words[-period:] == words[-2 * period : -period]:
                del words[-period:]
                copy_count += 1
                break
    return " ".join(words), _COPY_LOG_PROB * copy_count


def restore_repetitions(
    emissions: Emissions, lexicon: Lexicon, ranked: list[tuple[str, float]], score: TextScorer
) -> list[tuple[str, float]]:
    """Rerank hypotheses with variants that hold the greedy transcript's repetitions.

    Args:
        emissions: The acoustic model's output.
        lexicon: Spells the words.
        ranked: At least one non-empty text with its score, best first.
        score: Must give a repetition the language score of ``collapse_repetitions``.

    Returns:
        Texts with their scores, best first: ``ranked`` itself if its best text lacks no repetition.
    """
    for repetition in find_repetitions(greedy(emissions).words):
        texts = [text for text, _ in ranked[:_MAX_HYPOTHESES]]
        splits = [_split_text(texts[0], repetition, emissions, lexicon)]
        if splits[0][1] == sum(repetition.copies, ()) or _has_copies(splits[0][1], repetition):
            continue
        splits += [_split_text(text, repetition, emissions, lexicon) for text in texts[1:]]
        variants = _build_variants(splits, repetition, lexicon)
        if len(set(repetition.copies)) == 1:  # Identical copies are kept whatever their score.
            pairs = zip(texts, splits, strict=True)
            texts = [text for text, (_, inner, _) in pairs if _has_copies(inner, repetition)]
        texts = list(dict.fromkeys([*texts, *variants]))
        scored = zip(texts, score(texts).tolist(), strict=True) if texts else ()
        possible = [hypothesis for hypothesis in scored if hypothesis[1] > -np.inf]
        ranked = sorted(possible, key=lambda hypothesis: -hypothesis[1]) or ranked
    return ranked


def _split_text(
    text: str, repetition: Repetition, emissions: Emissions, lexicon: Lexicon
) -> tuple[Phrase, Phrase, Phrase]:
    """The words before, within and after the repetition, by forced alignment."""
    words = tuple(text.split())
    aligned = timed_words(emissions, lexicon, words, [1.0] * len(words))
    midpoints = [(word.start + word.end) / 2 for word in aligned]
    first, stop = np.searchsorted(midpoints, [repetition.start, repetition.end]).tolist()
    return words[:first], words[first:stop], words[stop:]


def _list_phrases(words: Phrase, repetition: Repetition) -> list[Phrase]:
    period = len(repetition.copies[0])
    return [words[index : index + period] for index in range(len(words) - period + 1)]


def _has_copies(words: Phrase, repetition: Repetition) -> bool:
    """Whether ``words`` repeat some phrase at least as often as ``repetition`` does."""
    count = len(repetition.copies)
    phrases = enumerate(_list_phrases(words, repetition))
    return any(words[i : i + count * len(phrase)] == phrase * count for i, phrase in phrases)


def _build_variants(
    splits: Sequence[tuple[Phrase, Phrase, Phrase]], repetition: Repetition, lexicon: Lexicon
) -> list[str]:
    """The best hypotheses, with each candidate phrase repeated in the repetition's interval."""
    decoded = [phrase for _, inner, _ in splits for phrase in _list_phrases(inner, repetition)]
    phrases = dict.fromkeys([*decoded[:2], *repetition.copies, *decoded])
    spellable = [phrase for phrase in phrases if lexicon.can_spell(" ".join(phrase))]
    contexts = list(dict.fromkeys((before, after) for before, _, after in splits))
    context_count = max(1, _MAX_EXPANDED_WORDS // sum(map(len, splits[0])))
    return [
        " ".join(before + phrase * len(repetition.copies) + after)
        for before, after in contexts[:context_count]
        for phrase in spellable[:_MAX_PHRASES]
    ]
