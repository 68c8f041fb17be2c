"""Random draws that follow from a seed and a place in the run, so no generator is stored."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's generators for the CPU and the device, and put them back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device, *place: int) -> None:
    """Seed those generators, differently for each place."""
    mixed = int(np.random.SeedSequence(seed, spawn_key=place).generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(mixed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(mixed)


def numpy_generator() -> np.random.Generator:
    """One that follows from PyTorch's, and so from the seed and the place."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
