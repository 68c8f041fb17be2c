"""LibriSpeech: read English by speakers without dysarthria."""

import re
from collections.abc import Iterator
from os import PathLike

from dysarthric.audio import AudioFile
from dysarthric.corpus import CONTROL, Corpus, Skipped, Utterance
from dysarthric.datasets import files
from dysarthric.errors import FileError
from dysarthric.tables import read_text

TERMS = "LibriSpeech is the work of Panayotov et al. (2015), under the CC BY 4.0 licence."

_TRANSCRIPT = re.compile(r"\d+-\d+\.trans\.txt", re.IGNORECASE)
_RECORDING = re.compile(r"\d+-\d+-\d+\.(flac|wav)", re.IGNORECASE)
_LINE = re.compile(r"\s*(\d+-\d+-\d+)\s+(\S.*)")
_PART = re.compile(r"(train|dev|test)-(clean|other)(-\d+)?")


def load(path: str | PathLike[str]) -> Corpus:
    """Index LibriSpeech, or part of it. No audio is decoded.

    Args:
        path: The corpus's root, a folder above it, or a part, speaker or chapter folder.

    Returns:
        Utterances in order of id, all with the severity ``"control"``. ``extra`` holds the
        ``chapter`` and the ``part``, such as ``test-clean``.

    Raises:
        FileError: The folder holds no usable LibriSpeech recordings.
    """
    skipped: list[Skipped] = []
    chapters = [
        folder
        for folder in files.walk(path, skipped)
        if is_chapter(folder) or any(map(_RECORDING.fullmatch, folder.files))
    ]
    if not chapters:
        raise FileError(path, "no LibriSpeech files such as 19-198.trans.txt in it")
    utterances = (utterance for folder in chapters for utterance in _read_chapter(folder, skipped))
    return files.assemble(utterances, skipped, path, "LibriSpeech", TERMS)


def is_chapter(folder: files.Folder) -> bool:
    """Whether this folder holds a chapter's transcripts."""
    return any(map(_TRANSCRIPT.fullmatch, folder.files))


def _read_chapter(folder: files.Folder, skipped: list[Skipped]) -> Iterator[Utterance]:
    texts = _read_transcripts(folder, skipped)
    part = next(filter(_PART.fullmatch, reversed(folder.path.parts)), "")
    for name, copies in files.by_stem(folder, files.AUDIO_SUFFIXES).items():
        text = texts.pop(name, "")
        if not (audio := files.usable_copy(copies, skipped)):
            continue
        if not text:
            skipped.append(Skipped(str(audio), "audio without a transcript"))
            continue
        speaker, chapter, _ = name.split("-")
        yield Utterance(
            id=name,
            speaker=speaker,
            text=text,
            take=name,
            streams={"audio": AudioFile(audio)},
            severity=CONTROL,
            extra={"chapter": chapter, "part": part},
        )
    skipped.extend(Skipped(str(folder.path / name), "transcript without audio") for name in texts)


def _read_transcripts(folder: files.Folder, skipped: list[Skipped]) -> dict[str, str]:
    texts = {}
    for name in filter(_TRANSCRIPT.fullmatch, folder.files):
        path = folder.path / name
        try:
            lines = read_text(path).splitlines()
        except FileError:
            skipped.append(Skipped(str(path), "unreadable transcript"))
            continue
        for number, line in enumerate(lines, 1):
            if (match := _LINE.fullmatch(line)) and match[1] not in texts:
                texts[match[1]] = match[2].strip()
            elif line.strip():
                skipped.append(Skipped(f"{path} line {number}", "not a new id and its text"))
    return texts
