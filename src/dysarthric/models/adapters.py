"""Linear layers whose weights stay frozen while a few new numbers are trained."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Arithmetic(NamedTuple):
    """How frozen layers compute.

    Attributes:
        dtype: Of their outputs.
        int8: Whether wide ones multiply in 8-bit integers, which needs an x86 processor.
    """

    dtype: torch.dtype
    int8: bool = False


class _Int8Product(torch.autograd.Function):
    """A frozen layer's gradient is one more product, with its weights transposed."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: "Frozen") -> Tensor:
        ctx.layer, ctx.dtype = layer, rows.dtype
        outputs: Tensor = layer.products[0](rows.float())
        return outputs.to(layer.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.products[1](gradient.float()).to(ctx.dtype), None


class Frozen(nn.Module):
    """Stands in for a linear layer that is not trained, but that gradients pass through."""

    rounded: Tensor

    def __init__(self, layer: nn.Linear, arithmetic: Arithmetic) -> None:
        super().__init__()
        weight = self._original = layer.weight.detach()
        self.bias, self.dtype = layer.bias, arithmetic.dtype
        self.products = _int8_products(layer) if arithmetic.int8 else []
        # Rounding once spares autocast from doing it at every step.
        rounded = weight.new_empty(0) if self.products else weight.to(self.dtype)
        self.register_buffer("rounded", rounded, persistent=False)

    @property
    def weight(self) -> Tensor:
        """The float32 weights with which a plain layer would compute what this one does."""
        return self._original.to(self.rounded.device)

    def forward(self, inputs: Tensor) -> Tensor:
        """From (..., inputs) to (..., outputs)."""
        if inputs.ndim == 2:
            return self._multiply(inputs)
        return self._multiply(inputs.flatten(0, -2)).view(*inputs.shape[:-1], -1)

    def _multiply(self, rows: Tensor) -> Tensor:
        if not self.products:
            return functional.linear(rows, self.rounded, self.bias)
        outputs: Tensor = _Int8Product.apply(rows, self)
        return outputs


def _int8_products(layer: nn.Linear) -> list[nn.Module]:
    """The layer and its transpose; nothing if it is too narrow."""
    from dysarthric.models.cpu import int8

    if not (int8.fits(layer.weight) and int8.fits(layer.weight.T)):
        return []
    backward = int8.Int8Linear(layer.weight.T.contiguous(), None)
    return [int8.Int8Linear(layer.weight, layer.bias), backward]


class LowRank(Frozen):
    """LoRA (Hu et al., 2022): adds the product of two thin matrices to the weights.

    It can hold several such pairs, which are trained apart and then averaged. What each has only
    memorised differs from one to the next, so the average keeps what they all learned.

    Attributes:
        member: The pair in use; ``None`` for the average of all.
    """

    def __init__(
        self, layer: nn.Linear, arithmetic: Arithmetic, rank: int, members: int = 1
    ) -> None:
        super().__init__(layer, arithmetic)
        outputs, inputs = layer.weight.shape
        self.down = nn.ParameterList(
            torch.randn(rank, inputs) / inputs**0.5 for _ in range(members)
        )
        self.up = nn.ParameterList(torch.zeros(outputs, rank) for _ in range(members))
        self.member: int | None = None

    @property
    def weight(self) -> Tensor:
        return torch.addmm(super().weight, *self._factors())

    def _multiply(self, rows: Tensor) -> Tensor:
        up, down = self._factors()
        return super()._multiply(rows).addmm_(functional.linear(rows, down), up.T.to(self.dtype))

    def _factors(self) -> tuple[Tensor, Tensor]:
        if self.member is not None:
            return self.up[self.member], self.down[self.member]
        return torch.cat([*self.up], dim=1) / len(self.up), torch.cat([*self.down])


class UnitGains(Frozen):
    """LHUC (Swietojanski and Renals, 2014): scales each incoming unit by a factor from 0 to 2."""

    def __init__(self, layer: nn.Linear, arithmetic: Arithmetic) -> None:
        super().__init__(layer, arithmetic)
        self.logits = nn.Parameter(torch.zeros(layer.weight.shape[1]))

    @property
    def weight(self) -> Tensor:
        return super().weight * 2 * self.logits.sigmoid()

    def _multiply(self, rows: Tensor) -> Tensor:
        return super()._multiply(rows * (2 * self.logits.sigmoid()).to(rows.dtype))
