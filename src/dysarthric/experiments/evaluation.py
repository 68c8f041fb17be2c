"""One system's transcripts of one corpus, with their figures."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dysarthric import storage
from dysarthric.corpus import UNCLASSIFIED, Skipped, classify_severity
from dysarthric.datasets.sap import TRANSCRIPT, references
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import breakdown, evaluation_report, hypotheses, leaks, legacy_scoring
from dysarthric.experiments.breakdown import CORPUS_LABELS, OVERALL, STANDARD_LABELS, Breakdown
from dysarthric.experiments.files import FORMAT_VERSION, HYPOTHESES, RESULTS, summary_files
from dysarthric.experiments.hypotheses import TRAINING_USE, Hypothesis
from dysarthric.experiments.protocol import ALL_MICROPHONES, Protocol
from dysarthric.metrics import (
    Overlap,
    Rejection,
    Summary,
    Tally,
    WordPair,
    rejection_curve,
    wer_wrr,
)
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, LEGACY_NORMALIZER
from dysarthric.metrics.sap import METHOD, Rates, error_rates
from dysarthric.metrics.summary import numbered
from dysarthric.reports.result import Printable
from dysarthric.reports.skips import describe_skips
from dysarthric.reports.table import Table, percent, plural, summary_table

_FORMAT = "evaluation"
_STORED_CONFUSIONS = 100
_ALIGNED_AT_ONCE = 8192
_SUSPECT_TRIGRAM_SHARE = 0.8
_MAX_NAMED_LABELS = 10


class Evaluation(Printable):
    """The result of ``evaluate`` or ``score``. It prints as its tables.

    Attributes:
        rows: The scored recordings.
        protocol: How they were obtained.
        skipped: What the corpus's reader, or a paper's protocol, left out.
        unreadable: Recordings that could not be read. They are in no figure.
        overlaps: What each text that the user supplied holds of the prompts, by its label.
        tally: Each row's counts.
        sap_method: How ``sap`` was computed.
    """

    def __init__(
        self,
        rows: Iterable[Hypothesis],
        protocol: Protocol | None = None,
        skipped: Iterable[Skipped] = (),
        unreadable: Iterable[Skipped] = (),
        overlaps: Mapping[str, Overlap] | None = None,
    ) -> None:
        self.rows = tuple(rows)
        if not self.rows:
            raise DysarthricError("there is nothing to score")
        self.protocol = protocol or Protocol()
        self.skipped = tuple(skipped)
        self.unreadable = tuple(unreadable)
        self.overlaps = dict(overlaps or {})
        self.sap_method = METHOD
        self._is_legacy = self.protocol.normalizer == LEGACY_NORMALIZER
        self._confused: Counter[tuple[str, str]] = Counter()
        words, characters = [], []
        for start in range(0, len(self.rows), _ALIGNED_AT_ONCE):
            part = self.rows[start : start + _ALIGNED_AT_ONCE]
            pairs = wer_wrr.normalized_pairs(
                (row.reference for row in part),
                (row.hypothesis for row in part),
                map(self.get_language, part),
                self.protocol.normalizer,
            )
            words.append(wer_wrr.word_counts(pairs, self._confused))
            characters.append(wer_wrr.character_counts(pairs))
        self.tally = Tally(
            np.concatenate(words),
            np.concatenate(characters),
            numbered(row.speaker for row in self.rows),
            numbered((row.speaker, row.take) for row in self.rows),
        )
        self._breakdowns: dict[str, Breakdown] = {}

    def __repr__(self) -> str:
        return f"<Evaluation: WER {percent(self.wer)} on {plural(len(self.rows), 'recording')}>"

    def get_language(self, row: Hypothesis) -> str:
        """Return the tag that the row's texts are normalized for."""
        return legacy_scoring.get_language(row) if self._is_legacy else row.language

    def rescore(self, normalizer: str = DEFAULT_NORMALIZER) -> "Evaluation":
        """Return the same transcripts scored with the named ``normalizer``."""
        if normalizer == self.protocol.normalizer:
            return self
        protocol = replace(self.protocol, normalizer=normalizer)
        return Evaluation(self.rows, protocol, self.skipped, self.unreadable, self.overlaps)

    @cached_property
    def overall(self) -> Summary:
        """The figures of all the recordings together."""
        return self.tally.summary()

    @property
    def wer(self) -> float | None:
        """The pooled word error rate, as a fraction; ``None`` without reference words."""
        return self.overall.wer

    @cached_property
    def sap(self) -> Rates | None:
        """The Speech Accessibility Project's figures, if every row has a ``sap transcript``."""
        if not all(TRANSCRIPT in row.extra for row in self.rows):
            return None
        said = (references(row.extra[TRANSCRIPT]) for row in self.rows)
        return error_rates(said, (row.hypothesis for row in self.rows))

    def by(self, label: str) -> Breakdown:
        """The figures of each group of recordings.

        Args:
            label: ``"speaker"``, ``"severity"``, ``"group"`` (dysarthric or control), ``"kind"``
                (words or sentences), or any other label of the corpus, such as ``"day"``.
        """
        label = label.lower()
        if label not in self._breakdowns:
            groups = breakdown.group_rows(self.rows, self.tally, label, is_legacy=self._is_legacy)
            summaries = {name: self.tally.select(at).summary() for name, at in groups.items()}
            self._breakdowns[label] = Breakdown(label, summaries)
        return self._breakdowns[label]

    @cached_property
    def rejection(self) -> dict[str, list[Rejection]]:
        """For each group of ``overview``, the figures as the least confident rows are rejected.

        It is empty unless the confidences differ.
        """
        if len({row.confidence for row in self.rows}) < 2:
            return {}
        groups = breakdown.group_rows(self.rows, self.tally, "group", is_legacy=self._is_legacy)
        groups = {**(groups if len(groups) > 1 else {}), OVERALL: list(range(len(self.rows)))}
        return {
            name: rejection_curve(self.tally.select(at), [self.rows[i].confidence for i in at])
            for name, at in groups.items()
        }

    def confusions(self, kind: str, limit: int) -> list[tuple[WordPair, int]]:
        """The commonest errors of a kind, with their counts; ties are in alphabetical order.

        Args:
            kind: ``"substitution"``, ``"deletion"`` or ``"insertion"``.
            limit: How many.
        """
        found = (
            (-count, said, heard)
            for (said, heard), count in self._confused.items()
            if wer_wrr.kind_of(said, heard) == kind
        )
        return [
            (WordPair(said, heard), -count) for count, said, heard in heapq.nsmallest(limit, found)
        ]

    @cached_property
    def learned_takes(self) -> int:
        """How many of the scored takes the model was trained or validated on."""
        return leaks.learned_takes(self.rows)

    @property
    def leak_notices(self) -> list[str]:
        """One line if there are ``learned_takes``, with the WER of the others."""
        if not self.learned_takes:
            return []
        rest = self.by(TRAINING_USE).get(leaks.HELD_OUT)
        return [
            f"The model was trained or validated on {self.learned_takes:,} of the "
            f"{plural(self.overall.takes, 'scored take')}, so these figures flatter it. "
            + (
                f"On the other {plural(rest.takes, 'take')}, the WER is {percent(rest.wer)}."
                if rest
                else "No take is left to tell how it does on new recordings."
            )
        ]

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        notices = self.leak_notices
        if self.protocol.normalizer != DEFAULT_NORMALIZER:
            notices.append(
                f"Scored with the normaliser {self.protocol.normalizer}. These figures do not "
                f"compare with those under the default, {DEFAULT_NORMALIZER}."
            )
        if not self._is_legacy:
            notices += describe_unclassified(self.rows)
        if self.unreadable:
            notices.append(
                f"{plural(len(self.unreadable), 'recording')} could not be read and went "
                "unscored. The report and results.json say which, and why."
            )
        if empty := int((self.tally.lengths == 0).sum()):
            notices.append(
                f"Recordings with an empty reference: {empty:,}. "
                "Any words heard in them count as insertions."
            )
        if not any(row.hypothesis for row in self.rows):
            notices.append("Every hypothesis is empty.")
        notices += [
            f"The {label} holds {found.sentences_found:,} of the "
            f"{plural(found.sentences, 'test sentence')} whole, so these figures say little "
            "about sentences that it lacks."
            for label, found in self.overlaps.items()
            if found.sentences_found
        ]
        # An n-gram model holds a sentence in pieces, never whole.
        notices += [
            f"The {label} holds {percent(found.trigram_share)} of the test prompts' trigrams, so "
            "it may have been made from them."
            for label, found in self.overlaps.items()
            if not found.sentences_found and (found.trigram_share or 0) >= _SUSPECT_TRIGRAM_SHARE
        ]
        spellings: dict[str, str] = {}
        for speaker in self.by("speaker"):
            first = spellings.setdefault(speaker.casefold().rstrip("."), speaker)
            if first != speaker:
                notices.append(f"{first!r} and {speaker!r} are counted as two speakers.")
                break
        return notices

    def overview(self) -> Table:
        """Dysarthric and control speakers, where there are both, and everyone together."""
        return summary_table("Overall", "Group", self.headline())

    def headline(self) -> dict[str, Summary]:
        """The groups of ``overview``."""
        groups = self.by("group")
        return {**(groups if len(groups) > 1 else {}), OVERALL: self.overall}

    def breakdowns(self) -> list[Breakdown]:
        """By any use in training, then by severity, kind and speaker where there are several."""
        several = [name for name in ("severity", "kind", "speaker") if len(self.by(name)) > 1]
        return [self.by(name) for name in (*self._leak_labels, *self._corpus_labels, *several)]

    @property
    def _leak_labels(self) -> list[str]:
        return [TRAINING_USE] if self.learned_takes else []

    @cached_property
    def _corpus_labels(self) -> list[str]:
        return [n for n in CORPUS_LABELS if len({row.extra.get(n) or "" for row in self.rows}) > 1]

    def tables(self) -> list[Table]:
        """The main figures as text."""
        breakdowns = (each.table for each in reversed(self.breakdowns()))
        overlaps, sap = evaluation_report.overlap_tables(self), evaluation_report.sap_tables(self)
        return [*overlaps, *breakdowns, self.overview(), *sap]

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        confusions = [
            {**pair._asdict(), "count": count}
            for kind in wer_wrr.ERROR_KINDS
            for pair, count in self.confusions(kind, _STORED_CONFUSIONS)
        ]
        content = {
            "overall": self.overall.to_dict(),
            **({"learned_takes": self.learned_takes} if self.learned_takes else {}),
            **({"sap": {**asdict(self.sap), "method": self.sap_method}} if self.sap else {}),
            "by": {
                label: self.by(label).to_dict()
                for label in (*STANDARD_LABELS, *self._leak_labels, *self._corpus_labels)
            },
            "rejection": {
                name: [point.to_dict() for point in curve] for name, curve in self.rejection.items()
            },
            "overlap": {label: asdict(each) for label, each in self.overlaps.items()},
            "confusions": confusions,
            "unreadable": describe_skips(self.unreadable),
            "skipped": describe_skips(self.skipped),
            "protocol": self.protocol.to_dict(),
            "methods": self.protocol.methods,
            "texts_sha256": hypotheses.fingerprint(self.rows),
        }
        return storage.stamped(_FORMAT, FORMAT_VERSION, content)

    def files(self, *, include_audio: bool = False) -> dict[str, bytes]:
        """What ``save`` writes, by file name."""
        every = self.protocol.microphone == ALL_MICROPHONES
        return {
            HYPOTHESES: hypotheses.format_hypotheses(self.rows, every_recording=every),
            **summary_files(
                evaluation_report.render(self, include_audio=include_audio), self.to_dict()
            ),
        }

    def save(
        self, folder: str | PathLike[str], *, overwrite: bool = False, include_audio: bool = False
    ) -> None:
        """Write ``hypotheses.csv``, ``results.json`` and ``report.html``.

        Args:
            folder: Created if need be. Its other files are left alone.
            overwrite: Replace those three files.
            include_audio: Put the misrecognised recordings in the report. They are health data.

        Raises:
            FileError: A file exists, or the folder cannot be written to.
        """
        storage.write_files(folder, self.files(include_audio=include_audio), overwrite=overwrite)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Evaluation":
        """Open a saved evaluation. Its figures are worked out again from ``hypotheses.csv``.

        Raises:
            FileError: The files are missing, damaged, of a newer format, or not from one run.
        """
        return storage.read_together(Path(folder, RESULTS), lambda: cls._read(folder))

    @classmethod
    def _read(cls, folder: str | PathLike[str]) -> "Evaluation":
        results, table = Path(folder, RESULTS), Path(folder, HYPOTHESES)
        stored = storage.read_json(results, _FORMAT, FORMAT_VERSION)
        with storage.damage_errors(results, "results"):
            protocol = Protocol.from_dict(stored["protocol"])
            skipped, unreadable = (
                [Skipped(str(each["item"]), str(each["reason"])) for each in stored[key]]
                for key in ("skipped", "unreadable")
            )
            overlaps = {
                label: Overlap.from_dict(each) for label, each in stored.get("overlap", {}).items()
            }
            expected = stored["texts_sha256"]
            sap = stored.get("sap") if protocol.normalizer == LEGACY_NORMALIZER else None
            if sap:  # The rules that gave these rates have been replaced.
                rates = (None if sap[key] is None else float(sap[key]) for key in ("wer", "cer"))
                sap = Rates(*rates), str(sap["method"])
        rows, _ = hypotheses.read_hypotheses(table)
        if hypotheses.fingerprint(rows) != expected:
            raise FileError(table, f"changed since {RESULTS} was written; score it to a new folder")
        evaluation = cls(rows, protocol, skipped, unreadable, overlaps)
        if sap:
            evaluation.sap, evaluation.sap_method = sap
        return evaluation


def describe_unclassified(rows: Iterable[Hypothesis]) -> list[str]:
    """Return one notice that names the ambiguous severity labels, if there are any."""
    severities = {row.severity for row in rows}
    labels = sorted(label for label in severities if classify_severity(label) == UNCLASSIFIED)
    if not labels:
        return []
    names = ", ".join(repr(label[:40]) for label in labels[:_MAX_NAMED_LABELS])
    if len(labels) > _MAX_NAMED_LABELS:
        names += f" and {len(labels) - _MAX_NAMED_LABELS:,} more"
    return [
        f"Ambiguous severity labels, counted as neither dysarthric nor control: {names}. "
        "Write control, mild, moderate or severe to assign them."
    ]


def select_normalizer(evaluations: Iterable[Evaluation]) -> str:
    """Return the normalizer that all the evaluations share, or else the default."""
    names = {evaluation.protocol.normalizer for evaluation in evaluations}
    return names.pop() if len(names) == 1 else DEFAULT_NORMALIZER
