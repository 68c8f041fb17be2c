"""A speaker's enrolled examples, and how far a sound lies from each."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

import numpy as np
import torch

from dysarthric import decoding, vad
from dysarthric.augmentation import add_noise
from dysarthric.commands.hearing import Ear, Heard, Sound, unit_rows
from dysarthric.commands.spelling import Spelling
from dysarthric.commands.warping import align, find, warp
from dysarthric.signal import Floats, Signal

_ROOMS_DB, _NOISE_COLOUR = (35.0, 10.0), 0.5
_Result = TypeVar("_Result")
_TAKES_AT_ONCE = 100
_DIRECTIONS = 100
# In frames: the scatter at which a direction is shrunk by a third, and the pull of the mean to 0.
_SHRINKAGE, _MEAN_PRIOR = 1.5, 50


@dataclass(frozen=True, eq=False)
class Example:
    """One take of a phrase. It holds no audio.

    Attributes:
        text: The phrase, normalised.
        sounds: The model's frames for it, as it was recorded, and in a quiet and a noisy room.
        text_odds: The log-odds with which the model reads the phrase in it.
        has_pitch: Whether it is voiced, unlike a click or a whisper.
        is_distinct: Whether the model prefers the phrase to each of its near misses in it.
        hypothesis: The greedy transcript of it. Empty if there is none, or it is in phonemes.
    """

    text: str
    sounds: Sequence[Sound]
    text_odds: float
    has_pitch: bool
    is_distinct: bool
    hypothesis: str = ""


def examples_of(takes: Sequence[tuple[str, Signal, Heard]], ear: Ear) -> Iterator[Example]:
    """From each take's text, its mono audio at 16 kHz, and what the model heard in it."""
    for start in range(0, len(takes), _TAKES_AT_ONCE):
        group = takes[start : start + _TAKES_AT_ONCE]
        in_rooms = iter(ear.hear([_in_noise(take, db) for _, take, _ in group for db in _ROOMS_DB]))
        for text, take, heard in group:
            versions = [heard, *filter(None, islice(in_rooms, len(_ROOMS_DB)))]
            sounds = [_as_stored(each.sound()) for each in versions]
            emissions, has_pitch = heard.emissions, vad.has_pitch(take.data)
            spelling = Spelling(ear, [text])
            (odds,) = spelling.odds(emissions)
            is_distinct = spelling.is_distinct(emissions, text)
            hypothesis = "" if emissions.vocabulary.is_phonetic else decoding.greedy(emissions).text
            yield Example(text, sounds, float(odds), has_pitch, is_distinct, hypothesis)


def _as_stored(sound: Sound) -> Sound:
    """Rounded, so that a saved profile decides the same."""
    return Sound(*(array.astype(np.float16).astype(np.float32) for array in vars(sound).values()))


def _in_noise(take: Signal, snr_db: float) -> Signal:
    """The take with some synthetic room noise around it, the same each time."""
    rng = np.random.default_rng(zlib.crc32(take.data.tobytes()))
    padded = Signal(np.pad(take.data, round(vad.MARGIN_SECONDS * take.rate)), take.rate)
    noise = np.convolve(rng.standard_normal(len(padded)), _NOISE_COLOUR ** np.arange(16))
    return add_noise(padded, Signal(noise, take.rate), snr_db, rng)


class Examples:
    """Compares a sound with each example.

    Frames are whitened by the speaker's own, or a few directions that all their sounds share would
    decide every distance. Each version of a take then keeps its timing, but its frames become the
    mean over all versions of its phrase, which cancels what is chance in any one.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        self.items = tuple(examples)
        self.frame_count = sum(len(example.sounds[0].frames) for example in examples)
        frames = np.concatenate([sound.frames for each in examples for sound in each.sounds])
        self._mean = frames.sum(axis=0) / np.float32(len(frames) + _MEAN_PRIOR)
        centred = torch.from_numpy(frames - self._mean)
        scatter = (centred.T @ centred).double() * self.frame_count / len(frames)
        sizes, directions = torch.linalg.eigh(scatter)
        self._directions = directions[:, -_DIRECTIONS:].float().contiguous()
        self._changes = (1 + sizes[-_DIRECTIONS:].float() / _SHRINKAGE).rsqrt() - 1
        self._takes: dict[str, list[Example]] = {}
        for example in examples:
            self._takes.setdefault(example.text, []).append(example)
        self._patterns = {text: self._averaged(own) for text, own in self._takes.items()}

    def takes(self, text: str, without: Example | None = None) -> list[Example]:
        """A phrase's examples."""
        return [each for each in self._takes.get(text, ()) if each is not without]

    def distances(
        self, sound: Sound, without: Example | None = None, *, rivals: int | None = None
    ) -> dict[str, list[float]]:
        """From the whole sound to each of each phrase's takes: 0 if equal, 1 if unrelated.

        Args:
            sound: What was heard.
            without: An example to leave out.
            rivals: Compare only that example's phrase and so many of the most similar in outline.
                The others count as unrelated.
        """
        patterns, whitened = dict(self._patterns), self._whitened(sound)
        if rivals is not None:
            nearest = (self._outlines @ _outline(whitened)).argsort(descending=True)[:rivals]
            texts = list(patterns)
            patterns = {texts[at]: patterns[texts[at]] for at in nearest.tolist()}
        if without:
            patterns.pop(without.text, None)
            if rest := self.takes(without.text, without):
                patterns[without.text] = self._averaged(rest)
        return {text: [1.0] for text in self._patterns} | {
            text: [min(versions) for versions in own.compare(whitened, warp)]
            for text, own in patterns.items()
        }

    def search(self, sound: Sound, text: str) -> tuple[float, int, int] | None:
        """The stretch that is closest to an example of a phrase: distance, first and last frame."""
        if text not in self._patterns:
            return None
        return min(map(min, self._patterns[text].compare(self._whitened(sound), find)))

    @cached_property
    def _outlines(self) -> torch.Tensor:
        """Each phrase's, shape (phrases, width)."""
        return torch.stack(
            [
                torch.stack([_outline(self._whitened(take.sounds[0])) for take in own]).mean(0)
                for own in self._takes.values()
            ]
        )

    def _averaged(self, takes: Sequence[Example]) -> "_Patterns":
        plain = [[self._whitened(sound) for sound in take.sounds] for take in takes]
        together = _Patterns(plain)

        def averaged(sound: Sound) -> Sound:
            paths = np.hstack([path for own in together.compare(sound, align) for path in own])
            return Sound(
                unit_rows((torch.from_numpy(paths) @ together.frames).numpy()), sound.weights
            )

        return _Patterns([list(map(averaged, own)) for own in plain])

    def _whitened(self, sound: Sound) -> Sound:
        # PyTorch multiplies, because NumPy's own threads would spin beside the model's.
        centred = torch.from_numpy(sound.frames - self._mean)
        change = (centred @ self._directions * self._changes) @ self._directions.T
        return Sound(unit_rows((centred + change).numpy()), sound.weights)


def _outline(sound: Sound) -> torch.Tensor:
    """The direction of the mean frame, shape (width,)."""
    total = torch.from_numpy(sound.weights) @ torch.from_numpy(sound.frames)
    return torch.nn.functional.normalize(total, dim=0)


class _Patterns:
    """The versions of each take of one phrase, end to end."""

    def __init__(self, takes: Sequence[Sequence[Sound]]) -> None:
        self.frames = torch.from_numpy(np.concatenate([s.frames for own in takes for s in own]))
        self._weights = [[sound.weights for sound in own] for own in takes]

    def compare(
        self, sound: Sound, kernel: Callable[[Floats, Floats, Floats], _Result]
    ) -> list[list[_Result]]:
        """One of ``warping``'s results for each version of each take."""
        costs = (1 - torch.from_numpy(sound.frames) @ self.frames.T).numpy()
        ends = np.cumsum([len(weights) for own in self._weights for weights in own])
        parts = iter(np.hsplit(costs, ends))
        return [
            [kernel(next(parts).copy(), sound.weights, w) for w in own] for own in self._weights
        ]
