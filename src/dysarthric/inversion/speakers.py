"""Training the x-vector network to tell a corpus's speakers apart."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric import training
from dysarthric.corpus import Corpus
from dysarthric.errors import DysarthricError
from dysarthric.inversion.pairs import Pair, Reader
from dysarthric.inversion.recipe import InversionRecipe
from dysarthric.models.xvector import XVector

_CROP, _BATCH = 100, 32
_LEARNING_RATE, _SHARPNESS = 3e-3, 10.0
_STEPS_A_STEP = 4
TIME_SHARE = 0.1
"""Of a recipe's minutes."""


def train_xvector(
    corpora: Sequence[Corpus],
    recipe: InversionRecipe,
    device: torch.device,
    folder: Path | None,
    *,
    overwrite: bool,
) -> XVector:
    """From random weights. Speakers of different corpora differ, whatever they are called.

    ``folder`` keeps the result, so that a resumed run hears the vectors that it began with.

    Raises:
        DysarthricError: There is only one speaker.
    """

    def heard(pair: Pair) -> tuple[str, Tensor]:
        return pair.utterance.speaker, torch.tensor(XVector.features(pair.audio), device=device)

    voices: dict[tuple[int, str], list[Tensor]] = {}
    for number, corpus in enumerate(corpora):
        for speaker, features in Reader(recipe.tolerance).each(corpus, heard):
            voices.setdefault((number, speaker), []).append(features)
    if len(voices) < 2:
        raise DysarthricError(
            "training speaker vectors takes two speakers or more; "
            "add a speaker column, or name a checkpoint with --xvector"
        )
    steps, minutes = (
        -(-recipe.steps // _STEPS_A_STEP),
        recipe.minutes and recipe.minutes * TIME_SHARE,
    )
    with training.seeded(recipe.seed, torch.device("cpu")):
        objective = _Identification([torch.cat(own) for own in voices.values()], steps, device)
    schedule = training.Schedule(1, minutes, seed=recipe.seed, precision="float32")
    training.fit(objective, schedule, device=device, folder=folder, overwrite=overwrite)
    return objective.network


class _Identification(training.Objective[Tensor]):
    """A batch is integers of shape (2, batch size): each crop's speaker and first frame."""

    def __init__(self, voices: Sequence[Tensor], steps: int, device: torch.device) -> None:
        self._voices, self._steps, self.network = voices, steps, XVector().to(device)
        size = self.network.embedding.out_features
        self._centres = nn.Parameter(torch.randn(len(voices), size).to(device))

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256()
        for voice in self._voices:
            digest.update(voice.cpu().numpy().tobytes())
        return {"recordings": digest.hexdigest()[:12], "speaker steps": str(self._steps)}

    def state(self) -> Mapping[str, Tensor]:
        return dict(self.network.named_buffers())

    def groups(self) -> Sequence[training.Group]:
        parameters = {**dict(self.network.named_parameters()), "centres": self._centres}
        return [training.Group(parameters, _LEARNING_RATE)]

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[Tensor]:
        speakers = rng.integers(len(self._voices), size=(self._steps * processes, _BATCH))
        starts = rng.integers(np.array([len(own) - _CROP + 1 for own in self._voices])[speakers])
        return torch.from_numpy(np.stack([speakers, starts], axis=1)).unbind()

    def losses(self, batch: Tensor, done: float) -> Mapping[str, Tensor]:
        crops = [self._voices[who][start : start + _CROP] for who, start in batch.T.tolist()]
        vectors = functional.normalize(self.network(torch.stack(crops)))
        logits = _SHARPNESS * vectors @ functional.normalize(self._centres).T
        return {"speaker": functional.cross_entropy(logits, batch[0].to(logits.device))}
