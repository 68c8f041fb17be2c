"""Each enhancement on a 1 s word and on 10 minutes, against the usual package for the method.

Speeds are in times real time. A peer that is too slow for 10 minutes gets the number of seconds
that its row states. Peers keep their defaults, except that both sides find as many modes. The EMD
and VMD peers only decompose, while this library also cleans the modes and joins them.
"""

from functools import partial

import numpy as np
import pytest

import dysarthric as dy
from dysarthric import enhancement
from dysarthric.learned.denoising import train_denoiser

RATE = 16_000
lengths = pytest.mark.parametrize("seconds", [1, 600])


def noisereduce(stationary):
    return partial(pytest.importorskip("noisereduce").reduce_noise, sr=RATE, stationary=stationary)


def pyroomacoustics(name):
    return getattr(pytest.importorskip("pyroomacoustics.denoise"), name)


def logmmse():
    # Importing it makes every NumPy warning an error.
    with np.errstate():
        return partial(pytest.importorskip("logmmse").logmmse, sampling_rate=RATE)


def emd_signal():
    return partial(pytest.importorskip("PyEMD").EMD(FIXE=10), max_imf=10)


def vmdpy():
    return partial(pytest.importorskip("vmdpy").VMD, alpha=2000, tau=0, K=5, DC=0, init=1, tol=1e-6)


# The method, the peer, how to set it up, and the most seconds that it is given.
PEERS = [
    ("subtraction", "noisereduce", partial(noisereduce, False), 600),
    ("subtraction", "noisereduce, stationary", partial(noisereduce, True), 600),
    ("subtraction", "pyroomacoustics", partial(pyroomacoustics, "apply_spectral_sub"), 60),
    ("wiener", "noisereduce, stationary", partial(noisereduce, True), 600),
    ("wiener", "pyroomacoustics", partial(pyroomacoustics, "apply_iterative_wiener"), 10),
    ("logmmse", "logmmse", logmmse, 600),
    ("emd", "EMD-signal", emd_signal, 10),
    # It keeps every iteration, which takes 1.5 GB for each second of audio.
    ("vmd", "vmdpy", vmdpy, 1),
]


@pytest.fixture(scope="module")
def sentences(data):
    return dy.load_corpus(data / "LibriSpeech")


@pytest.fixture(scope="module")
def speech(data, sentences):
    """10 minutes of read speech, 10 dB above an exercise bike."""
    joined = np.concatenate([utterance.load().data for utterance in sentences])
    clean = dy.Signal(np.resize(joined, 600 * RATE), RATE)
    noise = dy.audio.read(data / "noise" / "exercise_bike.flac")
    return dy.augmentation.add_noise(clean, noise, 10, np.random.default_rng(0)).data


def run(race, job, system, function, samples, *, is_peer):
    seconds = len(samples) / RATE
    return race(
        job,
        system,
        lambda: function(samples),
        audio_seconds=seconds,
        is_peer=is_peer,
        rounds=5 if seconds == 1 else 2,
        describe=lambda _: f"on {seconds:g} s",
    )


@lengths
@pytest.mark.parametrize("method", enhancement.METHODS)
def test_ours(race, speech, method, seconds):
    def enhance(samples):
        return enhancement.METHODS[method](dy.Signal(samples, RATE))

    samples = speech[: seconds * RATE]
    result = run(race, f"{method}, {seconds} s", "dysarthric", enhance, samples, is_peer=False)
    assert len(result) and np.isfinite(result.data).all()


@lengths
@pytest.mark.parametrize(
    ("method", "peer", "set_up", "most"), PEERS, ids=[f"{row[0]}-{row[1]}" for row in PEERS]
)
def test_peer(race, speech, method, peer, set_up, most, seconds):
    samples = speech[: min(seconds, most) * RATE].copy()
    assert len(run(race, f"{method}, {seconds} s", peer, set_up(), samples, is_peer=True))


@lengths
def test_denoiser(race, speech, sentences, seconds):
    denoiser = train_denoiser(sentences[:2], dy.features.mfcc, epochs=1, device="cpu")
    samples = speech[: seconds * RATE]
    features = dy.features.mfcc(dy.Signal(samples, RATE))
    job = f"denoiser, {seconds} s"
    result = run(race, job, "dysarthric", lambda _: denoiser(features), samples, is_peer=False)
    assert result.data.shape == features.data.shape
