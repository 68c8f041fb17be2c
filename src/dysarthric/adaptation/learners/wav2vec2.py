"""Training wav2vec2 on the forward pass that decodes it: packed clips, and no padding."""

import operator
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint as recomputed

from dysarthric.adaptation.learners import perturbation
from dysarthric.adaptation.learners.ctc import CTCLearner
from dysarthric.adaptation.learners.learner import Heard, Labels, merged_state
from dysarthric.adaptation.recipe import Recipe
from dysarthric.emissions import frames_needed
from dysarthric.models import hardware, scheduling, wav2vec2_ctc
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc import transformer
from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.network import own_name
from dysarthric.models.wav2vec2_ctc.packing import Packed, Spans
from dysarthric.models.wav2vec2_ctc.tuned import use_int8
from dysarthric.signal import Floats
from dysarthric.training.seeds import numpy_generator

_SKIPPED_LAYERS = 0.1
# Attention in the last layers is nearly a hard choice. The gradient through that choice is mostly
# rounding noise, and it drowns every layer below, so it is left out.
_SHARP_LAYERS = 2
# oneDNN compiles a kernel for every shape, so a batch is filled up to a multiple of this.
_ROW_STEP = 32
# Up to here two plain products beat PyTorch's fused attention on a CPU, and need little memory.
_PLAIN_ATTENTION_FRAMES = 768
# A larger batch computes each layer again in the backward pass, instead of holding its arrays.
_HELD_FRAMES = {"cpu": 1_600, "cuda": 32_000}


class Wav2Vec2Learner(CTCLearner):
    """Base and large wav2vec2. The convolutions stay frozen, so their output can be cached."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        recipe: Recipe,
        language: str,
        device: torch.device,
        texts: Iterable[str],
    ) -> None:
        super().__init__(checkpoint, recipe, language, device, texts)
        config = checkpoint.settings("config.json")
        config["vocab_size"] = len(self.lexicon.vocabulary.tokens)
        shape = Architecture.from_config(config)
        assert shape is not None
        self.shape, self.width, self.hop = shape, shape.hidden_size, shape.hop
        self._stored = self._starting_weights()
        network = self._network = wav2vec2_ctc.build(checkpoint, shape, self._stored)
        network.requires_grad_(False)
        if self.arithmetic.int8:
            use_int8(network.feature_extractor)
        self._chosen = self.chosen_layers(len(network.layers))
        if self._chosen[0] == 0:
            self.adapt(network.feature_projection, self.method)
        by_own_name = {own_name(name): weight for name, weight in self._stored.items()}
        for index, layer in enumerate(network.layers):
            assert isinstance(layer, transformer.TransformerLayer)
            # Decoding folds a scale into the queries, which would change how fast they learn.
            for kind, part in layer.qkv_proj.named_parameters():
                part[: self.width] = by_own_name[f"layers.{index}.q_proj.{kind}"]
            is_sharp = index >= max(len(network.layers) - _SHARP_LAYERS, _SHARP_LAYERS)
            layer.attend = partial(self._attend, is_sharp=is_sharp)
            method = self.method if index in self._chosen else "none"
            self.adapt(layer, method, gained=("out_proj", "output_dense"))
        if self.has_new_vocabulary:
            self.adapt(network.lm_head, "layers")
        self.network = network.to(device)

    def can_align(self, samples: int, labels: Labels) -> bool:
        return self.shape.frames(samples) >= frames_needed(labels)

    def inputs(self, clips: Sequence[Floats]) -> list[Tensor]:
        if self.device.type == "cuda":
            return self._features(clips)
        # Each clip alone gives the same numbers whether or not its neighbours were cached.
        alone = [[clip] for clip in clips]
        run = scheduling.run_on_cores if self.arithmetic.int8 else map
        return [features for (features,) in run(self._features, alone)]

    def hear(self, inputs: Sequence[Tensor], labels: Sequence[Labels]) -> Heard:
        network, clips = self._network, len(inputs)
        features, frames = torch.cat(list(inputs)), np.array([len(each) for each in inputs])
        augments = network.training and self.recipe.augment
        rng = numpy_generator()
        if augments:
            least = np.array([frames_needed(own) for own in labels])
            features, frames = perturbation.stretched(features, frames, least, rng)
        if self.device.type == "cpu" and (filler := -len(features) % _ROW_STEP):
            features, frames = (
                functional.pad(features, (0, 0, 0, filler)),
                np.append(frames, filler),
            )
        spans, lengths = Spans.of(frames, self.device), frames.tolist()

        hidden = network.feature_projection(features)
        if augments:
            hidden = perturbation.masked(hidden, frames, rng)
        hidden = adapted = network.add_positions(hidden, spans)
        is_large = network.training and len(hidden) > _HELD_FRAMES[self.device.type]
        run_layer = partial(recomputed, use_reentrant=False) if is_large else operator.call
        for index, layer in enumerate(network.layers):
            is_skipped = augments and index != self._chosen[0] and rng.random() < _SKIPPED_LAYERS
            if not is_skipped:
                hidden = run_layer(layer, hidden, spans)
            adapted = hidden if index <= self._chosen[-1] else adapted
        summaries = torch.stack([clip.mean(0) for clip in adapted.split(lengths)[:clips]])
        return self.scored(network.classify(hidden).split(lengths)[:clips], labels, summaries)

    def weights(self) -> dict[str, Tensor]:
        trained = {
            name: tensor
            for name, tensor in merged_state(self._network).items()
            if name.startswith(("feature_projection.", "layers.", "lm_head."))
        }
        for name in [name for name in trained if ".qkv_proj." in name]:
            for letter, part in zip("qkv", trained.pop(name).chunk(3), strict=True):
                trained[name.replace("qkv", letter)] = part.clone()
        return {name: trained.get(own_name(name), stored) for name, stored in self._stored.items()}

    def _starting_weights(self) -> dict[str, Tensor]:
        weights = self.checkpoint.weights()
        if not self.has_new_vocabulary:
            return weights
        # Pre-training's own parts go, and a bare encoder's names get the prefix of a CTC model's.
        prefix = "wav2vec2."
        encoder = {name: w for name, w in weights.items() if name.startswith(prefix)}
        encoder = encoder or {prefix + name: w for name, w in weights.items()}
        return encoder | self.new_output_layer(self.width)

    def _features(self, clips: Sequence[Floats]) -> list[Tensor]:
        dtype, is_gpu = self.arithmetic.dtype, self.device.type == "cuda"
        in_half = is_gpu and dtype != torch.float32
        with torch.no_grad(), torch.autocast(self.device.type, dtype, enabled=in_half):
            batch = Packed.of(clips, self.shape, self.device)
            features = self._network.features(batch).to(dtype)
        return [clip.clone() for clip in features.split(batch.spans.frames.tolist())]

    def _attend(self, projected: Tensor, spans: Spans, *, is_sharp: bool) -> Tensor:
        scale = self.shape.query_scale
        if projected.dtype != torch.float32 and hardware.gpu_has_flash_attention(self.device):
            if is_sharp:
                projected = torch.cat([projected[:, :2].detach(), projected[:, 2:]], dim=1)
            return transformer.attend_flash(projected, spans, scale)

        def kernel(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            if is_sharp:
                queries, keys = queries.detach(), keys.detach()
            if queries.is_cuda or queries.shape[-2] > _PLAIN_ATTENTION_FRAMES:
                return functional.scaled_dot_product_attention(queries, keys, values, scale=scale)
            scores = (queries * scale).contiguous() @ keys.contiguous().mT
            return scores.softmax(-1) @ values.contiguous()

        return transformer.attend_by_length(projected, spans, kernel)
