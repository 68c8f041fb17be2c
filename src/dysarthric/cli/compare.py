"""``dysarthric compare`` and ``dysarthric vote``, which work on saved results."""

from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.scoring_options import SharedNormalizer
from dysarthric.storage import expand_home

Results = Annotated[
    list[Path],
    typer.Argument(
        metavar="RESULTS",
        parser=expand_home,
        help="Folders that evaluate or score wrote, or tables of transcripts with the columns "
        "hypothesis, id or audio, and optionally listener.",
    ),
]


def compare(
    results: Results,
    out: options.OptionalOut = None,
    normalizer: SharedNormalizer = None,
    include_audio: Annotated[
        bool,
        typer.Option(
            "--include-audio", help="Put the clips shown in the report. They are health data."
        ),
    ] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure systems against the first, on the takes they share.

    With --out, DIR gets results.json, side_by_side.csv and report.html, which shows what each
    system heard in each clip.
    """
    options.check_audio_has_report(include_audio, out)
    result = dy.compare(
        results, out=out, overwrite=overwrite, include_audio=include_audio, normalizer=normalizer
    )
    terminal.show(result, out, as_json=as_json)


def vote(
    results: Results,
    out: options.OptionalOut = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Combine systems word by word (ROVER), and score the outcome.

    With --out, DIR gets the same files as from evaluate.
    """
    terminal.show(dy.experiments.vote(results, out=out, overwrite=overwrite), out, as_json=as_json)
