"""The options of a converter's training, declared once for the command and the experiment."""

from typing import Annotated, Any

import dysarthric as dy
from dysarthric.cli import options
from dysarthric.cli.sharing import flag, given, option, shared_options
from dysarthric.defaults import CONVERTER_SIZES


def _declarations(
    size: Annotated[
        str | None,
        option("|".join(CONVERTER_SIZES), "By default paper on a GPU and small on a CPU."),
    ] = None,
    steps: Annotated[int | None, option("N", "The converter's updates.")] = None,
    minutes: Annotated[float | None, option("M", "The converter's time budget.")] = None,
    batch_size: Annotated[int | None, option("N", "Crops of each voice in a step.")] = None,
    masking: Annotated[
        bool | None, flag("--masking", "Also learn to fill in frames (MaskCycleGAN-VC).")
    ] = None,
    seed: options.Seed = None,
) -> None:
    """Each parameter is one of ``ConversionRecipe``'s."""


def _recipe(**chosen: Any) -> "dy.conversion.ConversionRecipe":
    return dy.conversion.ConversionRecipe(**given(chosen))


with_conversion_options = shared_options("conversion", _declarations, _recipe)
"""Gives a command these options in place of its parameter ``conversion``."""
