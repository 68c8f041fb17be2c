import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.augmentation import change_speed, change_tempo

TONE = dy.Signal(np.sin(2 * np.pi * 130 * np.arange(32_000) / 16_000), 16_000)


def pitch(clip):
    return np.abs(np.fft.rfft(clip.data)).argmax() / clip.duration


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.7, 4])
def test_tempo_keeps_the_pitch_and_speed_moves_it(factor):
    stretched, resampled = change_tempo(TONE, factor), change_speed(TONE, factor)
    assert stretched.duration == pytest.approx(2 / factor, abs=1e-3) == resampled.duration
    assert pitch(stretched) == pytest.approx(130, abs=1.5)
    assert pitch(resampled) == pytest.approx(130 * factor, abs=1.5)
    assert stretched.data.std() == pytest.approx(TONE.data.std(), rel=0.02)


@given(st.integers(0, 3000), st.floats(0.25, 4), st.sampled_from([8000, 44_100]))
def test_any_clip_gets_its_length_and_no_louder(length, factor, rate):
    clip = dy.Signal(np.random.default_rng(length).uniform(-1, 1, length), rate)
    stretched = change_tempo(clip, factor)
    assert abs(len(stretched) - length / factor) <= 1
    assert (np.abs(stretched.data) <= 1.0001).all()


def test_slowed_speech_is_still_recognised_at_its_own_times(fast, data):
    utterance = dy.load_corpus(data / "LibriSpeech")[0]
    usual = fast.transcribe(utterance)
    sped_up = dy.recognition.CTCRecognizer(fast.model, fast.decoder, tempo=2.0)
    slow = sped_up.transcribe(change_tempo(utterance.load(), 0.5))
    assert dy.metrics.wer(usual.text, slow.text) <= 0.1
    assert slow.words[-1].start == pytest.approx(2 * usual.words[-1].start, abs=0.2)


@pytest.mark.parametrize("factor", [0, 5, float("nan")])
def test_an_extreme_factor_is_refused(factor):
    with pytest.raises(dy.DysarthricError, match=r"from 0\.25 to 4"):
        change_tempo(TONE, factor)
