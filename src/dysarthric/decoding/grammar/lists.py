"""A word list's file: plain text, or one column of a spreadsheet."""

import csv
import re
from itertools import islice
from os import PathLike
from pathlib import Path

from dysarthric.errors import FileError
from dysarthric.tables import MAX_ROWS, read_table, read_text
from dysarthric.text import normalize

_HEADINGS = ("word", "words", "phrase", "phrases", "command", "commands", "text", "vocabulary")
_HEADING_ROWS = 5
_LINE_BREAK = re.compile(r"\r\n|[\r\n\u2028\u2029\x85]")
_ONE_A_LINE = "write one word or phrase a line"


def read_lines(path: str | PathLike[str]) -> list[str]:
    """Each line's entry, with an empty one for a heading so that the numbering holds.

    Raises:
        FileError: The file is unreadable, or has several entries on a line.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls"):
        return _headed_column(path)
    text = plain_text(path, f"save it as .txt or .csv, and {_ONE_A_LINE}")
    lines = _LINE_BREAK.split(text, maxsplit=MAX_ROWS)
    if len(lines) > MAX_ROWS:
        raise FileError(path, f"more than {MAX_ROWS:,} lines")
    if suffix in (".csv", ".tsv"):
        return _column(path, lines, "\t" if suffix == ".tsv" else ",;\t")
    filled = [(number, line) for number, line in enumerate(lines, 1) if normalize(line[:1000])]
    for number, line in filled:
        columns = sum(bool(normalize(cell)) for cell in line.split("\t")) if "\t" in line else 1
        in_a_row = len(filled) == 1 and re.search(r"[,;].*\w", line[:1000])
        if (columns > 1 or in_a_row) and not re.search(r"[#<|\[(]|^\s*\d+[.)]\t", line):
            raise FileError(path, f"line {number} seems to hold several entries; {_ONE_A_LINE}")
    return lines


def plain_text(path: str | PathLike[str], advice: str) -> str:
    """A file's text. A word processor's file is refused with the advice."""
    text = read_text(path)
    if "\0" in text or text.startswith(("{\\rtf", "%PDF")):
        raise FileError(path, f"not plain text; {advice}")
    return text


def _headed_column(path: str | PathLike[str]) -> list[str]:
    cells = {row.line: row.cells["word"] for row in read_table(path, ["word"], {"word": _HEADINGS})}
    return [cells.get(line, "") for line in range(1, max(cells, default=0) + 1)]


def _column(path: str | PathLike[str], lines: list[str], separators: str) -> list[str]:
    """The one filled cell of each row, or else the column under a heading."""
    rows = [_filled_cells(line, separators) for line in lines]
    top = list(islice((at for at, cells in enumerate(rows) if cells), _HEADING_ROWS))
    heading = next((at for at in top if any(normalize(c) in _HEADINGS for c in rows[at])), None)
    if heading is not None and len(rows[heading]) > 1:
        return _headed_column(path)
    if heading is not None and heading != top[0]:
        raise FileError(
            path,
            f"line {heading + 1} may be a heading; delete the rows above it or, "
            "if it is an entry, add a first row that says Word",
        )
    for at, cells in enumerate(rows):
        if lines[at].startswith('"') and lines[at].count('"') % 2:
            raise FileError(path, f"line {at + 1} has a line break within a cell; {_ONE_A_LINE}")
        if len(cells) > 1:
            raise FileError(
                path, f"line {at + 1} has {len(cells)} cells; keep only the column of words"
            )
    return ["" if at == heading else "".join(cells) for at, cells in enumerate(rows)]


def _filled_cells(line: str, separators: str) -> list[str]:
    if line.strip('"').lower().startswith("sep="):
        return []
    unquoted = re.sub(r'"[^"]*"', "", line)
    separator = next((each for each in separators if each in unquoted), separators[0])
    csv.field_size_limit(max(csv.field_size_limit(), len(line)))
    cells = next(csv.reader([line], delimiter=separator))
    return [cell.strip() for cell in cells if cell.strip()]
