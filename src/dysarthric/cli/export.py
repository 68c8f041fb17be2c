"""``dysarthric export`` and ``augment``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress
from dysarthric.cli.sharing import path_option

_Format = Annotated[
    str, typer.Option("--format", metavar="FORMAT", help="kaldi, lhotse, nemo or audiofolder.")
]


def export(
    corpus: options.Corpus, kind: _Format, out: options.Out, overwrite: options.Overwrite = False
) -> None:
    """Write a corpus for Kaldi, Lhotse, NeMo or Hugging Face.

    Every label is kept, so that splits of the result do not leak. DIR must be new or empty.
    """
    _write(dy.load_corpus(corpus), kind, out, overwrite)


def augment(
    corpus: options.Corpus,
    out: options.Out,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="METHOD",
            help="speed, tempo, vtlp, volume, noise, reverb, microphones or dysarthria, with any "
            "options. Each copy gets one of those given.",
        ),
    ] = None,
    copies: Annotated[int, typer.Option(metavar="N", help="Of each recording.")] = 1,
    spoken: Annotated[
        Path | None, path_option("FILE", "Add these texts, in a synthetic voice.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides every random draw.")] = 0,
    kind: _Format = "audiofolder",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a corpus together with altered copies and synthetic speech.

    A copy keeps its original's take, so that no split separates them. DIR must be new or empty.
    """
    if not (methods or spoken):
        raise typer.BadParameter("give --method, --spoken or both")
    loaded = dy.load_corpus(corpus)
    enlarged = dy.learned.enlarge(loaded, methods or (), copies=copies, spoken=spoken, seed=seed)
    _write(enlarged, kind, out, overwrite)


def _write(corpus: "dy.Corpus", kind: str, out: Path, overwrite: bool) -> None:
    with Progress("Writing", "recordings") as progress:
        written = dy.datasets.export(
            corpus, out, kind.lower(), overwrite=overwrite, parallel=True, progress=progress
        )
    for reason, count in Counter(each.reason for each in corpus.skipped).most_common():
        terminal.notice(f"Skipped {count:,}: {reason}")
    for each in written.skipped:
        terminal.notice(f"Skipped {each.item}: {each.reason}")
    if written.terms:
        terminal.notice(written.terms)
    terminal.result(f"Wrote {len(written):,} of {len(corpus):,} recordings to {out}")
