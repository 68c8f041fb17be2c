"""Choosing a method and its options in one line of text, such as ``"fbank bands=40"``."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar, get_args

from dysarthric.errors import DysarthricError
from dysarthric.storage import expand_home, finite

_Result = TypeVar("_Result")
# A value runs up to the next option, so that a path may hold spaces.
_OPTION = re.compile(r"[\s,]+([\w-]+)\s*=\s*")


def name_in(line: str) -> str:
    """The method's name, without its options."""
    return _OPTION.split(line.strip())[0].lower()


def choose(kind: str, methods: Mapping[str, Callable[..., _Result]], line: str) -> partial[_Result]:
    """The named method, with the line's options filled in.

    Args:
        kind: What the methods are, for messages.
        methods: By name. Their keyword-only numbers, switches and texts are their options.
        line: A name, then any ``option=value`` pairs.

    Raises:
        DysarthricError: A name is unknown, or a value is of the wrong type.
    """
    name, pairs = name_in(line), _OPTION.split(line.strip())[1:]
    require_known(kind, name, methods)
    types = {
        parameter.name: plain[0]
        for parameter in inspect.signature(methods[name]).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
        and (plain := [t for t in _READERS if t in _alternatives(parameter.annotation)])
    }
    options = {}
    for written, text in zip(pairs[::2], pairs[1::2], strict=True):
        option = written.replace("-", "_")
        require_known(f"option of {name}", option, types)
        read, expected = _READERS[types[option]]
        try:
            options[option] = read(text)
        except (KeyError, ValueError):
            raise DysarthricError(f"{name}: {option} must be {expected}, not {text!r}") from None
    return partial(methods[name], **options)


def values_of(option: str, line: str) -> list[str]:
    """What a line gives for one text option, if anything."""
    pairs = _OPTION.split(line.strip())[1:]
    read = _READERS[str][0]
    return [str(read(v)) for k, v in zip(pairs[::2], pairs[1::2], strict=True) if k == option]


def redact_paths(line: str) -> str:
    """Return the line with ``...`` for each option's value that is an existing path."""
    name, *pairs = _OPTION.split(line.strip())
    words = [name]
    for option, text in zip(pairs[::2], pairs[1::2], strict=True):
        is_path = os.path.lexists(expand_home(str(_READERS[str][0](text))))
        words.append(f"{option}={'...' if is_path else text}")
    return " ".join(words)


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    """Refuse a name that is not among the known ones, and list those."""
    if name not in known:
        advice = f"choose from {', '.join(known)}" if known else "there are none"
        raise DysarthricError(f"no {kind} named {name[:60]!r}; {advice}")


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) or (annotation,)


_READERS: dict[type, tuple[Callable[[str], object], str]] = {
    str: (lambda text: text.strip("\"'"), "text"),
    float: (finite, "a number"),
    int: (int, "a whole number"),
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
}
