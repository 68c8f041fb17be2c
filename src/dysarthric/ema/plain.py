"""Tracks saved as a bare array: NumPy's ``.npy``, or CSV and its relatives."""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from math import nan, prod

import numpy as np

from dysarthric.ema.raw import CUT_OFF, NO_FRAMES, Raw, Values
from dysarthric.errors import DysarthricError
from dysarthric.tables import MAX_CELLS

NPY = b"\x93NUMPY"

_USUAL_CHANNELS = 48  # 16 sensors with three axes.
_MAX_HEADER_LINES = 50
_MISSING = {"", "na", "n/a", "#n/a", "#num!", "null", "none", "-", "--"}
_NUMBER = re.compile(r"[-+]?\d[-+\d.,eE]*")
_SEPARATOR_LINE = re.compile(r'\A"?sep=.*\n', re.IGNORECASE)
_TIME = re.compile(r"(t|time ?(stamp)?s?|s|ms|sec(ond)?s?)([ _(\[]+(s|ms|sec(ond)?s?)[)\]]?)?")
_COUNTER = re.compile(r"|unnamed: 0|index|(frame|sample)s?([ _]?(id|index|no|number))?")


def npy(data: bytes, rate: float, channels: int) -> Raw:
    """An array of numbers. ``channels`` is how many are expected, or 0 if that is unknown."""
    file, formats = io.BytesIO(data), np.lib.format
    is_first_version = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, is_fortran, kind = read(file)
    if kind.kind not in "fiu" or not shape:
        raise DysarthricError("not an array of real numbers; pickled objects are never loaded")
    if not prod(shape):
        raise DysarthricError(NO_FRAMES)
    if prod(shape) * kind.itemsize > len(data) - file.tell():
        raise DysarthricError(CUT_OFF)
    values = np.frombuffer(data, kind, prod(shape), file.tell())
    values = values.reshape(shape, order="F" if is_fortran else "C")
    if values.ndim > 2:
        values = np.atleast_1d(values.squeeze())
    return _unnamed(values.reshape(len(values), -1).astype(np.float64), rate, channels)


def delimited(text: str, rate: float, channels: int) -> Raw:
    """Rows of numbers, perhaps under headings and beside times."""
    above, values = _numbers(text)
    width = values.shape[1]
    worded = [row for row in above if sum(map(bool, row)) >= min(width, 2)]
    full = (row for row in worded if len(row) == width)
    headings = max(full, key=lambda row: len(set(row)), default=[""] * width)
    # Empty rows are a gap at the start, unless they only set a title apart.
    if worded or not any(map(any, above)):
        empty = len(list(takewhile(lambda row: not any(row), reversed(above))))
        values = np.vstack([np.full((empty, width), nan), values])
    # Spreadsheets save the empty rows and columns that they once used.
    while not headings[-1] and np.isnan(values[:, -1]).all() and len(headings) > max(channels, 1):
        headings, values = headings[:-1], values[:, :-1]
    if not any(headings):
        if worded and len(worded[-1]) > 1:
            raise DysarthricError(f"{len(worded[-1])} headings above {len(headings)} columns")
        return _unnamed(values, rate, channels)

    times = [at for at, name in enumerate(headings) if _TIME.fullmatch(name.lower())]
    counts = [at for at, name in enumerate(headings[:2]) if _COUNTER.fullmatch(name.lower())]
    kept = [at for at in range(len(headings)) if at not in times + counts]
    tracks = _at_times(values[:, kept], values[:, times[0]], rate) if times else values[:, kept]
    names = [headings[at] for at in kept]
    if names == [str(at) for at in range(len(names))]:  # What pandas writes for unnamed columns.
        names = [""] * len(names)
    return Raw(tracks, rate, _filled(names))


def _filled(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name or f"channel{number}" for number, name in enumerate(names, 1))


def _unnamed(values: Values, rate: float, channels: int) -> Raw:
    rows, columns = values.shape
    if channels and (channels in (columns, columns - 1)) != (channels in (rows, rows - 1)):
        values = values if channels in (columns, columns - 1) else values.T
    elif rows < columns and columns != channels:
        if columns <= max(_USUAL_CHANNELS, 2 * rows):
            raise DysarthricError(
                f"either axis of its {rows} x {columns} values could be time; name the channels"
            )
        values = values.T
    if len(values) > 2 and values.shape[1] not in (1, channels):
        ticks = np.arange(len(values))
        elapsed = values[:, 0] - values[0, 0]
        clocks = (ticks / rate, ticks * 1000 / rate, ticks)
        if any(np.allclose(elapsed, clock, rtol=0, atol=clock[1] / 4) for clock in clocks):
            values = values[:, 1:]
    return Raw(values, rate, _filled([""] * values.shape[1]))


def _at_times(values: Values, times: Values, rate: float) -> Values:
    """Check the times, in s, ms or frames, against the rate. Lost rows become gaps."""
    # A frame at the start that lacks its time still holds back those after it.
    untimed = values[: np.isfinite(times).argmax()]
    timed = _spaced(values[np.isfinite(times)], times[np.isfinite(times)], rate)
    return np.vstack([untimed[np.isfinite(untimed).any(axis=1)], timed])


def _spaced(values: Values, times: Values, rate: float) -> Values:
    if len(times) < 2:
        return values
    for ticks in ((times - times[0]) * scale for scale in (rate, rate / 1000, 1)):
        rows = np.rint(ticks)
        if abs(np.median(np.diff(ticks)) - 1) < 0.01 and np.diff(rows).min() >= 1:
            if rows[-1] * values.shape[1] > MAX_CELLS:
                raise DysarthricError("the time column jumps too far")
            spread = np.full((int(rows[-1]) + 1, values.shape[1]), np.nan)
            spread[rows.astype(int)] = values
            return spread
        # Times may jitter, or be rounded to hundredths of a second.
        if np.allclose(ticks, np.arange(len(ticks)), rtol=0.002, atol=0.5 + rate / 100):
            return values
    raise DysarthricError(f"the time column does not advance at the stated rate of {rate:g} Hz")


def _numbers(text: str) -> tuple[list[list[str]], Values]:
    """The rows of words at the top, and the numbers (rows, columns) below them."""
    above: list[list[str]] = []
    numbers, width, filled = array("d"), 0, 0
    for line, cells in _rows(text):
        row = _parsed(cells)
        if not width:
            if len(above) < _MAX_HEADER_LINES and _is_above(cells, row is None, first=not above):
                above.append([" ".join(cell.lstrip("#%").split()) for cell in cells])
                continue
            width = len(cells)
        if row is None:
            word = next(cell for cell in cells if _parsed([cell]) is None)
            raise DysarthricError(f"line {line}: {word[:40]!r} is not a number")
        if len(row) != width:
            raise DysarthricError(f"line {line} has {len(row)} cells, but those above have {width}")
        numbers.extend(row)
        filled = len(numbers) if any(cells) else filled
        if len(numbers) > MAX_CELLS:
            raise DysarthricError(f"more than {MAX_CELLS:,} cells; split the track")
    if not filled:
        raise DysarthricError(f"{NO_FRAMES}; expected rows that hold only numbers")
    return above, np.array(numbers[:filled]).reshape(-1, width)


def _is_above(cells: list[str], has_words: bool, *, first: bool) -> bool:
    """Whether a row before any frame is a title, headings, units or empty."""
    counted = [str(at) for at in range(len(cells))]
    if first and len(cells) > 2 and cells in (counted, ["", *counted[:-1]]):  # From pandas.
        return True
    # A frame with one mistyped number must not pass for headings.
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    is_frame = numeric[0] or 2 * sum(numeric) > len(cells)
    return not is_frame if has_words else set(cells) <= {"", "-"}


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    # The end is sure to be numbers, in which a comma may be the decimal mark.
    end = "\n".join(text[-(2**16) :].rstrip().splitlines()[-1:])
    separator = next((mark for mark in ";\t|" if mark in end), ",")
    lines = io.StringIO(_SEPARATOR_LINE.sub("\n", text), newline=None)
    rows: Iterator[list[str]] = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    if separator == "," and re.search(r"\w +[-+\w]", end):
        rows = (line.lstrip("#%").split() for line in lines)
    return ((line, cells) for line, cells in enumerate(rows, 1) if cells and cells != [""])


def _parsed(cells: list[str]) -> list[float] | None:
    with suppress(ValueError):
        return list(map(float, cells))
    with suppress(ValueError):
        tidy = (cell.strip().lower().replace(",", ".").replace("\u2212", "-") for cell in cells)
        return [nan if cell in _MISSING else float(cell) for cell in tidy]
    return None
