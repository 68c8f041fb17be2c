"""Finding utterances that are the same recording, reading as few files as possible."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from dysarthric import audio
from dysarthric.audio import riff
from dysarthric.audio.files import open_source
from dysarthric.audio.segments import WHOLE, AudioSegment, Span
from dysarthric.corpus import Utterance, original
from dysarthric.datasets import files
from dysarthric.errors import DysarthricError
from dysarthric.text import normalize

_PROBE_BYTES = 1024
_CACHE_SIZE = 2**16


class _FileVersion(NamedTuple):
    """A cache key, so that the folds of one corpus read its files once."""

    path: Path
    size: int
    mtime_ns: int
    ctime_ns: int


def get_audio_location(utterance: Utterance) -> tuple[Path, Span] | None:
    """Return the file and the segment that an utterance's audio comes from, before transforms."""
    stream = original(utterance).streams["audio"]
    if isinstance(stream, AudioSegment):
        return stream.path, stream.span
    return (stream.path, WHOLE) if isinstance(stream, audio.AudioFile) else None


def read_probe(path: str | Path) -> bytes:
    """Return a file's size and two excerpts, which tell recordings apart; empty if unreadable."""
    try:
        with FileIO(path) as file:
            size = file.seek(0, os.SEEK_END)
            probe = b"%d" % size
            for position in (size // 4, size // 2):
                file.seek(position)
                probe += file.read(_PROBE_BYTES)
            return probe
    except OSError:
        return b""


def find_duplicates(utterances: Sequence[Utterance]) -> list[list[int]]:
    """Return groups of indices whose audio is the same. An index may be in several groups.

    Files are the same if their bytes are. Files with the same text are also the same if they
    decode to the same samples, or if their paths differ only in the extension.
    """
    versions: dict[int, _FileVersion] = {}
    spans: dict[int, Span] = {}
    get_version = cache(_get_version)
    for index, location in enumerate(map(get_audio_location, utterances)):
        if location and (version := get_version(location[0])):
            versions[index], spans[index] = version, location[1]
    normalize_text = cache(normalize)

    def refine(groups: Iterable[Iterable[int]], key: Callable[[int], Hashable]) -> list[list[int]]:
        """Divide groups by ``key``, keeping those with several takes. ``None`` matches nothing."""
        subgroups: dict[tuple[int, Hashable], list[int]] = {}
        for number, group in enumerate(groups):
            for index in group:
                if (value := key(index)) is not None:
                    subgroups.setdefault((number, value), []).append(index)
        return [g for g in subgroups.values() if len({utterances[i].take for i in g}) > 1]

    same_bytes = refine([versions], lambda i: (versions[i].size, spans[i]))
    same_bytes = refine(same_bytes, lambda i: _hash_probe(versions[i]))
    same_bytes = refine(same_bytes, lambda i: _hash_bytes(versions[i]))
    whole_files = [index for index in versions if spans[index] == WHOLE]
    same_text = refine([whole_files], lambda i: normalize_text(utterances[i].text))
    same_stem = refine(
        same_text,
        lambda i: (os.path.splitext(versions[i].path)[0], utterances[i].speaker),  # noqa: PTH122
    )
    same_samples = refine(same_text, lambda i: _read_duration(versions[i]))
    same_samples = refine(same_samples, lambda i: _hash_samples(versions[i]))
    return [*same_bytes, *same_stem, *same_samples]


def _get_version(path: Path) -> _FileVersion | None:
    if not (status := files.status_of(path)) or not status.st_size:
        return None
    return _FileVersion(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(_CACHE_SIZE)
def _hash_probe(version: _FileVersion) -> bytes:
    return hashlib.sha256(read_probe(version.path)).digest()


@lru_cache(_CACHE_SIZE)
def _hash_bytes(version: _FileVersion) -> bytes | None:
    try:
        with version.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None


@lru_cache(_CACHE_SIZE)
def _read_duration(version: _FileVersion) -> float | None:
    """The duration in the header. Lossy files keep no samples, and are slow to open."""
    if version.path.suffix.lower() not in files.LOSSLESS_SUFFIXES:
        return None
    try:
        with FileIO(version.path) as file:  # Several times faster than opening a decoder.
            if seconds := riff.get_pcm_duration(file.read(riff.HEAD_BYTES), version.size):
                return seconds
        with ExitStack() as cleanup:
            return open_source(version.path, cleanup).seconds
    except (DysarthricError, OSError):
        return None


@lru_cache(_CACHE_SIZE)
def _hash_samples(version: _FileVersion) -> bytes | None:
    try:
        return hashlib.sha256(audio.read(version.path, rate=None).data.tobytes()).digest()
    except DysarthricError:
        return None
