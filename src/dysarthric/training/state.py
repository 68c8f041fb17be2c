"""Everything that a run needs in order to go on, and how it is saved and resumed."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.training import processes
from dysarthric.training.budget import Times
from dysarthric.training.checkpoint import AFRESH, Checkpoint
from dysarthric.training.history import History, ValidationPoint
from dysarthric.training.monitor import Monitor
from dysarthric.training.objective import Objective
from dysarthric.training.optimizer import Optimizer
from dysarthric.training.schedule import Schedule

_LONGEST_SHOWN = 24


@dataclass
class Position:
    """Where a run stands.

    Attributes:
        step: Steps taken.
        epoch: Whole epochs behind.
        batch: Batches behind in this epoch.
        epochs: The two together.
        done: The share of the run behind, which the clock can push ahead of the epochs.
        marks: How many of the evenly spread validations are behind.
        stale: Validations since the score last improved.
        best_score: The lowest so far.
        best_step: Where the best parameters are from, if any are held.
        stopped: Why the run is over, if it is.
        has_failed: Whether it diverged or collapsed.
    """

    step: int = 0
    epoch: int = 0
    batch: int = 0
    epochs: float = 0.0
    done: float = 0.0
    marks: int = 0
    stale: int = 0
    best_score: float | None = None
    best_step: int | None = None
    stopped: str = ""
    has_failed: bool = False


@dataclass
class State:
    """A run's record and tensors. Only the main process holds the best parameters."""

    objective: Objective[Any]
    schedule: Schedule
    optimizer: Optimizer
    position: Position = field(default_factory=Position)
    times: Times = field(default_factory=Times)
    monitor: Monitor = field(default_factory=Monitor)
    validations: list[ValidationPoint] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._identity = self._describe()

    def hold_best(self) -> None:
        """Copy the parameters to the host's memory."""
        if processes.is_main_process():
            for name, parameter in self.optimizer.parameters.items():
                if name not in self.best:
                    self.best[name] = torch.empty(parameter.shape, dtype=parameter.dtype)
                self.best[name].copy_(parameter.detach())

    def return_to_best(self) -> None:
        """Put the best parameters back, if any are held."""
        for name, values in self.best.items():
            self.optimizer.parameters[name].detach().copy_(values)
        processes.copy_from_main(self.optimizer.parameters.values())

    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint holds. A run that is over needs only its result."""
        parts = {"parameter": self.optimizer.parameters, "state": self.objective.state()}
        if not self.position.stopped:
            parts |= {"optimizer": self.optimizer.state(), "best": self.best}
        return {f"{part}/{name}": value for part in parts for name, value in parts[part].items()}

    def save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint. Every process makes this call."""
        record = {
            "identity": self._identity,
            "position": vars(self.position),
            "times": vars(self.times),
            "monitor": vars(self.monitor),
            "validations": [vars(point) for point in self.validations],
        }
        processes.from_main(lambda: checkpoint.save(record, self.tensors()))

    def resume(self, checkpoint: Checkpoint) -> None:
        """Take up the main process's checkpoint, if it has one. Every process makes this call."""
        record = processes.from_main(lambda: self._matching_record(checkpoint))
        if record is None:
            return
        self.position = Position(**record["position"])
        self.times = Times(**record["times"])
        self.monitor = Monitor(**record["monitor"])
        self.validations = [ValidationPoint(**point) for point in record["validations"]]
        if self.position.best_step is not None and not self.position.stopped:
            self.hold_best()
        processes.from_main(lambda: checkpoint.restore(self.tensors()))

    def remove_unless_resumable(self, checkpoint: Checkpoint) -> None:
        """Clear the way for this run, without losing its own earlier work."""
        try:
            self._matching_record(checkpoint)
        except FileError:
            checkpoint.remove()

    def synchronize(self) -> None:
        """Give every process the main one's tensors."""
        tensors = self.tensors()
        processes.copy_from_main(tensors[name] for name in tensors if not name.startswith("best/"))

    def history(self) -> History:
        """The record of a run that is over."""
        at = self.position
        return History(
            steps=at.step,
            epochs=at.epochs,
            seconds=self.times.elapsed,
            stopped=at.stopped,
            kept_step=at.step if at.best_step is None else at.best_step,
            losses=self.monitor.curve(),
            validations=self.validations,
            skipped=self.monitor.skipped,
        )

    def _describe(self) -> dict[str, str]:
        """Everything that must be unchanged for a run to resume."""
        settings = asdict(self.schedule)
        del settings["minutes"], settings["checkpoint_seconds"]
        groups = self.optimizer.groups
        shapes = sorted((name, tuple(tensor.shape)) for name, tensor in self.tensors().items())
        settings |= {
            "processes": processes.count(),
            "learning rate": ", ".join(str(float(group.learning_rate)) for group in groups),
            "weight decay": ", ".join(str(float(group.weight_decay)) for group in groups),
            "betas": ", ".join(str(group.betas) for group in groups),
            "trained parameters": hashlib.sha256(repr(shapes).encode()).hexdigest(),
        }
        # 1 and 1.0 are the same setting.
        described = {name: str(value).removesuffix(".0") for name, value in settings.items()}
        for name, value in self.objective.identity.items():
            described[f"the task's {name}" if name in settings else name] = value
        return described

    def _matching_record(self, checkpoint: Checkpoint) -> dict[str, Any] | None:
        record = checkpoint.record()
        if record is None or record["identity"] == self._identity:
            return record
        if record["position"]["has_failed"]:
            checkpoint.remove()
            return None
        changes = _changes(record["identity"], self._identity)
        raise FileError(
            checkpoint.folder, f"holds the checkpoint of a run that differs in {changes}; {AFRESH}"
        )


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    changes = []
    for name in {**before, **now}:
        old, new = before.get(name, "unset"), now.get(name, "unset")
        if before.get(name) != now.get(name):
            is_short = max(len(old), len(new)) <= _LONGEST_SHOWN
            changes.append(f"{name} (was {old}, now {new})" if is_short else name)
    return ", ".join(changes)
