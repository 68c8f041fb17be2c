"""Finding a corpus's folders and recordings without reading the audio."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dysarthric.audio.files import open_source
from dysarthric.audio.source import NO_AUDIO, UnusableAudioError, naming_errors
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.errors import AudioError, FileError
from dysarthric.storage import expand_home

MAX_DEPTH = 6
MAX_FOLDERS = 50_000
MIN_SECONDS = 0.1
"""A clip shorter than this cannot hold a word."""

AUDIO_SUFFIXES = (".wav", ".flac")
LOSSLESS_SUFFIXES = (
    *AUDIO_SUFFIXES,
    *(".wave", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".au", ".sph", ".wv", ".ape", ".caf"),
)
EMPTY_FILE = "empty audio file"
MISSING_FILE = "audio file not found"
UNREADABLE_FILE = "unreadable audio file"
TOO_SHORT = "too short to hold speech"

# Only a file this small can be too short, even in 48 kHz stereo, so the rest are never opened.
_SUSPECT_BYTES = 20_000


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder with the sorted names of what it holds, hidden entries left out."""

    path: Path
    folders: list[str]
    files: list[str]

    def prune(self) -> "Folder":
        """Keep ``walk`` from going deeper here, and return a copy that still lists everything."""
        whole = Folder(self.path, self.folders.copy(), self.files)
        self.folders.clear()
        return whole


def list_folder(path: Path) -> Folder:
    """List one folder. Hidden entries include the ``._`` files that macOS leaves in archives."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if not entry.name.startswith((".", "__MACOSX")):
                    (folders if entry.is_dir() else files).append(entry.name)
    except OSError as error:
        raise FileError(path, (error.strerror or "unreadable").lower()) from error
    return Folder(path, sorted(folders), sorted(files))


def walk(root: str | PathLike[str], skipped: list[Skipped]) -> Iterator[Folder]:
    """Every folder from ``root`` down, nearest first, following each link once.

    It goes no deeper in a folder that is pruned. Unreadable ones are added to ``skipped``.
    """
    # Unlike resolve, abspath keeps the names of links; unlike absolute, it removes "..".
    start = Path(os.path.abspath(expand_home(root)))  # noqa: PTH100
    queue = [(start, 0)]
    seen = {identity(start)}
    for path, depth in queue:
        try:
            folder = list_folder(path)
        except FileError:
            if path == start:
                raise
            skipped.append(Skipped(str(path), "unreadable folder"))
            continue
        yield folder
        for name in folder.folders if depth < MAX_DEPTH else ():
            if (key := identity(path / name)) not in seen:
                seen.add(key)
                queue.append((path / name, depth + 1))
            if len(queue) > MAX_FOLDERS:
                raise FileError(root, f"holds over {MAX_FOLDERS:,} folders; name the corpus itself")


def status_of(path: Path) -> os.stat_result | None:
    """The file's size, kind and number, or ``None`` if it cannot be reached."""
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def identity(path: Path, status: os.stat_result | None = None) -> Hashable:
    """A key that is the same for every spelling of a path and every link to it."""
    status = status or status_of(path)
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.absolute()


def by_stem(folder: Folder, suffixes: Sequence[str]) -> dict[str, list[Path]]:
    """The folder's files with one of these suffixes, in any case, grouped by the name before it."""
    groups: dict[str, list[Path]] = {}
    for suffix in suffixes:
        for name in folder.files:
            if name.lower().endswith(suffix):
                groups.setdefault(name[: -len(suffix)], []).append(folder.path / name)
    return groups


def _stated_seconds(path: Path) -> float:
    with naming_errors(path), ExitStack() as cleanup:
        try:
            source = open_source(path, cleanup)
        except UnusableAudioError as error:
            if str(error) == NO_AUDIO:
                return 0.0
            raise
        return source.seconds or sum(map(len, source.blocks())) / source.rate


def usable_copy(
    copies: Sequence[Path],
    skipped: list[Skipped],
    seconds: Callable[[Path], float] = _stated_seconds,
) -> Path | None:
    """The first of a clip's files that can hold speech. The others are added to ``skipped``.

    ``seconds`` measures a suspiciously small file, or raises ``AudioError``.
    """
    chosen = None
    for path in copies:
        if reason := "same clip in another format" if chosen else _fault(path, seconds):
            skipped.append(Skipped(str(path), reason))
        else:
            chosen = path
    return chosen


def recordings(folder: Folder, skipped: list[Skipped]) -> Iterator[tuple[str, Path]]:
    """The name and the ``usable_copy`` of each of a folder's WAV or FLAC clips that has one."""
    for stem, copies in by_stem(folder, AUDIO_SUFFIXES).items():
        if audio := usable_copy(copies, skipped):
            yield stem, audio


def assemble(
    utterances: Iterable[Utterance],
    skipped: list[Skipped],
    source: str | PathLike[str],
    name: str,
    terms: str,
    order: Callable[[Utterance], Any] = lambda utterance: utterance.id,
) -> Corpus:
    """The sorted corpus, each id once even if it was unpacked twice; never empty."""
    first: dict[str, Utterance] = {}
    for utterance in utterances:
        if first.setdefault(utterance.id, utterance) is not utterance:
            skipped.append(Skipped(str(utterance.path), "same clip in another folder"))
    ordered = tuple(sorted(first.values(), key=order))
    return require_utterances(Corpus(ordered, tuple(skipped), name, terms), source)


def require_utterances(corpus: Corpus, source: str | PathLike[str]) -> Corpus:
    """The corpus itself, or an error with the main reason why it is empty."""
    if corpus:
        return corpus
    cause = "no usable recordings"
    for reason, count in Counter(item.reason for item in corpus.skipped).most_common(1):
        example = next(item.item for item in corpus.skipped if item.reason == reason)
        cause += f"; {count} skipped as {reason!r}, such as {example}"
    raise FileError(source, cause)


def _fault(path: Path, seconds: Callable[[Path], float]) -> str | None:
    if not (status := status_of(path)):
        return MISSING_FILE
    if status.st_size == 0:
        return EMPTY_FILE
    if status.st_size > _SUSPECT_BYTES:
        return None
    try:
        return TOO_SHORT if seconds(path) < MIN_SECONDS else None
    except AudioError:
        return UNREADABLE_FILE
