"""Recording a whole step as a CUDA graph, so that the GPU never waits for Python."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

import torch
from torch import Tensor

Update: TypeAlias = tuple[list[str], Tensor]
Step: TypeAlias = Callable[[Tensor, Tensor], Update]

_WARM_UPS = 3
"""Steps that run as usual first, so that no library sets itself up while it is being recorded."""


class Replay:
    """Runs steps that differ only in their batch and their learning rate."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._rate = torch.zeros((), device=device)
        self._key: Hashable = None
        self._runs = 0
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor, Update] | None = None

    def run(self, key: Hashable, step: Step, batch: Tensor, rate: float) -> Update:
        """What ``step(batch, rate)`` gives. A new key means other operations, and a new graph."""
        if key != self._key:
            self._key, self._runs, self._recorded = key, 0, None
        self._runs += 1
        with torch.cuda.device(self._device):
            self._rate.fill_(rate)
            if self._runs <= _WARM_UPS:
                return self._warm_up(step, batch)
            if self._recorded is None:
                graph, slot = torch.cuda.CUDAGraph(), batch.clone()
                with torch.cuda.graph(graph, stream=self._stream):
                    self._recorded = graph, slot, step(slot, self._rate)
            graph, slot, (names, values) = self._recorded
            slot.copy_(batch)
            graph.replay()
            return names, values.clone()

    def _warm_up(self, step: Step, batch: Tensor) -> Update:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            names, values = step(batch, self._rate)
        torch.cuda.current_stream().wait_stream(self._stream)
        return names, values
