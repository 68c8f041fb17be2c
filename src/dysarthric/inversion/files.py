"""Writing the tracks of recordings as files."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from dysarthric.choices import require_known
from dysarthric.datasets import batch
from dysarthric.errors import AudioError
from dysarthric.inversion.inverter import Inverter
from dysarthric.models.scheduling import run_on_cores
from dysarthric.signal import Signal
from dysarthric.tables import format_csv


def invert_files(
    inverter: Inverter,
    paths: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    format: str = "csv",
    overwrite: bool = False,
) -> tuple[list[Path], Iterator[Path | AudioError]]:
    """As ``datasets.transform_files``, but a ``csv`` file is headed by the channels' names."""
    require_known("format", format, ("csv", "npy"))

    def make(clip: Signal) -> bytes:
        tracks = inverter(clip)
        return batch.encode_npy(tracks) if format == "npy" else _encode_csv(tracks, inverter.names)

    return batch.write_each(make, paths, out, format, overwrite=overwrite, run=run_on_cores)


def _encode_csv(tracks: Signal, names: Sequence[str]) -> bytes:
    rows = ([at / tracks.rate, *map(_shortest, frame)] for at, frame in enumerate(tracks.data))
    return format_csv(["seconds", *names], rows)


def _shortest(value: np.float32) -> float:
    return float(str(value))
