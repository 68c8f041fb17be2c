"""Every command that writes is killed, interrupted and given a full disk.

A kill leaves just what has reached the operating system. So one run is copied before each of its
file operations, and those copies are all that a kill can leave, along with files cut in half.

``DYSARTHRIC_MOMENTS=N`` adds the slow commands, and runs each again after N moments of each kind.
"""

import builtins
import contextlib
import errno
import io
import json
import os
import random
import re
import shlex
import shutil
import tarfile
import threading
from collections.abc import Callable
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import dysarthric as dy
from dysarthric import storage
from dysarthric.cli import main
from dysarthric.commands.profile import Profile
from dysarthric.experiments.runs import Runs
from dysarthric.training.budget import Budget

resource = pytest.importorskip("resource")

WIDE = int(os.environ.get("DYSARTHRIC_MOMENTS", 0))
FORMATS = Path(__file__).parent / "formats"
RATE = 16_000
HIDDEN_OR_UNFINISHED = re.compile(
    r"(^|/)(\.|progress\.jsonl|runs\.unfinished|ablation-cache)|part$"
)
CLOCKS = re.compile("seconds|minutes|revision|delay|latency|profile_bytes")


def open_results(out):
    kind = json.loads((out / "results.json").read_bytes())["format"].removeprefix("dysarthric ")
    storage.read_json(out / "results.json", kind, 1)


def open_model(out):
    dy.load_recognizer(out, preset="exact", device="cpu")


def open_corpus(out):
    for utterance in dy.load_corpus(out):
        utterance.load()


class Case(NamedTuple):
    """A command, the options of an earlier run with another result, and how a result is opened.

    ``together`` matches the files that must all come from one run. A command that ``adds`` to its
    own result is only run again where it left no new one.
    """

    command: str
    earlier: str = ""
    open: Callable[[Path], object] = open_results
    together: str = ".*"
    is_slow: bool = False
    adds: bool = False


MODEL = "--model {formats}/model-1 --device cpu"
TUNING = f"{MODEL} --language xx --epochs 1 --members 1 --precision float32"
FUSION = "--stream pitch --layers 2 --width 4 --epochs 1 --language xx"
INVERSION = "--encoder none --units 4 --layers 1 --stride 4 --steps 2"
evaluation = partial(Case, open=dy.Evaluation.load)
each_file = partial(Case, open=lambda out: None, together="$^")
experiment = partial(Case, earlier="--seed 1", together="[^/]*", is_slow=True)
CASES = {
    "demo": evaluation(f"demo {MODEL} --preset exact", "--model {formats}/profile-1", is_slow=True),
    "evaluate": evaluation(f"evaluate {{few}} {MODEL} --preset exact", "--microphone all"),
    "score": evaluation("score {table}", "--microphone all"),
    "vote": evaluation("vote {scored} {scored} {formats}/evaluation-1", is_slow=True),
    "compare": Case("compare {scored} {formats}/evaluation-1", "{scored}"),
    "export": Case("export {few} --format audiofolder", "--format nemo", open_corpus),
    "augment": Case("augment {few} --method volume", "--seed 1", open_corpus),
    "enhance": each_file("enhance {few} --method wiener", "--method subtraction"),
    "features": each_file("features {few} --method fbank", "--method mfcc"),
    "finetune": Case(f"finetune {{s1}} {TUNING}", "--seed 1", open_model),
    "personalize": Case(f"personalize {{s1}} {TUNING} --preset exact", "--seed 1", open_model),
    "commands enroll": Case(f"commands enroll {{few}} {MODEL}", "--language xx", Profile.read),
    "convert train": Case(
        "convert train {few} {s2} --size small --steps 1 --batch-size 1",
        "--seed 1",
        dy.conversion.Converter.load,
        is_slow=True,
    ),
    "convert apply": each_file(
        "convert apply {formats}/converter-1 {few}", "--reverse", is_slow=True
    ),
    "fusion train": Case(
        f"fusion train {{s1}} {FUSION}", "--seed 1", dy.fusion.load_recognizer, is_slow=True
    ),
    "inversion train": Case(
        f"inversion train {{tracks}} {INVERSION}", "--seed 1", dy.inversion.Inverter.load
    ),
    "inversion evaluate": Case("inversion evaluate {inverter} {tracks}", is_slow=True),
    "inversion apply": each_file("inversion apply {inverter} {few}"),
    "experiment baseline": Case(f"experiment baseline {{few}} {MODEL}", "--include-audio"),
    "experiment finetune": experiment(f"experiment finetune {{all}} {TUNING}"),
    "experiment adaptation": experiment(
        f"experiment adaptation {{all}} {TUNING} --preset exact --speaker s1 --enrolment 0.1"
    ),
    "experiment methods": experiment(
        f"experiment methods {{all}} {TUNING} --preset exact --speaker s1 --only two-step "
        "--first-epochs 1"
    ),
    "experiment conversion": experiment(
        f"experiment conversion {{all}} {MODEL} --language xx --size small --steps 1 "
        "--batch-size 1 --no-finetune"
    ),
    "experiment commands": experiment(
        f"experiment commands {{few}} {MODEL} --examples 1", earlier="--examples 0"
    ),
    "experiment ablation": experiment("experiment ablation {plan}", earlier="", together=".*"),
    "experiment fusion": experiment(f"experiment fusion {{s1}} {FUSION}", together=".*"),
    "experiment inversion": experiment(
        f"experiment inversion {{tracks}} {INVERSION} --folds 2 --system RI"
    ),
}


def tones(text, seed):
    """Synthetic audio: a tone for each letter."""
    rng, time = np.random.default_rng(seed), np.arange(3200) / RATE
    samples = np.concatenate([np.sin(time * 900 * 1.2 ** (ord(c) % 4)) for c in text])
    return dy.Signal(0.3 * samples + 0.01 * rng.standard_normal(len(samples)), RATE)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("inputs"), []
    texts = [a + b + c for a in "ab" for b in "cd" for c in "abc"]
    for speaker, severity in {"s1": "severe", "s2": "control"}.items():
        for text in texts:
            name = f"{speaker}-{text}"
            (home / f"{name}.wav").write_bytes(dy.audio.encode_wav(tones(text, len(rows))))
            np.save(home / name, np.sin(np.arange(120) / 20 + len(rows)).reshape(2, 60).T)
            rows.append(f"{name}.wav,{text},{speaker},{severity}")
    few = [*rows[:2], "s1-bca.wav,aca,s1,severe", "s1-bcb.wav,acb,s1,severe"]
    tables = {"all": rows, "s1": rows[:12], "s2": rows[12:16], "few": few}
    for name, chosen in tables.items():
        (home / f"{name}.csv").write_text("\n".join(["audio,text,speaker,severity", *chosen]))
    tracks = [f"s1-{text}.wav,s1-{text}.npy,100,s1" for text in texts[:8]]
    (home / "tracks.csv").write_text("\n".join(["audio,ema,ema_rate,speaker", *tracks]))
    (home / "plan.toml").write_text(
        f"corpus = 'all.csv'\nlanguage = 'xx'\n[variants.stock]\nmodel = '{FORMATS}/model-1'\n"
        "decoder = { preset = 'exact' }\n[variants.tuned]\nbase = 'stock'\nenhancement = 'wiener'\n"
        "adaptation = 'finetune'\nrecipe = { epochs = 1, members = 1, precision = 'float32' }"
    )
    places = {name: home / f"{name}.csv" for name in (*tables, "tracks")}
    places |= {"formats": FORMATS, "table": FORMATS / "evaluation-1/hypotheses.csv"}
    places |= {"plan": home / "plan.toml", "scored": home / "scored", "inverter": home / "inverter"}
    dy.score(places["table"], out=places["scored"])
    assert not run(f"inversion train {places['tracks']} {INVERSION} --out {places['inverter']}")
    return {name: shlex.quote(str(path)) for name, path in places.items()}


@pytest.fixture(autouse=True)
def one_worker_and_many_checkpoints(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr(Budget, "allows_checkpoint", lambda *_: True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    umask = os.umask(0o022)
    yield
    os.umask(umask)
    torch.set_num_threads(threads)


def run(command):
    """The last line of the command's complaint; empty if it succeeds."""
    log = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        status = main(shlex.split(command))
    return ["stopped", *log.buffer.getvalue().decode().splitlines()][-1] if status else ""


def contents(home):
    """Each path under a folder, with its bytes or ``None`` for a folder, and its time."""
    return {
        path.relative_to(home).as_posix(): (
            (None, 0) if path.is_dir() else (path.read_bytes(), path.stat().st_mtime_ns)
        )
        for path in sorted(home.rglob("*"))
    }


def put_back(home, state):
    shutil.rmtree(home)
    home.mkdir()
    for name, (data, time) in state.items():
        if data is None:
            (home / name).mkdir()
        else:
            (home / name).write_bytes(data)
            os.utime(home / name, ns=(time, time))


def results(state):
    return {
        # A replaced take is out of the manifest, whether or not it has been moved.
        name.removeprefix("out/").replace("set-aside/", "takes/"): data
        for name, (data, _) in state.items()
        if data is not None and not HIDDEN_OR_UNFINISHED.search(name)
    }


def timeless(files):
    """Without how long things took, which pages and records state."""

    def read(name, data):
        if name.endswith(".json"):
            keep = lambda table: {k: v for k, v in table.items() if not CLOCKS.search(k)}  # noqa: E731
            return json.loads(data, object_hook=keep)
        return data.rstrip().endswith(b"</html>") if name.endswith(".html") else data

    return {name: read(name, data) for name, data in files.items()}


@contextlib.contextmanager
def before_each_write(home, act):
    """Call ``act`` with the name and path of each operation that may change the folder."""
    busy = threading.local()

    def watched(function, name):
        def call(path, *rest, **named):
            mode = rest[0] if rest else named.get("mode", "r")
            reads = name == "open" and (
                not mode & os.O_CREAT if function is os_open else "r" in mode
            )
            is_ours = str(path).startswith(str(home)) or "dir_fd" in named
            if is_ours and not reads and not getattr(busy, "now", False):
                busy.now = True
                try:
                    act(name, path)
                finally:
                    busy.now = False
            return function(path, *rest, **named)

        return call

    os_open = os.open
    with pytest.MonkeyPatch.context() as patch:
        for name in ("open", "mkdir", "rename", "replace", "rmdir", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name), name))
        for module, name in ((io, "open"), (builtins, "open"), (tarfile, "bltn_open")):
            patch.setattr(module, name, watched(getattr(module, name), "open"))
        yield


def killed(home, attempt):
    """Every state that a kill could leave, and the number of operations in a whole run."""
    states, operations = [contents(home)], []

    def note(name, _):
        now, last = contents(home), states[-1]
        for path, (data, time) in now.items() if operations[-1:] == ["open"] else ():
            had = len(last.get(path, (b"",))[0] or b"")
            if data and len(data) > had:
                states.append({**now, path: (data[: (had + len(data)) // 2], time)})
        if now != last:
            states.append(now)
        operations.append(name)

    with before_each_write(home, note):
        assert not attempt()
    return states[1:], len(operations)


def disturbed(home, attempt, moment, *, is_full):
    """Press Ctrl-C at an operation, or leave no room from then on."""
    limits, count = resource.getrlimit(resource.RLIMIT_FSIZE), iter(range(-moment, 10**9))

    def disturb(name, path):
        if (since := next(count)) == 0 and not is_full:
            raise KeyboardInterrupt
        if since >= 0 and is_full:
            resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
            is_new_entry = name == "mkdir" and not Path(path).exists()
            if is_new_entry or (since == 0 and name in ("rename", "replace")):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    try:
        with before_each_write(home, disturb):
            complaint = attempt()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    if is_full and complaint:
        assert re.search("no space|too large", complaint, re.IGNORECASE)
    return contents(home)


def survives(home, attempt, case, seed):
    """Check a command from the folder's present state. Returns how many moments were tried."""
    start, rng = contents(home), random.Random(seed)
    states, operations = killed(home, attempt)
    old, new = results(start), results(contents(home))
    assert new and states

    def check_what_opens(state):
        put_back(home, state)
        try:
            case.open(home / "out")
        except (dy.DysarthricError, FileNotFoundError):
            assert not old, "the earlier result no longer opens"
            return {}
        found = results(contents(home))
        sets = [
            timeless({n: data for n, data in each.items() if re.fullmatch(case.together, n)})
            for each in (found, old, new)
        ]
        assert sets[0] in sets[1:], "the files are from different runs, or some are missing"
        for name in found:
            assert timeless({name: found[name]}) in [
                timeless({name: each[name]}) for each in (old, new) if name in each
            ]
        return found

    def check_it_completes(state):
        if case.adds and timeless(check_what_opens(state)) == timeless(new):
            return
        put_back(home, state)
        complaint = attempt()
        # A run that was stopped as it cleared up had finished.
        assert not complaint or "already exists" in complaint
        assert timeless(results(contents(home))) == timeless(new)
        assert complaint or not [n for n in contents(home) if re.search(r"\.(draft|part)$", n)]

    def some(items, count):
        return rng.sample(items, min(count, len(items)))

    for state in (opened := some(states, 10**6 if WIDE else 12)):
        check_what_opens(state)
    for state in (resumed := some(states, WIDE or 1)):
        check_it_completes(state)
    moments = {is_full: some(range(operations), WIDE or is_full) for is_full in (True, False)}
    for is_full, chosen in moments.items():
        for moment in chosen:
            put_back(home, start)
            state = disturbed(home, attempt, moment, is_full=is_full)
            check_what_opens(state)
            check_it_completes(state)
    counts = map(len, (opened, resumed, *moments.values()))
    print("kills opened {}, resumed {}; full disks {}; Ctrl-C {}".format(*counts))


def assert_is_private(directory, inputs):
    """Only the owner has access, and only tables that locate audio hold an absolute path."""
    roots = [Path(shlex.split(inputs["all"])[0]).parent, FORMATS, directory]
    absolute_path = re.compile("|".join(rf"(?<!\.){re.escape(str(root))}" for root in roots))
    for path in (directory, *directory.rglob("*")):
        assert path.stat().st_mode & 0o077 == 0, path
        if path.is_file() and path.name not in (
            "hypotheses.csv",
            "manifest.json",
            "manifest.jsonl",
            "manifest.csv",
        ):
            assert not absolute_path.search(path.read_text(errors="replace")), path


@pytest.mark.parametrize("name", [n for n, case in CASES.items() if WIDE or not case.is_slow])
def test_a_command_survives(name, inputs, tmp_path):
    case = CASES[name]
    command = f"{case.command} --out {shlex.quote(str(tmp_path))}/out".format(**inputs)
    earlier = partial(run, f"{command} {case.earlier.format(**inputs)}")
    if WIDE:
        survives(tmp_path, earlier, case, name)
        shutil.rmtree(tmp_path / "out")  # put_back recreates files with the default permissions.
    assert not earlier()
    assert_is_private(tmp_path / "out", inputs)
    survives(tmp_path, partial(run, f"{command} --overwrite"), case, name)


@pytest.mark.parametrize("name", ["finetune", "personalize", "commands enroll", "inversion train"])
def test_a_saved_model_names_no_input_and_moves_with_its_base(name, inputs, tmp_path):
    directory = tmp_path / "jane-doe"
    shutil.copytree(Path(shlex.split(inputs["all"])[0]).parent, directory / "jane-audio")
    shutil.copytree(FORMATS / "model-1", directory / "models" / "model-1")
    manifests = {}
    for table in ("s1", "few", "tracks"):
        rows = (directory / "jane-audio" / f"{table}.csv").read_text().splitlines()
        missing_row = rows[1].replace("s1-aca.wav", "jane-missing.wav")
        (manifest := directory / "jane-audio" / f"jane-{table}.csv").write_text(
            "\n".join([*rows, missing_row])
        )
        manifests[table] = shlex.quote(str(manifest))
    command = CASES[name].command.format(formats=shlex.quote(f"{directory}/models"), **manifests)
    assert not run(f"{command} --out {shlex.quote(str(directory))}/out")
    for path in (directory / "out").iterdir():
        assert not re.search(rb"jane|s1-[abcd]{3}|/models/m\b", path.read_bytes()), path

    moved = directory.rename(tmp_path / "moved")
    CASES[name].open(moved / "out")
    if name == "commands enroll":
        assert Profile.read(moved / "out").model == str((moved / "models" / "model-1").resolve())


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("moment", ["while stopped", "while running"])
def test_an_experiment_keeps_another_commands_result(moment, inputs, tmp_path, monkeypatch):
    out = f"--out {shlex.quote(str(tmp_path))}"
    command = f"{CASES['experiment finetune'].command} {out}".format(**inputs)
    score = partial(dy.score, FORMATS / "evaluation-1/hypotheses.csv", out=tmp_path)
    with monkeypatch.context() as patch:
        if moment == "while stopped":
            patch.setattr(Runs, "finetune", lambda *_, **__: interrupt())
            assert run(command)
            score()
        else:
            finish = Runs.finish
            patch.setattr(Runs, "finish", lambda *arguments: score() and finish(*arguments))
            assert "already exists" in run(command)
    assert "already exists" in run(command)
    assert dy.Evaluation.load(tmp_path).wer == dy.Evaluation.load(FORMATS / "evaluation-1").wer


def test_an_experiment_resumes_over_its_own_report(inputs, tmp_path, monkeypatch):
    out = f"--out {shlex.quote(str(tmp_path))}"
    command = f"{CASES['experiment finetune'].command} {out}".format(**inputs)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "remove_folder", lambda path: path.name == "runs" and interrupt())
        assert run(command)
    assert (tmp_path / "results.json").exists()
    assert not run(command)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "results.json", "runs"}
    assert_is_private(tmp_path / "runs", inputs)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("experiment")])
def test_a_second_experiment_in_one_directory_is_refused(name, inputs, tmp_path):
    command = f"{CASES[name].command} --out {shlex.quote(str(tmp_path))}".format(**inputs)
    with storage.lock_directory(tmp_path, "experiment"):
        assert "another experiment is running" in run(command)
    assert not any(tmp_path.iterdir())


def test_frame_ctc_keeps_another_runs_checkpoint(inputs, tmp_path):
    corpus = dy.load_corpus(shlex.split(inputs["few"])[0])

    def train(seed):
        options = {"schedule": dy.training.Schedule(1, seed=seed), "language": "xx"}
        dy.frame_ctc.train(corpus, lambda u: dy.features.mfcc(u.load()), folder=tmp_path, **options)

    train(seed=0)
    expected = contents(tmp_path)[".checkpoint/state.safetensors"]
    assert_is_private(tmp_path / ".checkpoint", inputs)
    with pytest.raises(dy.FileError, match="differs in seed"):
        train(seed=1)
    assert contents(tmp_path)[".checkpoint/state.safetensors"] == expected


def test_a_profile_that_is_updated_in_place_survives(inputs, tmp_path):
    out = shlex.quote(str(tmp_path / "out"))
    command = f"{CASES['personalize'].command} --out {out}".format(**inputs)
    assert not run(command)
    update = partial(run, f"{command} --model {out} --seed 1 --overwrite")
    survives(tmp_path, update, Case("", open=open_model, adds=True), "update")


def test_an_export_onto_itself_survives(inputs, tmp_path):
    out = shlex.quote(str(tmp_path / "out"))
    assert not run(f"export {inputs['few']} --format audiofolder --out {out}")
    again = partial(run, f"export {out} --format nemo --out {out} --overwrite")
    survives(tmp_path, again, Case("", open=open_corpus, adds=True), "itself")


def as_command(call):
    try:
        call()
    except (dy.DysarthricError, KeyboardInterrupt) as error:
        return str(error) or "stopped"
    return ""


def test_takes_survive(inputs, tmp_path):
    def save(text, key, **how):
        session = dy.recorder.Session(tmp_path / "out", ["ab", "cd"])
        session.save(text, tones(text, key), key=key, **how)

    save("ab", 1)
    save("cd", 2)
    save("ab", 4, replaces="takes/ab-000000000001.wav")
    assert_is_private(tmp_path / "out", inputs)
    again = partial(as_command, partial(save, "cd", 3, replaces="takes/cd-000000000002.wav"))
    survives(tmp_path, again, Case("", open=open_corpus, together="manifest.csv"), "record")


def test_tones_survive(tmp_path):
    save = partial(as_command, partial(dy.commands.save_tones, "12", tmp_path / "out"))
    assert not save()
    survives(tmp_path, save, each_file("", adds=True), "tones")


def test_a_download_survives(tmp_path, tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("site")
    for part in ("F", "M"):
        session = site / f"{part}01/Session1"
        clip = dy.audio.encode_wav(tones("ab", 0))
        storage.write_files(session, {"prompts/0001.txt": b"ab", "wav_headMic/0001.wav": clip})
        shutil.make_archive(site / part, "bztar", site, f"{part}01")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        command = (
            f"download torgo --accept-terms --url http://127.0.0.1:{server.server_port} "
            f"--out {shlex.quote(str(tmp_path))}/out --parts"
        )
        assert not run(f"{command} F")
        survives(tmp_path, partial(run, f"{command} F,M"), Case("", open=open_corpus), "download")
        server.shutdown()
