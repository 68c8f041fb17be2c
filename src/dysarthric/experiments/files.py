"""The files that results are kept in."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from dysarthric import defaults, storage

HYPOTHESES, REPORT, RESULTS = "hypotheses.csv", defaults.REPORT, "results.json"
EVALUATION_FILES = (HYPOTHESES, REPORT, RESULTS)
SUMMARY_FILES = (REPORT, RESULTS)
FORMAT_VERSION = 1

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def lock_output(experiment: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate an experiment so that no other runs in its ``out`` directory at the same time."""

    @wraps(experiment)
    def run_locked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        out = inspect.signature(experiment).bind(*args, **kwargs).arguments["out"]
        with storage.lock_directory(storage.expand_home(out), "experiment"):
            return experiment(*args, **kwargs)

    return run_locked


def summary_files(page: bytes, figures: Mapping[str, Any]) -> dict[str, bytes]:
    """The contents of ``SUMMARY_FILES``."""
    return {REPORT: page, RESULTS: storage.encode_json(figures)}


def remove_stale(folder: Path, names: Iterable[str]) -> None:
    """Remove files that only an earlier run wrote, and the subfolders that this leaves empty."""
    for name in map(Path, names):
        with storage.file_errors(folder / name, "remove"):
            (folder / name).unlink(missing_ok=True)
        for parent in name.parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
