"""The real model, on the synthetic demo clips and on real recordings."""

import subprocess
import sys

import jiwer
import numpy as np
import pytest
import soundfile

import dysarthric as dy
from dysarthric.recognition import CTCRecognizer

RATE = 16_000


@pytest.fixture(scope="module")
def sentence():
    return dy.datasets.demo.load()[0]


@pytest.fixture(params=["fast", "exact"])
def recognizer(request):
    return request.getfixturevalue(request.param)


def texts(recognizer, recordings):
    return [transcript.text for transcript in recognizer.transcribe(recordings)]


def test_every_kind_of_recording_is_accepted(recognizer, sentence):
    signal = sentence.load()
    stereo = dy.Signal(np.stack([signal.data, 0 * signal.data], axis=1), RATE)
    quiet = dy.Signal(signal.data / 300, RATE)
    at_48k = dy.audio.conform(signal, 48_000)
    recordings = [sentence, sentence.path, str(sentence.path), signal, stereo, quiet, at_48k]
    assert set(texts(recognizer, recordings)) == {dy.text.normalize(sentence.text)}
    assert recognizer.transcribe([]) == []


@pytest.mark.parametrize("samples", [0, 399, 400, 10 * RATE])
def test_silence_and_scraps_give_no_words(recognizer, samples):
    assert recognizer.transcribe(dy.Signal(np.zeros(samples), RATE)) == dy.Transcript("")


def test_a_bad_file_does_not_stop_the_others(fast, sentence, tmp_path):
    empty = tmp_path / "empty.wav"
    empty.touch()
    before, error, after = fast.transcribe_each([sentence, empty, sentence])
    assert before.text == after.text == dy.text.normalize(sentence.text)
    assert error.path == empty
    with pytest.raises(dy.AudioError, match=r"empty\.wav"):
        fast.transcribe([sentence, empty])


def test_a_bare_array_is_refused_because_its_rate_is_unknown(fast):
    with pytest.raises(dy.DysarthricError, match="Signal"):
        fast.transcribe(np.zeros(RATE))


def test_word_times_refer_to_the_original_audio(fast, exact, sentence):
    speech = sentence.load().data
    samples = np.concatenate([np.zeros(3 * RATE), speech, np.zeros(5 * RATE), speech])
    starts = np.array([word.start for word in exact.transcribe(sentence).words])
    expected = np.concatenate([starts + 3, starts + 8 + len(speech) / RATE])
    words = fast.transcribe(dy.Signal(samples, RATE)).words
    np.testing.assert_allclose([word.start for word in words], expected, atol=0.07)


def test_exact_gives_transformers_transcripts_on_torgo(exact, data, torgo_reference):
    """On a subset, as are the next tests. benchmarks/test_accuracy.py checks whole corpora."""
    rows = torgo_reference[::50]
    expected = [row["wav2vec2_base_960h"] for row in rows]
    assert texts(exact, [data / row["audio"] for row in rows]) == expected


def test_the_default_beats_exact_and_ignores_its_batch(fast, data, torgo_reference):
    rows = torgo_reference[::5]
    paths, references = [data / row["audio"] for row in rows], [row["text"] for row in rows]
    hypotheses = texts(fast, paths)
    exact_wer = jiwer.wer(references, [row["wav2vec2_base_960h"] for row in rows])
    assert jiwer.wer(references, hypotheses) <= 0.82 * exact_wer
    assert [fast.transcribe(path).text for path in paths[::8]] == hypotheses[::8]


@pytest.fixture(scope="module")
def librispeech(data, fast):
    corpus = dy.load_corpus(data / "LibriSpeech")[::4]
    return corpus, [utterance.text.lower() for utterance in corpus], texts(fast, corpus)


def test_the_default_is_accurate_on_librispeech(librispeech):
    """``exact`` gives 3.7% on this subset, where one word is 0.2 points."""
    _, prompts, heard = librispeech
    assert jiwer.wer(prompts, heard) <= 0.04


def test_a_long_recording_gives_every_word_once(fast, librispeech):
    corpus, prompts, heard = librispeech
    joined = dy.Signal(np.concatenate([utterance.load().data for utterance in corpus]), RATE)
    transcript = fast.transcribe(joined)
    assert jiwer.wer(" ".join(prompts), transcript.text) <= jiwer.wer(prompts, heard) + 0.01
    assert transcript.words[-1].text == prompts[-1].split()[-1]
    assert transcript.words[-1].end > joined.duration - 1
    assert np.all(np.diff([word.start for word in transcript.words]) > 0)


def test_a_cached_model_needs_neither_the_network_nor_transformers(fast, sentence, tmp_path):
    path = tmp_path / "clip.wav"
    soundfile.write(path, sentence.load().data, RATE)
    script = (
        "import socket, sys; socket.socket.connect = socket.getaddrinfo = None;"
        "import dysarthric as dy; print(dy.load_recognizer().transcribe(sys.argv[1]).text);"
        "print('transformers' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.splitlines() == [dy.text.normalize(sentence.text), "False"]


def test_tightly_cropped_words_are_heard(fast, data):
    paths = sorted((data / "digits").rglob("*_5.*"))
    transcripts = fast.transcribe(paths)
    as_cropped = CTCRecognizer(fast.model, fast.decoder, trim=False).transcribe(paths)
    assert sum(not each.text for each in transcripts) < sum(not each.text for each in as_cropped)
    for path, transcript in zip(paths, transcripts, strict=True):
        length = soundfile.info(path).duration
        assert all(0 <= word.start < word.end <= length + 0.021 for word in transcript.words)
