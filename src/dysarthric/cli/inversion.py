"""``dysarthric inversion``, and ``dysarthric experiment inversion``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.each import report_written
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.sharing import given, option, path_option, shared_options
from dysarthric.storage import expand_home

app = typer.Typer(rich_markup_mode=None, help="Predict the articulators' movements from audio.")

_SYSTEMS = "RI, GBM, GBM-FT, MC, xSC or xMC."
_Corpus = Annotated[
    Path,
    typer.Argument(
        metavar="CORPUS",
        parser=expand_home,
        help="TORGO, or a table with the columns audio, ema and perhaps ema_rate and speaker.",
    ),
]
_Model = Annotated[
    Path, typer.Argument(metavar="DIR", parser=expand_home, help="From 'inversion train'.")
]
_Background = Annotated[
    Path | None, path_option("CORPUS", "A second corpus. Its channels may differ.")
]
_Tolerance = Annotated[
    float | None, option("SECONDS", "How far audio and tracks may differ in length; 1 by default.")
]


def _declarations(
    encoder: Annotated[
        str | None, option("MODEL", "A speech model whose hidden layer joins the MFCCs.")
    ] = None,
    layer: Annotated[int | None, option("N", "Which layer of the encoder.")] = None,
    xvector: Annotated[
        str | None, option("MODEL", "An x-vector checkpoint. By default one is trained.")
    ] = None,
    units: Annotated[int | None, option("N", "Of each LSTM, in each direction.")] = None,
    layers: Annotated[int | None, option("N", "How many LSTMs.")] = None,
    stride: Annotated[int | None, option("N", "Frames of 10 ms that they take at a time.")] = None,
    steps: Annotated[int | None, option("N", "A training's updates.")] = None,
    minutes: Annotated[float | None, option("M", "A training's time budget.")] = None,
    tolerance: _Tolerance = None,
    seed: options.Seed = None,
) -> None:
    """Each parameter is one of ``InversionRecipe``'s."""


_with_settings = shared_options("settings", _declarations, lambda **chosen: given(chosen))


def _load(path: Path) -> "dy.Corpus":
    return dy.load_corpus(path, needs_texts=False)


@app.command()
@_with_settings
def train(
    corpus: _Corpus,
    out: options.Out,
    settings: dict[str, Any],
    background: _Background = None,
    system: Annotated[
        str | None,
        option("NAME", f"{_SYSTEMS} By default xSC, xMC with a background, or RI for one speaker."),
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on audio with articulator tracks, within 10 minutes by default.

    After an interruption, the same command resumes.
    """
    recipe = dy.inversion.InversionRecipe(system, **settings)
    with resumable(), Progress("Training", "steps") as progress:
        report = dy.inversion.train(
            _load(corpus),
            out,
            background=_load(background) if background else None,
            recipe=recipe,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    if dy.training.is_main_process():
        terminal.show(report, out, as_json=as_json)


@app.command()
def evaluate(
    folder: _Model,
    corpus: _Corpus,
    out: options.Out,
    tolerance: _Tolerance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Correlate a model's tracks with measured ones, by speaker and by channel."""
    with Progress("Scoring", "recordings") as progress:
        result = dy.experiments.evaluate_inversion(
            dy.inversion.Inverter.load(folder, device=device),
            _load(corpus),
            out=out,
            overwrite=overwrite,
            progress=progress,
            **given({"tolerance": tolerance}),
        )
    terminal.show(result, out, as_json=as_json)


@app.command()
def apply(
    folder: _Model,
    files: options.Inputs,
    out: options.Out,
    format: Annotated[
        Literal["csv", "npy"], typer.Option(help="csv also holds times and the channels' names.")
    ] = "csv",
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write each recording's tracks at 100 Hz under the same name, and print each new path."""
    inverter = dy.inversion.Inverter.load(folder, device=device)
    recordings, outcomes = dy.inversion.invert_files(
        inverter, files, out, format=format, overwrite=overwrite
    )
    report_written("Writing", recordings, outcomes)


@_with_settings
def experiment(
    corpus: _Corpus,
    out: options.Out,
    settings: dict[str, Any],
    background: _Background = None,
    systems: Annotated[
        list[str] | None,
        typer.Option("--system", metavar="NAME", help=f"{_SYSTEMS} Repeat it. By default all."),
    ] = None,
    folds: Annotated[int | None, option("N", "5 by default.")] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Articulatory inversion with and without a background corpus.

    This is the protocol of Maharana et al. (2021), on 39 MFCCs, for seen and unseen speakers.
    After an interruption, the same command resumes.
    """
    with resumable(), Progress("Running", "trainings") as progress:
        result = dy.experiments.inversion(
            _load(corpus),
            out=out,
            background=_load(background) if background else None,
            systems=systems or (),
            recipe=replace(dy.inversion.PAPER_RECIPE, **settings),
            device=device,
            overwrite=overwrite,
            progress=progress,
            **given({"folds": folds}),
        )
    terminal.show(result, out, as_json=as_json)
