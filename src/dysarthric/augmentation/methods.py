"""The augmentations by name. Each draws its setting, uniformly from ``low`` to ``high``."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from dysarthric import audio, storage
from dysarthric.augmentation.dysarthria import SEVERITY, simulate_dysarthria
from dysarthric.augmentation.envelope import WARP, warp_vocal_tract
from dysarthric.augmentation.inputs import mono
from dysarthric.augmentation.masking import spec_augment
from dysarthric.augmentation.noise import GAIN, SNR, change_volume, coloured_noise, mix
from dysarthric.augmentation.room import RT60, reverberate, room_response, virtual_microphone
from dysarthric.augmentation.tempo import FACTOR, change_speed, change_tempo
from dysarthric.errors import FileError
from dysarthric.limits import Limits
from dysarthric.signal import Signal

Rng: TypeAlias = np.random.Generator
Augmentation: TypeAlias = Callable[[Signal, np.random.Generator], Signal]
"""A transform that draws its setting from a generator."""

_MICROPHONES = Limits("the number of microphones", 1, 16)
# Longer clips hear the same noise again.
_NOISE_SECONDS = 10.0


def speed(clip: Signal, rng: Rng, *, low: float = 0.9, high: float = 1.1) -> Signal:
    """``change_speed`` by a factor."""
    return change_speed(clip, FACTOR.draw(rng, low, high))


def tempo(clip: Signal, rng: Rng, *, low: float = 0.8, high: float = 1.2) -> Signal:
    """``change_tempo`` by a factor."""
    return change_tempo(clip, FACTOR.draw(rng, low, high))


def vtlp(clip: Signal, rng: Rng, *, low: float = 0.9, high: float = 1.1) -> Signal:
    """``warp_vocal_tract`` by a factor."""
    return warp_vocal_tract(clip, WARP.draw(rng, low, high))


def volume(clip: Signal, rng: Rng, *, low: float = -18.0, high: float = 6.0) -> Signal:
    """``change_volume`` by a gain in dB."""
    return change_volume(clip, GAIN.draw(rng, low, high))


def noise(
    clip: Signal, rng: Rng, *, low: float = 10.0, high: float = 30.0, file: str = ""
) -> Signal:
    """``add_noise`` at an SNR in dB: from a recording, or else of a colour from white to brown."""
    clip, snr_db = mono(clip), SNR.draw(rng, low, high)
    if file:
        return mix(clip, _recording(file, clip.rate).data, snr_db, rng)
    seconds = min(clip.duration, _NOISE_SECONDS)
    return mix(clip, coloured_noise(seconds, rng.uniform(0, 2), rng, clip.rate).data, snr_db, rng)


def reverb(
    clip: Signal, rng: Rng, *, low: float = 0.2, high: float = 0.7, file: str = ""
) -> Signal:
    """``reverberate`` in a synthetic room with an RT60 in seconds, or with a recorded response."""
    rt60 = RT60.draw(rng, low, high)
    if file:
        return reverberate(clip, _recording(file, clip.rate))
    return reverberate(clip, room_response(rt60, rng, clip.rate, direct_db=rng.uniform(0, 10)))


def microphones(clip: Signal, rng: Rng, *, count: int = 6, spacing: float = 0.04) -> Signal:
    """One of ``count`` virtual microphones, ``spacing`` metres apart, for a talker at any angle."""
    _MICROPHONES.check(count)
    position = int(rng.integers(count)) + 1
    return virtual_microphone(clip, position, spacing=spacing, degrees=rng.uniform(-90, 90))


def dysarthria(clip: Signal, rng: Rng, *, low: float = 0.0, high: float = 0.7) -> Signal:
    """``simulate_dysarthria`` at a severity."""
    return simulate_dysarthria(clip, SEVERITY.draw(rng, low, high), rng)


METHODS: dict[str, Callable[..., Signal]] = {
    "speed": speed,
    "tempo": tempo,
    "vtlp": vtlp,
    "volume": volume,
    "noise": noise,
    "reverb": reverb,
    "microphones": microphones,
    "dysarthria": dysarthria,
    "specaugment": spec_augment,
}
"""Each is an ``Augmentation`` that also takes keyword options."""

ON_FEATURES = {"specaugment"}
"""The methods that take features. The others take audio."""


def _recording(file: str, rate: float) -> Signal:
    with storage.file_errors(file, "read"):
        changed = storage.expand_home(file).stat().st_mtime_ns
    return _read(file, round(rate), changed)


@lru_cache(maxsize=4)
def _read(file: str, rate: int, _changed: int) -> Signal:
    recording = audio.read(storage.expand_home(file), rate)
    if not np.ptp(recording.data):
        raise FileError(file, "the recording is silent")
    return recording
