"""How far the language model is trusted, which depends on how clear the speech is."""

from typing import NamedTuple

import numpy as np

from dysarthric.signal import Floats


class Weights(NamedTuple):
    """What is added to a text's CTC log-probability.

    Attributes:
        language: Multiplies its natural-log probability under the language model.
        word: Added for each word.
        blank: Added for each frame in which nothing is written.
    """

    language: float
    word: float
    blank: float


CLEAR = Weights(language=0.5, word=-0.5, blank=-1.0)
UNCLEAR = Weights(language=1.1, word=-3.0, blank=-0.5)
# A model that was trained on unclear speech shares out its doubt, and would lose words above.
UNCLEAR_ADAPTED = Weights(language=0.9, word=-2.5, blank=-0.9)

# The doubt, from 0 to 1, at or below which speech is clear, and at or above which it is unclear.
_DOUBTS = (0.03, 0.12)
# A few letters say little, so they are averaged with this many frames of this doubt.
_PRIOR_FRAMES, _PRIOR_DOUBT = 2, 0.1


def doubt(log_probs: Floats, blank: int) -> float:
    """The probability that the model leaves to other tokens when it writes one, on average."""
    written = log_probs.max(axis=1)[log_probs.argmax(axis=1) != blank]
    total = float(np.sum(1 - np.exp(written))) + _PRIOR_FRAMES * _PRIOR_DOUBT
    return total / (len(written) + _PRIOR_FRAMES)


def weights_for(log_probs: Floats, blank: int, unclear: Weights = UNCLEAR) -> Weights:
    """Weights between ``CLEAR`` and ``unclear`` for log-probabilities (frames, tokens).

    A weight that repairs dysarthric speech would overrule rare words in typical speech.
    """
    measured = doubt(log_probs, blank)
    ends = zip(CLEAR, unclear, strict=True)
    return Weights(*(float(np.interp(measured, _DOUBTS, pair)) for pair in ends))
