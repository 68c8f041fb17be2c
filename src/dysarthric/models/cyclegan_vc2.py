"""The networks of CycleGAN-VC2 (Kaneko et al., 2019).

Features go in and out as (batch, frames, height). Inside they are images of shape
(batch, channels, frames, height) in channels-last memory, so folding the height into the channels
copies nothing. Each gated layer is one convolution whose output the GLU halves.
"""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

CROP = 128
"""Frames in a training example."""
_FEW_PLACES, _MOST_LAUNCHES = 80, 3
_SHRINK = 4
"""The generator halves both axes twice."""
SHORTEST = 4 * _SHRINK
"""Fewer frames than this are too few to normalise over, and are padded."""


@dataclass(frozen=True)
class Size:
    """How large the networks are. Channels are counted after the gate.

    Attributes:
        generator: Channels of the generator's first layer. Its deepest have four times as many.
        blocks: Its residual blocks.
        discriminator: Channels of a discriminator's first layer. Its last has eight times as many.
        adds_input: The generator learns what to add to its input, starting from nothing.
    """

    generator: int = 64
    blocks: int = 6
    discriminator: int = 64
    adds_input: bool = False


SIZES = {"paper": Size(), "small": Size(16, 3, 16, adds_input=True)}


class InstanceNorm(nn.Module):
    """Instance normalisation as batch normalisation of each example alone.

    PyTorch's own instance and group normalisation are several times slower on channels-last images.
    On a GPU, a large batch would cost more in launches than that saves.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, image: Tensor) -> Tensor:
        if image.is_cuda and len(image) > _MOST_LAUNCHES:
            return functional.instance_norm(image, weight=self.weight, bias=self.bias)
        normalized = [
            functional.batch_norm(example, None, None, self.weight, self.bias, training=True)
            for example in (image.split(1) if len(image) > 1 else [image])
        ]
        return torch.cat(normalized) if len(image) > 1 else normalized[0]


class Layer(nn.Module):
    """A convolution, then optionally a pixel shuffle, instance normalisation and a GLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int],
        *,
        stride: int = 1,
        upsample: int = 1,
        normalized: bool = True,
        gated: bool = True,
    ) -> None:
        super().__init__()
        width, padding = outputs * (2 if gated else 1), (kernel[0] // 2, kernel[1] // 2)
        self.upsample, self.gated = upsample, gated
        self.conv = nn.Conv2d(
            inputs, width * upsample**2, kernel, stride, padding, bias=not normalized
        )
        self.norm = InstanceNorm(width) if normalized else nn.Identity()

    def forward(self, image: Tensor) -> Tensor:
        image = self._convolve(image)
        if self.upsample > 1:
            image = functional.pixel_shuffle(image, self.upsample)
        image = self.norm(image)
        return functional.glu(image.movedim(1, -1)).movedim(-1, 1) if self.gated else image

    def _convolve(self, image: Tensor) -> Tensor:
        conv, (_, channels, frames, rows) = self.conv, image.shape
        (length, height), stride = conv.kernel_size, conv.stride[0]
        is_thin = channels <= 2 or frames * rows <= _FEW_PLACES * stride**2
        if not (is_thin and image.is_cpu and image.dtype == torch.bfloat16):
            return cast(Tensor, conv(image))
        # oneDNN rearranges the weights for each pass, which here costs more than gathering patches.
        padding = (0, 0, height // 2, height // 2, length // 2, length // 2)
        padded = functional.pad(image.movedim(1, -1), padding)
        across = torch.cat([padded[:, :, at : at + rows : stride] for at in range(height)], -1)
        patches = torch.cat([across[:, at : at + frames : stride] for at in range(length)], -1)
        weight = conv.weight.movedim(1, -1).flatten(1)
        return functional.linear(patches, weight, conv.bias).movedim(-1, 1)


class Generator(nn.Module):
    """The 2-1-2D generator, for any number of frames and any height.

    Args:
        height: Features a frame.
        size: The widths.
        masking: Take a mask of the frames to fill in, as in MaskCycleGAN-VC.
    """

    def __init__(self, height: int, size: Size, *, masking: bool = False) -> None:
        super().__init__()
        self.size, self.masking = size, masking
        first, deep = size.generator, 4 * size.generator
        folded = deep * -(-height // _SHRINK)
        self.down = nn.Sequential(
            Layer(1 + masking, first, (15, 5), normalized=False),
            Layer(first, 2 * first, (5, 5), stride=2),
            Layer(2 * first, deep, (5, 5), stride=2),
        )
        self.fold = Layer(folded, deep, (1, 1), gated=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(Layer(deep, deep, (3, 1)), Layer(deep, deep, (3, 1), gated=False))
            for _ in range(size.blocks)
        )
        self.unfold = Layer(deep, folded, (1, 1), gated=False)
        self.up = nn.Sequential(
            Layer(deep, 2 * first, (5, 5), upsample=2),
            Layer(2 * first, first, (5, 5), upsample=2),
        )
        self.output = Layer(first, 1, (15, 5), normalized=False, gated=False)
        if size.adds_input:
            for parameter in self.output.parameters():
                nn.init.zeros_(parameter)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """From (batch, frames, height) to the same. ``mask`` (batch, frames) is 1 where kept."""
        batch, frames, height = features.shape
        planes = [features]
        if self.masking:
            kept = (
                torch.ones_like(features) if mask is None else mask[..., None].expand_as(features)
            )
            planes = [features * kept, kept]
        extra_frames = max(SHORTEST - frames, -frames % _SHRINK)
        padding = (0, 0, 0, -height % _SHRINK, 0, extra_frames)
        image = self.down(_image(functional.pad(torch.stack(planes, -1), padding), self.output))
        _, channels, steps, rows = image.shape
        line = self.fold(image.movedim(1, -1).reshape(batch, steps, 1, -1).movedim(-1, 1))
        for block in self.blocks:
            line = line + block(line)
        image = self.unfold(line).movedim(1, -1).reshape(batch, steps, rows, channels)
        output: Tensor = self.output(self.up(image.movedim(-1, 1)))[:, 0, :frames, :height].float()
        return planes[0] + output if self.size.adds_input else output


class Discriminator(nn.Module):
    """The PatchGAN discriminator. Its scores are unbounded, for a least-squares loss."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        first = size.discriminator
        self.layers = nn.Sequential(
            Layer(1, first, (3, 3), normalized=False),
            *(Layer(first << depth, 2 * first << depth, (3, 3), stride=2) for depth in range(3)),
            Layer(8 * first, 8 * first, (5, 1)),
        )
        self.output = Layer(8 * first, 1, (3, 1), normalized=False, gated=False)

    def forward(self, features: Tensor) -> Tensor:
        """From (batch, frames, height) to a score for each patch, (batch, frames/8, height/8)."""
        scores: Tensor = self.output(self.layers(_image(features[..., None], self.output)))
        return scores[:, 0].float()


class CycleGAN(nn.Module):
    """Two generators and four discriminators. In each pair, index 0 yields or judges the source.

    Attributes:
        generators: Into the source's voice, and into the target's.
        judges: They tell real speech from converted speech.
        cycle_judges: They tell real speech from speech that was converted there and back.
    """

    def __init__(self, height: int, size: Size, *, masking: bool = False) -> None:
        super().__init__()
        self.generators = nn.ModuleList(Generator(height, size, masking=masking) for _ in range(2))
        self.judges = nn.ModuleList(Discriminator(size) for _ in range(2))
        self.cycle_judges = nn.ModuleList(Discriminator(size) for _ in range(2))
        self.to(memory_format=torch.channels_last)


def _image(planes: Tensor, like: Layer) -> Tensor:
    """From (batch, frames, height, channels) to an image in a layer's number format."""
    return planes.to(like.conv.weight.dtype).movedim(-1, 1)
