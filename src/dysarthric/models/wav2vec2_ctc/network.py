"""The wav2vec2 forward pass over packed clips, built from transformers' weights."""

import re
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.feature_encoder import FeatureEncoder
from dysarthric.models.wav2vec2_ctc.packing import Packed, Spans
from dysarthric.models.wav2vec2_ctc.positions import PositionalConv
from dysarthric.models.wav2vec2_ctc.transformer import TransformerLayer

# The levels of transformers' module tree that have no counterpart here.
_WRAPPERS = re.compile(r"\b(wav2vec2|encoder|attention|feed_forward)\.")
# How much is computed at once. A CPU wants its arrays in the cache; a GPU wants few launches.
_CONV_FRAMES = {"cpu": 32, "cuda": 2_048}
_POSITION_WINDOWS = {"cpu": 3, "cuda": 64}


class Wav2Vec2(nn.Module):
    """wav2vec2 with a CTC output layer, in its base or its large form."""

    def __init__(self, shape: Architecture, standardize: bool) -> None:
        super().__init__()
        self.shape = shape
        self.feature_extractor = FeatureEncoder(shape, standardize)
        self.feature_projection = nn.Sequential()
        self.feature_projection.layer_norm = nn.LayerNorm(shape.conv_dim[-1], shape.layer_norm_eps)
        self.feature_projection.projection = nn.Linear(shape.conv_dim[-1], shape.hidden_size)
        self.pos_conv_embed = PositionalConv(shape)
        self.layer_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.layers = nn.ModuleList(TransformerLayer(shape) for _ in range(shape.num_hidden_layers))
        self.lm_head = nn.Linear(shape.hidden_size, shape.vocab_size)

    @classmethod
    def from_weights(
        cls, shape: Architecture, weights: Mapping[str, Tensor], *, standardize: bool
    ) -> Self:
        """Build the network in float32 from a ``Wav2Vec2ForCTC`` state dict.

        Raises:
            KeyError: A weight is missing.
        """
        with torch.device("meta"):
            network = cls(shape, standardize)
        state = {own_name(name): weight.float() for name, weight in weights.items()}
        for index in range(len(shape.conv_dim)):
            name = f"feature_extractor.conv_layers.{index}.conv.weight"
            state[name] = state[name].mT.contiguous()
        for index in range(shape.num_hidden_layers):
            for kind in ("weight", "bias"):
                query, key, value = (state[f"layers.{index}.{p}_proj.{kind}"] for p in "qkv")
                merged = torch.cat([query * shape.query_scale, key, value])
                state[f"layers.{index}.qkv_proj.{kind}"] = merged
        state["pos_conv_embed.bias"] = state["pos_conv_embed.conv.bias"]
        state["pos_conv_embed.spectrum"] = network.pos_conv_embed.spectrum_of(_positional(state))
        network.load_state_dict({name: state[name] for name in network.state_dict()}, assign=True)
        return network.eval()

    def forward(self, batch: Packed) -> Tensor:
        """Float32 log-probabilities of shape (frames, tokens), the clips one after another."""
        return self.encode(batch, 1.0)[0]

    def encode(self, batch: Packed, depth: float) -> tuple[Tensor, Tensor]:
        """Those, and the output (frames, width) of the layer at this share of all the layers."""
        hidden = self.add_positions(self.feature_projection(self.features(batch)), batch.spans)
        tapped = hidden
        for number, layer in enumerate(self.layers, start=1):
            hidden = layer(hidden, batch.spans)
            if number == round(depth * len(self.layers)):
                tapped = hidden
        return self.classify(hidden), tapped

    def features(self, batch: Packed) -> Tensor:
        """The convolutions' output, shape (frames, channels)."""
        features: Tensor = self.feature_extractor(batch, _CONV_FRAMES[batch.samples.device.type])
        return features

    def add_positions(self, hidden: Tensor, spans: Spans) -> Tensor:
        """From projected features (frames, width) to the first layer's input."""
        block = _POSITION_WINDOWS[hidden.device.type]
        positions: Tensor = self.pos_conv_embed(hidden, spans.frames, block)
        hidden = hidden + positions
        if not self.shape.do_stable_layer_norm:
            hidden = self.layer_norm(hidden)
        return hidden

    def classify(self, hidden: Tensor) -> Tensor:
        """From the last layer's output (frames, width) to log-probabilities (frames, tokens)."""
        if self.shape.do_stable_layer_norm:
            hidden = self.layer_norm(hidden)
        return torch.log_softmax(self.lm_head(hidden), dim=-1, dtype=torch.float32)


def own_name(name: str) -> str:
    """What one of transformers' weights is called here."""
    return _WRAPPERS.sub("", name)


def _positional(state: Mapping[str, Tensor]) -> Tensor:
    """Undo the weight norm, whose two parts PyTorch has stored under two pairs of names."""
    is_old = "pos_conv_embed.conv.weight_g" in state
    names = (
        ("weight_g", "weight_v")
        if is_old
        else (f"parametrizations.weight.original{i}" for i in "01")
    )
    length, direction = (state[f"pos_conv_embed.conv.{name}"] for name in names)
    weight: Tensor = direction * (length / torch.linalg.vector_norm(direction, dim=(0, 1)))
    return weight
