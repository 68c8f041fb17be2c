"""How far a long job has got, and how long it has left."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from dysarthric.cli import terminal

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 20.0
_PAUSE_SECONDS = 1.0


class Pace:
    """Estimates the time left of work that is reported in bursts.

    A recogniser finishes a whole group of clips at once, and a resumed run first reports all that
    it had done before. So whatever precedes the first pause is left out of the rate.
    """

    def __init__(self, now: float) -> None:
        self.done = self.total = 0
        self._last = now
        self._origin = (now, 0)
        self._has_paused = False

    def record(self, done: int, total: int, now: float) -> None:
        """Note the count at a time, in seconds."""
        if not self.total:
            self._origin = (now, done)
        elif not self._has_paused and now - self._last > _PAUSE_SECONDS:
            self._origin, self._has_paused = (self._last, self.done), True
        self.done, self.total, self._last = done, total, now

    def seconds_left(self, now: float) -> float | None:
        """``None`` until there is enough to go on."""
        started, done_before = self._origin
        elapsed, gained = self._last - started, self.done - done_before
        if gained <= 0 or elapsed < _PAUSE_SECONDS:
            return None
        return max(1.0, (self.total - self.done) * elapsed / gained - (now - self._last))


class Progress:
    """A progress callback for the library, shown inside a ``with`` block.

    A terminal gets one line that is redrawn and then erased. A log gets a line now and then.
    """

    def __init__(self, activity: str, things: str) -> None:
        self._activity, self._things = activity, things
        self._pace = Pace(time.monotonic())
        self._is_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._drawn = 0
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __call__(self, done: int, total: int) -> None:
        with self._lock:
            self._pace.record(done, total, time.monotonic())

    def __enter__(self) -> Self:
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._ticker.join()
        self._redraw("")

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Clear the line while something else is printed."""
        with self._lock:
            self._redraw("")
            yield

    def tell(self, text: str) -> None:
        """Print a notice above the line."""
        with self.hidden():
            terminal.notice(text)

    def _tick(self) -> None:
        while not self._finished.wait(_REDRAW_SECONDS if self._is_terminal else _LOG_SECONDS):
            with self._lock:
                if self._pace.total:
                    (self._redraw if self._is_terminal else terminal.notice)(self._status())

    def _status(self) -> str:
        pace = self._pace
        status = f"{self._activity}: {pace.done:,} of {pace.total:,} {self._things}"
        left = pace.seconds_left(time.monotonic())
        if left is None or pace.done == pace.total:
            return status
        return f"{status}, about {f'{left:.0f} s' if left < 100 else f'{left / 60:.0f} min'} left"

    def _redraw(self, line: str) -> None:
        if line or self._drawn:
            line = line[: shutil.get_terminal_size().columns - 1]
            with suppress(OSError):  # The job outlives a terminal that was closed.
                print(f"\r{line:{self._drawn}}", end="\r", file=sys.stderr, flush=True)
            self._drawn = len(line)


@contextmanager
def resumable() -> Iterator[None]:
    """On Ctrl-C, say that the work so far is kept."""
    try:
        yield
    except KeyboardInterrupt:
        terminal.notice("Interrupted. Run the same command again to resume.")
        raise
