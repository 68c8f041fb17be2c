"""The parts that Whisper's encoder and decoder share, in the number format of the device."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from dysarthric.models import hardware

Layer: TypeAlias = Callable[[Tensor], Tensor]
Attend: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

# So many rows of the widest layer stay in the processor's cache.
_CPU_BLOCK_ROWS = 500


class Parts:
    """Builds layers from a checkpoint's weights, named without the ``model.`` prefix.

    Attributes:
        heads: Attention heads in each layer.
        device: Where the layers run.
        dtype: Of the values that pass between layers.
        memory_dtype: Of the arguments of ``attend``.
        attend: Scaled queries (heads, rows, width) against keys and values (heads, frames, width).
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        heads: int,
        device: torch.device,
        precision: hardware.Precision,
    ) -> None:
        self._weights, self._is_int8 = weights, precision == "int8"
        self.heads, self.device = heads, device
        self.dtype = self.memory_dtype = torch.float16 if precision == "float16" else torch.float32
        self.attend: Attend = attend_fused
        if self._is_int8 and hardware.cpu_has_bfloat16():
            self.attend, self.memory_dtype = _attend_bfloat16, torch.bfloat16

    def tensor(self, name: str) -> Tensor:
        """One of the weights, on the device."""
        return self._weights[name].to(self.device, self.dtype)

    def is_tied(self, first: str, second: str) -> bool:
        """Whether two names refer to one tensor."""
        return self._weights[first] is self._weights[second]

    def norm(self, name: str) -> Layer:
        """A layer norm."""
        weight, bias = self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")
        return partial(
            functional.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias
        )

    def dense(self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> Layer:
        """A linear layer with weights (outputs, inputs), and a GELU if asked."""
        if not self._is_int8:
            linear = partial(functional.linear, weight=weight, bias=bias)
            return (lambda rows: functional.gelu(linear(rows))) if gelu else linear
        from dysarthric.models.cpu import int8, quantization

        if not (missing := -weight.shape[1] % quantization.CHUNK):
            return int8.Int8Linear(weight, bias, gelu=gelu).forward
        layer = self.dense(functional.pad(weight, (0, missing)), bias, gelu=gelu)
        return lambda rows: layer(functional.pad(rows, (0, missing)))

    def linear(self, name: str, *, gelu: bool = False) -> Layer:
        """The linear layer of that name."""
        return self.dense(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), gelu=gelu)

    def projection(self, name: str, which: str) -> Layer:
        """From (rows, width) to those of ``"qkv"`` asked for: (parts, heads, rows, head width)."""
        weights, biases = [], []
        for part in which:
            weight = self.tensor(f"{name}.{part}_proj.weight")
            bias = weight[0] * 0 if part == "k" else self.tensor(f"{name}.{part}_proj.bias")
            if part == "q":
                scale = (len(weight) // self.heads) ** -0.5
                weight, bias = weight * scale, bias * scale
            weights.append(weight)
            biases.append(bias)
        layer, shape = self.dense(torch.cat(weights), torch.cat(biases)), (len(which), self.heads)
        return lambda rows: layer(rows).view(len(rows), *shape, -1).permute(1, 2, 0, 3)

    def merge(self, name: str) -> Layer:
        """Attention's output layer, from (heads, rows, head width) to (rows, width)."""
        layer, dtype = self.linear(f"{name}.out_proj"), self.dtype
        return lambda heads: layer(dense_copy(heads.transpose(0, 1), dtype).flatten(1))

    def feed_forward(self, name: str) -> Callable[[Tensor], None]:
        """A layer's second half, which adds to (rows, width) in place."""
        norm = self.norm(f"{name}.final_layer_norm")
        widen, narrow = self.linear(f"{name}.fc1", gelu=True), self.linear(f"{name}.fc2")

        def add(hidden: Tensor) -> None:
            for rows in hidden.split(_CPU_BLOCK_ROWS) if hidden.is_cpu else [hidden]:
                rows += narrow(widen(norm(rows)))

        return add


def dense_copy(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert and make contiguous in one pass."""
    return values.to(dtype, memory_format=torch.contiguous_format, copy=True)


def attend_fused(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> Tensor:
    """PyTorch's attention, whose fast kernels need a batch axis."""
    batch = queries[None], keys[None], values[None]
    return functional.scaled_dot_product_attention(*batch, attn_mask=mask, scale=1.0)[0]


def _attend_bfloat16(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    from dysarthric.models.cpu.attention import attend_to

    return attend_to(queries, keys, values)
