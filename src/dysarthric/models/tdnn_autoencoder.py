"""A time-delay denoising autoencoder on features (Bhat et al., 2018)."""

import torch
from torch import Tensor, nn

_LAYERS = ((5, 1), (3, 3), (3, 7))
"""The frames that each hidden layer splices, and their spacing."""

CONTEXT = sum(taps // 2 * spacing for taps, spacing in _LAYERS)
"""How many frames the network hears on each side of the one that it gives."""


class TDNNAutoencoder(nn.Module):
    """Adds a correction to each frame. Untrained, it changes nothing.

    Attributes:
        mean: Shape (dimensions,). It is taken off the input of the first layer.
        scale: Shape (dimensions,). The unit of that input, and of the correction.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, dimensions: int, width: int = 128) -> None:
        super().__init__()
        self.dimensions, self.width = dimensions, width
        self.register_buffer("mean", torch.zeros(dimensions))
        self.register_buffer("scale", torch.ones(dimensions))
        self.hidden = nn.ModuleList(
            nn.Conv1d(width if index else dimensions, width, taps, dilation=spacing)
            for index, (taps, spacing) in enumerate(_LAYERS)
        )
        self.output = nn.Linear(width, dimensions)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """Shape (batch, frames + 2 x CONTEXT, dimensions) to (batch, frames, dimensions)."""
        hidden = ((features - self.mean) / self.scale).mT
        for layer in self.hidden:
            hidden = layer(hidden).relu()
        correction: Tensor = self.output(hidden.mT)
        return features[:, CONTEXT:-CONTEXT] + self.scale * correction
