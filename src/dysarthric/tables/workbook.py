"""Reading xlsx workbooks."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from dysarthric.tables.number_formats import format_cell
from dysarthric.tables.rows import (
    HEADER_SEARCH_ROWS,
    MAX_BYTES,
    Row,
    Schema,
    TableError,
    check_size,
    label_rows,
)

# Like the required columns, these are read as displayed. Others keep their values, unrounded.
_TEXT_COLUMNS = ("reference", "text")


def read_workbook(data: bytes, schema: Schema) -> Iterator[Row]:
    """The rows of the one visible sheet that has the required columns."""
    candidates = []
    tables = {}
    for sheet in _visible_sheets(data):
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        grid = [[v.strip() if isinstance(v, str) else _shown(v) for v in row] for row in values]
        _fill_merged_cells(grid, sheet)
        records = enumerate(grid, 1)
        for line, cells in islice(records, HEADER_SEARCH_ROWS):
            if schema.is_header(cells):
                names = schema.names(cells, line)
                columns = [
                    i for i, n in enumerate(names) if n in (*schema.required, *_TEXT_COLUMNS)
                ]
                positions = [
                    (row, column)
                    for row in range(line, len(values))
                    for column in columns
                    if not isinstance(values[row][column], str | bool | CellError)
                ]
                if positions:
                    _apply_number_formats(data, sheet.name, positions, values, grid)
                    _fill_merged_cells(grid, sheet)
                tables[sheet.name] = label_rows(cells, names, records)
                break
            candidates.append(cells)
    if not tables:
        raise schema.no_header(candidates)
    if len(tables) > 1:
        first, second, *_ = tables
        raise TableError(
            f"the sheets {first!r} and {second!r} both hold such a table; merge them or hide one"
        )
    return tables.popitem()[1]


def _visible_sheets(data: bytes) -> Iterator[CalamineSheet]:
    try:
        _check_archive(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        cells = 0
        for entry in workbook.sheets_metadata:
            if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=True)
                if sheet.end:
                    rows, columns = sheet.end[0] + 1, sheet.end[1] + 1
                    cells += rows * columns
                    check_size(rows, cells)
                    yield sheet
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise TableError(f"not a readable xlsx workbook ({error})") from error


def _check_archive(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise TableError("an archive, but not an xlsx workbook; save the table as xlsx or CSV")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise TableError(f"larger than {MAX_BYTES >> 20} MiB once unpacked; save it as CSV")
        # This stops at each member's declared size, so one that understates it fails its checksum.
        if damaged := archive.testzip():
            raise TableError(f"the workbook is damaged at {damaged!r}")


def _apply_number_formats(
    data: bytes,
    sheet_name: str,
    positions: Sequence[tuple[int, int]],
    values: Sequence[Sequence[object]],
    grid: list[list[str]],
) -> None:
    """Set each (row, column) of ``grid`` to the displayed text of its value."""
    # Calamine is much faster, but does not expose number formats.
    from openpyxl import load_workbook
    from openpyxl.utils import get_column_letter

    max_row, max_column = positions[-1][0] + 1, max(column for _, column in positions) + 1
    try:
        with warnings.catch_warnings(action="ignore"):  # About features that are not read.
            sheet = load_workbook(io.BytesIO(data), read_only=True, data_only=True)[sheet_name]
            rows = sheet.iter_rows(1, max_row, 1, max_column)
            formats = [[cell.number_format for cell in row] for row in rows]
        selected = [formats[row][column] or "General" for row, column in positions]
    except Exception as error:  # openpyxl has no error class of its own for malformed parts.
        raise TableError(f"cannot read the number formats of {sheet_name!r} ({error})") from error
    for (row, column), number_format in zip(positions, selected, strict=True):
        if (text := format_cell(values[row][column], number_format)) is None:
            raise TableError(
                f"cell {get_column_letter(column + 1)}{row + 1} is not text but the value "
                f"{grid[row][column]} with the format {number_format!r}; "
                "format the column as Text and type it again"
            )
        grid[row][column] = text


def _fill_merged_cells(grid: list[list[str]], sheet: CalamineSheet) -> None:
    # A label merged down a column is shown beside each of its rows, but stored in the first only.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        if column < len(grid[0]):
            for row in grid[top + 1 : bottom + 1]:
                row[column] = grid[top][column]


def _shown(value: object) -> str:
    """A number, truth value, date or error, without its number format."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return value.value if isinstance(value, CellError) else str(value)
