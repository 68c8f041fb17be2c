"""Running wav2vec2 on packed batches, in the number format that suits the device."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from dysarthric.emissions import Vocabulary
from dysarthric.models import hardware, scheduling
from dysarthric.models.wav2vec2_ctc.feature_encoder import ConvLayer, TimeConv
from dysarthric.models.wav2vec2_ctc.network import Wav2Vec2
from dysarthric.models.wav2vec2_ctc.packing import Packed
from dysarthric.models.wav2vec2_ctc.transformer import (
    TransformerLayer,
    attend_by_length,
    attend_flash,
)
from dysarthric.signal import Floats

_BATCH_FRAMES = {"cpu": 512, "cuda": 32_768}


class TunedModel:
    """A ``CTCModel`` for base and large wav2vec2.

    Args:
        network: In float32. It is converted in place.
        vocabulary: What its outputs mean.
        sample_rate: Of its input, in Hz.
        device: Where to run.
        exact: Run in float32, one clip at a time, instead of as fast as the device can.
    """

    def __init__(
        self,
        network: Wav2Vec2,
        vocabulary: Vocabulary,
        sample_rate: int,
        device: torch.device,
        *,
        exact: bool,
    ) -> None:
        self.vocabulary, self.sample_rate, self.device = vocabulary, sample_rate, device
        self.hop, self.shortest = network.shape.hop, network.shape.span
        self.precision: hardware.Precision = (
            "float32" if exact else hardware.fastest_precision(device)
        )
        self._exact = exact
        self._network = network.requires_grad_(False).to(device)
        if self.precision == "int8":
            use_int8(network)
        elif self.precision == "float16":
            network.half()
            if hardware.gpu_has_flash_attention(device):
                for layer in network.layers:
                    assert isinstance(layer, TransformerLayer)
                    layer.attend = attend_flash

    def log_probs(self, clips: Sequence[Floats]) -> Iterator[tuple[int, Floats]]:
        """For clips of shape (samples,), yield each index with its (frames, tokens)."""
        return self._run(clips, None)

    def encode(self, clips: Sequence[Floats], depth: float) -> Iterator[tuple[int, Floats, Floats]]:
        """As ``log_probs``, and the output (frames, width) of the layer at this share of all."""
        tokens = self._network.shape.vocab_size
        for index, both in self._run(clips, depth):
            yield index, both[:, :tokens].copy(), both[:, tokens:]

    def _run(self, clips: Sequence[Floats], depth: float | None) -> Iterator[tuple[int, Floats]]:
        frames = [self._network.shape.frames(len(clip)) for clip in clips]
        groups = scheduling.batches(frames, 0 if self._exact else _BATCH_FRAMES[self.device.type])

        def forward(group: scheduling.Batch) -> Tensor:
            return self._forward([clips[index] for index in group], depth)

        if self.device.type == "cuda":
            results = scheduling.run_on_gpu(forward, groups)
        else:
            # Float32 sums change with the number of threads, so an exact run never varies it.
            results = (
                map(forward, groups) if self._exact else scheduling.run_on_cores(forward, groups)
            )
        for group, result in zip(groups, results, strict=True):
            ends = np.cumsum([frames[index] for index in group])
            yield from zip(group, np.split(result.numpy(), ends[:-1]), strict=True)

    def _forward(self, clips: Sequence[Floats], depth: float | None) -> Tensor:
        with torch.inference_mode():
            batch = Packed.of(clips, self._network.shape, self.device)
            log_probs, hidden = self._network.encode(batch, depth or 1.0)
            return log_probs if depth is None else torch.cat([log_probs, hidden.float()], dim=1)


def use_int8(network: nn.Module) -> None:
    """Replace every wide layer but the output, and fold in the GELUs that directly follow one.

    Args:
        network: A ``Wav2Vec2``, or a part of one.
    """
    from dysarthric.models.cpu import attention, int8

    def replace(parent: nn.Module, name: str, *, gelu: bool = False) -> None:
        layer = parent.get_submodule(name)
        assert isinstance(layer, nn.Linear | TimeConv)
        if int8.fits(layer.weight):
            stride = layer.stride if isinstance(layer, TimeConv) else 1
            setattr(
                parent, name, int8.Int8Linear(layer.weight, layer.bias, stride=stride, gelu=gelu)
            )
            if gelu:
                parent.activation = nn.Identity()

    for module in list(network.modules()):
        if isinstance(module, Wav2Vec2):
            replace(module.feature_projection, "projection")
        elif isinstance(module, ConvLayer):
            replace(module, "conv", gelu=isinstance(module.layer_norm, nn.Identity))
        elif isinstance(module, TransformerLayer):
            for name in ("qkv_proj", "out_proj", "intermediate_dense", "output_dense"):
                replace(module, name, gelu=name == "intermediate_dense")
            if hardware.cpu_has_bfloat16():
                module.attend = partial(attend_by_length, kernel=attention.attend)
    # The few small weights that remain would keep the whole checkpoint mapped in memory.
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()
