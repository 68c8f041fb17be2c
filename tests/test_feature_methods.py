"""What every feature promises, and the spectral ones against independent computations."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.linalg import solve_toeplitz
from scipy.signal import gammatone, lfilter
from torchaudio.compliance import kaldi

import dysarthric as dy
from dysarthric import features

RATE = 16_000
KALDI = {"window_type": "hamming", "snip_edges": False, "remove_dc_offset": False}
every_method = pytest.mark.parametrize("name", features.METHODS)


def noise(samples):
    return np.random.default_rng(samples).normal(0, 0.1, samples)


@pytest.fixture(params=["synthetic", "real"])
def speech(request):
    if request.param == "synthetic":
        samples = dy.datasets.demo.load()[0].load().data
        return dy.Signal(samples + noise(len(samples)) / 100, RATE)
    row = request.getfixturevalue("torgo_reference")[0]
    return dy.audio.read(request.getfixturevalue("data") / row["audio"])


def in_kaldi(function, signal, **options):
    samples = torch.tensor(signal.data, dtype=torch.float64)[None] * 2**15
    return function(samples, **KALDI, **options).numpy()


def windows_of(signal):
    padded = np.pad(signal.data.astype(float), (120, 400), "symmetric")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160]
    frames = frames[: (len(signal) + 80) // 160]
    return (frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])) * np.hamming(400)


@every_method
@settings(max_examples=8)
@given(
    st.integers(0, 5000),
    st.sampled_from([8000, 11_025, RATE, 44_100]),
    st.sampled_from([np.zeros, np.ones, noise, lambda n: 2**31 * np.sin(np.arange(n) / 9)]),
)
@example(0, RATE, noise)
@example(1, RATE, noise)
@example(100, RATE, noise)
@example(RATE, RATE, np.zeros)
def test_finite_frames_in_step_with_the_filter_bank(name, samples, rate, make):
    signal, method = dy.Signal(make(samples), rate), features.METHODS[name]
    result = method(signal)
    width = method(dy.Signal(noise(800), RATE)).data.shape[1]
    assert (result.data.shape, result.rate) == ((len(features.log_filterbank(signal)), width), 100)
    assert np.isfinite(result.data).all()


@every_method
def test_memory_stays_near_the_size_of_the_audio(name):
    samples = np.tile(dy.datasets.demo.load()[1].load().data, 15)
    features.METHODS[name](dy.Signal(samples[:RATE], RATE))
    tracemalloc.start()
    features.METHODS[name](dy.Signal(samples, RATE))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * samples.nbytes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fbank", {"window_ms": 1}),
        ("lpc", {"coefficients": 0}),
        ("reflection", {"coefficients": 65}),
        ("plp", {"coefficients": 27}),
        ("pncc", {"bands": 0}),
        ("pitch", {"lowest_hz": float("nan")}),
        ("kaldi-pitch", {"highest_hz": 50}),
        ("jitter-shimmer", {"window_ms": 0}),
        ("multi-resolution", {"longest_ms": 5}),
        ("multi-resolution", {"coefficients": -1}),
    ],
)
def test_impossible_options_are_named(name, options):
    with pytest.raises(dy.DysarthricError, match=next(iter(options))):
        features.METHODS[name](dy.Signal(noise(800), RATE), **options)


def test_prediction_solves_the_normal_equations(speech):
    predictors, reflections = features.lpc(speech), features.reflection_coefficients(speech)
    for row, frame in list(enumerate(windows_of(speech)))[::10]:
        lags = np.correlate(frame, frame, "full")[399:]
        solved = [solve_toeplitz(lags[:n], -lags[1 : n + 1]) for n in range(1, 17)]
        np.testing.assert_allclose(predictors.data[row], solved[-1], atol=1e-4)
        np.testing.assert_allclose(reflections.data[row], [a[-1] for a in solved], atol=1e-4)


def test_lpc_recovers_a_known_filter():
    poles = [1, -1.2, 0.7]
    signal = dy.Signal(lfilter([1], np.convolve(poles, [1, -0.97]), noise(RATE)), RATE)
    found = features.lpc(signal, coefficients=2).data.mean(axis=0)
    np.testing.assert_allclose(found, poles[1:], atol=0.02)


def test_plp_is_the_cepstrum_of_an_all_pole_model_of_kaldis_bands(speech):
    hertz = kaldi.get_mel_banks(26, 512, RATE, 20, 0, 100, -500, 1)[1].numpy().ravel()
    loudness = (hertz**2 / (hertz**2 + 1.6e5)) ** 2 * (hertz**2 + 1.44e6) / (hertz**2 + 9.61e6)
    power = in_kaldi(kaldi.fbank, speech, num_mel_bins=26, use_log_fbank=False)
    found = features.plp(speech, order=0).data
    for bands, cepstrum in zip(power[::10], found[::10], strict=True):
        lags = dct(np.pad(np.cbrt(bands * loudness), 1, "edge"), 1)[:13] / 54
        poles = np.r_[1, solve_toeplitz(lags[:-1], -lags[1:])]
        spectrum = poles @ lags / np.abs(np.fft.rfft(poles, 2048)) ** 2
        np.testing.assert_allclose(cepstrum, np.fft.irfft(np.log(spectrum))[:13], atol=1e-3)


def test_each_resolution_is_kaldis_filter_bank_for_that_window(speech):
    parts = np.split(features.multi_resolution(speech, shortest_ms=20, longest_ms=80).data, 3, 1)
    for part, window_ms in zip(parts, (20, 40, 80), strict=True):
        expected = in_kaldi(kaldi.fbank, speech, num_mel_bins=26, frame_length=window_ms)
        np.testing.assert_allclose(part, expected, atol=5e-3)
    joined = features.multi_resolution(speech, coefficients=13).data
    np.testing.assert_array_equal(joined[:, 13:26], features.mfcc(speech, order=0).data)


@cache
def scipys_gammatones():
    centres = np.geomspace(200 + 228.8, 8000 + 228.8, 41)[:-1] - 228.8
    # At a higher rate, the top filters do not fold over at 8 kHz.
    taps = [gammatone(hertz, "fir", numtaps=2048, fs=2 * RATE)[0] for hertz in centres]
    gains = np.abs(np.fft.rfft(taps)[:, :514:2])
    weights = np.where(gains < 0.005 * gains.max(1, keepdims=True), 0, gains**2).T
    return weights / weights.sum(0)


def published_pncc(signal):
    """The paper's equations in plain arrays."""

    def envelope(values):
        rows = [0.9 * values[0]]
        for row in values[1:]:
            memory = np.where(row >= rows[-1], 0.999, 0.5)
            rows.append(memory * rows[-1] + (1 - memory) * row)
        return np.array(rows)

    def smoothed(rows, reach):
        return np.array([rows[max(0, i - reach) : i + reach + 1].mean(0) for i in range(len(rows))])

    power = np.abs(np.fft.rfft(windows_of(signal), 512)) ** 2 @ scipys_gammatones()
    medium = smoothed(power, 2)
    above = np.maximum(medium - envelope(medium), 0)
    masked, peak = np.empty_like(above), 0
    for index, row in enumerate(above):
        masked[index] = np.where(row >= 0.85 * peak, row, 0.2 * peak)
        peak = np.maximum(0.85 * peak, row)
    kept = np.maximum(envelope(above), np.where(medium >= 2 * envelope(medium), masked, 0))
    cleaned = power * smoothed((kept / medium).T, 4).T
    mean, _ = lfilter([0.001], [1, -0.999], cleaned.mean(1), zi=[0.999 * cleaned.mean()])
    return dct((cleaned / mean[:, None]) ** (1 / 15), norm="ortho")[:, :13]


def test_pncc_follows_the_published_equations_at_any_gain(speech):
    expected = published_pncc(speech)
    for gain in (1, 0.01):
        errors = features.pncc(dy.Signal(speech.data * gain, RATE), order=0).data - expected
        # Rounding can tip a band over one of the thresholds.
        assert np.quantile(np.abs(errors), 0.99) < 2e-3
