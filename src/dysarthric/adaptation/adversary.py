"""Domain-adversarial training (Ganin et al., 2016)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.corpus import CONTROL, Utterance
from dysarthric.errors import DysarthricError

_HIDDEN_UNITS = 256


class Adversary(nn.Module):
    """Learns to tell domains apart, and sends the encoder the opposite of its gradient.

    The domains are dysarthric and typical speech or, where there is only one kind, the speakers.
    """

    def __init__(self, utterances: Sequence[Utterance], width: int, weight: float) -> None:
        super().__init__()
        domains = [str(utterance.severity == CONTROL) for utterance in utterances]
        if len(set(domains)) == 1:
            domains = [utterance.speaker for utterance in utterances]
        numbers = {name: number for number, name in enumerate(sorted(set(domains)))}
        if len(numbers) == 1:
            raise DysarthricError("adversarial training needs recordings of several speakers")
        self._domains, self._weight = [numbers[name] for name in domains], weight
        self.classify = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, _HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(_HIDDEN_UNITS, len(numbers)),
        )

    def forward(self, summaries: Tensor, places: Sequence[int], done: float) -> Tensor:
        """The loss on (clips, width) for the utterances at these places, ``done`` into the run."""
        # The reversal sets in slowly, because an untrained classifier's gradient is noise.
        strength = self._weight * math.tanh(5 * done)
        frozen = summaries.detach().float()
        reversed_ = frozen - strength * (summaries - frozen)
        targets = torch.tensor([self._domains[at] for at in places], device=summaries.device)
        return functional.cross_entropy(self.classify(reversed_).float(), targets)
