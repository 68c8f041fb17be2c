"""Opening a table or a text file, whatever saved it."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from dysarthric.errors import FileError
from dysarthric.tables.delimited import read_delimited
from dysarthric.tables.jsonlines import read_json_lines
from dysarthric.tables.rows import MAX_BYTES, Row, Schema, TableError

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# Looks past a first line, so that a heading above JSON is reported as what it is.
_JSON_START = re.compile(r'([^\n"]*\n)?[\s\[]*+\{\s*"')


def read_table(
    path: str | PathLike[str],
    required: Sequence[str],
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Row]:
    """Read a CSV, TSV, xlsx or JSON Lines file, told apart by content. Every cell is text.

    The header is the first row that names all the required columns, so titles above it are passed
    over, as are empty rows. Space around a cell is removed, unless its whole row is in quotes.

    Args:
        path: The file.
        required: Columns that must be there. Case, spaces and punctuation are ignored.
        aliases: Other headings for a column, used when none has the column's own name.

    Raises:
        FileError: The file is unreadable or past a limit, lacks a column, or has a row whose text
            may be in the wrong cell. Raised during iteration.
    """
    schema = Schema(required, aliases or {})
    data = _read_bytes(path)
    try:
        if data.startswith(_ZIP_SIGNATURE):
            from dysarthric.tables.workbook import read_workbook

            yield from read_workbook(data, schema)
        elif data.startswith(_OLD_OFFICE_SIGNATURE):
            raise TableError("an xls or password-protected workbook; save it as plain xlsx or CSV")
        else:
            text = _decode(data)
            if "\0\0" in text[:1000]:
                raise TableError("not a table; expected CSV, TSV, xlsx or JSON Lines")
            read = read_json_lines if _JSON_START.match(text) else read_delimited
            rows = read(text, schema)
            del data, text  # Or two more copies of the file would stay while its rows are used.
            yield from rows
    except TableError as error:
        raise FileError(path, str(error)) from error


def read_text(path: str | PathLike[str]) -> str:
    """Read a text file in the encoding that its mark names, or else UTF-8, or else Windows-1252.

    Raises:
        FileError: The file is unreadable or larger than ``MAX_BYTES``.
    """
    return _decode(_read_bytes(path))


def _read_bytes(path: str | PathLike[str]) -> bytes:
    file = Path(path)
    try:
        if file.stat().st_size <= MAX_BYTES:
            with file.open("rb") as stream:
                # A pipe states no size, so the limit also applies to what it delivers.
                data = stream.read(MAX_BYTES + 1)
            if len(data) <= MAX_BYTES:
                return data
    except OSError as error:
        raise FileError(path, (error.strerror or "unreadable").lower()) from error
    raise FileError(path, f"larger than {MAX_BYTES >> 20} MiB")


def _decode(data: bytes) -> str:
    with suppress(UnicodeDecodeError):  # Most files need no detector, which is slow to import.
        return data.decode("utf-8-sig")
    if data == codecs.BOM_UTF16_LE:
        return ""  # The decoder takes an empty result for a failure and logs a warning.
    # Unlike statistical detectors, this tries the encodings in order and never misjudges UTF-8.
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
