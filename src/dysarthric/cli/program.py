"""The list of commands, and how their failures reach the user."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from dysarthric.cli import (
    ablation,
    adaptation,
    commands,
    compare,
    convert,
    demo,
    dictate,
    download,
    evaluate,
    export,
    fusion,
    inspect,
    inversion,
    record,
    score,
    terminal,
    thesis,
    train,
    transcribe,
    transform,
)
from dysarthric.errors import DysarthricError, FileError
from dysarthric.garbage import rare_full_collections

_experiment = typer.Typer(help="Run a paper's protocol and write its report.")
_experiment.command()(thesis.baseline)
_experiment.command()(thesis.finetune)
_experiment.command()(adaptation.adaptation)
_experiment.command()(adaptation.methods)
_experiment.command("conversion")(thesis.voice_conversion)
_experiment.command("commands")(commands.experiment)
_experiment.command()(ablation.ablation)
_experiment.command("fusion")(fusion.experiment)
_experiment.command("inversion")(inversion.experiment)

# Plain help starts in half the time of rich's, and reads no brackets as markup.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(inspect.inspect)
app.command()(export.export)
app.command()(export.augment)
app.command()(transcribe.transcribe)
app.command()(dictate.dictate)
app.command()(evaluate.evaluate)
app.command()(score.score)
app.command()(compare.compare)
app.command()(compare.vote)
app.command()(record.record)
app.command()(train.finetune)
app.command()(train.personalize)
app.command()(transform.enhance)
app.command()(transform.features)
app.add_typer(commands.app, name="commands")
app.add_typer(convert.app, name="convert")
app.add_typer(download.app, name="download")
app.add_typer(_experiment, name="experiment")
app.add_typer(fusion.app, name="fusion")
app.add_typer(inversion.app, name="inversion")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        terminal.result(f"dysarthric {metadata.version('dysarthric')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Recognise dysarthric speech offline, and evaluate recognisers without leaks."""


@rare_full_collections()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's own, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # Or ending the process would visit every object.
    try:
        return int(app(arguments or ["--help"], "dysarthric", standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "dysarthric"
        terminal.error(f"{error.format_message()} (see '{command} --help')")
        return error.exit_code
    except DysarthricError as error:
        terminal.error(error)
    except OSError as error:
        cause = error.strerror or str(error)
        terminal.error(FileError(error.filename, cause) if error.filename else cause)
    except MemoryError:
        terminal.error("out of memory")
    return 1
