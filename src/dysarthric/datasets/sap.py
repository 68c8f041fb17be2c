"""The Speech Accessibility Project's corpus, and the markup of its transcripts."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dysarthric.audio import AudioFile
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import files, manifest
from dysarthric.errors import FileError
from dysarthric.tables import read_table, read_text

TERMS = (
    "The Speech Accessibility Project is led by the University of Illinois Urbana-Champaign. "
    "Its data use agreement applies."
)

TRANSCRIPT = "sap transcript"
"""The entry of ``extra`` that holds the transcript with its markup."""

_UUID_JSON = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.json", re.IGNORECASE)
_PART = re.compile(r"(train|dev|test)\d?", re.IGNORECASE)
_DOWNSAMPLED = "_16kHz"
_NAME = "Speech Accessibility Project"
_MANIFEST_COLUMNS = ("id", "speaker", "etiology", "audio filepath", "text")
_MAX_HEADER_BYTES = 4096

# A closing bracket without its partner ends a prompt whose start was cut.
_UNSPOKEN = re.compile(r"^\s*#dis\b|^[^\[\]]*\]|\[[^\[\]]*\]|\*")
_BRACES = re.compile(r"\{(?:\s*(\w+)\s*:)?([^{}]*)\}")
_PARENTHESES = re.compile(r"\((\s*\w+\s*:)?([^()]*)\)")
_SPELLED = re.compile(r"~\w(?:\s+~\w\b)*")
# The challenge joins adjacent single letters before it removes markup, so "(I) I" is two words.
_LETTER_BEFORE_MARKUP = re.compile(
    r"(?<![\w'~])([A-Za-z])(?=\s*(?:\([^()]*\)|\[[^\[\]]*\]|[(){}])"
    r"[\s(){}]*(?:\w+:\s*)?[A-Za-z](?![\w:-]))"
)
_COUNT = re.compile(r"\d{1,3}")
_WORD_CHARACTER = re.compile(r"\w")


class References(NamedTuple):
    """The two readings of a transcript, with ``*`` for each word that nobody made out."""

    verbatim: str
    fluent: str

    @property
    def text(self) -> str:
        """The known words of the verbatim reading."""
        return " ".join(self.verbatim.replace("*", " ").split())


def references(transcript: str) -> References:
    """Resolve a transcript's markup, with and without its false starts and repetitions."""
    text = _BRACES.sub(_unclear, _UNSPOKEN.sub(" ", _LETTER_BEFORE_MARKUP.sub(r"\1,", transcript)))
    text = _SPELLED.sub(lambda letters: "".join(letters[0].replace("~", "").split()), text)
    verbatim = _PARENTHESES.sub(lambda aside: f" {aside[2]} ", text)
    fluent = _PARENTHESES.sub(lambda aside: f" {aside[2]} " if aside[1] else " ", text)
    return References(" ".join(verbatim.split()), " ".join(fluent.split()))


def load(path: str | PathLike[str]) -> Corpus:
    """Index the unpacked corpus, or part of it. No audio is decoded.

    Args:
        path: A folder with the speakers' JSON files and their audio anywhere below it.

    Returns:
        Utterances in order of id, whose ``text`` is ``References.text``. ``extra`` holds the
        ``sap transcript``, ``unknown words``, ``etiology``, ``category``, ``intelligibility``
        and ``part``.

    Raises:
        FileError: The folder holds no usable recordings of this corpus.
    """
    skipped: list[Skipped] = []
    documents: list[Path] = []
    audio: dict[str, list[Path]] = {}
    for folder in files.walk(path, skipped):
        documents += _documents(folder)
        for stem, copies in files.by_stem(folder, files.AUDIO_SUFFIXES).items():
            audio.setdefault(stem.removesuffix(_DOWNSAMPLED), []).extend(copies)
    if not documents:
        raise FileError(path, "no JSON files of the Speech Accessibility Project's speakers in it")

    listed: set[str] = set()
    utterances = [u for each in documents for u in _read_speaker(each, audio, listed, skipped)]
    skipped += (
        Skipped(str(copies[0]), "audio without a transcript")
        for name, copies in audio.items()
        if name not in listed
    )
    utterances.sort(key=lambda u: u.id)
    corpus = Corpus(tuple(utterances), tuple(skipped), _NAME, TERMS)
    return files.require_utterances(corpus, path)


def is_manifest(path: Path) -> bool:
    """Whether a file has the columns of the challenge's manifests, such as ``manifest/Dev.csv``."""
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            if b"etiology" not in file.read(_MAX_HEADER_BYTES).lower():
                return False  # Other tables are not parsed twice.
        return next(read_table(path, _MANIFEST_COLUMNS), None) is not None
    except (FileError, OSError):
        return False


def load_manifest(path: Path, *, needs_texts: bool = True) -> Corpus:
    """Read one of the challenge's manifests, whose paths are relative to the directory above it.

    A recording with no known words is included with an empty text, since the challenge scores it.

    Raises:
        FileError: The table is unreadable, or none of its rows is usable.
    """
    skipped: list[Skipped] = []
    directory = path.absolute().parent
    entries = manifest.usable_entries(
        [path],
        partial(_list_manifest_rows, needs_texts=needs_texts),
        skipped,
        lambda _: [directory, directory.resolve().parent],
        needs_texts=False,
    )
    return replace(manifest.assemble(entries, skipped, path, f"{_NAME}, {path.stem}"), terms=TERMS)


def _list_manifest_rows(path: Path, *, needs_texts: bool) -> manifest.Listing:
    for row, span in manifest.listing(path):
        transcript = " ".join(row.cells["text"].split())
        resolved = references(transcript)
        row.cells["text"] = resolved.text
        row.cells[TRANSCRIPT] = transcript
        row.cells["unknown words"] = str(resolved.verbatim.count("*"))
        yield row, "no text" if needs_texts and not transcript else span


def is_speaker(folder: files.Folder) -> bool:
    """Whether this folder holds a speaker's JSON file."""
    return any(_read_document(path) for path in _documents(folder)[:3])


def _unclear(braces: re.Match[str]) -> str:
    tag, content = (braces[1] or "").lower(), braces[2]
    if tag == "w":
        return " * " * int(count[0]) if (count := _COUNT.search(content)) else " "
    return " * " if tag == "u" or (not tag and content.isspace()) else f" {content} "


def _documents(folder: files.Folder) -> list[Path]:
    own = f"{folder.path.name}.json"
    names = (name for name in folder.files if name.endswith(".json"))
    return [folder.path / name for name in names if name == own or _UUID_JSON.fullmatch(name)]


def _read_document(path: Path) -> Any:
    """A speaker's file; ``None`` if it is unreadable or lists no recordings."""
    try:
        document = json.loads(read_text(path))
    except (FileError, ValueError, RecursionError):
        return None
    return document if _field(document, "Files", list) else None


def _field(holder: Any, key: str, kind: type = str) -> Any:
    """A JSON object's value, or an empty one if it is missing, null or of another kind."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else kind()


def _read_speaker(
    path: Path, audio: dict[str, list[Path]], listed: set[str], skipped: list[Skipped]
) -> Iterator[Utterance]:
    if not (document := _read_document(path)):
        skipped.append(Skipped(str(path), "unreadable JSON file"))
        return
    etiology = _field(document, "Etiology").strip()
    part = next(filter(_PART.fullmatch, reversed(path.parts[-4:])), "").lower()
    for item in document["Files"]:
        written, prompt = _field(item, "Filename").strip(), _field(item, "Prompt", dict)
        name = written.rpartition("/")[2].rsplit(".", 1)[0].removesuffix(_DOWNSAMPLED)
        transcript = " ".join(_field(prompt, "Transcript").split())
        said = references(transcript)
        text, fault = said.text, ""
        if name in listed:
            fault = "file listed twice"
        elif name not in audio:
            fault = "transcript without audio"
        elif not transcript:
            continue  # A later entry may have one. If not, the audio is counted.
        elif not _WORD_CHARACTER.search(text):
            fault = "no known words in the transcript"
        listed.add(name)
        if fault:
            skipped.append(Skipped(f"{path} ({written})", fault))
        elif file := files.usable_copy(audio[name], skipped):
            extra = {
                TRANSCRIPT: transcript,
                "unknown words": str(said.verbatim.count("*")),
                "etiology": etiology,
                "category": _field(prompt, "Category Description"),
                "intelligibility": _intelligibility(item),
                "part": part,
            }
            streams = {"audio": AudioFile(file)}
            yield Utterance(name, name.partition("_")[0], text, name, streams, extra=extra)


def _intelligibility(item: Any) -> str:
    for rating in _field(item, "Ratings", list):
        if _field(rating, "Dimension Description") == "Intelligibility":
            return str(rating.get("Level") or "")
    return ""
