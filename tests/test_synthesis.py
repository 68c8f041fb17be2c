import subprocess
import sys

import numpy as np
import pytest

import dysarthric as dy
from dysarthric.learned.synthesis import Voice, spoken


@pytest.fixture(scope="module")
def voice():
    pytest.importorskip("onnxruntime")
    return Voice(pronunciations={"Zorblet": "z ao1 r b l ih0 t"})


def hum(text):
    return dy.Signal(np.sin(np.arange(800 * len(text)) / 9), 8000)


def test_importing_loads_no_runtime():
    code = (
        "import sys, dysarthric.learned.synthesis; print({'onnxruntime', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_any_function_makes_a_corpus_labelled_synthetic():
    plain, slow = (spoken(["Lamp", " ", "lamp", "door"], hum, severity=s) for s in (0, 0.5))
    assert len({u.id for u in (*plain, *slow)}) == 6
    assert len({u.take for u in (*plain, *slow)}) == 2
    assert {(u.speaker, u.severity) for u in slow} == {("synthetic-voice", "synthetic")}
    assert (plain[0].load().rate, plain[0].load().duration) == (16_000, 0.4)
    assert slow[0].load().duration == pytest.approx(0.56)
    with pytest.raises(dy.DysarthricError, match="list of texts"):
        spoken("lamp", hum)


def test_the_default_recogniser_understands_the_voice(voice, fast):
    texts = ["water", "umbrella", "please open the kitchen window"]
    corpus = spoken(texts, voice)
    assert [fast.transcribe(u).text for u in corpus] == texts
    assert np.array_equal(dy.audio.conform(voice("Water!")).data, corpus[0].load().data)


def test_a_word_needs_a_pronunciation(voice):
    assert voice.phonemes("The zorblet, 2.") == "ðə zˈɔːblɪt, tˈuː."  # noqa: RUF001
    with pytest.raises(dy.DysarthricError, match="dictionary lacks 'quibnax'"):
        spoken(["water", "a quibnax"], voice)
    with pytest.raises(dy.DysarthricError, match="is not ARPAbet"):
        Voice(pronunciations={"quibnax": "kwib naks"})
    with pytest.raises(dy.DysarthricError, match="over 1000 characters"):
        voice("water " * 200)


def test_a_file_that_is_no_voice_is_named(tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "a.onnx").write_text("not a network")
    with pytest.raises(dy.DysarthricError, match=r"a\.onnx\.json: no such file"):
        Voice(tmp_path / "a.onnx")
    (tmp_path / "a.onnx.json").write_text("{}")
    with pytest.raises(dy.DysarthricError, match="not a Piper voice"):
        Voice(tmp_path / "a.onnx")
