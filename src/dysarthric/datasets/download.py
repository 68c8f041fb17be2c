"""Getting a corpus from its publisher."""

from collections.abc import Callable, Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from types import MappingProxyType

from dysarthric import storage
from dysarthric.datasets.torgo import TERMS
from dysarthric.datasets.torgo import load as _load_torgo
from dysarthric.errors import DysarthricError, FileError

TORGO_URL = "https://www.cs.toronto.edu/~complingweb/data/TORGO"

TORGO_PARTS = MappingProxyType({"F": 1.1, "FC": 2.5, "M": 2.5, "MC": 3.4})
"""Each archive's size in GB: female and male speakers with dysarthria, and their controls."""

TORGO_TERMS = (
    f"{TERMS} A publication that uses it must cite its makers, for example 'The TORGO database of "
    "acoustic and articulatory speech from speakers with dysarthria', Language Resources and "
    f"Evaluation 46(4). The publisher's own wording is at {TORGO_URL}/torgo.html"
)

_RECORD = ".download.json"


def torgo(
    out: str | PathLike[str],
    *,
    accept_terms: bool = False,
    parts: Iterable[str] = tuple(TORGO_PARTS),
    url: str = TORGO_URL,
    progress: Callable[[str, int, int], None] | None = None,
) -> Path:
    """Download and unpack TORGO. A second call resumes, and leaves finished parts alone.

    Args:
        out: Gets a folder for each part, which appears only once it is whole.
        accept_terms: Whether you accept ``TORGO_TERMS``.
        parts: Keys of ``TORGO_PARTS``.
        url: The address of the folder that holds the archives.
        progress: Called with the step, such as ``"Unpacking F"``, and its bytes done and in all.

    Returns:
        The folder, for ``load_corpus``.

    Raises:
        DysarthricError: The terms are not accepted, or the server, an archive or the disk fails.
    """
    import tarfile

    from dysarthric.datasets import fetching, staging

    chosen = list(dict.fromkeys(p.upper() for p in ([parts] if isinstance(parts, str) else parts)))
    if not chosen or not set(chosen) <= set(TORGO_PARTS):
        raise DysarthricError(f"choose parts from {', '.join(TORGO_PARTS)}, not {chosen}")
    if not url.startswith(("http://", "https://")):
        raise DysarthricError(f"the address must start with https:// or http://, not {url!r}")
    if not accept_terms:
        raise DysarthricError(f"accept the terms first (--accept-terms): {TORGO_TERMS}")
    if not hasattr(tarfile, "data_filter"):
        raise DysarthricError("unpacking safely needs Python 3.11.4 or later")
    folder = storage.expand_home(out)
    if folder.exists() and not folder.is_dir():
        raise FileError(folder, "this is a file, not a folder")
    for part, is_finished in {part: _is_finished(folder / part) for part in chosen}.items():
        place, archive = folder / part, folder / f"{part}.tar.bz2.part"
        if is_finished:
            staging.restore(place)
        else:
            _get(f"{url.rstrip('/')}/{part}.tar.bz2", archive, place, progress or (lambda *_: None))
        # An earlier run may have been killed just before this.
        if archive.exists():
            with storage.file_errors(archive, "remove"):
                fetching.discard(archive)
    return folder


def _is_finished(part: Path) -> bool:
    if (part / _RECORD).is_file():
        return True
    if part.exists() or part.is_symlink():
        raise FileError(part, "exists, but is not a finished download; move it away")
    return False


def _get(url: str, archive: Path, part: Path, progress: Callable[[str, int, int], None]) -> None:
    from dysarthric.datasets import fetching, staging, unpacking

    with staging.staged_folder(part) as draft:
        fetching.fetch(
            url, archive, unpacking.SIGNATURE, partial(progress, f"Fetching {part.name}")
        )
        try:
            left_out = unpacking.unpack(archive, draft, partial(progress, f"Unpacking {part.name}"))
            _load_torgo(draft)
        except FileError as error:
            fetching.discard(archive)
            raise FileError(url, f"{error.cause}; the download was discarded") from error
        record = storage.stamped("download", 1, {"terms": TORGO_TERMS, "left_out": left_out})
        (draft / _RECORD).write_bytes(storage.encode_json(record))
