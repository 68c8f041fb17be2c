"""The figures of a command experiment, as tables, curves and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from dysarthric import reports
from dysarthric.corpus import Skipped
from dysarthric.experiments import command_scores as scores
from dysarthric.experiments.breakdown import OVERALL
from dysarthric.experiments.command_scores import Accuracy, Decision, Delay, WakeScores
from dysarthric.experiments.outcome import Outcome
from dysarthric.experiments.protocol import Protocol
from dysarthric.metrics.resampling import INTERVALS
from dysarthric.reports import Curves, Table
from dysarthric.reports.skips import skip_notices
from dysarthric.reports.table import counts, percent

_OFFSETS = (-6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6)
_LABELS = ("severity", "speaker")


class CommandResult(Outcome):
    """The result of ``commands``. It prints as its tables and notices.

    Attributes:
        decisions: Every test of a command.
        overall: Their totals.
        delays: Of the sampled takes that gave an event.
        wake: By wake phrase.
        wake_odds: The listener's default threshold.
        sweeps: Each wake phrase's errors at thresholds around that.
        skipped: What was left out.
    """

    kind, title = "command experiment", "Voice commands"

    def __init__(
        self,
        protocol: Protocol,
        facts: Mapping[str, str],
        *,
        decisions: Sequence[Decision],
        delays: Sequence[Delay],
        wake: Mapping[str, WakeScores],
        wake_odds: float,
        skipped: Sequence[Skipped],
    ) -> None:
        super().__init__(protocol, facts)
        self.decisions, self.delays, self.skipped = decisions, delays, skipped
        self.wake, self.wake_odds = dict(wake), wake_odds
        self.overall = Accuracy.of(decisions)
        self._groups = {label: scores.accuracy_by(decisions, label) for label in _LABELS}
        self.sweeps = {
            phrase: [own.at(wake_odds + offset) for offset in _OFFSETS]
            for phrase, own in wake.items()
        }

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        return skip_notices(self.skipped)

    def tables(self) -> list[Table]:
        """Accuracy, latency, and each wake phrase's sweep."""
        tables = [
            scores.accuracy_table(
                f"Commands by {label}", label.capitalize(), {**groups, OVERALL: self.overall}
            )
            for label, groups in self._groups.items()
            if len(groups) > 1 or (groups and label == "speaker")
        ]
        latency = [scores.latency_table(self.delays)] if self.delays else []
        return [*tables, *latency, *map(self._sweep_table, self.wake)]

    def curves(self) -> dict[str, Curves]:
        """For each wake phrase, its sweep and its default threshold."""
        curves = {}
        for phrase, sweep in self.sweeps.items():
            points = {p.threshold: (p.per_hour, p.missed / p.tests) for p in reversed(sweep)}
            series = {"all thresholds": list(points.values()), "default": [points[self.wake_odds]]}
            curves[f"Errors of {phrase!r}"] = Curves(
                "False wakes an hour", "Missed (%)", series, percent=True
            )
        return curves

    def page(self) -> bytes:
        """The contents of ``report.html``, without the methods that concern WER."""
        facts = {
            **self._facts,
            **self._protocol.describe_data(),
            "Recogniser": self._protocol.describe_system(),
            "Intervals": INTERVALS,
            "Versions": self._protocol.describe_methods()["Versions"],
        }
        return reports.summary_page(
            self.title,
            notices=self.notices,
            tables=self.tables(),
            curves=self.curves(),
            facts=facts,
        )

    def _sweep_table(self, phrase: str) -> Table:
        own = self.wake[phrase]
        rows = [
            [
                f"{p.threshold:g}{' (default)' * (p.threshold == self.wake_odds)}",
                *(percent(p.missed / p.tests), *counts(p.false_wakes)),
                *(f"{p.per_hour:.2f}", f"{p.upper_bound:.2f}"),
            ]
            for p in self.sweeps[phrase]
        ]
        note = (
            f"Takes tested: {len(own.tests):,}. Hours of background, summed over the profiles: "
            f"{own.seconds / 3600:.3g}, of which {percent(own.checked_seconds / own.seconds)} "
            "reached the second stage."
        )
        columns = ["Threshold", "Missed", "False wakes", "An hour", "95% upper bound"]
        return Table(f"Wake phrase {phrase!r}", columns, rows, note)

    def _figures(self) -> dict[str, Any]:
        wake = {
            phrase: {
                "default_threshold": self.wake_odds,
                "second_stage_share": own.checked_seconds / own.seconds,
                "sweep": [
                    {**p._asdict(), "per_hour": p.per_hour, "upper_bound": p.upper_bound}
                    for p in self.sweeps[phrase]
                ],
            }
            for phrase, own in self.wake.items()
        }
        return {
            "overall": asdict(self.overall),
            **{
                label: {name: asdict(each) for name, each in groups.items()}
                for label, groups in self._groups.items()
            },
            "latency": {"events": len(self.delays), **scores.latencies(self.delays)},
            "wake": wake,
            "decisions": [each._asdict() for each in self.decisions],
        }
