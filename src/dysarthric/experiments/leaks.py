"""Marking the scored takes that a model learned from, so that no result hides them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dysarthric.experiments.hypotheses import TRAINING_USE, Hypothesis

LEARNED, HELD_OUT = "learned from", "not learned from"


def is_learned(row: Hypothesis) -> bool:
    """Whether the system was trained or validated on this take."""
    return row.extra.get(TRAINING_USE) == LEARNED


def learned_takes(rows: Iterable[Hypothesis]) -> int:
    """How many of the takes are marked so."""
    return len({(row.speaker, row.take) for row in rows if is_learned(row)})


def marked(rows: Sequence[Hypothesis], learned: Iterable[bool]) -> list[Hypothesis]:
    """The rows, each with its take's label. If none was learned from, they are unchanged."""
    takes = {(row.speaker, row.take) for row, was in zip(rows, learned, strict=True) if was}
    if not takes:
        return list(rows)
    uses = (LEARNED if (row.speaker, row.take) in takes else HELD_OUT for row in rows)
    return [
        replace(row, extra={**row.extra, TRAINING_USE: use})
        for row, use in zip(rows, uses, strict=True)
    ]
