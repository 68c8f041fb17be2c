"""A small convolutional CTC network, which learns from any features in minutes."""

from torch import Tensor, nn
from torch.nn import functional

_OUTPUT_RATE = 33
_KERNEL, _DROPOUT = 9, 0.1


class FrameNetwork(nn.Module):
    """Standardised features to a CTC model's logits.

    ``forward`` takes features (clips, frames, inputs), zero beyond each clip's end, and a mask
    (clips, frames // stride, 1) of the output frames that lie within their clips. The number of
    frames is a multiple of ``stride``. It gives (clips, frames // stride, tokens).

    Attributes:
        stride: Input frames to an output frame.
    """

    stride: int

    def penalty(self) -> Tensor | None:
        """A term, in nats, that is added once to the loss of the whole training set."""
        return None


def stride_for(rate: float) -> int:
    """How many input frames to stack, so that the output has about 33 frames a second."""
    return max(1, int(rate // _OUTPUT_RATE))


class SmallCTC(FrameNetwork):
    """Residual blocks of a depthwise convolution and a perceptron. It hears about 1.2 s.

    Args:
        inputs: Values a frame.
        rate: Input frames a second.
        tokens: Outputs, with the blank.
        width: Of the blocks.
        blocks: How many.
    """

    def __init__(
        self, inputs: int, rate: float, tokens: int, *, width: int = 160, blocks: int = 5
    ) -> None:
        super().__init__()
        self.stride = stride_for(rate)
        self.projection = nn.Linear(self.stride * inputs, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(blocks))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        hidden = self.projection(features.reshape(*mask.shape[:2], -1))
        for block in self.blocks:
            hidden = block(hidden * mask)
        logits: Tensor = self.output(hidden)
        return logits


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = nn.Conv2d(width, width, (1, _KERNEL), padding="same", groups=width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        # As an image with its channels last, which needs no copy and is the fast layout.
        mixed = self.context(hidden.mT.unsqueeze(2)).squeeze(2).mT
        return hidden + functional.dropout(self.perceptron(mixed), _DROPOUT, self.training)
