"""The options that choose a recogniser, declared once for every command that runs one."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.sharing import flag, given, path_option, shared_options
from dysarthric.defaults import DEFAULT_MODEL, DEFAULT_PRESET
from dysarthric.errors import FileError

Load: TypeAlias = partial["dy.Recognizer"]
"""Loads the recogniser that the options describe. Commands call it after their own checks."""


def _declarations(
    model: options.Model = DEFAULT_MODEL,
    preset: options.Preset = DEFAULT_PRESET,
    device: options.Device = None,
    language: options.Language = None,
    words: Annotated[
        Path | None, path_option("FILE", "Hear only this word list or grammar; reject the rest.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="With --words, also reject what is less sure."),
    ] = None,
    boost: Annotated[
        Path | None, path_option("FILE", "Favour these words, names and phrases, one a line.")
    ] = None,
    lm_text: Annotated[
        Path | None, path_option("FILE", "Mix these sentences into the language model.")
    ] = None,
    lm: Annotated[
        Path | None, path_option("FILE", "An ARPA file to replace the English model.")
    ] = None,
    lexicon: Annotated[
        Path | None, path_option("FILE", "Pronunciations: a word, then the model's tokens.")
    ] = None,
    match_tempo: Annotated[
        bool, flag("--match-tempo/--no-match-tempo", "Speed slow speech up. On by default.")
    ] = True,
) -> None:
    """Each parameter is one of ``load_recognizer``'s."""


def _loader(**chosen: Any) -> Load:
    return partial(_load, **chosen)


def _load(model: str, **chosen: Any) -> "dy.Recognizer":
    if not dy.fusion.is_model(model):
        return dy.load_recognizer(model=model, **chosen)
    stated = {name: chosen.pop(name) for name in ("language", "boost", "lexicon")}
    if chosen.pop("preset") == "accurate" or given(stated):
        raise FileError(model, "it takes no --language, --boost, --lexicon or --preset accurate")
    del chosen["match_tempo"]
    return dy.fusion.load_recognizer(model, notify=terminal.notice, **chosen)


with_recognizer_options = shared_options("load", _declarations, _loader)
"""Gives a command these options in place of its parameter ``load``."""
