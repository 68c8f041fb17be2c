"""Features, enhancements and augmentations by name, with those that need a network."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from os import PathLike
from typing import Any

from dysarthric import augmentation, choices, enhancement, features, streams
from dysarthric.augmentation.choice import audio_augmentation
from dysarthric.corpus import Corpus
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.errors import DysarthricError
from dysarthric.learned.representations import HiddenLayer, Posteriorgram
from dysarthric.signal import Signal, Transform

# A network uses every core by itself, and is loaded once.
_one_at_a_time = threading.Lock()


@lru_cache(maxsize=2)
def _loaded(kind: Callable[..., Transform], **options: Any) -> Transform:
    return kind(**options)


def _layer(clip: Signal, *, model: str = DEFAULT_MODEL, layer: int | None = None) -> Signal:
    with _one_at_a_time:
        return _loaded(HiddenLayer, model=model, layer=layer)(clip)


def _posteriorgram(clip: Signal, *, model: str = DEFAULT_MODEL) -> Signal:
    with _one_at_a_time:
        return _loaded(Posteriorgram, model=model)(clip)


FEATURES = {**features.METHODS, "layer": _layer, "posteriorgram": _posteriorgram}


def feature_transform(lines: Sequence[str]) -> Transform:
    """The features that lines such as ``"fbank bands=40"`` name, side by side at the first's rate.

    Raises:
        DysarthricError: A name or an option is unknown.
    """
    if not lines:
        raise DysarthricError(f"name some features: {', '.join(FEATURES)}")
    chosen = {line: choices.choose("features", FEATURES, line) for line in lines}
    return lambda clip: streams.joined({line: each(clip) for line, each in chosen.items()})


def enhancement_transform(lines: Sequence[str]) -> Transform:
    """The enhancements that lines such as ``"wiener"`` name, one after another.

    Raises:
        DysarthricError: A name or an option is unknown.
    """
    steps = [choices.choose("enhancement", enhancement.METHODS, line) for line in lines]
    return lambda clip: reduce(lambda signal, step: step(signal), steps, clip)


def enlarge(
    corpus: Corpus,
    methods: Sequence[str] = (),
    *,
    copies: int = 1,
    spoken: str | PathLike[str] | None = None,
    seed: int = 0,
) -> Corpus:
    """A corpus together with synthetic speech and altered copies.

    Args:
        corpus: The originals.
        methods: Augmentations, such as ``"noise low=5"``. Each copy gets one of them.
        copies: How many of each recording, the synthetic ones included.
        spoken: A file of English texts for the default ``Voice`` to say.
        seed: Decides every random draw.
    """
    alter = audio_augmentation(methods)
    if spoken:
        from dysarthric.decoding.supplied import read_sentences
        from dysarthric.learned import synthesis

        said = synthesis.spoken(read_sentences(spoken, "en"), synthesis.Voice(), seed=seed)
        corpus = corpus.containing([*corpus, *said])
    if not methods:
        return corpus
    altered = augmentation.augment(corpus, alter, copies=copies, seed=seed)
    if {u.id for u in altered} & {u.id for u in corpus}:
        raise DysarthricError("the corpus already holds these copies; choose another seed")
    return corpus.containing([*corpus, *altered])
