"""Lhotse's manifests: cuts, or recordings with supervisions."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from dysarthric.audio import SPEECH_RATE
from dysarthric.audio.segments import Span
from dysarthric.corpus import Corpus
from dysarthric.datasets import files, interchange, manifest
from dysarthric.errors import FileError
from dysarthric.storage import file_errors
from dysarthric.tables import MAX_BYTES, MAX_ROWS, Row

_Item: TypeAlias = Mapping[str, Any]

_NAME = re.compile(r"(?<![a-z])(cuts|supervisions)(?![a-z]).*\.jsonl?(\.gz)?$")
_FIELDS = ("id", "text", "speaker", "gender", "language")
_MAX_UNPACKED = 8 * MAX_BYTES  # A cut takes about ten times the space of a table's row.
_MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError, RecursionError)


def load(path: str | PathLike[str]) -> Corpus:
    """Index Lhotse manifests, one utterance for each supervision. No audio is decoded.

    Args:
        path: A JSON or JSON Lines file of cuts, optionally gzipped, one of supervisions or
            recordings with its partner beside it, or a folder of such files.

    Returns:
        Utterances whose other labels come from ``custom``. Audio that Lhotse would get by running
        a command, fetching a URL, mixing or perturbing is in ``skipped``.

    Raises:
        FileError: A manifest is damaged or lacks its partner, or no supervision is usable.
    """
    return interchange.load(path, _find, _read, "cuts.jsonl.gz or supervisions.jsonl.gz")


def is_manifest_folder(folder: files.Folder) -> bool:
    """Whether this folder holds manifests of cuts or supervisions."""
    return bool(_find(folder))


def is_manifest(path: Path) -> bool:
    """Whether this file starts with a cut, a supervision or a recording."""
    try:
        _, first = next(_items(path))
    except (FileError, StopIteration):
        return False
    return "supervisions" in first or any(
        first.keys() >= keys for keys in ({"sources", "num_samples"}, {"recording_id", "channel"})
    )


def encode(clips: Sequence[interchange.Clip], folder: Path) -> dict[str, bytes]:
    """Manifests of recordings, supervisions and cuts, by name."""
    recordings, supervisions, cuts = [], [], []
    for clip in clips:
        key, seconds = clip.labels["id"], clip.samples / SPEECH_RATE
        whole = {"id": key, "start": 0, "duration": seconds, "channel": 0}
        recording = {
            "id": key,
            "sources": [{"type": "file", "channels": [0], "source": str(clip.path)}],
            "sampling_rate": SPEECH_RATE,
            "num_samples": clip.samples,
            "duration": seconds,
        }
        supervision = {
            **whole,
            "recording_id": key,
            **{name: clip.labels[name] for name in _FIELDS if name in clip.labels},
            **clip.build_language_field("language"),
            "custom": {name: value for name, value in clip.labels.items() if name not in _FIELDS},
        }
        recordings.append(recording)
        supervisions.append(supervision)
        cuts.append(
            {**whole, "supervisions": [supervision], "recording": recording, "type": "MonoCut"}
        )
    kinds = {"recordings": recordings, "supervisions": supervisions, "cuts": cuts}
    return {
        f"{kind}.jsonl.gz": gzip.compress(interchange.encode_lines(items), mtime=0)
        for kind, items in kinds.items()
    }


def _find(folder: files.Folder) -> list[str]:
    kinds = {name: match[1] for name in folder.files if (match := _NAME.search(name))}
    paired = [n for n in kinds if kinds[n] == "supervisions" and _partner(n) in folder.files]
    # Cuts beside such pairs were made from them.
    names = paired or [name for name in kinds if kinds[name] == "cuts"] or list(kinds)
    # An uncompressed file of such a name may be someone's plain table.
    return [name for name in names if name.endswith(".gz") or is_manifest(folder.path / name)]


def _partner(name: str) -> str:
    return name.replace("supervisions", "recordings")


def _read(table: Path) -> manifest.Listing:
    recordings: dict[str, _Item] = {}
    for line, item in _items(table):
        try:
            if "sources" in item:
                partner = table.with_name(table.name.replace("recordings", "supervisions"))
                if partner == table:
                    raise FileError(table, "recordings have no texts; name their supervisions")
                yield from _read(partner)
                return
            if "recording_id" in item:
                recordings = recordings or _read_recordings(table)
                yield _supervised(line, item, {"recording": recordings.get(item["recording_id"])})
            elif item.get("type") in ("MixedCut", "PaddingCut"):
                yield Row(line, {"audio": str(item["id"])}), "a mixed or padded cut"
            elif supervisions := item["supervisions"]:
                yield from (_supervised(line, each, item) for each in supervisions)
            else:
                yield Row(line, {"audio": str(item["id"])}), "no text"
        except _MALFORMED as error:
            raise FileError(table, f"line {line} is not a Lhotse cut or supervision") from error


def _read_recordings(supervisions: Path) -> dict[str, _Item]:
    table = supervisions.with_name(_partner(supervisions.name))
    if table == supervisions or not table.is_file():
        raise FileError(
            supervisions,
            "supervisions need their recordings beside them, in a file with the same name but for "
            "'recordings' in place of 'supervisions'",
        )
    return {item["id"]: item for _, item in _items(table)}


def _supervised(line: int, supervision: _Item, cut: _Item) -> tuple[Row, Span | str]:
    fields = {"text": "", **{name: supervision[name] for name in _FIELDS if name in supervision}}
    labels = {**(cut.get("custom") or {}), **(supervision.get("custom") or {}), **fields}
    cells = {"text": "", **interchange.as_cells(labels), "audio": str(supervision["id"])}
    row = Row(line, cells)
    if not (recording := cut.get("recording")):
        return row, "no recording"
    channel = supervision.get("channel", 0)
    wanted = channel if isinstance(channel, list) else [channel]
    if not (sources := [each for each in recording["sources"] if wanted[0] in each["channels"]]):
        return row, "channel not in the recording"
    source = sources[0]
    if source["type"] not in ("file", "url", "command"):
        return row, "audio that is not in a file"
    cells["audio"] = str(source["source"])
    if source["type"] != "file":
        return row, manifest.COMMAND if source["type"] == "command" else manifest.URL
    if any(each["name"] != "Resample" for each in recording.get("transforms") or ()):
        return row, "audio that Lhotse alters as it loads"
    start = float(cut.get("start", 0)) + float(supervision["start"])
    picked = None if set(source["channels"]) <= set(wanted) else source["channels"].index(wanted[0])
    return row, manifest.span(start, start + float(supervision["duration"]), picked)


def _parse_array(path: Path, content: bytes, line: int) -> Iterator[tuple[int, _Item]]:
    """Parse a manifest that is one JSON array from ``line`` on. Items are numbered as lines are."""
    if len(content) > _MAX_UNPACKED:
        raise FileError(path, f"over {_MAX_UNPACKED >> 30} GiB; split it")
    try:
        items = [{**item} for item in json.loads(content)]
    except _MALFORMED as error:
        cause = f"line {line} is not one whole JSON object, nor the start of an array of them"
        raise FileError(path, cause) from error
    return enumerate(items, 1)


def _items(path: Path) -> Iterator[tuple[int, _Item]]:
    with (
        file_errors(path, "read"),
        (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file,
    ):
        line = size = 0
        has_items = False
        try:
            while text := file.readline(MAX_BYTES):
                line, size = line + 1, size + len(text)
                text = text.removeprefix(codecs.BOM_UTF8)
                if line > MAX_ROWS or size > _MAX_UNPACKED:
                    raise FileError(
                        path, f"over {MAX_ROWS:,} lines or {_MAX_UNPACKED >> 30} GiB; split it"
                    )
                if text.lstrip().startswith(b"[") and not has_items:
                    yield from _parse_array(path, text + file.read(_MAX_UNPACKED + 1 - size), line)
                elif text.strip():
                    has_items = True
                    yield line, {**json.loads(text)}
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FileError(path, "cut off, damaged, or not compressed with gzip") from error
        except _MALFORMED as error:
            raise FileError(path, f"line {line} is not one whole JSON object") from error
