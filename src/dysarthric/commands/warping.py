"""Dynamic time warping, in which every frame of both sounds is paid for once, by its weight."""

import numpy as np
from numpy.typing import NDArray

from dysarthric._utils.jit import compile_kernel
from dysarthric.signal import Floats


@compile_kernel()
def _totals(costs: Floats, row_weights: Floats, column_weights: Floats) -> NDArray[np.float64]:
    """The cost of the best path to each cell, with a row and a column before the first."""
    totals = np.full((len(row_weights) + 1, len(column_weights) + 1), np.inf)
    totals[0, 0] = 0
    for row, own in enumerate(row_weights):
        for column, other in enumerate(column_weights):
            cost = costs[row, column]
            totals[row + 1, column + 1] = min(
                totals[row, column] + cost * (own + other),
                totals[row, column + 1] + cost * own,
                totals[row + 1, column] + cost * other,
            )
    return totals


@compile_kernel()
def warp(costs: Floats, row_weights: Floats, column_weights: Floats) -> float:
    """The weighted mean cost of the best path through costs (rows, columns), corner to corner."""
    total = _totals(costs, row_weights, column_weights)[-1, -1]
    return float(total / (row_weights.sum() + column_weights.sum()))


@compile_kernel()
def align(costs: Floats, row_weights: Floats, column_weights: Floats) -> Floats:
    """That path, as a matrix (rows, columns) that averages the columns which meet each row."""
    totals, path = _totals(costs, row_weights, column_weights), np.zeros_like(costs)
    row, column = len(row_weights) - 1, len(column_weights) - 1
    while row >= 0 and column >= 0:
        path[row, column] = 1
        cost, own, other = costs[row, column], row_weights[row], column_weights[column]
        both = totals[row, column] + cost * (own + other)
        down, across = totals[row, column + 1] + cost * own, totals[row + 1, column] + cost * other
        least = min(both, down, across)
        row -= both == least or down == least
        column -= both == least or down != least
    for each in path:
        each /= each.sum()
    return path


@compile_kernel()
def find(costs: Floats, row_weights: Floats, column_weights: Floats) -> tuple[float, int, int]:
    """The stretch of rows that best matches all the columns: its mean cost, first and last row.

    Paths of different lengths compete by their mean cost so far, which is approximate. A row may
    stand for at most two columns, so that a pattern cannot shrink into one convenient frame.
    """
    columns, best, first, last = len(column_weights), np.inf, 0, 0
    # For each column, the best path that ends there: its cost, its weight and its first row.
    now = np.ones((columns + 2, 3))
    now[:, 0] = np.inf
    for row, own in enumerate(row_weights):
        before = now.copy()
        before[1, 0], before[1, 1], before[1, 2] = 0, 0, row
        for column in range(columns):
            cost, weight, least = costs[row, column] * own, own, np.inf
            for back in range(3):
                if 0 < back <= column + 1:
                    passed = column + 1 - back
                    cost += costs[row, passed] * column_weights[passed]
                    weight += column_weights[passed]
                source = column + 2 - back
                total, mass = before[source, 0] + cost, before[source, 1] + weight
                if total / mass <= least:
                    least = total / mass
                    now[column + 2, 0], now[column + 2, 1] = total, mass
                    now[column + 2, 2] = before[source, 2]
        mean = now[-1, 0] / now[-1, 1]
        if mean < best:
            best, first, last = mean, int(now[-1, 2]), row
    return best, first, last
