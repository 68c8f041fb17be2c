"""CTC prefix beam search through a word tree, as Numba kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.beam.prefixes import (
    MERGE_MARGIN,
    PREFIX,
    STEP,
    Pool,
    Prefix,
    add_step,
    new_pool,
    offer,
    open_pool,
    take_best,
)
from dysarthric.decoding.beam.word_tree import NO_WORD, OFF_TREE, ROOT, Nodes, WordTree
from dysarthric.decoding.kernels import inner_kernel, int32, int64, kernel
from dysarthric.decoding.ngram.mixture import UNKNOWN, LanguageModel, Tables, word_log_prob
from dysarthric.signal import Floats

_NO_WORD, _OFF_TREE, _ROOT = map(int32, (NO_WORD, OFF_TREE, ROOT))


class Rules(NamedTuple):
    """The tokens, limits and weights of a search. Scores are weighted natural logs."""

    blank: int
    delimiter: int
    width: int
    margin: float
    language_weight: float
    word_bonus: float


class _Language(NamedTuple):
    """What scoring a word takes. ``history`` is room for the earlier words that matter."""

    tables: Tables
    trail: NDArray[Any]
    history: NDArray[np.int32]
    end: int
    oov_scores: NDArray[np.float64]


def search(
    frames: Floats,
    tree: WordTree,
    model: LanguageModel,
    rules: Rules,
    oov_scores: NDArray[np.float64],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Find the likeliest texts.

    Args:
        frames: Log-probabilities with a last column for gaps, shape (frames, tokens + 1).
        tree: The words.
        model: Scores them.
        rules: Tokens, limits and weights.
        oov_scores: The weighted score of an out-of-vocabulary word, indexed by its token count,
            shape (frames + 1,).

    Returns:
        The trail, and the prefixes that are whole texts, with their last words finished.
    """
    endings = np.empty(rules.width * tree.homophones, PREFIX)
    trail = np.empty(1 + len(frames) * rules.width + len(endings), STEP)
    trail[0] = (-1, -1, model.start, 0)
    beam = np.zeros(rules.width, PREFIX)
    beam["last"][0], beam["token"][0] = -np.inf, -1
    history = np.empty(model.context, np.int32)
    language = _Language(model.tables, trail, history, int32(model.end), oov_scores)
    pool, in_tree = new_pool(rules.width, rules.margin), np.empty(frames.shape[1] - 1, np.bool_)
    count = _search(frames, tree.nodes, language, rules, beam, pool, in_tree, endings)
    return trail, endings[:count]


@kernel
def _search(
    frames: Floats, tree: Nodes, language: _Language, rules: Rules, beam: NDArray[Any], pool: Pool,
    in_tree: NDArray[np.bool_], endings: NDArray[Any],
) -> int:  # fmt: skip
    """Fill the trail and the endings, and return how many endings there are."""
    alive = steps = int64(1)
    for time in range(len(frames)):
        _advance(beam[:alive], pool, frames[time], tree, language, rules, in_tree)
        alive = take_best(pool, beam)
        for at in range(alive):
            if beam[at].is_new:
                steps = add_step(language.trail, steps, beam[at])

    count = 0
    for at in range(alive):
        node = beam[at].node
        while node >= 0:
            word, node = tree[node].word, tree[node].homophone
            if word != UNKNOWN or rules.delimiter >= 0:
                endings[count] = beam[at]
                ending = endings[count]
                gain = 0.0
                if word != NO_WORD:
                    gain = rules.word_bonus + _word_score(ending, word, language, rules)
                ending.word = word
                steps = add_step(language.trail, steps, ending)
                ending.language += gain + _word_score(ending, language.end, language, rules)
                count += 1
    return count


@inner_kernel
def _advance(
    beam: NDArray[Any], pool: Pool, frame: Floats, tree: Nodes, language: _Language,
    rules: Rules, in_tree: NDArray[np.bool_],
) -> None:  # fmt: skip
    """Fill the pool with what the beam can become in one more frame."""
    delimiter = int32(rules.delimiter)
    for at in range(len(beam)):
        pool.prefixes[at] = beam[at]
        same = pool.prefixes[at]
        same.blank = same.total + frame[-1 if same.node == ROOT else rules.blank]
        same.last = -np.inf if same.node == ROOT else same.last + frame[same.token]
    open_pool(pool, len(beam))
    loudest = -np.inf
    for token in range(len(in_tree)):
        if token != rules.blank and token != delimiter and frame[token] > loudest:
            loudest = frame[token]
    finishing = frame[delimiter] if delimiter >= 0 else loudest

    for at in range(len(beam)):
        prefix = beam[at]
        # What a token and its word may cost between them and still matter.
        room = prefix.total + prefix.language + rules.word_bonus - pool.state.bar + MERGE_MARGIN
        if room + loudest + rules.language_weight * tree[prefix.node].lookahead > 0:
            _follow(pool, prefix, frame, tree, rules, _NO_WORD, prefix.language)

        # A word ends with the delimiter, or else with the next word's first token.
        node = prefix.node if prefix.node != ROOT and room + finishing > 0 else -1
        while node >= 0:
            word, node = tree[node].word, tree[node].homophone
            if word != UNKNOWN or delimiter >= 0:
                gain = rules.word_bonus + _word_score(prefix, word, language, rules)
                score = prefix.language + gain
                if delimiter >= 0:
                    sound = prefix.total + frame[delimiter]
                    offer(pool, prefix, delimiter, word, _ROOT, sound, score, 0.0)
                else:
                    _follow(pool, prefix, frame, tree, rules, word, score)

        unknown = language.oov_scores[prefix.letters + 1]
        if delimiter >= 0 and room + loudest + unknown > 0:
            for token in range(len(in_tree)):
                in_tree[token] = token == rules.blank or token == delimiter
            child = tree[prefix.node].first_child
            while child >= 0:
                in_tree[tree[child].token], child = True, tree[child].next_sibling
            for token in range(len(in_tree)):
                if room + frame[token] + unknown > 0 and not in_tree[token]:
                    letter, guess = int32(token), rules.word_bonus + unknown
                    sound = _before(prefix, letter) + frame[letter]
                    offer(pool, prefix, letter, _NO_WORD, _OFF_TREE, sound, prefix.language, guess)


@inner_kernel
def _follow(
    pool: Pool, prefix: Prefix, frame: Floats, tree: Nodes, rules: Rules, word: int, language: float
) -> None:
    """Offer each token that goes on in the tree, or that starts a word after finishing ``word``."""
    child = tree[prefix.node if word == NO_WORD else ROOT].first_child
    while child >= 0:
        node = tree[child]
        guess = rules.word_bonus + rules.language_weight * node.lookahead
        sound = _before(prefix, node.token) + frame[node.token]
        if sound + language + guess > pool.state.bar - MERGE_MARGIN:
            offer(pool, prefix, node.token, word, child, sound, language, guess)
        child = node.next_sibling


@inner_kernel
def _before(prefix: Prefix, token: int) -> float:
    """The paths that ``token`` can extend. Two equal tokens would merge without a blank."""
    log_prob: float = prefix.blank if token == prefix.token else prefix.total
    return log_prob


@inner_kernel
def _word_score(prefix: Prefix, word: int, language: _Language, rules: Rules) -> float:
    """The weighted log-probability of ``word`` after the words that the prefix has finished."""
    if word == UNKNOWN:
        oov_score: float = language.oov_scores[prefix.letters]
        return oov_score
    trail, step = language.trail, prefix.step
    for depth in range(len(language.history)):
        if step >= 0:
            said = trail[trail[step].said]
            language.history[depth], step = said.word, said.before
        else:
            language.history[depth] = UNKNOWN
    return rules.language_weight * word_log_prob(language.tables, word, language.history)
