"""Writing results so that nothing finished is lost and nothing half-written is accepted."""

import errno
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import TypeVar

from dysarthric.errors import FileError
from dysarthric.storage.paths import file_errors
from dysarthric.storage.privacy import make_directory, open_private

EXISTS = "already exists; choose another folder, or use --overwrite"

_INCOMPLETE = ".incomplete"
"""Lists a set of files from when all their drafts are whole until all are in place."""
_DEEPEST = 2
"""How many subfolders down a set's files may lie."""
_READ_ATTEMPTS, _PAUSE_SECONDS = 50, 0.02
_LONGEST_WAIT_SECONDS = 300.0
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)
"""What network file systems without locks answer."""

_Read = TypeVar("_Read")


def claim(folder: str | PathLike[str], names: Iterable[str], *, overwrite: bool = False) -> Path:
    """Make sure, before long work starts, that these files can be written. Creates the folder.

    The files of an interrupted ``write_files`` may be replaced, so that the same command resumes.

    Args:
        folder: Where the files will go.
        names: Paths relative to the folder. Nothing else in it is looked at.
        overwrite: Allow files of these names to exist.

    Raises:
        FileError: A file exists, or the folder cannot be written to.
    """
    folder = Path(folder)
    with file_errors(folder, "write here"):
        if folder.exists() and not folder.is_dir():
            raise FileError(folder, "this is a file, not a folder")
        pending = _pending(folder)
        # An earlier release's note lists nothing, and stands for the whole folder.
        replaceable, interrupted = overwrite or pending == [], set(pending or ())
        for path in (folder / name for name in names):
            if path.is_dir():
                raise FileError(path, "a folder is in the way of this file")
            if not replaceable and path not in interrupted and os.path.lexists(path):
                raise FileError(path, EXISTS)
        make_directory(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"\0")
    return folder


def write_files(
    folder: str | PathLike[str], files: Mapping[str, bytes], *, overwrite: bool = False
) -> None:
    """Write files that belong together. None is replaced until all are safely on the disk.

    If they are only partly in place when the process dies, ``read_json`` moves the rest.
    Writers to one folder take turns.

    Args:
        folder: Where they go. Its other files are left alone.
        files: Contents by relative path.
        overwrite: Replace files of these names.

    Raises:
        FileError: A file exists, or the disk is full or read-only.
    """
    folder = claim(folder, [])
    paths, note = {folder / name: data for name, data in files.items()}, folder / _INCOMPLETE
    with file_errors(folder, "write here"), _locked(note):
        claim(folder, files, overwrite=overwrite)
        _finish_writing(folder, holds_lock=True)
        try:
            for path, data in paths.items():
                _write_draft(path, data)
            _replace(note, json.dumps(list(files)).encode())
        except BaseException:
            if not _pending(folder):
                _discard_drafts(paths)
            raise
        _put_in_place(paths, note)


def write_atomic(path: Path, data: bytes) -> None:
    """Replace one file in a single step: readers see the old contents or the new."""
    with file_errors(path, "write"), _locked(path):
        _replace(path, data)


def remove_folder(folder: Path) -> None:
    """Delete a folder, if it exists, so that no part of it is ever left under its name."""
    doomed = folder.with_name(f".{folder.name}.removed")
    with file_errors(folder, "remove"):
        if doomed.exists():
            shutil.rmtree(doomed)
        if folder.is_dir():
            shutil.rmtree(folder.rename(doomed))


def read_together(record: Path, read: Callable[[], _Read]) -> _Read:
    """Call ``read`` until it has seen the files of one ``write_files`` alone.

    It takes no lock unless a write is half in place, so it works in a read-only folder.

    Args:
        record: A file that every write of this set replaces.
        read: Reads files in that file's folder, and changes nothing.

    Raises:
        FileError: As ``read`` does, or the folder never stays the same for long enough.
    """
    # A write that overlaps the reading either still has its note, or has replaced the record.
    problem = FileError(record.parent, "another run keeps replacing this; try again later")
    for _ in range(_READ_ATTEMPTS):
        before = _identity(record)
        try:
            _finish_writing(record.parent)
            found = read()
        except FileError as error:
            if _is_unchanged(record, before):
                raise
            problem = error
        else:
            if _is_unchanged(record, before):
                return found
        time.sleep(_PAUSE_SECONDS)
    raise problem


@contextmanager
def lock_directory(directory: Path, job_name: str) -> Iterator[None]:
    """Exclude other jobs of this name from a directory, which is created if it is missing.

    If the block leaves a new directory empty, it is removed again.

    Raises:
        FileError: Such a job is running there, or the directory cannot be written to.
    """
    created = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    try:
        with ExitStack() as stack:
            claim(directory, [])
            with file_errors(directory, "write here"):
                try:
                    stack.enter_context(_locked(directory / job_name, timeout=0))
                except FileError:
                    message = f"another {job_name} is running here; choose another directory"
                    raise FileError(directory, message) from None
            yield
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _locked(path: Path, timeout: float | None = None) -> Iterator[None]:
    """Wait for the sole right to write a file. The system lifts it if this process is killed."""
    from filelock import FileLock, Timeout

    file = path.with_name(f".{path.name.lstrip('.')}.lock")
    make_directory(path.parent)
    lock = FileLock(file, mode=0o666)  # One that another user's kill left must open too.
    try:
        lock.acquire(_LONGEST_WAIT_SECONDS if timeout is None else timeout, _PAUSE_SECONDS)
    except Timeout:
        raise FileError(file, "another run holds this lock; if none does, delete it") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield
    finally:
        # While it is held: filelock starts again if the file that it locked has gone.
        with suppress(OSError):
            file.unlink()
        lock.release()


def _identity(path: Path) -> tuple[int, int, int] | None:
    """What differs each time that a file is replaced; ``None`` if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _is_unchanged(record: Path, before: tuple[int, int, int] | None) -> bool:
    """Whether no ``write_files`` has touched a set since its record had this ``_identity``."""
    return not _unfinished(record.parent) and _identity(record) == before


def recover(folder: Path) -> None:
    """Finish any ``write_files`` that was cut short in a folder.

    Raises:
        FileError: Its note does not say which files were being written.
    """
    if _pending(folder) == []:
        raise FileError(folder, "writing was interrupted; run the same command again")
    _finish_writing(folder)


def _unfinished(folder: Path) -> list[Path]:
    """Those of a folder and its parents whose note lists a file within it."""
    folder = folder.absolute()
    return [
        home
        for home in (folder, *folder.parents[:_DEEPEST])
        if any(path.is_relative_to(folder) for path in _pending(home) or ())
    ]


def _finish_writing(folder: Path, *, holds_lock: bool = False) -> None:
    for home in _unfinished(folder):
        note = home / _INCOMPLETE
        lock = nullcontext() if holds_lock and home == folder.absolute() else _locked(note)
        with file_errors(home, "finish the writing that was interrupted here"), lock:
            # Only a note that outlasts its writer's lock was interrupted.
            if pending := _pending(home):
                _put_in_place(pending, note)


def _pending(folder: Path) -> list[Path] | None:
    """The files that a folder's note lists: none if it is unusable, ``None`` if there is none."""
    try:
        names = [Path(name) for name in json.loads((folder / _INCOMPLETE).read_bytes())]
    except FileNotFoundError:
        return None
    except (OSError, TypeError, ValueError, RecursionError):
        return [] if os.path.lexists(folder / _INCOMPLETE) else None
    is_inside = all(
        name.name and not name.anchor and ".." not in name.parts and "\0" not in str(name)
        for name in names
    )
    return [folder / name for name in names] if is_inside else []


def _put_in_place(paths: Iterable[Path], note: Path) -> None:
    for path in paths:
        with suppress(FileNotFoundError):  # It was moved before the interruption.
            _draft(path).replace(path)
    note.unlink(missing_ok=True)


def _draft(path: Path) -> Path:
    # A fixed name lets the next attempt clear up after a kill.
    return path.with_name(f".{path.name}.draft")


def _replace(path: Path, data: bytes) -> None:
    try:
        _write_draft(path, data)
        _draft(path).replace(path)
    finally:
        _discard_drafts([path])


def _write_draft(path: Path, data: bytes) -> None:
    with file_errors(path, "write"):
        make_directory(path.parent)
        _draft(path).unlink(missing_ok=True)
        with open(_draft(path), "xb", opener=open_private) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())


def _discard_drafts(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            _draft(path).unlink()
