"""Opening and naming the results that are compared or voted on."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from dysarthric import storage
from dysarthric.datasets.detection import TABLE_SUFFIXES
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import imported
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import HYPOTHESES
from dysarthric.reports.paths import last_part

Source: TypeAlias = Evaluation | str | PathLike[str]
"""An evaluation, the folder that it was saved in, or a table of transcripts."""


def open_results(
    results: Iterable[Source] | Mapping[str, Source],
    verb: str,
    out: str | PathLike[str] | None,
    files: Sequence[str],
    *,
    overwrite: bool,
) -> dict[str, Evaluation]:
    """Two or more evaluations by name, once ``out`` is known to be free for these files."""
    given = [results] if isinstance(results, str | PathLike) else results
    sources = list(given.values() if isinstance(given, Mapping) else given)
    too_few = DysarthricError(f"give two or more results to {verb}")
    if len(sources) < 2 and not any(map(_is_table, sources)):
        raise too_few
    if out is not None:
        inputs = {Path(each).resolve() for each in sources if not isinstance(each, Evaluation)}
        for path in (Path(out), *(Path(out, name) for name in files)):
            if path.resolve() in inputs:
                raise FileError(
                    path, f"this is one of the results to {verb}; choose another folder"
                )
        storage.claim(out, files, overwrite=overwrite)
    names = list(given) if isinstance(given, Mapping) else list(map(_name, sources))
    systems = _loaded(names, sources)
    if len(systems) < 2:
        raise too_few
    return systems


def _loaded(names: Sequence[str], sources: Sequence[Source]) -> dict[str, Evaluation]:
    found: list[tuple[str, Evaluation | imported.Transcripts]] = []
    for name, source in zip(names, sources, strict=True):
        if isinstance(source, Evaluation):
            found.append((name, source))
        elif _is_table(source):
            tables = imported.read_systems(Path(source))
            found += [(listener or name, each) for listener, each in tables.items()]
        else:
            found.append((name, Evaluation.load(source)))
    evaluations = imported.completed([each for _, each in found])
    return dict(zip(distinct(name for name, _ in found), evaluations, strict=True))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after any that has come before in any case."""
    taken: dict[str, str] = {}
    for name in names:
        candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
        free = next(each for each in candidates if each.casefold() not in taken)
        taken[free.casefold()] = free
    return list(taken.values())


def _name(result: Source) -> str:
    if isinstance(result, Evaluation):
        return result.protocol.system or last_part(result.protocol.corpus) or "system"
    path = Path(result).resolve()
    if path.name == HYPOTHESES:
        return path.parent.name
    return path.stem if _is_table(result) else path.name


def _is_table(result: Source) -> bool:
    if isinstance(result, Evaluation) or Path(result).is_dir():
        return False
    return Path(result).exists() or Path(result).suffix.lower() in TABLE_SUFFIXES
