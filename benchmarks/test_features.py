"""Each feature beside the usual package, on a word, on ten minutes and over a corpus.

Every system takes samples in memory and gives a frame each 10 ms. The word and the ten minutes are
the demo's synthetic speech, repeated. Whatever a peer can build once is built outside the timing.
"""

import numpy as np
import pytest
import torch
import transformers

import dysarthric as dy
from dysarthric.features.f0 import HIGHEST_HZ, LOWEST_HZ
from dysarthric.learned.representations import HiddenLayer, Posteriorgram

RATE, HOP = 16_000, 160
PITCH = {"fmin": LOWEST_HZ, "fmax": HIGHEST_HZ, "sr": RATE, "frame_length": 512, "hop_length": HOP}


def speech(seconds):
    clips = [utterance.load().data for utterance in dy.datasets.demo.load()]
    return np.resize(np.concatenate(clips), seconds * RATE)


def librosa_fbank(windows=(400,)):
    librosa = pytest.importorskip("librosa")
    sizes = [512 if window <= 512 else 1024 for window in windows]
    filters = [librosa.filters.mel(sr=RATE, n_fft=size, n_mels=26) for size in sizes]

    def extract(samples):
        emphasised, parts = librosa.effects.preemphasis(samples), []
        for window, size, mel in zip(windows, sizes, filters, strict=True):
            spectra = librosa.stft(
                emphasised, n_fft=size, hop_length=HOP, win_length=window, window="hamming"
            )
            parts.append(librosa.power_to_db(mel @ np.abs(spectra) ** 2, top_db=None))
        return np.vstack(parts).T

    return extract


def librosa_mfcc():
    librosa, fbank = pytest.importorskip("librosa"), librosa_fbank()

    def extract(samples):
        static = librosa.feature.mfcc(S=fbank(samples).T, n_mfcc=13)
        slopes = [librosa.feature.delta(static, width=5, order=n, mode="nearest") for n in (1, 2)]
        return np.vstack([static, *slopes]).T

    return extract


def librosa_lpc():
    librosa, window = pytest.importorskip("librosa"), np.hamming(400).astype(np.float32)

    def extract(samples):
        emphasised = librosa.effects.preemphasis(samples)
        frames = librosa.util.frame(emphasised, frame_length=400, hop_length=HOP, axis=0)
        return librosa.lpc(frames * window, order=16)

    return extract


def librosa_pitch(name):
    track = getattr(pytest.importorskip("librosa"), name)
    return lambda samples: np.atleast_2d(track(samples, **PITCH))[0]


def spafe(module, name, bands):
    extract = getattr(pytest.importorskip(f"spafe.features.{module}"), name)
    # It fails on digital silence.
    return lambda samples: extract(samples + 1e-6 * np.sin(np.arange(len(samples))), nfilts=bands)


def praat_pitch():
    sound = pytest.importorskip("parselmouth").Sound
    return lambda samples: sound(samples, RATE).to_pitch_ac(
        0.01, LOWEST_HZ, pitch_ceiling=HIGHEST_HZ
    )


def praat_perturbation():
    parselmouth = pytest.importorskip("parselmouth")
    call, limits = parselmouth.praat.call, (0, 0, 1e-4, 0.02, 1.3)

    def extract(samples):
        sound = parselmouth.Sound(samples, RATE)
        track = sound.to_pitch_ac(0.01, LOWEST_HZ, pitch_ceiling=HIGHEST_HZ)
        marks = call([sound, track], "To PointProcess (cc)")
        call(marks, "Get jitter (local)", *limits)
        call([sound, marks], "Get shimmer (local)", *limits, 1.6)
        return track

    return extract


PEERS = {
    "fbank": {"librosa": librosa_fbank},
    "mfcc": {"librosa": librosa_mfcc},
    "lpc": {"librosa": librosa_lpc},
    "reflection": {"librosa": librosa_lpc},
    "plp": {"spafe": lambda: spafe("rplp", "plp", 26)},
    "pncc": {"spafe": lambda: spafe("pncc", "pncc", 40)},
    "pitch": {
        "praat": praat_pitch,
        "librosa yin": lambda: librosa_pitch("yin"),
        "librosa pyin": lambda: librosa_pitch("pyin"),
    },
    "kaldi-pitch": {"praat": praat_pitch},
    "jitter-shimmer": {"praat": praat_perturbation},
    "multi-resolution": {"librosa": lambda: librosa_fbank((200, 400, 800))},
}
ENTRIES = [
    (method, system) for method in dy.features.METHODS for system in ("ours", *PEERS[method])
]


def extractor(method, system):
    if system == "ours":
        return lambda samples: dy.features.METHODS[method](dy.Signal(samples, RATE))
    return PEERS[method][system]()


@pytest.mark.parametrize("seconds", [1, 600])
@pytest.mark.parametrize(("method", "system"), ENTRIES)
def test_clip(race, method, system, seconds):
    extract, samples = extractor(method, system), speech(seconds)
    extract(samples[:RATE])
    frames = race(
        f"{method}, {seconds} s",
        system,
        lambda: extract(samples),
        audio_seconds=seconds,
        is_peer=system != "ours",
        rounds=30 if seconds == 1 else 1 if system in ("spafe", "librosa pyin") else 3,
        warm_ups=0,
    )
    assert abs(len(frames) - 100 * seconds) <= 5


@pytest.fixture(scope="module")
def torgo_clips(data):
    return [utterance.load().data for utterance in dy.load_corpus(data / "torgo")]


@pytest.mark.parametrize("system", ["ours", "librosa"])
@pytest.mark.parametrize("method", ["fbank", "mfcc"])
def test_corpus(race, torgo_clips, method, system):
    extract, seconds = extractor(method, system), sum(map(len, torgo_clips)) / RATE
    frames = race(
        f"{method}, TORGO",
        system,
        lambda: sum(len(extract(clip)) for clip in torgo_clips),
        audio_seconds=seconds,
        is_peer=system != "ours",
    )
    assert abs(frames - 100 * seconds) <= len(torgo_clips)


def with_transformers(folder, method):
    """In pieces of 20 s, since attention over ten minutes would not fit in memory."""
    network = transformers.Wav2Vec2ForCTC.from_pretrained(folder)

    @torch.inference_mode()
    def extract(signal):
        parts = []
        for piece in torch.tensor(signal.data)[None].split(20 * RATE, dim=1):
            output = network(piece, output_hidden_states=method is HiddenLayer)
            parts.append(
                output.hidden_states[6] if method is HiddenLayer else output.logits.softmax(-1)
            )
        return torch.cat(parts, dim=1)[0]

    return extract


@pytest.mark.parametrize("seconds", [1, 600])
@pytest.mark.parametrize("system", ["ours", "transformers"])
@pytest.mark.parametrize("method", [HiddenLayer, Posteriorgram])
def test_learned(race, random_base, method, system, seconds):
    is_peer, signal = system != "ours", dy.Signal(speech(seconds), RATE)
    extract = (
        with_transformers(random_base, method) if is_peer else method(random_base, device="cpu")
    )
    extract(dy.Signal(signal.data[:RATE], RATE))
    frames = race(
        f"{method.__name__}, {seconds} s",
        system,
        lambda: extract(signal),
        audio_seconds=seconds,
        is_peer=is_peer,
        rounds=10 if seconds == 1 else 1,
        warm_ups=0,
    )
    assert len(frames) == pytest.approx(50 * seconds, rel=0.03)
