"""Scoring transcripts that any system has made."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

from dysarthric import storage
from dysarthric.datasets import locales
from dysarthric.datasets.sap import TRANSCRIPT, is_manifest, references
from dysarthric.datasets.speakers import build_speaker_map
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import EVALUATION_FILES, HYPOTHESES
from dysarthric.experiments.hypotheses import Hypothesis, apply_language, read_hypotheses
from dysarthric.experiments.protocol import ALL_MICROPHONES, Protocol
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, check_normalizer


def score(
    table: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    microphone: str | None = None,
    include_audio: bool = False,
    sap: bool = False,
    language: str | None = None,
    normalizer: str = DEFAULT_NORMALIZER,
) -> Evaluation:
    """Score a table with the columns ``reference`` and ``hypothesis``.

    It may also have ``id``, ``speaker``, ``severity``, ``take``, ``microphone``, ``audio``,
    ``confidence`` and other labels. An empty hypothesis counts as deletions.

    Args:
        table: A CSV, TSV, xlsx or JSON Lines file.
        out: A folder for ``hypotheses.csv``, ``results.json`` and ``report.html``.
        overwrite: Replace earlier results.
        microphone: By default a take is scored once, from its first row, unless the table is
            from an evaluation of every recording. A name uses only that microphone's rows, and
            ``"all"`` scores every row.
        include_audio: Put the misrecognised recordings in the report. They are health data.
        sap: The references have the Speech Accessibility Project's markup. Resolve it, and also
            give that project's figures. A table with the columns of its manifests needs no flag.
        language: A tag or a name, for rows without ``locale``, ``language`` or ``lang``. By
            default they are English.
        normalizer: ``"standard-2"``, ``"whisper"`` or ``"standard-1"``.

    Raises:
        FileError: The table is unreadable or ambiguous, or ``out`` holds results.
    """
    table = Path(table)
    check_normalizer(normalizer)
    tag = locales.parse_language(language or "")
    if language and not tag:
        raise DysarthricError(
            f"unknown language {language!r}; expected a tag such as 'de' or 'zh-HK'"
        )
    if out is not None and Path(out, HYPOTHESES).resolve() == table.resolve():
        raise FileError(table, "the results would replace this table; choose another folder")
    rows, every_recording = read_hypotheses(table)
    rows = _unify_speakers(rows)
    for row in rows:
        locales.label_unrecognized_language(cast(dict[str, str], row.extra))
    if tag:
        rows = apply_language(rows, tag)
    if sap or is_manifest(table):
        rows = list(map(_without_markup, rows))
    if out is not None:
        storage.claim(out, EVALUATION_FILES, overwrite=overwrite)
    microphone = microphone or (ALL_MICROPHONES if every_recording else None)
    chosen = rows if microphone == ALL_MICROPHONES else once_a_take(rows, microphone, table)
    protocol = Protocol(
        table.name,
        microphone=microphone,
        unused_recordings=len(rows) - len(chosen),
        normalizer=normalizer,
    )
    evaluation = Evaluation(chosen, protocol)
    if out is not None:
        evaluation.save(out, overwrite=overwrite, include_audio=include_audio)
    return evaluation


def _unify_speakers(rows: list[Hypothesis]) -> list[Hypothesis]:
    """Give each speaker one spelling, as a corpus does, unless that would merge ids or takes."""
    names = build_speaker_map(row.speaker for row in rows)
    if len(set(names.values())) == len(names):
        return rows
    for label in ("id", "take"):
        keys = {(row.speaker, getattr(row, label)) for row in rows}
        if len({(names[speaker], value) for speaker, value in keys}) < len(keys):
            return rows
    return [replace(row, speaker=names[row.speaker]) for row in rows]


def _without_markup(row: Hypothesis) -> Hypothesis:
    extra = {TRANSCRIPT: row.reference, **row.extra}
    return replace(row, reference=references(extra[TRANSCRIPT]).text, extra=extra)


def once_a_take(
    rows: Sequence[Hypothesis], microphone: str | None, table: Path
) -> list[Hypothesis]:
    """Each take's first row, from one microphone or from any."""
    takes: dict[tuple[str, str], Hypothesis] = {}
    for row in rows:
        if microphone in (None, row.microphone):
            takes.setdefault((row.speaker, row.take), row)
    if not takes:
        present = ", ".join(sorted({row.microphone for row in rows} - {""})[:20]) or "none"
        raise FileError(table, f"no microphone {microphone!r} in the table; it has {present}")
    return list(takes.values())
