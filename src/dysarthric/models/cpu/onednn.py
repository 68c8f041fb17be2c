"""oneDNN's int8 matrix product, through operators that are not part of PyTorch's public API."""

from functools import cache
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dysarthric.models.cpu import ZERO_POINT
from dysarthric.signal import Floats

_TYPICAL_ROWS = 512


class Int8Product:
    """Multiplies uint8 inputs (rows, width), offset by ``ZERO_POINT``, by constant weights.

    Args:
        weights: Shape (outputs, width).
        scales: Shape (outputs,): the value of one integer step in each row of ``weights``.
    """

    def __init__(self, weights: NDArray[np.int8], scales: Floats) -> None:
        layout_hint = [_TYPICAL_ROWS, weights.shape[1]]
        packed = torch.ops.onednn.qlinear_prepack(torch.from_numpy(weights), layout_hint)
        zero_points = torch.zeros(len(scales), dtype=torch.int64)
        self._weights = (packed, torch.from_numpy(scales), zero_points)

    def __call__(self, integers: NDArray[np.uint8]) -> Tensor:
        """Return the float32 product, shape (rows, outputs)."""
        inputs = (torch.from_numpy(integers), 1.0, ZERO_POINT)
        plain_float32: tuple[object, ...] = (None, 1.0, 0, torch.float32, "none", [], "")
        result: Tensor = torch.ops.onednn.qlinear_pointwise(*inputs, *self._weights, *plain_float32)
        return result


@cache
def probe_weight_range() -> Literal["full", "bounded_pairs"] | None:
    """Return the widest range of int8 weights for which ``Int8Product`` is exact.

    Without VNNI, ``vpmaddubsw`` adds the products of columns ``2k`` and ``2k + 1`` in a saturating
    int16. Inputs reach 255, so the sum of those two weights must be within ±128.

    Returns:
        ``"full"`` for any weights within ±127, ``"bounded_pairs"`` if that bound is needed too, or
        ``None`` if the operators are missing, have another signature or give wrong results.
    """
    weights = np.random.default_rng(0).integers(-127, 128, (64, 256))
    try:
        if _is_product_exact(weights):
            return "full"
        weights[:, 1::2] = weights[:, 1::2].clip(-128 - weights[:, ::2], 128 - weights[:, ::2])
        return "bounded_pairs" if _is_product_exact(weights) else None
    except (AttributeError, RuntimeError, TypeError):
        return None


def _is_product_exact(weights: NDArray[np.int64]) -> bool:
    multiply = Int8Product(weights.astype(np.int8), np.ones(len(weights), np.float32))
    inputs = np.random.default_rng(1).choice([1, 255], (16, weights.shape[1]))
    expected = (inputs - ZERO_POINT) @ weights.T
    # oneDNN may select another kernel for a single row.
    return all(
        np.array_equal(multiply(inputs[:row_count].astype(np.uint8)).numpy(), expected[:row_count])
        for row_count in (1, len(inputs))
    )
