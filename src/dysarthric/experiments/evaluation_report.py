"""What goes into an evaluation's ``report.html``."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dysarthric import reports
from dysarthric.experiments.breakdown import OVERALL, WER_AXIS, rate_plot
from dysarthric.experiments.hypotheses import Hypothesis
from dysarthric.experiments.players import Players
from dysarthric.metrics import Summary, WordPair, align, wer_wrr
from dysarthric.reports.paths import last_part, shortener
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.table import (
    INTERVAL_COLUMNS,
    MISSING,
    Table,
    counts,
    interval_cells,
    percent,
)

if TYPE_CHECKING:
    from dysarthric.experiments.evaluation import Evaluation

MAX_EXAMPLES = 500
MAX_EXAMPLE_WORDS = 150
MAX_NAMED = 200
_CONFUSIONS = 15


class _Example(NamedTuple):
    speaker: str
    name: str
    words: Sequence[WordPair]
    more: int
    audio: str


def render(evaluation: "Evaluation", *, include_audio: bool) -> bytes:
    """The page."""
    protocol = evaluation.protocol
    shorten = _shortener(evaluation)
    wrong = np.flatnonzero(evaluation.tally.errors)
    steps = np.linspace(0, len(wrong) - 1, min(len(wrong), MAX_EXAMPLES)).round().astype(int)
    shown = [evaluation.rows[position] for position in wrong[steps]]
    players = Players(wanted=include_audio)
    examples = [_example(evaluation, row, shorten(row.id), players) for row in shown]
    confusions = (_confusion_table(evaluation, kind) for kind in wer_wrr.ERROR_KINDS)
    return reports.render(
        "evaluation.html",
        title="Speech recognition results",
        subtitle=" on ".join(filter(None, (protocol.system, last_part(protocol.corpus)))),
        headline={
            f"{name.capitalize()} speakers": each for name, each in evaluation.headline().items()
        },
        notices=[*evaluation.notices, *players.notices("Aligned errors")],
        overview=evaluation.overview(),
        sections=[(each.table, rate_plot({"": each})) for each in evaluation.breakdowns()],
        rejection=_rejection_sections(evaluation),
        extras=[*sap_tables(evaluation), *overlap_tables(evaluation)],
        kinds=_kinds_table(evaluation.headline()),
        confusions=[table for table in confusions if table.rows],
        wrong=len(wrong),
        examples=examples,
        left_out=left_out(evaluation),
        protocol={
            **protocol.describe_data(),
            "Recogniser": protocol.describe_system(),
            **protocol.describe_methods(),
        },
    )


def left_out(evaluation: "Evaluation") -> list[tuple[str, int, list[str]]]:
    """Each reason for leaving something out, how often it applied, and the first items."""
    shorten = _shortener(evaluation)
    reasons: dict[str, list[str]] = {}
    for each in evaluation.unreadable:
        reasons.setdefault("unreadable", []).append(f"{shorten(each.item)}: {each.reason}")
    for each in evaluation.skipped:
        reasons.setdefault(each.reason, []).append(shorten(each.item))
    return [(reason, len(items), items[:MAX_NAMED]) for reason, items in reasons.items()]


def overlap_tables(evaluation: "Evaluation") -> list[Table]:
    """A table of what the user's texts hold of the prompts, if there are any such texts."""
    rows = [
        [
            label,
            f"{each.prompts_found:,} of {each.prompts:,}",
            f"{each.sentences_found:,} of {each.sentences:,}",
            *map(percent, (each.word_share, each.trigram_share)),
        ]
        for label, each in evaluation.overlaps.items()
    ]
    columns = ["Supplied text", "Whole prompts", "Whole sentences", "Words", "Trigrams"]
    note = "Each distinct prompt counts once, also inside a longer line."
    return [Table("Overlap with the test prompts", columns, rows, note)] if rows else []


def sap_tables(evaluation: "Evaluation") -> list[Table]:
    """A table of the Speech Accessibility Project's figures, if the evaluation has them."""
    if not (rates := evaluation.sap):
        return []
    title = "Speech Accessibility Project: two references, capped"
    row = [OVERALL, percent(rates.wer), percent(rates.cer)]
    return [Table(title, ["Group", "WER", "CER"], [row], evaluation.sap_method)]


def _rejection_sections(evaluation: "Evaluation") -> list[tuple[Table, Plot]]:
    curves = evaluation.rejection
    rows = [
        [
            *(name, percent(point.rejected)),
            MISSING if point.threshold is None else f"{point.threshold:.3f}",
            *(*counts(point.kept.recordings), percent(point.kept.wer)),
            *interval_cells(point.kept.interval),
        ]
        for name, curve in curves.items()
        for point in curve
    ]
    estimates = {
        f"Up to {points[0].at_most:.0%} rejected" if points[0].at_most else "None rejected": [
            Estimate(point.kept.wer, point.kept.interval) for point in points
        ]
        for points in zip(*curves.values(), strict=True)
    }
    table = Table(
        "WER against the share of recordings rejected",
        ["Group", "Rejected", "Least confidence kept", "Kept", "WER", *INTERVAL_COLUMNS],
        rows,
        "Each group's least confident recordings are rejected first, and the WER is that of the "
        "rest. Recordings of equal confidence stay together.",
    )
    return [(table, Plot(WER_AXIS, list(curves), estimates))] if curves else []


def _shortener(evaluation: "Evaluation") -> Callable[[str], str]:
    missing = (each.item for each in (*evaluation.unreadable, *evaluation.skipped))
    return shortener([*missing, *(row.audio or row.id for row in evaluation.rows)])


def _example(evaluation: "Evaluation", row: Hypothesis, name: str, players: Players) -> _Example:
    language, normalizer = evaluation.get_language(row), evaluation.protocol.normalizer
    words = align(row.reference, row.hypothesis, language=language, normalizer=normalizer)
    more = max(0, len(words) - MAX_EXAMPLE_WORDS)
    return _Example(row.speaker, name, words[:MAX_EXAMPLE_WORDS], more, players.add(row))


def _kinds_table(groups: dict[str, Summary]) -> Table:
    rows = []
    for name, group in groups.items():
        tally = group.counts
        outcomes = (tally.hits, tally.substitutions, tally.deletions, tally.insertions)
        shares = (percent(wer_wrr.rate(count, tally.words)) for count in outcomes)
        cells = (f"{count:,} ({share})" for count, share in zip(outcomes, shares, strict=True))
        rows.append([name, *counts(tally.words), *cells])
    columns = ["Group", "Words", "Right", "Substituted", "Deleted", "Inserted"]
    return Table("Kinds of error", columns, rows, "Percentages are of the reference words.")


def _confusion_table(evaluation: "Evaluation", kind: str) -> Table:
    rows = [[*pair, f"{count:,}"] for pair, count in evaluation.confusions(kind, _CONFUSIONS)]
    sides = {"substitution": ["Said", "Heard"], "deletion": ["Said"], "insertion": ["Heard"]}[kind]
    return Table(f"{kind.capitalize()}s", [*sides, "Times"], [list(filter(None, r)) for r in rows])
