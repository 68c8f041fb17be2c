"""Reading and writing CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from dysarthric.tables.rows import (
    HEADER_SEARCH_ROWS,
    MAX_BYTES,
    Row,
    Schema,
    TableError,
    check_size,
    label_rows,
)

_SEPARATORS = ",;\t|"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?\W*?[\r\n]', re.IGNORECASE)
_HEADER_SEARCH_CHARACTERS = 2**16

# A spreadsheet set to another separator starts a cell after a semicolon, a tab or a line break.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"
_FORMULA_AHEAD = rf"""(?=['" ]*[{_SIGNS}\t\r])"""
_NEEDS_GUARD = re.compile(_CELL_START + _FORMULA_AHEAD)
_GUARD = re.compile(_CELL_START + "'" + _FORMULA_AHEAD)
# In cells that are joined by commas, whatever might need a guard or quotes starts like this.
_SUSPECT_START = re.compile(rf""",['" {_SIGNS}]""")
# str.splitlines would also break at characters that can be part of a cell.
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


def format_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Write a table that opens in a spreadsheet, and that ``read_table`` reads back exactly.

    The result is UTF-8 with the mark that Excel needs. Text that a spreadsheet would run as a
    formula gets a leading apostrophe, which ``read_table`` removes.

    Args:
        columns: The header.
        rows: One value a column. Numbers stay numbers and ``None`` is an empty cell.
    """
    data = io.BytesIO()
    output = io.TextIOWrapper(data, "utf-8-sig", "backslashreplace", newline="")
    plain, verbatim = csv.writer(output), csv.writer(output, quoting=csv.QUOTE_ALL)
    for row in chain([columns], rows):
        cells = ["" if value is None else str(value) for value in row]
        if _is_ordinary(cells):
            plain.writerow(cells)
        else:
            cells = list(map(_guarded, row, cells))
            (verbatim if any(map(_is_fragile, cells)) else plain).writerow(cells)
    output.flush()
    return data.getvalue()


def read_delimited(text: str, schema: Schema) -> Iterator[Row]:
    """The rows under the first line that some separator splits into the required columns."""
    # The csv module's own limit is less than the transcript of a long recording.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    line_count = max(text.count("\n"), text.count("\r"))
    check_size(line_count, 0)
    separator, start, header = _find_header(text[:_HEADER_SEARCH_CHARACTERS], schema)
    check_size(line_count, max(text.count(separator), line_count * len(header)))
    names = schema.names(header, start + 1)
    records = _records(_LINE.findall(text), start, separator, len(header))
    next(records)
    return label_rows(header, names, _aligned(records, names, schema))


def _is_ordinary(cells: list[str]) -> bool:
    """Whether one look at a whole row shows that no cell needs a guard or is fragile."""
    line = f",{','.join(cells)},"
    return line.isprintable() and not (";" in line or " ," in line or _SUSPECT_START.search(line))


def _guarded(value: object, text: str) -> str:
    if isinstance(value, int | float):
        return text
    # Most text has one place at which a cell could start, and trying every place is slow.
    if text.isprintable() and ";" not in text and not _NEEDS_GUARD.match(text):
        return text
    return _NEEDS_GUARD.sub("'", text)


def _is_fragile(cell: str) -> bool:
    return cell != cell.strip() or "\n" in cell or "\r" in cell


def _find_header(head: str, schema: Schema) -> tuple[str, int, list[str]]:
    """The separator, the index of the header's line, and its headings."""
    stated = _EXCEL_SEPARATOR_LINE.match(head)
    lines = _LINE.findall(head)[:HEADER_SEARCH_ROWS]
    candidates = []
    for start in range(1 if stated else 0, len(lines)):
        splits = {
            separator: [cell.strip() for cell in next(_reader(lines[start:], separator))]
            for separator in (stated[1] if stated else _SEPARATORS)
        }
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if schema.is_header(cells):
                return separator, start, cells
            candidates.append(cells)
    raise schema.no_header(candidates)


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _records(
    lines: list[str], start: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record's line number and cells."""
    while start < len(lines):
        end = start + 1
        if '"' in lines[start]:
            end, cells = _quoted_record(lines, start, separator, width)
        else:
            cells = [cell.strip() for cell in lines[start].split(separator)]
        if "'" in "".join(lines[start:end]):
            cells = [_GUARD.sub("", cell) for cell in cells]
        yield start + 1, cells
        start = end


def _quoted_record(
    lines: list[str], start: int, separator: str, width: int
) -> tuple[int, list[str]]:
    """The index of the line after a record that holds quotation marks, and its cells."""
    end = start

    def swallows_rows(last: int) -> bool:
        # Two stray marks can enclose whole rows and still be valid CSV.
        return last > start and all(lines[i].count(separator) >= width - 1 for i in (start, last))

    def following_lines() -> Iterator[str]:
        nonlocal end
        # TSV goes on after a stray mark, so searching to the end for each would be quadratic.
        while end < len(lines) and not (separator == "\t" and swallows_rows(end)):
            end += 1
            yield lines[end - 1]

    try:
        cells = next(_reader(following_lines(), separator, strict=True))
    except csv.Error:
        pass
    else:
        fully_quoted = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        if "".join(lines[start:end]).rstrip("\r\n") == fully_quoted:
            return end, cells
        if not swallows_rows(end - 1):
            return end, [cell.strip() for cell in cells]

    # Prose holds no tabs, so many TSV writers never quote: the marks belong to the text.
    literal = [cell.strip() for cell in lines[start].split(separator)]
    if separator == "\t" and len(literal) == width:
        return start + 1, literal
    raise TableError(
        f"line {start + 1}: a quotation mark opens a cell but does not close at its end; "
        'put the whole cell in quotes and write each mark inside it as ""'
    )


def _aligned(
    records: Iterable[tuple[int, list[str]]], names: list[str], schema: Schema
) -> Iterator[tuple[int, list[str]]]:
    """Fit records to the header, refusing any whose text may be in the wrong column."""
    width, needed = len(names), len(schema.required)
    named = max((number for number, name in enumerate(names, 1) if name), default=0)
    # Only when nothing optional comes first is it certain that an omission moved nothing required.
    shortest = needed if set(names[:needed]) == set(schema.required) else named
    first_length = 0
    for line, cells in records:
        if not any(cells):
            continue
        first_length = first_length or len(cells)
        # Separators may trail every row. After only some, they mean that a cell was split.
        uneven = len(cells) != first_length and max(len(cells), first_length) > width
        if uneven or len(cells) < shortest or any(cells[width:]):
            expected = (
                f"the rows above have {first_length}" if uneven else f"the header has {width}"
            )
            raise TableError(
                f"line {line} has {len(cells)} cell{'s' * (len(cells) != 1)} but {expected}; give "
                "every row one cell a column, with quotes around text that holds the separator"
            )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
