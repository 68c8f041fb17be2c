"""Each augmentation against the usual package for it, on 1 s and 10 minutes of synthetic speech.

Whatever a peer can build once is built outside the timing. No package simulates dysarthria, so its
peer is librosa's slowing alone. The peer of the vocal tract's warp is Praat's "Change gender".
"""

import tracemalloc

import numpy as np
import pytest
import torch

import dysarthric as dy
from dysarthric import augmentation as aug

RATE = 16_000
RNG = np.random.default_rng(0)
ROOM = aug.room_response(0.5, RNG)

OURS = {
    "speed": lambda clip: aug.change_speed(clip, 0.9),
    "tempo": lambda clip: aug.change_tempo(clip, 0.9),
    "vtlp": lambda clip: aug.warp_vocal_tract(clip, 1.1),
    "volume": lambda clip: aug.change_volume(clip, -6),
    "noise": lambda clip: aug.METHODS["noise"](clip, RNG),
    "reverb": lambda clip: aug.reverberate(clip, ROOM),
    "microphones": lambda clip: aug.virtual_microphone(clip, 1),
    "dysarthria": lambda clip: aug.simulate_dysarthria(clip, 0.5, RNG),
    # The peer has no time warp.
    "specaugment": lambda clip: aug.spec_augment(clip, RNG, warp=0),
}


def librosa(method, _folder):
    peer = pytest.importorskip("librosa")
    return {
        "speed": lambda x: peer.resample(x, orig_sr=0.9 * RATE, target_sr=RATE),
        "tempo": lambda x: peer.effects.time_stretch(x, rate=0.9),
        "dysarthria": lambda x: peer.effects.time_stretch(x, rate=1 / 1.4),
    }[method]


def praat(_method, _folder):
    peer = pytest.importorskip("parselmouth")
    return lambda x: peer.praat.call(peer.Sound(x, RATE), "Change gender", 75, 600, 1.1, 0, 1, 1)


def audiomentations(method, folder):
    peer = pytest.importorskip("audiomentations")
    (folder / "room.wav").write_bytes(dy.audio.encode_wav(ROOM))
    transform = {
        "volume": peer.Gain(p=1),
        "noise": peer.AddColorNoise(p=1),
        "reverb": peer.ApplyImpulseResponse(folder, p=1),
    }[method]
    return lambda x: transform(x, RATE)


def pyroomacoustics(_method, _folder):
    peer = pytest.importorskip("pyroomacoustics")
    return lambda x: np.convolve(x, peer.utilities.fractional_delay(0.32))


def torchaudio(_method, _folder):
    masks = pytest.importorskip("torchaudio").transforms.SpecAugment(2, 10**6, 2, 12, p=0.1)
    return lambda x: masks(torch.from_numpy(x).T)


PEERS = {
    **dict.fromkeys(["speed", "tempo", "dysarthria"], librosa),
    **dict.fromkeys(["volume", "noise", "reverb"], audiomentations),
    "vtlp": praat,
    "microphones": pyroomacoustics,
    "specaugment": torchaudio,
}


def material(method, seconds):
    if method in aug.ON_FEATURES:
        return RNG.standard_normal((100 * seconds, 80), np.float32), 100
    speech = np.concatenate([u.load().data for u in dy.datasets.demo.load()[:5]])
    return np.resize(speech, seconds * RATE), RATE


@pytest.mark.parametrize("is_peer", [False, True])
@pytest.mark.parametrize("seconds", [1, 600])
@pytest.mark.parametrize("method", aug.METHODS)
def test_speed(race, tmp_path, method, seconds, is_peer):
    data, rate = material(method, seconds)
    peer = is_peer and PEERS[method](method, tmp_path)
    race(
        f"{method}, {seconds} s",
        PEERS[method].__name__ if is_peer else "dysarthric",
        lambda: peer(data) if is_peer else OURS[method](dy.Signal(data, rate)),
        audio_seconds=seconds,
        is_peer=is_peer,
        rounds=100 if seconds == 1 else 3,
    )


@pytest.mark.parametrize("method", aug.METHODS)
def test_memory_is_linear(method):
    def peak(seconds):
        clip = dy.Signal(*material(method, seconds))
        tracemalloc.start()
        OURS[method](clip)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / clip.data.nbytes

    assert peak(600) < 1.1 * peak(60) < 20
