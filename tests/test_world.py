import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import dysarthric as dy
from dysarthric.features import world
from dysarthric.metrics import mel_cepstral_distortion, modulation_spectrum_distance

RATE = 16_000


@pytest.fixture(scope="module")
def sentence(data):
    return dy.audio.read(data / "arctic/bdl/arctic_a0005.flac")


def test_a_synthetic_vowel_has_its_pitch_and_the_cepstrum_of_its_filter():
    # The filter 1 / (1 - a z) in the warped delay z has the mel-cepstrum a^m / m.
    a, warp = 0.6, 0.42
    pulses = np.zeros(RATE)
    pulses[::128] = 0.1
    vowel = signal.lfilter([1, -warp], [1 + a * warp, -(warp + a)], pulses)
    analysis = world.analyze(dy.Signal(vowel, RATE))
    assert analysis.cepstra.shape == (200, 34)
    assert analysis.f0[20:-20] == pytest.approx(125, rel=0.01)
    orders = np.arange(1, 34)
    assert analysis.cepstra[100, 1:] == pytest.approx(a**orders / orders, abs=0.03)


def test_the_envelope_is_close_to_pyworlds_own(sentence):
    analysis = world.analyze(sentence)
    times = np.arange(len(analysis.f0)) / 200
    wave, f0 = sentence.data.astype(float), analysis.f0.astype(float)
    power = world._pyworld().cheaptrick(wave, f0, times, RATE, fft_size=1024)
    error_db = 10 * np.log10(world.spectral_envelope(analysis.cepstra) / power)[:, :128]
    assert abs(error_db.mean()) < 0.1 and error_db.std() < 2


def test_resynthesis_is_still_understood(sentence, fast):
    assert fast.transcribe(world.resynthesize(sentence)).text == fast.transcribe(sentence).text


def test_pieces_of_a_long_recording_leave_no_trace(sentence):
    clip = sentence.data[: len(sentence) // 80 * 80]
    alone, long = (world.analyze(dy.Signal(np.tile(clip, n), RATE)) for n in (1, 7))
    difference = long.cepstra.reshape(7, -1, 34) - alone.cepstra
    assert np.median(np.abs(difference), axis=(1, 2)).max() < 0.01
    again = world.analyze(world.synthesize(long))
    assert np.corrcoef(again.cepstra[:, 0], long.cepstra[:, 0])[0, 1] > 0.95


def test_a_column_of_a_stereo_array_works(sentence):
    stereo = np.stack([sentence.data[:8000]] * 2, axis=1)
    column, mono = (world.analyze(dy.Signal(x, RATE)) for x in (stereo[:, 0], sentence.data[:8000]))
    assert np.array_equal(column.cepstra, mono.cepstra)


@settings(max_examples=25)
@given(st.integers(0, 900), st.sampled_from([0.0, 1e-6, 0.3, 1e4]))
def test_any_length_and_level_comes_back_finite_at_its_length(length, level):
    noise = level * np.random.default_rng(length).standard_normal(length)
    again = world.resynthesize(dy.Signal(noise, RATE))
    assert len(again) == length and np.all(np.abs(again.data) <= 1)


def test_pitch_takes_the_targets_statistics_and_unvoiced_frames_stay():
    f0 = np.float32([0, 100, 110, 0, 125, 90])
    target = world.PitchRange(np.log(200), 0.2)
    converted = world.convert_pitch(f0, world.PitchRange.of([f0]), target)
    assert np.array_equal(converted == 0, f0 == 0)
    assert vars(world.PitchRange.of([converted])) == pytest.approx(vars(target), rel=1e-4)
    assert world.PitchRange.of([np.zeros(9)]) is None


def test_the_cache_is_used_and_mended(sentence, tmp_path, monkeypatch):
    clip = dy.Signal(sentence.data[:4000], RATE)
    loaders = [lambda: clip, lambda: clip, dy.audio.AudioFile(tmp_path / "gone.wav")]
    first, _, missing = world.analyze_corpus(loaders, cache=tmp_path)
    assert isinstance(missing, dy.AudioError)
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:100])
    world.analyze_corpus(loaders, cache=tmp_path)
    monkeypatch.setattr(world, "analyze", None)
    again, *_ = world.analyze_corpus(loaders, cache=tmp_path)
    assert np.array_equal(again.cepstra, first.cepstra) and again.samples == 4000


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_distortion_equals_the_textbook_alignment(rows, columns, seed):
    rng = np.random.default_rng(seed)
    first, second = rng.standard_normal((rows, 4)), rng.standard_normal((columns, 4))
    best = {(-1, -1): (0.0, 0)}
    for i, j in np.ndindex(rows, columns):
        cost, steps = min(best[c] for c in [(i - 1, j), (i, j - 1), (i - 1, j - 1)] if c in best)
        decibels = 10 / np.log(10) * np.sqrt(2 * np.sum((first[i, 1:] - second[j, 1:]) ** 2))
        best[i, j] = cost + decibels, steps + 1
    cost, steps = best[rows - 1, columns - 1]
    assert mel_cepstral_distortion(first, second) == pytest.approx(cost / steps)


def test_distortion_ignores_level_and_tempo():
    cepstra = np.random.default_rng(0).standard_normal((30, 3))
    slower = cepstra.repeat(2, axis=0) + np.array([5, 0, 0])
    assert mel_cepstral_distortion(cepstra, slower) == pytest.approx(0, abs=1e-9)


def test_halving_every_movement_is_six_decibels_of_modulation():
    cepstra = np.random.default_rng(0).standard_normal((300, 5))
    sets = [cepstra, cepstra[:9]], [cepstra / 2 + 1, cepstra[:9] / 2]
    assert modulation_spectrum_distance(*sets) == pytest.approx(20 * np.log10(2), rel=1e-4)


@pytest.mark.parametrize("wrong", [np.zeros(5), np.zeros((0, 4)), np.zeros((5, 3)), [[np.nan] * 4]])
def test_wrong_cepstra_are_refused(wrong):
    with pytest.raises(dy.DysarthricError, match="shape"):
        mel_cepstral_distortion(np.zeros((5, 4)), wrong)
