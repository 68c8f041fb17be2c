"""What every format's reader gives."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric.errors import AudioError

Values: TypeAlias = NDArray[np.float64]

MAX_CHANNELS = 256
CUT_OFF = "the track file is cut off or damaged"
NO_FRAMES = "the track file holds no frames"


class TrackError(AudioError):
    """A track file that cannot be used. Corpus runs skip its utterance and say so."""


class Raw(NamedTuple):
    """A file's channels as it stores them.

    Attributes:
        values: Shape (frames, channels); NaN where a sample is missing.
        rate: In Hz.
        names: Of the channels. A sensor's are its name and an axis, such as ``TT_x``.
        sensors: The format's usual sensor map; empty to keep the channels as they are.
    """

    values: Values
    rate: float
    names: tuple[str, ...]
    sensors: str = ""
