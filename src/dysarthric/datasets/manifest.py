"""Any corpus, described by a table with one row for each recording."""

import gc
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from math import inf
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from dysarthric import ema, video
from dysarthric.audio import segments
from dysarthric.audio.segments import WHOLE, Span
from dysarthric.corpus import CONTROL, Corpus, Skipped, Stream, Utterance, classify_severity
from dysarthric.datasets import files, locales, markup, speakers, torgo
from dysarthric.datasets.identifiers import DefaultIdentifiers
from dysarthric.datasets.locator import Locator
from dysarthric.ema.files import EmbeddedAudio
from dysarthric.errors import FileError
from dysarthric.storage import expand_home
from dysarthric.tables import Row, read_table
from dysarthric.text import normalize

REQUIRED = ("audio", "text")
ALIASES = {
    "audio": (
        *("path", "file", "file name", "file path", "wav", "wav file", "wav path"),
        *("wav filename", "audio file", "audio path", "audio filename", "audio filepath"),
    ),
    "text": ("transcript", "transcription", "sentence", "prompt", "reference", "word", "words"),
    "speaker": ("speaker id", "spk", "spk id", "client id", "participant", "participant id"),
    "severity": (),
    "id": ("utterance id", "utt id"),
    "take": ("take id",),
    "day": ("visit", "session"),
    "microphone": ("mic",),
}
"""The other headings that each column may have."""

UNKNOWN_SPEAKER = "unknown"
"""The speaker of a row that names none."""

EXTRA_PREFIX = "extra:"
"""Marks a column as an extra label, although the rest of its name has a meaning."""

COMMAND = "a command, which is never run"
URL = "a URL, which is never fetched"

_DEFAULT_LABELS = {
    "speaker": UNKNOWN_SPEAKER,
    **dict.fromkeys(("id", "take", "severity", "day", "microphone"), ""),
}
_WHOLE_NUMBER = re.compile(r"\d+\.0")
_URL = re.compile(r"[A-Za-z][\w+.-]+://")
_LATEST_SECONDS = 10**7
_VIDEO_COLUMNS = ("video", "video_path", "video_file", "video_filename", "video_filepath")


class Entry(NamedTuple):
    """A row of labels, and the audio file that it describes, with any other streams by name."""

    row: Row
    audio: Path
    streams: Mapping[str, Stream] = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class _Excerpt(Row):
    """A row that describes part of its file."""

    span: Span


Listing: TypeAlias = Iterable[tuple[Row, Span | str]]
"""Rows with ``audio`` and ``text``, each with its part of the file or a reason to skip it."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    # Rows hold no cycles, yet searching them for some would double a large manifest's load time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def load(path: str | PathLike[str], *, needs_texts: bool = True) -> Corpus:
    """Read a manifest: a CSV, TSV, xlsx or JSON Lines table. No audio is decoded.

    It needs the columns ``audio``, a path relative to the table, and ``text``. It may have
    ``speaker``, ``severity``, ``id``, ``take``, ``day`` and ``microphone``; any other column goes
    into ``extra``. For TORGO's files, labels that are not given come from the path. A row with an
    ``offset`` and a ``duration``, in seconds, is that part of its file. Tags such as ``<UNK>``
    and ``[noise]`` are removed from texts.

    ``ema`` names a track file, which becomes the stream ``"ema"``; ``ema_rate``, ``ema_channels``
    and ``ema_sensors`` are the options of :func:`dysarthric.ema.read`. ``video`` becomes the stream
    ``"lips"``. Neither is opened until it is used. Without ``needs_texts``, ``text`` may be empty
    or absent.

    Returns:
        Utterances in the table's order, except that the rows of a take are brought together.
        Rows with no file or no text, and repeated rows, are in ``skipped``.

    Raises:
        FileError: The table is unreadable or ambiguous, or none of its rows is usable.
    """
    table = expand_home(path)
    skipped: list[Skipped] = []
    read = partial(listing, needs_texts=needs_texts)
    entries = usable_entries([table], read, skipped, needs_texts=needs_texts)
    return assemble(entries, skipped, table, table.stem)


def listing(table: Path, *, needs_texts: bool = True, needs_duration: bool = True) -> Listing:
    """A manifest's rows.

    Without ``needs_duration``, an ``offset`` alone or with a ``duration`` of 0 means the rest of
    the file, as in NeMo. In other tables it may be the end of a word, beside an onset.
    """
    rows = list(read_table(table, REQUIRED if needs_texts else ["audio"], ALIASES))
    divided = {row.cells["audio"] for row in rows if row.cells.get("offset")}
    for row in rows:
        row.cells.setdefault("text", "")
        # The first segment of a file may leave its offset out.
        offset = row.cells.get("offset") or ("0" if row.cells["audio"] in divided else "")
        duration = row.cells.get("duration")
        if not offset:
            yield row, WHOLE
        elif duration and (needs_duration or seconds(duration) != 0):
            start = seconds(offset)
            yield row, span(start, start + seconds(duration))
        elif not needs_duration:
            yield row, span(seconds(offset), inf)
        else:
            yield row, "offset without a duration" if seconds(offset) > 0 else WHOLE


def seconds(written: object) -> float:
    """A time as a table gives it; NaN, which ``span`` refuses, if it is no number."""
    try:
        return float(str(written).replace(",", "."))
    except ValueError:
        return float("nan")


def span(start: float, end: float, channel: int | None = None) -> Span | str:
    """That part of a file, or why there is none."""
    # Rounded, so that sums which differ in their last bit name the same part.
    start, end = round(start, 6) + 0.0, round(end, 6)
    if not (0 <= start < min(end, _LATEST_SECONDS) and (end < _LATEST_SECONDS or end == inf)):
        return "invalid start or end time"
    if round(end - start, 6) < files.MIN_SECONDS:
        return files.TOO_SHORT
    return Span(start, end, channel)


def assemble(
    entries: Sequence[Entry], skipped: Sequence[Skipped], source: Path, name: str
) -> Corpus:
    """The corpus of these rows, with defaults for the labels that they lack.

    Raises:
        FileError: There are no rows, or their ids or takes conflict. It names ``source``.
    """
    columns = dict.fromkeys(name for entry in entries for name in entry.row.cells)
    others = {name.removeprefix(EXTRA_PREFIX): name for name in columns if name not in ALIASES}

    id_rows: dict[str, Row] = {}
    takes: dict[str, list[Utterance]] = {}
    terms = ""
    identifiers = DefaultIdentifiers(entry.audio for entry in entries)
    has_language = not others.keys().isdisjoint(locales.TOOLKIT_LABELS)
    for row, audio, streams in entries:
        part = row.span if isinstance(row, _Excerpt) else WHOLE
        labels = _DEFAULT_LABELS.copy()
        if clip := torgo.identify(str(audio)):
            terms = torgo.TERMS
            labels |= _torgo_labels(clip) | ({} if clip.id in id_rows else {"id": clip.id})
        labels |= {name: value for name in labels if (value := row.cells.get(name, "").strip())}
        labels["id"] = labels["id"] or identifiers.build_id(audio, part)
        labels["take"] = labels["take"] or identifiers.build_take(audio, part)
        extra = {label: row.cells.get(name, "") for label, name in others.items()}
        if has_language and not extra.get(locales.LABEL):
            extra[locales.LABEL] = locales.get_stated_language(extra)
        utterance = Utterance(
            id=labels["id"],
            speaker=_label(labels["speaker"]),
            text=" ".join(row.cells["text"].split()),
            take=labels["take"],
            streams={"audio": segments.stream(audio, part), **streams},
            severity=_severity(labels["severity"]),
            day=_label(labels["day"]),
            microphone=clip.microphone if clip else _label(labels["microphone"]).lower(),
            extra=extra,
        )
        if (first := id_rows.setdefault(utterance.id, row)) is not row:
            raise FileError(
                source,
                f"lines {first.line} and {row.line} give different recordings the id "
                f"{utterance.id!r}; make the ids unique or rename the column",
            )
        take = takes.setdefault(utterance.take, [])
        if take and row.cells.get("take") and not _same_speech(take[0], utterance):
            raise FileError(
                source,
                f"lines {id_rows[take[0].id].line} and {row.line} share the take "
                f"{utterance.take!r} but not the speaker, day and text; if the column counts "
                "repetitions, rename it",
            )
        take.append(utterance)

    ordered = speakers.unify_speakers(
        u for take in takes.values() for u in sorted(take, key=_is_not_head)
    )
    return files.require_utterances(Corpus(tuple(ordered), tuple(skipped), name, terms), source)


def usable_entries(
    tables: Iterable[Path],
    read: Callable[[Path], Listing],
    skipped: list[Skipped],
    bases: Callable[[Path], Iterable[Path]] = lambda table: [table.parent],
    *,
    needs_texts: bool = True,
) -> list[Entry]:
    """One entry for each audio file, or part of one, that exists and has one text.

    Args:
        tables: The files that list recordings.
        read: Gives the rows of one.
        skipped: Receives the other rows.
        bases: Gives the folders in which a table's relative paths are tried, in order.
        needs_texts: Whether a row without a text is skipped.
    """

    def skip(table: Path, row: Row, reason: str) -> None:
        skipped.append(Skipped(f"{table} line {row.line} ({row.cells['audio']})", reason))

    mentions: dict[Hashable, list[tuple[Path, Entry]]] = {}
    for table in tables:
        locators = [Locator(base / table.name) for base in bases(table)]
        beside = [Locator(base / table.name) for base in bases(table)]
        for row, part in read(table):
            written = row.cells["audio"].strip()
            text = row.cells.get("text", "")
            row.cells["text"] = markup.strip_non_speech_tags(text)
            if isinstance(part, str):
                skip(table, row, part)
            elif written.endswith("|"):
                skip(table, row, COMMAND)
            elif _URL.match(written):
                skip(table, row, URL)
            elif not (found := next(filter(None, (at.find(written) for at in locators)), None)):
                skip(table, row, files.MISSING_FILE)
            elif needs_texts and not row.cells["text"].strip():
                skip(table, row, "no text")
            elif needs_texts and "\n" in text and markup.is_time_aligned(text):
                skip(table, row, "text with times; keep only the words")
            elif found[1].st_size == 0:
                skip(table, row, files.EMPTY_FILE)
            else:
                kept = WHOLE if segments.is_whole(found[0], part) else part
                described = row if kept is WHOLE else _Excerpt(row.line, row.cells, kept)
                streams = _streams(row.cells, found[0], kept, partial(_locate, table, beside))
                entry = Entry(described, found[0], streams)
                mentions.setdefault((files.identity(*found), kept), []).append((table, entry))

    entries = []
    for group in mentions.values():
        (_, first), *repeats = group
        if all(_same_text(first.row.cells["text"], e.row.cells["text"]) for _, e in repeats):
            entries.append(first)
            for table, entry in repeats:
                skip(table, entry.row, "duplicate row")
        else:
            for table, entry in group:
                skip(table, entry.row, "same file listed with different texts")
    return entries


def _streams(
    cells: Mapping[str, str], audio: Path, part: Span, locate: Callable[[str], Path]
) -> dict[str, Stream]:
    """A row's streams, but for a plain audio file. Their faults show only when they are read."""
    streams: dict[str, Stream] = {}
    cells = {name.replace(" ", "_"): value.strip() for name, value in cells.items()}
    tracks = locate(cells["ema"]) if cells.get("ema") else None
    if audio.name.lower().endswith(".mat"):
        streams["audio"], tracks = EmbeddedAudio(audio, part), tracks or audio
    if tracks:
        is_torgo = tracks.suffix.lower() == ".pos" and torgo.identify(str(audio))
        sensors = cells.get("ema_sensors") or (ema.TORGO if is_torgo else None)
        rate, names = cells.get("ema_rate"), cells.get("ema_channels")
        streams["ema"] = ema.TrackFile(tracks, rate, names, sensors, part)
    if film := next(filter(None, map(cells.get, _VIDEO_COLUMNS)), None):
        streams["lips"] = video.MouthFile(locate(film), part)
    return streams


def _locate(table: Path, locators: Sequence[Locator], written: str) -> Path:
    for locator in locators:
        with suppress(FileError):
            if found := locator.find(written):
                return found[0]
    return table.parent.absolute() / written


def _torgo_labels(clip: torgo.Clip) -> dict[str, str]:
    severity = torgo.SEVERITIES.get(clip.speaker, "")
    return {"take": clip.take, "speaker": clip.speaker, "day": clip.day, "severity": severity}


@lru_cache(maxsize=4096)
def _label(typed: str) -> str:
    """One spelling for labels that look alike, so that they form one group."""
    label = " ".join(unicodedata.normalize("NFKC", typed).split())
    # pandas writes whole numbers this way when their column has a gap.
    return label[:-2] if _WHOLE_NUMBER.fullmatch(label) else label


def _severity(typed: str) -> str:
    severity = _label(typed).lower().rstrip(".")
    return CONTROL if classify_severity(severity) == CONTROL else severity


def _same_text(first: str, second: str) -> bool:
    return first == second or normalize(first) == normalize(second)


def _same_speech(first: Utterance, second: Utterance) -> bool:
    same_speaker = speakers.fold_speaker(first.speaker) == speakers.fold_speaker(second.speaker)
    return same_speaker and first.day == second.day and _same_text(first.text, second.text)


def _is_not_head(utterance: Utterance) -> bool:
    return utterance.microphone != "head"
