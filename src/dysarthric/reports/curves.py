"""The geometry of line plots, which the templates draw as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple, TypeAlias

from dysarthric.reports.ticks import linear_ticks, log_ticks

MAX_LINES = 20
"""As many lines as shapes and dashes can tell apart. A plot draws no more, and says so."""

_LOG_RATIO = 20
_MOST_MARKS = 12
_NEGLIGIBLE = 1e-30

_Point: TypeAlias = tuple[float, float]


class Axis(NamedTuple):
    """Ticks in rising order, the first and last of which are the ends of the axis."""

    ticks: list[float]
    log: bool = False

    def place(self, value: float, start: float, end: float) -> float:
        """The coordinate of a value, when the axis is drawn from ``start`` to ``end``."""
        numbers = (self.ticks[0], value, self.ticks[-1])
        low, value, high = map(math.log, numbers) if self.log else numbers
        return round(start + (end - start) * (value - low) / (high - low), 1)


class Line(NamedTuple):
    """A series as unbroken runs of points, and the points that get its mark."""

    name: str
    runs: list[list[_Point]]
    marks: list[_Point]


class Drawing(NamedTuple):
    """The axes, the lines, and how many points were left out for not being finite."""

    x: Axis
    y: Axis
    lines: list[Line]
    gaps: int


@dataclass(frozen=True)
class Curves:
    """Lines on shared axes that include 0.

    The vertical axis is logarithmic instead if its values are positive, are not percentages, and
    span a factor of 20 or more. A value that is not finite leaves a gap in its line.

    Attributes:
        x_axis: The horizontal axis's title.
        y_axis: The vertical axis's title.
        series: Each line's ``(x, y)`` points, in any order, by its label.
        percent: Whether ``y`` is a fraction, to be shown as a percentage.
    """

    x_axis: str
    y_axis: str
    series: Mapping[str, Sequence[tuple[float, float]]]
    percent: bool = False

    def drawing(self) -> Drawing | None:
        """What to draw, or ``None`` if there is no finite point."""
        scale = 100 if self.percent else 1
        shown = dict(islice(self.series.items(), MAX_LINES))
        lines = [_line(name, [(x, scale * y) for x, y in own]) for name, own in shown.items()]
        points = [point for line in lines for run in line.runs for point in run]
        if not points:
            return None
        xs, ys = zip(*points, strict=True)
        log = not self.percent and _NEGLIGIBLE < _LOG_RATIO * min(ys) <= max(ys)
        return Drawing(
            _from_zero(xs, whole=all(x % 1 == 0 for x in xs)),
            Axis(log_ticks(min(ys), max(ys)), log=True) if log else _from_zero(ys),
            lines,
            sum(map(len, shown.values())) - len(points),
        )


def _line(name: str, points: Sequence[_Point]) -> Line:
    ordered = sorted((point for point in points if math.isfinite(point[0])), key=lambda p: p[0])
    runs = [list(run) for finite, run in groupby(ordered, lambda p: math.isfinite(p[1])) if finite]
    stride = math.ceil(len(ordered) / _MOST_MARKS)
    # Counting from the end marks each run's last point, so that a lone point shows.
    return Line(name, runs, [point for run in runs for point in run[::-stride]])


def _from_zero(values: Sequence[float], *, whole: bool = False) -> Axis:
    low, high = min(0, *values), max(0, *values)
    return Axis(linear_ticks(low, high if high - low > _NEGLIGIBLE else 1, whole=whole))
