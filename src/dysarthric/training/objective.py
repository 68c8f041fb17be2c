"""What ``fit`` needs to know about a task."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor, nn

Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Group:
    """Float32 parameters that share AdamW's settings.

    Attributes:
        parameters: By names that are unique across groups.
        learning_rate: At the schedule's peak.
        weight_decay: Decoupled, as a share of the learning rate.
        betas: How slowly the gradient's mean and square are tracked.
    """

    parameters: Mapping[str, nn.Parameter]
    learning_rate: float
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.98)


@dataclass(frozen=True)
class Validation:
    """How the current parameters do on data that they are not trained on.

    Attributes:
        score: Lower is better. It chooses the parameters that are kept.
        figures: Anything else for the curves, by name.
        collapse: If the model has collapsed, one line that names the likely cause.
    """

    score: float
    figures: Mapping[str, float] = field(default_factory=dict)
    collapse: str = ""


class Objective(ABC, Generic[Batch]):
    """A task: its parameters, data and losses. It keeps its networks on ``fit``'s device."""

    @property
    @abstractmethod
    def identity(self) -> Mapping[str, str]:
        """Everything that decides the result. A run resumes only if this is unchanged."""

    @abstractmethod
    def groups(self) -> Sequence[Group]:
        """What is trained."""

    @abstractmethod
    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[Batch]:
        """A light plan of one pass, such as lists of indices. A step takes one for each process."""

    @abstractmethod
    def losses(self, batch: Batch, done: float) -> Mapping[str, Tensor]:
        """Named scalars, whose sum is minimised. ``done`` is the share of the run behind, 0 to 1.

        It runs in mixed precision. PyTorch's generators are seeded anew for each call.
        """

    def replay_key(self, done: float) -> Hashable:
        """Anything but ``None`` lets ``fit`` record a step on a GPU and replay it as a CUDA graph.

        Batches must then be tensors of one shape on the device. While the key stays the same,
        ``losses`` must run the same operations, draw no random numbers and read nothing back.
        """
        return None

    def validate(self, done: float) -> Validation | None:
        """Runs without gradients, in mixed precision. ``None`` keeps the last parameters."""
        return None

    def after_step(self, batch: Batch) -> None:
        """Runs without gradients after each update, with the step's first batch."""

    def state(self) -> Mapping[str, Tensor]:
        """Any other tensors that training changes. They are restored in place on resuming."""
        return {}
