"""Commands that listen to a file or else to the microphone."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

import dysarthric as dy
from dysarthric.cli import terminal
from dysarthric.errors import DysarthricError
from dysarthric.training import interrupts

if TYPE_CHECKING:
    from dysarthric.signal import Floats

File = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="A recording to hear in place of the microphone."),
]
Input = Annotated[
    str | None,
    typer.Option("--input", metavar="DEVICE", help="A microphone's number or part of its name."),
]

_FILE_CHUNK = 16_000


@dataclass(frozen=True)
class Chunks:
    """Chunks of 16 kHz audio, which end with the file or at Ctrl-C."""

    _source: Iterator["Floats"]
    _stop: threading.Event

    def __iter__(self) -> Iterator["Floats"]:
        return self._source

    @property
    def is_complete(self) -> bool:
        """Whether they were not cut short by Ctrl-C."""
        return not self._stop.is_set()


@contextmanager
def chunks(
    file: str | None, device: str | None, on_gap: Callable[[], None] = lambda: None
) -> Iterator[Chunks]:
    """Entering checks the source and records nothing yet, so load a model inside the block."""
    stop = threading.Event()

    def report_gap() -> None:
        terminal.notice("The sound system lost some audio here.")
        on_gap()

    if file is None:
        with (
            dy.audio.microphone(
                device, stop=stop, on_gap=report_gap, on_warning=terminal.notice
            ) as heard,
            _ended_by_interrupt(heard, stop, "Listening. Press Ctrl-C to stop.") as ended,
        ):
            yield Chunks(ended, stop)
        return
    if device is not None:
        raise DysarthricError("give either FILE or --input, not both")
    samples = dy.audio.read(file).data
    starts = range(0, len(samples), _FILE_CHUNK)
    read = (samples[start : start + _FILE_CHUNK] for start in starts if not stop.is_set())
    with _ended_by_interrupt(read, stop) as ended:
        yield Chunks(ended, stop)


def _ended_by_interrupt(
    source: Iterator["Floats"], stop: threading.Event, greeting: str = ""
) -> "closing[Generator[Floats, None, None]]":
    """The first Ctrl-C sets ``stop``, so that no work is torn in half. A second one interrupts."""

    def relay() -> "Generator[Floats, None, None]":
        with interrupts.deferred(stop.set):
            if greeting:
                terminal.notice(greeting)
            yield from source

    return closing(relay())
