"""Recognising repetitions again at their original tempo.

Repeated words are short and separated by pauses, so they measure as slow speech, and a profile's
fixed tempo applies to them too. Sped up, they lose letters or whole copies.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dysarthric.decoding import greedy
from dysarthric.emissions import Emissions
from dysarthric.signal import Signal

_CONTEXT_SECONDS = 1.0
# A larger step between two frames' times is a trimmed pause.
_MIN_PAUSE_SECONDS = 0.1
# A segment with less of the loudest segment's energy is a breath or a click, not a copy.
_MIN_ENERGY_RATIO = 0.1


class Excerpt(NamedTuple):
    """An interval of a clip that may hold a repetition. Times are seconds in the clip.

    Attributes:
        audio: The interval with context on both sides.
        offset: The time of the first sample of ``audio``.
        start: The start of the interval, or ``-inf``.
        end: The end of the interval, or ``inf``.
    """

    audio: Signal
    offset: float
    start: float
    end: float


def find_excerpts(clip: Signal, emissions: Emissions) -> list[Excerpt]:
    """The parts of a sped-up clip to recognise again, given its ``emissions``."""
    from dysarthric.decoding.repetitions import find_repetitions  # Loads Numba.

    words = greedy(emissions).words
    intervals = [(repetition.start, repetition.end) for repetition in find_repetitions(words)]
    # Isolated words may be copies that the speed-up has garbled or deleted.
    if _count_loud_segments(clip, emissions) >= max(2, len(words)):
        intervals = [(-np.inf, np.inf)]
    excerpts = []
    for start, end in intervals:
        padded = np.clip([start - _CONTEXT_SECONDS, end + _CONTEXT_SECONDS], 0, clip.duration)
        first, stop = (round(seconds * clip.rate) for seconds in padded.tolist())
        audio = Signal(clip.data[first:stop], clip.rate)
        excerpts.append(Excerpt(audio, first / clip.rate, start, end))
    return excerpts


def _count_loud_segments(clip: Signal, emissions: Emissions) -> int:
    """Count the segments between trimmed pauses that have similar energy to the loudest."""
    starts = emissions.times[1:][np.diff(emissions.times) > _MIN_PAUSE_SECONDS]
    segments = np.split(clip.data, (starts * clip.rate).astype(int))
    energies = np.array([np.square(segment).sum() for segment in segments])
    return int((energies > _MIN_ENERGY_RATIO * energies.max()).sum())


def merge_excerpt(emissions: Emissions, excerpt: Excerpt, fallback: Emissions) -> Emissions:
    """Replace the excerpt's frames by those of ``fallback`` if these show a better repetition.

    Args:
        emissions: Of the whole sped-up clip.
        excerpt: From ``find_excerpts``.
        fallback: Of ``excerpt.audio`` at its original tempo.
    """
    fallback = replace(fallback, times=fallback.times + excerpt.offset)
    frames = _select_frames(emissions, excerpt)
    fallback = fallback[_select_frames(fallback, excerpt)]
    rank = _rank_repetitions(fallback)
    if not rank[0] or rank <= _rank_repetitions(emissions[frames]):
        return emissions
    parts = emissions[: frames.start], fallback, emissions[frames.stop :]
    return replace(
        emissions,
        log_probs=np.concatenate([part.log_probs for part in parts]),
        times=np.maximum.accumulate(np.concatenate([part.times for part in parts])),
    )


def _select_frames(emissions: Emissions, excerpt: Excerpt) -> slice:
    """The frames between the last word before the interval and the first word after it."""
    # Only the excerpt is decoded, so the cost does not grow with the length of the clip.
    bounds = [excerpt.offset, excerpt.offset + excerpt.audio.duration]
    words = greedy(emissions[slice(*emissions.times.searchsorted(bounds))]).words
    before = [word.end for word in words if (word.start + word.end) / 2 < excerpt.start]
    after = [word.start for word in words if (word.start + word.end) / 2 >= excerpt.end]
    edges = np.array([max(before, default=excerpt.start), min(after, default=excerpt.end)])
    # Word times are rounded, so the search starts half a frame early.
    return slice(*emissions.times.searchsorted(edges - emissions.frame_seconds / 2).tolist())


def _rank_repetitions(emissions: Emissions) -> tuple[int, float]:
    """The number of repeated words and, to break ties, the model's certainty."""
    from dysarthric.decoding.beam.weights import doubt  # Both imports load Numba.
    from dysarthric.decoding.repetitions import find_repetitions

    repetitions = find_repetitions(greedy(emissions).words)
    word_count = sum(len(copy) for repetition in repetitions for copy in repetition.copies[1:])
    return word_count, -doubt(emissions.log_probs, emissions.vocabulary.blank)
