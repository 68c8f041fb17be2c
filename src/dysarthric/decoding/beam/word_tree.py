"""A language model's words as a tree of the tokens that write them."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import kernel
from dysarthric.decoding.lexicon import Lexicon, Spellings
from dysarthric.decoding.ngram.mixture import UNKNOWN

ROOT, OFF_TREE = 0, 1
"""The nodes between words, and within a word that no known one starts like."""

NO_WORD = -2

Nodes: TypeAlias = NDArray[Any]
NODE = np.dtype(
    [
        ("token", np.int32),  # The token that leads to it.
        ("first_child", np.int32),  # This and the other links are -1 if there is none.
        ("next_sibling", np.int32),
        ("word", np.int32),  # The word that ends here: UNKNOWN if none, and NO_WORD at the root.
        ("homophone", np.int32),  # A node outside the tree with another word that ends here.
        # The log-probability of the likeliest word below it, so that an unfinished word competes
        # fairly with a finished one.
        ("lookahead", np.float32),
    ]
)


class WordTree(NamedTuple):
    """An array of ``NODE``, and the most words that end at one of them."""

    nodes: Nodes
    homophones: int


def word_tree(lexicon: Lexicon, words: Sequence[str], log_probs: NDArray[np.float64]) -> WordTree:
    """The tree of those words that the lexicon can spell, given their unigram log-probabilities."""
    # A marker such as <s> or a fragment such as 'em is not a word that text normalises to.
    is_word = [word[0].isalnum() and word[-1] != "'" for word in words]
    spellings = lexicon.spell_all(list(compress(words, is_word)))
    ids = np.flatnonzero(is_word)[spellings.owners]
    nodes, ends = np.empty(2 + len(spellings.tokens) + len(ids), NODE), np.empty_like(ids)
    nodes[ROOT] = (-1, -1, -1, NO_WORD, -1, 0)
    nodes[OFF_TREE] = (-1, -1, -1, UNKNOWN, -1, -np.inf)
    size = _grow(nodes, spellings, ids, log_probs, ends)
    return WordTree(nodes[:size], int(np.bincount(ends).max(initial=0)))


@kernel
def _grow(
    nodes: Nodes, spellings: Spellings, ids: NDArray[np.int64], log_probs: NDArray[np.float64],
    ends: NDArray[np.int64],
) -> int:  # fmt: skip
    """Add each spelling, note the node where it ends, and return how many nodes there are."""
    size = 2
    for entry in range(len(ids)):
        node, word = nodes[ROOT], ids[entry]
        for at in range(spellings.starts[entry], spellings.stops[entry]):
            token, child = spellings.tokens[at], node.first_child
            while child >= 0 and nodes[child].token != token:
                child = nodes[child].next_sibling
            if child < 0:
                child, size = size, size + 1
                nodes[child] = nodes[OFF_TREE]
                nodes[child].token, nodes[child].next_sibling = token, node.first_child
                node.first_child = child
            node, ends[entry] = nodes[child], child
            if log_probs[word] > node.lookahead:
                node.lookahead = log_probs[word]
        if node.word != UNKNOWN:
            nodes[size] = node
            node.homophone, size = size, size + 1
        node.word = word
    return size
