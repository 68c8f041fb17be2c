"""``dysarthric transcribe``."""

import os
from collections.abc import Iterator

import dysarthric as dy
from dysarthric.cli import options
from dysarthric.cli.each import expand_directories, report_each, transcript_printer
from dysarthric.cli.recognizer_options import Load, with_recognizer_options
from dysarthric.errors import AudioError


@with_recognizer_options
def transcribe(
    files: options.Files,
    load: Load,
    as_json: options.Json = False,
) -> None:
    """Print each recording's path, a tab and its text.

    A directory stands for all the recordings under it.
    --json prints one object a line, with confidences, word times and
    alternatives. A file that cannot be read
    is named on standard error, the others still run, and the exit status is 1.
    """
    files = expand_directories(files)
    outcomes: Iterator[dy.Transcript | AudioError]
    if any(map(os.path.isfile, files)):
        outcomes = load().transcribe_each(files)
    else:
        outcomes = _refusals(files)
    report_each("Transcribing", files, outcomes, transcript_printer(as_json))


def _refusals(not_files: list[str]) -> Iterator[AudioError]:
    """What is wrong with each, found without the wait for a model."""
    for name in not_files:
        try:
            dy.audio.read(name)
        except AudioError as error:
            yield error
