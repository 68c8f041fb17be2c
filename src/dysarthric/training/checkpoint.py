"""A run's checkpoint: one safetensors file, with the run's record as JSON in its header."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dysarthric import storage
from dysarthric.errors import FileError
from dysarthric.training import processes

_KIND, _VERSION = "training checkpoint", 1
AFRESH = "choose another folder, or use --overwrite to start afresh"


class Checkpoint:
    """The hidden subfolder that holds it. Only the main process uses this."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._home = folder / ".checkpoint"
        self._path = self._home / "state.safetensors"
        # A folder, so that the library's own temporary files go with it after a kill.
        self._drafts = self._home / "draft"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system lifts the lock if this process is killed."""
        storage.claim(self.folder, [])
        lock = FileLock(self._home / "lock", mode=storage.FILE_MODE)
        with storage.file_errors(self.folder, "write here"):
            storage.make_directory(self._home)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise FileError(self.folder, "another run is training in this folder") from None
        try:
            shutil.rmtree(self._drafts, ignore_errors=True)
            yield
        finally:
            if not self._path.exists():
                shutil.rmtree(self._home, ignore_errors=True)
            lock.release()

    def record(self) -> dict[str, Any] | None:
        """The record that was saved, if there is a checkpoint."""
        if not self._path.exists():
            return None
        with self._opened() as file:
            text = (file.metadata() or {}).get("record", "{}")
        return storage.decode_json(text.encode(), self._path, _KIND, _VERSION)

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Fill the tensors in place, one at a time."""
        with self._opened() as file:
            for name, tensor in tensors.items():
                tensor.detach().copy_(file.get_tensor(name))

    def save(self, record: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        """Write straight from the tensors' memory, then replace the last checkpoint in one step."""
        text = storage.encode_json(storage.stamped(_KIND, _VERSION, record)).decode()
        dense = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
        draft = self._drafts / self._path.name
        try:
            with storage.file_errors(self._path, "write"):
                storage.make_directory(self._drafts)
                save_file(dense, draft, {"record": text})
                storage.restrict_permissions(draft)
                with draft.open("r+b") as stream:
                    os.fsync(stream.fileno())
                draft.replace(self._path)
        except SafetensorError as error:
            cause = str(error).rpartition("I/O error: ")[2].partition(" (os error")[0]
            raise FileError(self._path, f"cannot write: {cause.lower()}") from error
        finally:
            shutil.rmtree(self._drafts, ignore_errors=True)

    def remove(self) -> None:
        """Delete it. The subfolder goes when the lock is lifted."""
        with storage.file_errors(self._path, "remove"):
            self._path.unlink(missing_ok=True)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with storage.file_errors(self._path, "read"), safe_open(self._path, "pt") as file:
                yield file
        except SafetensorError as error:
            raise FileError(self._path, f"damaged checkpoint ({error}); {AFRESH}") from error


def discard(folder: Path) -> None:
    """Remove a folder's checkpoint, once the result is saved. Only the main process acts.

    Raises:
        FileError: A run is training there.
    """
    if processes.is_main_process() and folder.is_dir():
        checkpoint = Checkpoint(folder)
        with checkpoint.locked():
            checkpoint.remove()
