"""Naming files in a page without showing where they are on the user's machine."""

import os
import re
from collections.abc import Callable, Iterable

from dysarthric.corpus import Corpus

_ABSOLUTE = re.compile(r"(?:[A-Za-z]:|~|file:)?[\\/]")
# A skipped row of a table is named as "TABLE line 7 (FILE)".
_BETWEEN_PATHS = re.compile(r"( line \d+ \()")


def last_part(name: str) -> str:
    """An absolute path's last part. Anything else, such as a model's hub name, is unchanged."""
    return re.split(r"[\\/]", name.rstrip("\\/"))[-1] if _ABSOLUTE.match(name) else name


def credit(corpus: Corpus) -> dict[str, str]:
    """What a model or a result records of its corpus: the ``name`` and the ``terms``."""
    return {"name": last_part(corpus.name), "terms": corpus.terms}


def shortener(names: Iterable[str]) -> Callable[[str], str]:
    """A function that gives any of these names relative to the folder that they all share."""
    paths = [part for name in names for part in _BETWEEN_PATHS.split(name) if _ABSOLUTE.match(part)]
    shared = os.path.commonprefix(paths)  # noqa: RUF071 (the paths may be another system's)
    root = shared[: max(shared.rfind("/"), shared.rfind("\\")) + 1]
    # Just below a root such as /home/ comes the user's own name.
    deep = len(re.findall(r"[^\\/:]+[\\/]", root)) >= 2

    def shorten(name: str) -> str:
        parts = _BETWEEN_PATHS.split(name)
        return "".join(last_part(part.removeprefix(root) if deep else part) for part in parts)

    return shorten
