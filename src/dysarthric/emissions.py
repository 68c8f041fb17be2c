"""What every CTC model gives and every decoder takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dysarthric.signal import Floats


@dataclass(frozen=True)
class Vocabulary:
    """What each output of a CTC model writes.

    Attributes:
        tokens: The text of each output. A leading space starts a new word, so the word
            delimiter is ``" "``. The blank and markers such as ``<unk>`` are empty.
        blank: The index of the CTC blank.
    """

    tokens: tuple[str, ...]
    blank: int

    @cached_property
    def is_phonetic(self) -> bool:
        """Whether every token stands alone, as phonemes do, so that words need a lexicon."""
        return all(token.startswith(" ") for token in self.tokens if token)


@dataclass(frozen=True, eq=False)
class Emissions:
    """A CTC model's output for one recording.

    Attributes:
        log_probs: Natural-log probabilities, shape (frames, tokens).
        vocabulary: What the tokens mean.
        times: When each frame starts in the original audio, in seconds, shape (frames,).
            They jump where a pause was trimmed.
        frame_seconds: How long one frame lasts.
    """

    log_probs: Floats
    vocabulary: Vocabulary
    times: NDArray[np.float64]
    frame_seconds: float

    def __len__(self) -> int:
        return len(self.log_probs)

    def __getitem__(self, frames: slice) -> "Emissions":
        return replace(self, log_probs=self.log_probs[frames], times=self.times[frames])

    def seconds(self, first: int, last: int) -> tuple[float, float]:
        """When the first frame starts and the last one ends, to the millisecond."""
        end = float(self.times[last]) + self.frame_seconds
        return round(float(self.times[first]), 3), round(end, 3)


def frames_needed(labels: Sequence[int]) -> int:
    """One for each label, and a blank between two that are the same."""
    return len(labels) + sum(a == b for a, b in pairwise(labels))
