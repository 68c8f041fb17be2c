"""NeMo's manifests: one JSON object a line."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from dysarthric.audio import SPEECH_RATE
from dysarthric.corpus import Corpus
from dysarthric.datasets import files, interchange, manifest

_HEAD_BYTES = 2**16


def load(path: str | PathLike[str]) -> Corpus:
    """Index a NeMo manifest, or all those under a folder. No audio is decoded.

    A line with an ``offset`` is the ``duration`` seconds of its file that start there, or the
    rest of the file. Keys besides ``audio_filepath`` and ``text`` are read as a manifest's
    columns are.

    Raises:
        FileError: A manifest is damaged, or no line is usable.
    """
    return interchange.load(path, _find, _read, "JSON Lines file with the key 'audio_filepath'")


def is_manifest_folder(folder: files.Folder) -> bool:
    """Whether this folder holds a NeMo manifest."""
    return bool(_find(folder))


def is_manifest(path: Path) -> bool:
    """Whether this is a JSON file whose first line has the key ``audio_filepath``."""
    if path.suffix.lower() not in (".json", ".jsonl") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return b'"audio_filepath"' in file.read(_HEAD_BYTES).lstrip().partition(b"\n")[0]
    except OSError:
        return False


def encode(clips: Sequence[interchange.Clip], folder: Path) -> dict[str, bytes]:
    """The manifest, by name."""
    lines = (
        {"audio_filepath": str(clip.path), "duration": clip.samples / SPEECH_RATE, **clip.labels}
        | clip.build_language_field("lang")
        for clip in clips
    )
    return {"manifest.jsonl": interchange.encode_lines(lines)}


def _find(folder: files.Folder) -> list[str]:
    return [name for name in folder.files if ".json" in name and is_manifest(folder.path / name)]


def _read(table: Path) -> manifest.Listing:
    for row, span in manifest.listing(table, needs_duration=False):
        for name in ("offset", "duration"):
            row.cells.pop(name, None)
        yield row, span
