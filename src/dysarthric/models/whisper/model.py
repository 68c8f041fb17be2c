"""A Whisper checkpoint, ready to run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

import torch
from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.models import hardware, scheduling
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.checkpoint.peft_adapter import WHISPER_INPUT, WHISPER_OUTPUT
from dysarthric.models.whisper import spectrogram
from dysarthric.models.whisper.decoder import Decoder, Hearing
from dysarthric.models.whisper.encoder import STRIDE, Encoder
from dysarthric.models.whisper.layers import Parts
from dysarthric.models.whisper.tokens import Alphabet
from dysarthric.signal import Floats

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Whisper:
    """Whisper of any size.

    Args:
        checkpoint: Saved by transformers.
        device: Where to run.
        precision: The number format of its matrix products.
        language: Whisper's code for the language spoken.

    Attributes:
        sample_rate: Of the input, in Hz.
        hop: Samples from one frame of the encoder to the next.
        window: The most samples that it hears at once.
    """

    sample_rate = spectrogram.SAMPLE_RATE
    hop = spectrogram.HOP * STRIDE

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        precision: hardware.Precision,
        language: str,
    ) -> None:
        self.checkpoint, self.device, self.precision = checkpoint, device, precision
        config = checkpoint.settings("config.json")
        _check_config(checkpoint.name, config)
        self.alphabet = Alphabet(checkpoint, language)
        try:
            weights = _resolve_embeddings(checkpoint.weights(), config)
            depth, heads = config["decoder_layers"], config["decoder_attention_heads"]
            named = checkpoint.settings("generation_config.json").get("alignment_heads") or ()
            # Distilled models often still name heads in their teacher's layers.
            timing_heads = [(layer, head) for layer, head in named if layer < depth]
            self.encoder = Encoder(
                Parts(weights, config["encoder_attention_heads"], device, precision),
                config["encoder_layers"],
            )
            self.decoder = Decoder(
                Parts(weights, heads, device, precision),
                depth,
                timing_heads or product(range(depth // 2, depth), range(heads)),
            )
        except KeyError as error:
            raise FileError(checkpoint.name, f"its files lack {error.args[0]}") from error
        self.window = self.encoder.frames * self.hop

    def hear(self, samples: Floats) -> Hearing:
        """Encode audio of shape (samples,), with at most ``window`` samples."""
        return Hearing(self.decoder, self.alphabet, self.encoder(samples))

    def each(self, work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Iterator[_Result]:
        """Do jobs that use the model, in order. In int8 each core takes whole jobs."""
        work = torch.inference_mode()(work)
        # Float32 sums change with the number of threads, so such a run never varies it.
        return scheduling.run_on_cores(work, jobs) if self.precision == "int8" else map(work, jobs)


def _check_config(name: str, config: Mapping[str, Any]) -> None:
    architecture = (config.get("architectures") or ["WhisperModel"])[0]
    if architecture in ("WhisperForAudioClassification", "WhisperForCausalLM"):
        raise FileError(name, f"not a speech recogniser, but a {architecture}")
    if (activation := config.get("activation_function", "gelu")) != "gelu":
        raise FileError(name, f"activation_function={activation!r} is not supported; expected gelu")


def _resolve_embeddings(
    stored: Mapping[str, Tensor], config: Mapping[str, Any]
) -> dict[str, Tensor]:
    """The weights without their ``model.`` prefix. A tied output layer is the input's tensor.

    As in transformers, two stored matrices that differ stay untied whatever ``config`` says.
    """
    weights = {name.removeprefix("model."): tensor for name, tensor in stored.items()}
    input_name = WHISPER_INPUT.removeprefix("model.")
    if config.get("tie_word_embeddings", True):
        if input_name not in weights:
            weights[input_name] = weights[WHISPER_OUTPUT]
        if WHISPER_OUTPUT not in weights or weights[WHISPER_OUTPUT].equal(weights[input_name]):
            weights[WHISPER_OUTPUT] = weights[input_name]
    return weights
