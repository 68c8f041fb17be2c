"""The fusion experiment's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from dysarthric.corpus import Skipped
from dysarthric.experiments import characters, outcome
from dysarthric.experiments.comparison import Comparison
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.outcome import DIFFERENCE_COLUMNS, RATE_COLUMNS, Outcome
from dysarthric.fusion.recipe import SYSTEMS, Recipe
from dysarthric.reports import Table
from dysarthric.reports.paths import last_part
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.skips import describe_skips
from dysarthric.reports.summary import facts_of
from dysarthric.reports.table import percent, plural, probability

if TYPE_CHECKING:
    from dysarthric.fusion.inputs import Faces


class Fusion(Outcome):
    """The result of ``fusion``. It prints as its table and notices.

    Attributes:
        conditions: For each, the systems measured against audio alone. For a language written
            without spaces, their ``wer`` figures are the CER.
        faces: For lips, the frames without a face in ``training`` and in the ``test``.
        skipped: The recordings that no system could use.
        seconds: The time in the training loop, for the shared ``start`` and for each system.
    """

    kind, title = "fusion experiment", "Audio with a second stream"

    def __init__(
        self,
        scores: Mapping[str, Mapping[str, Evaluation]],
        recipe: Recipe,
        facts: Mapping[str, str],
        faces: "Mapping[str, Faces]",
        skipped: Sequence[Skipped],
        seconds: Mapping[str, float],
    ) -> None:
        self._first = scores["clean"][SYSTEMS[0]]
        shared = {"decoder": self._first.protocol.settings["decoder"]}
        protocol = replace(self._first.protocol, settings=shared)
        super().__init__(protocol, {**facts, **facts_of(asdict(recipe))})
        by_word = {name: Comparison(systems) for name, systems in scores.items()}
        self.conditions = {name: each.by_character or each for name, each in by_word.items()}
        self.faces, self.skipped, self.seconds = dict(faces), list(skipped), dict(seconds)
        self._rate = "CER" if by_word["clean"].by_character else "WER"

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        lines = [f"In the {part} videos, {faces}" for part, faces in self.faces.items()]
        alike: dict[str, list[Skipped]] = {}
        for item in self.skipped:  # A reason's particulars are in brackets.
            alike.setdefault(item.reason.partition(" (")[0], []).append(item)
        lines += [
            f"Left out {plural(len(items), 'recording')}, such as {last_part(items[0].item)}: "
            f"{items[0].reason}."
            for items in alike.values()
        ]
        if self._rate == "CER":
            lines.append(characters.METHOD)
        return [*lines, *self._first.notices]

    def tables(self) -> list[Table]:
        """Each system in each condition, against audio alone."""
        rows = []
        for condition, comparison in self.conditions.items():
            summaries, differences = comparison.overall
            corrected, alone = outcome.corrected(differences), summaries[SYSTEMS[0]].wer
            for system, summary in summaries.items():
                against = [""] * 5
                if system in differences:
                    fewer = 1 - (summary.wer or 0) / alone if alone else None
                    cells = outcome.difference_cells(differences[system])
                    against = [percent(fewer), *cells, probability(corrected[system])]
                rows.append([f"{condition}: {system}", *outcome.rate_cells(summary), *against])
        overall = self.conditions["clean"].overall.summaries[SYSTEMS[0]]
        unit = "character" if self._rate == "CER" else "word"
        note = (
            f"{plural(overall.takes, 'test take')} with {plural(overall.counts.words, unit)}. "
            f"{self._facts['Protocol']} Noise: {self._facts['Noise']}. Differences from audio "
            "alone are in points; below 0 is better. Holm's correction is within a condition."
        )
        columns = ["System", self._rate, RATE_COLUMNS[1], "Fewer errors", *DIFFERENCE_COLUMNS]
        return [Table("Systems", [*columns, "p, Holm"], rows, note)]

    def plots(self) -> dict[str, Plot]:
        """Each system's error rate, by condition."""
        rows = {
            name: [Estimate(each.wer, each.interval) for each in found.overall.summaries.values()]
            for name, found in self.conditions.items()
        }
        return {self._rate: Plot(f"{self._rate} (%)", SYSTEMS, rows)}

    def _figures(self) -> dict[str, Any]:
        conditions = {
            name: {
                **found.overall.to_dict(),
                "corrected_p": outcome.corrected(found.overall.differences),
                "by_speaker": {who: each.to_dict() for who, each in found.by("speaker").items()},
            }
            for name, found in self.conditions.items()
        }
        return {
            "rate": self._rate,
            "conditions": conditions,
            "faces": {part: faces._asdict() for part, faces in self.faces.items()},
            "skipped": describe_skips(self.skipped),
            "training_seconds": self.seconds,
        }
