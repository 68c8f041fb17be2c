"""Regression from frames to tracks, as a task for the training loop."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.features.framing import FRAME_RATE
from dysarthric.inversion.examples import Example
from dysarthric.inversion.recipe import MFCC_ONLY, InversionRecipe
from dysarthric.models.blstm_aai import BLSTMInversion
from dysarthric.training import Group, Objective, Validation

_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.3
_CROP_SECONDS, _BATCH = 2.56, 8
_LENGTH_STEP = 16
"""In frames. oneDNN keeps code for every length that it meets."""
_STRETCH = 0.2
"""The largest change of tempo, as a natural logarithm."""
_EDGE = 0.25
"""How far a crop may be drawn past an end before it is moved back, so that ends are seen too."""
_MASKS, _MASK_SECONDS = 2, 0.12
_DROPPED, _OFFSET = 0.35, 0.4
"""The share of the features that a crop loses, and how far the others shift, in deviations."""
_STILL = 0.05
"""A variance that keeps the correlation of a resting articulator, which is noise, near 0."""
_FORGETTING = 4
"""The average of the weights reaches back over about one part in this many of the run so far."""
_LATENESS = 0.02
"""The correlation by which the first weights must beat the last. A few takes judge noisily."""


class Source(NamedTuple):
    """A corpus's examples, the network's channel for each name, and its share of the batches."""

    examples: Sequence[Example]
    columns: Mapping[str, int]
    share: float


class InversionObjective(Objective[NDArray[np.float64]]):
    """Trains on random crops at random tempos.

    A batch has a row for each crop: its example, tempo, place from 0 to 1, and length in frames.
    Its crops are equally long, because oneDNN's fast LSTM takes no packed sequences.

    What is validated and kept is a running average of the weights, which is better than any one.

    Args:
        network: It becomes the average. On the device.
        sources: What to learn from.
        validation: Examples of the first source's corpus.
        recipe: Its steps are the batches of the one epoch.
    """

    def __init__(
        self,
        network: BLSTMInversion,
        sources: Sequence[Source],
        validation: Sequence[Example],
        recipe: InversionRecipe,
    ) -> None:
        self._average, self._recipe = network, recipe
        # Moving a copied LSTM lays its weights out for cuDNN again.
        self._network = copy.deepcopy(network).to(network.mean.device)
        self._steps = torch.zeros(())
        self._train = [(each, source.columns) for source in sources for each in source.examples]
        self._validation = [(each, sources[0].columns) for each in validation]
        lengths = [np.array([len(each.features) for each in own.examples]) for own in sources]
        shares = [own.share * n / n.sum() for own, n in zip(sources, lengths, strict=True)]
        self._lengths, self._chances = np.concatenate(lengths), np.concatenate(shares)
        self._rate = FRAME_RATE / network.shape.stride

    @property
    def identity(self) -> Mapping[str, str]:
        digest = hashlib.sha256(repr(self._network.shape).encode())
        for example, columns in (*self._train, *self._validation):
            digest.update(example.tracks.tobytes() + repr(columns).encode())
        settings = {name: str(value) for name, value in vars(self._recipe).items()}
        return {**settings, "recordings": digest.hexdigest()[:12]}

    def groups(self) -> Sequence[Group]:
        # The average gets no gradients. It is listed so that it is checkpointed and kept.
        both = nn.ModuleDict({"latest": self._network, "average": self._average})
        return [Group(dict(both.named_parameters()), _LEARNING_RATE, _WEIGHT_DECAY)]

    def state(self) -> Mapping[str, Tensor]:
        return {"steps": self._steps}

    def after_step(self, batch: NDArray[np.float64]) -> None:
        share = _FORGETTING / (_FORGETTING + float(self._steps))
        self._steps += 1
        for mean, latest in zip(
            self._average.parameters(), self._network.parameters(), strict=True
        ):
            mean.lerp_(latest, share)

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[NDArray[np.float64]]:
        count = self._recipe.steps * processes * _BATCH
        chosen = rng.choice(len(self._train), count, p=self._chances / self._chances.sum())
        tempos = np.exp(rng.uniform(-_STRETCH, _STRETCH, count))
        places = rng.uniform(-_EDGE, 1 + _EDGE, count).clip(0, 1)
        room = np.minimum(self._lengths[chosen] / tempos, _CROP_SECONDS * self._rate)
        lengths = np.maximum(np.round(room / _LENGTH_STEP), 1) * _LENGTH_STEP
        crops = np.column_stack([chosen, tempos, places, lengths])
        batches = crops[np.argsort(lengths, kind="stable")].reshape(-1, _BATCH, crops.shape[1])
        return list(rng.permutation(batches))

    def losses(self, batch: NDArray[np.float64], done: float) -> Mapping[str, Tensor]:
        length, crops = int(batch[:, 3].min()), []
        for at, tempo, place, _ in batch:
            example, columns = self._train[int(at)]
            tempo = min(tempo, len(example.features) / length)
            start = place * (len(example.features) - length * tempo)
            frames = (start + (np.arange(length) + 0.5) * tempo).astype(int)
            crops.append(self._tensors(example, columns, frames))
        features, speakers, tracks = map(torch.stack, zip(*crops, strict=True))
        predicted = self._network.train()(self._disturbed(features), speakers).float()
        is_known = tracks.isfinite()
        error = functional.smooth_l1_loss(predicted[is_known], tracks[is_known], reduction="sum")
        return {
            "error": error / is_known.sum().clamp(min=1),
            "correlation": 1 - _correlation(predicted, tracks, _STILL),
        }

    def validate(self, done: float) -> Validation | None:
        scores = []
        for example, columns in self._validation:
            whole = self._tensors(example, columns, np.arange(len(example.features)))
            features, speaker, tracks = (tensor[None] for tensor in whole)
            predicted = self._average.eval()(features, speaker).float()
            scores.append(float(_correlation(predicted, tracks, 1e-8)))
        if not scores:
            return None
        correlation = float(np.mean(scores))
        return Validation(1 - correlation - _LATENESS * done, {"correlation": correlation})

    def _tensors(
        self, example: Example, columns: Mapping[str, int], frames: NDArray[np.int_]
    ) -> tuple[Tensor, ...]:
        """Features, speaker vector, and tracks in the network's channels."""
        shape = self._network.shape
        tracks = np.full((len(frames) * shape.stride, shape.channels), np.nan, np.float32)
        own = [at for at, name in enumerate(example.names) if name in columns]
        measured = example.tracks[frames].reshape(len(tracks), -1)
        tracks[:, [columns[example.names[at]] for at in own]] = measured[:, own]
        arrays = (example.features[frames], example.speaker, tracks)
        return tuple(
            torch.from_numpy(a).to(self._network.mean.device, torch.float32) for a in arrays
        )

    def _disturbed(self, features: Tensor) -> Tensor:
        (clips, frames, values), network = features.shape, self._network
        starts, widths = torch.rand(2, clips, 1, _MASKS, device=features.device)
        since = torch.arange(frames, device=features.device)[:, None] - starts * frames
        is_masked = ((since >= 0) & (since < widths * _MASK_SECONDS * self._rate)).any(2, True)
        # An encoder's hundreds of values can stand in for each other; 39 MFCCs hardly can.
        strength = 0.5 if self._recipe.encoder == MFCC_ONLY else 1.0
        offsets = torch.randn(clips, 1, values, device=features.device) * network.scale
        kept = functional.dropout(torch.ones_like(offsets), strength * _DROPPED)
        centred = features - (network.mean - strength * _OFFSET * offsets)
        disturbed: Tensor = network.mean + centred * kept * ~is_masked
        return disturbed


def _correlation(predicted: Tensor, tracks: Tensor, least_variance: float) -> Tensor:
    """The mean Pearson correlation of the clips' channels (clips, frames, channels), less NaN."""
    is_known = tracks.isfinite()
    weights = is_known / is_known.sum(1, keepdim=True).clamp(min=1)
    x, y = (v - (v * weights).sum(1, keepdim=True) for v in (predicted, tracks.nan_to_num()))
    xy, xx, yy = ((a * b * weights).sum(1) for a, b in ((x, y), (x, x), (y, y)))
    each = xy * ((xx + least_variance) * (yy + least_variance)).rsqrt()
    return each.sum() / is_known.any(1).sum().clamp(min=1)
