import numpy as np
import pytest
from scipy.signal import butter, lfilter

import dysarthric as dy
from dysarthric.recognition import CTCRecognizer
from dysarthric.recognition.non_speech import remove_non_speech
from dysarthric.transcript import Alternative, Word
from dysarthric.vad.presence import contains_speech

RATE = 16_000


def synthesize_cough(seed):
    """A decaying burst of band-limited noise between two half seconds of hiss."""
    generator = np.random.default_rng(seed)
    noise = lfilter(*butter(2, [300, 2500], "band", fs=RATE), generator.normal(size=6000))
    burst = np.pad(noise * np.exp(-np.arange(len(noise)) / 1600), RATE // 2)
    return dy.Signal(0.4 * burst + generator.normal(0, 1e-3, len(burst)), RATE)


def test_synthetic_coughs_give_empty_transcripts(fast):
    coughs = [synthesize_cough(seed) for seed in range(4)]
    assert any(fast.decoder(emissions).text for emissions in fast.emissions(coughs))
    assert fast.transcribe(coughs) == [dy.Transcript("")] * len(coughs)


def test_trim_false_disables_the_detector(fast):
    untrimmed = CTCRecognizer(
        fast.model, lambda _: dy.Transcript.of([Word("a", 0, 1, 0)]), trim=False
    )
    assert untrimmed.transcribe(synthesize_cough(0)).text == "a"


def test_recorded_noise_contains_no_speech(data):
    for path in (data / "noise").glob("*.flac"):
        samples = dy.audio.read(path).data
        for start in range(RATE, 50 * RATE, 10 * RATE):
            assert not contains_speech(dy.Signal(samples[start : start + 4 * RATE], RATE))


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_severely_dysarthric_words_contain_speech(data, torgo_reference, gain):
    rows = [row for row in torgo_reference if row["speaker"] in {"F01", "M01", "M02", "M04"}]
    clips = [dy.audio.read(data / row["audio"]) for row in rows if " " not in row["text"]][::4]
    assert all(contains_speech(dy.Signal(gain * clip.data, clip.rate)) for clip in clips)


@pytest.mark.parametrize("sample_count", [0, 1, 200, RATE])
def test_silence_and_constant_offsets_contain_no_speech(sample_count):
    for value in (0, 0.1):
        assert not contains_speech(dy.Signal(np.full(sample_count, value), RATE))


@pytest.mark.parametrize(("confidence", "expected"), [(0.2, "please"), (0.9, "a please")])
def test_only_unconfident_words_on_non_speech_are_removed(confidence, expected):
    speech = dy.datasets.demo.load()[0].load().data
    clip = dy.Signal(np.concatenate([synthesize_cough(0).data, np.zeros(RATE), speech]), RATE)
    words = [Word("a", 0.5, 0.6, confidence), Word("please", 2.5, 2.9, 0.1)]
    transcript = remove_non_speech(dy.Transcript.of(words, [Alternative("a please", 1)]), clip)
    assert transcript.text == expected
    assert all(alternative.text == expected for alternative in transcript.alternatives)


def test_a_grammar_sentence_is_never_removed_in_part():
    speech = dy.datasets.demo.load()[0].load().data
    clip = dy.Signal(np.concatenate([synthesize_cough(0).data, np.zeros(RATE), speech]), RATE)
    transcript = dy.Transcript.of([Word("don't", 0.5, 0.6, 0.3), Word("call", 2.5, 2.9, 0.3)])
    assert remove_non_speech(transcript, clip) == transcript


@pytest.mark.parametrize("interference", ["offset", "hum", "click"])
def test_quiet_dysarthric_words_survive_interference(data, torgo_reference, interference):
    rows = [row for row in torgo_reference if row["speaker"] in {"F01", "M01", "M02", "M04"}]
    detections = []
    for row in [row for row in rows if " " not in row["text"]][1::12]:
        speech = dy.audio.read(data / row["audio"]).data
        samples = np.pad(0.05 * speech / np.abs(speech).max(), (6000, 0))
        if interference == "click":
            samples[3000:3080] = np.random.default_rng(0).uniform(-1, 1, 80)
        else:
            hertz = 60 if interference == "hum" else 0
            samples += 0.1 * np.cos(2 * np.pi * hertz * np.arange(len(samples)) / RATE)
        detections.append(contains_speech(dy.Signal(samples, RATE)))
    assert np.mean(detections) >= 0.9


@pytest.mark.parametrize(("confidence", "expected"), [(0.2, ""), (0.5, "top")])
def test_weak_detection_keeps_moderately_confident_words(monkeypatch, confidence, expected):
    monkeypatch.setattr("dysarthric.vad.presence.iterate_speech_probabilities", lambda _: [0.4] * 9)
    transcript = dy.Transcript.of([Word("top", 0.5, 0.8, confidence)])
    assert remove_non_speech(transcript, synthesize_cough(0)).text == expected
