"""``dysarthric enhance`` and ``features``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import dysarthric as dy
from dysarthric.cli import options
from dysarthric.cli.each import report_written


def _methods(purpose: str) -> Any:
    return typer.Option("--method", metavar="METHOD", help=purpose)


def _write(transform: "dy.Transform", files: list[str], out: Path, **how: Any) -> None:
    recordings, outcomes = dy.datasets.transform_files(transform, files, out, **how)
    report_written("Writing", recordings, outcomes)


def enhance(
    files: options.Inputs,
    out: options.Out,
    methods: Annotated[
        list[str] | None,
        _methods("rate (the default), subtraction, wiener, logmmse, emd or vmd. Repeat to chain."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write enhanced recordings as 16 kHz WAV files of the same names, and print each new path."""
    _write(dy.learned.enhancement_transform(methods or ["rate"]), files, out, overwrite=overwrite)


def features(
    files: options.Inputs,
    out: options.Out,
    methods: Annotated[
        list[str] | None,
        _methods("Such as mfcc (the default), plp, pitch or 'fbank bands=40'. Repeat to join."),
    ] = None,
    format: Annotated[
        Literal["npy", "csv"], typer.Option(help="csv also holds each frame's time.")
    ] = "npy",
    overwrite: options.Overwrite = False,
) -> None:
    """Write each recording's features as an array of frames by values, and print each new path."""
    transform = dy.learned.feature_transform(methods or ["mfcc"])
    _write(transform, files, out, format=format, overwrite=overwrite)
