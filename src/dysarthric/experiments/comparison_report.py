"""What goes into a comparison's tables and its ``report.html``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from dysarthric import reports
from dysarthric.experiments import characters, side_by_side
from dysarthric.experiments.evaluation_report import MAX_NAMED
from dysarthric.experiments.hypotheses import Hypothesis
from dysarthric.experiments.players import Players
from dysarthric.metrics import resampling
from dysarthric.reports.paths import shortener
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.table import (
    INTERVAL_COLUMNS,
    Table,
    counts,
    interval_cells,
    percent,
    plural,
    points,
    probability,
)

if TYPE_CHECKING:
    from dysarthric.experiments.comparison import Comparison, Contrast


def render(
    comparison: "Comparison",
    rows: Mapping[str, Sequence[Hypothesis]],
    speakers: Mapping[str, Sequence[int]],
    rate: str,
    *,
    include_audio: bool,
) -> bytes:
    """The page, from each system's shared rows and each speaker's positions among them."""
    first = next(iter(rows))
    takes = plural(comparison.overall.summaries[first].takes, "take")
    by_character = rate == "CER"
    players = Players(wanted=include_audio)
    clips = side_by_side.clips(
        rows, speakers, players, comparison.systems[first], by_character=by_character
    )
    shorten = shortener(name for ids in comparison.left_out.values() for name in ids)
    protocol = comparison.systems[first].protocol
    data = protocol.describe_data()
    systems = {
        f"System {name}": f"{each.protocol.describe_system().removesuffix('.')}. "
        + each.protocol.describe_data()["Recordings"]
        for name, each in comparison.systems.items()
    }
    return reports.render(
        "comparison.html",
        title="Comparison of recognisers",
        subtitle=f"{', '.join(comparison.systems)} on the same {takes}",
        headline=comparison.overall.summaries,
        rate=rate,
        notices=[*comparison.notices, *players.notices("Clips")],
        sections=comparison.sections(),
        clips=clips,
        shown=sum(map(len, clips.values())),
        total=len(rows[first]),
        speakers=comparison.by("speaker"),
        severities={name: rows[first][at[0]].severity for name, at in speakers.items()},
        left_out=[
            (f"{name}, unmatched", len(ids), list(map(shorten, ids[:MAX_NAMED])))
            for name, ids in comparison.left_out.items()
            if ids
        ],
        protocol={
            **{"Corpus": data["Corpus"], "Terms": data["Terms"], **systems},
            "Characters": characters.METHOD if by_character else "",
            **{"Test": resampling.TEST, **protocol.describe_methods()},
        },
    )


def section(
    title: str, heading: str, groups: Mapping[str, "Contrast"], systems: Iterable[str], rate: str
) -> tuple[Table, Plot]:
    """Each later system's difference from the first, in each group."""
    first, *others = systems
    rows = [
        [
            *(group, name, *counts(summaries[name].takes)),
            *(percent(summaries[first].wer), percent(summaries[name].wer)),
            points(difference.wer, signed=True),
            *interval_cells(difference.interval, signed=True),
            probability(difference.p_value),
        ]
        for group, (summaries, differences) in groups.items()
        for name, difference in differences.items()
    ]
    second = f"{rate}, {others[0]}" if len(others) == 1 else rate
    columns = [heading, "System", "Takes", f"{rate}, {first}", second, "Difference"]
    note = f"Differences are in points of {rate}; below 0 is better than {first}."
    table = Table(title, [*columns, *INTERVAL_COLUMNS, "p"], rows, note)
    estimates = {
        group: [Estimate(each.wer, each.interval) for each in contrast.differences.values()]
        for group, contrast in groups.items()
    }
    plot = Plot(f"Difference in {rate} from {first} (points)", others, estimates)
    return table.without("System") if len(others) == 1 else table, plot
