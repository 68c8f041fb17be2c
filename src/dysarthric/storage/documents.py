"""JSON records that carry the name and version of their format."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dysarthric.errors import FileError
from dysarthric.storage.paths import damage_errors, expand_home, file_errors
from dysarthric.storage.writing import read_together, recover


def stamped(kind: str, version: int, content: Mapping[str, Any]) -> dict[str, Any]:
    """The content, headed by the name and version of its format."""
    return {"format": f"dysarthric {kind}", "format_version": version, **content}


def encode_json(document: Mapping[str, Any]) -> bytes:
    """Strict, indented JSON: NaN and infinity raise ``ValueError``."""
    text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    # A file name that is not valid UTF-8 holds surrogates; this writes them as JSON escapes.
    return text.encode(errors="backslashreplace")


def decode_json(data: bytes, path: Path, kind: str, version: int) -> dict[str, Any]:
    """Parse a ``stamped`` document that came from ``path``.

    Raises:
        FileError: It is damaged, of another kind, or newer than ``version``.
    """
    try:
        document = json.loads(data, parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError) as error:
        raise FileError(path, f"not valid JSON ({error})") from error
    header = document if isinstance(document, dict) else {}
    found = header.get("format_version")
    if header.get("format") != stamped(kind, version, {})["format"] or type(found) is not int:
        raise FileError(path, f"not a dysarthric {kind} file")
    if found > version:
        raise FileError(
            path,
            f"format version {found} is newer than this release's {version}; upgrade dysarthric",
        )
    return header


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read a ``stamped`` document, and first finish any ``write_files`` that was cut short there.

    If other files belong with it, read them all inside ``read_together``.

    Raises:
        FileError: It is unreadable, or ``decode_json`` refuses it.
    """
    with file_errors(path, "read"):
        recover(path.parent)
        return decode_json(path.read_bytes(), path, kind, version)


class Bundle(NamedTuple):
    """The format of a folder that holds a ``stamped`` record and one file of arrays.

    Attributes:
        kind: What it is, in the record and in messages.
        version: The newest that this release reads, and the one that it writes.
        record: The JSON file's name.
        arrays: The safetensors file's name.
    """

    kind: str
    version: int
    record: str
    arrays: str

    def files(self, content: Mapping[str, Any], arrays: bytes) -> dict[str, bytes]:
        """Both files, for ``write_files``."""
        record = encode_json(stamped(self.kind, self.version, content))
        return {self.record: record, self.arrays: arrays}

    @contextmanager
    def opened(self, folder: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], bytes]]:
        """The record and the encoded arrays. What fails in the block is blamed on them."""
        home = expand_home(folder)

        def read() -> tuple[dict[str, Any], bytes]:
            stored = read_json(home / self.record, self.kind, self.version)
            with file_errors(home / self.arrays, "read"):
                return stored, (home / self.arrays).read_bytes()

        both = read_together(home / self.record, read)
        with damage_errors(folder, self.kind):
            yield both


def finite(written: str) -> float:
    """A number from its text. NaN and infinity raise ``ValueError``."""
    if not math.isfinite(number := float(written)):
        raise ValueError(f"{written[:20]} is not a finite number")
    return number
