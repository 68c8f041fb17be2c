"""Bootstrap intervals and a paired permutation test, over whole speakers or whole takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Unit: TypeAlias = Literal["speaker", "take"]

LEVEL = 0.95
SEED = 0
RESAMPLES: dict[Unit, int] = {"speaker": 10_000, "take": 2_000}
PERMUTATIONS = 20_000

MIN_SPEAKERS = 6
"""With fewer, no permutation of speakers can reach p < 0.05, so takes are the unit."""

MIN_TAKES = 10
"""With fewer, a bootstrap says more about chance than about the system, so none is given."""

INTERVALS = (
    f"Intervals are {LEVEL:.0%} expanded-percentile bootstrap intervals (seed {SEED}). A group of "
    f"{MIN_SPEAKERS} or more speakers resamples whole speakers {RESAMPLES['speaker']:,} times, so "
    "its interval covers other speakers like them. A smaller group resamples takes "
    f"{RESAMPLES['take']:,} times, so its interval covers these speakers only. Intervals are "
    "widened to allow for outcomes too rare to have been seen, and a group of fewer than "
    f"{MIN_TAKES} takes gets none."
)
"""How the intervals are made, for reports."""

_MAX_ENUMERATED = 16

TEST = (
    "p-values are two-sided, from a paired permutation test that swaps the two systems' errors "
    f"within each speaker or take, the same unit as the interval's. It is exact when at most "
    f"{_MAX_ENUMERATED} units differ, and otherwise draws {PERMUTATIONS:,} permutations (seed "
    f"{SEED}). They are not adjusted for the number of comparisons."
)
"""How the p-values are made, for reports."""

_TAIL = (1 - LEVEL) / 2
_BLOCK_CELLS = 2**18
_BINOMIAL_COST = 10  # One binomial draw takes about as long as this many plain ones.


@dataclass(frozen=True)
class Interval:
    """A 95% bootstrap interval.

    Attributes:
        low: In the estimate's own units.
        high: In the estimate's own units.
        unit: What was resampled. ``"take"`` says nothing about other speakers.
    """

    low: float
    high: float
    unit: Unit


def ratio_interval(
    numerators: NDArray[Any],
    denominators: NDArray[Any],
    unit: Unit,
    words: int,
    *,
    best: float = 0.0,
) -> Interval:
    """An interval for ``sum(numerators) / sum(denominators)``.

    Args:
        numerators: One total for each independent unit, shape (units,). Order does not matter.
        denominators: Likewise.
        unit: What the units are.
        words: How many reference words they hold in all.
        best: The ratio at the favourable extreme: 0 for a rate, -1 for a difference of rates.
    """
    from scipy.special import ndtr, stdtrit

    # As one complex number, a unit's two totals are sorted, drawn and summed together.
    sums = _resampled_sums(numerators + 1j * denominators, RESAMPLES[unit])
    sums = sums[sums.imag > 0]
    # Plain percentiles are too narrow for few units; these match the width of Student's t.
    units = len(numerators)
    tail = ndtr(math.sqrt(units / (units - 1)) * stdtrit(units - 1, _TAIL))
    low, high = np.quantile(sums.real / sums.imag, [tail, 1 - tail])

    # Twenty right answers resample to no errors at all, yet this share of words could differ.
    unseen = 1 - _TAIL ** (1 / words)
    estimate = numerators.sum() / denominators.sum()
    low = min(low, estimate + unseen * (best - estimate))
    high = max(high, estimate + unseen * (1 - estimate))
    return Interval(float(low), float(high), unit)


def sign_flip_p_value(differences: NDArray[np.int64]) -> float:
    """The two-sided chance of a total this far from 0 if each difference's sign were random.

    Args:
        differences: One system's errors less the other's, for each unit, shape (units,).
    """
    observed = abs(differences.sum())
    sizes = np.abs(differences[differences != 0])
    if len(sizes) <= _MAX_ENUMERATED:
        totals = np.zeros(1, dtype=np.int64)
        for size in sizes:
            totals = np.concatenate([totals - size, totals + size])
        return float(np.mean(np.abs(totals) >= observed))
    random = np.random.default_rng(SEED)
    totals = np.zeros(PERMUTATIONS, dtype=np.int64)
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        totals += size * (2 * random.binomial(count, 0.5, PERMUTATIONS) - count)
    # Counting the observed signs among the draws keeps the test valid and p above 0.
    return float((1 + np.sum(np.abs(totals) >= observed)) / (1 + PERMUTATIONS))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values corrected for their number by Holm's method, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return list(np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist())


def _resampled_sums(values: NDArray[np.complex128], resamples: int) -> NDArray[np.complex128]:
    """Sums of ``len(values)`` draws with replacement, shape (resamples,), in bounded memory."""
    random = np.random.default_rng(SEED)
    size = len(values)
    distinct, counts = np.unique(values, return_counts=True)
    # Many takes share few outcomes, and drawing how often each outcome recurs is the same thing.
    by_outcome = len(distinct) * _BINOMIAL_COST < size
    ordered = distinct.repeat(counts)
    block = max(1, _BLOCK_CELLS // (len(distinct) if by_outcome else size))
    sums = []
    for start in range(0, resamples, block):
        rows = min(block, resamples - start)
        if by_outcome:
            drawn = random.multinomial(size, counts / size, rows) * distinct
        else:
            drawn = ordered.take(random.integers(size, size=(rows, size)))
        sums.append(drawn.sum(axis=1))
    return np.concatenate(sums)
