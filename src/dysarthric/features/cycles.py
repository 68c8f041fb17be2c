"""Jitter and shimmer: how much the voice's cycles differ in length and in amplitude."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.features.f0 import HIGHEST_HZ, LOWEST_HZ, moving_sum, track
from dysarthric.features.framing import FRAME_RATE, HOP, Doubles, frame_count
from dysarthric.limits import Limits
from dysarthric.signal import Floats, Signal

# Praat's limits. Neighbours that differ by more are taken for a break in the voice.
_PERIOD_FACTOR, _AMPLITUDE_FACTOR = 1.3, 1.6
_LONGEST_SECONDS = 0.02
_LONGEST_WINDOW_MS = 2000


class Perturbation(NamedTuple):
    """Praat's measures, as fractions of the mean period or amplitude. NaN without enough cycles.

    Attributes:
        jitter_local: The mean difference between consecutive periods.
        jitter_rap: The mean difference between a period and the mean of the three around it.
        jitter_ppq5: The same for five periods.
        shimmer_local: The mean difference between consecutive amplitudes.
        shimmer_apq3: The mean difference between an amplitude and the mean of the three around it.
        shimmer_apq5: The same for five amplitudes.
    """

    jitter_local: float
    jitter_rap: float
    jitter_ppq5: float
    shimmer_local: float
    shimmer_apq3: float
    shimmer_apq5: float


def perturbation(
    signal: Signal, *, lowest_hz: float = LOWEST_HZ, highest_hz: float = HIGHEST_HZ
) -> Perturbation:
    """Jitter and shimmer of a whole clip. The arguments are those of ``pitch``."""
    return Perturbation(
        *(
            float(differences.mean() / sizes[sizes > 0].mean()) if len(differences) else np.nan
            for _, differences, _, sizes in _measures(conform(signal).data, lowest_hz, highest_hz)
        )
    )


def jitter_shimmer(
    signal: Signal,
    *,
    window_ms: float = 110.0,
    lowest_hz: float = LOWEST_HZ,
    highest_hz: float = HIGHEST_HZ,
) -> Signal:
    """Jitter and shimmer of the cycles around each frame.

    Args:
        signal: Audio at any rate. It is conformed to 16 kHz mono first.
        window_ms: Over how long they are averaged, from 10 to 2,000.
        lowest_hz: As for ``pitch``.
        highest_hz: As for ``pitch``.

    Returns:
        Shape (frames, 6) at 100 Hz, in the order of ``Perturbation``; 0 without enough cycles.
    """
    Limits("window_ms", 1000 / FRAME_RATE, _LONGEST_WINDOW_MS).check(window_ms)
    samples, width = conform(signal).data, int(window_ms * FRAME_RATE / 1000) | 1
    tracks = np.zeros((frame_count(samples), len(Perturbation._fields)), np.float32)
    measures = _measures(samples, lowest_hz, highest_hz)
    for column, (marks, differences, sizes, _) in zip(tracks.T, measures, strict=True):
        if len(marks):
            frames = (marks / HOP).astype(int)
            difference, size = (
                moving_sum(np.bincount(frames, values, len(tracks)), width)
                for values in (differences, sizes)
            )
            np.divide(difference, size, out=column, where=size > 0)
    return Signal(tracks, FRAME_RATE)


class _Measure(NamedTuple):
    """The cycles that count for one measure, and every cycle's period or amplitude (0 if none)."""

    marks: Doubles
    differences: Doubles
    sizes: Doubles
    all_sizes: Doubles


def _measures(samples: Floats, lowest_hz: float, highest_hz: float) -> Iterator[_Measure]:
    """In the order of ``Perturbation``."""
    marks, periods, amplitudes = _cycles(samples, lowest_hz, highest_hz)
    for sizes, factor in ((periods, _PERIOD_FACTOR), (amplitudes, _AMPLITUDE_FACTOR)):
        breaks = np.concatenate(([0], np.cumsum(~_are_alike(sizes, factor))))
        sums = np.concatenate(([0], np.cumsum(sizes)))
        for width in (2, 3, 5):
            first = np.flatnonzero(breaks[width - 1 :] == breaks[: 1 - width])
            middle = first + width // 2
            around = sizes[first] if width == 2 else (sums[first + width] - sums[first]) / width
            yield _Measure(marks[middle], np.abs(sizes[middle] - around), sizes[middle], sizes)


def _cycles(
    samples: Floats, lowest_hz: float, highest_hz: float
) -> tuple[Doubles, Doubles, Doubles]:
    """Each cycle's time and period in samples, and its amplitude. What is unknown is 0."""
    from dysarthric.features import periodicity

    hertz = track(samples, lowest_hz, highest_hz).hertz
    expected = np.divide(SPEECH_RATE, hertz, out=np.zeros_like(hertz), where=hertz > 0)
    # No step is as short as half a period, and each voiced stretch adds a mark of its own.
    marks = np.empty(int(2 * highest_hz / FRAME_RATE + 2) * len(hertz))
    # Contiguous and read-only, so that one compiled version serves every array.
    samples = Signal(np.ascontiguousarray(samples), SPEECH_RATE).data
    marks = np.sort(marks[: periodicity.mark_cycles(samples, expected, HOP, marks)])
    longest = SPEECH_RATE * max(_LONGEST_SECONDS, 1 / lowest_hz)
    periods, amplitudes = np.diff(marks, append=np.inf), np.zeros_like(marks)
    periods[periods > longest] = 0
    periodicity.weigh_cycles(samples, marks, longest, amplitudes)
    amplitudes[1:] *= _are_alike(periods, _PERIOD_FACTOR)
    return marks, periods, amplitudes


def _are_alike(sizes: Doubles, factor: float) -> NDArray[np.bool_]:
    """For each pair of neighbours, whether both are known and differ by less than the factor."""
    return np.asarray((sizes[1:] < factor * sizes[:-1]) & (sizes[:-1] < factor * sizes[1:]))
