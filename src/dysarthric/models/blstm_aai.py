"""Bidirectional LSTMs from acoustic frames to articulator positions (Illa and Ghosh)."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

_ACOUSTIC_WIDTH, _SPEAKER_WIDTH = 200, 32
_DROPOUT = 0.35


class Shape(NamedTuple):
    """A network's size.

    Attributes:
        inputs: Values an input frame.
        channels: Articulatory channels.
        units: Of each LSTM, in each direction.
        layers: How many LSTMs.
        stride: Output frames to an input frame.
        speaker_inputs: Values in a speaker vector; 0 for none.
    """

    inputs: int
    channels: int
    units: int = 256
    layers: int = 3
    stride: int = 1
    speaker_inputs: int = 0


class BLSTMInversion(nn.Module):
    """Dense layers for the acoustics and the speaker, residual LSTMs, and linear regression.

    Each channel has its own row of the regression, so a model of several corpora is one with
    each corpus's channels side by side.

    Attributes:
        mean: Shape (inputs,). It is taken from the features.
        scale: Shape (inputs,). The features are then divided by it.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.zeros(shape.inputs))
        self.register_buffer("scale", torch.ones(shape.inputs))
        self.acoustic = nn.Linear(shape.inputs, _ACOUSTIC_WIDTH)
        self.speaker = (
            nn.Linear(shape.speaker_inputs, _SPEAKER_WIDTH) if shape.speaker_inputs else None
        )
        first = _ACOUSTIC_WIDTH + (_SPEAKER_WIDTH if self.speaker else 0)
        self.recurrent = nn.ModuleList(
            nn.LSTM(inputs, shape.units, batch_first=True, bidirectional=True)
            for inputs in (first, *[2 * shape.units] * (shape.layers - 1))
        )
        self.regression = nn.Parameter(torch.zeros(shape.channels, shape.stride, 2 * shape.units))
        self.offset = nn.Parameter(torch.zeros(shape.channels))

    def forward(self, features: Tensor, speakers: Tensor) -> Tensor:
        """Positions (clips, frames x stride, channels).

        Args:
            features: Shape (clips, frames, inputs), without padding.
            speakers: Shape (clips, speaker_inputs).
        """
        hidden = self.acoustic((features - self.mean) / self.scale)
        if self.speaker:
            voices = self.speaker(speakers)[:, None].expand(-1, hidden.shape[1], -1)
            hidden = torch.cat([hidden, voices], dim=2)
        for depth, lstm in enumerate(self.recurrent):
            output = lstm(self._thinned(hidden))[0]
            hidden = hidden + output if depth else output
        positions = torch.einsum("bth,csh->btsc", self._thinned(hidden), self.regression)
        return positions.flatten(1, 2) + self.offset

    def with_channels(self, rows: Sequence[int | None]) -> Self:
        """A copy with these of its channels, in this order. ``None`` is a new one."""
        other = copy.deepcopy(self)
        other.shape = self.shape._replace(channels=len(rows))
        for name in ("regression", "offset"):
            old = self.get_parameter(name).detach()
            new = [torch.zeros_like(old[0]) if row is None else old[row] for row in rows]
            setattr(other, name, nn.Parameter(torch.stack(new)))
        return other

    def _thinned(self, values: Tensor) -> Tensor:
        # One mask for all frames: neighbours are so alike that they would fill in for each other.
        return values * functional.dropout(torch.ones_like(values[:, :1]), _DROPOUT, self.training)
