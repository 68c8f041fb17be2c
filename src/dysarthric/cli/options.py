"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dysarthric.cli.sharing import option
from dysarthric.defaults import PRESETS
from dysarthric.storage import expand_home


def _known_preset(name: str) -> str:
    if name not in PRESETS:
        raise typer.BadParameter(f"choose from {', '.join(PRESETS)}")
    return name


# A shell leaves the tilde in --out=~/results, where it would become a folder's name.
_OUT = typer.Option("--out", metavar="DIR", parser=expand_home, help="The folder for the results.")

Corpus = Annotated[
    Path,
    typer.Argument(
        metavar="CORPUS",
        parser=expand_home,
        help="The folder of a known corpus such as TORGO, a table with the columns audio and text, "
        "or a folder of audio files with same-named text files.",
    ),
]
# Not Path, which would tidy ./a.wav into a.wav: a line of output starts with the name as given.
Files = Annotated[list[str], typer.Argument(metavar="FILE", help="Audio or video files.")]
Inputs = Annotated[list[str], typer.Argument(metavar="FILE", help="Files, folders or corpora.")]
Model = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A hub name or name@revision, a model directory or a profile.",
    ),
]
Preset = Annotated[
    str,
    typer.Option(
        "--preset",
        metavar="|".join(PRESETS),
        callback=_known_preset,
        help="accurate also listens with Whisper. exact gives what transformers gives.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="cpu, cuda or cuda:N. By default the fastest."),
]
Language = Annotated[
    str | None,
    typer.Option("--language", metavar="TAG", help="Such as en. By default the model's own."),
]
Speaker = Annotated[str | None, option("NAME", "Whose, if the corpus has several.")]
Seed = Annotated[int | None, option("N", "Decides every random draw.")]
Out = Annotated[Path, _OUT]
OptionalOut = Annotated[Path | None, _OUT]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in DIR.")]
Json = Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")]
Microphone = Annotated[
    str | None,
    typer.Option(
        "--microphone",
        metavar="NAME",
        help="Score only this microphone, or 'all'. By default each take is scored once.",
    ),
]
IncludeAudio = Annotated[
    bool,
    typer.Option(
        "--include-audio",
        help="Put the misrecognised recordings in the report. They are health data.",
    ),
]


def speakers(purpose: str) -> Any:
    """``--speaker``, for an experiment that takes several."""
    return typer.Option("--speaker", metavar="NAME", help=f"{purpose} Repeat it for several.")


def check_audio_has_report(include_audio: bool, out: Path | None) -> None:
    """Refuse ``--include-audio`` where it would do nothing."""
    if include_audio and out is None:
        raise typer.BadParameter("there is no report without --out", param_hint="--include-audio")
