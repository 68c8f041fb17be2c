"""The number format of a run's forward passes."""

import torch

from dysarthric.models import hardware
from dysarthric.training.schedule import Schedule


def compute_dtype(schedule: Schedule, device: torch.device) -> torch.dtype:
    """The format that ``fit`` computes in, and so the one to store frozen weights in.

    ``auto`` is bfloat16 where the hardware has it, float16 on older GPUs, and otherwise float32.
    """
    if schedule.precision != "auto":
        named = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
        return named[schedule.precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if hardware.cpu_has_bfloat16() else torch.float32


def mixed_precision(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Autocast without its cache, whose weights go stale or, cast under no_grad, lose gradients."""
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype, cache_enabled=False)
