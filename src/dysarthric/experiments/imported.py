"""Transcripts from listeners or a service, joined to recordings whose references are known."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dysarthric.datasets import locales
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import hypotheses
from dysarthric.experiments.evaluation import Evaluation, select_normalizer
from dysarthric.experiments.hypotheses import TRAINING_USE, Hypothesis
from dysarthric.experiments.protocol import ALL_MICROPHONES, Protocol
from dysarthric.experiments.scoring import once_a_take
from dysarthric.tables import Row, read_table

MAX_SYSTEMS = 100
"""The most listeners or systems in one table that transcribe the same recordings."""

_ALIASES = {
    **hypotheses.ALIASES,
    "id": (*hypotheses.ALIASES["id"], "clip id", "utterance"),
    "audio": (*hypotheses.ALIASES["audio"], "clip", "recording"),
    "listener": ("listener id", "listener name", "rater", "transcriber", "annotator"),
    "system": ("service", "engine", "model"),
}
# Beside a column that is plainly the hypothesis, these mean something else.
_VAGUE = ("transcript", "transcription", "text", "heard", "response", "answer")
_EXTENSION = re.compile(r"\.(?!\d+$)[a-z0-9]{2,4}$")
_DEPTH = 8

_Parts = tuple[str, ...]


class Transcripts(NamedTuple):
    """One system's rows as a table gives them, perhaps without references."""

    table: Path
    rows: Sequence[Hypothesis]
    protocol: Protocol


def read_systems(table: Path) -> dict[str, Transcripts]:
    """Each listener's or system's rows, by name; the name is empty if the table holds only one.

    Raises:
        FileError: The table is unreadable or ambiguous.
    """
    records = _records(table)
    if records and not records[0].cells.keys() & {"id", "audio", "reference"}:
        raise FileError(table, "no column named 'id' or 'audio' says which recording a row is")
    groups: dict[str, list[Row]] = {}
    spellings: dict[str, str] = {}
    for record in records:
        locales.label_unrecognized_language(record.cells)
        record.cells.pop("confidence", None)  # Listeners give theirs in words.
        name = " ".join(" ".join(record.cells.pop(c, "") for c in ("system", "listener")).split())
        name = f"listener {name}" if name.isdigit() else name
        groups.setdefault(spellings.setdefault(_folded(name), name), []).append(record)

    clips = [
        {tuple(r.cells.get(column) for column in ("speaker", "id", "audio")) for r in group}
        for group in groups.values()
    ]
    # Listeners who shared the recordings out among them make one system together.
    if len(groups) < 2 or sum(map(len, clips)) == len(set().union(*clips)):
        groups = {"": records}
    elif "" in groups:
        raise FileError(table, f"line {groups[''][0].line} names no listener or system")
    elif not set.intersection(*clips):
        raise FileError(table, "no recording was transcribed by every listener; split the table")
    elif len(groups) > MAX_SYSTEMS:
        raise FileError(table, f"more than {MAX_SYSTEMS} listeners or systems; split the table")

    systems = {}
    for name, group in groups.items():
        rows, every = hypotheses.from_records(group, table)
        kept = rows if every else once_a_take(rows, None, table)
        microphone, unused = ALL_MICROPHONES if every else None, len(rows) - len(kept)
        protocol = Protocol(table.name, microphone=microphone, unused_recordings=unused)
        systems[name] = Transcripts(table, kept, protocol)
    return systems


def completed(systems: Sequence[Evaluation | Transcripts]) -> list[Evaluation]:
    """Evaluations of all the systems. Tables take their references and labels from the others.

    A row that names no known recording stays as it is, and so is left out of a comparison.

    Raises:
        DysarthricError: No system has references, or a table's rows cannot be told apart.
    """
    evaluations = [each for each in systems if isinstance(each, Evaluation)]
    if len(evaluations) == len(systems):
        return evaluations
    known = [row for each in evaluations for row in each.rows]
    for each in systems:
        if not known and isinstance(each, Transcripts) and any(r.reference for r in each.rows):
            beside = each.table.absolute().parent
            known = [replace(row, audio=row.audio and str(beside / row.audio)) for row in each.rows]
    if not known:
        raise DysarthricError(
            "no table has a column 'reference'; add one, or name a folder of results as well"
        )
    recordings = _Recordings(known)
    normalizer = select_normalizer(evaluations)
    return [
        system
        if isinstance(system, Evaluation)
        else recordings.completed(
            system.table, system.rows, replace(system.protocol, normalizer=normalizer)
        )
        for system in systems
    ]


class _Recordings:
    """Rows with references, to be found by id or by audio file."""

    def __init__(self, rows: Iterable[Hypothesis]) -> None:
        self._endings = cache(_endings)  # Every table names the same recordings.
        self._speakers: set[str] = set()
        self._named: dict[tuple[str, str | _Parts], dict[tuple[str, str], Hypothesis]] = {}
        for row in rows:
            self._speakers.add(speaker := _folded(row.speaker))
            keys: list[str | _Parts] = [row.id, *self._endings(row.audio)]
            for key in keys:
                for owner in ("", speaker):
                    self._named.setdefault((owner, key), {}).setdefault((speaker, row.id), row)

    def completed(self, table: Path, rows: Sequence[Hypothesis], protocol: Protocol) -> Evaluation:
        names = {row.audio or row.id for row in rows}
        uses = Counter(end for name in names for end in self._endings(name))
        taken: dict[tuple[str, str], str] = {}
        done = []
        for row in rows:
            if not (known := self._find(row, uses, table)):
                done.append(row)
                continue
            if (first := taken.setdefault((known.speaker, known.id), row.id)) != row.id:
                raise FileError(table, f"{first!r} and {row.id!r} are the same recording")
            # What another system learned from says nothing about this one.
            extra = {name: label for name, label in known.extra.items() if name != TRAINING_USE}
            extra.update(row.extra)
            said, heard = row.reference or known.reference, row.hypothesis
            done.append(
                replace(known, reference=said, hypothesis=heard, extra=extra, confidence=None)
            )
        if not taken and not any(row.reference for row in rows):
            raise FileError(
                table,
                f"no row has the id or file of a known recording; the first is {rows[0].id!r}",
            )
        return Evaluation(done, protocol)

    def _find(self, row: Hypothesis, uses: Counter[_Parts], table: Path) -> Hypothesis | None:
        written = row.audio or row.id
        endings = self._endings(written)
        hints = (_folded(row.speaker), *reversed(endings[0][:-1] if endings else ()))
        owner = next((hint for hint in hints if hint in self._speakers), "")
        by_id = self._named.get((owner, row.id), {})
        by_file: dict[tuple[str, str], Hypothesis] = {}
        for ending in endings:
            found = self._named.get((owner, ending), {})
            # Other folders are overlooked only where the rest is unique on both sides.
            if found and (ending == endings[0] or len(found) == uses[ending] == 1):
                by_file = found
                break
        matches = [by_id[key] for key in by_id if key in by_file] or [*(by_file or by_id).values()]
        if len(matches) > 1:
            raise FileError(
                table,
                f"{written!r} could be {matches[0].id!r} or {matches[1].id!r}; "
                "give its folders, its speaker or its id",
            )
        return matches[0] if matches else None


def _records(table: Path) -> list[Row]:
    try:
        return list(read_table(table, ["hypothesis"], _ALIASES))
    except FileError as error:
        if not error.cause.startswith("no column named"):
            raise
    references = tuple(name for name in _ALIASES["reference"] if name not in _VAGUE)
    vague = _ALIASES | {"reference": references, "hypothesis": _VAGUE}
    return list(read_table(table, ["hypothesis"], vague))


def _endings(path: str) -> list[_Parts]:
    """A path's last parts, from many to one. The extension goes, since services need conversion."""
    bare = _EXTENSION.sub("", _folded(path).strip('"'))
    parts = tuple(part for part in re.split(r"[\\/]", bare) if part.strip("."))[-_DEPTH:]
    return [parts[start:] for start in range(len(parts))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()
