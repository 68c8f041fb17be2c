"""Decoding the byte ranges that ``riff`` found, as one recording."""

import io
import os
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import soundfile

from dysarthric.audio.mono import to_mono
from dysarthric.audio.riff import Extent
from dysarthric.audio.sndfile import SequentialSoundFile
from dysarthric.audio.source import (
    MAX_OVERSHOOT_SECONDS,
    NO_AUDIO,
    NO_CHANNEL,
    PAST_THE_END,
    WHOLE,
    Source,
    Span,
    UnusableAudioError,
)
from dysarthric.signal import Floats

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class _Part(NamedTuple):
    extent: Extent
    frame_count: int
    rate: int
    encoding: tuple[int, str]
    """The channel count and the sample format."""


def open_source(file: io.FileIO, extents: Sequence[Extent]) -> Source | None:
    """Join the extents of an open file. Return ``None`` if their codec needs FFmpeg."""
    parts = []
    for extent in extents:
        try:
            with SequentialSoundFile(_ExtentReader(file, extent)) as sound:
                if sound.subtype.startswith("MPEG"):
                    return None
                encoding = sound.channels, sound.subtype
                parts.append(_Part(extent, sound.frames, sound.samplerate, encoding))
        except soundfile.SoundFileError:
            return None
    if not parts:
        raise UnusableAudioError(NO_AUDIO)
    rate = max(part.rate for part in parts)
    seconds = sum(part.frame_count / part.rate for part in parts)
    is_uniform = len({(part.rate, part.encoding) for part in parts}) == 1

    def read_span(span: Span) -> Iterator[Floats]:
        if span.start >= seconds > 0 or seconds + MAX_OVERSHOOT_SECONDS < span.end < inf:
            raise UnusableAudioError(PAST_THE_END)
        part_start = 0.0
        for part in parts:
            start, end = (
                round(min(max((time - part_start) * part.rate, 0), part.frame_count))
                for time in (span.start, span.end)
            )
            part_start += part.frame_count / part.rate
            if start < end:
                blocks = partial(_read_part, file, part, start, end, span.channel)
                if is_uniform:
                    yield from blocks()
                elif len(mono := to_mono(Source(part.rate, 0, blocks), rate)):
                    yield mono.data[:, None]

    return Source(rate, seconds, partial(read_span, WHOLE), read_span)


def _read_part(
    file: io.FileIO, part: _Part, start: int, end: int, channel: int | None
) -> Iterator[Floats]:
    with SequentialSoundFile(_ExtentReader(file, part.extent)) as sound:
        if (channel or 0) >= sound.channels:
            raise UnusableAudioError(NO_CHANNEL)
        for block in sound.read_blocks(start, end):
            yield block if channel is None else block[:, channel : channel + 1]


class _ExtentReader(io.RawIOBase):
    """A read-only file object that holds an extent's header followed by its bytes."""

    def __init__(self, file: io.FileIO, extent: Extent) -> None:
        self._file, self._extent = file, extent
        self._size = len(extent.header) + extent.end - extent.start
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)[: max(0, self._size - self._position)]
        header = self._extent.header[self._position : self._position + len(target)]
        target[: len(header)] = header
        count = len(header)
        if count < len(target):
            self._file.seek(self._extent.start + self._position + count - len(self._extent.header))
            count += self._file.readinto(target[count:]) or 0
        self._position += count
        return count
