"""Using every core for work that releases the interpreter's lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def each_on_cores(work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Iterator[_Result]:
    """Yield the results in order."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        yield from pool.map(work, jobs)


def map_on_cores(
    work: Callable[[_Job], _Result],
    jobs: Sequence[_Job],
    progress: Callable[[int, int], None] | None = None,
) -> list[_Result]:
    """The results in order. ``progress`` is called with the jobs done and the jobs in all."""
    results = []
    for result in each_on_cores(work, jobs):
        results.append(result)
        if progress:
            progress(len(results), len(jobs))
    return results
