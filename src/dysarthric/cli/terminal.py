"""Results go to standard output and all else to standard error, always as plain text."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from dysarthric.defaults import REPORT

if TYPE_CHECKING:
    from dysarthric.reports import Table
    from dysarthric.reports.result import Result

# A file's name must not be able to start a line or a column, or move the cursor.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}


def result(*fields: object) -> None:
    """One line of results, with tabs between its fields."""
    _write(sys.stdout, "\t".join(map(_escaped, fields)))


def result_json(document: Mapping[str, Any]) -> None:
    """One JSON object on one line. It is ASCII, and so the same in any locale."""
    _write(sys.stdout, json.dumps(document))


def notice(text: str) -> None:
    """Something to know that is not a result."""
    line, width = _escaped(text), _width(sys.stderr)
    _write(sys.stderr, textwrap.fill(line, width, subsequent_indent="  ") if width else line)


def error(problem: object) -> None:
    """One line that says what went wrong."""
    _write(sys.stderr, f"error: {_escaped(problem)}")


def tables(shown: Iterable["Table"]) -> None:
    """Fitted to a terminal's width. In a pipe, each row is one line."""
    _write(sys.stdout, "\n\n".join(table.layout(_width(sys.stdout)) for table in shown))


def show(
    outcome: "Result", folder: Path | None, *, as_json: bool = False, told: Collection[str] = ()
) -> None:
    """An outcome's notices but those ``told``, its figures, and where its report is if saved."""
    for text in outcome.notices:
        if text not in told:
            notice(text)
    if as_json:
        result_json(outcome.to_dict())
        return
    if outcome.notices:
        notice("")
    tables(outcome.tables())
    if folder is not None:
        result()
        result(f"Report: {folder / REPORT}")


def _escaped(value: object) -> str:
    return str(value).translate(_ESCAPES)


def _width(stream: TextIO | None) -> int | None:
    return shutil.get_terminal_size().columns if stream and stream.isatty() else None


def _write(stream: TextIO | None, line: str) -> None:
    if stream is None:  # The process was started with it closed.
        return
    if not hasattr(stream, "buffer"):  # A StringIO or a notebook's output takes only text.
        print(line, file=stream, flush=True)
        return
    try:
        # A file name that is not valid in the locale comes out as the bytes that it went in as.
        data = line.encode(stream.encoding, "surrogateescape")
    except UnicodeEncodeError:
        data = line.encode(stream.encoding, "backslashreplace")
    try:
        stream.flush()
        stream.buffer.write(data + b"\n")
        stream.buffer.flush()
    except OSError:
        # Otherwise Python meets the same error again as it exits, and prints it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout:
            raise
