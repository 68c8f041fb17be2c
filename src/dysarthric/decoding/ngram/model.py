"""One back-off n-gram model, held in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.signal import Floats

START, END = "<s>", "</s>"


class NGrams(NamedTuple):
    """All the n-grams of one order.

    Attributes:
        ids: Their words in reading order, shape (count, order).
        log_probs: Natural logs, shape (count,).
        backoffs: Natural logs, shape (count,).
    """

    ids: NDArray[np.int32]
    log_probs: Floats
    backoffs: Floats


Trie: TypeAlias = NDArray[Any]
"""N-grams as a tree of ``GRAM`` that is entered at the last word and walked into the past.

The first nodes are the words themselves, in the order of their ids. The last is no n-gram, and
only tells where the children of the one before it end.
"""

GRAM = np.dtype(
    [
        ("word", np.int32),  # The n-gram's earliest word. Siblings are sorted by it.
        ("log_prob", np.float32),  # A natural log; NaN if the node only leads to longer n-grams.
        ("backoff", np.float32),  # A natural log.
        ("children", np.int32),  # Where they start. They end where the next node's start.
    ]
)


@dataclass(frozen=True, eq=False, repr=False)
class NGramModel:
    """A back-off n-gram model.

    Attributes:
        name: Identifies it in reports.
        words: Its vocabulary, by id.
        order: The length of its longest n-grams.
        trie: Its probabilities.
    """

    name: str
    words: Sequence[str]
    order: int
    trie: Trie

    def __repr__(self) -> str:
        return f"{self.name} ({self.order}-gram, {len(self.words):,} words)"

    def longest_phrases(self) -> list[str]:
        """The words of each n-gram that no longer one ends with, to state overlap with a test."""
        phrases = ["" if word in (START, END) else word for word in self.words]
        words, children = phrases.copy(), np.diff(self.trie["children"])
        parents = np.repeat(np.arange(len(children)), children).tolist()
        for word, parent in zip(self.trie["word"][len(words) : -1].tolist(), parents, strict=True):
            phrases.append(f"{words[word]} {phrases[parent]}")
        return [phrases[node].strip() for node in np.flatnonzero(children == 0).tolist()]

    @classmethod
    def of(cls, name: str, words: Sequence[str], orders: Sequence[NGrams]) -> Self:
        """Build a model from its unigrams, bigrams and so on."""
        size = len(words)
        nodes = [grams.ids[:, -1].astype(np.int64) for grams in orders]
        keys = [np.arange(size) - size]
        for depth in range(1, len(orders)):
            # Longer n-grams join in, which adds any suffix of theirs that pruning took out.
            deeper = range(depth, len(orders))
            wanted = [nodes[n] * size + orders[n].ids[:, -1 - depth] for n in deeper]
            level, places = np.unique(np.concatenate(wanted), return_inverse=True)
            places += sum(map(len, keys))
            nodes[depth:] = np.split(places, np.cumsum([len(each) for each in wanted])[:-1])
            keys.append(level)
        parents, earliest = np.divmod(np.concatenate(keys), size)
        trie = np.zeros(len(parents) + 1, GRAM)
        trie["word"][:-1], trie["log_prob"] = earliest, np.nan
        for grams, places in zip(orders, nodes, strict=True):
            trie["log_prob"][places], trie["backoff"][places] = grams.log_probs, grams.backoffs
        trie["children"] = np.searchsorted(parents, np.arange(len(trie)))
        return cls(name, words, len(orders), trie)
