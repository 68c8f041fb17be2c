"""The beam's bookkeeping: prefixes, the pool of candidates, and the trail back to the start.

A prefix is a sequence of tokens with the words chosen for it. Its probability is held twice:
over the paths that end in a blank, and over those that end in its last token.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.beam.word_tree import NO_WORD, ROOT
from dysarthric.decoding.kernels import inner_kernel, log_add

MERGE_MARGIN = 3.0
"""A path this far below the weakest survivor adds nothing to one that it merges with."""

Prefix: TypeAlias = Any
PREFIX = np.dtype(
    [
        ("key", np.int64),  # A hash of its tokens and words.
        ("blank", np.float64),
        ("last", np.float64),
        ("total", np.float64),  # Both together, as of when it entered the pool or the beam.
        ("language", np.float64),  # The weighted score of its finished words.
        ("guess", np.float64),  # The same for the word under way.
        ("step", np.int32),  # Its latest entry in the trail.
        ("token", np.int32),  # Its last token.
        ("word", np.int32),  # The word that was finished just before that token.
        ("node", np.int32),  # Where the word under way has got to in the word tree.
        ("letters", np.int32),  # How many tokens that word has so far.
        ("is_new", np.int32),  # Whether its last token has yet to enter the trail.
    ]
)
STEP = np.dtype([(name, np.int32) for name in ("before", "token", "word", "said")])
"""An entry in the trail. ``said`` is the latest entry, up to this one, that finished a word.

The first entry finishes the marker that starts a sentence.
"""

_STATE = np.dtype(
    [
        ("own", np.int64),  # How many of the prefixes are the beam's own.
        ("size", np.int64),  # How many there are in all.
        ("bar", np.float64),  # The score that a new prefix must beat.
        ("margin", np.float64),  # How far below the best score the bar lies at most.
    ]
)
_HASH_FACTOR = -7046029254386353131


class Pool(NamedTuple):
    """One frame's candidates. The beam's own prefixes come first.

    Attributes:
        prefixes: With room for several beams.
        slots: A hash table from a key to its place among the beam's own prefixes.
        leaders: A min-heap of the best scores so far, as long as the beam is wide.
        state: A record of ``_STATE``.
    """

    prefixes: NDArray[Any]
    slots: NDArray[np.int32]
    leaders: NDArray[np.float64]
    state: Any


def new_pool(width: int, margin: float) -> Pool:
    slots = np.empty(4 << int(width).bit_length(), np.int32)
    state = np.array([(0, 0, -np.inf, margin)], _STATE)[0]
    return Pool(np.empty(4 * width, PREFIX), slots, np.empty(width), state)


@inner_kernel
def open_pool(pool: Pool, count: int) -> None:
    """Start a frame whose first ``count`` prefixes are in place."""
    pool.slots[:] = -1
    pool.leaders[:] = -np.inf
    pool.state.own, pool.state.size, pool.state.bar = count, count, -np.inf
    for at in range(count):
        prefix = pool.prefixes[at]
        pool.slots[_slot(pool, prefix.key)] = at
        _raise_bar(pool, max(prefix.blank, prefix.last) + prefix.language + prefix.guess)


@inner_kernel
def offer(
    pool: Pool, parent: Prefix, token: int, word: int, node: int,
    sound: float, language: float, guess: float,
) -> None:  # fmt: skip
    """Add the parent with one more token, or add to that prefix if the beam holds it."""
    key = (parent.key + ((word - NO_WORD) << 24) + token + 1) * _HASH_FACTOR
    key ^= (key >> 32) & 0xFFFFFFFF
    at = pool.slots[_slot(pool, key)]
    if at >= 0:
        pool.prefixes[at].last = log_add(pool.prefixes[at].last, sound)
        return
    if sound + language + guess <= pool.state.bar:
        return
    if pool.state.size == len(pool.prefixes):
        _drop_beaten(pool)
    new = pool.prefixes[pool.state.size]
    new.blank, new.last, new.total = -np.inf, sound, sound
    new.key, new.language, new.guess = key, language, guess
    new.step, new.token, new.word, new.node, new.is_new = parent.step, token, word, node, 1
    new.letters = (parent.letters if word == NO_WORD else 0) + (node != ROOT)
    pool.state.size += 1
    _raise_bar(pool, sound + language + guess)


@inner_kernel
def take_best(pool: Pool, beam: NDArray[Any]) -> int:
    """Fill the beam from the pool, and return how many prefixes it holds."""
    prefixes, size, bar, above = pool.prefixes, pool.state.size, pool.state.bar, 0
    for at in range(size):
        prefixes[at].total = log_add(prefixes[at].blank, prefixes[at].last)
        above += _score(prefixes[at]) >= bar
    if above > len(beam):
        pool.leaders[:] = -np.inf
        for at in range(size):
            _raise_bar(pool, _score(prefixes[at]))
        bar = pool.leaders[0]
    count, room_for_ties = 0, len(beam)
    for at in range(size):
        room_for_ties -= _score(prefixes[at]) > bar
    for at in range(size):
        score = _score(prefixes[at])
        is_tied = score == bar and bar > -np.inf and room_for_ties > 0
        if score > bar or is_tied:
            beam[count] = prefixes[at]
            count += 1
            room_for_ties -= is_tied
    return count


@inner_kernel
def add_step(trail: NDArray[Any], steps: int, prefix: Prefix) -> int:
    """Enter the prefix's last token and word in a trail of so many steps, and count them again."""
    step = trail[steps]
    step.before, step.token, step.word = prefix.step, prefix.token, prefix.word
    step.said = trail[prefix.step].said if prefix.word == NO_WORD else steps
    prefix.step, prefix.is_new = steps, 0
    return steps + 1


@inner_kernel
def _score(prefix: Prefix) -> float:
    score: float = prefix.total + prefix.language + prefix.guess
    return score


@inner_kernel
def _slot(pool: Pool, key: int) -> int:
    mask = len(pool.slots) - 1
    slot = key & mask
    while pool.slots[slot] >= 0 and pool.prefixes[pool.slots[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@inner_kernel
def _raise_bar(pool: Pool, score: float) -> None:
    heap, at = pool.leaders, 0
    if score <= heap[0]:
        return
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= score:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = score
    pool.state.bar = max(pool.state.bar, max(heap[0], score - pool.state.margin))


@inner_kernel
def _drop_beaten(pool: Pool) -> None:
    kept = pool.state.own
    for at in range(kept, pool.state.size):
        if _score(pool.prefixes[at]) >= pool.state.bar and kept < len(pool.prefixes) - 1:
            pool.prefixes[kept] = pool.prefixes[at]
            kept += 1
    pool.state.size = kept
