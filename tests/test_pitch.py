"""Pitch, jitter and shimmer, on synthetic vowels of known cycles and against Praat."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import dysarthric as dy
from dysarthric.features import jitter_shimmer, perturbation, pitch, pitch_features

RATE = 16_000


def vowel(periods, amplitudes=1.0, breath=0.0):
    """A synthetic vowel with these periods in samples, and breath of this relative level."""
    times = np.cumsum(periods)
    source, near = np.zeros(int(times[-1]) + 17), np.arange(-16, 17)
    for time, amplitude in np.broadcast(times, amplitudes):
        source[int(time) + near] += amplitude * np.sinc(near - time % 1) * np.hanning(33)
    parts = [lfilter([1], [1, -0.9], source), np.random.default_rng(0).normal(size=len(source))]
    for hertz, width in [(700, 300), (1200, 300), (2600, 300)]:
        pole = np.exp((2j * hertz - width) * np.pi / RATE)
        parts = lfilter([1], np.poly([pole, pole.conjugate()]), parts)
    voice, air = parts - parts.mean(axis=1, keepdims=True)
    return 0.05 * (voice / voice.std() + breath * air / air.std())


def audio(*parts):
    return dy.Signal(np.concatenate(parts), RATE)


@settings(max_examples=15)
@given(st.floats(67, 590))
def test_a_steady_vowel_has_its_pitch(hertz):
    found, voicing = pitch(audio(vowel([RATE / hertz] * int(hertz / 2)))).data[4:-4].T
    np.testing.assert_allclose(found, hertz, rtol=0.005)
    assert voicing.min() > 0.9


@pytest.mark.parametrize("hertz", [80, 120, 220])
def test_a_rough_breathy_vowel_keeps_its_pitch(hertz):
    jitter, shimmer = np.random.default_rng(hertz).normal(1, [[0.03], [0.15]], (2, hertz))
    found = pitch(audio(vowel(RATE / hertz * jitter, shimmer, breath=0.7))).data[4:-4, 0]
    assert np.mean(np.abs(found / hertz - 1) < 0.1) > 0.9


def test_frames_are_centred_like_the_filter_banks_across_blocks():
    times = np.arange(11 * RATE) / RATE
    found = pitch(audio(np.sin(2 * np.pi * 200 * times + 50 * np.sin(4 * np.pi * times) / 2))).data
    centres = (np.arange(len(found)) + 0.5) / 100
    # Half a frame's delay would put it off by 3 Hz.
    np.testing.assert_allclose(found[3:-3, 0], 200 + 50 * np.cos(4 * np.pi * centres[3:-3]), atol=1)


def test_noise_and_hum_are_unvoiced():
    pause = np.random.default_rng(0).normal(0, 0.001, RATE)
    hum = 0.005 * np.sin(2 * np.pi * 120 * np.arange(RATE) / RATE)
    hertz, voicing = pitch(audio(pause + hum, vowel([80] * 100), 50 * pause)).data.T
    np.testing.assert_array_equal(hertz > 0, voicing >= 0.5)
    assert hertz[103:147].all()
    assert not hertz[:97].any()
    assert np.mean(hertz[153:] > 0) < 0.05
    assert np.isnan(perturbation(audio(np.zeros(RATE)))).all()


def test_kaldi_style_pitch_is_centred_and_bridges_a_pause():
    voicing, logs, slopes = pitch_features(
        audio(vowel([160] * 30), np.zeros(3200), vowel([80] * 60))
    ).data.T
    # Twice the logarithm of an octave, shared between the two sides.
    np.testing.assert_allclose(logs[[15, 65]], [-np.log(2), np.log(2)], atol=0.05)
    np.testing.assert_allclose(slopes[35:45], 10 * np.log(2) / 20, rtol=0.2)
    assert voicing[15] < -1 < -0.1 < voicing[40]


def test_alternating_cycles_give_the_figures_of_the_definitions():
    signs = np.resize([1, -1], 100)
    signal = audio(vowel(150 * (1 + 0.003 * signs), 1 + 0.03 * signs))
    shares = np.array([2, 4 / 3, 4 / 5])
    expected = np.r_[0.003 * shares, 0.03 * shares]
    np.testing.assert_allclose(perturbation(signal), expected, rtol=0.15)
    tracks = jitter_shimmer(audio(np.zeros(8000), signal.data)).data
    assert not tracks[:42].any()
    np.testing.assert_allclose(tracks[65:-15] / expected, 1, rtol=0.15)


def praats_perturbation(signal):
    parselmouth = pytest.importorskip("parselmouth")
    call, sound = parselmouth.praat.call, parselmouth.Sound(signal.data.astype(float), RATE)
    marks, limits = call(sound, "To PointProcess (periodic, cc)", 65, 600), (0, 0, 1e-4, 0.02, 1.3)
    return [call(marks, f"Get jitter ({kind})", *limits) for kind in ("local", "rap", "ppq5")] + [
        call([sound, marks], f"Get shimmer ({kind})", *limits, 1.6)
        for kind in ("local", "apq3", "apq5")
    ]


@pytest.mark.parametrize("hertz", [90, 210])
def test_jitter_and_shimmer_match_praat_on_a_synthetic_vowel(hertz):
    jitter, shimmer = np.random.default_rng(0).normal(1, [[0.01], [0.05]], (2, 2 * hertz))
    signal = audio(vowel(RATE / hertz * jitter, shimmer, breath=0.05))
    np.testing.assert_allclose(perturbation(signal), praats_perturbation(signal), rtol=0.05)


def test_real_speech_agrees_with_praat(data, torgo_reference):
    parselmouth = pytest.importorskip("parselmouth")
    pairs, ratios = [], []
    for row in torgo_reference[1::80]:
        signal = dy.audio.read(data / row["audio"])
        theirs = parselmouth.Sound(signal.data.astype(float), RATE).to_pitch_ac(
            time_step=0.01, pitch_floor=65, pitch_ceiling=600
        )
        ours = pitch(signal).data[(theirs.xs() * 100).astype(int), 0]
        pairs.append([ours, theirs.selected_array["frequency"]])
        ratios.append(np.divide(perturbation(signal), praats_perturbation(signal)))
    ours, theirs = np.hstack(pairs)
    both = (ours > 0) & (theirs > 0)
    assert np.mean((ours > 0) == (theirs > 0)) > 0.93
    assert np.mean(np.abs(ours[both] / theirs[both] - 1) < 0.05) > 0.93
    np.testing.assert_allclose(np.nanmedian(ratios, axis=0), 1, atol=0.15)
