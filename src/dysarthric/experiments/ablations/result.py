"""An ablation's ranked table."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from dysarthric.errors import DysarthricError
from dysarthric.experiments import outcome
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.outcome import DIFFERENCE_COLUMNS, RATE_COLUMNS, Outcome
from dysarthric.metrics import Difference
from dysarthric.reports import Table
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.table import percent, plural, probability
from dysarthric.text import normalize

_SIGNIFICANT = 0.05
_TUNING = "Tuning WER"


@dataclass(frozen=True)
class Row:
    """One variant's figures.

    Attributes:
        test: Its transcripts of the test recordings.
        tuning: Of the tuning recordings, if the protocol has any.
        base: The variant that it is compared with; empty for the first.
        difference: In WER from that one, on the test recordings.
        corrected_p: The difference's p, by Holm's method over all the table's comparisons.
    """

    test: Evaluation
    tuning: Evaluation | None
    base: str = ""
    difference: Difference | None = None
    corrected_p: float | None = None


class Ablation(Outcome):
    """The result of ``ablation``. It prints as its table and notices.

    Attributes:
        rows: By the variant's name, best first: on the tuning recordings if there are any.
        failures: Why training failed, by the variant's name.
    """

    kind, title = "ablation experiment", "Variants compared"

    def __init__(
        self,
        scored: Mapping[str, Evaluation | str],
        bases: Mapping[str, str],
        tuning_takes: frozenset[str],
        facts: Mapping[str, str],
        spoken: Mapping[str, Collection[str]],
    ) -> None:
        self._spoken = {name: set(texts) for name, texts in spoken.items()}
        self.failures = {name: each for name, each in scored.items() if isinstance(each, str)}
        whole = {name: each for name, each in scored.items() if not isinstance(each, str)}
        if not whole:
            raise DysarthricError(f"no variant could be trained: {min(self.failures.values())}")
        first = next(iter(whole))
        super().__init__(whole[first].protocol, facts)
        tests = {name: _part(each, tuning_takes, False) for name, each in whole.items()}
        against = {name: bases[name] if bases[name] in whole else first for name in whole}
        differences = {
            name: outcome.difference(tests[base], tests[name])
            for name, base in against.items()
            if name != base
        }
        corrected = outcome.corrected(differences)
        rows = {
            name: Row(
                tests[name],
                _part(each, tuning_takes, True) if tuning_takes else None,
                *((against[name], differences[name], corrected[name]) if name != first else ()),
            )
            for name, each in whole.items()
        }
        self._first = rows[first]
        self.rows = dict(sorted(rows.items(), key=lambda item: _rank(item[1])))

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        lines = [f"{name}: no model, because {cause}." for name, cause in self.failures.items()]
        lines += [f"{name}: {line}" for name, row in self.rows.items() for line in row.test.notices]
        for name in filter(self.rows.__contains__, self._spoken):
            prompts = {normalize(row.reference) for row in self.rows[name].test.rows}
            if heard := len(prompts & self._spoken[name]):
                lines.append(
                    f"{name}: trained on synthetic speech of {heard:,} of the "
                    f"{plural(len(prompts), 'test prompt')}."
                )
        compared = [row.difference for row in self.rows.values() if row.difference]
        speakers = self._first.test.overall.speakers
        least = len(compared) / 2 ** min(speakers - 1, 60)
        if compared and compared[0].unit == "speaker" and least > _SIGNIFICANT:
            return [
                *outcome.gathered(lines),
                f"With {speakers} speakers and {len(compared)} comparisons, even a gain for every "
                f"speaker may have a corrected p of {min(least, 1):.2f}. Read the intervals too.",
            ]
        return outcome.gathered(lines)

    def tables(self) -> list[Table]:
        """The variants, best first."""
        columns = ["Variant", _TUNING, *RATE_COLUMNS, "CER", "Against", *DIFFERENCE_COLUMNS]
        rows = [
            [
                *(name, percent(row.tuning.wer if row.tuning else None)),
                *(*outcome.rate_cells(row.test.overall), percent(row.test.overall.cer), row.base),
                *(outcome.difference_cells(row.difference) if row.base else [""] * 3),
                "" if row.corrected_p is None else probability(row.corrected_p),
            ]
            for name, row in self.rows.items()
        ]
        overall, is_tuned = self._first.test.overall, bool(self._first.tuning)
        note = (
            f"{plural(overall.takes, 'test take')} with {plural(overall.counts.words, 'word')} of "
            f"{plural(overall.speakers, 'speaker')}, ranked by {_TUNING if is_tuned else 'WER'}. "
            f"{self._facts['Protocol']} Differences are in points of WER; below 0 is better. "
            "Intervals are not corrected for the number of variants."
        )
        table = Table("Variants", [*columns, "p, Holm"], rows, note)
        return [table if is_tuned else table.without(_TUNING)]

    def plots(self) -> dict[str, Plot]:
        """Each variant's WER, and its difference from its base."""
        rates = {
            n: [Estimate(row.test.wer, row.test.overall.interval)] for n, row in self.rows.items()
        }
        differences = {
            name: [Estimate(row.difference.wer, row.difference.interval)]
            for name, row in self.rows.items()
            if row.difference
        }
        return {
            "WER": Plot("WER (%)", ["WER"], rates),
            "Differences": Plot("Difference from the base (points)", ["WER"], differences),
        }

    def _figures(self) -> dict[str, Any]:
        rows = {
            name: {
                "summary": row.test.overall.to_dict(),
                "by_speaker": row.test.by("speaker").to_dict(),
                "tuning": row.tuning and row.tuning.overall.to_dict(),
                "base": row.base or None,
                "difference": row.difference and asdict(row.difference),
                "corrected_p": row.corrected_p,
                "recognizer": row.test.protocol.to_dict()["settings"],
            }
            for name, row in self.rows.items()
        }
        return {"variants": rows, "failures": self.failures}


def _part(whole: Evaluation, takes: frozenset[str], is_among: bool) -> Evaluation:
    rows = (row for row in whole.rows if (row.take in takes) == is_among)
    return Evaluation(rows, whole.protocol, whole.skipped, whole.unreadable, whole.overlaps)


def _rank(row: Row) -> tuple[float, float]:
    summary = (row.tuning or row.test).overall
    return summary.wer or 0, summary.cer or 0
