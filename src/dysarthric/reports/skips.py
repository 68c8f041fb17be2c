"""Telling the user which recordings were left out of a run."""

from collections import Counter
from collections.abc import Sequence

from dysarthric.corpus import Skipped
from dysarthric.reports.paths import shortener
from dysarthric.reports.table import Table

MAX_NAMES = 3
MAX_NOTIFIED_NAMES = 100
"""For the terminal before training, since the report saved with a model names no recording."""


def skip_notices(skipped: Sequence[Skipped], max_names: int = MAX_NAMES) -> list[str]:
    """One line for each reason, with the first ``max_names`` recordings."""
    notices, shorten = [], shortener(item.item for item in skipped)
    for reason, count in Counter(item.reason for item in skipped).most_common():
        names = [shorten(item.item) for item in skipped if item.reason == reason][:max_names]
        more = ", ..." if count > max_names else ""
        listing = f": {', '.join(names)}{more}" if any(names) else "."
        notices.append(f"Left out, {count:,} x {reason}{listing}")
    return notices


def skip_tables(skipped: Sequence[Skipped]) -> list[Table]:
    """A table of all that have names, unless there are none."""
    shorten = shortener(item.item for item in skipped)
    rows = [[shorten(item.item), item.reason] for item in skipped if item.item]
    return [Table("Left out", ["Recording", "Reason"], rows)] if rows else []


def describe_skips(skipped: Sequence[Skipped]) -> list[dict[str, str]]:
    """Return records for a ``results.json``, with paths relative to their common directory."""
    shorten = shortener(item.item for item in skipped)
    return [{"item": shorten(item.item), "reason": item.reason} for item in skipped]


def redact_skips(skipped: Sequence[Skipped]) -> list[Skipped]:
    """Return the reasons without the recordings' names, for the files of a model."""
    return [Skipped("", item.reason) for item in skipped]
