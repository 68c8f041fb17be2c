"""Keeping Python's garbage collector from slowing a start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 1_000


@contextmanager
def rare_full_collections() -> Iterator[None]:
    """Importing PyTorch and Numba makes many lasting objects, which each such pass visits.

    Young garbage is collected as usual, and ``gc.collect`` still collects everything.
    """
    usual = gc.get_threshold()
    if usual[2] >= _RARELY:  # Whoever raised it, perhaps another thread, also restores it.
        yield
        return
    gc.set_threshold(*usual[:2], _RARELY)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
