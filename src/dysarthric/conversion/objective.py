"""CycleGAN-VC2's losses, arranged so that one backward pass trains all six networks."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from dysarthric.conversion.recipe import ConversionRecipe
from dysarthric.models.cyclegan_vc2 import CROP, CycleGAN
from dysarthric.signal import Floats
from dysarthric.training import Group, Objective

BETAS = (0.5, 0.999)


class CycleObjective(Objective[Tensor]):
    """Trains on random crops of two voices.

    A batch is integers of shape (3, 2, batch size): for each voice, where its crops start, and
    where the masked run within each starts and ends.

    Args:
        networks: On the training device.
        voices: The source's and the target's standardised speech, each end to end in one array of
            shape (frames, height), so that words shorter than a crop are learned from too.
        recipe: With its defaults filled in.
        dtype: The number format that the networks compute in.
    """

    def __init__(
        self,
        networks: CycleGAN,
        voices: Sequence[Floats],
        recipe: ConversionRecipe,
        dtype: torch.dtype,
    ) -> None:
        self.networks, self.recipe, self.dtype = networks, recipe, dtype
        self._device = next(networks.parameters()).device
        self._lengths = [len(voice) for voice in voices]
        speech = np.concatenate(voices)
        self._digest = hashlib.sha256(repr(self._lengths).encode() + speech.tobytes()).hexdigest()
        self._speech = torch.from_numpy(speech).to(self._device)
        self._frames = torch.arange(CROP, device=self._device)

    @property
    def identity(self) -> Mapping[str, str]:
        settings = {name: str(value) for name, value in vars(self.recipe).items()}
        for scheduled in ("minutes", "seed", "precision"):
            del settings[scheduled]
        return {**settings, "recordings": self._digest}

    def groups(self) -> Sequence[Group]:
        assert self.recipe.learning_rate
        named = dict(self.networks.named_parameters())
        generators = {name: named.pop(name) for name in list(named) if "generators" in name}
        return [
            Group(generators, self.recipe.learning_rate, betas=BETAS),
            Group(named, self.recipe.learning_rate / 2, betas=BETAS),
        ]

    def epoch(self, rng: np.random.Generator, processes: int) -> Sequence[Tensor]:
        assert self.recipe.steps
        shape = (self.recipe.steps * processes, 2, self.recipe.batch_size)
        source, target = self._lengths
        starts = rng.integers(
            [[0], [source]], [[source - CROP], [source + target - CROP]], shape, endpoint=True
        )
        lengths = rng.integers(0, CROP // 2, shape, endpoint=True)
        gaps = rng.integers(0, CROP - lengths, endpoint=True)
        plan = np.stack([starts, gaps, gaps + lengths], axis=1).astype(np.int32)
        return cast(Sequence[Tensor], torch.from_numpy(plan).to(self._device))

    def replay_key(self, done: float) -> Hashable:
        return self._keeps_identity(done)

    def crops(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Features (2, batch size, frames, height), and masks (2, batch size, frames)."""
        starts, gap_starts, gap_ends = batch[..., None]
        masks = (self._frames < gap_starts) | (self._frames >= gap_ends)
        return self._speech[starts + self._frames], masks.float()

    def losses(self, batch: Tensor, done: float) -> Mapping[str, Tensor]:
        # Weights are cast once a step here, and not by autocast at each use.
        with torch.autocast(self._device.type, enabled=False):
            real, masks = self.crops(batch)
            converted, cycled, kept = self._generate(real, masks, self._keeps_identity(done))
            losses = {"cycle": _distance(cycled, real, self.recipe.cycle_weight)}
            if kept is not None:
                losses["identity"] = _distance(kept, real, self.recipe.identity_weight)
            for name, judges, fake in (
                ("adversarial", self.networks.judges, converted),
                ("second adversarial", self.networks.cycle_judges, cycled),
            ):
                pairs = [self._contest(*each) for each in zip(judges, real, fake, strict=True)]
                losses[name], losses[f"{name}, discriminators"] = torch.stack(pairs).sum(0)
            return losses

    def _generate(
        self, real: Tensor, masks: Tensor, with_identity: bool
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Converted, cycled and unchanged speech, by the voice that each should be in.

        Three batched passes do the work of six.
        """
        to_source, to_target = (
            partial(self._pass, generator, self._weights(generator), masks[1 - voice])
            for voice, generator in enumerate(self.networks.generators)
        )
        source, target = real
        as_target, *kept_target = to_target(source, *[target] * with_identity)
        as_source, cycled_source, *kept_source = to_source(
            target, as_target, *[source] * with_identity
        )
        (cycled_target,) = to_target(as_source, is_masked=False)
        kept = torch.stack([*kept_source, *kept_target]) if with_identity else None
        return (
            torch.stack([as_source, as_target]),
            torch.stack([cycled_source, cycled_target]),
            kept,
        )

    def _pass(
        self,
        generator: nn.Module,
        weights: dict[str, Tensor],
        mask: Tensor,
        *inputs: Tensor,
        is_masked: bool = True,
    ) -> Sequence[Tensor]:
        """One pass over several inputs, of which only the first may be masked."""
        masks = None
        if self.recipe.masking and is_masked:
            masks = torch.cat([mask, *[torch.ones_like(mask)] * (len(inputs) - 1)])
        outputs: Tensor = functional_call(generator, weights, (torch.cat(inputs), masks))
        return outputs.chunk(len(inputs))

    def _contest(self, judge: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
        """The generator's and the discriminator's losses. Neither reaches the other's weights."""
        weights = self._weights(judge)
        fixed = {name: weight.detach() for name, weight in weights.items()}
        fooled = functional_call(judge, fixed, fake)
        on_real, on_fake = functional_call(judge, weights, torch.cat([real, fake.detach()])).chunk(
            2
        )
        mistakes = ((on_real - 1).square() + on_fake.square()).mean() / 2
        return torch.stack([(fooled - 1).square().mean(), mistakes])

    def _weights(self, network: nn.Module) -> dict[str, Tensor]:
        """The convolutions' weights. Those of normalisation stay in float32."""
        named = network.named_parameters()
        return {name: w if ".norm." in name else w.to(self.dtype) for name, w in named}

    def _keeps_identity(self, done: float) -> bool:
        assert self.recipe.steps and self.recipe.identity_steps is not None
        return round(done * self.recipe.steps) < self.recipe.identity_steps


def _distance(made: Tensor, real: Tensor, weight: float | None) -> Tensor:
    """The weighted mean absolute difference, summed over the two voices."""
    assert weight is not None
    return 2 * weight * (made - real).abs().mean()
