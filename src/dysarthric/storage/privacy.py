"""Outputs are health data: only their owner can read them, and they omit unneeded paths."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dysarthric.storage.paths import expand_home

FILE_MODE, DIRECTORY_MODE = 0o600, 0o700


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    """An ``opener`` for ``open`` that creates the file with owner-only permissions."""
    return os.open(path, flags, FILE_MODE)


def make_directory(path: Path) -> None:
    """Create a directory and any missing parents, owner-only. Existing ones keep their mode."""
    try:
        path.mkdir(DIRECTORY_MODE, exist_ok=True)
    except FileNotFoundError:
        if path.parent == path:
            raise
        make_directory(path.parent)
        path.mkdir(DIRECTORY_MODE, exist_ok=True)


def restrict_permissions(path: Path) -> None:
    """Make a file or a tree owner-only, after other code wrote it inside a private directory."""
    for entry in (path, *path.rglob("*")):
        # FAT and some network file systems have no permissions to change.
        with suppress(OSError):
            if not entry.is_symlink():
                entry.chmod(DIRECTORY_MODE if entry.is_dir() else FILE_MODE)


def redact_corpus(credit: Mapping[str, str]) -> dict[str, str]:
    """Return a corpus's ``name`` and ``terms``, with an empty name if it has no terms.

    A corpus without terms is named after its manifest or directory, often after the speaker.
    """
    return {**credit, "name": credit.get("name", "") if credit.get("terms") else ""}


def redact_model(model: str) -> str:
    """Return a hub name unchanged, and an empty string for an absolute path."""
    return "" if Path(model).is_absolute() else model


def encode_model_reference(model: str, directory: Path) -> str:
    """Return a hub name unchanged, and an absolute path as relative to ``directory``.

    A path that would lead into the home directory, which is named after its user, starts at ``~``.
    """
    if not Path(model).is_absolute():
        return model
    home = expand_home("~").resolve()
    if Path(model).is_relative_to(home) and not directory.resolve().is_relative_to(home):
        return f"~/{Path(model).relative_to(home).as_posix()}"
    try:
        relative = Path(os.path.relpath(model, directory.resolve())).as_posix()
    except ValueError:  # Windows has no relative path to another drive.
        return model
    return relative if relative.startswith("../") else f"./{relative}"


def decode_model_reference(stored: str, directory: Path) -> str:
    """The inverse of ``encode_model_reference``. A stored absolute path is returned unchanged."""
    if stored.startswith("~/"):
        return str(expand_home(stored))
    is_relative = stored.startswith(("./", "../"))
    return os.path.normpath(directory.resolve() / stored) if is_relative else stored
