"""Speech recognition as a task for the training loop."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dysarthric import metrics
from dysarthric.adaptation.adversary import Adversary
from dysarthric.adaptation.examples import Example
from dysarthric.adaptation.learners.learner import Heard, Learner
from dysarthric.adaptation.recipe import Recipe
from dysarthric.adaptation.sampling import Batch, plan_epoch
from dysarthric.augmentation import change_speed
from dysarthric.augmentation.choice import one_of
from dysarthric.datasets import fingerprints
from dysarthric.models import scheduling
from dysarthric.signal import Floats
from dysarthric.training import Group, Objective, Validation, seeded
from dysarthric.training.seeds import numpy_generator

_SPEEDS = (1.0, 0.9, 1.1)
# An altered clip cannot come from the cache, so altering all of them would slow training.
_ALTERED_SHARE = 0.5
_OUTPUT_LAYER, _NEW_LAYER_RATE = "lm_head.", 3e-3
# For this share of the run a new output layer learns alone, since its first gradients are noise.
_OUTPUT_ALONE = 0.1
_REPTILE_STEP = 0.5
_CACHE_BYTES = {"cpu": 2**28, "cuda": 2**32}
_VALIDATION_SECONDS = 20
# The loss chooses the checkpoint, because on a few clips the error rates jump by chance. But it
# rises as a model grows sure of itself while its errors still fall, so later ones get a discount.
_LATE_ALLOWANCE = 0.4
# A model that writes less than this share of the characters has collapsed, if it still does so
# after this share of the run. A new output layer always passes through such a stage.
_FEWEST_CHARACTERS = 0.15
_GRACE, _NEW_VOCABULARY_GRACE = 0.2, 0.5
_WORSE_THAN_ANY = 1e3


class SpeechObjective(Objective[Batch]):
    """Trains a learner on examples, with whatever its recipe adds."""

    def __init__(
        self, learner: Learner, train: Sequence[Example], validation: Sequence[Example]
    ) -> None:
        self.learner, self.train, self.validation = learner, train, validation
        recipe = self._recipe = learner.recipe
        self._trained = {n: p for n, p in learner.network.named_parameters() if p.requires_grad}
        self._cache: dict[tuple[int, float], Tensor] = {}
        self._cache_room = _CACHE_BYTES[learner.device.type]
        self._anchors = {n: p.detach().clone() for n, p in self._trained.items() if recipe.reptile}
        self._starting_loss = torch.zeros((), dtype=torch.float64)
        self._augment = one_of(recipe.augmentations or ())
        self._adversary = None
        if recipe.adversarial:
            with seeded(recipe.seed, learner.device):
                spoken = [example.utterance for example in train]
                self._adversary = Adversary(spoken, learner.width, recipe.adversarial)
            self._adversary.to(learner.device)

    @property
    def identity(self) -> Mapping[str, str]:
        data = [
            [(fingerprints.of_audio(e.utterance), e.labels, e.samples) for e in part]
            for part in (self.train, self.validation)
        ]
        recipe = self._recipe.described()
        del recipe["minutes"]
        return {
            "model": self.learner.checkpoint.revision,
            "recordings": hashlib.sha256(repr(data).encode()).hexdigest()[:12],
            **recipe,
        }

    @property
    def learning_rate(self) -> float:
        """The recipe's, or the one that suits the model and the method."""
        usual = self.learner.learning_rates[self.learner.method]
        # Each of LoRA's directions adds its own step to the output.
        usual *= Recipe.rank / self._recipe.rank if self.learner.method == "lora" else 1
        return self._recipe.learning_rate or usual

    def groups(self) -> Sequence[Group]:
        fresh: dict[str, nn.Parameter] = {}
        if self.learner.has_new_vocabulary:
            fresh |= {n: p for n, p in self._trained.items() if n.startswith(_OUTPUT_LAYER)}
        if self._adversary:
            fresh |= dict(self._adversary.named_parameters("adversary"))
        adapted = {name: p for name, p in self._trained.items() if name not in fresh}
        groups = [Group(adapted, self.learning_rate, self._recipe.weight_decay)]
        return [*groups, Group(fresh, _NEW_LAYER_RATE)] if fresh else groups

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[Batch]:
        return plan_epoch(self.train, self.learner, rng, processes)

    def losses(self, batch: Batch, done: float) -> Mapping[str, Tensor]:
        self.learner.select(batch.member)
        if self.learner.has_new_vocabulary:
            for name, parameter in self._trained.items():
                parameter.requires_grad_(name.startswith(_OUTPUT_LAYER) or done >= _OUTPUT_ALONE)
        examples = [self.train[at] for at in batch.examples]
        labels = [example.labels for example in examples]
        speeds = list(map(self._speed, examples))
        heard = self.learner.hear(self._inputs(examples, speeds, self._altered(examples)), labels)
        losses = {"recognition": heard.losses.sum() / sum(map(len, labels))}
        if self._adversary:
            losses["domain"] = self._adversary(heard.summaries, batch.examples, done)
        return losses

    def after_step(self, batch: Batch) -> None:
        if batch.ends_speaker:
            for name, anchor in self._anchors.items():
                self._trained[name].copy_(anchor.lerp_(self._trained[name], _REPTILE_STEP))

    def state(self) -> Mapping[str, Tensor]:
        anchors = {f"anchor.{name}": anchor for name, anchor in self._anchors.items()}
        return {"starting_loss": self._starting_loss, **anchors}

    def validate(self, done: float) -> Validation:
        loss, references, texts = 0.0, [], []
        for examples, heard in self.listen(self.validation):
            loss += float(heard.losses.sum())
            references += [self.learner.written(example.labels) for example in examples]
            texts += heard.texts
        loss /= sum(len(example.labels) for example in self.validation)
        cer, wer = (
            rate(references, texts, language=self.learner.language or "und") or 0.0
            for rate in (metrics.cer, metrics.wer)
        )
        figures = {"loss": loss, "wer": wer, "cer": cer}
        if done == 0:
            self._starting_loss.fill_(loss)
        if sum(map(len, texts)) < _FEWEST_CHARACTERS * sum(map(len, references)):
            return Validation(_WORSE_THAN_ANY, figures, self._collapse(done))
        has_gained = self._starting_loss.item() > loss and done > 0
        return Validation(loss * (1 - _LATE_ALLOWANCE * done * has_gained), figures)

    def listen(self, examples: Sequence[Example]) -> Iterator[tuple[list[Example], Heard]]:
        """Forward passes without augmentation, in batches. The caller turns on autocast."""
        self.learner.select(None)
        budget = _VALIDATION_SECONDS * self.learner.sample_rate
        for places in scheduling.batches([example.samples for example in examples], budget):
            group = [examples[at] for at in places]
            inputs = self._inputs(group, [1.0] * len(group), {})
            with torch.no_grad():
                heard = self.learner.hear(inputs, [example.labels for example in group])
            yield group, heard

    def _collapse(self, done: float) -> str:
        is_new = self.learner.has_new_vocabulary
        if done < (_NEW_VOCABULARY_GRACE if is_new else _GRACE):
            return ""
        lower = f"a learning rate below {self.learning_rate:g}"
        if is_new:
            return (
                "the new output layer writes only blanks; it needs more steps (more epochs or "
                f"recordings), or {lower}"
            )
        return f"the model writes only blanks; check that the texts match the audio, or try {lower}"

    def _speed(self, example: Example) -> float:
        if not self._recipe.augment:
            return 1.0
        speed = _SPEEDS[int(torch.randint(len(_SPEEDS), ()))]
        return speed if self._fits(int(example.samples / speed), example) else 1.0

    def _fits(self, samples: int, example: Example) -> bool:
        is_short = samples <= self.learner.longest_seconds * self.learner.sample_rate
        return is_short and self.learner.can_align(samples, example.labels)

    def _altered(self, examples: Sequence[Example]) -> dict[int, Floats]:
        """Some of the clips, each through one of the recipe's augmentations, by their places."""
        if not self._recipe.augmentations:
            return {}
        rng, altered = numpy_generator(), {}
        for at in np.flatnonzero(rng.random(len(examples)) < _ALTERED_SHARE).tolist():
            clip = self._augment(examples[at].load(self.learner), rng)
            if self._fits(len(clip), examples[at]):
                altered[at] = clip.data
        return altered

    def _inputs(
        self, examples: Sequence[Example], speeds: Sequence[float], altered: Mapping[int, Floats]
    ) -> list[Tensor]:
        """The front end's output, from the cache as far as that has room."""
        keys = [(id(example), speed) for example, speed in zip(examples, speeds, strict=True)]
        clips = {
            at: altered[at] if at in altered else self._clip(examples[at], speeds[at])
            for at, key in enumerate(keys)
            if at in altered or key not in self._cache
        }
        inputs = self.learner.inputs(list(clips.values())) if clips else []
        made = dict(zip(clips, inputs, strict=True))
        for at, tensor in made.items():
            if at not in altered and tensor.nbytes <= self._cache_room:
                self._cache[keys[at]] = tensor
                self._cache_room -= tensor.nbytes
        return [made[at] if at in made else self._cache[key] for at, key in enumerate(keys)]

    def _clip(self, example: Example, speed: float) -> Floats:
        return change_speed(example.load(self.learner), speed).data
