"""A tiny regression task for the training loop, and the runs that need processes of their own."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from torch import nn

from dysarthric import training
from dysarthric.errors import DysarthricError, FileError
from dysarthric.training import Group, Objective, Schedule, Validation, checkpoint, loop

CPU = torch.device("cpu")
SCHEDULE = Schedule(epochs=4, precision="float32", validations=4, checkpoint_seconds=0, seed=3)


class Regression(Objective):
    """Six batches an epoch, or seven in some if ragged. Only some batches reach ``extra``."""

    def __init__(self, rate=0.05, *, noisy=False, ragged=False, scores=None, seed=0, device=CPU):
        with training.seeded(1, CPU):
            self.inputs = torch.randn(56, 4).to(device)
        self.targets = self.inputs @ torch.tensor([1.0, -2.0, 0.5, 3.0], device=device)
        with training.seeded(seed, CPU):
            self.layer = nn.Linear(4, 1).to(device)
        self.extra = nn.Parameter(torch.ones((), device=device))
        self.trail = torch.zeros(1, 4, device=device)
        self.rate, self.noisy, self.ragged = rate, noisy, ragged
        self.scores = None if scores is None else iter(scores)
        self.data = "plane"
        self.calls, self.validated = [], []
        self.on_step = lambda step: None
        self.on_validate = lambda: None

    @property
    def identity(self):
        return {"data": self.data}

    def groups(self):
        return [
            Group({"weight": self.layer.weight}, self.rate, weight_decay=0.1),
            Group({"bias": self.layer.bias, "extra": self.extra}, self.rate / 2, betas=(0.5, 0.9)),
        ]

    def epoch(self, rng, processes):
        batches = 6 + (self.ragged and int(rng.integers(2)))
        return rng.permutation(56).reshape(7, 8)[:batches].tolist()

    def losses(self, batch, done):
        self.calls.append(done)
        inputs = nn.functional.dropout(self.inputs[batch], 0.1, self.noisy)
        self.outputs = self.layer(inputs)[:, 0]
        error = (self.outputs - self.targets[batch]).square().mean()
        factor = self.on_step(len(self.calls))
        losses = {"error": error if factor is None else error * factor}
        if batch[0] % 2:
            losses["extra"] = self.extra.square()
        return losses

    def validate(self, done):
        self.on_validate()
        self.validated.append(self.values())
        if self.scores is not None:
            score = next(self.scores)
            return score if score is None or isinstance(score, Validation) else Validation(score)
        error = (self.layer(self.inputs)[:, 0] - self.targets).square().mean().item()
        return Validation(error, {"root": error**0.5})

    def after_step(self, batch):
        self.trail.lerp_(self.layer.weight, 0.1 + batch[0] / 100)

    def state(self):
        return {"trail": self.trail}

    def values(self):
        return [*self.layer.weight[0].tolist(), self.layer.bias.item(), self.extra.item()]


def untimed(history):
    """A history as JSON values, without its seconds."""
    return json.loads(
        json.dumps(history.to_dict(), allow_nan=False),
        object_hook=lambda fields: {k: v for k, v in fields.items() if k != "seconds"},
    )


def killed(folder):
    """Die halfway through writing the second checkpoint after step 8."""
    task, save_file, late = Regression(noisy=True, ragged=True), checkpoint.save_file, []
    loop.monotonic = lambda: 100.0 * len(task.calls)

    def save_then_die(tensors, path, metadata):
        save_file(tensors, path, metadata)
        late.extend([path] * (len(task.calls) > 8))
        if len(late) == 2:
            os.truncate(path, 100)
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoint.save_file = save_then_die
    training.fit(task, SCHEDULE, device=CPU, folder=folder)


def launched(folder):
    """Each process starts from other parameters, and has its own folder as if on its own disk."""
    device = training.training_device("cpu")
    rank = int(os.environ["RANK"])
    report = {"is_main": training.is_main_process(), "shared": training.from_main(lambda: rank)}

    def refuse():
        raise FileError("somewhere", "refused")

    try:
        training.from_main(refuse)
    except FileError as error:
        report["error"] = str(error)

    def run(name, task, schedule=SCHEDULE, **options):
        history = training.fit(task, schedule, device=device, **options)
        report[name] = [task.values(), task.trail.tolist(), untimed(history)]

    steps = []
    run("plain", Regression(seed=rank), progress=lambda done, total: steps.append(done))
    report["progress"] = steps

    def noisy():
        return Regression(seed=rank, noisy=True, ragged=True)

    own = folder / f"disk{rank}"
    run("whole", noisy())
    task = noisy()
    task.on_step = lambda step: signal.raise_signal(signal.SIGINT) if (step, rank) == (5, 1) else 1
    try:
        run("interrupted", task, folder=own)
    except KeyboardInterrupt:
        report["interrupted"] = len(task.calls)
    run("resumed", noisy(), folder=own)
    run("repeated", noisy(), folder=own)

    task = Regression(seed=rank)
    task.on_step = lambda step: float("nan") if rank == 1 else 1
    try:
        run("diverged", task)
    except DysarthricError as error:
        report["diverged"] = str(error)

    task = Regression(seed=rank)
    loop.monotonic = lambda: (1.0 + 2 * rank) * len(task.calls)
    run("hurried", task, Schedule(epochs=1000, minutes=0.5, precision="bfloat16"))
    (folder / f"{rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    {"killed": killed, "launched": launched}[sys.argv[1]](Path(sys.argv[2]))
