"""What a recogniser needs from any CTC acoustic model."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import torch

from dysarthric.emissions import Vocabulary
from dysarthric.models.hardware import Precision
from dysarthric.signal import Floats


class CTCModel(Protocol):
    """Samples to log-probabilities.

    Attributes:
        vocabulary: What the outputs mean.
        sample_rate: Of the input, in Hz.
        hop: Samples from one output frame to the next.
        shortest: The fewest samples that give a frame.
        device: Where it runs.
        precision: The number format of its matrix products.
    """

    vocabulary: Vocabulary
    sample_rate: int
    hop: int
    shortest: int
    device: torch.device
    precision: Precision

    def log_probs(self, clips: Sequence[Floats]) -> Iterator[tuple[int, Floats]]:
        """For clips (samples,), yield each index with its (frames, tokens), in any order."""
        ...


class EncodingModel(CTCModel, Protocol):
    """A ``CTCModel`` that also shows what its transformer hears."""

    def encode(self, clips: Sequence[Floats], depth: float) -> Iterator[tuple[int, Floats, Floats]]:
        """As ``log_probs``, and the output (frames, width) of the layer at this share of all."""
        ...
