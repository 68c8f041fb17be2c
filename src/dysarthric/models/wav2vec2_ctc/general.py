"""Any other CTC architecture, run by transformers itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import transformers

from dysarthric.emissions import Vocabulary
from dysarthric.models import hardware, pretrained
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.signal import Floats

# A whole number of frames at every usual frame rate: 10, 20, 40, 80 and 160 ms.
_PROBE_SECONDS = 0.96
_SHORTEST_SECONDS = 0.05


class Framing(NamedTuple):
    """How a network divides audio into frames.

    Attributes:
        hop: Samples a frame.
        shortest: The fewest samples that it takes.
        lost: Frames that the edges of a clip cost.
    """

    hop: int
    shortest: int
    lost: int

    @classmethod
    def measure(cls, count_frames: Callable[[Floats], int], sample_rate: int) -> Self:
        """From the network's output for two lengths of silence."""
        probe = round(_PROBE_SECONDS * sample_rate)
        short, long = (count_frames(np.zeros(n * probe, np.float32)) for n in (1, 2))
        hop = round(probe / (long - short))
        return cls(hop, max(2 * hop, round(_SHORTEST_SECONDS * sample_rate)), long - 2 * short)

    def frames(self, samples: int) -> int:
        """How many a clip is sure to give. It may give one more."""
        return samples // self.hop - self.lost if samples >= self.shortest else 0


class GeneralModel:
    """A ``CTCModel`` for HuBERT, WavLM, MMS and the rest.

    It runs in float32, one clip at a time, because padding changes many of these models' output.
    ``output_layer`` holds weights to use in place of the checkpoint's own, which it may lack.
    """

    precision: hardware.Precision = "float32"

    def __init__(
        self,
        checkpoint: Checkpoint,
        vocabulary: Vocabulary,
        device: torch.device,
        output_layer: Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        self.vocabulary, self.device = vocabulary, device
        self._extract = pretrained.load_extractor(checkpoint)
        weights = {**checkpoint.weights(), **(output_layer or {})}
        size: dict[str, Any] = {"vocab_size": len(vocabulary.tokens)} if output_layer else {}
        self._network = pretrained.load_network(
            checkpoint, transformers.MODEL_FOR_CTC_MAPPING, weights, **size
        ).to(device)
        self.sample_rate = int(self._extract.sampling_rate)
        framing = Framing.measure(lambda clip: len(self._run(clip)), self.sample_rate)
        self.hop, self.shortest = framing.hop, framing.shortest

    def log_probs(self, clips: Sequence[Floats]) -> Iterator[tuple[int, Floats]]:
        """For clips of shape (samples,), yield each index with its (frames, tokens)."""
        return enumerate(map(self._run, clips))

    def encode(self, clips: Sequence[Floats], depth: float) -> Iterator[tuple[int, Floats, Floats]]:
        """As ``log_probs``, and the output (frames, width) of the layer at this share of all."""
        for index, clip in enumerate(clips):
            output = self._output(clip, output_hidden_states=True)
            log_probs, layers = _log_probs(output), output.hidden_states
            hidden = layers[round(depth * (len(layers) - 1))][0].cpu().numpy()
            # Some models lower the frame rate after their transformer.
            yield (
                index,
                log_probs,
                hidden[np.arange(len(log_probs)) * len(hidden) // len(log_probs)],
            )

    def _run(self, clip: Floats) -> Floats:
        return _log_probs(self._output(clip))

    def _output(self, clip: Floats, **options: bool) -> Any:
        inputs = self._extract(clip, sampling_rate=self.sample_rate, return_tensors="pt")
        with torch.inference_mode():
            return self._network(**inputs.to(self.device), **options)


def _log_probs(output: Any) -> Floats:
    result: Floats = output.logits[0].log_softmax(-1).cpu().numpy()
    return result
