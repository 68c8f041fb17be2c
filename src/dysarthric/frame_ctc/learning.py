"""Training a small CTC model on a corpus."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dysarthric import training
from dysarthric.augmentation.methods import Augmentation
from dysarthric.cores import map_on_cores
from dysarthric.corpus import Corpus, Skipped, Utterance, require_some
from dysarthric.datasets import fingerprints, locales, splits
from dysarthric.emissions import Vocabulary, frames_needed
from dysarthric.errors import AudioError
from dysarthric.frame_ctc.objective import Example, FrameObjective
from dysarthric.frame_ctc.recognizer import FrameModel, FrontEnd
from dysarthric.models.small_ctc import FrameNetwork, SmallCTC
from dysarthric.signal import Floats, Signal, moments
from dysarthric.text import normalize

EPOCHS, LEARNING_RATE = 40, 2e-3

_VALIDATION_SHARE, _FEWEST_VALIDATED, _MOST_VALIDATED = 0.05, 10, 200
_LEAST_DEVIATION = 1e-5


class Trained(NamedTuple):
    """The result of ``train``: the model, its run, and the recordings that were left out."""

    model: FrameModel
    history: training.History
    skipped: list[Skipped]


def train(
    corpus: Corpus,
    front_end: FrontEnd,
    *,
    network: Callable[[int, float, int], FrameNetwork] = SmallCTC,
    language: str = "en",
    schedule: training.Schedule | None = None,
    learning_rate: float = LEARNING_RATE,
    vary: Augmentation | None = None,
    redraw: Callable[[Utterance, np.random.Generator], Signal] | None = None,
    essential: int | None = None,
    validate: bool = True,
    folder: Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Trained:
    """Train a network from nothing to write the corpus's characters.

    From 200 takes on, a twentieth of them chooses the checkpoint. All features are held in memory.

    Args:
        corpus: The recordings and their texts.
        front_end: Gives each utterance's features.
        network: Builds it from the values a frame, the frames a second and the number of tokens.
        language: The one spoken, which decides how texts are normalised.
        schedule: By default 40 epochs.
        learning_rate: AdamW's, at its peak.
        vary: Alters the standardised features of each clip in each step.
        redraw: Makes an utterance's features anew for each step, such as from noisy audio.
        essential: Each step also sees its clips with only this many of their first values, so the
            network can do without the others.
        validate: If false, every take is trained on and the last weights are kept.
        folder: Holds a checkpoint, from which the same call resumes.
        overwrite: Start afresh if the checkpoint is another run's, instead of refusing.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        progress: Called with the number of steps done and an estimate of the number in all.

    Raises:
        DysarthricError: No recording is usable, or the run failed.
    """
    schedule, chosen = schedule or training.Schedule(EPOCHS), training.training_device(device)
    locales.check(corpus, language)
    features, texts, skipped = _read(corpus, front_end, language)
    letters = sorted({letter for text in texts.values() for letter in text} - {" "})
    vocabulary = Vocabulary(("", " ", *letters), blank=0)
    index = {token: at for at, token in enumerate(vocabulary.tokens)}
    examples = {
        u: Example(
            features[u],
            text,
            tuple(map(index.__getitem__, text)),
            partial(redraw, u) if redraw else None,
        )
        for u, text in texts.items()
    }
    require_some(examples, skipped)
    first = next(iter(features.values()))
    with training.seeded(schedule.seed, chosen):
        built = network(first.data.shape[1], first.rate, len(index)).to(chosen)
    for utterance, example in list(examples.items()):
        if len(example.features) // built.stride < frames_needed(example.labels):
            skipped.append(Skipped.of(utterance, "too short for its text"))
            del examples[utterance]
    require_some(examples, skipped)

    parts = _divided(corpus.containing(examples), schedule.seed, validate)
    learned, validated = ([examples[u] for u in part] for part in parts)
    model = FrameModel(built, vocabulary, *_scale([e.features for e in learned]))
    history = training.fit(
        FrameObjective(model, learned, validated, learning_rate, vary, essential, language),
        schedule,
        device=chosen,
        folder=folder,
        overwrite=overwrite,
        progress=progress,
    )
    known = frozenset(each for u in examples for each in fingerprints.every(u))
    return Trained(replace(model, learned=known), history, skipped)


def _read(
    corpus: Corpus, front_end: FrontEnd, language: str
) -> tuple[dict[Utterance, Signal], dict[Utterance, str], list[Skipped]]:
    def read(utterance: Utterance) -> Signal | str:
        try:
            return front_end(utterance)
        except AudioError as error:
            return error.cause

    features, texts, skipped = {}, {}, []
    for utterance, outcome in zip(corpus, map_on_cores(read, corpus), strict=True):
        text = normalize(utterance.text, language=language)
        if text and isinstance(outcome, Signal):
            features[utterance], texts[utterance] = outcome, text
        else:
            reason = outcome if isinstance(outcome, str) else "its text has no words"
            skipped.append(Skipped.of(utterance, reason))
    return features, texts, skipped


def _divided(corpus: Corpus, seed: int, validate: bool) -> splits.Split:
    takes = len({utterance.take for utterance in corpus})
    if not validate or _VALIDATION_SHARE * takes < _FEWEST_VALIDATED:
        return splits.Split(corpus, corpus[:0])
    return splits.by_take(corpus, min(_VALIDATION_SHARE, _MOST_VALIDATED / takes), seed=seed)


def _scale(clips: list[Signal]) -> tuple[Floats, Floats]:
    mean, variance = moments([clip.data for clip in clips])
    deviation = np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
    return np.asarray(mean, np.float32), np.asarray(deviation, np.float32)
