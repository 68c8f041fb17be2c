"""From raw channels to smooth tracks on one clock."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dysarthric.ema.raw import Raw, Values
from dysarthric.signal import Signal

RATE = 100
"""Frames a second of all cleaned tracks."""

CUT_OFF_HZ = 25.0
MAX_GAP_SECONDS = 0.1

_ORDER = 5
_PADDING_SECONDS = 0.2
_LARGEST = 1e9  # Beyond it are only the markers that programs write for missing values.


@dataclass(frozen=True, eq=False)
class Tracks:
    """Articulator positions over time.

    Attributes:
        signal: Shape (frames, channels) at 100 Hz, low-passed, with gaps bridged. Frame ``k`` is
            ``k / 100`` s after the file's first sample. In millimetres, or a plain file's own unit.
        names: Of the channels.
        valid: Shape (frames, channels). False where a gap was too long to bridge or a coil is dead;
            ``signal`` holds finite filler there.
    """

    signal: Signal
    names: tuple[str, ...]
    valid: NDArray[np.bool_]


def cleaned(raw: Raw) -> Tracks:
    """Bridge gaps, low-pass without delay, and resample."""
    count = len(raw.values)
    at = np.arange(max(round(count * RATE / raw.rate), 1)) * raw.rate / RATE
    at = at.clip(max=count - 1)
    values, valid = zip(*(_bridged(channel, raw.rate) for channel in raw.values.T), strict=True)
    trusted = np.stack(valid, axis=1)
    return Tracks(
        Signal(_resampled(np.stack(values, axis=1), raw.rate, at), RATE),
        raw.names,
        trusted[np.floor(at).astype(int)] & trusted[np.ceil(at).astype(int)],
    )


def _bridged(channel: Values, rate: float) -> tuple[Values, NDArray[np.bool_]]:
    """The channel with straight lines across its gaps, and where it can be trusted."""
    ticks, present = np.arange(len(channel)), np.abs(channel) < _LARGEST
    known = ticks[present]
    if not len(known):
        return np.zeros(len(channel)), present
    gaps = np.diff(known, prepend=-1, append=len(channel)) - 1
    is_short = gaps[np.cumsum(present)] <= MAX_GAP_SECONDS * rate
    is_alive = len(channel) == 1 or np.ptp(channel[known]) > 0
    return np.interp(ticks, known, channel[known]), (present | is_short) & is_alive


def _resampled(values: Values, rate: float, at: Values) -> Values:
    from scipy.ndimage import map_coordinates
    from scipy.signal import butter, sosfiltfilt

    # Mirrored through its ends, a track keeps its slope there, and the filter has time to settle.
    margin = round(_PADDING_SECONDS * rate)
    padded = np.pad(values, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    if rate > 2 * CUT_OFF_HZ:
        sections = butter(_ORDER, CUT_OFF_HZ, fs=rate, output="sos")
        padded = sosfiltfilt(sections, padded, axis=0, padlen=0)
    return np.stack([map_coordinates(c, [at + margin], mode="nearest") for c in padded.T], axis=1)
