"""The formats of articulographs and of the corpora made with them."""

import io
import re
from typing import Any

import numpy as np

from dysarthric.ema import sensors
from dysarthric.ema.raw import CUT_OFF, MAX_CHANNELS, Raw, Values
from dysarthric.errors import DysarthricError

AG501, EST, MATLAB = b"AG50xDATA_V", b"EST_File", b"MATLAB"

MAX_FIT_ERROR = 30.0
"""A Carstens position whose RMS fit error is higher counts as missing."""

_AG500_RATE, _AG500_SENSORS = 200.0, 12
_SENSOR_VALUES, _FIT_ERROR = 7, 5
_EST_END = re.compile(rb"EST_Header_End\r?\n")
_NOT_HASKINS = "not a Haskins file: one struct array with the fields NAME, SRATE and SIGNAL"


def carstens(data: bytes, rate: float | None) -> Raw:
    """An AG501 file, or else an AG500 file, which has no header and is at ``rate`` or 200 Hz."""
    start, count, rate = 0, _AG500_SENSORS, rate or _AG500_RATE
    if data.startswith(AG501):
        start = int(_field(data, rb"\AAG50xDATA_V\d+\s+"))
        count = int(_field(data[:start], b"NumberOfChannels="))
        rate = _field(data[:start], b"SamplingFrequencyHz=")
    frames = _frames(data[start:], "<f4", count * _SENSOR_VALUES).reshape(-1, count, _SENSOR_VALUES)
    positions = frames[..., :3]
    misfit = frames[..., _FIT_ERROR] > MAX_FIT_ERROR
    # The few good fits of a failing coil are luck.
    positions[misfit | (2 * misfit.sum(axis=0) > len(frames))] = np.nan
    numbers = [str(number) for number in range(1, count + 1)]
    return _coils(positions, rate, numbers, " ".join(f"sensor{n}={n}" for n in numbers))


def est(data: bytes) -> Raw:
    """A track of the Edinburgh Speech Tools, as in MOCHA-TIMIT."""
    if not (end := _EST_END.search(data)):
        raise DysarthricError(CUT_OFF)
    header, body = data[: end.start()], data[end.end() :]
    count = int(_field(header, rb"NumChannels\s+"))
    # Each frame starts with its time and, usually, a flag that is 0 in a break.
    first = 2 if re.search(rb"BreaksPresent\s+true", header) else 1
    if re.search(rb"DataType\s+ascii", header):
        body, kind = np.array(body.split(), np.float64).tobytes(), "=f8"
    else:
        kind = ">f4" if re.search(rb"ByteOrder\s+10", header) else "<f4"
    frames = _frames(body, kind, first + count)
    if len(frames) != _field(header, rb"NumFrames\s+"):
        raise DysarthricError(CUT_OFF)
    if len(frames) < 2:
        raise DysarthricError("the track is too short to show its rate")
    rate = float(f"{(len(frames) - 1) / (frames[-1, 0] - frames[0, 0]):.5g}")
    values = frames[:, first:]
    values[(frames[:, 1:first] == 0).any(axis=1)] = np.nan
    given = dict(re.findall(r"Channel_(\d+)[ \t]+(\S+)", header.decode("latin-1")))
    names = tuple(given.get(str(at), f"channel{at + 1}") for at in range(count))
    if not {"tt_x", "td_y", "li_y"} <= set(names):
        return Raw(values, rate, names)
    # MOCHA stores hundredths of a millimetre, and calls the upright axis y.
    return Raw(values / 100, rate, tuple(n.replace("_y", "_z") for n in names), sensors.MOCHA)


def haskins(data: bytes) -> Raw:
    """The sensors of a file in the layout of Haskins Laboratories' MVIEW."""
    coils = {
        name: entry
        for name, entry in haskins_entries(data).items()
        if entry["SIGNAL"].ndim == 2 and entry["SIGNAL"].shape[1] >= 3
    }
    clocks = {(entry["SRATE"].item(), len(entry["SIGNAL"])) for entry in coils.values()}
    if len(clocks) != 1:
        raise DysarthricError("its sensors differ in rate or length" if coils else "no sensors")
    positions = np.stack([entry["SIGNAL"][:, :3] for entry in coils.values()], axis=1, dtype=float)
    is_usual = {"UL", "LL", "JAW", "TT", "TB", "TR"} <= coils.keys()
    usual = sensors.HASKINS if is_usual else " ".join(f"{name}={name}" for name in coils)
    return _coils(positions, float(clocks.pop()[0]), list(coils), usual)


def haskins_entries(data: bytes) -> dict[str, Any]:
    """The audio's and each sensor's record, by upper-case name."""
    from scipy.io import loadmat

    try:
        variables = loadmat(io.BytesIO(data))
    except NotImplementedError as error:
        raise DysarthricError("a MATLAB 7.3 file; save it with the option -v7") from error
    except Exception as error:  # SciPy raises a dozen kinds for damaged files.
        raise DysarthricError(CUT_OFF) from error
    for variable in variables.values():
        fields = variable.dtype.names if isinstance(variable, np.ndarray) else None
        if {"NAME", "SRATE", "SIGNAL"} <= set(fields or ()):
            return {"".join(entry["NAME"]).upper(): entry for entry in variable.ravel()}
    raise DysarthricError(_NOT_HASKINS)


def _field(header: bytes, label: bytes) -> float:
    if not (found := re.search(label + rb"(\d{1,12}(\.\d+)?)", header)):
        raise DysarthricError(CUT_OFF)
    return float(found[1])


def _frames(body: bytes, kind: str, width: int) -> Values:
    if not 0 < width <= MAX_CHANNELS or len(body) % (width * np.dtype(kind).itemsize):
        raise DysarthricError(CUT_OFF)
    return np.frombuffer(body, kind).reshape(-1, width).astype(np.float64)


def _coils(positions: Values, rate: float, coils: list[str], usual: str) -> Raw:
    """From positions of shape (frames, coils, 3). An unplugged coil lies exactly at the origin."""
    positions[(positions == 0).all(axis=2)] = np.nan
    names = tuple(f"{coil}_{axis}" for coil in coils for axis in "xyz")
    return Raw(positions.reshape(-1, len(names)), rate, names, usual)
