"""wav2vec2's transformer layers, on packed frames."""

from collections.abc import Callable
from itertools import groupby
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.packing import Spans

Attend: TypeAlias = Callable[[Tensor, Spans], Tensor]
"""Scaled queries, keys and values (frames, 3, heads, width) to (frames, heads, width)."""


def _fused(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)


def attend_by_length(
    projected: Tensor, spans: Spans, kernel: Callable[[Tensor, Tensor, Tensor], Tensor] = _fused
) -> Tensor:
    """Call a kernel on arrays (clips, heads, frames, width) for each run of equally long clips."""
    runs = [(len(list(clips)), length) for length, clips in groupby(spans.frames.tolist())]
    attended = []
    for run, rows in zip(runs, projected.split([a * b for a, b in runs]), strict=True):
        queries, keys, values = (part.transpose(1, 2) for part in rows.unflatten(0, run).unbind(2))
        # The last layers' keys share an offset that lifts scores to 20,000, beyond what 16 bits
        # resolve. A softmax ignores it, so it is removed.
        keys = keys - keys.detach().mean(-2, keepdim=True)
        attended.append(kernel(queries, keys, values).transpose(1, 2).flatten(0, 1))
    return torch.cat(attended).to(projected.dtype)


def attend_flash(projected: Tensor, spans: Spans, scale: float = 1.0) -> Tensor:
    """The whole batch in one GPU launch. Scores stay in float32, so the keys need no centring."""
    from torch.nn.attention import varlen

    # The kernel takes only heads whose width is a multiple of 8. Zeros change no score.
    width = projected.shape[-1]
    padded = functional.pad(projected, (0, -width % 8)) if width % 8 else projected
    queries, keys, values = padded.unbind(1)
    bounds, longest = spans.bounds, int(spans.frames.max())
    attended = varlen.varlen_attn(
        queries, keys, values, bounds, bounds, longest, longest, scale=scale
    )
    assert isinstance(attended, Tensor)
    return attended[..., :width]


class TransformerLayer(nn.Module):
    """Self-attention within each clip, then a feed-forward block."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = shape.hidden_size
        self.heads = shape.num_attention_heads
        self.norm_first = shape.do_stable_layer_norm
        self.attend: Attend = attend_by_length
        self.qkv_proj = nn.Linear(width, 3 * width)
        self.out_proj = nn.Linear(width, width)
        self.layer_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.intermediate_dense = nn.Linear(width, shape.intermediate_size)
        self.activation = nn.GELU()
        self.output_dense = nn.Linear(shape.intermediate_size, width)
        self.final_layer_norm = nn.LayerNorm(width, shape.layer_norm_eps)

    def forward(self, hidden: Tensor, spans: Spans) -> Tensor:
        """Transform the batch's frames, shape (frames, width)."""
        if self.norm_first:
            hidden = self._attention(self.layer_norm(hidden), spans).add_(hidden)
            return self._feed_forward(self.final_layer_norm(hidden)).add_(hidden)
        hidden = self.layer_norm(self._attention(hidden, spans).add_(hidden))
        result: Tensor = self.final_layer_norm(self._feed_forward(hidden).add_(hidden))
        return result

    def _feed_forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = self.output_dense(self.activation(self.intermediate_dense(hidden)))
        return result

    def _attention(self, hidden: Tensor, spans: Spans) -> Tensor:
        projected = self.qkv_proj(hidden).unflatten(1, (3, self.heads, -1))
        result: Tensor = self.out_proj(self.attend(projected, spans).flatten(1))
        return result
