"""Tracks as files."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from tokenize import TokenError

import numpy as np

from dysarthric.audio import MAX_SECONDS, conform
from dysarthric.audio.segments import WHOLE, Span
from dysarthric.ema import devices, plain
from dysarthric.ema.cleaning import RATE, Tracks, cleaned
from dysarthric.ema.raw import CUT_OFF, MAX_CHANNELS, NO_FRAMES, Raw, TrackError
from dysarthric.ema.sensors import mapped
from dysarthric.errors import DysarthricError, FileError
from dysarthric.limits import Limits
from dysarthric.signal import Signal
from dysarthric.tables import MAX_BYTES, read_text

MAX_VALUES = 2**26
"""The most frames times channels, before or after resampling."""

_RATES = Limits("the track's rate in Hz", 10, 50_000)
_WRITTEN_RATE = re.compile(r"(\d+([.,]\d\d?|\.\d*)?(e\+?\d\d?)?) ?(hz)?")


def read(
    path: str | PathLike[str],
    *,
    rate: float | str | None = None,
    names: str | Sequence[str] | None = None,
    sensors: str | Mapping[str, int | str] | None = None,
) -> Tracks:
    """Read and clean an AG500, AG501, MOCHA, Haskins, ``.npy`` or CSV file.

    Args:
        path: The file. Its content decides the format, but an AG500 file must end in ``.pos``.
        rate: In Hz. ``.npy`` and CSV need it; a file that states its own must agree.
        names: One for each channel of a ``.npy`` or CSV file, or for each that a device's sensor
            map gives. In one string, commas or else spaces divide them.
        sensors: Which sensor, by its number from 1 or its name, is on each articulator, such as
            ``"tongue_tip=3 jaw=8"``. ``axes=yz`` picks other axes than x and z.

    Raises:
        TrackError: The file is missing, damaged, ambiguous or past a limit, or does not fit the
            other arguments.
    """
    with _blamed(path):
        given = _split(names) if isinstance(names, str) else tuple(names or ())
        raw = _raw(Path(path), _rate(rate), len(given))
        _check_size(raw)
        if raw.sensors:
            raw = _named(mapped(raw, sensors or raw.sensors), given)
        else:
            raw = mapped(_named(raw, given), sensors) if sensors else _named(raw, given)
        if len(set(raw.names)) < len(raw.names):
            raise DysarthricError("two channels have the same name")
    return cleaned(raw)


@dataclass(frozen=True, slots=True)
class TrackFile:
    """A stream that gives ``read(path, ...).signal`` when called, or the ``span`` of it."""

    path: Path
    rate: float | str | None = None
    names: str | tuple[str, ...] | None = None
    sensors: str | None = None
    span: Span = WHOLE

    def __call__(self) -> Signal:
        return self.tracks().signal

    def tracks(self) -> Tracks:
        """The signal with its channels' names and where they are valid."""
        whole = self.whole()
        part = _part(whole.signal, self.span, self.path)
        return Tracks(Signal(whole.signal.data[part], RATE), whole.names, whole.valid[part].copy())

    def whole(self) -> Tracks:
        """Those of all the file, whatever the span."""
        if self.span != WHOLE:
            with suppress(OSError):  # ``read`` names the cause.
                status = self.path.stat()
                return _kept(replace(self, span=WHOLE), status.st_mtime_ns, status.st_size)
        return read(self.path, rate=self.rate, names=self.names, sensors=self.sensors)


@lru_cache(maxsize=8)
def _kept(file: TrackFile, *version: int) -> Tracks:
    """A long file is read once, and not once for each of its segments."""
    return file.whole()


@dataclass(frozen=True, slots=True)
class EmbeddedAudio:
    """A stream that gives the audio in a Haskins file when called, as 16 kHz mono."""

    path: Path
    span: Span = WHOLE

    def __call__(self) -> Signal:
        with _blamed(self.path):
            entry = devices.haskins_entries(_bytes(self.path)).get("AUDIO")
            if entry is None or not entry["SIGNAL"].size:
                raise DysarthricError("the file holds no audio")
            samples = np.atleast_1d(entry["SIGNAL"].squeeze())
            audio = conform(Signal(samples, entry["SRATE"].item()))
        return Signal(audio.data[_part(audio, self.span, self.path)], audio.rate)


def read_sentence(path: Path) -> str:
    """What was said in a Haskins file; empty if it does not tell."""
    with _blamed(path):
        entry = devices.haskins_entries(_bytes(path)).get("AUDIO")
        if entry is None or "SENTENCE" not in entry.dtype.names:
            return ""
        return "".join(entry["SENTENCE"].ravel())


@contextmanager
def _blamed(path: str | PathLike[str]) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # Damaged files hold any bit pattern.
            yield
    except DysarthricError as error:
        raise TrackError(
            path, error.cause if isinstance(error, FileError) else str(error)
        ) from error
    except OSError as error:
        raise TrackError(path, (error.strerror or "unreadable").lower()) from error
    except (ValueError, TypeError, SyntaxError, TokenError, csv.Error) as error:
        raise TrackError(path, CUT_OFF) from error


def _bytes(path: Path) -> bytes:
    if not path.is_file():
        raise DysarthricError("track file not found")
    if path.stat().st_size > MAX_BYTES:
        raise DysarthricError(f"larger than {MAX_BYTES >> 20} MiB; split the track")
    if not (data := path.read_bytes()):
        raise DysarthricError(NO_FRAMES)
    return data


def _raw(path: Path, rate: float | None, channels: int) -> Raw:
    data = _bytes(path)
    if data.startswith(devices.EST):
        raw = devices.est(data)
    elif data.startswith(devices.MATLAB):
        raw = devices.haskins(data)
    elif data.startswith(devices.AG501) or path.suffix.lower() == ".pos":
        raw = devices.carstens(data, rate)
    elif not data.startswith(plain.NPY) and b"\0\0" in data[:1000]:
        raise DysarthricError("not a track file; expected .pos, EST, .mat, .npy or CSV")
    elif rate is None:
        raise DysarthricError("a .npy or CSV track states no rate; give it, in Hz, as ema_rate")
    elif data.startswith(plain.NPY):
        raw = plain.npy(data, rate, channels)
    else:
        raw = plain.delimited(read_text(path), rate, channels)
    if rate and abs(raw.rate / rate - 1) > 0.005:
        raise DysarthricError(f"the file's own rate is {raw.rate:g} Hz, not {rate:g}")
    return raw


def _rate(written: float | str | None) -> float | None:
    if not isinstance(written, str):
        return None if written is None else _RATES.check(written)
    if not written.strip():
        return None
    if not (number := _WRITTEN_RATE.fullmatch(written.strip().lower())):
        raise DysarthricError(f"the track's rate must be a number of Hz, not {written[:40]!r}")
    return _RATES.check(float(number[1].replace(",", ".")))


def _split(names: str) -> tuple[str, ...]:
    parts = re.split(r"[,;|]" if re.search(r"[,;|]", names) else r"\s", names)
    # The brackets and quotes are those of a list that Python or JSON wrote.
    return tuple(name for part in parts if (name := part.strip().strip("[]'\"")))


def _named(raw: Raw, names: tuple[str, ...]) -> Raw:
    if names and len(names) != len(raw.names):
        raise DysarthricError(f"{len(names)} channel names for {len(raw.names)} channels")
    return raw._replace(names=names or raw.names)


def _check_size(raw: Raw) -> None:
    frames, channels = raw.values.shape
    if not raw.values.size:
        raise DysarthricError(NO_FRAMES)
    if channels > MAX_CHANNELS:
        raise DysarthricError(f"more than {MAX_CHANNELS} channels")
    seconds = frames / _RATES.check(raw.rate)
    if seconds > MAX_SECONDS or max(frames, seconds * RATE) * channels > MAX_VALUES:
        raise DysarthricError(
            f"longer than {MAX_SECONDS // 3600} hours or {MAX_VALUES:,} values; split the track"
        )


def _part(signal: Signal, span: Span, path: Path) -> slice:
    start, end = (round(min(time, signal.duration) * signal.rate) for time in span[:2])
    if start >= end:
        raise TrackError(path, "the segment runs past the end of the file")
    return slice(start, end)
