"""What a user is told about training an inversion model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from dysarthric import storage
from dysarthric.corpus import Skipped
from dysarthric.inversion.inverter import Inverter
from dysarthric.reports import Curves, Table, summary_page
from dysarthric.reports.result import Printable
from dysarthric.reports.skips import redact_skips, skip_notices, skip_tables
from dysarthric.reports.summary import facts_of
from dysarthric.reports.table import MISSING
from dysarthric.training.history import History


def run_notices(history: History) -> list[str]:
    """What went otherwise than planned in a training."""
    notices = []
    if history.stopped != "finished":
        notices.append(f"Training stopped after {history.steps:,} steps: {history.stopped}.")
    if history.kept_step == 0:
        notices.append("Training never improved on its starting weights, which were kept.")
    return notices


@dataclass(frozen=True)
class InversionReport(Printable):
    """The result of ``train``. It prints as its tables.

    Attributes:
        inverter: The trained model.
        settings: The recipe, with its system filled in.
        recordings: How many were used, with those of a pooled background corpus.
        history: The training loop's. For GBM-FT, that of the fine-tuning.
        notices: What a reader must not miss.
        skipped: What was left out.
    """

    inverter: Inverter
    settings: Mapping[str, Any]
    recordings: int
    history: History
    notices: Sequence[str]
    skipped: Sequence[Skipped]

    @property
    def _validated(self) -> dict[int, float]:
        points = self.history.validations
        return {point.step: point.figures["correlation"] for point in points if point.figures}

    def tables(self) -> list[Table]:
        """The run in one row."""
        history = self.history
        validated = self._validated.get(history.kept_step)
        row = {
            "System": self.settings["system"],
            "Recordings": f"{self.recordings:,}",
            "Channels": f"{len(self.inverter.names):,}",
            "Steps": f"{history.steps:,}",
            "Minutes": f"{history.seconds / 60:.1f}",
            "Validation correlation": MISSING if validated is None else f"{validated:z.3f}",
        }
        return [Table("Training", list(row), [list(row.values())])]

    def redact(self) -> Self:
        """Return the copy that is saved with the inverter, which names no file."""
        skipped, naming_notices = redact_skips(self.skipped), skip_notices(self.skipped)
        notices = [*skip_notices(skipped), *(n for n in self.notices if n not in naming_notices)]
        settings = dict(self.settings)
        for name in filter(settings.get, ("encoder", "xvector")):
            settings[name] = storage.redact_model(settings[name]) or "a local model"
        return replace(self, settings=settings, notices=notices, skipped=skipped)

    def to_dict(self) -> dict[str, Any]:
        """All but the model, ready for JSON."""
        return {
            "settings": dict(self.settings),
            "recordings": self.recordings,
            "notices": list(self.notices),
            "skipped": [asdict(item) for item in self.skipped],
            "history": self.history.to_dict(),
        }

    def page(self) -> bytes:
        """An offline HTML page, with the curves."""
        series: dict[str, Sequence[tuple[float, float]]] = dict(self.history.series())
        series["validation correlation"] = [*self._validated.items()]
        return summary_page(
            "Articulatory inversion",
            notices=self.notices,
            tables=[*self.tables(), *skip_tables(self.skipped)],
            curves={"Training": Curves("Step", "Loss or correlation", series)},
            facts=facts_of({name: v for name, v in self.settings.items() if v is not None}),
        )
