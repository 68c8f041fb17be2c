"""A video's pictures, upright and grey, through PyAV."""

from collections.abc import Iterator
from io import FileIO
from itertools import chain, dropwhile
from pathlib import Path
from typing import TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from dysarthric.audio.ffmpeg import confined
from dysarthric.audio.segments import WHOLE, Span
from dysarthric.audio.source import naming_errors
from dysarthric.errors import AudioError
from dysarthric.video.files import MAX_SECONDS, Grey

_NO_VIDEO = "the file holds no video"

_FORMATS = "asf,avi,flv,matroska,mov,mpeg,mpegts,ogg"
_SHORTER_SIDE = 480
_TOO_LONG = f"the video is longer than the limit of {MAX_SECONDS // 60} minutes; split it"
# MPEG streams seek to any picture, so a key picture may lie well before the one asked for.
_RUN_UPS_SECONDS = (0, 2, 20)

_Timed: TypeAlias = tuple[float, av.VideoFrame]


def pictures(path: Path, span: Span = WHOLE) -> Iterator[tuple[float, Grey]]:
    """Each picture (height, width) of the span, and the nearest on either side, with its time.

    Times are in seconds since the span's start, which counts from the start of the file's sound.

    Raises:
        AudioError: The file cannot be used.
    """
    with naming_errors(path):
        if not path.is_file():
            raise AudioError(path, "there is no such video file")
        with FileIO(path) as file, confined(file, _FORMATS, _NO_VIDEO) as container:
            yield from _decoded(container, path, span)


def _decoded(container: InputContainer, path: Path, span: Span) -> Iterator[tuple[float, Grey]]:
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving:
        raise AudioError(path, _NO_VIDEO)
    if min((container.duration or 0) / av.time_base, span.end) - span.start > MAX_SECONDS + 1:
        raise AudioError(path, _TOO_LONG)
    aspect, length = float(moving[0].sample_aspect_ratio or 1), span.end - span.start
    reformatter, size = VideoReformatter(), None
    for time, frame in _within(_timed(container, moving[0], span.start), length):
        if min(time, length) > MAX_SECONDS:
            raise AudioError(path, _TOO_LONG)
        if size is None:  # Video calls change their size midway.
            scale = min(1, _SHORTER_SIDE / min(frame.width * aspect, frame.height))
            size = round(frame.width * aspect * scale), round(frame.height * scale)
        grey = reformatter.reformat(frame, *size, "gray", interpolation="AREA").to_ndarray()
        yield time, np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)), np.uint8)
    if size is None:
        raise AudioError(path, "the segment is past the video's end" if span.start else _NO_VIDEO)


def _timed(container: InputContainer, stream: av.VideoStream, start: float) -> Iterator[_Timed]:
    """Frames from ``start`` or earlier, with their seconds since then."""
    frames = container.decode(stream)
    if (first := next(frames, None)) is None:
        return
    tick, lag = float(stream.time_base or 0), (first.dts or 0) - (stream.start_time or 0)

    def stamp(frame: av.VideoFrame) -> float | None:
        # AVI has no times of display, but the decoder gives pictures a fixed time after their data.
        if container.format.name == "avi":
            return None if frame.dts is None else (frame.dts - lag) * tick
        return frame.time

    origin, sound = stamp(first) or 0.0, container.streams.best("audio")
    if sound is not None and sound.start_time is not None and sound.time_base:
        origin = float(sound.start_time * sound.time_base)
    origin += start
    if start > _RUN_UPS_SECONDS[1] and stamp(first) is not None and tick:
        for run_up in _RUN_UPS_SECONDS:
            container.seek(int(max(origin - run_up, 0) / tick), stream=stream)
            frames = dropwhile(lambda frame: not frame.key_frame, container.decode(stream))
            if (first := next(frames, None)) is not None and (stamp(first) or 0) <= origin:
                break
    step, time = 1 / float(stream.guessed_rate or 25), None
    for frame in chain([first] if first else [], frames):
        stated = stamp(frame)
        if time is None:
            time = stated or 0.0
        else:  # Stamps can be missing, or go backwards where files were joined.
            time = stated if stated is not None and stated >= time else time + step
        yield time - origin, frame


def _within(frames: Iterator[_Timed], length: float) -> Iterator[_Timed]:
    before: list[_Timed] = []
    for time, frame in frames:
        if time < 0:
            before = [(time, frame)]
            continue
        yield from (*before, (time, frame))
        before = []
        if time >= length:
            return
