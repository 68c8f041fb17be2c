"""What decoders hand to the mixer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from os import PathLike
from typing import NamedTuple

from dysarthric.errors import AudioError, DysarthricError
from dysarthric.signal import Floats

BLOCK_SAMPLES = 1 << 20
"""The most samples, over all channels, that are held before mixing and resampling."""

# Corpus runs count skipped files by cause, so a cause never holds a detail of one file.
CUT_OFF = "the file is cut off or damaged"
NO_AUDIO = "the file holds no audio"
NO_CHANNEL = "the file lacks the segment's channel"
PAST_THE_END = "the segment runs past the end of the file"

MAX_OVERSHOOT_SECONDS = 0.5  # As in Kaldi.

_HEADER_BYTES = 44  # Some writers count the header as audio.
# Others count a final buffer that they never flush.
_MAX_MISSING_SECONDS, _MAX_MISSING_FRACTION = 0.2, 0.05
_PLACEHOLDER_SIZES = (10**9, 2 * 10**9, 2**30, 2**31, 2**32, 2**63, 2**64)
_PLACEHOLDER_MARGIN = 1 << 17


class Span(NamedTuple):
    """Times in seconds from a file's start, and a channel from 0. ``None`` mixes the channels."""

    start: float = 0.0
    end: float = inf
    channel: int | None = None


WHOLE = Span()


def is_truncated(stated_size: int, actual_size: int, byte_rate: float) -> bool:
    """Whether audio was lost, given its size in the header and in the file, in bytes."""
    # A writer that streams states a maximal size, which means "unknown".
    if any(abs(stated_size - size) < _PLACEHOLDER_MARGIN for size in _PLACEHOLDER_SIZES):
        return False
    tolerance = min(_MAX_MISSING_SECONDS * byte_rate, _MAX_MISSING_FRACTION * stated_size)
    return stated_size - actual_size > max(_HEADER_BYTES, tolerance)


class UnusableAudioError(DysarthricError):
    """Raised where the file's name is unknown. ``naming_errors`` adds it."""


@contextmanager
def naming_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Turn a decoder's or the system's refusal into an ``AudioError`` that names the file."""
    try:
        yield
    except UnusableAudioError as error:
        raise AudioError(path, str(error)) from error
    except OSError as error:
        raise AudioError(path, (error.strerror or str(error)).lower()) from error


class Source(NamedTuple):
    """Audio that can be gone through more than once, a block at a time.

    Attributes:
        rate: In Hz.
        seconds: The length that the header states; 0 if it states none.
        blocks: Starts from the beginning. Blocks have shape (samples, channels), and none is empty.
        read_span: Gives the blocks of a segment, where FFmpeg would misread the file's header.
    """

    rate: float
    seconds: float
    blocks: Callable[[], Iterator[Floats]]
    read_span: Callable[[Span], Iterator[Floats]] | None = None
