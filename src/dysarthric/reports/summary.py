"""A general page, for work that needs no template of its own."""

from collections.abc import Mapping, Sequence

from dysarthric.reports.curves import Curves
from dysarthric.reports.page import render
from dysarthric.reports.paths import last_part
from dysarthric.reports.plot import Plot
from dysarthric.reports.spectrogram import Spectrograms
from dysarthric.reports.table import Table


def facts_of(settings: Mapping[str, object]) -> dict[str, str]:
    """Settings under names that a reader can read."""
    return {name.replace("_", " ").capitalize(): str(value) for name, value in settings.items()}


def summary_page(
    title: str,
    *,
    notices: Sequence[str],
    tables: Sequence[Table],
    plots: Mapping[str, Plot] | None = None,
    curves: Mapping[str, Curves],
    spectrograms: Sequence[Spectrograms] = (),
    facts: Mapping[str, str],
) -> bytes:
    """One offline HTML page, with its parts in the order of these arguments.

    Args:
        title: The page's heading.
        notices: What the reader must know before trusting the figures.
        tables: Each goes under its own title.
        plots: Dot-and-whisker plots by heading.
        curves: Line plots by heading.
        spectrograms: Each group goes under its own title.
        facts: The method and settings by name. Empty values are left out, and a value that is
            an absolute path shows only its last part.
    """
    shown = {name: last_part(value) for name, value in facts.items() if value}
    return render(
        "summary.html",
        title=title,
        subtitle="",
        notices=notices,
        tables=tables,
        plots=plots or {},
        curves=curves,
        spectrograms=spectrograms,
        facts=shown,
    )
