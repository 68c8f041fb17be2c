"""What the readers and writers of other toolkits' formats share."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dysarthric import storage
from dysarthric.corpus import Corpus, Skipped
from dysarthric.datasets import files, locales, manifest
from dysarthric.errors import FileError

RECORD = ".export.json"
"""Holds an export's name and terms, for which the formats have no place, and lists its files."""

RECORD_FORMAT = ("export", 1)
_RECIPE_DEPTH = 3


class Clip(NamedTuple):
    """An utterance to be listed: a whole file of 16 kHz mono audio, and its labels."""

    path: Path
    samples: int
    labels: Mapping[str, str]

    def build_language_field(self, name: str) -> dict[str, str]:
        """Return the language's tag under a toolkit's ``name`` for it, if the labels state one."""
        tag = locales.get_stated_language(self.labels)
        return {name: tag} if tag and not self.labels.get(name) else {}


def load(
    path: str | PathLike[str],
    find: Callable[[files.Folder], list[str]],
    read: Callable[[Path], manifest.Listing],
    expected: str,
) -> Corpus:
    """The corpus of one file that lists recordings, or of all those under a folder.

    Args:
        path: The file or folder.
        find: Names a folder's listing files.
        read: Gives the rows of one. Among several, each row is labelled with its ``part``.
        expected: What to say is missing if there are none.
    """
    source = Path(os.path.abspath(storage.expand_home(path)))  # noqa: PTH100
    skipped: list[Skipped] = []
    if source.is_dir():
        tables = [each.path / name for each in files.walk(source, skipped) for name in find(each)]
    else:
        tables = [source]
    if not tables:
        raise FileError(path, f"no {expected} in it")
    share_a_folder = len({table.parent for table in tables}) < len(tables)

    def read_labelled_rows(table: Path) -> manifest.Listing:
        location = table if share_a_folder else table.parent
        part = location.relative_to(source).as_posix() if len(tables) > 1 else ""
        for row, span in read(table):
            if part:
                row.cells.setdefault("part", part)
            locales.label_unrecognized_language(row.cells)
            yield row, span

    entries = manifest.usable_entries(tables, read_labelled_rows, skipped, _recipe_folders)
    name = source.name if source.is_dir() else source.name.partition(".")[0]
    corpus = manifest.assemble(entries, skipped, source, name)
    records = [record for table in tables if (record := read_record(table.parent))]
    terms = dict.fromkeys([corpus.terms, *(str(record.get("terms", "")) for record in records)])
    if len(records) == len(tables) == 1:
        name = str(records[0].get("name") or name)
    return replace(corpus, name=name, terms=" ".join(filter(None, terms)))


def read_record(folder: Path) -> dict[str, Any]:
    """What ``export`` noted about a folder; empty if it did not write it."""
    path = folder / RECORD
    return storage.read_json(path, *RECORD_FORMAT) if path.is_file() else {}


def as_cells(labels: Mapping[str, object]) -> dict[str, str]:
    """JSON values as a table's cells."""
    return {
        name.lower(): value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in labels.items()
        if value is not None
    }


def encode_lines(documents: Iterable[Mapping[str, object]]) -> bytes:
    """JSON Lines. They are ASCII, since some toolkits read them in the locale's encoding."""
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def _recipe_folders(table: Path) -> list[Path]:
    # A recipe writes paths relative to where it ran, which is usually above its data.
    return [*table.parents[: _RECIPE_DEPTH + 1], Path()]
