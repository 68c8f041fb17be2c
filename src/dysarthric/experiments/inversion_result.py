"""The tables and plots of the inversion experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import pstdev
from typing import Any, NamedTuple

from dysarthric import storage
from dysarthric.experiments.files import FORMAT_VERSION
from dysarthric.experiments.inversion_scores import (
    METHODS,
    Score,
    Trace,
    cell,
    channel_means,
    grouped,
    mean_of,
    trajectory_plots,
)
from dysarthric.reports import Table, summary_page
from dysarthric.reports.result import Printable
from dysarthric.reports.table import MISSING


class Tested(NamedTuple):
    """One system's scores on one fold or on all, with a fold's traces, and any notices."""

    scores: list[Score]
    traces: list[Trace]
    notices: list[str]


@dataclass(frozen=True)
class InversionComparison(Printable):
    """The result of ``experiments.inversion``. It prints as its tables and notices.

    Attributes:
        results: By condition, ``seen`` or ``unseen`` speakers, and then by system.
        notices: What a reader of the figures should be warned of.
        facts: The design and the settings.
    """

    results: Mapping[str, Mapping[str, Tested]]
    notices: Sequence[str]
    facts: Mapping[str, str]

    def tables(self) -> list[Table]:
        """The mean correlation of each system, with its deviation over speakers."""
        parts = self._parts()
        rows = [
            [system, *(_spread(systems.get(system, [])) for systems in parts.values())]
            for system in dict.fromkeys(name for own in self.results.values() for name in own)
        ]
        note = "In brackets, the standard deviation over speakers."
        return [Table("Correlation", ["System", *parts], rows, note)]

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        conditions = {
            condition: {system: _figures(tested.scores) for system, tested in systems.items()}
            for condition, systems in self.results.items()
        }
        content = {"conditions": conditions, "notices": list(self.notices), "design": self.facts}
        return storage.stamped("inversion experiment", FORMAT_VERSION, content)

    def page(self) -> bytes:
        """The contents of ``report.html``, which adds each articulator and its trajectories."""
        details = [
            _by_channel(f"{title}: {part}", systems, figure)
            for title, figure in (
                ("Correlation by articulator", "correlation"),
                ("Cut-off frequency in Hz", "predicted_cutoff"),
            )
            for part, systems in self._parts().items()
        ]
        condition, systems = next(iter(self.results.items()))
        names = list(systems)
        plots = trajectory_plots({name: systems[name].traces for name in (names[0], names[-1])})
        return summary_page(
            "Articulatory inversion across corpora",
            notices=self.notices,
            tables=[*self.tables(), *details],
            curves={f"{title}, {condition} speaker": plot for title, plot in plots.items()},
            facts={**self.facts, **METHODS},
        )

    def _parts(self) -> dict[str, dict[str, list[Score]]]:
        """Each system's scores, by condition and group."""
        parts: dict[str, dict[str, list[Score]]] = {}
        for condition, systems in self.results.items():
            for system, tested in systems.items():
                for group, own in grouped(tested.scores, "group").items():
                    parts.setdefault(f"{condition.capitalize()}, {group}", {})[system] = own
        return parts


def _spread(scores: Sequence[Score]) -> str:
    speakers = [mean_of(own) or 0.0 for own in grouped(scores, "speaker").values()]
    return f"{cell(mean_of(scores))} ({pstdev(speakers):.2f})" if scores else MISSING


def _figures(scores: Sequence[Score]) -> dict[str, Any]:
    return {
        "correlation": mean_of(scores),
        "speakers": {name: mean_of(own) for name, own in grouped(scores, "speaker").items()},
        "groups": {
            name: {"correlation": mean_of(own), "channels": channel_means(own)}
            for name, own in grouped(scores, "group").items()
        },
    }


def _by_channel(title: str, systems: Mapping[str, Sequence[Score]], figure: str) -> Table:
    columns = {system: (scores, figure) for system, scores in systems.items()}
    first = next(iter(systems.values()))
    if figure != "correlation":
        columns = {"Measured": (first, "measured_cutoff"), **columns}
    rows = [
        [name, *(cell(mean_of(scores, name, own), own) for scores, own in columns.values())]
        for name in channel_means(first)
    ]
    return Table(title, ["Channel", *columns], rows)
