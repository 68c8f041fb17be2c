"""One update: loss scaling, averaging over processes, clipping and fused AdamW."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from dysarthric.training import processes
from dysarthric.training.objective import Group

_FIRST_SCALE_BITS = 12.0
_MOST_SCALE_BITS = 24.0
_STEPS_PER_SCALE_BIT = 512


class Optimizer:
    """AdamW whose decisions stay on the device, so that a lone process never waits for a GPU.

    It calls PyTorch's functional form: the class imports the compiler, which takes seconds, and
    copies its state when loading.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        clip_norm: float | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.groups = groups
        self.parameters = {name: p for group in groups for name, p in group.parameters.items()}
        named = self.parameters.items()
        listed = sum(len(group.parameters) for group in groups)
        if not listed or len({id(p) for _, p in named}) != listed:
            raise ValueError("an objective needs parameters, each listed once under its own name")
        for name, parameter in named:
            if parameter.dtype != torch.float32 or parameter.device.type != device.type:
                raise ValueError(f"{name} must be float32 and on {device}")
            parameter.grad = None
        self._clip_norm, self._device = clip_norm, device
        self._scales_loss = dtype == torch.float16
        self._scale_bits = torch.tensor(_FIRST_SCALE_BITS, device=device)
        self._means = {name: torch.zeros_like(p) for name, p in named}
        self._squares = {name: torch.zeros_like(p) for name, p in named}
        self._steps = {name: p.new_zeros(()) for name, p in named}

    def state(self) -> dict[str, Tensor]:
        """The tensors that updates change, apart from the parameters."""
        kinds = {"mean": self._means, "square": self._squares, "steps": self._steps}
        return {"scale_bits": self._scale_bits} | {
            f"{kind}/{name}": tensor for kind in kinds for name, tensor in kinds[kind].items()
        }

    def update(
        self, losses: Mapping[str, Tensor], rate: float | Tensor
    ) -> tuple[list[str], Tensor]:
        """Descend the sum of the losses, unless it or its gradient is not finite.

        Args:
            losses: This process's scalars.
            rate: The share of each group's learning rate to use.

        Returns:
            The losses' names, and on the device their values followed by the ``Outcome``.
        """
        names = list(losses)
        values = torch.stack([losses[name].to(self._device).float().reshape(()) for name in names])
        scale = self._scale_bits.floor().exp2() if self._scales_loss else values.new_ones(())
        if values.requires_grad:
            (values.sum() * scale).backward()
        with torch.no_grad():
            if processes.count() > 1:
                names, values = self._average(names, values)
            gradients = [p.grad for p in self.parameters.values() if p.grad is not None]
            norm = nn.utils.get_total_norm(gradients) / scale
            is_loss_finite = values.sum().isfinite()
            skip = (~(is_loss_finite & norm.isfinite())).float()
            if self._clip_norm is not None:
                # The fused kernel divides by the scale, so clipping costs no pass of its own.
                scale = scale * (norm / self._clip_norm).clamp(min=1)
            for group in self.groups:
                self._descend(group, rate, scale, skip)
            outcome = 2 * skip
            if self._scales_loss:
                overflow = skip * (is_loss_finite & (self._scale_bits >= 1))
                self._scale_bits += (1 - skip) / _STEPS_PER_SCALE_BIT - overflow
                self._scale_bits.clamp_(max=_MOST_SCALE_BITS)
                outcome -= overflow
            return names, torch.cat([values, outcome[None]])

    def _average(self, names: list[str], values: Tensor) -> tuple[list[str], Tensor]:
        """Average gradients and losses. What one process lacks counts as 0 there."""
        reached = {name for name, p in self.parameters.items() if p.grad is not None}
        reports = processes.gather((reached, dict(zip(names, values.tolist(), strict=True))))
        for name in set().union(*(theirs for theirs, _ in reports)) - reached:
            self.parameters[name].grad = torch.zeros_like(self.parameters[name])
        processes.average(p.grad for p in self.parameters.values() if p.grad is not None)
        names = list(dict.fromkeys(name for _, losses in reports for name in losses))
        table = [[losses.get(name, 0.0) for name in names] for _, losses in reports]
        return names, values.new_tensor(table).mean(0)

    def _descend(self, group: Group, rate: float | Tensor, scale: Tensor, skip: Tensor) -> None:
        gradients = {name: p.grad for name, p in group.parameters.items() if p.grad is not None}
        parameters, slopes, means, squares = (
            [_as_stored(tensors[name]) for name in gradients]
            for tensors in (self.parameters, gradients, self._means, self._squares)
        )
        adamw(
            parameters,
            slopes,
            means,
            squares,
            [],
            [self._steps[name] for name in gradients],
            fused=True,
            grad_scale=scale,
            found_inf=skip,
            amsgrad=False,
            beta1=group.betas[0],
            beta2=group.betas[1],
            lr=group.learning_rate * rate,
            weight_decay=group.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for name in gradients:
            self.parameters[name].grad = None


def _as_stored(tensor: Tensor) -> Tensor:
    """A view in the order of its memory. The CPU's fused kernel copies any other gradient."""
    is_channels_last = tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor.movedim(1, -1) if is_channels_last and not tensor.is_contiguous() else tensor
