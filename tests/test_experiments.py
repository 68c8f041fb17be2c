import csv
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric import DysarthricError, Evaluation, recognition
from dysarthric.audio import AudioFile, encode_wav
from dysarthric.experiments import Hypothesis, baseline

PHRASES = ["kettle", "pour the gin", "window", "shut the red door", "cattle", ""]
FILES = ["hypotheses.csv", "report.html", "results.json"]


class ByLength(dy.Recognizer):
    """Hears the phrase that a clip's length encodes."""

    group_seconds = 0.01

    def __init__(self, model="by-length", preset="exact", stop_after=None):
        self.model, self.preset, self.stop_after, self.heard = model, preset, stop_after, 0

    @property
    def settings(self):
        return {"model": self.model, "preset": self.preset}

    def recognize(self, clips):
        if self.heard == self.stop_after:
            raise KeyboardInterrupt
        self.heard += len(clips)
        return [dy.Transcript(PHRASES[len(clip.data) % 100]) for clip in clips]


class Replay(dy.Recognizer):
    """Gives the transcripts that transformers made of the TORGO sample."""

    def __init__(self, data, reference):
        self.texts = {data / row["audio"]: row["wav2vec2_base_960h"] for row in reference}

    @property
    def settings(self):
        return {"model": "facebook/wav2vec2-base-960h", "preset": "exact"}

    def recognize(self, clips):
        raise NotImplementedError

    def transcribe_each(self, recordings):
        for path in (utterance.path for utterance in recordings):
            known = path in self.texts
            yield dy.Transcript(self.texts[path]) if known else dy.AudioError(path, "too short")


def record(path, phrase, samples=800, level=0.1):
    clip = np.full(samples + PHRASES.index(phrase), level, np.float32)
    path.write_bytes(encode_wav(dy.Signal(clip, 16000)))


@pytest.fixture
def corpus(tmp_path):
    """Two speakers say four phrases. The head microphone hears them; the array hears "cattle"."""
    utterances = []
    for speaker, severity in [("ann", "severe"), ("bob", "control")]:
        for number, text in enumerate(PHRASES[:4]):
            for microphone, heard in [("head", text), ("array", "cattle")]:
                take = f"{speaker}{number}"
                path = tmp_path / f"{take}-{microphone}.wav"
                record(path, heard)
                labels = {"severity": severity, "microphone": microphone}
                extra = {"room": f"r{number % 2}", "kind": "read"}
                streams = {"audio": AudioFile(path)}
                utterances.append(
                    dy.Utterance(path.stem, speaker, text, take, streams, extra=extra, **labels)
                )
    return dy.Corpus(tuple(utterances), name="kitchen")


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def figures(evaluation):
    return {key: evaluation.to_dict()[key] for key in ("overall", "by", "confusions")}


@pytest.mark.parametrize(
    ("microphone", "recordings", "wer"), [(None, 8, 0), ("array", 8, 1), ("all", 16, 0.5)]
)
def test_microphones_and_rescoring(corpus, tmp_path, microphone, recordings, wer):
    out = tmp_path / "out"
    result = dy.evaluate(ByLength(), corpus, out=out, microphone=microphone)
    assert (result.overall.takes, result.overall.recordings, result.wer) == (8, recordings, wer)
    assert sorted(contents(out)) == FILES
    header = (out / "hypotheses.csv").read_text(encoding="utf-8-sig").split(",")
    assert header[:5] == ["id", "speaker", "audio", "reference", "hypothesis"]
    assert figures(dy.score(out / "hypotheses.csv")) == figures(result)
    assert Evaluation.load(out).files() == contents(out)


def test_an_unreadable_file_falls_back_or_is_named_but_never_scored(corpus):
    for utterance in corpus[:3]:
        utterance.path.write_bytes(b"not audio")
    steps = []
    result = dy.evaluate(ByLength(), corpus, progress=lambda *step: steps.append(step))
    assert [row.id for row in result.rows[:2]] == ["ann1-array", "ann2-head"]
    assert [each.item for each in result.unreadable] == [str(u.path) for u in corpus[:3]]
    assert result.overall.counts.words == 17
    assert "3 recordings could not be read" in str(result)
    assert steps == sorted(steps) and steps[-1] == (8, 8)
    assert b"ann0-array.wav" in result.files()["report.html"]


def test_nothing_to_score_is_an_error(corpus):
    corpus[0].path.unlink()
    with pytest.raises(DysarthricError, match=r"none of the recordings.*ann0-head\.wav"):
        dy.evaluate(ByLength(), corpus[:1])
    with pytest.raises(DysarthricError, match="no recordings"):
        dy.evaluate(ByLength(), corpus[:0])
    with pytest.raises(DysarthricError, match="no microphone 'lapel'"):
        dy.evaluate(ByLength(), corpus, microphone="lapel")


def test_groups_by_any_label(corpus):
    result = dy.evaluate(ByLength(), corpus, microphone="all")
    assert list(result.by("group")) == ["dysarthric", "control"]
    assert result.by("kind")["sentences"].counts.words == 2 * 2 * (3 + 4)
    assert result.by("microphone")["head"].wer == 0
    assert list(result.by("room")) == ["r0", "r1"]
    assert list(result.by("corpus kind")) == ["read"]
    assert str(result.by("speaker")).splitlines()[3].split()[:5] == ["ann", "4", "8", "18", "50.0%"]
    with pytest.raises(DysarthricError, match=r"no label named 'age'.*room"):
        result.by("age")


def test_results_are_guarded_before_any_work(corpus, tmp_path):
    dy.evaluate(ByLength(), corpus, out=tmp_path / "out")
    with pytest.raises(DysarthricError, match="already exists"):
        dy.evaluate(ByLength(stop_after=0), corpus, out=tmp_path / "out")
    dy.evaluate(ByLength(), corpus, out=tmp_path / "out", microphone="array", overwrite=True)
    assert Evaluation.load(tmp_path / "out").wer == 1


@pytest.fixture
def interrupted(corpus, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        dy.evaluate(ByLength(stop_after=5), corpus, out=tmp_path / "out")
    return tmp_path / "out"


def test_resuming_after_a_torn_line_gives_identical_files(corpus, interrupted):
    journal = interrupted / "progress.jsonl"
    journal.write_bytes(journal.read_bytes()[:-6])
    with pytest.raises(KeyboardInterrupt):
        dy.evaluate(ByLength(stop_after=1), corpus, out=interrupted)
    recognizer = ByLength()
    dy.evaluate(recognizer, corpus, out=interrupted)
    assert recognizer.heard == 8 - 5
    assert contents(interrupted) == dy.evaluate(ByLength(), corpus).files()


def test_changed_audio_is_transcribed_again(corpus, interrupted):
    before = corpus[0].path.stat()
    record(corpus[0].path, PHRASES[0], level=0.2)
    os.utime(corpus[0].path, ns=(before.st_atime_ns, before.st_mtime_ns))
    recognizer = ByLength()
    dy.evaluate(recognizer, corpus, out=interrupted)
    assert recognizer.heard == 8 - 4


def test_other_settings_never_resume(corpus, interrupted):
    recognizer = ByLength(preset="fast")
    with pytest.raises(DysarthricError, match="preset was 'exact', is 'fast'"):
        dy.evaluate(recognizer, corpus, out=interrupted)
    dy.evaluate(recognizer, corpus, out=interrupted, overwrite=True)
    assert recognizer.heard == 8


def test_audio_held_in_memory_resumes(corpus, tmp_path):
    corpus = corpus.containing(replace(u, streams={"audio": u.load}) for u in corpus)
    with pytest.raises(KeyboardInterrupt):
        dy.evaluate(ByLength(stop_after=5), corpus, out=tmp_path / "out")
    recognizer = ByLength()
    assert dy.evaluate(recognizer, corpus, out=tmp_path / "out").wer == 0
    assert recognizer.heard == 8 - 5


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("victim", FILES)
def test_a_kill_between_the_output_files_is_recoverable(corpus, tmp_path, victim):
    def run():
        move = Path.replace
        Path.replace = lambda draft, path: (
            os.kill(os.getpid(), signal.SIGKILL) if path.name == victim else move(draft, path)
        )
        dy.evaluate(ByLength(), corpus, out=tmp_path / "out")

    expected = dy.evaluate(ByLength(), corpus).files()
    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    dy.evaluate(ByLength(stop_after=0), corpus, out=tmp_path / "out")
    assert contents(tmp_path / "out") == expected


@given(texts=st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=4))
def test_any_text_is_saved_and_loaded(tmp_path_factory, texts):
    rows = [Hypothesis(f"u{n}", "ann", "", *pair, f"t{n}") for n, pair in enumerate(texts)]
    folder = tmp_path_factory.mktemp("saved")
    Evaluation(rows).save(folder)
    assert list(Evaluation.load(folder).rows) == rows


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("hypotheses.csv", b"window,window", b"window,widow", "changed since"),
        ("results.json", b'"protocol"', b'"other"', "damaged"),
    ],
)
def test_altered_results_are_refused(corpus, tmp_path, name, old, new, message):
    dy.evaluate(ByLength(), corpus, out=tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(old, new))
    with pytest.raises(DysarthricError, match=message):
        Evaluation.load(tmp_path)


def test_score_counts_empty_cells_and_repeated_prompts(table):
    result = dy.score(table("Reference,Hypothesis\nred door,\n,um\nGin.,gin\nGin.,gin\n"))
    assert result.overall.counts == dy.ErrorCounts(hits=2, deletions=2, insertions=1)
    assert "empty reference: 1" in result.notices[0]


def test_results_without_reference_words_are_strict_json(table, tmp_path):
    dy.score(table("reference,hypothesis\n,um\n"), out=tmp_path / "out")
    stored = json.loads((tmp_path / "out/results.json").read_bytes(), parse_constant=pytest.fail)
    assert stored["overall"]["wer"] is None
    assert stored["overall"]["counts"]["insertions"] == 1


def test_score_counts_a_take_once(table):
    path = table(
        "speaker,take,mic,reference,hypothesis\n"
        "ann,1,head,gin,gin\nann,1,array,gin,tin\nbob,1,head,door,door\n"
    )
    assert (dy.score(path).wer, dy.score(path).protocol.unused_recordings) == (0, 1)
    assert dy.score(path, microphone="all").wer == 1 / 3
    assert dy.score(path, microphone="array").wer == 1
    with pytest.raises(DysarthricError, match="it has array, head"):
        dy.score(path, microphone="lapel")


def test_severities_and_speakers_come_in_order(table):
    labels = ["Severe", "odd", "mild", "", "Moderate-Severe", "Healthy", "very_mild", "moderate"]
    rows = "".join(f"S{12 - n},{label},gin,gin\n" for n, label in enumerate(labels))
    result = dy.score(table("speaker,severity,reference,hypothesis\n" + rows))
    assert list(result.by("severity")) == [
        *("control", "very_mild", "mild", "moderate", "moderate-severe", "severe"),
        *("odd", "unlabelled"),
    ]
    assert list(result.by("speaker")) == [f"S{n}" for n in (5, 6, 8, 9, 10, 11, 12, 7)]


def test_labels_that_look_alike_are_merged_or_pointed_out(table):
    rows = "Zo\u00eb,mild,gin,\nZoe\u0308,Mild.,gin,\nBob,mild,gin,\nbob,mild,gin,\n"
    rows += "Al,mild,gin,\nal.,mild,gin,\n"
    result = dy.score(table("speaker,severity,reference,hypothesis\n" + rows))
    assert result.by("speaker")["Zo\u00eb"].takes == result.by("speaker")["Bob"].takes == 2
    assert list(result.by("severity")) == ["mild"]
    assert result.notices == [
        "Every hypothesis is empty.",
        "'al.' and 'Al' are counted as two speakers.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reference,hypothesis\n", "no rows"),
        ("reference,guess\ngin,tin\n", "no column named 'hypothesis'"),
        ("id,reference,hypothesis\na,gin,tin\na,gin,gin\n", "lines 2 and 3 are both 'a'"),
        ("take,reference,hypothesis\n1,gin,tin\n1,door,door\n", "lines 2 and 3 share the take"),
        ("reference,hypothesis\ngin," + "a " * 260_000, "line 2 has over 500,000 characters"),
    ],
    ids=["empty", "no column", "same id", "repetitions", "too long"],
)
def test_ambiguous_tables_are_refused(table, text, message):
    with pytest.raises(DysarthricError, match=message):
        dy.score(table(text))


def test_an_input_is_never_overwritten(corpus, tmp_path):
    result = dy.evaluate(ByLength(), corpus, out=tmp_path)
    with pytest.raises(DysarthricError, match="would replace this table"):
        dy.score(tmp_path / "hypotheses.csv", out=tmp_path, overwrite=True)
    with pytest.raises(DysarthricError, match="one of the results"):
        dy.compare([result, tmp_path], out=tmp_path, overwrite=True)


def test_compare_uses_shared_takes_and_names_the_rest(corpus, tmp_path):
    dy.evaluate(ByLength(), corpus, out=tmp_path / "head")
    dy.evaluate(ByLength(), corpus[2:], out=tmp_path / "array", microphone="array")
    comparison = dy.compare([tmp_path / "head", tmp_path / "array"], out=tmp_path / "both")
    difference = comparison.overall.differences["array"]
    assert (difference.wer, difference.p_value) == (1, 2 / 2**7)
    assert comparison.left_out == {"head": ["ann0-head"], "array": []}
    assert "Left out of head: 1 recording of its 8" in str(comparison)
    assert json.loads((tmp_path / "both/results.json").read_bytes()) == comparison.to_dict()


def test_compare_matches_a_bare_table_by_id(corpus, table):
    ours = dy.evaluate(ByLength(), corpus)
    theirs = dy.score(
        table("id,reference,hypothesis\nbob2-head,Window!,widow\nann0-head,kettle,kettle")
    )
    speakers = dy.compare({"ours": ours, "theirs": theirs}).by("speaker")
    assert {name: each.differences["theirs"].wer for name, each in speakers.items()} == {
        "ann": 0,
        "bob": 1,
    }
    assert list(dy.compare([ours, ours]).systems) == ["by-length", "by-length-2"]


@pytest.mark.parametrize(
    ("row", "message"), [("ann0-head,toaster,", "references differ"), ("x,kettle,", "no take")]
)
def test_compare_refuses_other_references(corpus, table, row, message):
    with pytest.raises(DysarthricError, match=message):
        dy.compare([dy.evaluate(ByLength(), corpus), dy.score(table(f"id,ref,hyp\n{row}"))])


def test_baseline_holds_one_model_at_a_time_and_resumes(corpus, tmp_path, monkeypatch):
    alive, stops = weakref.WeakSet(), {"two/base": 3}

    def load_recognizer(model, *, preset, device, language):
        assert not alive
        recognizer = ByLength(model, preset, stops.get(model))
        alive.add(recognizer)
        return recognizer

    monkeypatch.setattr(recognition, "load_recognizer", load_recognizer, raising=False)
    record(corpus[0].path, "kettle", samples=121 * 16000)
    models = ["one/base", "two/base"]
    with pytest.raises(KeyboardInterrupt):
        baseline(corpus, models, out=tmp_path / "out")
    alive.clear()
    stops.update({"one/base": 0, "two/base": 5})
    result = baseline(corpus, models, out=tmp_path / "out")
    stops.clear()
    baseline(corpus, models, out=tmp_path / "whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")

    second = Evaluation.load(tmp_path / "out" / "base-2")
    assert [row.microphone for row in second.rows] == ["head"] * 7
    assert second.skipped == (dy.Skipped(corpus[0].path.name, "longer than 120 s"),)
    assert not result.published and "Thesis, English" not in str(result)


def test_departures_follow_the_run(corpus, tmp_path):
    models = [ByLength("a/wav2vec2-large-960h"), ByLength("a/xlsr-phon-cv-babel-ft", "fast")]
    result = baseline(corpus.where(microphone="array"), models, out=tmp_path / "out")
    topics = {departure.split(":")[0] for departure in result.departures}
    assert topics >= {"Corpus", "Microphone", "Preset", "Experiments 3 and 4"}
    assert "Model" not in topics


def test_torgo_gives_the_reference_figures(data, torgo_reference):
    corpus = dy.datasets.torgo.load(data / "torgo")
    result = dy.evaluate(Replay(data, torgo_reference), corpus, microphone="all")
    assert len(result.rows) == len(torgo_reference)
    for group, summary in result.by("group").items():
        rows = [row for row in torgo_reference if ("C" in row["speaker"]) == (group == "control")]
        texts = [row["text"] for row in rows], [row["wav2vec2_base_960h"] for row in rows]
        assert summary.wer == pytest.approx(jiwer.wer(*texts), abs=5e-4)
        assert summary.cer == pytest.approx(jiwer.cer(*texts), abs=5e-4)
        assert summary.interval.unit == "speaker"


def test_baseline_on_torgo_sets_the_thesis_beside_ours(data, torgo_reference, tmp_path):
    corpus = dy.datasets.torgo.load(data / "torgo")
    result = baseline(corpus, Replay(data, torgo_reference), out=tmp_path)
    with (tmp_path / "wav2vec2-base-960h/hypotheses.csv").open(encoding="utf-8-sig") as file:
        scored = {row["audio"] for row in csv.DictReader(file)}
    assert scored == {str(data / r["audio"]) for r in torgo_reference if "headMic" in r["audio"]}
    rows = result.tables()[0].rows
    assert len(rows) == 15
    assert (rows[0][0], *rows[0][-2:]) == ("F01", "77.87%", "73.93%")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for departure in ("5,036 and 2,815", "probably used the large", "3 and 4 are not reproduced"):
        assert departure in page
    assert str(data) not in page


def test_scoring_loads_no_network_library(table):
    code = (
        "import sys, dysarthric; str(dysarthric.score(sys.argv[1]));"
        "print(sorted({'torch', 'transformers'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, table("reference,hypothesis\ngin,tin\n")]
    assert subprocess.check_output(command, text=True).strip() == "[]"
