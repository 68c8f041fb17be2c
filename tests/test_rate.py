import numpy as np
import pytest

import dysarthric as dy
from dysarthric.augmentation import add_noise, change_tempo
from dysarthric.enhancement import normalize_rate
from dysarthric.enhancement.rate import count_syllables


@pytest.fixture(scope="module")
def sentences(data):
    return [dy.audio.read(path) for path in sorted((data / "arctic" / "slt").glob("*.*"))[:8]]


def test_typical_speech_is_left_alone_even_in_noise(sentences, data):
    noise = dy.audio.read(min((data / "noise").glob("*dishes*")))
    for clip in sentences:
        for heard in (clip, add_noise(clip, noise, 0, np.random.default_rng(0))):
            np.testing.assert_array_equal(normalize_rate(heard).data, heard.data)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_count_syllables_counts_repeated_words(data, count):
    word = dy.audio.read(next((data / "digits").rglob("9_lucas_2.*")), 16_000).data
    assert count_syllables(dy.Signal(np.tile(np.pad(word, 2000), count), 16_000)) == count


def test_slowed_speech_is_sped_up(sentences):
    slow = [change_tempo(clip, 0.4) for clip in sentences]
    tempos = [len(clip) / len(normalize_rate(clip)) for clip in slow]
    assert np.median(tempos) > 1.3
    assert max(tempos) < 1.81


def test_word_times_stay_those_of_the_slow_recording(sentences, fast):
    slow = change_tempo(sentences[0], 0.4)
    usual, slowed = fast.transcribe([sentences[0], slow])
    assert slowed.words[-1].start == pytest.approx(usual.words[-1].start / 0.4, abs=0.25)
    assert fast.settings["tempo"] == "slow clips sped up"
    assert "tempo" not in dy.load_recognizer(device="cpu", match_tempo=False).settings
