import numpy as np
import pytest

import dysarthric as dy
from dysarthric.recognition import CTCRecognizer

RATE = 16_000


def repeat_word(path, count, pause_seconds):
    samples = np.tile(
        np.pad(dy.audio.read(path, RATE).data, round(pause_seconds * RATE / 2)), count
    )
    return samples + np.random.default_rng(0).normal(0, np.abs(samples).max() / 500, len(samples))


@pytest.mark.parametrize("tempo", [None, 1.8])
@pytest.mark.parametrize(("name", "count"), [("3_jackson_7", 3), ("9_lucas_2", 4)])
def test_repetitions_survive_a_matched_or_fixed_tempo(fast, data, name, count, tempo):
    clip = dy.Signal(repeat_word(next((data / "digits").rglob(f"{name}.*")), count, 0.7), RATE)
    words = CTCRecognizer(fast.model, fast.decoder, tempo=tempo).transcribe(clip).words
    assert [word.text for word in words] == [words[0].text] * count
    assert [int(word.start / clip.duration * count) for word in words] == list(range(count))


def test_a_repetition_between_sentences_leaves_them_unchanged(fast, data):
    utterance = dy.datasets.demo.load()[1]
    sentence = dy.augmentation.change_tempo(utterance.load(), 0.6).data
    repeated = repeat_word(next((data / "digits").rglob("9_lucas_2.*")), 3, 0.7)
    clip = dy.Signal(np.concatenate([sentence, repeated, sentence]), RATE)
    transcript = CTCRecognizer(fast.model, fast.decoder, tempo=1.8).transcribe(clip)
    text = dy.text.normalize(utterance.text)
    assert transcript.text == f"{text} nine nine nine {text}"
    assert np.all(np.diff([word.start for word in transcript.words]) > 0)
