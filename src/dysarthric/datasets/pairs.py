"""A folder of recordings, each beside a text file of the same name."""

import hashlib
import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

from dysarthric import audio
from dysarthric.audio.files import AudioFile
from dysarthric.audio.segments import AudioSegment
from dysarthric.corpus import Corpus, Skipped
from dysarthric.datasets import files, manifest, markup
from dysarthric.errors import DysarthricError, FileError
from dysarthric.storage import file_errors
from dysarthric.tables import Row, read_text
from dysarthric.text import normalize

MAX_TEXT_BYTES = 2**20
"""Twice the transcript of the longest recording that can be read, even in UTF-16."""

# In order of preference: lossless, then compressed, then video.
_AUDIO = (
    *("wav", "wave", "flac", "aiff", "aif", "aifc", "w64", "rf64", "au", "sph", "wv", "ape", "caf"),
    *("m4a", "m4b", "aac", "mp3", "opus", "ogg", "oga", "weba", "mka", "wma", "ac3", "amr", "3ga"),
    *("mp4", "m4v", "mov", "webm", "mkv", "3gp", "3gpp", "3g2", "avi", "wmv", "mpg", "mpeg", "mts"),
)
_PLAIN_TEXT = ("txt", "text", "lab")
_DOCUMENTS = ("rtf", "doc", "docx", "odt", "pages", "pdf")
_RANKS = {suffix: rank for rank, suffix in enumerate((*_AUDIO, *_PLAIN_TEXT, *_DOCUMENTS))}
# Where a system hides extensions, people type them again: hello.wav.txt, hello.txt.txt.
_NAME = re.compile(rf"(.+?)(?:\.({'|'.join(_RANKS)}))+", re.IGNORECASE | re.ASCII)

_MARKUP = re.compile(r"\{\\rtf|%PDF|<(!doctype|html|\?xml)", re.IGNORECASE)
_DAY = re.compile(r"\d{4}-\d\d-\d\d|(day|session|visit)[ _-]?\d+", re.IGNORECASE)
_STAMP = b'"format": "dysarthric '
_NOT_PLAIN = "not plain text; save it as a UTF-8 .txt file"


def load(path: str | PathLike[str], *, read_texts: bool = True) -> Corpus:
    """Read recordings such as ``hello.m4a`` whose words are beside them in ``hello.txt``.

    Subfolders are read too, and all of it is taken to be one person's speech. Without
    ``read_texts``, every recording is taken, with an empty text.

    Returns:
        Utterances labelled as by a manifest that names no speaker. ``extra["folder"]`` is the
        first subfolder on the way to each, by which :func:`of_speaker` can select.

    Raises:
        FileError: The folder holds no usable pair.
    """
    skipped: list[Skipped] = []
    folders = list(files.walk(path, skipped))
    root = folders[0].path
    entries: list[manifest.Entry] = []
    for folder in folders:
        if folder.path != root and not holds_pair(folder) and _is_output(folder):
            continue
        parts = folder.path.relative_to(root).parts
        day = next(filter(_DAY.fullmatch, reversed(parts)), "")
        labels = {"day": day, "folder": parts[0] if parts else ""}
        for recording, text in (_read_folder if read_texts else _recordings)(folder, skipped):
            entries.append(manifest.Entry(Row(len(entries), {"text": text, **labels}), recording))
    return manifest.assemble(_without_copies(entries, skipped), skipped, root, root.name)


def is_recording(path: Path) -> bool:
    """Whether this is a file with the extension of audio or video."""
    return path.suffix[1:].lower() in _AUDIO and path.is_file()


def list_recordings(directory: str | PathLike[str]) -> list[Path]:
    """Return the audio and video files under a directory, relative to it and sorted.

    Raises:
        FileError: The directory or a subdirectory is unreadable.
    """
    skipped: list[Skipped] = []
    folders = list(files.walk(directory, skipped))
    if skipped:
        raise FileError(skipped[0].item, skipped[0].reason)
    paths = (folder.path / name for folder in folders for name in folder.files)
    return sorted(path.relative_to(folders[0].path) for path in filter(is_recording, paths))


def holds_pair(folder: files.Folder) -> bool:
    """Whether a recording in this folder has a text file or a document of the same name."""
    return any(recordings and texts for recordings, texts in _namesakes(folder))


def left_out(folders: Sequence[files.Folder], listed: Corpus) -> list[Skipped]:
    """The recordings that have a text file, but that the manifest beside them does not give."""
    paired = [
        recordings
        for folder in folders
        for recordings, texts in _namesakes(folder)
        if recordings and texts
    ]
    streams = [each.streams["audio"] for each in listed] if paired else []
    known = {files.identity(s.path) for s in streams if isinstance(s, AudioFile | AudioSegment)}
    return [
        Skipped(str(recordings[0]), "has a text file, but no usable row in the manifest")
        for recordings in paired
        if known.isdisjoint(map(files.identity, recordings))
    ]


def of_speaker(corpus: Corpus, name: str) -> Corpus:
    """One person's part of any corpus: by speaker or, if it names none, by subfolder.

    Only the user can tell that a subfolder is a person and not a day, and does so by naming it.

    Raises:
        DysarthricError: There is no such speaker or subfolder.
    """
    folders = {utterance.extra.get("folder", "") for utterance in corpus} - {""}
    if corpus.speakers != (manifest.UNKNOWN_SPEAKER,) or name in corpus.speakers or not folders:
        return corpus.where(speaker=name)
    matches = [name] if name in folders else [f for f in folders if _loose(f) == _loose(name)]
    if len(matches) != 1:
        choices = ", ".join(sorted(folders)[:20])
        raise DysarthricError(f"no speaker or subfolder {name!r} in the corpus; it has {choices}")
    return corpus.containing(
        replace(u, speaker=u.label("folder")) for u in corpus.where(folder=matches)
    )


def _namesakes(folder: files.Folder) -> Iterator[tuple[list[Path], list[Path]]]:
    """The recordings and the texts of each name, preferred formats first."""
    exact: dict[str, list[tuple[int, str]]] = {}
    for match in filter(None, map(_NAME.fullmatch, folder.files)):
        exact.setdefault(match[1], []).append((_RANKS[match[2].lower()], match[0]))
    groups: dict[Hashable, list[tuple[int, str]]] = {}
    for stem, members in exact.items():
        # Only files that lack an exact partner look for one under another spelling.
        is_paired = min(members)[0] < len(_AUDIO) <= max(members)[0]
        groups.setdefault((is_paired, stem if is_paired else _loose(stem)), []).extend(members)
    for members in map(sorted, groups.values()):
        yield (
            [folder.path / name for rank, name in members if rank < len(_AUDIO)],
            [folder.path / name for rank, name in members if rank >= len(_AUDIO)],
        )


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKD", name).casefold().split()).rstrip(". ")


def _read_folder(folder: files.Folder, skipped: list[Skipped]) -> Iterator[tuple[Path, str]]:
    for recordings, texts in _namesakes(folder):
        if not texts:
            skipped.extend(Skipped(str(path), "audio without a text file") for path in recordings)
        elif not recordings:
            skipped.extend(Skipped(str(path), "text file without audio") for path in texts)
        elif (text := _agreed_text(texts, skipped)) and (
            recording := files.usable_copy(recordings, skipped, _decoded_seconds)
        ):
            yield recording, text


def _recordings(folder: files.Folder, skipped: list[Skipped]) -> Iterator[tuple[Path, str]]:
    for recordings, _ in _namesakes(folder):
        if recording := files.usable_copy(recordings, skipped, _decoded_seconds):
            yield recording, ""


def _decoded_seconds(path: Path) -> float:
    # A compressed word fits in a few kilobytes, in formats that soundfile cannot open.
    return len(audio.read(path).data) / audio.SPEECH_RATE


def _agreed_text(paths: Sequence[Path], skipped: list[Skipped]) -> str:
    """What a recording's text files say; empty if none is usable or they disagree."""
    texts = {}
    for path in paths:
        try:
            texts[path] = _read_words(path)
        except FileError as error:
            skipped.append(Skipped(str(path), error.cause))
    if len(texts) > 1 and len(set(map(normalize, texts.values()))) > 1:
        skipped.extend(Skipped(str(path), "text files of one name disagree") for path in texts)
        return ""
    return next(iter(texts.values()), "")


def _read_words(path: Path) -> str:
    status = files.status_of(path)
    if not status or not stat.S_ISREG(status.st_mode):
        raise FileError(path, "unreadable text file")
    if path.suffix[1:].lower() in _DOCUMENTS:
        raise FileError(path, _NOT_PLAIN)
    if status.st_size > MAX_TEXT_BYTES:
        raise FileError(path, f"text file larger than {MAX_TEXT_BYTES >> 20} MiB")
    text = read_text(path).replace("\ufeff", "").strip()
    if "\0" in text or "\x1b" in text or _MARKUP.match(text):
        raise FileError(path, _NOT_PLAIN)
    if markup.is_time_aligned(text):
        raise FileError(path, markup.TIME_ALIGNED)
    text = markup.strip_non_speech_tags(text)
    if not any(map(str.isalnum, text)):
        raise FileError(path, "no words in the text file")
    return text


def _without_copies(
    entries: Sequence[manifest.Entry], skipped: list[Skipped]
) -> list[manifest.Entry]:
    """A backup of a recording would be tested on after the original was trained on."""
    keys = [(normalize(row.cells["text"]), path.stat().st_size) for row, path, _ in entries]
    alike = Counter(keys)
    first: dict[Hashable, manifest.Entry] = {}
    for entry, key in zip(entries, keys, strict=True):
        try:
            content = _digest(entry.audio) if alike[key] > 1 else b""
        except FileError:
            skipped.append(Skipped(str(entry.audio), files.UNREADABLE_FILE))
            continue
        if first.setdefault((key, content), entry) is not entry:
            skipped.append(Skipped(str(entry.audio), "copy of another recording"))
    return list(first.values())


def _digest(path: Path) -> bytes:
    with file_errors(path, "read"), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _is_output(folder: files.Folder) -> bool:
    """Whether this library wrote here, so that its word lists are not taken for lost texts."""
    documents = (folder.path / name for name in folder.files if name.endswith(".json"))
    for path in filter(os.path.isfile, documents):
        with suppress(OSError), path.open("rb") as stream:
            if _STAMP in stream.read(64):
                return True
    return False
