"""Building a folder out of sight, so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dysarthric.errors import FileError
from dysarthric.storage import file_errors, make_directory, restrict_permissions

_LOCK = "lock"


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """An empty folder that takes the place of ``target`` if the block succeeds.

    Raises:
        FileError: Another run is building the same folder, or the disk is full or read-only.
    """
    _, new, old = _places(target)
    with _workshop(target):
        for leftover in (old, new):
            shutil.rmtree(leftover, ignore_errors=True)
        new.mkdir()
        yield new
        restrict_permissions(new)
        if target.exists():
            with suppress(OSError):  # FAT has no permissions to copy.
                shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)


def restore(target: Path) -> None:
    """Put back the folder that a killed run had moved aside, and clear up after that run."""
    if not target.name:
        return
    home, new, old = _places(target)
    with suppress(OSError, FileError):
        is_ours = set(home.iterdir()) <= {home / _LOCK, new, old}
        is_only_copy = _was_moved_aside(target) and target.exists() and any(target.iterdir())
        if is_ours and not is_only_copy:
            with _workshop(target):
                pass


def restore_around(path: Path) -> None:
    """Put back a folder that was moved aside, if the path names it or anything inside it."""
    with suppress(ValueError):  # The path holds a null character.
        real = Path(os.path.realpath(path))
        for target in (*real.parents, real):
            if target.name and _was_moved_aside(target):
                restore(target)


def restore_within(folders: Iterable[Path]) -> bool:
    """Put back their subfolders that were moved aside. Returns whether there were any."""
    homes = (home for folder in folders for home in folder.glob(".?*.draft"))
    targets = (home.parent / home.name[1:].removesuffix(".draft") for home in homes)
    moved = [target for target in targets if target.name and _was_moved_aside(target)]
    for target in moved:
        restore(target)
    return bool(moved)


@contextmanager
def _workshop(target: Path) -> Iterator[None]:
    """Hold the hidden folder beside the target, and remove it afterwards."""
    from filelock import FileLock, Timeout

    home, new, old = _places(target)
    lock = FileLock(home / _LOCK)
    with file_errors(target, "write here"):
        make_directory(home)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise FileError(target, "another run is writing this folder") from None
        try:
            _undo_swap(target)
            try:
                yield
            finally:
                _undo_swap(target)
                # The lock goes last, so that the next run cannot start building meanwhile.
                for leftover in (old, new, home):
                    shutil.rmtree(leftover, ignore_errors=True)
        finally:
            lock.release()


def _places(target: Path) -> tuple[Path, Path, Path]:
    # A fixed name lets the next attempt clear up after a kill.
    home = target.with_name(f".{target.name}.draft")
    return home, home / "new", home / "old"


def _was_moved_aside(target: Path) -> bool:
    _, new, old = _places(target)
    # Once the new one has moved out, the old one may be half deleted.
    return os.path.exists(old) and os.path.exists(new)  # noqa: PTH110


def _undo_swap(target: Path) -> None:
    if _was_moved_aside(target):
        with suppress(OSError):
            target.rmdir()  # Someone may have made an empty one since.
        if not target.exists():
            _places(target)[2].rename(target)
