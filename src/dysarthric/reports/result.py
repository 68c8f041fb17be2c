"""What the result of every evaluation, training and experiment offers."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from dysarthric.reports.table import Table


class Result(Protocol):
    """Tables and notices for a terminal, and the same figures for JSON."""

    @property
    def notices(self) -> Sequence[str]: ...
    def tables(self) -> Sequence[Table]: ...
    def to_dict(self) -> Mapping[str, Any]: ...


class Printable:
    """Makes a ``Result`` print as its tables and notices."""

    def __str__(self: Result) -> str:
        return "\n\n".join(map(str, (*self.tables(), *self.notices)))
