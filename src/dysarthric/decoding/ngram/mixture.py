"""Several n-gram models interpolated over one vocabulary."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import inner_kernel, int64, kernel
from dysarthric.decoding.ngram.model import END, START, NGramModel, Trie
from dysarthric.errors import DysarthricError

UNKNOWN = -1
"""The id of a word that no model knows."""


class Tables(NamedTuple):
    """A mixture in the form that kernels take.

    Attributes:
        trie: The models' trees, end to end.
        nodes: Each word's node in each model's tree, or -1; shape (models, words + 1). The last
            column stands for ``UNKNOWN``.
        weights: Adding up to 1, shape (models,).
    """

    trie: Trie
    nodes: NDArray[np.int32]
    weights: NDArray[np.float64]


class LanguageModel:
    """The weighted mean of n-gram models' probabilities.

    Args:
        weights: Each model with its share. The shares are scaled to add up to 1.

    Attributes:
        words: Every word that a model knows, by id.
        index: Each word's id.
        start: The id of the marker before a sentence.
        end: The id of the marker after a sentence.
        context: How many earlier words matter.
    """

    def __init__(self, weights: Mapping[NGramModel, float]) -> None:
        if not weights or min(weights.values()) <= 0:
            raise DysarthricError("a language model needs n-gram models with positive weights")
        models = list(weights)
        index: dict[str, int] = {}
        ids = [[index.setdefault(word, len(index)) for word in model.words] for model in models]
        self.start, self.end = (index.setdefault(word, len(index)) for word in (START, END))
        self.words, self.index = list(index), index
        self.context = max(1, *(model.order - 1 for model in models))
        roots = list(accumulate((len(model.trie) for model in models[:-1]), initial=0))
        nodes = np.full((len(models), len(self.words) + 1), -1, np.int32)
        for own, words, root in zip(nodes, ids, roots, strict=True):
            own[words] = np.arange(root, root + len(words))
        shares = np.array(list(weights.values())) / sum(weights.values())
        self.tables = Tables(_joined([model.trie for model in models], roots), nodes, shares)
        self._parts = list(zip(models, shares, strict=True))

    def __repr__(self) -> str:
        if len(self._parts) == 1:
            return repr(self._parts[0][0])
        return " + ".join(f"{share:.3g} x {model!r}" for model, share in self._parts)

    def ids(self, words: Sequence[str]) -> NDArray[np.int32]:
        """The words' ids, shape (words,), with ``UNKNOWN`` for any that no model knows."""
        return np.array([self.index.get(word, UNKNOWN) for word in words], np.int32)

    def log_probs(self, words: Sequence[str]) -> NDArray[np.float64]:
        """The natural-log probability of each word of a sentence, and then of its end.

        The shape is (words + 1,). A word that no model knows gets ``-inf``.
        """
        log_probs = np.empty(len(words) + 1)
        _sentence(self.tables, self.ids([END, *reversed(words), START]), self.context, log_probs)
        return log_probs

    def unigram_log_probs(self) -> NDArray[np.float64]:
        """Each word's natural-log probability with no context, shape (words,)."""
        trie, nodes, weights = self.tables
        own = np.exp(trie["log_prob"][nodes[:, :-1]]) * (nodes[:, :-1] >= 0)
        with np.errstate(divide="ignore"):
            log_probs: NDArray[np.float64] = np.log(weights @ np.nan_to_num(own))
        return log_probs


def _joined(tries: Sequence[Trie], roots: Sequence[int]) -> Trie:
    if len(tries) == 1:
        return tries[0]
    # As bytes, since NumPy copies records field by field.
    joined = np.concatenate([trie.view(np.uint8) for trie in tries]).view(tries[0].dtype)
    for trie, root in zip(tries[1:], roots[1:], strict=True):
        joined["children"][root : root + len(trie)] += root
    return joined


@inner_kernel
def _child(trie: Trie, node: int, word: int) -> int:
    if node < 0:
        return -1
    low: int = trie[node].children
    high: int = trie[node + 1].children
    while low < high:
        middle = (low + high) >> 1
        if trie[middle].word == word:
            return middle
        if trie[middle].word < word:
            low = middle + 1
        else:
            high = middle
    return -1


@inner_kernel
def word_log_prob(tables: Tables, word: int, history: NDArray[np.int32]) -> float:
    """The natural-log probability of a word after ``history``, which lists the latest first.

    Each model gives the longest n-gram that it lists, with the back-offs of every longer context.
    """
    trie, total = tables.trie, 0.0
    for model in range(len(tables.weights)):
        gram = int64(tables.nodes[model, word])
        if gram < 0:
            continue
        log_prob, context = 0.0 + trie[gram].log_prob, int64(-1)
        for depth in range(len(history)):
            earlier = tables.nodes[model, history[depth]]
            if earlier < 0:
                break
            context = _child(trie, context, trie[earlier].word) if depth else earlier
            gram = _child(trie, gram, trie[earlier].word)
            if gram >= 0 and not math.isnan(trie[gram].log_prob):
                log_prob = 0.0 + trie[gram].log_prob
            elif context >= 0:
                log_prob += trie[context].backoff
        total += tables.weights[model] * math.exp(log_prob)
    return math.log(total) if total > 0 else -math.inf


@kernel
def _sentence(
    tables: Tables, backwards: NDArray[np.int32], context: int, log_probs: NDArray[np.float64]
) -> None:
    for at in range(len(log_probs)):
        history = backwards[at + 1 : at + 1 + context]
        log_probs[-1 - at] = word_log_prob(tables, backwards[at], history)
