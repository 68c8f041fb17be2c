"""The exact CTC probability of given texts."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import kernel, log_add
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.text_graph import TextGraph, text_graph, with_gaps
from dysarthric.signal import Floats


def log_likelihoods(
    log_probs: Floats, lexicon: Lexicon, texts: Iterable[str]
) -> NDArray[np.float64]:
    """The natural-log probability of each text, summed over every path that writes it.

    Args:
        log_probs: Shape (frames, tokens), from ``Lexicon.frames``.
        lexicon: Spells the words.
        texts: Normalised. One that cannot be spelled, or does not fit the frames, gets ``-inf``.
    """
    frames = with_gaps(log_probs, lexicon)
    graphs = (text_graph(lexicon, text.split()) for text in texts)
    return np.array([_forward(frames, each, *np.empty((2, len(each.labels)))) for each in graphs])


@kernel
def _forward(
    frames: Floats, graph: TextGraph, before: NDArray[np.float64], after: NDArray[np.float64]
) -> float:
    """The sum over every path. ``before`` and ``after`` are room for a score for each state."""
    labels, _, sources, bounds, finals = graph
    before[:] = -np.inf
    before[0] = 0
    for frame in frames:
        for state in range(len(labels)):
            total = -np.inf
            for edge in range(bounds[state], bounds[state + 1]):
                total = log_add(total, before[sources[edge]])
            after[state] = total + frame[labels[state]]
        before, after = after, before
    total = -np.inf
    for state in finals:
        total = log_add(total, before[state])
    return total
