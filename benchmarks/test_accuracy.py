"""The accuracy checks on whole corpora, which take minutes."""

import csv

import jiwer
import numpy as np
import pytest

import dysarthric as dy


def test_exact_gives_transformers_transcripts(data):
    with (data / "torgo_reference.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    recognizer = dy.load_recognizer(preset="exact", device="cpu")
    heard = np.array([t.text for t in recognizer.transcribe(data / row["audio"] for row in rows)])
    assert np.mean(heard == [row["wav2vec2_base_960h"] for row in rows]) >= 0.99
    prompts = np.array([row["text"] for row in rows])
    is_control = np.array(["C" in row["speaker"] for row in rows])
    wers = [jiwer.wer(prompts[g].tolist(), heard[g].tolist()) for g in (~is_control, is_control)]
    assert wers == pytest.approx([0.688, 0.231], abs=0.002)


@pytest.mark.parametrize("is_control", [False, True])
def test_the_default_beats_exact_on_torgo(data, is_control):
    with (data / "torgo_reference.csv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if ("C" in row["speaker"]) == is_control]
    references = [row["text"] for row in rows]
    transcripts = dy.load_recognizer(device="cpu").transcribe(data / row["audio"] for row in rows)
    exact_wer = jiwer.wer(references, [row["wav2vec2_base_960h"] for row in rows])
    assert jiwer.wer(references, [each.text for each in transcripts]) <= 0.82 * exact_wer


def test_the_default_is_no_worse_on_librispeech(data):
    corpus = dy.load_corpus(data / "LibriSpeech")
    prompts = [utterance.text.lower() for utterance in corpus]
    fast, exact = (
        jiwer.wer(prompts, [t.text for t in dy.load_recognizer(preset=preset).transcribe(corpus)])
        for preset in ("fast", "exact")
    )
    assert fast <= exact
