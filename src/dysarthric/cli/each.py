"""Commands that go through a list of files, some of which may be unreadable."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from dysarthric.cli import terminal
from dysarthric.cli.progress import Progress
from dysarthric.errors import AudioError, FileError

if TYPE_CHECKING:
    from dysarthric.transcript import Transcript

_Result = TypeVar("_Result")


def expand_directories(names: Iterable[str]) -> list[str]:
    """Replace each directory by the recordings under it. Paths start with the name as given.

    Raises:
        FileError: A directory holds no audio or video file.
    """
    expanded = []
    for name in names:
        if not os.path.isdir(name):  # noqa: PTH112
            expanded.append(name)
            continue
        from dysarthric.datasets import pairs

        if not (recordings := pairs.list_recordings(name)):
            raise FileError(name, "the directory holds no audio or video file")
        expanded += (os.path.join(name, path) for path in recordings)  # noqa: PTH118
    return expanded


def report_each(
    activity: str,
    files: Sequence[str],
    outcomes: Iterable[_Result | AudioError],
    show: Callable[[str, _Result], None],
) -> None:
    """Show each file's result or error as it comes. Any error makes the exit status 1."""
    failed = False
    with Progress(activity, "files") as progress:
        progress(0, len(files))
        for done, (file, outcome) in enumerate(zip(files, outcomes, strict=True), start=1):
            with progress.hidden():
                if isinstance(outcome, AudioError):
                    terminal.error(f"{file}: {outcome.cause}")
                    failed = True
                else:
                    show(file, outcome)
            progress(done, len(files))
    if failed:
        raise typer.Exit(1)


def report_written(
    activity: str, recordings: Sequence[Path], outcomes: Iterable[Path | AudioError]
) -> None:
    """As ``report_each``, where each result is a new file's path."""
    report_each(activity, [*map(str, recordings)], outcomes, lambda _, path: terminal.result(path))


def transcript_printer(as_json: bool) -> Callable[[str, "Transcript"], None]:
    """Shows a path, a tab and the text, or else the whole transcript as JSON."""

    def show(file: str, transcript: "Transcript") -> None:
        if as_json:
            terminal.result_json({"path": file, **asdict(transcript)})
        else:
            terminal.result(file, transcript.text)

    return show
