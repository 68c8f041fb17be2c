"""``dysarthric experiment ablation``."""

from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.storage import expand_home


def ablation(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", parser=expand_home, help="A TOML file.")],
    out: options.Out,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Rank features, enhancements, augmentations, adaptations and decoders on one corpus.

    PLAN names the corpus, the protocol and the variants. After an interruption, the same command
    resumes. With --overwrite, only new and changed variants run.
    """
    with resumable(), Progress("Running", "percent") as progress:
        result = dy.experiments.ablation(
            plan, out=out, device=device, overwrite=overwrite, progress=progress
        )
    terminal.show(result, out, as_json=as_json)
