"""A corpus as stretches of features with standardised tracks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets import splits
from dysarthric.inversion.front_end import FrontEnd
from dysarthric.inversion.pairs import Pair, Reader
from dysarthric.signal import Floats, Signal

_FARTHEST = 6.0
"""In standard deviations. A sensor that jumps further has been lost by the articulograph."""
_VALIDATION_SHARE, _MOST_VALIDATED, _FEWEST_UNITS = 0.06, 60, 20


class Example(NamedTuple):
    """A recording, or about 16 s of a long one.

    Attributes:
        utterance: Where it is from.
        features: Shape (frames, values).
        speaker: Its speaker vector, which may be empty.
        tracks: Shape (frames, stride, channels), without the recording's mean. NaN is unknown.
        names: Of the channels.
    """

    utterance: Utterance
    features: NDArray[np.float16]
    speaker: Floats
    tracks: Floats
    names: tuple[str, ...]


class Material(NamedTuple):
    """A corpus's examples, and the way back from their tracks to the corpus's units.

    Attributes:
        examples: Each speaker's tracks have a deviation of about 1.
        channels: The average recording's mean and deviation, by the name of each channel.
        prints: Of the recordings, as ``Pair.prints`` gives them.
    """

    examples: list[Example]
    channels: dict[str, tuple[float, float]]
    prints: frozenset[str]


def gather(
    corpus: Corpus, reader: Reader, front_end: FrontEnd, embed: Callable[[Signal], Floats]
) -> Material:
    """Read a corpus.

    Sensors sit differently on each speaker and drift within a day, so each recording loses its
    own mean. A word moves few articulators, so the scale is the speaker's and not the recording's.
    """
    recordings = list(reader.each(corpus, lambda p: (*_cut(p, front_end, embed), p.prints())))
    moments: dict[str, list[tuple[float, float]]] = {}
    deviations: dict[tuple[str, str], list[float]] = {}
    for (first, *_), own, _ in recordings:
        for name, (mean, deviation) in own.items():
            moments.setdefault(name, []).append((mean, deviation))
            deviations.setdefault((first.utterance.speaker, name), []).append(deviation)
    scales = {key: np.median(values) for key, values in deviations.items()}
    examples = [example for cut, _, _ in recordings for example in cut]
    for each in examples:
        scale = [scales.get((each.utterance.speaker, name), 1.0) for name in each.names]
        np.clip(each.tracks / scale, -_FARTHEST, _FARTHEST, out=each.tracks)
    channels = {name: tuple(np.median(own, axis=0).tolist()) for name, own in moments.items()}
    order = dict.fromkeys(name for example in examples for name in example.names)
    prints = frozenset(each for _, _, own in recordings for each in own)
    return Material(examples, {name: channels[name] for name in order if name in channels}, prints)


def divided(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Those to learn from, and those to validate on: whole takes, unless there are few."""
    corpus = Corpus(tuple(dict.fromkeys(example.utterance for example in examples)))
    if (takes := len({utterance.take for utterance in corpus})) >= _FEWEST_UNITS:
        share = min(_VALIDATION_SHARE, _MOST_VALIDATED / takes)
        tested = set(splits.by_take(corpus, share, seed=seed).test)
        held = {at for at, example in enumerate(examples) if example.utterance in tested}
    else:
        held = set(range(_FEWEST_UNITS - 1, len(examples), _FEWEST_UNITS))
    learned = [example for at, example in enumerate(examples) if at not in held]
    return learned, [examples[at] for at in sorted(held)]


def _cut(
    pair: Pair, front_end: FrontEnd, embed: Callable[[Signal], Floats]
) -> tuple[list[Example], dict[str, tuple[float, float]]]:
    """A recording's examples, and the mean and deviation of each channel that it measured."""
    measured = np.ma.masked_invalid(pair.tracks.astype(np.float64))
    means, deviations, stride = measured.mean(axis=0), measured.std(axis=0), front_end.stride
    centred = (measured - means).filled(np.nan).astype(np.float32)
    centred = np.pad(centred, ((0, -len(centred) % stride), (0, 0)), constant_values=np.nan)
    rest, examples = centred.reshape(-1, stride, len(pair.names)), []
    for window in front_end.windows(pair.audio):
        clip = Signal(pair.audio.data[window.samples], pair.audio.rate)
        features = front_end(clip)[window.frames].astype(np.float16)
        tracks, rest = np.split(rest, [len(features)])
        if np.isfinite(tracks).any():
            examples.append(Example(pair.utterance, features, embed(clip), tracks, pair.names))
    moments = zip(pair.names, means.tolist(), deviations.tolist(), strict=True)
    return examples, {name: (mean, spread) for name, mean, spread in moments if spread}
