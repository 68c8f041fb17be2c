"""Every weighted spelling of a set of phrases, and exact CTC sums over them.

Arrays over time hold probabilities, not logarithms, and have the shape (tokens, frames). Row 0 is
the blank. Two of them describe the join between phrases:

- ``ending[k, t]``: the phrases so far fill the frames up to ``t``, which holds their last token,
  ``k``.
- ``opening[k, t]``: they and any blanks fill the frames before ``t``, so that a new token ``k``
  may start there. It depends on ``k`` because two equal tokens in a row would merge.

With time and the lattice both reversed, the same functions sum over what is still to be said.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import inner_kernel, kernel
from dysarthric.decoding.lexicon import Spelling

Masses: TypeAlias = NDArray[np.float64]
Way: TypeAlias = Sequence[Mapping[Spelling, float]]
"""One way to write a word: steps, each a weighted choice of token sequences."""

# Smaller numbers become 0, since arithmetic on subnormal ones is a hundred times slower.
_TINY = 1e-290
_START = -1


class Lattice(NamedTuple):
    """Nodes that each write one token, in spoken order, phrase after phrase.

    Attributes:
        tokens: Each node's.
        first: The weight with which a phrase may start at each node.
        last: The weight with which it may end there.
        phrases: Phrase ``p`` has the nodes ``phrases[p]`` to ``phrases[p + 1]``.
        bounds: The edges into node ``n`` are ``bounds[n]`` to ``bounds[n + 1]``.
        sources: Where each edge comes from.
        weights: Each edge's.
    """

    tokens: NDArray[np.int64]
    first: Masses
    last: Masses
    phrases: NDArray[np.int64]
    bounds: NDArray[np.int64]
    sources: NDArray[np.int64]
    weights: Masses


def word_lattice(ways: Iterable[Way]) -> Lattice:
    """The lattice of one word. The weights of its ways add up."""
    tokens: list[int] = []
    edges: list[tuple[int, int, float]] = []
    ends: list[tuple[int, float]] = []
    for way in ways:
        before = [(_START, 1.0)]
        for step in way:
            reached: dict[Spelling, list[tuple[int, float]]] = {(): before}
            for spelling in step:
                for length in range(1, len(spelling) + 1):
                    if spelling[:length] not in reached:
                        edges += [(n, len(tokens), w) for n, w in reached[spelling[: length - 1]]]
                        reached[spelling[:length]] = [(len(tokens), 1.0)]
                        tokens.append(spelling[length - 1])
            before = [(n, w * weight) for each, weight in step.items() for n, w in reached[each]]
        ends += [end for end in before if end[0] != _START]
    sources, targets, weights = map(np.array, zip(*edges, strict=True))
    starts = sources == _START
    first = np.bincount(targets[starts], weights[starts], len(tokens))
    last = np.bincount([node for node, _ in ends], [weight for _, weight in ends], len(tokens))
    inner = (sources[~starts], targets[~starts], weights[~starts])
    return _sorted(np.array(tokens), first, last, np.array([0, len(tokens)]), *inner)


def phrase_lattice(phrases: Iterable[str], word: Callable[[str], Lattice]) -> Lattice:
    """The lattice of these phrases, from those of their words."""
    tokens, first, last, edges, starts = [], [], [], [], [0]
    size = 0
    for phrase in phrases:
        words = list(map(word, phrase.split()))
        for at, each in enumerate(words):
            if at:
                before = words[at - 1].last
                joins = np.outer(before, each.first)
                sources, targets = joins.nonzero()
                edges.append((sources + size - len(before), targets + size, joins[joins > 0]))
            edges.append((each.sources + size, _targets(each) + size, each.weights))
            tokens.append(each.tokens)
            first.append(each.first * (at == 0))
            last.append(each.last * (at == len(words) - 1))
            size += len(each.tokens)
        starts.append(size)
    nodes = (np.concatenate(tokens), np.concatenate(first), np.concatenate(last))
    return _sorted(*nodes, np.array(starts), *map(np.concatenate, zip(*edges, strict=True)))


def backwards(lattice: Lattice) -> Lattice:
    """The lattice of the same spellings from right to left."""
    top = len(lattice.tokens) - 1
    nodes = (lattice.tokens[::-1].copy(), lattice.last[::-1].copy(), lattice.first[::-1].copy())
    edges = (top - _targets(lattice), top - lattice.sources, lattice.weights)
    return _sorted(*nodes, top + 1 - lattice.phrases[::-1], *edges)


def _targets(lattice: Lattice) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(lattice.tokens)), lattice.bounds[1:] - lattice.bounds[:-1])


def _sorted(
    tokens: NDArray[np.int64],
    first: Masses | NDArray[np.int64],
    last: Masses | NDArray[np.int64],
    phrases: NDArray[np.int64],
    sources: NDArray[np.int64],
    targets: NDArray[np.int64],
    weights: Masses,
) -> Lattice:
    order = targets.argsort(kind="stable")
    bounds = targets[order].searchsorted(np.arange(len(tokens) + 1))
    ends = (np.asarray(first, np.float64), np.asarray(last, np.float64))
    return Lattice(tokens, *ends, phrases, bounds, sources[order], weights[order])


def silence(frames: Masses) -> Masses:
    """The opening before anything has been said."""
    return np.tile(np.cumprod(np.append(1.0, frames[0]))[:-1], (len(frames), 1))


def extend(frames: Masses, lattice: Lattice, start: int, stop: int, opening: Masses) -> Masses:
    """The opening after any one of the phrases from ``start`` to ``stop``."""
    ending, after = np.zeros(frames.shape), np.zeros(frames.shape)
    phrases = lattice.phrases[start : stop + 1]
    _endings(frames, lattice, phrases, opening, _room(frames, phrases), ending)
    _opening_after(ending, frames[0], after)
    return after


def masses(frames: Masses, lattice: Lattice, opening: Masses, closing: Masses) -> Masses:
    """Each phrase's probability between an opening and a reversed one, shape (phrases,)."""
    result = np.zeros(len(lattice.phrases) - 1)
    _masses(frames, lattice, opening, closing, _room(frames, lattice.phrases), result)
    return result


def any_text(frames: Masses, token_weight: float) -> float:
    """The log of the summed probability of all texts, each weighted by so much a token."""
    return _any_text(frames, token_weight, np.zeros(len(frames)))


def _room(frames: Masses, phrases: NDArray[np.int64]) -> Masses:
    return np.zeros((3, (phrases[1:] - phrases[:-1]).max(), frames.shape[1] + 1))


@kernel
def _endings(
    frames: Masses, lattice: Lattice, phrases: NDArray[np.int64], opening: Masses, room: Masses,
    ending: Masses,
) -> None:  # fmt: skip
    for phrase in range(len(phrases) - 1):
        base, stop = phrases[phrase], phrases[phrase + 1]
        _walk(frames, lattice, base, stop, opening, room)
        for node in range(base, stop):
            if lattice.last[node]:
                _add(ending[lattice.tokens[node]], room[0, node - base, 1:], lattice.last[node])


@kernel
def _opening_after(ending: Masses, blanks: Masses, after: Masses) -> None:
    blank = 0.0
    for time in range(1, len(blanks)):
        # Summing from both sides leaves a token out without a subtraction, which would round.
        below = above = 0.0
        for token in range(len(ending)):
            after[token, time] += blank + below
            after[-1 - token, time] += above
            below += ending[token, time - 1]
            above += ending[-1 - token, time - 1]
        blank = (blank + below) * blanks[time]


@kernel
def _masses(
    frames: Masses, lattice: Lattice, opening: Masses, closing: Masses, room: Masses, result: Masses
) -> None:
    for phrase in range(len(result)):
        base, stop = lattice.phrases[phrase], lattice.phrases[phrase + 1]
        _walk(frames, lattice, base, stop, opening, room)
        for node in range(base, stop):
            if lattice.last[node]:
                held, after = room[0, node - base], closing[lattice.tokens[node]]
                total = 0.0
                for time in range(len(after)):
                    total += held[time + 1] * after[len(after) - 1 - time]
                result[phrase] += lattice.last[node] * total


@kernel
def _any_text(frames: Masses, token_weight: float, held: Masses) -> float:
    log_total = 0.0
    for time in range(frames.shape[1]):
        total = frames[0, time]
        for token in range(1, len(frames)):
            held[token] = (held[token] + token_weight * (1 - held[token])) * frames[token, time]
            total += held[token]
        for token in range(1, len(frames)):
            held[token] /= total
        log_total += math.log(total)
    return log_total


@inner_kernel
def _add(total: Masses, values: Masses, weight: float) -> None:
    for time in range(len(total)):
        total[time] += weight * values[time]


@inner_kernel
def _walk(
    frames: Masses, lattice: Lattice, base: int, stop: int, opening: Masses, room: Masses
) -> None:
    """Walk the phrase whose nodes are ``base`` to ``stop``.

    ``room[:, node, t]`` gets the mass after ``t`` frames on the token, its blank, and both.
    """
    blanks = frames[0]
    for node in range(base, stop):
        token, at = lattice.tokens[node], node - base
        # What arrives at each frame is gathered in the row that the node's sums then replace.
        arriving = room[2, at, 1:]
        arriving[:] = 0
        if lattice.first[node]:
            _add(arriving, opening[token], lattice.first[node])
        for edge in range(lattice.bounds[node], lattice.bounds[node + 1]):
            source = lattice.sources[edge]
            # Two equal tokens in a row would merge, so a blank must part them.
            layer = 1 if lattice.tokens[source] == token else 2
            _add(arriving, room[layer, source - base], lattice.weights[edge])
        emitted = frames[token]
        held = rested = 0.0
        for time in range(len(arriving)):
            held, rested = (held + arriving[time]) * emitted[time], (held + rested) * blanks[time]
            if held + rested < _TINY:
                held = rested = 0.0
            room[0, at, time + 1], room[1, at, time + 1] = held, rested
            room[2, at, time + 1] = held + rested
