"""Visual features: pictures of a mouth, through an autoencoder and linear discriminant analysis."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg
from torch import Tensor, nn

from dysarthric import training
from dysarthric.errors import DysarthricError
from dysarthric.models.lip_autoencoder import LipAutoencoder
from dysarthric.signal import Floats, Signal
from dysarthric.training.seeds import numpy_generator

SIDE = 32
"""Crops are averaged down to this many pixels a side."""

DIMENSIONS = 25
"""Values a frame: 24 discriminants, and the log of the autoencoder's error."""

_WIDTH, _CODES = 128, 48
_SPLICED_SECONDS = (-0.08, -0.04, 0.0, 0.04, 0.08)
_LEAST_CONTRAST, _LEAST_ERROR = 0.01, 1e-3
_MOST_CLIPS, _CLIPS_A_BATCH, _EPOCHS, _LEARNING_RATE = 1000, 4, 8, 2e-3
_MOVED_COPIES, _SHRINKAGE = 3, 0.01
_MOST_SHIFT, _MOST_ZOOM = 1.5, 0.08


def shrunk(crops: NDArray[np.generic]) -> Floats:
    """Square pictures (..., n, n), with n a multiple of 32, as (..., 32, 32)."""
    *lead, height, width = crops.shape
    if height != width or height % SIDE:
        raise DysarthricError(f"lips must have the shape (frames, 128, 128), not {crops.shape}")
    blocks = crops.reshape(*lead, SIDE, height // SIDE, SIDE, width // SIDE)
    return np.asarray(blocks.mean(axis=(-3, -1), dtype=np.float32))


def resampler(shift: NDArray[np.float64], zoom: float, blur: float) -> Floats:
    """Matrices (..., 32, 32) that move, scale and blur one axis. Units are pixels."""
    places = np.arange(SIDE) - (SIDE - 1) / 2
    sources = (places * zoom + shift[..., None]).clip(places[0], places[-1])
    weights = np.maximum(0, 1 + blur - np.abs(sources[..., None] - places))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def moved(pictures: Floats, rng: np.random.Generator) -> Floats:
    """A clip (frames, 32, 32) as the tracker might have cropped it on another day."""
    shifts, zoom = rng.uniform(-_MOST_SHIFT, _MOST_SHIFT, 2), rng.uniform(-_MOST_ZOOM, _MOST_ZOOM)
    rows, columns = resampler(shifts, 1 + zoom, 0)
    return np.asarray(rows @ pictures @ columns.T)


class LipFeatures(nn.Module):
    """A ``Transform`` from mouth crops (frames, 128, 128) to features (frames, 25).

    Pictures unlike those of training have a large error, by which a gate can notice bad video.
    """

    discriminants: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.autoencoder = LipAutoencoder(SIDE**2, _WIDTH, _CODES)
        shape = (len(_SPLICED_SECONDS) * _CODES, DIMENSIONS - 1)
        self.register_buffer("discriminants", torch.zeros(shape))

    def forward(self, crops: Signal) -> Signal:
        codes, errors = self.encoded(crops)
        return Signal(np.column_stack([codes @ self.discriminants.numpy(), errors]), crops.rate)

    @torch.no_grad()
    def encoded(self, crops: Signal) -> tuple[Floats, Floats]:
        """Each frame's code beside its neighbours', and its log error."""
        pictures = _movements(
            crops.data if crops.data.shape[1:] == (SIDE, SIDE) else shrunk(crops.data)
        )
        with torch.autocast("cpu", enabled=False):  # The same features within a training step.
            codes, restored = self.autoencoder(pictures)
        errors = ((restored - pictures).square().mean(dim=1) + _LEAST_ERROR).log()
        around = np.arange(len(crops))[:, None] + np.rint(np.multiply(_SPLICED_SECONDS, crops.rate))
        spliced = codes.numpy().take(around.astype(int), axis=0, mode="clip")
        return spliced.reshape(len(crops), len(self.discriminants)), errors.numpy()


def train_lip_features(
    clips: Sequence[Signal],
    classes: Sequence[NDArray[np.int64]],
    *,
    seed: int = 0,
    folder: Path | None = None,
    overwrite: bool = False,
) -> LipFeatures:
    """Fit the autoencoder and then the discriminants, on the CPU, to at most 1,000 clips.

    Args:
        clips: Each of shape (frames, 32, 32), from ``shrunk``.
        classes: What is being said in each frame of each clip, as any whole numbers.
        seed: Decides the first weights and every draw.
        folder: Holds a checkpoint, from which the same call resumes.
        overwrite: Discard a checkpoint of another run, instead of raising ``FileError``.
    """
    rng, cpu = np.random.default_rng(seed), torch.device("cpu")
    chosen = rng.permutation(len(clips))[:_MOST_CLIPS]
    clips = [clips[at] for at in chosen]
    with training.seeded(seed, cpu):
        features = LipFeatures()
    training.fit(
        _Reconstruction(features.autoencoder, clips),
        training.Schedule(_EPOCHS, seed=seed),
        device=cpu,
        folder=folder,
        overwrite=overwrite,
    )
    copies = (Signal(moved(c.data, rng), c.rate) for _ in range(_MOVED_COPIES) for c in clips)
    codes = np.concatenate([features.encoded(copy)[0] for copy in copies])
    labels = np.tile(np.concatenate([classes[at] for at in chosen]), _MOVED_COPIES)
    features.discriminants = torch.tensor(discriminants(codes, labels, DIMENSIONS - 1))
    return features


def discriminants(values: Floats, classes: NDArray[np.int64], count: int) -> Floats:
    """Fisher's directions (columns, count) for rows of values, the most telling first."""
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    centred = values - values.mean(axis=0)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, members, centred)
    between = (sums.T / sizes) @ sums / len(values)
    within = centred.T @ centred / len(values) - between
    within += np.eye(len(within)) * (_SHRINKAGE * within.diagonal().mean() + 1e-9)
    directions = linalg.eigh(between, within)[1][:, ::-1][:, :count]
    return np.ascontiguousarray(directions, np.float32)


def _movements(pictures: Floats) -> Tensor:
    """Shape (frames, pixels), without the light, the contrast and the clip's mean picture."""
    flat = torch.tensor(pictures).flatten(1)
    flat -= flat.mean(dim=1, keepdim=True)
    flat /= flat.square().mean(dim=1, keepdim=True).sqrt() + _LEAST_CONTRAST
    return flat - flat.mean(dim=0)


class _Reconstruction(training.Objective[list[int]]):
    def __init__(self, network: LipAutoencoder, clips: Sequence[Signal]) -> None:
        self._network, self._clips = network, clips

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256()
        for clip in self._clips:
            digest.update(clip.data.tobytes())
        return {"pictures": digest.hexdigest()[:12]}

    def groups(self) -> Sequence[training.Group]:
        return [training.Group(dict(self._network.named_parameters()), _LEARNING_RATE)]

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[list[int]]:
        order = rng.permutation(len(self._clips)).tolist()
        return [order[at : at + _CLIPS_A_BATCH] for at in range(0, len(order), _CLIPS_A_BATCH)]

    def losses(self, batch: list[int], done: float) -> Mapping[str, Tensor]:
        rng = numpy_generator()
        pictures = torch.cat([_movements(moved(self._clips[at].data, rng)) for at in batch])
        return {"error": (self._network(pictures)[1] - pictures).square().mean()}
