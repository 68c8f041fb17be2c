import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import metadata

import pytest

import dysarthric as dy
from dysarthric import cli
from dysarthric.cli.progress import Pace
from dysarthric.reports import Table

PROGRAM = [sys.executable, "-m", "dysarthric"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
DEMO = dy.datasets.demo.load()
MANIFEST = DEMO[0].path.with_name("manifest.csv")
KETTLE = "please fill the kettle for me"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in an empty folder. Gives its status, its output and its error lines."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = cli.main([str(each) for each in arguments])
        output, errors = capsys.readouterr()
        return status, output, errors.splitlines()

    return run


@pytest.fixture
def loaded(monkeypatch, fast):
    """Share one copy of the real model between commands. Lists the options of each load."""
    requests = []

    def load_recognizer(model, **options):
        requests.append({"model": model, **options})
        return fast

    monkeypatch.setattr(dy, "load_recognizer", load_recognizer)
    monkeypatch.setattr(dy.recognition, "load_recognizer", load_recognizer)
    return requests


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    rows = "[bold]Zoë,open the gate,open a gate\nS2\x1b[2J,warm milk,warm milk\n"
    path.write_text(f"speaker,reference,hypothesis\n{rows}", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import dysarthric", {"torch", "transformers", "numpy"}),
        ("cli.main(['--help']); cli.main(['evaluate', '-h'])", {"torch", "transformers", "numpy"}),
        ("dy.datasets.demo.load()[0].load(); dy.datasets.torgo", {"torch", "transformers"}),
        ("dy.metrics.wer('warm milk', 'warm silk')", {"torch", "transformers"}),
        (f"cli.main(['inspect', {str(MANIFEST)!r}])", {"torch", "transformers"}),
        ("cli.main(['score', 'table.csv', '--out', 'scored'])", {"torch", "transformers", "bs4"}),
        (f"cli.main(['features', {str(DEMO[0].path)!r}, '--out', 'x'])", {"numba", "scipy.fft"}),
        ("cli.main(['transcribe', 'missing.wav'])", {"torch", "transformers"}),
    ],
    ids=["import", "help", "readers", "metrics", "inspect", "score", "features", "missing file"],
)
def test_slow_libraries_load_only_for_a_model(code, unwanted, table):
    script = (
        f"import sys, dysarthric as dy; from dysarthric import cli; {code}; print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=table.parent)
    modules = set(output.splitlines()[-1].decode().split())
    assert "dysarthric" in modules
    assert not modules & unwanted


def test_a_program_can_collect_the_output_as_text(run, table):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        assert cli.main(["score", str(table)]) == 0
        assert cli.main(["score", "Zoë.csv"]) == 1
    assert output.getvalue() == run("score", table)[1]
    assert errors.getvalue().splitlines() == run("score", "Zoë.csv")[2]


def test_version_and_help(run):
    assert run("--version") == (0, f"dysarthric {metadata.version('dysarthric')}\n", [])
    status, output, _ = run()
    assert (status, output) == run("--help")[:2]
    for command in ("demo", "inspect", "transcribe", "evaluate", "score", "compare", "experiment"):
        assert f"\n  {command} " in output


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["evalute"], 2, "evaluate"),
        (["experiment"], 2, "dysarthric experiment --help"),
        (["evaluate"], 2, "Missing argument"),
        (["evaluate", MANIFEST, "--include-audio"], 2, "--out"),
        (["transcribe", "a.wav", "--preset", "quick"], 2, "choose from fast"),
        (["transcribe", "a.wav"], 1, "a.wav: no such file"),
        (["transcribe", "two\nlines\x1b[2J.wav"], 1, r"two\nlines\x1b[2J.wav"),
        (["inspect", "nowhere"], 1, "nowhere"),
        (["inspect", "~no-such-user/corpus"], 1, "no-such-user"),
        (["inspect", "n" * 300], 1, "nnn"),
        (["evaluate", "nowhere", "--out", "new"], 1, "nowhere"),
        (["evaluate", MANIFEST, "--out", "table.csv"], 1, "not a folder"),
        (["evaluate", MANIFEST, "--out", "new", "--microphone", "lapel"], 1, "lapel"),
        (["experiment", "baseline", MANIFEST, "--out", "table.csv"], 1, "not a folder"),
        (["score", MANIFEST], 1, "hypothesis"),
        (["score", "table.csv", "--include-audio"], 2, "--out"),
        (["compare", "."], 1, "two or more"),
        (["compare", "a", "b"], 1, "results.json"),
    ],
)
def test_a_mistake_is_one_line_and_comes_before_the_model(
    run, loaded, table, arguments, status, words
):
    found, output, (line,) = run(*arguments)
    assert (found, output) == (status, "")
    assert words in line
    assert not loaded
    assert list(table.parent.iterdir()) == [table]


def test_demo_runs_twice_and_says_that_it_is_synthetic(run, loaded, tmp_path):
    (tmp_path / "demo-results").mkdir()
    (mine := tmp_path / "demo-results" / "report.html").write_text("mine")
    for folder in ("demo-results-2", "demo-results-3"):
        status, output, _ = run("demo")
        assert status == 0
        assert KETTLE in output
        assert "Synthetic" in output
        assert output.endswith(f"Report: {folder}{os.sep}report.html\n")
    assert mine.read_text() == "mine"
    report = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
    assert "Synthetic demo" in report
    assert "dysarthric speakers" not in report.lower()
    assert "dysarthric" not in dy.Evaluation.load(folder).by("group")


def test_transcribe_carries_on_past_a_bad_file(run, loaded, tmp_path):
    for name in ("a.flac", "[red]\tb.flac"):
        shutil.copy(DEMO[0].path, name)
    (tmp_path / "bad.wav").write_text("not audio")
    status, output, (line,) = run("transcribe", "./a.flac", "bad.wav", "[red]\tb.flac")
    assert status == 1
    assert output == f"./a.flac\t{KETTLE}\n[red]\\tb.flac\t{KETTLE}\n"
    assert line.startswith("error: bad.wav: ")


def test_transcribe_gives_whole_transcripts_as_json_lines(run, loaded):
    paths = [str(clip.path) for clip in DEMO[:2]]
    options = ["--model", "mine", "--preset", "exact", "--device", "cpu", "--boost", "names.txt"]
    status, output, errors = run("transcribe", *paths, "--json", *options)
    first, second = map(json.loads, output.splitlines())
    assert (status, errors) == (0, [])
    given = {name: str(value) for name, value in loaded[0].items() if value is not None}
    assert given.pop("match_tempo") == "True"
    assert given == {"model": "mine", "preset": "exact", "device": "cpu", "boost": "names.txt"}
    assert [first["path"], second["path"]] == paths
    assert [word["text"] for word in first["words"]] == first["text"].split() == KETTLE.split()
    assert set(first["words"][0]) == {"text", "start", "end", "confidence"}


def test_evaluate_score_and_compare_agree_and_overwrite_only_when_asked(run, loaded, tmp_path):
    commands = [
        ["evaluate", MANIFEST, "--out", "first"],
        ["score", "first/hypotheses.csv", "--out", "second"],
        ["compare", "first", "second", "--out", "both"],
    ]
    documents = []
    for command in commands:
        assert run(*command)[1].endswith(f"{command[-1]}{os.sep}report.html\n")
        status, _, (line,) = run(*command)
        assert status == 1
        assert "--overwrite" in line
        documents.append(json.loads(run(*command, "--overwrite", "--json")[1]))
        assert documents[-1] == json.loads((tmp_path / command[-1] / "results.json").read_bytes())
    assert len(loaded) == 2
    assert documents[0]["overall"] == documents[1]["overall"]
    assert documents[2]["overall"]["differences"]["second"]["wer"] == 0


def test_a_word_list_rejects_everything_else(run, tmp_path):
    (tmp_path / "words.txt").write_text(f"{KETTLE.title()}\n\nOpen the gate\n")
    status, output, _ = run("transcribe", DEMO[0].path, DEMO[1].path, "--words", "words.txt")
    assert (status, [line.split("\t")[1] for line in output.splitlines()]) == (0, [KETTLE, ""])


def test_the_accurate_preset_joins_the_model_with_whisper(run, monkeypatch, tmp_path):
    monkeypatch.setattr("dysarthric.recognition.presets.JOINT_WHISPER", "openai/whisper-tiny")
    (tmp_path / "one.csv").write_text(f"audio,text\n{DEMO[0].path},{KETTLE}\n")
    assert run("evaluate", "one.csv", "--out", "out", "--preset", "accurate")[0] == 0
    result = dy.Evaluation.load("out")
    assert "whisper-tiny" in result.protocol.settings["joined with"]
    assert result.rows[0].hypothesis == KETTLE


def test_evaluate_without_out_prints_the_figures_and_writes_nothing(run, loaded, tmp_path):
    (tmp_path / "one.csv").write_text(f"audio,text\n{DEMO[0].path},{KETTLE} now\n")
    status, output, _ = run("evaluate", "one.csv", "--json")
    assert (status, json.loads(output)["overall"]["wer"]) == (0, pytest.approx(1 / 7))
    assert [path.name for path in tmp_path.iterdir()] == ["one.csv"]


def test_vote_takes_the_majority(run, tmp_path):
    for name, heard in {"a": "warm silk now", "b": "worm milk now", "c": "warm milk"}.items():
        (tmp_path / "t.csv").write_text(f"id,reference,hypothesis\n1,warm milk now,{heard}\n")
        run("score", "t.csv", "--out", name)
    assert json.loads(run("vote", "a", "b", "c", "--json")[1])["overall"]["wer"] == 0


def test_baseline_runs_each_model_under_exact(run, loaded, tmp_path):
    command = ["experiment", "baseline", MANIFEST, "--out", "out", "--model", "a", "--model", "b"]
    status, output, errors = run(*command)
    assert status == 0
    assert [(each["model"], each["preset"]) for each in loaded] == [("a", "exact"), ("b", "exact")]
    assert "WER by speaker" in output
    assert any("Departure" in line for line in errors)
    assert (tmp_path / "out" / "b" / "hypotheses.csv").exists()
    assert run(*command)[0] == 1


def test_ctrl_c_says_how_to_resume_and_resuming_skips_finished_work(run, loaded, fast, monkeypatch):
    recognize, heard = fast.recognize, []

    def interrupted_once(clips):
        heard.extend(clips)
        if len(heard) == 4:
            signal.raise_signal(signal.SIGINT)
        return recognize(clips)

    monkeypatch.setattr(fast, "group_seconds", 0)
    monkeypatch.setattr(fast, "recognize", interrupted_once)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        status, output, errors = run("evaluate", MANIFEST, "--out", "out")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (status, output) == (130, "")
    assert "same command" in errors[-1]
    assert run("evaluate", MANIFEST, "--out", "out")[0] == 0
    assert len(dy.Evaluation.load("out").rows) == len(DEMO) == len(heard) - 1


def test_inspect_names_what_is_wrong(run, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    with (tmp_path / "clips.csv").open("w", newline="") as file:
        rows = [("audio", "text"), (DEMO[0].path, KETTLE), ("bad.wav", "tea"), ("gone.wav", "jam")]
        csv.writer(file).writerows(rows)
    status, output, _ = run("inspect", "clips.csv")
    assert status == 0
    assert "audio file not found" in output
    assert "bad.wav: unreadable" in output
    found = json.loads(run("inspect", "clips.csv", "--json")[1])
    assert found["hours"] == pytest.approx(DEMO[0].load().duration / 3600)
    assert found["flagged"]["unreadable"] == 1
    assert "gone.wav" in found["skipped_items"][0]["item"]


def test_labels_stay_text_in_an_ascii_locale(table):
    output = subprocess.check_output([*PROGRAM, "score", table], env=os.environ | ASCII_LOCALE)
    assert rb"[bold]Zo\xeb" in output
    assert b"\x1b" not in output


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_the_real_program_gives_back_an_undecodable_name(tmp_path):
    shutil.copy(DEMO[0].path, tmp_path / os.fsdecode(b"caf\xe9.flac"))
    command = [*PROGRAM, "transcribe", b"caf\xe9.flac"]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | ASCII_LOCALE)
    assert output == b"caf\xe9.flac\t" + KETTLE.encode() + b"\n"


def test_a_closed_pipe_ends_quietly(table):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*PROGRAM, "score", table], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, b"")


@pytest.mark.parametrize("width", [40, 60, 80])
def test_tables_fit_a_terminal(run, table, monkeypatch, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    output = run("score", table)[1]
    assert max(map(len, output.splitlines())) <= width
    for words in ("WER", "interval", "WRR", "CER", "33.3%"):
        assert words in output


def test_wide_characters_keep_columns_in_line():
    lines = Table("", ["Name", "Takes"], [["山田", "1"], ["abcd", "2"]]).layout().splitlines()
    assert lines[2:] == ["山田      1", "abcd      2"]


def test_time_left_ignores_work_restored_from_an_earlier_run():
    pace = Pace(0)
    for done in range(801):
        pace.record(done, 1000, now=5 + done / 400)
    pace.record(850, 1000, now=17)
    assert pace.seconds_left(now=17) == pytest.approx(30)
    assert pace.seconds_left(now=21) == pytest.approx(26)


def test_time_left_waits_for_evidence():
    pace = Pace(0)
    pace.record(0, 100, now=3)
    assert pace.seconds_left(now=9) is None
    pace.record(25, 100, now=13)
    assert pace.seconds_left(now=13) == pytest.approx(30)
