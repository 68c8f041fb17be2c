"""Dividing scored recordings into groups, in the order that a reader expects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dysarthric import corpus
from dysarthric.corpus import CONTROL, classify_severity, normalize_severity
from dysarthric.corpus import DYSARTHRIC as DYSARTHRIC
from dysarthric.errors import DysarthricError
from dysarthric.experiments import legacy_scoring
from dysarthric.experiments.hypotheses import COLUMNS, DERIVED_LABELS, Hypothesis, extra_labels
from dysarthric.metrics import Summary, Tally
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.table import Table, summary_table

UNLABELLED = "unlabelled"
OVERALL = "all"
WER_AXIS = "Word error rate (%)"

STANDARD_LABELS = {
    "group": "dysarthric and control speakers",
    "severity": "by severity",
    "kind": "words and sentences",
    "speaker": "by speaker",
}
"""The breakdowns that every result holds, with the words that title them."""

CORPUS_LABELS = ("vocabulary", "block", "etiology")
"""The labels of UASpeech and the Speech Accessibility Project that results are also divided by."""

_KINDS = ("empty", "words", "sentences")
_SEVERITIES = (
    *(CONTROL, "very mild", "high intelligibility", "mild", "mild to moderate"),
    *("mid intelligibility", "moderate", "moderate to severe", "low intelligibility", "severe"),
    *("severe to profound", "very low intelligibility", "very severe", "profound"),
)
_ORDERS = {"severity": _SEVERITIES, "group": (DYSARTHRIC, CONTROL), "kind": _KINDS[1:]}


@dataclass(frozen=True, repr=False)
class Breakdown(Mapping[str, Summary]):
    """Each group's ``Summary``, by the group's name. It prints as a table.

    Attributes:
        label: What the groups differ in.
        groups: In the order shown.
    """

    label: str
    groups: Mapping[str, Summary]

    def __getitem__(self, group: str) -> Summary:
        return self.groups[group]

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def __repr__(self) -> str:
        return str(self.table)

    @property
    def table(self) -> Table:
        """The figures as text."""
        return summary_table(title("WER", self.label), self.label.capitalize(), self)

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {name: summary.to_dict() for name, summary in self.items()}


def title(measure: str, label: str) -> str:
    """Such as "WER by speaker" and "WER: words and sentences"."""
    words = STANDARD_LABELS.get(label, f"by {label}")
    return f"{measure}{' ' if words.startswith('by ') else ': '}{words}"


def rate_plot(systems: Mapping[str, Mapping[str, Summary]]) -> Plot:
    """The WER of each group, with one series for each system."""
    rows = {
        group: [
            Estimate(each[group].wer, each[group].interval) if group in each else Estimate(None)
            for each in systems.values()
        ]
        for group in dict.fromkeys(group for each in systems.values() for group in each)
    }
    return Plot(WER_AXIS, list(systems), rows)


def group_rows(
    rows: Sequence[Hypothesis], tally: Tally, label: str, *, is_legacy: bool = False
) -> dict[str, list[int]]:
    """The positions of each group's rows, under the rules of ``legacy_scoring`` if ``is_legacy``.

    Raises:
        DysarthricError: There is no such label.
    """
    groups: dict[str, list[int]] = {}
    for position, value in enumerate(_values(rows, tally, label, is_legacy)):
        groups.setdefault(value or UNLABELLED, []).append(position)
    controls = set()
    if label == "speaker":
        controls = {name for name, at in groups.items() if is_control(rows[at[0]].severity)}

    def order(name: str) -> tuple[bool, int, str]:
        # Padding the numbers puts S2 before S10.
        natural = re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold())
        last = name == UNLABELLED or name in controls
        return last, _rank(name, _ORDERS.get(label, ())), natural + name

    return {name: groups[name] for name in sorted(groups, key=order)}


def is_control(severity: str) -> bool:
    """Whether a label, however it is written, means typical speech."""
    return classify_severity(severity) == CONTROL


def severity_rank(severity: str) -> int:
    """Higher for more severe; 0 for a control, and for a label that is missing or unfamiliar."""
    return _rank(normalize_severity(severity), _SEVERITIES) % len(_SEVERITIES)


def _rank(name: str, order: Sequence[str]) -> int:
    spellings = re.sub("[_-]", " ", name), re.sub(r"[ _-]+to[ _-]+|\s*[/-]\s*", " to ", name)
    return next((order.index(each) for each in spellings if each in order), len(order))


def _values(rows: Sequence[Hypothesis], tally: Tally, label: str, is_legacy: bool) -> list[str]:
    if label == "kind":
        return [_KINDS[words] for words in tally.lengths.clip(max=2).tolist()]
    if label in ("severity", "group"):
        rules = legacy_scoring if is_legacy else corpus
        get_name = rules.classify_severity if label == "group" else rules.normalize_severity
        names = {written: get_name(written) for written in {row.severity for row in rows}}
        return [names[row.severity] for row in rows]
    if label in COLUMNS:
        return [getattr(row, label) for row in rows]
    if label not in (extras := extra_labels(rows)):
        known = ", ".join([*DERIVED_LABELS, *COLUMNS, *extras])
        raise DysarthricError(f"no label named {label!r}; choose from {known}")
    return [row.extra.get(label, "") for row in rows]
