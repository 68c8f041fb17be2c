"""What a user is told about an adaptation run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from dysarthric.corpus import Skipped
from dysarthric.metrics import Difference, Summary
from dysarthric.reports import Curves, Table, summary_page
from dysarthric.reports.result import Printable
from dysarthric.reports.skips import MAX_NAMES, redact_skips, skip_notices, skip_tables
from dysarthric.reports.summary import facts_of
from dysarthric.reports.table import counts, interval_cells, percent, plural, points, probability
from dysarthric.training.history import History

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Gain:
    """Word errors on recordings that were not trained on and did not choose the checkpoint.

    Attributes:
        before: Of the recogniser that the run started from.
        after: Of the personal one.
        difference: After less before, with a paired test over takes.
        repeated_prompts: How many of the takes have a text that was also trained on.
        recordings: Their files, or their ids. They are not saved.
    """

    before: Summary
    after: Summary
    difference: Difference
    repeated_prompts: int
    recordings: Sequence[str]

    @property
    def is_conclusive(self) -> bool:
        """Whether the difference is more than chance would give."""
        return self.difference.p_value < _SIGNIFICANCE

    def table(self) -> Table:
        """Both rates and their difference."""
        rows = [
            [name, percent(summary.wer), interval_cells(summary.interval)[0], percent(summary.cer)]
            for name, summary in (("Before", self.before), ("After", self.after))
        ]
        change = interval_cells(self.difference.interval, signed=True)[0]
        rows.append(["Change, in points", points(self.difference.wer, signed=True), change, ""])
        note = (
            f"{plural(self.before.takes, 'take')} with {plural(self.before.counts.words, 'word')}; "
            f"{self.repeated_prompts:,} of their texts were also said in training. "
            f"Paired test: p {probability(self.difference.p_value)}."
        )
        return Table("On held-out recordings", ["", "WER", "95% interval", "CER"], rows, note)


@dataclass(frozen=True)
class TrainingReport(Printable):
    """The record of ``finetune`` or ``personalize``. It prints as its tables.

    Attributes:
        settings: The model, the corpus and the recipe, with every default filled in.
        amounts: The recordings and the seconds, as heard, for training and for validation.
        skipped: What was left out, by the corpus's reader or by the check before training.
        lacking: How many texts hold each character that the model does not have.
        history: The training loop's; ``None`` if no weights were trained.
        gain: For ``personalize``, unless no recording could be held out.
        remarks: Anything else that the user should know.
    """

    settings: Mapping[str, Any]
    amounts: Mapping[str, tuple[int, float]]
    skipped: Sequence[Skipped]
    lacking: Mapping[str, int]
    history: History | None
    gain: Gain | None = None
    remarks: Sequence[str] = field(default_factory=tuple)

    @property
    def kept_start(self) -> bool:
        """Whether validation showed no gain, so that the weights are unchanged."""
        return self.history is not None and self.history.kept_step == 0

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures must not miss."""
        notices = [*data_notices(self.skipped, self.lacking), *self.remarks]
        if self.history and self.history.stopped != "finished":
            epochs = f"{self.history.epochs:.1f} of {self.settings['epochs']} epochs"
            notices.append(f"Training stopped after {epochs}: {self.history.stopped}.")
        if self.kept_start:
            notices.append(
                "Validation showed no gain, so the weights that it started from are kept."
            )
        elif self.gain and self.gain.is_conclusive and (self.gain.difference.wer or 0) > 0:
            notices.append("It did worse than before on the test. Check the texts for mistakes.")
        elif self.gain and not self.gain.is_conclusive:
            notices.append(
                f"{plural(self.gain.before.takes, 'held-out take')}: too few to tell whether the "
                "word error rate changed. Record more, and update the profile."
            )
        return notices

    def tables(self) -> list[Table]:
        """The data, the validation before and after, and any held-out result."""
        rows = [
            [name.capitalize(), *counts(recordings), f"{seconds / 60:.1f}"]
            for name, (recordings, seconds) in self.amounts.items()
        ]
        tables = [Table("Recordings", ["For", "Recordings", "Minutes, as heard"], rows)]
        if history := self.history:
            by_step = {point.step: point.figures for point in history.validations}
            rows = [
                [name, *counts(step), f"{by_step[step].get('loss', float('nan')):.2f}"]
                + [percent(by_step[step].get(rate)) for rate in ("wer", "cer")]
                for name, step in (("Start", 0), ("Kept", history.kept_step))
            ]
            note = "These recordings chose the checkpoint, so the gain on them is flattering."
            tables.append(
                Table("Validation, greedy", ["", "Step", "Loss", "WER", "CER"], rows, note)
            )
        return [*tables, self.gain.table()] if self.gain else tables

    def redact(self) -> Self:
        """Return the copy that is saved with the model, which names no recording."""
        gain = self.gain and replace(self.gain, recordings=[])
        return replace(self, skipped=redact_skips(self.skipped), gain=gain)

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        gain = self.gain and {
            **asdict(self.gain),
            "before": self.gain.before.to_dict(),
            "after": self.gain.after.to_dict(),
            "conclusive": self.gain.is_conclusive,
        }
        return {
            "settings": dict(self.settings),
            "amounts": {n: {"recordings": r, "seconds": s} for n, (r, s) in self.amounts.items()},
            "held_out": gain,
            "kept_start": self.kept_start,
            "notices": self.notices,
            "skipped": [asdict(item) for item in self.skipped],
            "lacking": dict(self.lacking),
            "history": self.history and self.history.to_dict(),
        }

    def page(self, title: str) -> bytes:
        """An offline HTML page, with the loss curves."""
        facts, tables = facts_of(self.settings), [*self.tables(), *skip_tables(self.skipped)]
        curves = {"Loss": loss_curves(self.history)} if self.history else {}
        return summary_page(title, notices=self.notices, tables=tables, curves=curves, facts=facts)


def loss_curves(history: History) -> Curves:
    """Each training loss and the validation loss, by step."""
    series = {f"Training: {name}": points for name, points in history.series().items()}
    validated = [(p.step, p.figures["loss"]) for p in history.validations if "loss" in p.figures]
    return Curves("Step", "Loss, in nats a token", {**series, "Validation": validated})


def data_notices(
    skipped: Sequence[Skipped], lacking: Mapping[str, int], max_names: int = MAX_NAMES
) -> list[str]:
    """One line for each reason why recordings were left out, and one for missing characters."""
    notices = skip_notices(skipped, max_names)
    if lacking:
        notices.append(
            f"The model's vocabulary lacks {listed(lacking)}. Accented letters are trained as "
            "plain ones; a text with anything else is left out."
        )
    return notices


def listed(lacking: Mapping[str, int], most: int = 12) -> str:
    """The commonest characters, for a message."""
    commonest = ", ".join(repr(item) for item, _ in Counter(lacking).most_common(most))
    return commonest if len(lacking) <= most else f"{commonest} and {len(lacking) - most} more"
