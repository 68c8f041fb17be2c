"""Finding when each word of a known text was said."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import kernel
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.text_graph import TextGraph, text_graph, with_gaps
from dysarthric.emissions import Emissions
from dysarthric.signal import Floats
from dysarthric.transcript import Word


def timed_words(
    emissions: Emissions, lexicon: Lexicon, words: Sequence[str], confidences: Sequence[float]
) -> tuple[Word, ...]:
    """Time the words by their likeliest CTC path. Memory grows with frames times letters.

    If the model cannot write them in these frames, they share the frames equally.
    """
    frames = with_gaps(lexicon.frames(emissions), lexicon)
    spans = _best_spans(frames, text_graph(lexicon, words), len(words))
    return tuple(
        Word(word, *emissions.seconds(first, last), float(confidence))
        for word, (first, last), confidence in zip(words, spans, confidences, strict=True)
    )


def _best_spans(frames: Floats, graph: TextGraph, count: int) -> list[tuple[int, int]]:
    """Each word's first and last frame."""
    came_from = np.zeros((len(frames), len(graph.labels)), np.int32)
    scores = np.full((2, len(graph.labels)), -np.inf)
    scores[0, 0] = 0
    _viterbi(frames, graph.labels, graph.sources, graph.bounds, scores, came_from)
    finals = scores[len(frames) % 2, graph.finals]
    if finals.max(initial=-np.inf) == -np.inf:
        cuts = [word * len(frames) // count for word in range(count)] + [len(frames)]
        return [(start, max(start, stop - 1)) for start, stop in pairwise(cuts)]
    state, words = graph.finals.item(finals.argmax()), graph.words.tolist()
    firsts: dict[int, int] = {}
    lasts: dict[int, int] = {}
    for time in reversed(range(len(frames))):
        firsts[words[state]] = time
        lasts.setdefault(words[state], time)
        state = came_from.item(time, state)
    return [(firsts[word], lasts[word]) for word in range(count)]


@kernel
def _viterbi(
    frames: Floats, labels: NDArray[np.int32], sources: NDArray[np.int32],
    bounds: NDArray[np.int32], scores: NDArray[np.float64], came_from: NDArray[np.int32],
) -> None:  # fmt: skip
    """Find each state's best source in each frame. ``scores[t % 2]`` holds after ``t`` frames."""
    for time in range(len(frames)):
        before = time & 1
        for state in range(len(labels)):
            best = -np.inf
            for edge in range(bounds[state], bounds[state + 1]):
                if scores[before, sources[edge]] > best:
                    best, came_from[time, state] = scores[before, sources[edge]], sources[edge]
            scores[1 - before, state] = best + frames[time, labels[state]]
