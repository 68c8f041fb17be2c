"""``dysarthric dictate``."""

from dataclasses import asdict
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import live, options, terminal
from dysarthric.cli.recognizer_options import Load, with_recognizer_options
from dysarthric.errors import DysarthricError


@with_recognizer_options
def dictate(
    load: Load,
    file: live.File = None,
    pause: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The pause that ends an utterance. By default 2.5."),
    ] = None,
    input_device: live.Input = None,
    as_json: options.Json = False,
) -> None:
    """Transcribe the microphone live, one line for each utterance.

    --json prints one object a line, with times and confidences. Ctrl-C
    transcribes what is pending and stops.
    """
    calibration = dy.vad.Calibration() if pause is None else dy.vad.Calibration(pause)

    def show(lines: "list[dy.recognition.Dictated]") -> None:
        for line in lines:
            if as_json:
                times = {"start": line.start, "end": line.end, "time": line.time}
                terminal.result_json(times | asdict(line.transcript))
            else:
                terminal.result(line.transcript.text)

    with live.chunks(file, input_device) as chunks:
        dictation = dy.recognition.Dictation(load(), calibration)
        try:
            for chunk in chunks:
                show(dictation.feed(chunk))
        except DysarthricError:  # What was said before the microphone failed is not lost.
            show(dictation.flush())
            raise
        show(dictation.flush())
