"""The options that make a training recipe, declared once for every command that trains."""

import re
from typing import Annotated, Any

import typer

import dysarthric as dy
from dysarthric.cli import options
from dysarthric.cli.sharing import flag, given, option, shared_options

_RANGE = re.compile(r"\s*(\d{1,3})\s*(?:[-\u2013]\s*(\d{1,3})\s*)?")


def _layers(text: str) -> list[int]:
    ranges = [_RANGE.fullmatch(part) for part in text.split(",")]
    spans = [range(int(each[1]), int(each[2] or each[1]) + 1) for each in ranges if each]
    if not all(ranges) or not all(spans):
        raise typer.BadParameter("write numbers and rising ranges, such as 0-5,8")
    return [index for span in spans for index in span]


def _declarations(
    method: Annotated[
        str | None, option("lora|layers|lhuc|none", "What is trained. By default lora.")
    ] = None,
    layers: Annotated[
        Any, option("0-7", "Which transformer layers change. By default all.", parser=_layers)
    ] = None,
    rank: Annotated[int | None, option("N", "Of LoRA's matrices.")] = None,
    members: Annotated[int | None, option("N", "How many LoRAs are trained and averaged.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "By default the method's own.")] = None,
    weight_decay: Annotated[float | None, option("X", "AdamW's. By default none.")] = None,
    epochs: Annotated[int | None, option("N", "Passes over the recordings.")] = None,
    minutes: Annotated[float | None, option("M", "A time budget.")] = None,
    batch_size: Annotated[int | None, option("N", "Recordings a step.")] = None,
    augment: Annotated[
        bool | None, flag("--augment/--no-augment", "Vary the recordings. On by default.")
    ] = None,
    augmentations: Annotated[
        list[str] | None,
        typer.Option(
            "--augmentation",
            metavar="METHOD",
            help="Also vary them so, such as noise, or none. Repeatable. finetune adds tempo.",
        ),
    ] = None,
    pronunciations: Annotated[
        bool | None, flag("--pronunciations", "Learn pronunciations from the model's errors.")
    ] = None,
    precision: Annotated[
        str | None, option("auto|float32|bfloat16|float16", "The number format.")
    ] = None,
    seed: options.Seed = None,
) -> None:
    """Each parameter is one of ``Recipe``'s."""


def _recipe(**chosen: Any) -> "dy.Recipe":
    return dy.Recipe(**given(chosen))


with_recipe_options = shared_options("recipe", _declarations, _recipe)
"""Gives a command these options in place of its parameter ``recipe``."""
