"""Evaluating with two real processes. Each runs this file as a script, as a launcher would."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dysarthric as dy
from dysarthric.audio import encode_wav
from dysarthric.cli import main

CLIPS = 24
UNREADABLE = 4
RANK = int(os.environ.get("RANK", 0))


class Sociable(dy.Recognizer):
    """Hears a clip's length, with a confidence that depends on the other clips in its batch."""

    group_seconds = 0.5

    def __init__(self, preset="fast", fault=None):
        self.preset, self.fault, self.heard = preset, fault, []

    @property
    def settings(self):
        return {"model": "sociable", "preset": self.preset}

    def recognize(self, clips):
        if self.fault and self.heard and clips:
            self.fault()
        self.heard += map(len, clips)
        return [dy.Transcript(f"clip {len(c)}", len(c) / sum(map(len, clips))) for c in clips]


def run_out_of_memory():
    raise RuntimeError("out of\nmemory")


def take_part(folder):
    """Each process works in a folder of its own, as if on another machine."""
    manifest, report = str(folder / "manifest.csv"), {}

    def command(name, out, recognizer):
        dy.load_recognizer = lambda **_: recognizer
        report[name] = main(["evaluate", manifest, "--out", out]), recognizer.heard
        (folder / f"report{RANK}.json").write_text(json.dumps(report))

    command("whole", "whole", Sociable())
    command("exists", "whole", Sociable())
    command("differs", "differs", Sociable("exact" if RANK else "fast"))
    command("fails", "resumed", Sociable(fault=run_out_of_memory if RANK else None))
    command("resumes", "resumed", Sociable())
    corpus = dy.load_corpus(manifest)
    report["python"] = dy.evaluate(Sociable(), corpus, sharded=True).to_dict()
    report["alone"] = dy.training.from_main(lambda: dy.evaluate(Sociable(), corpus).to_dict())
    (folder / f"report{RANK}.json").write_text(json.dumps(report))
    kill = (lambda: os.kill(os.getpid(), signal.SIGKILL)) if RANK else None
    command("killed", "killed", Sociable(fault=kill))


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    rows = ["audio,speaker,take,text"]
    for number in range(CLIPS):
        samples = 1700 + number * 997 % 2000
        data = encode_wav(dy.Signal(np.zeros(samples, np.float32), 16000))
        (folder / f"{number}.wav").write_bytes(b"damaged" if number == UNREADABLE else data)
        take = UNREADABLE if number == UNREADABLE + 1 else number
        rows.append(f"{number}.wav,s{take % 3},{take},clip {1700 + take * 997 % 1999}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    settings |= {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
    settings["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    running = []
    for rank in "01":
        (folder / f"disk{rank}").mkdir()
        running.append(
            subprocess.Popen(
                [sys.executable, __file__, folder],
                cwd=folder / f"disk{rank}",
                env=os.environ | settings | {"RANK": rank, "LOCAL_RANK": rank},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
    try:
        printed = [process.communicate(timeout=120) for process in running]
    finally:
        for process in running:
            process.kill()
    reports = [json.loads((folder / f"report{rank}.json").read_text()) for rank in range(2)]
    assert "killed" in reports[0], printed
    return folder, reports, printed


@pytest.fixture(scope="module")
def alone(launched):
    recognizer = Sociable()
    return dy.evaluate(recognizer, dy.load_corpus(launched[0] / "manifest.csv")), recognizer.heard


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_two_processes_share_the_work_and_write_the_files_of_one(launched, alone):
    folder, reports, printed = launched
    assert contents(folder / "disk0/whole") == alone[0].files()
    assert len(alone[0].unreadable) == 1
    (status, first), (other_status, second) = (report["whole"] for report in reports)
    assert status == other_status == 0
    assert sorted(first + second) == sorted(alone[1]) and min(len(first), len(second)) > CLIPS / 3
    assert not list((folder / "disk1").iterdir())
    assert printed[0][0].count("Report:") == 2
    assert "WER" not in printed[1][0] and "error" not in printed[1][1]


def test_python_shards_only_when_asked(launched, alone):
    expected = json.loads(json.dumps(alone[0].to_dict()))
    assert [report[call] for report in launched[1] for call in ("python", "alone")] == [
        expected
    ] * 4


def test_a_failure_anywhere_ends_all_with_one_line(launched):
    _, reports, printed = launched
    assert {report[run][0] for report in reports for run in ("exists", "differs", "fails")} == {1}
    exists, differs, fails, killed = (
        line for line in printed[0][1].splitlines() if line.startswith("error: ")
    )
    assert "hypotheses.csv: already exists" in exists
    assert "differ in their preset (fast and exact)" in differs
    assert fails == "error: process 1: RuntimeError: out of memory"
    assert (reports[0]["killed"][0], killed) == (1, "error: lost contact with another process")
    assert "Traceback" not in printed[0][1] + printed[1][1]


def test_a_run_resumes_with_any_number_of_processes(launched, alone):
    folder, reports, _ = launched
    recognizer = Sociable()
    dy.evaluate(recognizer, dy.load_corpus(folder / "manifest.csv"), out=folder / "disk0/killed")
    for name in ("resumed", "killed"):
        assert contents(folder / "disk0" / name) == alone[0].files()
    first_turn = reports[0]["whole"][1][:3] + reports[1]["fails"][1]
    left = sorted(set(alone[1]) - set(first_turn))
    assert sorted(recognizer.heard) == left
    assert sorted(reports[0]["resumes"][1] + reports[1]["resumes"][1]) == left


def test_a_lone_process_loads_neither_torch_nor_accelerate(launched):
    script = (
        "import sys, dysarthric as dy; from test_sharding import Sociable;"
        "dy.evaluate(Sociable(), dy.load_corpus(sys.argv[1]), sharded=True).files();"
        "assert not {'torch', 'accelerate'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, launched[0] / "manifest.csv"]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)


if __name__ == "__main__":
    take_part(Path(sys.argv[1]))
