"""Default ids and takes, which stay the same when a corpus is moved or copied."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from dysarthric.audio.segments import WHOLE, Span
from dysarthric.datasets.duplicates import read_probe

_MICROPHONE = re.compile(r"(head|array)Mic", re.IGNORECASE)
_DIGEST_BYTES = 6


class DefaultIdentifiers:
    """Names the files of one corpus by their stem and a digest of their content.

    Paths relative to a manifest would not do: they repeat between corpora, and differ between two
    manifests that list one file. A file is read only when its name is requested.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = list(paths)
        self._names: dict[str, str] = {}

    def build_id(self, path: Path, span: Span) -> str:
        """Return the id of a file, or of a segment and a channel of it."""
        channel = "" if span.channel is None else f"-{span.channel}"
        return self._get_name(str(path)) + _format_span(span) + channel

    def build_take(self, path: Path, span: Span) -> str:
        """Return the take. Paths that differ only in TORGO's microphone names share one."""
        location = str(path)
        if not _MICROPHONE.search(location):
            return self._get_name(location) + _format_span(span)
        take_path = remove_microphone(path)
        name = self._get_name(self._preferred_microphones[take_path])
        return _MICROPHONE.sub("Mic", name) + _format_span(span)

    def _get_name(self, path: str) -> str:
        if path not in self._names:
            stem = _get_stem(path)
            by_probe: dict[bytes, list[str]] = {}
            for namesake in self._paths_by_stem[stem]:
                digest = hashlib.sha256(read_probe(namesake)).digest()
                by_probe.setdefault(digest, []).append(namesake)
            for digest, copies in by_probe.items():
                # Copies of one name are told apart by where they lie relative to each other.
                prefix = _get_common_directory(copies) if len(copies) > 1 else copies[0]
                for copy in copies:
                    relative = copy[len(prefix) :].replace(os.sep, "/")
                    self._names[copy] = _format_name(copy, digest + os.fsencode(relative))
        return self._names[path]

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for path in set(map(str, self._paths)):
            groups.setdefault(_get_stem(path), []).append(path)
        return groups

    @cached_property
    def _preferred_microphones(self) -> dict[str, str]:
        # The head microphone sorts last, and so is kept.
        return {remove_microphone(path): str(path) for path in sorted(self._paths)}


def get_path_take(take: str, path: Path, span: Span) -> str:
    """Return the take that earlier releases derived from the absolute path of a microphone's file.

    It is empty unless ``take`` is a default one and ``path`` names one of TORGO's microphones.
    """
    take_path, count = _MICROPHONE.subn("Mic", str(path))
    times = _format_span(span)
    pattern = rf"{re.escape(_get_stem(take_path))}-[0-9a-f]{{12}}{re.escape(times)}"
    if not count or not re.fullmatch(pattern, take):
        return ""
    return _format_name(take_path, os.fsencode(take_path)) + times


def remove_microphone(path: Path) -> str:
    """Return the path without TORGO's microphone names, which is the same for one take's files."""
    return _MICROPHONE.sub("Mic", str(path))


def _get_common_directory(paths: list[str]) -> str:
    try:
        return os.path.commonpath(paths)
    except ValueError:  # They are on different drives.
        return ""


def _get_stem(path: str) -> str:
    return path.rpartition(os.sep)[2].rsplit(".", 1)[0]


def _format_name(path: str, content: bytes) -> str:
    return f"{_get_stem(path)}-{hashlib.blake2s(content, digest_size=_DIGEST_BYTES).hexdigest()}"


def _format_span(span: Span) -> str:
    return "" if span == WHOLE else f"-{span.start}-{span.end}"
