"""TORGO as the Hugging Face hub holds it: Parquet files with the audio inside."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from dysarthric import extras
from dysarthric.audio import conform
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import files, torgo
from dysarthric.errors import AudioError, DysarthricError, FileError
from dysarthric.signal import Signal
from dysarthric.storage import expand_home

_SHARD = re.compile(r".*\d{4}\.parquet")
_BATCH_ROWS = 100  # The hub's row groups are of this size.
_CACHED_BATCHES = 16


def load(path: str | PathLike[str], *, severities: Mapping[str, str] | None = None) -> Corpus:
    """Index the copy, with the ids, labels and order of ``torgo.load``. No audio is read.

    Args:
        path: A Parquet file, or a folder with some below it.
        severities: Labels by speaker that replace those in ``torgo.SEVERITIES``.

    Raises:
        DysarthricError: pyarrow is not installed, or there are no usable TORGO recordings.
    """
    labels = torgo.with_overrides(severities or {})
    skipped: list[Skipped] = []
    shards = [expand_home(path).absolute()]
    if not shards[0].is_file():
        folders = files.walk(path, skipped)
        shards = [f.path / name for f in folders for name in f.files if name.endswith(".parquet")]
    utterances: list[Utterance] = []
    for shard in shards:
        try:
            utterances += _read_shard(shard, labels, skipped)
        except FileError as error:
            skipped.append(Skipped(str(shard), error.cause))
    return torgo.assemble(utterances, skipped, path)


def is_shards(folder: files.Folder) -> bool:
    """Whether this folder holds Parquet files that are numbered as the hub's are."""
    return any(map(_SHARD.fullmatch, folder.files))


@dataclass(frozen=True, slots=True)
class _Packed:
    """A stream that decodes one row's audio when called."""

    name: str
    shard: Path
    changed: int
    group: int
    row: int

    def __call__(self) -> Signal:
        import soundfile

        batch, row = divmod(self.row, _BATCH_ROWS)
        try:
            clips = _batch(self.shard, self.changed, self.group, batch)
            encoded = io.BytesIO(clips[row].as_py() or b"")
            samples, rate = soundfile.read(encoded, dtype="float32")
            signal = conform(Signal(samples, rate))
        except (DysarthricError, IndexError, soundfile.SoundFileError) as error:
            raise AudioError(f"{self.shard} ({self.name})", files.UNREADABLE_FILE) from error
        if not len(signal):
            raise AudioError(f"{self.shard} ({self.name})", files.EMPTY_FILE)
        return signal


@contextmanager
def _opened(shard: Path) -> Iterator[Any]:
    parquet = extras.require("parquet")
    import pyarrow

    try:
        # With a buffer, a large row group is read a page at a time.
        with parquet.ParquetFile(shard, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise FileError(shard, "unreadable Parquet file") from error


@lru_cache(_CACHED_BATCHES)
def _batch(shard: Path, changed: int, group: int, batch: int) -> Any:
    """Some rows' encoded audio. ``changed`` keeps a rewritten file from meeting its old rows."""
    with _opened(shard) as file:
        batches = file.iter_batches(_BATCH_ROWS, [group], ["audio.bytes"], use_threads=False)
        found = next(islice(batches, batch, None), None)
        return found["audio"].field("bytes") if found else ()


def _read_shard(
    shard: Path, severities: Mapping[str, str], skipped: list[Skipped]
) -> Iterator[Utterance]:
    with _opened(shard) as file:
        columns = {column.path for column in file.schema}
        if not {"audio.bytes", "audio.path", "transcription"} <= columns:
            raise FileError(shard, "Parquet file without the columns audio and transcription")
        changed = shard.stat().st_mtime_ns
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, ["audio.path", "transcription", "duration"])
            for at, row in enumerate(rows.to_pylist()):
                name = (row["audio"] or {}).get("path") or ""
                prompt, seconds = torgo.Prompt.of(row["transcription"] or ""), row.get("duration")
                if not (clip := torgo.identify(name)):
                    fault = "not named like TORGO's F01_1_headMic_0009.wav"
                elif isinstance(seconds, float) and seconds < files.MIN_SECONDS:
                    fault = files.TOO_SHORT
                elif not (fault := prompt.fault):
                    yield clip.utterance(
                        prompt, _Packed(name, shard, changed, group, at), severities
                    )
                    continue
                skipped.append(Skipped(f"{shard} ({name})", fault))
