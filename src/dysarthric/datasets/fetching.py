"""Fetching one large file over HTTP, going on from where an earlier attempt stopped."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from dysarthric import storage
from dysarthric.errors import FileError

MAX_BYTES = 8 * 10**9
"""The size of the largest file."""

_FORMAT = ("partial download", 1)
_TIMEOUT_SECONDS = 60
_PAUSES = (0, 2, 5, 15)  # Seconds between attempts that get no further.
_CHUNK = 2**20


class _InterruptedError(Exception):
    """A failure that another attempt may not meet."""


def fetch(url: str, path: Path, signature: bytes, progress: Callable[[int, int], None]) -> None:
    """Make ``path`` the whole of the file at ``url``. What arrives is kept if this fails.

    Args:
        url: An HTTP or HTTPS address.
        path: The file, with a hidden note of its version beside it until ``discard``.
        signature: How the file must start, which an error page does not.
        progress: Called with the bytes done and their total, which is 0 if unknown.

    Raises:
        FileError: The server refuses or keeps failing, or sends something else or too much.
    """
    pauses, furthest = iter(_PAUSES), _size(path)
    while True:
        try:
            with storage.file_errors(path, "write"):
                return _attempt(url, path, signature, progress)
        except _InterruptedError as error:
            if _size(path) > furthest:
                pauses, furthest = iter(_PAUSES), _size(path)
            if (pause := next(pauses, None)) is None:
                raise FileError(url, f"{error}; run the same command again to resume") from error
            time.sleep(pause)


def discard(path: Path) -> None:
    """Delete a fetched file and its note."""
    for each in (_note(path), path):
        each.unlink(missing_ok=True)


def _attempt(url: str, path: Path, signature: bytes, progress: Callable[[int, int], None]) -> None:
    known = _read_note(path, url)
    done, total, version = _size(path), known.get("size", 0), known.get("version")
    if 0 < done == total:
        return
    # Without a version to compare, the rest might belong to another file.
    headers = {"Range": f"bytes={done}-", "If-Range": version} if done and version else {}
    with _network(url, path):
        response = urlopen(Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)
    with response:
        if url.startswith("https:") and not response.url.startswith("https:"):
            raise FileError(url, f"redirected to an unencrypted address, {response.url}")
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            sent = response.headers.get("Content-Range", "")
            fits = sent.startswith(f"bytes {done}-") and sent.endswith(f"/{total}")
            if not (headers and fits and _version(response) in (version, None)):
                discard(path)
                raise _InterruptedError("the server sent the wrong part of the file")
            chunk = b""
        else:
            total = getattr(response, "length", None) or 0
            with _network(url, path):
                chunk = response.read(len(signature))
            if not signature.startswith(chunk):
                raise FileError(url, "the server sent something else, such as an error page")
            discard(path)
            done, version = 0, _version(response)
            _write_note(path, url, version if total else None, total)
        _check_room(url, path, total, done)
        with open(path, "ab", opener=storage.open_private) as file:
            while True:
                done += file.write(chunk)
                _check_room(url, path, done, done)
                progress(done, total)
                with _network(url, path):
                    if not (chunk := response.read1(_CHUNK)):
                        break
    if done < max(total, len(signature)):
        raise _InterruptedError("the connection was cut")
    _write_note(path, url, version, done)


@contextmanager
def _network(url: str, path: Path) -> Iterator[None]:
    """Tell the network's failures from the disk's, which are ``OSError`` too."""
    try:
        yield
    except HTTPError as error:
        error.close()
        answer = f"the server answered {error.code} {error.reason}"
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            discard(path)
        elif error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise FileError(url, answer) from error
        raise _InterruptedError(answer) from error
    except ValueError as error:
        raise FileError(url, f"not a usable address or answer ({error})") from error
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise _InterruptedError(f"the connection failed ({cause})") from error


def _version(response: HTTPResponse) -> str | None:
    tag = response.headers.get("ETag", "")
    # If-Range does not allow a weak tag.
    return tag if tag.startswith('"') else response.headers.get("Last-Modified")


def _check_room(url: str, path: Path, total: int, done: int) -> None:
    if total > MAX_BYTES:
        raise FileError(url, f"larger than the limit of {MAX_BYTES // 10**9} GB")
    if total > done and total - done > shutil.disk_usage(path.parent).free:
        raise FileError(path, f"the disk lacks room for {(total - done) / 10**9:.1f} GB more")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.json")


def _read_note(path: Path, url: str) -> dict[str, Any]:
    note = storage.read_json(_note(path), *_FORMAT) if _note(path).exists() else {}
    return note if note.get("url") == url else {}


def _write_note(path: Path, url: str, version: str | None, size: int) -> None:
    note = storage.stamped(*_FORMAT, {"url": url, "version": version, "size": size})
    storage.write_atomic(_note(path), storage.encode_json(note))
