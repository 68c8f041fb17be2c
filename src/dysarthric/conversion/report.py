"""What a user is told about training a converter."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from dysarthric.corpus import Skipped
from dysarthric.reports import Curves, Table, summary_page
from dysarthric.reports.result import Printable
from dysarthric.reports.skips import redact_skips, skip_notices, skip_tables
from dysarthric.reports.summary import facts_of
from dysarthric.reports.table import counts
from dysarthric.training.history import History


@dataclass(frozen=True)
class ConversionReport(Printable):
    """The record of ``train``. It prints as its tables.

    Attributes:
        settings: The recipe, with every default filled in.
        amounts: The recordings and the seconds of speech of the source and of the target.
        skipped: What was left out.
        history: The training loop's.
    """

    settings: Mapping[str, Any]
    amounts: Mapping[str, tuple[int, float]]
    skipped: Sequence[Skipped]
    history: History

    @property
    def notices(self) -> list[str]:
        """What a reader must not miss."""
        notices, history = skip_notices(self.skipped), self.history
        if history.stopped != "finished":
            notices.append(f"Training stopped after {history.steps:,} steps: {history.stopped}.")
        return notices

    def tables(self) -> list[Table]:
        """The recordings, and the run."""
        rows = [
            [name.capitalize(), *counts(recordings), f"{seconds / 60:.1f}"]
            for name, (recordings, seconds) in self.amounts.items()
        ]
        run = [
            self.settings["size"],
            *counts(self.history.steps),
            f"{self.history.seconds / 60:.1f}",
        ]
        return [
            Table("Recordings", ["Voice", "Recordings", "Minutes of speech"], rows),
            Table("Training", ["Size", "Steps", "Minutes"], [run]),
        ]

    def redact(self) -> Self:
        """Return the copy that is saved with the converter, which names no recording."""
        return replace(self, skipped=redact_skips(self.skipped))

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        return {
            "settings": dict(self.settings),
            "amounts": {n: {"recordings": r, "seconds": s} for n, (r, s) in self.amounts.items()},
            "notices": self.notices,
            "skipped": [asdict(item) for item in self.skipped],
            "history": self.history.to_dict(),
        }

    def page(self) -> bytes:
        """An offline HTML page, with the loss curves."""
        return summary_page(
            "Voice conversion",
            notices=self.notices,
            tables=[*self.tables(), *skip_tables(self.skipped)],
            curves={"Loss": Curves("Step", "Loss, with its weight", self.history.series())},
            facts=facts_of(self.settings),
        )
