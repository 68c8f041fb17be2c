"""Finding periods and cycles by cross-correlation, compiled. Importing this loads Numba."""

import math

import numpy as np

from dysarthric.features.framing import Doubles
from dysarthric.features.kernels import kernel
from dysarthric.signal import Floats

_SILENT = 1e-30
# In units of correlation. Both are above Praat's, since a rough voice often repeats best at twice
# its period: for each octave of lag, and for each octave between frames.
OCTAVE_COST, _JUMP_COST = 0.04, 0.8
_SWITCH_COST = 0.3  # Between voiced and unvoiced.
# As in Praat: where the next cycle is sought, how alike it must be, and how much of it is weighed.
_EARLIEST, _LATEST = 0.8, 1.25
_LEAST_LIKENESS = 0.3
_AMPLITUDE_SPAN = 0.2


@kernel
def _dot(first: Floats, at: int, second: Floats, other: int, length: int) -> float:
    total = np.float32(0)
    for step in range(length):
        # Unsigned indices need no test for counting from the end, which would stop vectorising.
        total += first[np.uint64(at + step)] * second[np.uint64(other + step)]
    return np.float64(total)


@kernel
def _vertex(before: float, peak: float, after: float) -> tuple[float, float]:
    """The offset and the height of the parabola through a strict peak and its neighbours."""
    offset = 0.5 * (after - before) / (2 * peak - before - after)
    return offset, peak + 0.25 * (after - before) * offset


@kernel
def filter_and_halve(samples: Floats, taps: Floats, halved: Floats) -> None:
    """Fill ``halved`` with every other output of a symmetric filter that lies within the input."""
    for at in range(len(halved)):
        halved[at] = _dot(samples, 2 * at, taps, 0, len(taps))


@kernel
def find_periods(
    samples: Floats,
    hop: int,
    window: int,
    shortest: int,
    longest: int,
    octaves: Floats,
    scores: Floats,
    power: Floats,
) -> None:
    """Each frame's best peaks of the normalised correlation of two windows around its centre.

    Args:
        samples: Frame 0 spans the first ``window + longest + 2``.
        hop: Samples a frame.
        window: Samples that are compared.
        shortest: The least lag.
        longest: The greatest lag.
        octaves: Shape (frames, candidates). Receives the base-2 logarithm of each lag.
        scores: Of that shape and very low. Receives each peak's height, less its octave cost.
        power: Shape (frames,). Receives the mean square.
    """
    span = window + longest + 2
    energy, likeness = np.zeros(span + 1), np.zeros(longest + 2)
    for row in range(len(power)):
        start = row * hop
        for at in range(span):
            energy[at + 1] = energy[at] + samples[start + at] ** 2
        power[row] = (energy[(span + window) // 2] - energy[(span - window) // 2]) / window
        for lag in range(shortest - 1, longest + 2):
            early = (span - window - lag) // 2
            late = early + lag
            both = (energy[early + window] - energy[early]) * (energy[late + window] - energy[late])
            product = _dot(samples, start + early, samples, start + late, window)
            likeness[lag] = product / math.sqrt(both + _SILENT)
        for lag in range(shortest, longest + 1):
            if max(0.0, likeness[lag - 1]) < likeness[lag] >= likeness[lag + 1]:
                offset, height = _vertex(likeness[lag - 1], likeness[lag], likeness[lag + 1])
                # Every multiple of a period is a period too, so the shortest is favoured.
                score = min(height, 1.0) - OCTAVE_COST * math.log2((lag + offset) / shortest)
                worst = 0
                for slot in range(scores.shape[1]):
                    if scores[row, slot] < scores[row, worst]:
                        worst = slot
                if score > scores[row, worst]:
                    scores[row, worst], octaves[row, worst] = score, math.log2(lag + offset)


@kernel
def add_best_paths(octaves: Floats, scores: Floats, step: int, totals: Floats) -> None:
    """Add to each candidate the score of the best path that reaches it, forwards or backwards.

    All have shape (frames, candidates). An octave of 0 marks being unvoiced.
    """
    frames, candidates = scores.shape
    last, reached = np.zeros(candidates), np.zeros(candidates)
    for count in range(1, frames):
        row = count if step > 0 else frames - 1 - count
        for slot in range(candidates):
            last[slot] = reached[slot] + scores[row - step, slot] - reached[0]
        for slot in range(candidates):
            best, here = -math.inf, octaves[row, slot]
            for source in range(candidates):
                there = octaves[row - step, source]
                is_switch = (here == 0) != (there == 0)
                cost = _SWITCH_COST if is_switch else _JUMP_COST * abs(here - there)
                best = max(best, last[source] - cost)
            reached[slot] = best
            totals[row, slot] += best


@kernel
def _next_cycle(samples: Floats, time: float, period: float, way: int) -> tuple[float, float]:
    """How many samples away the cycle around ``time`` best repeats, and its correlation there."""
    start, length = round(time - period / 2), round(period) + 1
    if start < 0 or start + length > len(samples):
        return period, 0.0
    own = _dot(samples, start, samples, start, length)
    best, distance, before, peak = 0.0, period, math.inf, math.inf
    for lag in range(int(_EARLIEST * period), math.ceil(_LATEST * period) + 1):
        other = start + way * lag
        if other < 0 or other + length > len(samples):
            break
        energy = own * _dot(samples, other, samples, other, length)
        after = _dot(samples, start, samples, other, length) / math.sqrt(energy + _SILENT)
        if max(before, best) < peak >= after:
            best, distance = peak, lag - 1 + _vertex(before, peak, after)[0]
        before, peak = peak, after
    return distance, best


@kernel
def mark_cycles(samples: Floats, periods: Floats, hop: int, marks: Doubles) -> int:
    """Mark the same point of each cycle, outwards from the middle of each voiced stretch.

    Args:
        samples: The audio.
        periods: In samples for each frame; 0 where it is unvoiced.
        hop: Samples a frame.
        marks: Receives the times in samples, in no order. It must have room for all.

    Returns:
        How many marks there are.
    """
    count = first = 0
    for stop in range(len(periods) + 1):
        if stop < len(periods) and periods[stop] > 0:
            continue
        if stop > first:
            begin, end = first * hop, min(stop * hop, len(samples))
            middle, reach = (begin + end) // 2, int(periods[(first + stop) // 2] / 2)
            anchor = middle
            for at in range(max(begin, middle - reach), min(end, middle + reach + 1)):
                if abs(samples[at]) > abs(samples[anchor]):
                    anchor = at
            marks[count] = anchor
            count += 1
            for way in range(-1, 2, 2):
                time = float(anchor)
                while True:
                    distance, likeness = _next_cycle(samples, time, periods[int(time / hop)], way)
                    time += way * distance
                    if not begin <= time < end:
                        break
                    if likeness > _LEAST_LIKENESS:
                        marks[count] = time
                        count += 1
        first = stop + 1
    return count


@kernel
def weigh_cycles(samples: Floats, marks: Doubles, longest: float, amplitudes: Doubles) -> None:
    """The Hann-weighted RMS around each mark that lies between two periods of up to ``longest``."""
    for index in range(1, len(marks) - 1):
        mark = marks[index]
        before, after = mark - marks[index - 1], marks[index + 1] - mark
        if max(before, after) <= longest:
            before, after = _AMPLITUDE_SPAN * before, _AMPLITUDE_SPAN * after
            energy = weights = 0.0
            for at in range(math.ceil(mark - before), int(mark + after) + 1):
                weight = 1 + math.cos(math.pi * (at - mark) / (before if at < mark else after))
                energy += (weight * samples[at]) ** 2
                weights += weight**2
            amplitudes[index] = math.sqrt(energy / weights)
