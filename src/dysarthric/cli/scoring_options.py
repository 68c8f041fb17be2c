"""Options of the commands that score transcripts."""

from typing import Annotated

import typer

_NAMES = "standard-2, whisper (as papers report) or standard-1 (as in older results)"

Normalizer = Annotated[
    str, typer.Option("--normalizer", metavar="NAME", help=f"Text normaliser: {_NAMES}.")
]
SharedNormalizer = Annotated[
    str | None,
    typer.Option(
        "--normalizer",
        metavar="NAME",
        help=f"Rescore every system with {_NAMES}. By default the one that they share.",
    ),
]
