"""Augmentations by name."""

from collections.abc import Sequence

import numpy as np

from dysarthric import choices
from dysarthric.augmentation.methods import METHODS, ON_FEATURES, Augmentation
from dysarthric.errors import DysarthricError
from dysarthric.signal import Signal


def one_of(lines: Sequence[str]) -> Augmentation:
    """Draws for each clip one of the methods that lines such as ``"noise low=5"`` name."""
    methods = [choices.choose("augmentation", METHODS, line) for line in lines]

    def augment(clip: Signal, rng: np.random.Generator) -> Signal:
        return methods[int(rng.integers(len(methods)))](clip, rng)

    augment.__name__ = "+".join(map(choices.name_in, lines))
    return augment


def audio_augmentation(lines: Sequence[str]) -> Augmentation:
    """As ``one_of``, but each is tried on audio at once, so that no long run meets a bad option."""
    rng = np.random.default_rng(0)
    for line in lines:
        if choices.name_in(line) in ON_FEATURES:
            raise DysarthricError(f"{choices.name_in(line)} alters features, not audio")
        one_of([line])(Signal(0.1 * rng.standard_normal(1_600), 16_000), rng)
    return one_of(lines)
