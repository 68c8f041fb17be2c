"""Several systems, side by side on the takes that they share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, NamedTuple

from dysarthric import storage
from dysarthric.experiments import (
    breakdown,
    characters,
    comparison_report,
    leaks,
    side_by_side,
)
from dysarthric.experiments.breakdown import OVERALL, STANDARD_LABELS
from dysarthric.experiments.evaluation import Evaluation, describe_unclassified, select_normalizer
from dysarthric.experiments.files import (
    FORMAT_VERSION,
    SUMMARY_FILES,
    summary_files,
)
from dysarthric.experiments.hypotheses import TRAINING_USE
from dysarthric.experiments.matching import shared_rows
from dysarthric.experiments.side_by_side import SIDE_BY_SIDE
from dysarthric.experiments.sources import Source, open_results
from dysarthric.metrics import Difference, Summary, resampling
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, LEGACY_NORMALIZER, check_normalizer
from dysarthric.reports.plot import Plot
from dysarthric.reports.result import Printable
from dysarthric.reports.table import (
    Table,
    plural,
)


class Contrast(NamedTuple):
    """One group of takes under each system.

    Attributes:
        summaries: Each system's figures.
        differences: Each later system against the first.
    """

    summaries: Mapping[str, Summary]
    differences: Mapping[str, Difference]

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            "systems": {name: each.to_dict() for name, each in self.summaries.items()},
            "differences": {name: asdict(each) for name, each in self.differences.items()},
        }

    def to_character_dict(self) -> dict[str, Any]:
        """The rates and differences of ``Comparison.by_character``, ready for JSON."""
        differences = {name: asdict(each) for name, each in self.differences.items()}
        return {
            "cer": {name: each.wer for name, each in self.summaries.items()},
            "differences": {name: {"cer": d.pop("wer"), **d} for name, d in differences.items()},
        }


class Comparison(Printable):
    """The result of ``compare``. It prints as its tables.

    Attributes:
        systems: The evaluations by name. The others are measured against the first.
        left_out: For each system, the ids of its recordings that some other system lacks.
        learned_takes: For each system that was trained or validated on shared takes, how many.
        overall: The figures on everything shared.
        normalizer: The name of the normalizer that every system is scored with.
    """

    def __init__(self, systems: Mapping[str, Evaluation], normalizer: str | None = None) -> None:
        self.normalizer = normalizer or select_normalizer(systems.values())
        self.systems = {name: each.rescore(self.normalizer) for name, each in systems.items()}
        self._rescored = {
            name: each.protocol.normalizer
            for name, each in systems.items()
            if each.protocol.normalizer != self.normalizer
        }
        self.left_out = {}
        self._tallies = {}
        shared = shared_rows(self.systems)
        for name, system in self.systems.items():
            kept = set(shared[name])
            self.left_out[name] = [row.id for at, row in enumerate(system.rows) if at not in kept]
            self._tallies[name] = system.tally.select(shared[name])
        self._first = next(iter(self.systems))
        rows = {name: [each.rows[at] for at in shared[name]] for name, each in systems.items()}
        self._shared = rows
        self._rate = "WER"
        self.learned_takes = {
            name: takes for name, own in rows.items() if (takes := leaks.learned_takes(own))
        }
        self._leak_labels = [TRAINING_USE] if self.learned_takes else []
        self._rows = leaks.marked(
            rows[self._first],
            (any(map(leaks.is_learned, same)) for same in zip(*rows.values(), strict=True)),
        )
        # Only the first system's labels count, since another's table may have none.
        first = self._tallies[self._first]
        for name, tally in self._tallies.items():
            self._tallies[name] = replace(tally, speakers=first.speakers, takes=first.takes)
        self._word_tally = first
        self.overall = self._contrast(range(len(self._rows)))
        self._breakdowns: dict[str, dict[str, Contrast]] = {}

    def by(self, label: str) -> dict[str, Contrast]:
        """The figures of each group, for any label that ``Evaluation.by`` takes."""
        if label not in self._breakdowns:
            groups = breakdown.group_rows(
                self._rows,
                self._word_tally,
                label.lower(),
                is_legacy=self.normalizer == LEGACY_NORMALIZER,
            )
            self._breakdowns[label] = {name: self._contrast(at) for name, at in groups.items()}
        return self._breakdowns[label]

    @cached_property
    def by_character(self) -> "Comparison | None":
        """For a language written without spaces, the comparison with each character as a word.

        Its ``wer`` figures are then the CER, and the tables and the report show those.
        """
        if not characters.is_unspaced(row.reference for row in self._rows):
            return None
        other = copy(self)
        other._tallies = {
            name: characters.recounted(tally, self._shared[name])
            for name, tally in self._tallies.items()
        }
        other._rate, other._breakdowns, other.by_character = "CER", {}, None
        other.overall = other._contrast(range(len(self._rows)))
        return other

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        compared = self.overall.summaries[self._first].takes
        leaked = [
            f"{name} was trained or validated on {takes:,} of the "
            f"{plural(compared, 'compared take')}, so these figures flatter it. "
            f"Only takes that are {leaks.HELD_OUT} give a fair comparison."
            for name, takes in self.learned_takes.items()
        ]
        scoring = [
            f"{name} was rescored with the normaliser {self.normalizer}; "
            f"its own figures use {previous}."
            for name, previous in self._rescored.items()
        ]
        if not scoring and self.normalizer != DEFAULT_NORMALIZER:
            scoring.append(f"Scored with the normaliser {self.normalizer}.")
        if self.normalizer != LEGACY_NORMALIZER:
            scoring += describe_unclassified(self._rows)
        return (
            leaked
            + scoring
            + [
                f"Left out of {name}: {plural(len(ids), 'recording')} of its "
                f"{len(self.systems[name].rows):,}, with no match in another system."
                for name, ids in self.left_out.items()
                if ids
            ]
        )

    def tables(self) -> list[Table]:
        """The main figures as text."""
        return [table for table, _ in reversed(self.sections())]

    def sections(self) -> list[tuple[Table, Plot]]:
        """The overall differences, then each breakdown that has several groups."""
        if self.by_character:
            return self.by_character.sections()
        groups = self.by("group") if len(self.by("group")) > 1 else {}
        section = partial(comparison_report.section, systems=self.systems, rate=self._rate)
        sections = [
            section(f"Difference in {self._rate}", "Group", {**groups, OVERALL: self.overall})
        ]
        for label in (*self._leak_labels, "severity", "kind", "speaker"):
            if len(self.by(label)) > 1 or label in self._leak_labels:
                title = breakdown.title("Difference", label)
                sections.append(section(title, label.capitalize(), self.by(label)))
        return sections

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        content = {
            **self._figures(Contrast.to_dict),
            **({"learned_takes": self.learned_takes} if self.learned_takes else {}),
            "left_out": self.left_out,
            "protocols": {name: system.protocol.to_dict() for name, system in self.systems.items()},
            "methods": self.systems[self._first].protocol.methods | {"test": resampling.TEST},
        }
        if self.by_character:
            figures = self.by_character._figures(Contrast.to_character_dict)
            content["characters"] = {**figures, "method": characters.METHOD}
        return storage.stamped("comparison", FORMAT_VERSION, content)

    def save(
        self, folder: str | PathLike[str], *, overwrite: bool = False, include_audio: bool = False
    ) -> None:
        """Write ``results.json``, ``side_by_side.csv`` and ``report.html``, as ``compare`` does."""
        shown = self.by_character or self
        speakers = breakdown.group_rows(self._rows, self._word_tally, "speaker")
        page = comparison_report.render(
            shown, self._shared, speakers, shown._rate, include_audio=include_audio
        )
        files = summary_files(page, self.to_dict())
        files[SIDE_BY_SIDE] = side_by_side.table(self._shared, shown._tallies)
        storage.write_files(folder, files, overwrite=overwrite)

    def _figures(self, encode: Callable[[Contrast], dict[str, Any]]) -> dict[str, Any]:
        by = {
            label: {name: encode(each) for name, each in self.by(label).items()}
            for label in (*STANDARD_LABELS, *self._leak_labels)
        }
        return {"overall": encode(self.overall), "by": by}

    def _contrast(self, positions: Sequence[int]) -> Contrast:
        tallies = {name: tally.select(positions) for name, tally in self._tallies.items()}
        summaries = {name: tally.summary() for name, tally in tallies.items()}
        first = tallies.pop(self._first)
        return Contrast(summaries, {name: t.difference_from(first) for name, t in tallies.items()})


def compare(
    results: Iterable[Source] | Mapping[str, Source],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    include_audio: bool = False,
    normalizer: str | None = None,
) -> Comparison:
    """Measure each system against the first, on the takes that all of them scored.

    Args:
        results: Evaluations, their folders, or tables of transcripts: two or more systems in all.
            A mapping gives them names; otherwise they are named after their files or models.
            A table needs ``hypothesis`` and ``id`` or ``audio``, and may hold several systems
            in a column ``listener`` or ``system``.
        out: A folder for ``results.json``, ``side_by_side.csv`` and ``report.html``.
        overwrite: Replace an earlier comparison.
        include_audio: Put the clips that the report shows into it. They are health data.
        normalizer: The name of the normalizer for every system. By default the one that the
            results share, or else ``"standard-2"``.

    Raises:
        DysarthricError: They share no take, or give one take different references.
    """
    check_normalizer(normalizer or DEFAULT_NORMALIZER)
    files = (*SUMMARY_FILES, SIDE_BY_SIDE)
    systems = open_results(results, "compare", out, files, overwrite=overwrite)
    comparison = Comparison(systems, normalizer)
    if out is not None:
        comparison.save(out, overwrite=overwrite, include_audio=include_audio)
    return comparison
