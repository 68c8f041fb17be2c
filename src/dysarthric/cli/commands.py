"""``dysarthric commands`` and ``dysarthric experiment commands``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric import storage
from dysarthric.cli import live, options, terminal
from dysarthric.cli.each import report_each, transcript_printer
from dysarthric.cli.progress import Progress
from dysarthric.cli.sharing import given, option, path_option
from dysarthric.defaults import DEFAULT_MODEL

app = typer.Typer(rich_markup_mode=None, help="Voice commands that wait for a slow speaker.")

_Folder = Annotated[
    Path, typer.Argument(metavar="DIR", parser=storage.expand_home, help="A command profile.")
]
_Moved = Annotated[str | None, option("MODEL", "Where the profile's model is, if it has moved.")]
_Confidence = Annotated[float | None, option("P", "Reject what is less sure. By default 0.5.")]


@app.command()
def enroll(
    out: options.Out,
    corpus: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CORPUS]", parser=storage.expand_home, help="3 to 5 takes of each phrase."
        ),
    ] = None,
    wake: Annotated[str | None, option("PHRASE", "Must be said before each command.")] = None,
    words: Annotated[
        Path | None, path_option("FILE", "More commands, from their text alone.")
    ] = None,
    telephony: Annotated[
        bool, typer.Option("--telephony", help="Add digits, digit strings and call controls.")
    ] = False,
    confirm: Annotated[
        list[str] | None, option("PHRASE", "A command that waits for a yes. May be repeated.")
    ] = None,
    no_confirm: Annotated[
        bool, typer.Option("--no-confirm", help="Hang up without waiting for a yes.")
    ] = False,
    speaker: options.Speaker = None,
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a command profile, and print each phrase with its number of examples.

    Each recording's text becomes a command. The profile keeps no audio.
    """
    from dysarthric.commands.profile import FRAMES, RECORD

    recordings = None if corpus is None else dy.load_corpus(corpus)
    if recordings and speaker is not None:
        recordings = dy.datasets.pairs.of_speaker(recordings, speaker)
    storage.claim(out, [RECORD, FRAMES], overwrite=overwrite)
    commands = dy.commands.enroll(
        recordings,
        words=words,
        telephony=telephony,
        wake=wake,
        confirm=confirm or (),
        confirm_hang_up=not no_confirm,
        model=model,
        language=language,
        device=device,
    )
    commands.save(out, overwrite=overwrite)
    for phrase in commands.matcher.phrases:
        terminal.result(phrase, sum(each.text == phrase for each in commands.profile.examples))
    for warning in commands.warnings:
        terminal.notice(warning)


@app.command()
def recognize(
    folder: _Folder,
    files: options.Files,
    min_confidence: _Confidence = None,
    model: _Moved = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Print each recording's path, a tab and its command, which is empty for anything else."""
    least = given({"min_confidence": min_confidence})
    commands = dy.commands.Commands.load(folder, model=model, device=device, **least)
    report_each("Recognising", files, commands.transcribe_each(files), transcript_printer(as_json))


@app.command()
def listen(
    folder: _Folder,
    file: live.File = None,
    pause: Annotated[
        float | None,
        option("SECONDS", "The pause that ends a command. By default the learned one."),
    ] = None,
    wait: Annotated[
        float | None, option("SECONDS", "For a command after waking, or a yes. By default 10.")
    ] = None,
    wake_odds: Annotated[float | None, option("X", "Lower wakes more readily.")] = None,
    min_confidence: _Confidence = None,
    tones: Annotated[
        Path | None, path_option("DIR", "Write the DTMF tones of keys to WAV files.")
    ] = None,
    input_device: live.Input = None,
    model: _Moved = None,
    device: options.Device = None,
) -> None:
    """Listen to the microphone or a file, and print each event as a line of JSON.

    Ctrl-C stops, and obeys nothing that is pending.
    """
    least = given({"min_confidence": min_confidence})
    settings = given({"pause_seconds": pause, "wait_seconds": wait, "wake_odds": wake_odds})

    def show(event: "dy.commands.Event") -> None:
        line = asdict(event) | ({"keys": event.keys} if event.keys else {})
        if tones and event.keys:
            line["tones"] = str(dy.commands.save_tones(event.keys, tones))
        terminal.result_json(line)

    if tones:
        storage.claim(tones, [])
    with live.chunks(file, input_device, on_gap=lambda: listener.discard()) as chunks:
        commands = dy.commands.Commands.load(folder, model=model, device=device, **least)
        listener = dy.commands.Listener(commands, **settings)
        listener.on(None, show)
        for chunk in chunks:
            listener.feed(chunk)
        if chunks.is_complete:  # Half a number must not be dialled.
            listener.flush()


def experiment(
    corpus: options.Corpus,
    out: options.Out,
    examples: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Takes to enrol of each phrase, from 0 to 5. By default 3, or the most that the "
            "corpus allows.",
        ),
    ] = None,
    trials: Annotated[
        str | None,
        option("TABLE", "Run fixed trials, with columns audio and examples."),
    ] = None,
    wake: Annotated[
        list[str] | None,
        typer.Option(metavar="PHRASE", help="Test it as a wake phrase too. Repeat it for several."),
    ] = None,
    background: Annotated[
        str | None,
        option("CORPUS", "A corpus or folder in which any wake is false."),
    ] = None,
    noise: Annotated[
        str | None, option("FILE", "Mix this into the tests and the background.")
    ] = None,
    snr: Annotated[
        float | None,
        typer.Option(metavar="DB", show_default="10", help="How far the noise is below speech."),
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Voice commands: accuracy, false wakes and latency.

    Each speaker's repeated phrases are enrolled from some takes and tested on the others.
    """
    with Progress("Testing", "recordings") as progress:
        result = dy.experiments.commands(
            dy.load_corpus(corpus),
            out=out,
            model=model,
            examples=examples,
            trials=trials,
            wake=wake or (),
            background=dy.load_corpus(background, needs_texts=False) if background else None,
            noise=noise,
            snr_db=snr,
            language=language,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)
