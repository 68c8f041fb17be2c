"""Hugging Face's audiofolder: recordings beside a table of metadata."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from dysarthric.corpus import Corpus
from dysarthric.datasets import files, interchange, manifest
from dysarthric.errors import FileError
from dysarthric.tables import read_table

_TABLES = ("metadata.csv", "metadata.jsonl")


def load(path: str | PathLike[str]) -> Corpus:
    """Index an audiofolder, with all its splits. No audio is decoded.

    Each ``metadata.csv`` or ``metadata.jsonl`` is read as a manifest. Where there are several,
    ``extra["part"]`` is the folder of each, such as ``train``.

    Raises:
        FileError: A table is unreadable or has no texts, or no row is usable.
    """
    return interchange.load(path, _find, manifest.listing, " or ".join(_TABLES))


def is_metadata_folder(folder: files.Folder) -> bool:
    """Whether this folder holds metadata with the column ``file_name`` and one of texts."""
    texts = {"text": manifest.ALIASES["text"]}
    try:
        return any(
            any(read_table(folder.path / n, ("file_name", "text"), texts)) for n in _find(folder)
        )
    except FileError:
        return False


def encode(clips: Sequence[interchange.Clip], folder: Path) -> dict[str, bytes]:
    """The metadata of clips that lie in ``folder``, by name."""
    # Not CSV, in which the datasets library would read the speaker 007 as 7 and "NA" as missing.
    lines = ({"file_name": c.path.relative_to(folder).as_posix(), **c.labels} for c in clips)
    return {"metadata.jsonl": interchange.encode_lines(lines)}


def _find(folder: files.Folder) -> list[str]:
    return [name for name in _TABLES if name in folder.files]
