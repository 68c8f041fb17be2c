"""The training loop."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch

from dysarthric.errors import DysarthricError
from dysarthric.training import interrupts, processes
from dysarthric.training.budget import Budget
from dysarthric.training.checkpoint import Checkpoint
from dysarthric.training.history import History, ValidationPoint
from dysarthric.training.monitor import Outcome, TrainingError
from dysarthric.training.objective import Objective
from dysarthric.training.optimizer import Optimizer
from dysarthric.training.precision import compute_dtype, mixed_precision
from dysarthric.training.replay import Replay, Update
from dysarthric.training.schedule import Schedule
from dysarthric.training.seeds import reseed, seeded
from dysarthric.training.state import State

_STEPS_UNREAD = {"cpu": 1, "cuda": 16}
"""Reading a loss makes the host wait for the GPU, so they are read this many at a time."""
_ASSUMED_BYTES_PER_SECOND = 300e6
"""The disk's speed until a checkpoint has been timed."""
_PLAN, _LOSSES, _AFTER_STEP, _VALIDATE = range(4)


def fit(
    objective: Objective[Any],
    schedule: Schedule,
    *,
    device: torch.device,
    folder: Path | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> History:
    """Train an objective's parameters in place, and leave them at their best validated values.

    Args:
        objective: The task, with its networks on the device.
        schedule: The run's length, learning-rate curve, precision and seed.
        device: From ``training_device``.
        folder: Where the checkpoint goes. The same call resumes from it, or returns at once if
            the run is over, until ``discard`` removes it.
        overwrite: Start afresh if the checkpoint is damaged or another run's.
        progress: Called on the main process with the steps done and an estimate of all steps.

    Raises:
        TrainingError: The run diverged or collapsed before it improved on its start.
        FileError: The folder is in use, holds another run's checkpoint, or cannot be written to.
    """
    dtype = compute_dtype(schedule, device)
    optimizer = Optimizer(objective.groups(), schedule.clip_norm, dtype, device)
    state = State(objective, schedule, optimizer)
    checkpoint = None if folder is None else Checkpoint(folder)
    with seeded(schedule.seed, device), torch.enable_grad(), ExitStack() as stack:
        if checkpoint is not None:
            processes.from_main(lambda: stack.enter_context(checkpoint.locked()))
            if overwrite:
                processes.from_main(lambda: state.remove_unless_resumable(checkpoint))
            state.resume(checkpoint)
        state.synchronize()
        if not state.position.stopped:
            try:
                _Run(state, checkpoint, dtype, device, progress).train()
            except torch.OutOfMemoryError as error:
                raise TrainingError(f"{device} ran out of memory; use smaller batches") from error
    return state.history()


class _Run:
    """One attempt at a run. Each decision rests on values that all processes share."""

    def __init__(
        self,
        state: State,
        checkpoint: Checkpoint | None,
        dtype: torch.dtype,
        device: torch.device,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        self.state, self.checkpoint, self.dtype, self.device = state, checkpoint, dtype, device
        self.objective, self.schedule = state.objective, state.schedule
        self.at, self.times = state.position, state.times
        self.budget = Budget(self.schedule.minutes, self.times)
        self.progress = progress if processes.is_main_process() else None
        self.processes, self.process = processes.count(), processes.index()
        self.plan: Sequence[Any] = ()
        # Processes agree through the host in every step, which a graph cannot record.
        self.replay = Replay(device) if device.type == "cuda" and self.processes == 1 else None
        self.unread: list[tuple[list[str], torch.Tensor, float]] = []
        self.validated_step = state.validations[-1].step if state.validations else None
        self.origin = monotonic() - self.times.elapsed
        self.heard_interrupt = self.is_interrupted = False

    def train(self) -> None:
        with self._interrupt_deferred():
            if self.validated_step is None and self.at.step == 0:
                self._validate()
            if self.checkpoint is not None and not self.times.checkpoint:
                size = sum(tensor.nbytes for tensor in self.state.tensors().values())
                self.times.checkpoint = processes.gather(size)[0] / _ASSUMED_BYTES_PER_SECOND
            while not self.at.stopped:
                if self.is_interrupted:
                    self._save()
                    raise KeyboardInterrupt
                if self.at.epoch == self.schedule.epochs:
                    self.at.stopped = "finished"
                elif not self.budget.has_room():
                    self.at.stopped = "time budget"
                else:
                    self._step()
                    self._review()
            self._finish()
        if self.is_interrupted or self.heard_interrupt:
            raise KeyboardInterrupt

    def _step(self) -> None:
        at, schedule = self.at, self.schedule
        if at.batch == 0 or not len(self.plan):
            self._seed(_PLAN, at.epoch)
            rng = np.random.default_rng([schedule.seed, at.epoch])
            self.plan = self.objective.epoch(rng, self.processes)
            if not len(self.plan):
                raise DysarthricError("there is nothing to train on")
        first, batches = at.batch, len(self.plan)
        last = min(first + self.processes, batches)
        # The rate at the step's middle, so that neither the first step nor the last is wasted.
        middle = (at.epoch + (first + last) / 2 / batches) / schedule.epochs
        rate = min(schedule.rate(max(middle, at.done)), self.budget.rate_cap())

        self._seed(_LOSSES, at.step, self.process)
        batch = self.plan[(first + self.process) % batches]
        if self.replay and (key := self.objective.replay_key(at.done)) is not None:
            names, values = self.replay.run(key, self._update, batch, rate)
        else:
            names, values = self._update(batch, rate)
        self._seed(_AFTER_STEP, at.step)
        with torch.no_grad():
            self.objective.after_step(self.plan[first])

        self.times.step = max(self._lap(), 0.9 * self.times.step)
        if self.times.first_step_end is None:
            self.times.first_step_end = self.times.elapsed
        self.unread.append((names, values, self.times.elapsed))
        at.step += 1
        at.epochs = at.epoch + last / batches
        at.epoch, at.batch = (at.epoch + 1, 0) if last == batches else (at.epoch, last)
        at.done = max(at.done, at.epochs / schedule.epochs, self.budget.done())

    def _update(self, batch: Any, rate: float | torch.Tensor) -> Update:
        with mixed_precision(self.dtype, self.device):
            losses = self.objective.losses(batch, self.at.done)
        return self.state.optimizer.update(losses, rate)

    def _review(self) -> None:
        """Between steps: look for divergence, validate, checkpoint and report."""
        at, schedule = self.at, self.schedule
        if at.epoch == schedule.epochs:
            return
        marks = math.floor(at.done * schedule.validations + 1e-9)
        is_behind = at.done > at.epochs / schedule.epochs
        validates = marks > at.marks and self.budget.allows_validation(is_behind=is_behind)
        if validates or at.step % _STEPS_UNREAD[self.device.type] == 0:
            self._check_losses()
        if validates and not at.stopped:
            at.marks = marks
            self._validate()
            is_stale = schedule.patience is not None and at.stale >= schedule.patience
            if is_stale and at.done > schedule.warmup and not at.stopped:
                at.stopped = "no improvement"
        if not at.stopped and self.budget.allows_checkpoint(schedule.checkpoint_seconds):
            self._save()
        if self.progress is not None:
            self.progress(at.step, at.step + self._steps_left())

    def _validate(self) -> None:
        at = self.at
        self._seed(_VALIDATE)
        with torch.no_grad(), mixed_precision(self.dtype, self.device):
            result = processes.gather(self.objective.validate(at.done))[0]
        self.validated_step = at.step
        if result is None:
            return
        score = float(result.score) if math.isfinite(result.score) else None
        if at.step and result.collapse:
            self._fail(f"collapsed at step {at.step:,}: {result.collapse}")
        elif at.step and score is None:
            self._fail_by_divergence("the validation score is not finite")
        else:
            self._rank(score)
        self.times.validation = self._lap()
        self.times.validated_at = self.times.elapsed
        figures = {name: float(v) for name, v in result.figures.items() if math.isfinite(v)}
        self.state.validations.append(ValidationPoint(at.step, self.times.elapsed, score, figures))

    def _rank(self, score: float | None) -> None:
        at = self.at
        is_better = score is None or at.best_score is None or score < at.best_score
        at.stale = 0 if is_better else at.stale + 1
        if is_better or (score == at.best_score and at.best_step != 0):
            at.best_score, at.best_step = score, at.step
            self.state.hold_best()

    def _finish(self) -> None:
        at = self.at
        if not at.has_failed:
            self._check_losses(is_over=True)
        if not at.has_failed and self.validated_step != at.step:
            self._validate()
        self.state.return_to_best()
        if at.has_failed and not at.best_step:
            if self.checkpoint is not None:
                processes.from_main(self.checkpoint.remove)
            raise TrainingError(f"training {at.stopped}")
        self._lap()
        if self.checkpoint is not None:
            self.state.save(self.checkpoint)
        if self.progress is not None:
            self.progress(at.step, at.step)

    def _read_losses(self) -> None:
        if self.unread:
            numbers = iter(torch.cat([values for _, values, _ in self.unread]).tolist())
            for names, _, seconds in self.unread:
                losses = {name: next(numbers) for name in names}
                self.state.monitor.record(losses, Outcome(int(next(numbers))), seconds)
            self.unread.clear()

    def _check_losses(self, *, is_over: bool = False) -> None:
        self._read_losses()
        if symptom := self.state.monitor.divergence(is_over=is_over):
            self._fail_by_divergence(symptom)

    def _fail_by_divergence(self, symptom: str) -> None:
        rate = max(group.learning_rate for group in self.state.optimizer.groups)
        self._fail(
            f"diverged at step {self.at.step:,}: {symptom}; try a learning rate below {rate:g}"
        )

    def _fail(self, reason: str) -> None:
        self.at.stopped, self.at.has_failed = reason, True

    def _save(self) -> None:
        if self.checkpoint is not None:
            self._read_losses()
            self.times.checkpointed_at = self.times.elapsed
            self.state.save(self.checkpoint)
            self.times.checkpoint = self._lap()
            self.times.checkpointed_at = self.times.elapsed

    def _steps_left(self) -> int:
        at, batches = self.at, len(self.plan)
        later_epochs = self.schedule.epochs - at.epoch - 1
        steps = math.ceil((batches - at.batch) / self.processes)
        steps += later_epochs * math.ceil(batches / self.processes)
        spent = self.times.elapsed - (self.times.first_step_end or 0.0)
        if at.step == 1 or spent <= 0:
            return steps
        return math.ceil(min(steps, max(0.0, self.budget.left) * (at.step - 1) / spent))

    def _lap(self) -> float:
        """Agree on the time and on Ctrl-C. Returns the seconds since the last call."""
        reports = processes.gather((monotonic() - self.origin, self.heard_interrupt))
        before, self.times.elapsed = self.times.elapsed, reports[0][0]
        self.is_interrupted = any(heard for _, heard in reports)
        return self.times.elapsed - before

    def _seed(self, *place: int) -> None:
        reseed(self.schedule.seed, self.device, *place)

    def _interrupt_deferred(self) -> AbstractContextManager[None]:
        """Let Ctrl-C wait for the end of the step and a checkpoint. A second one acts at once."""

        def note() -> None:
            self.heard_interrupt = True

        if self.checkpoint is None:
            return nullcontext()
        # A launcher passes on the terminal's signal, so its processes hear each one twice.
        return interrupts.deferred(note, only_first=self.processes == 1)
