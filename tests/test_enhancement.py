import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.interpolate import CubicSpline
from scipy.signal import argrelmax, argrelmin, lfilter

from dysarthric import audio, enhancement
from dysarthric.augmentation import add_noise
from dysarthric.enhancement.emd import hurst_exponent
from dysarthric.enhancement.noise import noise_power
from dysarthric.enhancement.sifting import empirical_modes
from dysarthric.enhancement.spectral import log_mmse_gain
from dysarthric.enhancement.vmd import variational_modes
from dysarthric.errors import DysarthricError
from dysarthric.signal import Signal

RATE = 16_000
BROADBAND = ["subtraction", "wiener", "logmmse", "vmd"]
every_method = pytest.mark.parametrize("name", [*BROADBAND, "emd"])


def hiss(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype(np.float32)


def tone(hertz, length=RATE):
    return np.cos(2 * np.pi * hertz * (np.arange(length) + 0.5) / RATE).astype(np.float32)


def snr(clean, heard):
    return 10 * np.log10(np.sum(clean**2) / np.sum((heard - clean) ** 2))


def gain(name, clean, noisy):
    return snr(clean.data, enhancement.METHODS[name](noisy).data) - snr(clean.data, noisy.data)


@pytest.fixture(scope="module")
def sentences(data):
    return [audio.read(data / "arctic" / voice / "arctic_a0001.flac") for voice in ("bdl", "slt")]


@every_method
@settings(max_examples=12)
@given(
    length=st.integers(0, 3000),
    rate=st.sampled_from([1, 100, 8000, 11_025.5, 16_000, 44_100, 192_000]),
    channels=st.sampled_from([(), (1,), (2,)]),
    level=st.sampled_from([1e-30, 1, 32_768]),
)
def test_any_audio_gives_finite_mono_of_its_length_and_rate(name, length, rate, channels, level):
    length = min(length, round(60 * rate))
    result = enhancement.METHODS[name](Signal(level * hiss(length, *channels), rate))
    assert (result.data.shape, result.rate) == ((length,), rate)
    assert np.abs(result.data).max(initial=0) <= level


@every_method
@pytest.mark.parametrize("length", [0, 1, 2, 100, 4000])
def test_silence_stays_silent_and_flat_or_sparse_audio_stays_finite(name, length):
    method = enhancement.METHODS[name]
    assert np.array_equal(method(Signal(np.zeros(length), RATE)).data, np.zeros(length))
    for samples in (np.ones(length), np.arange(length) == 0, np.sign(tone(100, length))):
        result = method(Signal(samples, RATE)).data
        assert len(result) == length and np.isfinite(result).all()


@every_method
def test_the_level_and_a_dead_channel_change_nothing(name):
    method, samples = enhancement.METHODS[name], hiss(4000) + tone(300, 4000) * np.hanning(4000)
    quiet = np.column_stack([np.zeros(4000), samples / 1024])
    expected = method(Signal(samples, RATE)).data
    assert np.allclose(1024 * method(Signal(quiet, RATE)).data, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("subtraction", {"oversubtraction": 0}),
        ("wiener", {"reduction_db": 0}),
        ("vmd", {"threshold": 0}),
        ("emd", {"threshold": 10}),
    ],
)
def test_at_no_strength_frames_and_blocks_join_up_to_the_input(name, options):
    samples = hiss(130_001)
    result = enhancement.METHODS[name](Signal(samples, 1000), **options)
    assert np.allclose(result.data, samples, atol=1e-5)


@pytest.mark.parametrize("name", BROADBAND)
@pytest.mark.parametrize("noise", ["doing_the_dishes", "exercise_bike"])
def test_real_noise_is_reduced_without_leading_silence(data, sentences, name, noise):
    noise, rng = audio.read(data / "noise" / f"{noise}.flac"), np.random.default_rng(0)
    trimmed = [Signal(s.data[np.argmax(np.abs(s.data) > 0.1) :], RATE) for s in sentences]
    assert np.mean([gain(name, s, add_noise(s, noise, 5, rng)) for s in trimmed]) > 2


def test_emd_removes_rumble_from_real_speech(sentences):
    rumble, rng = Signal(lfilter([1], [1, -0.998], hiss(10**5)), RATE), np.random.default_rng(0)
    assert all(gain("emd", s, add_noise(s, rumble, 5, rng)) > 5 for s in sentences)


@every_method
def test_clean_speech_barely_changes(sentences, name):
    least = 35 if name in BROADBAND else 25
    assert all(snr(s.data, enhancement.METHODS[name](s).data) > least for s in sentences)


@pytest.mark.parametrize("name", BROADBAND)
@pytest.mark.parametrize("start", [0, 3, 6])
def test_a_vowel_held_for_four_seconds_is_not_noise(name, start):
    clean, held = np.zeros(10 * RATE), slice(start * RATE, (start + 4) * RATE)
    clean[held] = sum(tone(130 * k, 4 * RATE) / k for k in range(1, 9))
    result = enhancement.METHODS[name](Signal(clean + hiss(len(clean)) / 10, RATE))
    assert snr(clean[held], result.data[held]) > 25


def test_the_noise_estimate_follows_a_step_up_and_down_at_once():
    level = np.repeat([1.0, 100, 1], 10 * 250)[:, None]
    power = level * np.random.default_rng(0).exponential(size=(len(level), 32))
    error_db = 10 * np.log10(noise_power(power, 250) / level).mean(axis=1)
    assert np.mean(np.abs(error_db) < 3) > 0.99


@pytest.mark.parametrize("name", BROADBAND)
def test_noise_that_changes_in_a_long_file_is_reduced_throughout(name):
    noise = hiss(15, 20_000) * np.resize([1, 0.03, 0.3], 15)[:, None]
    result = enhancement.METHODS[name](Signal(noise.ravel(), 2000)).data.reshape(noise.shape)
    assert (result.var(axis=1) < noise.var(axis=1) / 4).all()


@pytest.mark.parametrize("name", ["subtraction", "vmd"])
def test_memory_beyond_the_result_does_not_grow_with_the_length(name):
    def extra_bytes(seconds):
        clip = Signal(hiss(500 * seconds), 500)
        tracemalloc.start()
        enhancement.METHODS[name](clip)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - clip.data.nbytes

    extra_bytes(1)
    assert extra_bytes(360) < 1.25 * extra_bytes(180)


@given(prior_db=st.floats(-25, 40), observed_db=st.floats(-30, 40))
def test_the_log_mmse_gain_is_ephraim_and_malahs_integral(prior_db, observed_db):
    share, observed = 1 / (1 + 10 ** (-prior_db / 10)), 10 ** (observed_db / 10)
    integral, _ = quad(lambda u: math.exp(-math.exp(u)), math.log(share * observed), 10)
    found = log_mmse_gain(np.float32([share]), np.float32([observed]))
    assert found[0] == pytest.approx(share * math.exp(integral / 2), rel=1e-3)


@pytest.mark.parametrize(("length", "shortfall"), [(16, 0.3), (1024, 0.1)])
def test_the_hurst_exponents_of_white_noise_and_a_random_walk(length, shortfall):
    steps = hiss(300, length)
    assert hurst_exponent(steps).mean() == pytest.approx(0.5, abs=0.06)
    assert hurst_exponent(steps.cumsum(axis=1)).mean() == pytest.approx(1.5, abs=shortfall)


@pytest.mark.parametrize(
    "decompose",
    [lambda x: empirical_modes(x, 2)[[1, 0, 2]], lambda x: variational_modes(x, 2, 2000)],
    ids=["empirical", "variational"],
)
def test_modes_part_two_tones_and_add_up_to_the_input(decompose):
    low, high, middle = tone(110), tone(900) / 2, slice(1000, -1000)
    slow, fast, _ = decompose(low + high)[:, middle]
    assert snr(low[middle], slow) > 30 and snr(high[middle], fast) > 30
    assert np.allclose(decompose(hiss(999)).sum(axis=0), hiss(999), atol=1e-6)


def test_sifting_agrees_with_scipys_splines():
    mode = samples = hiss(600)
    for _ in range(10):
        knots = (argrelmax(mode)[0], argrelmin(mode)[0])
        mode = mode - sum(CubicSpline(k, mode[k])(np.arange(600)) for k in knots) / 2
    assert np.allclose(empirical_modes(samples, 1)[0, 150:-150], mode[150:-150], atol=1e-5)


def test_variational_modes_are_a_fixed_point_of_the_published_updates():
    samples = hiss(1000) + tone(500, 1000) + tone(3100, 1000)
    modes = variational_modes(samples, 3, 2000)[:-1]
    spectra, whole = (np.fft.rfft(np.concatenate([x, x[..., ::-1]], -1)) for x in (modes, samples))
    frequencies = np.fft.rfftfreq(2000)
    for spectrum in spectra:
        centre = np.average(frequencies, weights=np.abs(spectrum) ** 2)
        updated = (whole - spectra.sum(0) + spectrum) / (1 + 2000 * (frequencies - centre) ** 2)
        assert np.linalg.norm(updated - spectrum) < 1e-3 * np.linalg.norm(spectrum)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("subtraction", "oversubtraction", -1),
        ("wiener", "smoothing", 1),
        ("logmmse", "reduction_db", math.nan),
        ("emd", "modes", 0),
        ("vmd", "modes", 10**6),
        ("vmd", "modes", 2.5),
    ],
)
def test_an_option_out_of_range_is_named(name, option, value):
    with pytest.raises(DysarthricError, match=f"{option} must be .*from"):
        enhancement.METHODS[name](Signal([], RATE), **{option: value})


@every_method
def test_nan_samples_are_refused(name):
    with pytest.raises(DysarthricError, match="NaN"):
        enhancement.METHODS[name](Signal([0, math.nan], RATE))


def test_importing_loads_neither_torch_nor_numba():
    code = "import sys, dysarthric.enhancement; assert not {'torch', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
