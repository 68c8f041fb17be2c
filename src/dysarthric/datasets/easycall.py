"""EasyCall: Italian commands for a telephone, whose file names are their transcripts."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from os import PathLike
from types import MappingProxyType

from dysarthric.audio import AudioFile
from dysarthric.corpus import CONTROL, Corpus, Skipped, Utterance
from dysarthric.datasets import files, locales, torgo
from dysarthric.errors import FileError

TERMS = "EasyCall is the work of Turrisi et al. (2021), for non-commercial use."

_RATED = {
    "mild": "f01 f03 f05 f06 f07 f08 f09 m02 m04 m09 m12 m13 m15 m17 m18 m20",
    "mild to moderate": "f11",
    "moderate": "f02 m01 m03 m08 m10 m16 m19",
    "moderate to severe": "m05 m06 m07",
    "severe": "f10 m11 m14",
}
SEVERITIES: Mapping[str, str] = MappingProxyType(
    {speaker: label for label, speakers in _RATED.items() for speaker in speakers.split()}
)
"""Each dysarthric speaker's Therapy Outcome Measure, 1 to 5, in words. f04 has none."""

# Brackets are left out, since "stop (1).wav" is a copy and nobody said "one".
_NAME = re.compile(r" *([fm]c?[0-2]\d) *_ *(\d+) *_([^()]*)")
_LETTER = re.compile(r"[^\W\d_]")


def load(path: str | PathLike[str]) -> Corpus:
    """Index EasyCall, or part of it, wherever its files lie below ``path``.

    Returns:
        Utterances in order of id. The ``day`` is the visit, and ``extra["locale"]`` is ``it``.

    Raises:
        FileError: The folder holds no usable EasyCall recordings.
    """
    skipped: list[Skipped] = []
    folders = list(filter(is_visit, files.walk(path, skipped)))
    if not folders:
        raise FileError(path, "no EasyCall files such as m01_01_stop.wav in it")
    utterances = (utterance for folder in folders for utterance in _read_visit(folder, skipped))
    return files.assemble(utterances, skipped, path, "EasyCall", TERMS)


def is_visit(folder: files.Folder) -> bool:
    """Whether this folder holds recordings with EasyCall's names."""
    names = filter(_NAME.match, folder.files)
    return any(
        _fields(n.rpartition(".")[0]) for n in names if n.lower().endswith(files.AUDIO_SUFFIXES)
    )


def _fields(stem: str) -> tuple[str, str, str] | None:
    """The speaker, the visit and the text."""
    named = _NAME.fullmatch(stem)
    if not named or not _LETTER.search(named[3]) or torgo.identify(stem):
        return None
    # macOS stores an accent apart from its letter.
    words = unicodedata.normalize("NFC", named[3]).replace("_", " ").split()
    return named[1], str(int(named[2])), " ".join(words)


def _read_visit(folder: files.Folder, skipped: list[Skipped]) -> Iterator[Utterance]:
    for stem, audio in files.recordings(folder, skipped):
        if not (fields := _fields(stem)):
            skipped.append(Skipped(str(audio), "not named like m01_01_stop.wav"))
            continue
        speaker, visit, text = fields
        name = unicodedata.normalize("NFC", stem).strip()
        yield Utterance(
            id=name,
            speaker=speaker,
            text=text,
            take=name,
            streams={"audio": AudioFile(audio)},
            severity=CONTROL if "c" in speaker else SEVERITIES.get(speaker, ""),
            day=visit,
            extra={locales.LABEL: "it"},
        )
