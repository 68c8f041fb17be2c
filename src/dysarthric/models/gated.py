"""The CUHK networks, in which a gate decides how much of a second stream joins the audio."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.models.small_ctc import FrameNetwork, stride_for

_CONTEXT, _DROPOUT = 5, 0.15
_GATE_WIDTH, _GATE_CONTEXT = 32, 9
_PRIOR_DEVIATION, _FIRST_DEVIATION = 0.3, 0.05


class GatedNetwork(FrameNetwork):
    """Fully connected layers over acoustic features joined with an auxiliary stream.

    Args:
        inputs: Values a frame: the acoustic ones, then the auxiliary ones.
        rate: Input frames a second.
        tokens: Outputs, with the blank.
        acoustic: How many of the inputs are acoustic.
        system: ``audio``, ``concatenated``, ``gated`` or ``bayesian``.
        layers: How many hidden layers.
        width: Units in each.
    """

    def __init__(
        self,
        inputs: int,
        rate: float,
        tokens: int,
        *,
        acoustic: int,
        system: str,
        layers: int,
        width: int,
    ) -> None:
        super().__init__()
        self.stride, self._sizes = stride_for(rate), [acoustic, inputs - acoustic]
        # The first layer is in two parts, so that any system can start from an audio-only one.
        self.acoustic = nn.Linear(self.stride * acoustic, width)
        self.layers = nn.ModuleList(
            nn.Sequential(
                Context(width, _CONTEXT),
                nn.LayerNorm(width),
                nn.Linear(width, width),
                nn.ReLU(),
            )
            for _ in range(layers - 1)
        )
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))
        self.auxiliary: nn.Linear | None = None
        self.gate: Gate | None = None
        if system != "audio":
            self.auxiliary = nn.Linear(self.stride * (inputs - acoustic), width, bias=False)
            nn.init.zeros_(self.auxiliary.weight)
        if system in ("gated", "bayesian"):
            self.gate = Gate(self.stride * inputs, inputs - acoustic, system == "bayesian")

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        """From (clips, stride x frames, inputs) and a mask (clips, frames, 1) to logits a frame."""
        stacked = features.unflatten(1, (-1, self.stride))
        heard, seen = stacked.split(self._sizes, -1)
        hidden = self.acoustic(heard.flatten(2))
        if self.gate:
            seen = seen * self.gate(stacked.flatten(2), mask).unsqueeze(2)
        if self.auxiliary:
            hidden = hidden + self.auxiliary(seen.flatten(2))
        hidden = hidden.relu()
        for layer in self.layers:
            # One draw for all of a clip's frames, since neighbours would stand in for each other.
            kept = functional.dropout(torch.ones_like(hidden[:, :1]), _DROPOUT, self.training)
            hidden = torch.addcmul(hidden, layer(hidden * mask), kept)
        logits: Tensor = self.output(hidden)
        return logits

    def penalty(self) -> Tensor | None:
        """For a Bayesian gate, its posterior's KL divergence from the prior."""
        last = self.gate and self.gate.output
        return last.divergence() if isinstance(last, BayesianLinear) else None


class Context(nn.Module):
    """Mixes each unit with itself in neighbouring frames: (clips, frames, width) in and out."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(frames, width).uniform_(-1, 1) / math.sqrt(frames))

    def forward(self, hidden: Tensor) -> Tensor:
        # On a CPU, shifting and adding trains faster than a depthwise convolution in 16 bits.
        padded = functional.pad(hidden, (0, 0, *[len(self.weight) // 2] * 2))
        mixed = hidden.new_zeros(())
        for shift, weight in enumerate(self.weight.to(hidden.dtype)):
            mixed = torch.addcmul(mixed, padded[:, shift : shift + hidden.shape[1]], weight)
        return mixed


class Gate(nn.Module):
    """From frames (clips, frames, inputs) and their mask, to weights from 0 to 1 for ``outputs``.

    It sees both streams, nearby and over the whole clip, so it can tell noisy audio from bad video.
    """

    def __init__(self, inputs: int, outputs: int, is_bayesian: bool) -> None:
        super().__init__()
        self.evidence = nn.Linear(inputs, _GATE_WIDTH)
        self.nearby = Context(_GATE_WIDTH, _GATE_CONTEXT)
        self.overall = nn.Linear(_GATE_WIDTH, _GATE_WIDTH)
        self.output = (BayesianLinear if is_bayesian else nn.Linear)(_GATE_WIDTH, outputs)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        evidence = self.evidence(frames).relu() * mask
        mean = evidence.sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
        return torch.sigmoid(self.output(torch.tanh(self.nearby(evidence) + self.overall(mean))))


class BayesianLinear(nn.Linear):
    """Each weight has a Gaussian posterior. Training samples it, and decoding takes its mean."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.log_deviation = nn.Parameter(torch.full_like(self.weight, math.log(_FIRST_DEVIATION)))

    def forward(self, input: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.training:
            weight = weight + self.log_deviation.exp() * torch.randn_like(weight)
        return functional.linear(input, weight, self.bias)

    def divergence(self) -> Tensor:
        """The KL divergence from a zero-mean Gaussian prior, in nats."""
        spread = ((2 * self.log_deviation).exp() + self.weight.square()) / _PRIOR_DEVIATION**2
        return (math.log(_PRIOR_DEVIATION) - self.log_deviation + (spread - 1) / 2).sum()
