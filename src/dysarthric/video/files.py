"""Videos of a face as files."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric import extras
from dysarthric.audio.segments import WHOLE, Span
from dysarthric.errors import AudioError
from dysarthric.signal import Signal

CROP = 128
"""The side of a mouth's picture, in pixels."""

MAX_SECONDS = 600
"""The longest video, or span of one, that is accepted."""

Grey: TypeAlias = NDArray[np.uint8]

_USUAL_RATE, _FASTEST_RATE = 25.0, 60.0
# A picture stands for the moments up to this many seconds from its own.
_REACH = 0.1
_OPENING = Span(0, 1)


@dataclass(frozen=True, eq=False)
class MouthTrack:
    """Where the mouth is at each step of an even clock that starts with the file's sound.

    Attributes:
        path: The video.
        rate: Steps a second: the video's usual rate, at most 60.
        pictures: Which of the video's pictures each step shows, shape (steps,).
        poses: Shape (steps, 2), as complex numbers x + iy in pixels of the upright picture, whose
            shorter side is at most 480: the mouth's centre, and the vector across its crop.
        bridged: Whether each step had no face, so that its pose comes from its neighbours.
        span: The part of the video, whose start is the clock's.
    """

    path: Path
    rate: float
    pictures: NDArray[np.int64]
    poses: NDArray[np.complex128]
    bridged: NDArray[np.bool_]
    span: Span = WHOLE

    def crops(self) -> Iterator[Grey]:
        """Each step's levelled mouth, shape (128, 128). All are black if no face was found."""
        from dysarthric.video import faces, reading

        if self.bridged.all():
            yield from np.zeros((len(self.bridged), CROP, CROP), np.uint8)
            return
        step = 0
        for number, (_, picture) in enumerate(reading.pictures(self.path, self.span)):
            while step < len(self.pictures) and self.pictures[step] == number:
                centre, across = self.poses[step]
                yield faces.levelled(picture, centre, across, CROP)
                step += 1


def is_video(path: str | PathLike[str]) -> bool:
    """Whether a file holds moving pictures, whatever its name."""
    from dysarthric.video import reading

    try:
        return next(reading.pictures(Path(path), _OPENING), None) is not None
    except AudioError:
        return False


def track_mouth(path: str | PathLike[str], span: Span = WHOLE) -> MouthTrack:
    """Follow the largest face through a video, or a span of it, holding two pictures at a time.

    Raises:
        AudioError: The file is missing, damaged, not a video, or longer than ``MAX_SECONDS``.
        DysarthricError: OpenCV is not installed.
    """
    extras.require("video")
    from dysarthric.video import reading, tracking

    times, poses, found = tracking.follow(reading.pictures(Path(path), span))
    gaps = np.diff(times)
    gaps = gaps[gaps > 0]
    # The mean undoes the rounding of timestamps, and the median keeps stalls out of it.
    usual = gaps[gaps < 1.5 * np.median(gaps)].mean() if len(gaps) else 1 / _USUAL_RATE
    rate = min(max(round(1 / float(usual), 2), 1.0), _FASTEST_RATE)
    seconds = min(times[-1] + usual, span.end - span.start)
    steps = np.arange(max(1, round(seconds * rate))) / rate
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, steps)
    is_stale = np.abs(times[nearest] - steps) > _REACH
    return MouthTrack(Path(path), rate, nearest, poses[nearest], ~found[nearest] | is_stale, span)


@dataclass(frozen=True, slots=True)
class MouthFile:
    """A stream that gives a video's levelled mouth when called: (frames, 128, 128), from 0 to 1."""

    path: Path
    span: Span = WHOLE

    def __call__(self) -> Signal:
        track = track_mouth(self.path, self.span)
        crops = np.fromiter(track.crops(), (np.float32, (CROP, CROP)), len(track.bridged))
        crops /= 255
        return Signal(crops, track.rate)
