"""Declaring a set of options once, for several commands."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeAlias

import typer

from dysarthric.storage import expand_home

Command: TypeAlias = Callable[..., None]


def option(metavar: str, purpose: str, **more: Any) -> Any:
    """An option whose default the library decides."""
    return typer.Option(metavar=metavar, help=purpose, show_default=False, **more)


def path_option(metavar: str, purpose: str) -> Any:
    """An optional file or folder. A shell leaves the tilde in ``--words=~/list.txt``."""
    return option(metavar, purpose, parser=expand_home)


def flag(name: str, purpose: str) -> Any:
    """A flag whose default the library decides."""
    return typer.Option(name, help=purpose, show_default=False)


def given(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Those of such options that the user gave."""
    return {name: value for name, value in chosen.items() if value is not None}


def shared_options(
    parameter: str, declarations: Command, combine: Callable[..., Any]
) -> Callable[[Command], Command]:
    """A decorator that puts the parameters of ``declarations`` in the place of one parameter.

    That parameter then receives what ``combine`` makes of their values.
    """
    shared = inspect.signature(declarations).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            chosen = {name: arguments.pop(name) for name in shared}
            command(**{parameter: combine(**chosen)}, **arguments)

        own = inspect.signature(command).parameters.values()
        listed = [each for p in own for each in (shared.values() if p.name == parameter else [p])]
        listed = [each.replace(kind=each.KEYWORD_ONLY) for each in listed]
        run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in listed}
        return run

    return decorate
