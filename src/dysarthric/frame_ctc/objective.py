"""CTC on frames of features, as a task for the training loop."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dysarthric import decoding, metrics
from dysarthric.augmentation.methods import Augmentation
from dysarthric.frame_ctc.recognizer import FrameModel
from dysarthric.models import scheduling
from dysarthric.signal import Signal
from dysarthric.training import Group, Objective, Validation
from dysarthric.training.seeds import numpy_generator

_BATCH_SECONDS = 16.0
_WEIGHT_DECAY = 0.05
# Clips of about the same length share a batch, with this much chance in who meets whom.
_LENGTH_JITTER = 0.2
# The error rate chooses the checkpoint; the loss only breaks ties.
_LOSS_WEIGHT = 1e-3


class Example(NamedTuple):
    """One recording's features (frames, values), its normalised text, and that in tokens.

    ``redraw``, if there is one, makes the features that a training step sees.
    """

    features: Signal
    text: str
    labels: tuple[int, ...]
    redraw: Callable[[np.random.Generator], Signal] | None = None


class FrameObjective(Objective[list[int]]):
    """Trains a model's whole network. A batch is a list of places in the training set."""

    def __init__(
        self,
        model: FrameModel,
        train: Sequence[Example],
        validation: Sequence[Example],
        learning_rate: float,
        vary: Augmentation | None,
        essential: int | None,
        language: str = "en",
    ) -> None:
        self._language = language
        self._model, self._train, self._validation = model, train, validation
        self._learning_rate, self._vary, self._essential = learning_rate, vary, essential
        self._labels = sum(len(example.labels) for example in train)

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256(repr(self._model.network).encode())
        for example in (*self._train, *self._validation):
            digest.update(example.features.data.tobytes() + repr(example.labels).encode())
        return {"network and recordings": digest.hexdigest()[:12]}

    def groups(self) -> Sequence[Group]:
        parameters = dict(self._model.network.named_parameters())
        return [Group(parameters, self._learning_rate, _WEIGHT_DECAY)]

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[list[int]]:
        seconds = np.array([example.features.duration for example in self._train])
        jittered = seconds * rng.uniform(1, 1 + _LENGTH_JITTER, len(seconds))
        batches = scheduling.batches((1000 * jittered).astype(int), int(1000 * _BATCH_SECONDS))
        return [batches[at] for at in rng.permutation(len(batches))]

    def losses(self, batch: list[int], done: float) -> Mapping[str, Tensor]:
        self._model.network.train()
        examples = [self._train[at] for at in batch]
        drawn = [
            e._replace(features=e.redraw(numpy_generator())) if e.redraw else e for e in examples
        ]
        if self._essential is not None:
            drawn += [example._replace(features=self._bare(example.features)) for example in drawn]
        losses = {"recognition": self._loss(drawn, self._vary)}
        penalty = self._model.network.penalty()
        return losses if penalty is None else {**losses, "penalty": penalty / self._labels}

    def validate(self, done: float) -> Validation | None:
        if not self._validation:
            return None
        heard = [decoding.greedy(self._model.emissions(e.features)).text for e in self._validation]
        references = [example.text for example in self._validation]
        cer = metrics.cer(references, heard, language=self._language) or 0.0
        loss = float(np.mean([float(self._loss([each], None)) for each in self._validation]))
        return Validation(cer + _LOSS_WEIGHT * loss, {"loss": loss, "cer": cer})

    def _bare(self, features: Signal) -> Signal:
        """With all but the essential values at their means, which the network sees as 0."""
        data = features.data.copy()
        data[:, self._essential :] = self._model.mean[self._essential :]
        return Signal(data, features.rate)

    def _loss(self, examples: Sequence[Example], vary: Augmentation | None) -> Tensor:
        """In nats a label."""
        clips = [self._model.standardized(example.features) for example in examples]
        if vary:
            rng = numpy_generator()
            clips = [vary(clip, rng) for clip in clips]
        log_probs, lengths = self._model.log_probs([clip.data for clip in clips])
        labels = [label for example in examples for label in example.labels]
        total = functional.ctc_loss(
            log_probs.transpose(0, 1),
            torch.tensor(labels, device=log_probs.device),
            torch.tensor(lengths),
            torch.tensor([len(example.labels) for example in examples]),
            reduction="sum",
            zero_infinity=True,
        )
        return total / len(labels)
