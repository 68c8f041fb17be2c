import json
import math
import os
import resource
import runpy
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dysarthric import training
from dysarthric.errors import DysarthricError, FileError
from dysarthric.training import History, Schedule, TrainingError, Validation, checkpoint, loop
from dysarthric.training.monitor import Monitor, Outcome
from dysarthric.training.optimizer import Optimizer

SCRIPT = Path(__file__).with_name("training_task.py")
script = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
CPU, SCHEDULE, Regression, untimed = script.CPU, script.SCHEDULE, script.Regression, script.untimed
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def fit(task, folder=None, *, overwrite=False, progress=None, **changes):
    schedule, device = replace(SCHEDULE, **changes), task.extra.device
    return training.fit(
        task, schedule, device=device, folder=folder, overwrite=overwrite, progress=progress
    )


def reference(task, processes=1, clip_norm=1.0):
    """A plain AdamW loop. Returns each step's loss."""
    groups = task.groups()
    optimizer = torch.optim.AdamW(
        {"params": list(g.parameters.values()), "weight_decay": g.weight_decay, "betas": g.betas}
        for g in groups
    )
    losses = []
    for epoch in range(4):
        plan = task.epoch(np.random.default_rng([3, epoch]), processes)
        for first in range(0, len(plan), processes):
            middle = (epoch + (first + processes / 2) / len(plan)) / 4
            for settings, group in zip(optimizer.param_groups, groups, strict=True):
                shape = np.interp(middle, [0, 0.1, 0.5, 1], [0, 1, 1, 0])
                settings["lr"] = group.learning_rate * float(shape)
            optimizer.zero_grad()
            batches = plan[first : first + processes]
            loss = sum(sum(task.losses(batch, 0).values()) for batch in batches) / processes
            loss.backward()
            torch.nn.utils.clip_grad_norm_([*task.layer.parameters(), task.extra], clip_norm)
            optimizer.step()
            with torch.no_grad():
                task.after_step(batches[0])
            losses.append(loss.item())
    return losses


def noisy(**options):
    return Regression(noisy=True, ragged=True, **options)


def crashing(step, **options):
    task = noisy(**options)
    task.on_step = lambda now: 1 / (now != step)
    return task


def assert_same_run(task, history, other, other_history):
    assert task.values() == other.values()
    assert torch.equal(task.trail, other.trail)
    assert untimed(history) == untimed(other_history)


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test moves it."""
    clock = SimpleNamespace(now=0.0)
    clock.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(loop, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def ticking(monkeypatch):
    """A second passes at every look, so a checkpoint falls due every 20 steps."""
    monkeypatch.setattr(loop, "monotonic", count().__next__)


@pytest.fixture
def rates(monkeypatch):
    rates, update = [], Optimizer.update

    def noted(self, losses, rate):
        rates.append(rate)
        return update(self, losses, rate)

    monkeypatch.setattr(Optimizer, "update", noted)
    return rates


def paced(clock, step, validation=0.0):
    task = noisy(scores=count(0, -1))
    task.on_step = lambda _: clock.wait(step)
    task.on_validate = lambda: clock.wait(validation)
    return task


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("clip_norm", [1.0, None])
def test_matches_a_plain_adamw_loop(device, clip_norm):
    task, plain = (Regression(ragged=True, device=torch.device(device)) for _ in range(2))
    seen = []
    history = fit(task, clip_norm=clip_norm, progress=lambda *counts: seen.append(counts))
    losses = reference(plain, clip_norm=clip_norm or math.inf)

    assert task.values() == pytest.approx(plain.values(), abs=1e-5)
    torch.testing.assert_close(task.trail, plain.trail)
    assert [sum(p.losses.values()) for p in history.losses] == pytest.approx(losses, rel=1e-4)
    steps = len(losses)
    assert (history.steps, history.kept_step, history.epochs) == (steps, steps, 4)
    assert history.stopped == "finished"
    assert [done for done, _ in seen] == list(range(1, steps + 1))
    assert all(abs(total - steps) <= 3 for _, total in seen)
    assert History.from_dict(json.loads(json.dumps(history.to_dict()))) == history


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns_the_same(device, precision):
    task, plain = (Regression(device=torch.device(device)) for _ in range(2))
    fit(task, precision=precision)
    fit(plain)
    assert task.outputs.dtype == getattr(torch, precision)
    assert plain.outputs.dtype == torch.float32
    assert task.values() == pytest.approx(plain.values(), abs=0.03)


def test_float16_lowers_its_loss_scale_until_gradients_fit():
    task = Regression()
    task.on_step = lambda _: 1000
    history = fit(task, precision="float16")
    assert 0 < history.skipped < 16
    assert (history.stopped, history.kept_step) == ("finished", 24)


def test_a_pass_without_gradients_does_not_cut_off_the_next():
    task = Regression()
    losses = task.losses

    def look_first(batch, done):
        with torch.no_grad():
            losses(batch, done)
        return losses(batch, done)

    task.losses = look_first
    assert fit(task, precision="bfloat16").kept_step == 24


@pytest.mark.parametrize(("has", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_precision_follows_the_processor(monkeypatch, has, expected):
    monkeypatch.setattr("dysarthric.models.hardware.cpu_has_bfloat16", lambda: has)
    assert training.compute_dtype(Schedule(1), CPU) == expected


def test_draws_follow_the_seed_and_leave_the_callers_generator_alone():
    def draws(seed):
        task, drawn = Regression(), []
        task.on_step = lambda _: drawn.append(torch.rand(()).item())
        torch.rand(3)
        before = torch.get_rng_state()
        fit(task, seed=seed)
        assert torch.equal(torch.get_rng_state(), before)
        return drawn

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 48


@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([5, 3, 1, 2, 4], 2),
        ([5, 1, 3, 1, 4], 3),
        ([5, 5, 6, 7, 5], 0),
        ([math.nan, 9, 8, 9, 9], 2),
        ([None] * 5, 4),
    ],
)
def test_keeps_the_best_parameters(scores, kept):
    task = Regression(scores=scores)
    history = fit(task)
    assert task.values() == task.validated[kept]
    assert history.kept_step == 6 * kept
    steps = [point["step"] for point in untimed(history)["validations"]]
    assert steps == ([] if scores[0] is None else [0, 6, 12, 18, 24])


@pytest.mark.parametrize(("warmup", "steps"), [(0.1, 6), (0.5, 14)])
def test_stops_without_improvement_but_not_in_the_warm_up(warmup, steps):
    task = Regression(scores=[5, 4, *[6] * 11])
    history = fit(task, patience=2, validations=12, warmup=warmup)
    assert (history.stopped, history.steps, history.kept_step) == ("no improvement", steps, 2)
    assert task.values() == task.validated[1]


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("is_loss_finite", [False, True])
def test_skips_an_update_that_is_not_finite(device, is_loss_finite):
    task, before = Regression(device=torch.device(device)), {}

    def spoil(step):
        before[step] = task.values()
        if step == 5:  # The root of 0 has an infinite slope.
            return 1 + (0 * task.extra).sqrt() if is_loss_finite else math.inf
        return None

    task.on_step = spoil
    history = fit(task)
    assert before[4] != before[5] == before[6] != before[7]
    assert (history.skipped, history.kept_step) == (1, 24)
    assert untimed(history)["losses"][4]["losses"] == {}


@pytest.mark.parametrize(
    ("rate", "factor", "epochs", "symptom"),
    [(0.05, math.nan, 100, "not finite"), (0.05, math.nan, 1, "not finite"), (100, 1, 100, "rose")],
)
def test_divergence_stops_early_and_leaves_no_checkpoint(tmp_path, rate, factor, epochs, symptom):
    task = Regression(rate)
    task.on_step, start = lambda _: factor, task.values()
    with pytest.raises(TrainingError, match=f"{symptom}.*learning rate below {rate:g}"):
        fit(task, tmp_path, epochs=epochs)
    assert len(task.calls) < 60
    assert task.values() == start
    assert list(tmp_path.iterdir()) == []


def test_reading_losses_late_as_on_a_gpu_changes_nothing(tmp_path, ticking, monkeypatch):
    whole = noisy()
    expected = fit(whole, validations=1)
    monkeypatch.setitem(loop._STEPS_UNREAD, "cpu", 16)
    with pytest.raises(ZeroDivisionError):
        fit(crashing(24), tmp_path, validations=1)
    task = noisy()
    assert_same_run(task, fit(task, tmp_path, validations=1), whole, expected)
    assert len(task.calls) < 8

    task.on_step = lambda _: math.nan
    with pytest.raises(TrainingError, match="diverged at step 32"):
        fit(task, epochs=100)


def test_a_loss_that_bounces_back_or_spikes_has_not_exploded():
    monitor = Monitor()
    for loss in [0.0, *[3.0] * 50, *[1e-7] * 50, *[3.0] * 50, *[1e4, 3.0, 3.0] * 50, *[-1e4] * 50]:
        monitor.record({"loss": loss}, Outcome.APPLIED, 0.0)
    assert monitor.divergence(is_over=True) == ""


def test_collapse_is_an_error_unless_the_run_had_improved(tmp_path):
    blank = Validation(0, collapse="every output is blank")
    with pytest.raises(TrainingError, match="collapsed at step 12: every output is blank"):
        fit(Regression(scores=[5, 6, blank]), tmp_path)

    task = Regression(scores=[replace(blank, score=5), 4, blank])
    history = fit(task, tmp_path)
    assert (history.steps, history.kept_step) == (12, 6)
    assert "every output is blank" in history.stopped
    assert task.values() == task.validated[1]
    assert fit(Regression(rate=0.01), tmp_path).stopped == "finished"


def test_a_score_that_is_not_finite_is_divergence():
    history = fit(Regression(scores=[5, 4, Validation(math.nan, {"loss": math.inf})]))
    assert history.stopped.startswith("diverged at step 12")
    assert untimed(history)["validations"][-1] == {"step": 12, "score": None, "figures": {}}


def test_the_curve_stays_small_and_holds_means():
    monitor, values = Monitor(), np.random.default_rng(0).random(4321)
    for value in values.tolist():
        monitor.record({"loss": value}, Outcome.APPLIED, 0.0)
    curve = monitor.curve()
    assert 250 <= len(curve) <= 500
    assert curve[-1].step == len(values)
    spans = pairwise([0, *(point.step for point in curve)])
    means = [values[start:end].mean() for start, end in spans]
    assert [point.losses["loss"] for point in curve] == pytest.approx(means)


def test_resumes_exactly_after_a_kill_while_saving(tmp_path):
    killed = subprocess.run([sys.executable, SCRIPT, "killed", tmp_path], check=False)
    assert killed.returncode == -signal.SIGKILL
    task, whole = noisy(), noisy()
    history = fit(task, tmp_path, minutes=1e6, checkpoint_seconds=1e6)
    assert_same_run(task, history, whole, fit(whole))
    assert len(task.calls) == history.steps - 9

    repeat = noisy()
    assert fit(repeat, tmp_path) == history
    assert (repeat.calls, repeat.values()) == ([], task.values())
    training.discard(tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_ctrl_c_keeps_every_step_and_the_best_parameters(tmp_path, device, precision):
    scores, device = [5, 1, 3, 4, 2], torch.device(device)
    task = noisy(scores=scores, device=device)
    task.on_step = lambda step: signal.raise_signal(signal.SIGINT) if step == 10 else None
    with pytest.raises(KeyboardInterrupt):
        fit(task, tmp_path, precision=precision, checkpoint_seconds=1e6)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    task, whole = noisy(scores=scores[2:], device=device), noisy(scores=scores, device=device)
    history = fit(task, tmp_path, precision=precision)
    assert_same_run(task, history, whole, fit(whole, precision=precision))
    assert len(task.calls) == history.steps - 10
    assert task.values() == whole.validated[1]


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, ticking):
    limits, task = resource.getrlimit(resource.RLIMIT_FSIZE), noisy()

    def fill(step):
        if step == 3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))

    task.on_step = fill
    try:
        with pytest.raises(FileError, match=r"safetensors: cannot write: file too large$"):
            fit(task, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.rglob("draft"))
    task, whole = noisy(), noisy()
    history = fit(task, tmp_path)
    assert_same_run(task, history, whole, fit(whole))
    assert len(task.calls) == history.steps - 1


def test_another_runs_checkpoint_is_refused_unless_overwritten(tmp_path, ticking):
    with pytest.raises(ZeroDivisionError):
        fit(crashing(5), tmp_path)
    other = noisy(rate=0.1)
    other.data = "sphere"
    changes = r"epochs \(was 4, now 2\), learning rate .*, data \(was plane, now sphere\)"
    with pytest.raises(FileError, match=changes):
        fit(other, tmp_path, epochs=2)
    for steps_taken in (12, 0):
        task = Regression()
        assert fit(task, tmp_path, overwrite=True, epochs=2).steps == 12
        assert len(task.calls) == steps_taken


def test_a_damaged_checkpoint_is_named(tmp_path):
    fit(Regression(), tmp_path)
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FileError, match=r"damaged checkpoint.*--overwrite"):
        fit(Regression(), tmp_path)
    assert fit(Regression(), tmp_path, overwrite=True).steps == 24


def test_a_second_run_in_the_folder_is_refused(tmp_path):
    def intrude(_):
        with pytest.raises(FileError, match="another run is training"):
            fit(Regression(), tmp_path, overwrite=True)

    task = Regression()
    task.on_step = intrude
    assert fit(task, tmp_path, epochs=1).steps == 6


def test_slow_checkpoints_are_spaced_out(tmp_path, clock, monkeypatch):
    save_file = checkpoint.save_file
    monkeypatch.setattr(checkpoint, "save_file", lambda *a: (clock.wait(4), save_file(*a)))
    history = fit(paced(clock, 5), tmp_path, epochs=20)
    between_first_and_last = clock.now - 5 * history.steps - 2 * 4
    assert 0.03 < between_first_and_last / clock.now <= 0.05


def test_the_budget_leaves_a_run_that_fits_alone(clock):
    task, free = paced(clock, 1, 2), paced(clock, 0)
    task.on_step = lambda step: clock.wait(8 if step == 1 else 1)
    history = fit(task, minutes=1.1)
    assert 0.6 * 66 < history.seconds < 0.7 * 66
    assert_same_run(task, history, free, fit(free))
    assert task.calls == free.calls


@pytest.mark.parametrize(("epochs", "validation"), [(45, 2), (60, 2), (10**5, 2), (10**5, 25)])
def test_a_long_run_ends_inside_its_budget(clock, rates, epochs, validation):
    task, seen = paced(clock, 1, validation), []
    history = fit(
        task, epochs=epochs, minutes=5, validations=10, progress=lambda *both: seen.append(both)
    )
    assert history.stopped == "time budget"
    assert 285 < history.seconds == clock.now <= 300
    assert history.validations[-1].step == history.kept_step == history.steps
    assert len(history.validations) >= (10 if validation == 2 else 4)
    assert history.steps > 150
    assert rates.index(1.0) < 0.3 * history.steps
    assert rates[-1] < 0.05
    assert seen[history.steps // 2][1] == pytest.approx(history.steps, rel=0.2)


def test_a_run_that_only_just_fits_has_its_rate_capped(clock, rates):
    history = fit(paced(clock, 1), epochs=40, minutes=5, decay=0)
    assert history.stopped == "finished"
    assert rates[50:211] == [1.0] * 161
    assert rates[211:] == pytest.approx([(300 - now) / 90 for now in range(211, history.steps)])


def test_the_budget_is_counted_across_resumes(tmp_path, clock):
    task = paced(clock, 1)
    task.on_step = lambda step: signal.raise_signal(signal.SIGINT) if step > 40 else clock.wait(1)
    with pytest.raises(KeyboardInterrupt):
        fit(task, tmp_path, epochs=100, minutes=1, checkpoint_seconds=60)
    clock.wait(1000)
    task = paced(clock, 1)
    history = fit(task, tmp_path, epochs=100, minutes=1, checkpoint_seconds=60)
    assert 57 < history.seconds == 40 + len(task.calls) <= 60


def test_a_budget_too_short_for_a_step_keeps_the_start(clock):
    history = fit(paced(clock, 1, 40), minutes=1)
    assert (history.stopped, history.steps, history.kept_step) == ("time budget", 0, 0)
    assert history.seconds == 40


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 0},
        {"epochs": 1.5},
        {"minutes": math.nan},
        {"minutes": 0},
        {"warmup": -0.1},
        {"decay": 0.95},
        {"patience": 0},
        {"validations": 0},
        {"clip_norm": 0},
        {"seed": -1},
        {"precision": "int8"},
        {"checkpoint_seconds": -1},
    ],
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(DysarthricError, match=f"^{next(iter(change))} must be "):
        replace(SCHEDULE, **change)


def test_an_empty_epoch_is_refused():
    task = Regression()
    task.epoch = lambda rng, processes: []
    with pytest.raises(DysarthricError, match="nothing to train on"):
        fit(task)


def test_schedules_and_histories_load_no_torch():
    code = "from dysarthric.training import History, Schedule; import sys; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """The folder of two CPU processes under ``accelerate launch``, and what each reported."""
    folder = tmp_path_factory.mktemp("launched")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--multi_gpu --num_processes 2 --main_process_port {port}".split()
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, SCRIPT]
    settings = {"HF_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    settings["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        [*command, "launched", folder], env=os.environ | settings, check=True, timeout=300
    )
    return folder, *(json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))


def test_two_processes_match_one_that_averages_their_batches(launched):
    _, main, other = launched
    plain = Regression()
    losses = reference(plain, processes=2)
    values, _, history = main["plain"]
    assert values == pytest.approx(plain.values(), abs=1e-5)
    assert [sum(p["losses"].values()) for p in history["losses"]] == pytest.approx(losses, rel=1e-4)
    assert other["plain"] == main["plain"]


def test_only_the_main_process_acts_and_all_hear_of_it(launched):
    folder, main, other = launched
    assert (main["is_main"], other["is_main"]) == (True, False)
    assert main["shared"] == other["shared"] == 0
    assert main["error"] == other["error"] == "somewhere: refused"
    assert (main["progress"], other["progress"]) == (list(range(1, 13)), [])
    assert not (folder / "disk1").exists()


def test_two_processes_resume_exactly(launched):
    folder, *reports = launched
    for report in reports:
        assert report["interrupted"] == 5
        assert report["resumed"] == report["repeated"] == reports[0]["whole"]
    with pytest.raises(FileError, match=r"processes \(was 2, now 1\)"):
        fit(noisy(), folder / "disk0")


def test_two_processes_stop_together(launched):
    _, main, other = launched
    assert "not finite" in main["diverged"]
    assert main["diverged"] == other["diverged"]
    assert main["hurried"][2]["stopped"] == "time budget"
    assert main["hurried"] == other["hurried"]
