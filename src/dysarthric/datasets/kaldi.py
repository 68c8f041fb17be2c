"""Kaldi's data folders, which ESPnet and WeNet use too."""

import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from dysarthric.audio import SPEECH_RATE
from dysarthric.audio.segments import WHOLE, Span
from dysarthric.corpus import Corpus
from dysarthric.datasets import files, interchange, locales, manifest
from dysarthric.errors import FileError
from dysarthric.tables import MAX_ROWS, Row, read_text

_RECORDINGS = "wav.scp"
_LABELS = "utt2labels"
_LABEL_FILE = re.compile(r"(utt|spk)2(?!(?:utt|spk|dur|num_\w+|labels|audio|text|id)$)(\w+)")
_LABEL_NAMES = {"uniq": "take", "lang": "language"}
_IN_ARCHIVE = re.compile(r"\.ark:\d+$")
# What remains sorts after "-", so that ordering by utterance also orders by speaker.
_UNFIT_FOR_SPEAKER = re.compile(r"[^\w.]")
_UNFIT_FOR_ID = re.compile(r"[^\w.-]")


class _Line(NamedTuple):
    number: int = 0
    value: str = ""


def load(path: str | PathLike[str]) -> Corpus:
    """Index a Kaldi data folder, or all those under a folder. No audio is decoded.

    It needs ``wav.scp`` and ``text``, and reads ``segments``, ``utt2spk`` or ``spk2utt``, and
    labels such as ``utt2uniq`` (the take) and ``spk2gender``. Commands are never run.

    Raises:
        FileError: A file is missing or ambiguous, or no utterance is usable.
    """
    return interchange.load(path, _find, _read, _RECORDINGS)


def is_data_folder(folder: files.Folder) -> bool:
    """Whether this folder holds ``wav.scp``."""
    return _RECORDINGS in folder.files


def encode(clips: Sequence[interchange.Clip], folder: Path) -> dict[str, bytes]:
    """The files of a data folder, by name."""
    names = sorted({clip.labels["speaker"] for clip in clips})
    fitted = _distinct(_UNFIT_FOR_SPEAKER.sub("_", name) or "_" for name in names)
    speakers = dict(zip(names, fitted, strict=True))
    ids = []
    for clip in clips:
        prefix = speakers[clip.labels["speaker"]] + "-"
        ids.append(prefix + _UNFIT_FOR_ID.sub("_", clip.labels["id"]).removeprefix(prefix))

    rows: dict[str, dict[str, str]] = {}
    originals: dict[str, str] = {}
    has_language = any(locales.get_stated_language(clip.labels) for clip in clips)
    for key, clip in zip(_distinct(ids), clips, strict=True):
        labels = dict(clip.labels)
        speaker, seconds = speakers[labels["speaker"]], str(clip.samples / SPEECH_RATE)
        if labels["speaker"] == speaker:  # Then an edit of utt2spk counts.
            del labels["speaker"]
        rows[key] = {
            _RECORDINGS: str(clip.path),
            "text": " ".join(labels.pop("text").split()),
            "utt2spk": speaker,
            "utt2dur": seconds,
            "reco2dur": seconds,
            "utt2uniq": originals.setdefault(labels["take"], key),
            _LABELS: json.dumps(labels),
        }
        if has_language:
            rows[key]["utt2lang"] = locales.language_of(clip.labels)
    spoken: dict[str, list[str]] = {}
    for key in sorted(rows):
        spoken.setdefault(rows[key]["utt2spk"], []).append(key)
    tables = {name: {key: row[name] for key, row in rows.items()} for name in rows[key]}
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in spoken.items()}
    return {name: _encode_table(table) for name, table in tables.items()}


def _find(folder: files.Folder) -> list[str]:
    if not is_data_folder(folder):
        return []
    folder.prune()  # split4/ and the like repeat its utterances.
    return ["segments" if "segments" in folder.files else _RECORDINGS]


def _read(table: Path) -> manifest.Listing:
    folder = files.list_folder(table.parent)
    recordings = _read_table(folder.path / _RECORDINGS)
    texts = _read_table(folder.path / "text")
    has_segments = "segments" in folder.files
    utterances = _read_table(folder.path / "segments") if has_segments else recordings
    labels = _read_labels(folder, utterances)
    for key, line in utterances.items():
        recording, span = _segment(line.value) if has_segments else (key, WHOLE)
        audio = recordings.get(recording, _Line()).value
        if not audio and not isinstance(span, str):
            span = "recording not in wav.scp"
        elif _IN_ARCHIVE.search(audio):
            span = "audio inside a Kaldi archive"
        text = texts.pop(key, _Line()).value
        cells = {"id": key, **labels[key], "audio": audio or recording, "text": text}
        yield Row(line.number, cells), span
    for key, line in texts.items():
        yield Row(line.number, {"audio": f"{key}, in the file 'text'"}), "transcript without audio"


def _segment(written: str) -> tuple[str, Span | str]:
    match written.split():
        case [recording, first, last, *channel] if re.fullmatch(r"\d{0,3}", " ".join(channel)):
            start, end = manifest.seconds(first), manifest.seconds(last)
            return recording, manifest.span(start, inf if end == -1 else end, *map(int, channel))
    return written, "not a recording, a start and an end"


def _read_labels(folder: files.Folder, keys: Iterable[str]) -> dict[str, dict[str, str]]:
    def values(name: str) -> dict[str, str]:
        lines = _read_table(folder.path / name) if name in folder.files else {}
        return {key: line.value for key, line in lines.items()}

    speakers = values("utt2spk") or {
        key: speaker for speaker, own in values("spk2utt").items() for key in own.split()
    }
    labels = {key: {"speaker": speakers.get(key, "")} for key in keys}
    for match in filter(None, map(_LABEL_FILE.fullmatch, folder.files)):
        name, given = _LABEL_NAMES.get(match[2], match[2].lower()), values(match[0])
        for key, cells in labels.items():
            if value := given.get(key if match[1] == "utt" else speakers.get(key, "")):
                cells[name] = value
    originals: dict[str, str] = {}
    for cells in labels.values():
        # Kaldi gives a perturbed copy a speaker of its own, which would let a voice cross a split.
        if take := cells.get("take"):
            cells["speaker"] = originals.setdefault(take, speakers.get(take, cells["speaker"]))
    for key, written in values(_LABELS).items():
        try:
            labels.get(key, {}).update(interchange.as_cells(json.loads(written)))
        except (ValueError, AttributeError, RecursionError) as error:
            raise FileError(folder.path / _LABELS, f"{key} has no JSON object") from error
    return labels


def _read_table(path: Path) -> dict[str, _Line]:
    table: dict[str, _Line] = {}
    for number, text in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if number > MAX_ROWS:
            raise FileError(path, f"more than {MAX_ROWS:,} lines; split the folder")
        if fields := text.split(maxsplit=1):
            line = _Line(number, "".join(fields[1:]).strip())
            if (first := table.setdefault(fields[0], line)).value != line.value:
                raise FileError(path, f"lines {first.number} and {number} disagree on {fields[0]}")
    return table


def _distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number added to each repeat."""
    counts: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in counts:
            counts[name] += 1
            unique = f"{name}_{counts[name]}"
        counts[unique] = 1
    return list(counts)


def _encode_table(table: Mapping[str, str]) -> bytes:
    # Code points sort as their UTF-8 bytes do, which is the C locale's order.
    lines = (f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table))
    return "".join(lines).encode(errors="backslashreplace")
