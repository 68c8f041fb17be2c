"""Matrix products in 8-bit integers on x86 processors, with no calibration data.

Speech models have a few channels that are 20 times louder than the rest, and rounding to 8 bits
would drown the others. So inputs and weights are first turned by the same orthogonal matrix,
which leaves their product unchanged and spreads each loud channel over others. Each frame then
gets its own scale, so a result never depends on the other frames in a batch.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from dysarthric.models.cpu import ROW_STEP, ZERO_POINT, onednn, quantization
from dysarthric.signal import Floats


def fits(weight: Tensor) -> bool:
    """Whether a layer with these weights, shape (outputs, ..., inputs), can be replaced."""
    return weight.shape[-1] % quantization.CHUNK == 0


def _quantize(
    rows: Tensor, width: int, step: int, *, bound_pairs: bool = False
) -> tuple[NDArray[np.uint8], Floats]:
    """Scales of shape (rows,), and integers (rows, width) followed by spare rows to fill a step."""
    values = rows.detach().numpy().ravel()
    count = (len(values) - width) // step + 1
    spare = -count % ROW_STEP if count > ROW_STEP else 0
    integers, scales = np.empty((count + spare, width), np.uint8), np.empty(count, np.float32)
    quantization.quantize(values, step, bound_pairs, integers[:count], scales)
    return integers, scales


class Int8Linear(nn.Module):
    """Stands in for a linear layer, or for a convolution over time, at inference.

    Args:
        weight: Float32, shape (outputs, inputs), or (outputs, kernel, inputs) for a convolution.
        bias: Shape (outputs,).
        stride: The convolution's step in frames.
        gelu: Whether to apply a GELU to the result.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, *, stride: int = 1, gelu: bool = False
    ) -> None:
        super().__init__()
        self.width, self.step, self.gelu = weight[0].numel(), stride * weight.shape[-1], gelu
        bound_pairs = onednn.probe_weight_range() != "full"
        integers, scales = _quantize(weight, self.width, self.width, bound_pairs=bound_pairs)
        integers -= np.uint8(ZERO_POINT)
        self.multiply = onednn.Int8Product(integers[: len(scales)].view(np.int8), scales)
        self.bias = np.zeros_like(scales) if bias is None else bias.detach().numpy().copy()

    def forward(self, frames: Tensor) -> Tensor:
        """Float32 (frames, inputs) to float32 (frames left by the kernel and stride, outputs)."""
        integers, scales = _quantize(frames, self.width, self.step)
        products = self.multiply(integers)
        # Not a slice, because training changes the result in place, which it may not do to a view.
        products.resize_(len(scales), products.shape[1])
        quantization.rescale(products.numpy(), scales, self.bias, self.gelu)
        return products
