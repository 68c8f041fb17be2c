"""The sizes of a wav2vec2 network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class Architecture:
    """The entries of a transformers ``config.json`` that shape the forward pass."""

    conv_dim: Sequence[int]
    conv_kernel: Sequence[int]
    conv_stride: Sequence[int]
    conv_bias: bool
    feat_extract_norm: str
    do_stable_layer_norm: bool
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    num_conv_pos_embeddings: int
    num_conv_pos_embedding_groups: int
    layer_norm_eps: float
    vocab_size: int

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self | None:
        """The architecture, or None if the config describes anything but a plain wav2vec2."""
        names = [field.name for field in fields(cls)]
        is_plain = (
            config.get("model_type") == "wav2vec2"
            and config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
            and not config.get("add_adapter")
            and not config.get("adapter_attn_dim")
            and all(name in config for name in names)
        )
        return cls(**{name: config[name] for name in names}) if is_plain else None

    @property
    def hop(self) -> int:
        """Samples from one frame to the next."""
        return math.prod(self.conv_stride)

    @property
    def span(self) -> int:
        """Samples that one frame sees."""
        return 1 + sum(
            (kernel - 1) * math.prod(self.conv_stride[:index])
            for index, kernel in enumerate(self.conv_kernel)
        )

    @property
    def query_scale(self) -> float:
        """What attention multiplies its queries by."""
        return math.pow(self.hidden_size // self.num_attention_heads, -0.5)

    def frames(self, samples: int) -> int:
        """How many frames a clip gives."""
        return max(0, (samples - self.span) // self.hop + 1)
