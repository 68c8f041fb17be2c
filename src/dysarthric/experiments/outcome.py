"""What the results of the experiments that train have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dysarthric import choices, reports, storage
from dysarthric.experiments import leaks
from dysarthric.experiments.comparison import Comparison
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import FORMAT_VERSION
from dysarthric.experiments.protocol import METHODS, Protocol
from dysarthric.metrics import Difference, Summary, resampling
from dysarthric.reports import Curves, Table
from dysarthric.reports.plot import Plot
from dysarthric.reports.result import Printable
from dysarthric.reports.spectrogram import Spectrograms
from dysarthric.reports.table import MISSING, interval_cells, percent, points, probability

RATE_COLUMNS = ("WER", "95% interval")
DIFFERENCE_COLUMNS = ("Difference", "95% interval", "p")


@dataclass
class Run:
    """One training, and the evaluation of its model.

    Attributes:
        training: As ``TrainingReport.to_dict`` gives it; empty if training failed.
        profile_bytes: The size of a profile's record and weights.
        failure: Why there is no model; empty if there is one.
        evaluation: ``None`` without a model.
    """

    training: Mapping[str, Any] = field(default_factory=dict)
    profile_bytes: int | None = None
    failure: str = ""
    evaluation: Evaluation | None = None

    @property
    def seconds(self) -> float:
        """In the training loop, across resumes; 0 if no weights were trained."""
        return float((self.training.get("history") or {}).get("seconds", 0))

    def notices(self, name: str) -> list[str]:
        """A failure, a leak, recordings left out, and an early end, each under this name."""
        if self.evaluation is None:
            return [f"{name}: no model, because {self.failure}."]
        # A profile's verdict on its own few held-out takes says nothing about the test set.
        told = (line for line in self.training["notices"] if "held-out take" not in line)
        return [f"{name}: {line}" for line in (*self.evaluation.leak_notices, *told)]

    def to_dict(self) -> dict[str, Any]:
        """All but the evaluation, ready for JSON."""
        return {
            "failure": self.failure or None,
            "seconds": self.seconds,
            "profile_bytes": self.profile_bytes,
            "training": self.training or None,
        }


class Outcome(Printable, ABC):
    """An experiment's result. It prints as its tables and notices."""

    kind: ClassVar[str]
    title: ClassVar[str]
    spectrograms: Sequence[Spectrograms] = ()

    def __init__(self, protocol: Protocol, facts: Mapping[str, str]) -> None:
        self._protocol, self._facts = protocol, dict(facts)

    @property
    @abstractmethod
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """The figures as text."""

    def plots(self) -> dict[str, Plot]:
        """The report's dot-and-whisker plots, by heading."""
        return {}

    def curves(self) -> dict[str, Curves]:
        """The report's line plots, by heading."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        protocol = self._protocol.to_dict()
        content = {
            **self._figures(),
            "notices": self.notices,
            "design": self._facts,
            "corpus": {"name": protocol["corpus"], "terms": self._protocol.terms},
            "recognizer": protocol["settings"],
            "versions": dict(self._protocol.versions),
            "methods": METHODS | {"test": resampling.TEST},
        }
        return storage.stamped(self.kind, FORMAT_VERSION, content)

    def page(self) -> bytes:
        """The contents of ``report.html``."""
        facts = {
            **self._facts,
            **self._protocol.describe_data(),
            "Recogniser": self._protocol.describe_system() if self._protocol.settings else "",
            "Test": resampling.TEST,
            **self._protocol.describe_methods(),
        }
        return reports.summary_page(
            self.title,
            notices=self.notices,
            tables=self.tables(),
            plots=self.plots(),
            curves=self.curves(),
            spectrograms=self.spectrograms,
            facts=facts,
        )

    @abstractmethod
    def _figures(self) -> dict[str, Any]: ...


def pooled(evaluations: Sequence[Evaluation]) -> Evaluation:
    """Evaluations of different takes as one, under the first's protocol."""
    rows = [row for each in evaluations for row in each.rows]
    return Evaluation(
        leaks.marked(rows, map(leaks.is_learned, rows)),
        evaluations[0].protocol,
        evaluations[0].skipped,
        (item for each in evaluations for item in each.unreadable),
    )


def gathered(notices: Iterable[str]) -> list[str]:
    """Lines of the form "name: text", with the names of each recurring text on one line."""
    names: dict[str, list[str]] = {}
    for name, _, text in (line.partition(": ") for line in notices):
        names.setdefault(text, []).append(name)
    return [f"{'; '.join(each)}: {text}" for text, each in names.items()]


def difference(before: Evaluation, after: Evaluation) -> Difference:
    """The second's WER less the first's, on the takes that they share."""
    return Comparison({"before": before, "after": after}).overall.differences["after"]


def corrected(differences: Mapping[str, Difference]) -> dict[str, float]:
    """Each one's p, by Holm's method over them all."""
    p_values = resampling.holm([each.p_value for each in differences.values()])
    return dict(zip(differences, p_values, strict=True))


def listed(settings: Mapping[str, object]) -> str:
    """Those that are set, on one line, without the paths that augmentations name."""
    if isinstance(lines := settings.get("augmentations"), tuple):
        settings = {**settings, "augmentations": tuple(map(choices.redact_paths, lines))}
    return "; ".join(f"{name}: {value}" for name, value in settings.items() if value is not None)


def rate_cells(summary: Summary | None) -> list[str]:
    """The cells under ``RATE_COLUMNS``."""
    if summary is None:
        return [MISSING] * len(RATE_COLUMNS)
    return [percent(summary.wer), interval_cells(summary.interval)[0]]


def difference_cells(difference: Difference | None) -> list[str]:
    """The cells under ``DIFFERENCE_COLUMNS``."""
    if difference is None:
        return [MISSING] * len(DIFFERENCE_COLUMNS)
    interval = interval_cells(difference.interval, signed=True)[0]
    return [points(difference.wer, signed=True), interval, probability(difference.p_value)]
