"""``dysarthric convert``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.conversion_options import with_conversion_options
from dysarthric.cli.each import report_written
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.sharing import given, option, path_option
from dysarthric.storage import expand_home

app = typer.Typer(rich_markup_mode=None, help="Convert one voice into another with CycleGAN-VC2.")

_VOICE = "A recording, a folder of them, or any corpus."


@app.command()
@with_conversion_options
def train(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", parser=expand_home, help=_VOICE)],
    target: Annotated[Path, typer.Argument(metavar="TARGET", parser=expand_home, help=_VOICE)],
    out: options.Out,
    conversion: "dy.conversion.ConversionRecipe",
    source_speaker: Annotated[str | None, option("NAME", "Whose, if SOURCE has several.")] = None,
    target_speaker: Annotated[str | None, option("NAME", "Whose, if TARGET has several.")] = None,
    cache: Annotated[Path | None, path_option("DIR", "Keep the analyses for other runs.")] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a converter between two voices, which need not say the same things.

    After an interruption, the same command resumes.
    """
    with resumable(), Progress("Training", "steps") as progress:
        report = dy.conversion.train(
            dy.conversion.load_voice(source, source_speaker),
            dy.conversion.load_voice(target, target_speaker),
            out,
            recipe=conversion,
            cache=cache,
            device=device,
            overwrite=overwrite,
            progress=progress,
            notify=progress.tell,
        )
    if dy.training.is_main_process():
        terminal.show(report, out, as_json=as_json)


@app.command()
def apply(
    folder: Annotated[Path, typer.Argument(metavar="DIR", parser=expand_home, help="A converter.")],
    files: options.Inputs,
    out: options.Out,
    speaker: Annotated[str | None, option("NAME", "Whose, if a corpus has several.")] = None,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="From the target's voice to the source's.")
    ] = False,
    strength: Annotated[
        float | None, option("X", "From 0 to 1. More sounds less like the source, and less clear.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Convert recordings into WAV files of the same names, and print each new path.

    An input is never replaced. A file that cannot be read is named on standard error, the others
    still run, and the exit status is 1.
    """
    converter = dy.conversion.Converter.load(folder, device=device)
    converter = replace(converter, **given({"strength": strength}))
    recordings, outcomes = dy.conversion.convert_files(
        converter.reversed() if reverse else converter,
        files,
        out,
        speaker=speaker,
        overwrite=overwrite,
    )
    report_written("Converting", recordings, outcomes)
