"""Noise for the audio and faults for the other stream, in training and in tests."""

from collections.abc import Callable, Sequence

import numpy as np

from dysarthric.augmentation.noise import coloured_noise, mix
from dysarthric.fusion.inputs import Clip
from dysarthric.learned import lips
from dysarthric.signal import Floats, Signal

_TALKERS = 6
_NOISY_SHARE, _BABBLE_SHARE, _SNRS_DB = 0.6, 0.5, (-7, 15)
_SPOILED_SHARE = 0.5


def babble(clips: Sequence[Clip], length: int, rng: np.random.Generator) -> Floats:
    """Six of the clips at once, equally loud, each from a random point: shape (length,)."""
    total = np.zeros(length, np.float32)
    for at in rng.integers(len(clips), size=_TALKERS):
        voice = clips[at].audio.data
        start = rng.integers(max(len(voice), 1))
        total += np.resize(np.roll(voice, start), length) / (voice.std() + 1e-6)
    return total


def noisy(clip: Clip, noise: Floats, snr_db: float, rng: np.random.Generator) -> Clip:
    """With 16 kHz noise this far below its active speech."""
    return clip._replace(audio=mix(clip.audio, noise, snr_db, rng))


def spoiled(clip: Clip, rng: np.random.Generator) -> Clip:
    """With one fault, drawn at random, over half or more of its other stream."""
    if clip.other is None:
        return clip
    data = clip.other.data.copy()
    faults = _PICTURE_FAULTS if data.ndim == 3 else _FAULTS
    length = min(len(data), max(1, round(len(data) * rng.uniform(0.5, 1.5))))
    part = data[(start := rng.integers(len(data) - length + 1)) : start + length]
    part[:] = faults[rng.integers(len(faults))](part, rng)
    return clip._replace(other=Signal(data, clip.other.rate))


def varied(clip: Clip, others: Sequence[Clip], rng: np.random.Generator) -> Clip:
    """As one training step meets it. The audio's draws do not depend on the other stream."""
    if rng.random() < _NOISY_SHARE:
        if rng.random() < _BABBLE_SHARE:
            noise = babble(others, len(clip.audio), rng)
        else:
            noise = coloured_noise(clip.audio.duration, rng.uniform(-0.5, 2), rng).data
        clip = noisy(clip, noise, rng.uniform(*_SNRS_DB), rng)
    if clip.other is not None and clip.other.data.ndim == 3:
        clip = clip._replace(other=Signal(lips.moved(clip.other.data, rng), clip.other.rate))
    return spoiled(clip, rng) if rng.random() < _SPOILED_SHARE else clip


def _frozen(data: Floats, rng: np.random.Generator) -> Floats:
    return data[:1].copy()


def _grainy(data: Floats, rng: np.random.Generator) -> Floats:
    spread = (data - data.mean(axis=0)).std() * rng.uniform(1, 8)
    return np.asarray(data + spread * rng.standard_normal(data.shape, np.float32))


def _out_of_step(data: Floats, rng: np.random.Generator) -> Floats:
    return np.roll(data, round(len(data) * rng.uniform(0.1, 0.9)), axis=0)


def _covered(pictures: Floats, rng: np.random.Generator) -> Floats:
    margins = rng.integers(lips.SIDE // 4, size=4) * rng.integers(2)
    top, left, bottom, right = *margins[:2], *(lips.SIDE - margins[2:])
    pictures[:, top:bottom, left:right] = rng.random()
    return pictures


def _blurred(pictures: Floats, rng: np.random.Generator) -> Floats:
    blur = lips.resampler(np.zeros(()), 1, rng.uniform(4, 12))
    return np.asarray(blur @ pictures @ blur.T)


def _shaken(pictures: Floats, rng: np.random.Generator) -> Floats:
    """A head that moves faster than the tracker follows."""
    path = rng.normal(0, rng.uniform(0.5, 2), (2, len(pictures))).cumsum(axis=1)
    rows, columns = lips.resampler(lips.SIDE / 4 * np.sin(path / 4), 1, 0)
    return np.asarray(rows @ pictures @ columns.mT)


_Fault = Callable[[Floats, np.random.Generator], Floats]
_FAULTS: tuple[_Fault, ...] = (_frozen, _grainy, _out_of_step)
_PICTURE_FAULTS = (*_FAULTS, _covered, _blurred, _shaken)
