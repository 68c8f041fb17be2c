"""A corpus of altered copies."""

from dataclasses import replace

import numpy as np

from dysarthric.augmentation.methods import Augmentation
from dysarthric.corpus import Corpus, Utterance, transformed
from dysarthric.limits import Limits

_COPIES = Limits("the number of copies", 1, 1000)


def augment(
    corpus: Corpus, augmentation: Augmentation, *, copies: int = 1, seed: int = 0
) -> Corpus:
    """Altered copies of every utterance, without the originals. Nothing is read until loaded.

    A copy keeps its take and labels, and its other streams stay in time. Its id is the original's
    with the augmentation's name, the seed and its number, as in ``a1~noise.0.1``. The id alone
    decides its random draws, so it loads the same audio every time and in any selection.
    """
    _COPIES.check(copies)
    name = getattr(getattr(augmentation, "func", augmentation), "__name__", "copy").strip("<>")

    def copy(utterance: Utterance, number: int) -> Utterance:
        label = f"{utterance.id}~{name}.{seed}.{number}"
        entropy = int.from_bytes(ascii(label).encode())
        altered = transformed(
            utterance, lambda clip: augmentation(clip, np.random.default_rng(entropy))
        )
        return replace(altered, id=label)

    return corpus.containing(copy(u, number + 1) for u in corpus for number in range(copies))
