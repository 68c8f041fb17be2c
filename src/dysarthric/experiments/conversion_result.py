"""The figures and the page of the conversion experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from dysarthric.experiments import outcome
from dysarthric.experiments.comparison import Comparison, Contrast
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.outcome import DIFFERENCE_COLUMNS, RATE_COLUMNS, Outcome, Run
from dysarthric.experiments.voice_distance import Distance
from dysarthric.experiments.voice_pair import VoicePair
from dysarthric.metrics import Difference
from dysarthric.reports import Table
from dysarthric.reports.skips import describe_skips, skip_notices
from dysarthric.reports.spectrogram import Spectrograms
from dysarthric.reports.table import counts, plural

CONDITIONS = {
    "original": "Original",
    "resynthesis": "WORLD resynthesis alone",
    "stretching": "Time stretching alone",
    "statistics": "Mean and variance matching",
    "conversion": "Conversion",
    "stretching-conversion": "Stretching plus conversion",
}
"""What is done to the test takes: its name in files, and in tables."""
ORIGINAL = "original"

ALONE, UNCONVERTED, CONVERTED = "speaker", "with-control", "with-converted"
_TRAININGS = {
    ALONE: "Speaker alone",
    UNCONVERTED: "Plus control, unconverted",
    CONVERTED: "Plus control, converted (synthetic)",
}


@dataclass(eq=False, repr=False)
class Conversion(Outcome):
    """The result of ``conversion``. It prints as its tables and notices.

    Attributes:
        pair: The two speakers' recordings, and the tempo factor.
        evaluations: The starting model under ``original``, ``resynthesis``, ``stretching``,
            ``statistics``, ``conversion`` and ``stretching-conversion``.
        distances: To the control, by the same names; empty if they share no test prompt.
        runs: The fine-tunings ``speaker``, ``with-control`` and ``with-converted``, if asked for.
        converter: The record of its training.
        facts: The design, for the report.
        spectrograms: Of a few test takes.
    """

    kind, title = "conversion experiment", "Voice conversion and dysarthric speech recognition"

    pair: VoicePair
    evaluations: Mapping[str, Evaluation]
    distances: Mapping[str, Distance]
    runs: Mapping[str, Run]
    converter: Mapping[str, Any]
    facts: Mapping[str, str]
    spectrograms: Sequence[Spectrograms] = ()

    def __post_init__(self) -> None:
        super().__init__(self.evaluations[ORIGINAL].protocol, self.facts)

    @cached_property
    def contrast(self) -> Contrast:
        """Each condition against the original."""
        return Comparison(self.evaluations).overall

    def difference(self, run: str, against: str) -> Difference | None:
        """One fine-tuning's WER less another's; ``None`` unless they are two that gave models."""
        before, after = (self.runs[name].evaluation for name in (against, run))
        return outcome.difference(before, after) if before and after and run != against else None

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        lines = [f"converter: {line}" for line in self.converter["notices"]]
        lines += (line for name, run in self.runs.items() for line in run.notices(name))
        own = [*self.evaluations[ORIGINAL].notices, *skip_notices(self.pair.unreadable)]
        if not self.distances:
            own.append("No MCD or MSD: the control has no reading of a test prompt to align.")
        return own + outcome.gathered(lines)

    def tables(self) -> list[Table]:
        """Conversion before recognition, then as training data."""
        return [self._recognition_table(), *([self._training_table()] if self.runs else [])]

    def _recognition_table(self) -> Table:
        summaries, differences = self.contrast
        rows = [
            [
                label,
                *outcome.rate_cells(summaries[name]),
                *outcome.difference_cells(differences.get(name)),
                *(f"{value:.2f}" for value in self.distances.get(name, ())[:2]),
            ]
            for name, label in CONDITIONS.items()
        ]
        columns = ["Speech", *RATE_COLUMNS, *DIFFERENCE_COLUMNS]
        note = (
            f"{plural(summaries[ORIGINAL].takes, 'take')} with "
            f"{plural(summaries[ORIGINAL].counts.words, 'word')} of {self.pair.test[0].speaker}. "
            f"Stretching makes them {self.pair.tempo:g} times as fast. Differences are in points "
            "of WER against the original; p is not corrected for the number of rows."
        )
        if self.distances:
            columns += ["MCD, dB", "MSD, dB"]
            note += (
                f" MCD and MSD are to {self.pair.control_train[0].speaker}, on the "
                f"{plural(self.distances[ORIGINAL].takes, 'take')} whose prompts both read."
            )
        return Table("Conversion before recognition", columns, rows, note)

    def _training_table(self) -> Table:
        rows = [
            [
                _TRAININGS[name],
                *counts(len(self.pair.train) + (name != ALONE) * len(self.pair.control_train)),
                *outcome.rate_cells(run.evaluation.overall if run.evaluation else None),
                *outcome.difference_cells(self.difference(name, ALONE)),
            ]
            for name, run in self.runs.items()
        ]
        note = "Scored on the original test takes. Differences are against the speaker alone."
        if credit := self.difference(CONVERTED, UNCONVERTED):
            points, interval, p = outcome.difference_cells(credit)
            note += (
                f" Converted against unconverted: {points} points (95% interval {interval}; "
                f"p: {p}). Only that can be credited to converting and slowing the speech."
            )
        columns = ["Fine-tuned on", "Takes", *RATE_COLUMNS, *DIFFERENCE_COLUMNS]
        return Table("Conversion as training data", columns, rows, note)

    def _figures(self) -> dict[str, Any]:
        runs = {
            name: {
                "summary": run.evaluation.overall.to_dict() if run.evaluation else None,
                "differences": {
                    other: asdict(found)
                    for other in (ALONE, UNCONVERTED)
                    if (found := self.difference(name, other))
                },
                **run.to_dict(),
            }
            for name, run in self.runs.items()
        }
        return {
            "speaker": self.pair.test[0].speaker,
            "control": self.pair.control_train[0].speaker,
            "tempo": self.pair.tempo,
            "conditions": self.contrast.to_dict(),
            "distances": {name: each._asdict() for name, each in self.distances.items()},
            "runs": runs,
            "converter": dict(self.converter),
            "unreadable": describe_skips(self.pair.unreadable),
        }
