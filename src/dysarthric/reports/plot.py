"""The geometry of dot-and-whisker plots, which the templates draw as inline SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dysarthric.metrics import Interval
from dysarthric.reports.ticks import linear_ticks

MAX_ROWS = 40
"""Past this many rows a plot is harder to read than its table, and is not drawn."""


class Estimate(NamedTuple):
    """One dot, as a fraction, and its whisker. Nothing is drawn for ``None``."""

    value: float | None
    interval: Interval | None = None


@dataclass(frozen=True)
class Plot:
    """Rates on a horizontal axis that includes 0, in percent.

    Attributes:
        axis: The axis's title.
        series: The legend; one name for each estimate of a row.
        rows: Each row's estimates, by its label.
    """

    axis: str
    series: Sequence[str]
    rows: Mapping[str, Sequence[Estimate]]

    @property
    def drawable(self) -> bool:
        """Whether there is something to draw, and not too much."""
        return len(self.rows) <= MAX_ROWS and bool(self._values())

    @property
    def units(self) -> set[str]:
        """What the whiskers resample, for the legend."""
        return {each.interval.unit for row in self.rows.values() for each in row if each.interval}

    @property
    def ticks(self) -> list[float]:
        """Round percentages, the first and last of which enclose every dot and whisker."""
        values = [0, *(100 * value for value in self._values())]
        return linear_ticks(min(values), max(*values, 1))

    def _values(self) -> list[float]:
        return [
            number
            for row in self.rows.values()
            for value, interval in row
            if value is not None
            for number in ((value, interval.low, interval.high) if interval else (value,))
        ]
