"""What a system heard in each recording, and the table that holds it."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from os import PathLike
from pathlib import Path

from dysarthric.audio.segments import AudioSegment
from dysarthric.corpus import Stream, Utterance
from dysarthric.datasets import locales, manifest
from dysarthric.errors import AudioError, FileError
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, LEGACY_NORMALIZER
from dysarthric.metrics.wer_wrr import normalized_pairs
from dysarthric.signal import Signal
from dysarthric.tables import Row, format_csv, read_table
from dysarthric.transcript import Transcript

MAX_CHARACTERS = 500_000
"""The longest reference or hypothesis in a table: about nine hours of speech."""

COLUMNS = (
    *("id", "speaker", "audio", "reference", "hypothesis"),
    *("take", "severity", "day", "microphone"),
)
DERIVED_LABELS = ("group", "kind")
TRAINING_USE = "use in training"
"""The label that a result has only if its model learned from some of the scored takes."""
CONFIDENCE_DIGITS = 6

_CONFIDENCE = "confidence"
_MISSING_CONFIDENCES = (
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "none",
    "null",
    "nil",
    "missing",
    "unknown",
)
# Only a table with parts of files has this column. Their ``audio`` cell would mean the whole file.
_PART = "part of a file"
_PART_CELL = re.compile(r"(.+)#t=([^,]+),([^&]+)(?:&channel=(\d{1,4}))?", re.DOTALL)

# This column lets a table that was made with every microphone be scored the same way again.
_SCORING, _EVERY_RECORDING, _ONCE = "scoring", "every recording", "once a take"
ALIASES = {
    **{name: manifest.ALIASES[name] for name in COLUMNS if name in manifest.ALIASES},
    "reference": (
        "ref",
        "references",
        "reference text",
        "ground truth",
        "truth",
        "text",
        "prompt",
        "raw trans",
    ),
    "hypothesis": (
        "hyp",
        "hypotheses",
        "hypothesis text",
        "prediction",
        "pred",
        "pred text",
        "raw hypos",
    ),
}
_fixed_cells = attrgetter(*COLUMNS)


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One scored recording. The labels are those of its ``Utterance``.

    Attributes:
        id: The recording's.
        speaker: Who spoke.
        audio: The file; empty if there is none.
        reference: What was said, before normalising.
        hypothesis: What the system heard, before normalising.
        take: The act of speaking.
        severity: Empty if unknown.
        day: Empty if unknown.
        microphone: Empty if unknown.
        extra: Any other labels.
        stream: Loads the audio of a recording that is not a whole file.
        confidence: How sure the system was; higher is surer. ``None`` if it did not say.
    """

    id: str
    speaker: str
    audio: str
    reference: str
    hypothesis: str
    take: str
    severity: str = ""
    day: str = ""
    microphone: str = ""
    extra: Mapping[str, str] = field(default_factory=dict, hash=False)
    stream: Stream | None = field(default=None, compare=False, repr=False)
    confidence: float | None = None

    @property
    def language(self) -> str:
        """The tag that its texts are normalised for."""
        return locales.language_of(self.extra)

    @classmethod
    def of(cls, utterance: Utterance, heard: Transcript) -> "Hypothesis":
        """An utterance with its transcript, labelled just as a saved table would read back."""
        return cls(
            utterance.id.strip(),
            _speaker(utterance.speaker),
            str(utterance.path or ""),
            utterance.text,
            heard.text,
            utterance.take.strip() or utterance.id.strip(),
            utterance.severity,
            utterance.day,
            utterance.microphone,
            {_own_column(name, TRAINING_USE): value for name, value in utterance.extra.items()},
            None if utterance.path else utterance.streams["audio"],
            round(float(heard.confidence), CONFIDENCE_DIGITS),
        )


@dataclass(frozen=True)
class _UnknownPart:
    """Keeps a whole file from being played for a part whose times are unusable."""

    written: str

    def __call__(self) -> Signal:
        raise AudioError(self.written, "invalid start or end time")


def apply_language(rows: Iterable[Hypothesis], language: str) -> list[Hypothesis]:
    """Return the rows, with the tag ``language`` on each that states none."""
    return [
        row
        if locales.get_stated_language(row.extra)
        else replace(row, extra={**row.extra, locales.LABEL: language})
        for row in rows
    ]


def is_same_reference(first: str, second: str) -> bool:
    """Whether two texts can be the same words, such as "911" and "nine one one"."""
    # The first normalizer ignored signs and kept markup, and stored tables passed its check.
    pairs = (
        normalized_pairs(first, second, normalizer=name)[0]
        for name in (DEFAULT_NORMALIZER, LEGACY_NORMALIZER)
    )
    return any(a == b for a, b in pairs)


def extra_labels(rows: Iterable[Hypothesis]) -> list[str]:
    """The names in any row's ``extra``."""
    return list(dict.fromkeys(name for row in rows for name in row.extra))


def fingerprint(rows: Iterable[Hypothesis]) -> str:
    """A digest of the texts, which survives a change of line endings or of encoding."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(ascii((row.reference.split(), row.hypothesis.split())).encode())
    return digest.hexdigest()


def format_hypotheses(rows: Sequence[Hypothesis], *, every_recording: bool) -> bytes:
    """The contents of ``hypotheses.csv``."""
    extras = extra_labels(rows)
    scoring = _EVERY_RECORDING if every_recording else _ONCE
    has_parts = any(_part_cell(row.stream) for row in rows)
    return format_csv(
        [*COLUMNS, _SCORING, _CONFIDENCE, *extras, *[_PART] * has_parts],
        (
            [*_fixed_cells(row), scoring, row.confidence, *map(row.extra.get, extras)]
            + ([_part_cell(row.stream)] if has_parts else [])
            for row in rows
        ),
    )


def read_hypotheses(path: str | PathLike[str]) -> tuple[list[Hypothesis], bool]:
    """Any system's table, and whether it says that every recording of a take counts.

    Raises:
        FileError: The table is unreadable, empty or ambiguous.
    """
    return from_records(read_table(path, ("reference", "hypothesis"), ALIASES), path)


def from_records(
    records: Iterable[Row], path: str | PathLike[str]
) -> tuple[list[Hypothesis], bool]:
    """As ``read_hypotheses``, for rows that have been read from ``path``."""
    rows: list[Hypothesis] = []
    lines: dict[tuple[str, str, str], int] = {}
    takes: dict[tuple[str, str], tuple[int, str]] = {}
    shared: dict[str, str] = {}
    every_recording = True
    for record in records:
        line, cells = record.line, record.cells
        part = _part(cells, path)
        every_recording &= cells.pop(_SCORING, "") == _EVERY_RECORDING
        name, speaker, audio, reference, heard, take, *others = [cells.pop(c, "") for c in COLUMNS]
        name = name.strip() or audio or f"row {len(rows) + 1}"
        speaker = _speaker(speaker)
        # Labels and prompts recur in most rows, so one copy of each is kept.
        speaker, reference, severity, day, microphone = (
            shared.setdefault(value, value) for value in (speaker, reference, *others)
        )
        confidence = _confidence(cells.pop(_CONFIDENCE, ""), path, line)
        extra = {_own_column(column): value for column, value in cells.items()}
        take = take.strip() or name

        if max(len(reference), len(heard)) > MAX_CHARACTERS:
            raise FileError(path, f"line {line} has over {MAX_CHARACTERS:,} characters; split it")
        if (first := lines.setdefault((speaker, name, microphone), line)) != line:
            raise FileError(
                path, f"lines {first} and {line} are both {name!r}; give each row its own id"
            )
        first, text = takes.setdefault((speaker, take), (line, reference))
        if text != reference and not is_same_reference(text, reference):
            raise FileError(
                path,
                f"lines {first} and {line} share the take {take!r} but not the reference; "
                "if the column counts repetitions, rename it",
            )
        fixed = (name, speaker, audio, reference, heard, take, severity, day, microphone)
        rows.append(Hypothesis(*fixed, extra, part, confidence))
    if not rows:
        raise FileError(path, "the table has no rows to score")
    return rows, every_recording


def _part_cell(stream: Stream | None) -> str:
    if not isinstance(stream, AudioSegment):
        return stream.written if isinstance(stream, _UnknownPart) else ""
    start, end, channel = stream.span
    return f"{stream.path}#t={start},{end}" + ("" if channel is None else f"&channel={channel}")


def _part(cells: dict[str, str], table: str | PathLike[str]) -> Stream | None:
    """The part of a file that a row names, in our own column or else as a manifest would."""
    if written := cells.pop(_PART, ""):
        if not (found := _PART_CELL.fullmatch(written)):
            return _UnknownPart(written)
        file, channel = found[1], int(found[4]) if found[4] else None
        start, end = map(manifest.seconds, found.group(2, 3))
    # In our own tables an offset is only a label, perhaps of a part that has since been cut out.
    elif "offset" in cells and cells.get("audio") and _SCORING not in cells:
        file, channel, start = cells["audio"], None, manifest.seconds(cells["offset"] or 0)
        end = start + manifest.seconds(cells["duration"]) if cells.get("duration") else math.inf
        if (start, end) == (0, math.inf):
            return None
    else:
        return None
    span = manifest.span(start, end, channel)
    if isinstance(span, str):
        return _UnknownPart(written or file)
    return AudioSegment(Path(table).absolute().parent / file, span)


def _confidence(written: str, path: str | PathLike[str], line: int) -> float | None:
    number = written.strip().replace(",", ".").replace("\u2212", "-")
    if number.lower() in _MISSING_CONFIDENCES or not number.strip("-\u2013\u2014.?"):
        return None
    try:
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FileError(
            path,
            f"line {line}: the confidence {written[:40]!r} is not a number; "
            "if the column is a label, rename it",
        )
    return value


def _speaker(written: str) -> str:
    """One spelling for names that differ only in how their letters are encoded."""
    return unicodedata.normalize("NFKC", written).strip() or manifest.UNKNOWN_SPEAKER


def _own_column(label: str, *also_reserved: str) -> str:
    """A name for one of the corpus's own labels that cannot be taken for one of ours."""
    name = " ".join(label.lower().split())
    reserved = (*COLUMNS, *DERIVED_LABELS, _SCORING, _CONFIDENCE, _PART, *also_reserved)
    return f"corpus {name}" if name in reserved else name
