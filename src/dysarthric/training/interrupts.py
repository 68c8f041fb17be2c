"""Letting Ctrl-C wait until a piece of work is whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred(note: Callable[[], None], *, only_first: bool = True) -> Iterator[None]:
    """Call ``note`` at Ctrl-C instead of raising, unless the program has a handler of its own."""
    usual = signal.default_int_handler
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def handle(*_: object) -> None:
        if only_first:
            signal.signal(signal.SIGINT, usual)
        note()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
