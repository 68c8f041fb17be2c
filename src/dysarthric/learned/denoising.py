"""A denoising autoencoder as a ``Transform`` on features, and its training."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from dysarthric import storage, training
from dysarthric.audio import conform
from dysarthric.augmentation.noise import add_noise, coloured_noise
from dysarthric.corpus import CONTROL, Corpus, Skipped
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.models import hardware
from dysarthric.models.tdnn_autoencoder import CONTEXT, TDNNAutoencoder
from dysarthric.reports.paths import credit
from dysarthric.signal import Floats, Signal, Transform

RECORD, WEIGHTS = "denoiser.json", "denoiser.safetensors"
_FORMAT = storage.Bundle("denoiser", 1, RECORD, WEIGHTS)
_FRAMES_A_PASS = 4096
_MOST_SECONDS, _PIECE_SECONDS = 3600, 10
_NOISY_COPIES = 3
_TAPS = 32
_SNRS_DB = (0, 25)
_CROP, _BATCH = 64, 8
_LEARNING_RATE = 3e-3


@dataclass(frozen=True, eq=False)
class Denoiser:
    """A ``Transform`` on features of shape (frames, dimensions). It keeps their shape and scale.

    Attributes:
        network: Trained on one kind of features, and of use for no other.
        corpora: The ``name`` and ``terms`` of what it was trained on.
        skipped: The recordings that training could not read. They are not saved.
    """

    network: TDNNAutoencoder = field(repr=False)
    corpora: Sequence[Mapping[str, str]] = ()
    skipped: Sequence[Skipped] = ()

    @torch.inference_mode()
    def __call__(self, features: Signal) -> Signal:
        data, dimensions = features.data, self.network.dimensions
        if data.shape[1:] != (dimensions,):
            raise DysarthricError(
                f"this denoiser takes features of shape (frames, {dimensions}), "
                f"but got {data.shape}; use the features that it was trained on"
            )
        result = np.empty_like(data)
        for start in range(0, len(data), _FRAMES_A_PASS):
            end = min(start + _FRAMES_A_PASS, len(data))
            heard = data.take(np.arange(start - CONTEXT, end + CONTEXT), axis=0, mode="clip")
            batch = torch.from_numpy(heard)[None].to(self.network.mean.device)
            result[start:end] = self.network(batch)[0].cpu().numpy()
        return Signal(result, features.rate)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder for ``load``."""
        size = {"dimensions": self.network.dimensions, "width": self.network.width}
        weights = safetensors.torch.save(self.network.state_dict())
        corpora = list(map(storage.redact_corpus, self.corpora))
        files = _FORMAT.files({**size, "corpora": corpora}, weights)
        storage.write_files(storage.expand_home(folder), files, overwrite=overwrite)

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: str | None = None) -> Self:
        """Open a saved denoiser on ``cpu``, ``cuda``, ``cuda:N`` or the fastest."""
        chosen = hardware.choose_device(device)
        with _FORMAT.opened(folder) as (stored, weights):
            with torch.device("meta"):
                network = TDNNAutoencoder(stored["dimensions"], stored["width"])
            network.load_state_dict(safetensors.torch.load(weights), assign=True)
            corpora = [dict(corpus) for corpus in stored["corpora"]]
        return cls(network.to(chosen), corpora)


def train_denoiser(
    corpus: Corpus,
    features: Transform,
    *,
    out: str | PathLike[str] | None = None,
    epochs: int = 15,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Denoiser:
    """Learn to give back the features of clean speech from those of noisy speech.

    Args:
        corpus: Its control speakers are used, or all speakers if it has none, up to an hour drawn
            at random. Texts are not used.
        features: From 16 kHz audio to shape (frames, dimensions).
        out: A folder to save it in. With one, the same call resumes a run that was stopped.
        epochs: Passes over the speech.
        seed: Decides the noise, the first weights and the order.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier denoiser, or an unfinished run with other settings.
        progress: Called with the number of steps done and the number in all.

    Raises:
        DysarthricError: The recordings, the features or the folder cannot be used.
    """
    # The network is too small to gain from 16 bits.
    schedule = training.Schedule(epochs, seed=seed, precision="float32")
    chosen = training.training_device(device)
    folder = None if out is None else storage.expand_home(out)
    if folder:
        training.from_main(lambda: storage.claim(folder, [RECORD, WEIGHTS], overwrite=overwrite))
    speakers = corpus.filter(lambda utterance: utterance.severity == CONTROL) or corpus
    rng = np.random.default_rng(seed)
    skipped: list[Skipped] = []
    pieces = [_versions(piece, features, rng) for piece in _pieces(speakers, rng, skipped)]
    if (frames := sum(piece.shape[1] for piece in pieces)) < _CROP + 2 * CONTEXT:
        example = f" ({skipped[-1].item}: {skipped[-1].reason})" if skipped else ""
        raise DysarthricError(f"{frames} frames{example} are too few; use a few minutes of speech")
    objective = _Restoration(np.concatenate(pieces, axis=1), seed, chosen)
    del pieces
    training.fit(
        objective, schedule, device=chosen, folder=folder, overwrite=overwrite, progress=progress
    )
    denoiser = Denoiser(objective.network, [credit(corpus)], tuple(skipped))

    def finish(folder: Path) -> None:
        denoiser.save(folder, overwrite=overwrite)
        training.discard(folder)

    if folder:
        training.from_main(lambda: finish(folder))
    return denoiser


def _pieces(corpus: Corpus, rng: np.random.Generator, skipped: list[Skipped]) -> Iterator[Signal]:
    """Recordings in a random order, cut so that a long one meets many noises."""
    seconds = 0.0
    for index in rng.permutation(len(corpus)):
        utterance = corpus[int(index)]
        try:
            clip = conform(utterance.load())
        except AudioError as error:
            skipped.append(Skipped.of(utterance, error.cause))
            continue
        size = round(_PIECE_SECONDS * clip.rate)
        for start in range(0, len(clip), size):
            yield (piece := Signal(clip.data[start : start + size], clip.rate))
            if (seconds := seconds + piece.duration) >= _MOST_SECONDS:
                return


def _versions(clip: Signal, features: Transform, rng: np.random.Generator) -> Floats:
    """Shape (versions, frames, dimensions): the clean features, then those of noisy copies."""
    noises = [_noise(clip.duration, rng) for _ in range(_NOISY_COPIES)]
    noisy = [add_noise(clip, noise, rng.uniform(*_SNRS_DB), rng) for noise in noises]
    made = [features(version).data for version in (clip, *noisy)]
    if any(m.ndim != 2 or m.shape != made[0].shape or not np.isfinite(m).all() for m in made):
        raise DysarthricError(
            "features must be finite, of shape (frames, dimensions), and as many with noise as "
            f"without, but got shapes {made[0].shape} and {made[-1].shape}"
        )
    return np.stack(made)


def _noise(seconds: float, rng: np.random.Generator) -> Signal:
    """From white to brown. A random filter adds bumps, without which real noise goes unnoticed."""
    smooth = coloured_noise(seconds, rng.uniform(0, 2), rng)
    taps = rng.normal(size=_TAPS) * np.exp(-np.arange(_TAPS) / rng.uniform(1, _TAPS / 2))
    return Signal(np.convolve(smooth.data, taps, "same"), smooth.rate)


class _Restoration(training.Objective[Tensor]):
    """From a crop of any version, the clean one included, to the same crop of the clean one.

    A batch is integers of shape (2, batch size): each crop's version and first frame.
    """

    def __init__(self, versions: Floats, seed: int, device: torch.device) -> None:
        self._digest = hashlib.sha256(versions.data).hexdigest()
        with training.seeded(seed, torch.device("cpu")):
            self.network = TDNNAutoencoder(versions.shape[2]).to(device)
        self._versions = torch.from_numpy(versions).to(device)
        self._frames = torch.arange(_CROP + 2 * CONTEXT, device=device)
        scale, mean = torch.std_mean(self._versions, dim=(0, 1))
        self.network.mean, self.network.scale = mean, scale.where(scale > 0, 1)

    @property
    def identity(self) -> Mapping[str, str]:
        return {"features": self._digest}

    def groups(self) -> Sequence[training.Group]:
        return [training.Group(dict(self.network.named_parameters()), _LEARNING_RATE)]

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[Tensor]:
        versions, frames, _ = self._versions.shape
        shape = (-(-frames // (_CROP * _BATCH)), 2, _BATCH)
        plan = rng.integers(0, [[versions], [frames - len(self._frames) + 1]], shape)
        return torch.from_numpy(plan).to(self._frames.device).unbind()

    def losses(self, batch: Tensor, done: float) -> Mapping[str, Tensor]:
        versions, starts = batch[..., None]
        frames = starts + self._frames
        restored = self.network(self._versions[versions, frames])
        error = restored - self._versions[0, frames[:, CONTEXT:-CONTEXT]]
        return {"error": (error / self.network.scale).square().mean()}
