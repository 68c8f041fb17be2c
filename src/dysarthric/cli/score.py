"""``dysarthric score``."""

from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.scoring_options import Normalizer
from dysarthric.defaults import NORMALIZER
from dysarthric.storage import expand_home


def score(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE",
            parser=expand_home,
            help="CSV, TSV, xlsx or JSON Lines, with the columns reference and hypothesis.",
        ),
    ],
    out: options.OptionalOut = None,
    sap: Annotated[
        bool,
        typer.Option(
            "--sap",
            help="References have the Speech Accessibility Project's markup. Add its WER and CER.",
        ),
    ] = False,
    language: Annotated[
        str | None,
        typer.Option(
            "--language",
            metavar="TAG",
            help="The language of rows that state none, such as de. By default English.",
        ),
    ] = None,
    normalizer: Normalizer = NORMALIZER,
    microphone: options.Microphone = None,
    include_audio: options.IncludeAudio = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score any system's transcripts.

    With --out, DIR gets the same files as from evaluate, which compare accepts.
    """
    options.check_audio_has_report(include_audio, out)
    result = dy.score(
        table,
        out=out,
        overwrite=overwrite,
        microphone=microphone,
        include_audio=include_audio,
        sap=sap,
        language=language,
        normalizer=normalizer,
    )
    terminal.show(result, out, as_json=as_json)
