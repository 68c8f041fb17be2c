"""Users' paths, and errors that name them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from dysarthric.errors import FileError


def expand_home(path: str | PathLike[str]) -> Path:
    """The path with ``~`` expanded. Unlike ``Path.expanduser``, it accepts a name like ``~old``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def file_errors(path: str | PathLike[str], action: str) -> Iterator[None]:
    """Turn the system's refusal, such as a full disk, into a one-line ``FileError``."""
    try:
        yield
    except OSError as error:
        raise FileError(path, f"cannot {action}: {(error.strerror or 'failed').lower()}") from error


@contextmanager
def damage_errors(path: str | PathLike[str], kind: str) -> Iterator[None]:
    """Blame a stored file for whatever goes wrong as its values are put to use."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    # Each library that meets a value of the wrong type or size raises errors of its own.
    except Exception as error:
        raise FileError(path, f"damaged {kind}: {type(error).__name__} {error}"[:200]) from error
