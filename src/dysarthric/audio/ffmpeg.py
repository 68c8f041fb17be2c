"""Decoding compressed, phone and video formats with FFmpeg, through PyAV."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from itertools import chain, groupby
from math import inf

import av
from av.container import InputContainer

from dysarthric.audio.source import (
    BLOCK_SAMPLES,
    CUT_OFF,
    MAX_OVERSHOOT_SECONDS,
    NO_AUDIO,
    NO_CHANNEL,
    PAST_THE_END,
    Source,
    Span,
    UnusableAudioError,
)
from dysarthric.signal import Floats

_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
    "ogg,w64,wav,wv"
)
_STATE_THEIR_LENGTH = {"aiff", "caf", "flac", "mov", "ogg"}
_LENGTH_TOLERANCE = 0.2  # Seconds. Stated lengths may include a codec's delay and padding.
_LONGEST_OGG_PAGE = 27 + 255 + 255 * 255
_WARM_UP_SECONDS = 0.5  # After a seek, a lossy decoder needs some frames to settle.


def open_source(file: FileIO) -> Source:
    """Find the main audio track of a file, which must stay open."""
    with _open(file) as (container, stream):
        seconds = _stated_seconds(container, stream)
        kind = container.format.name
        # Only a decoded frame tells the true rate: HE-AAC's header may give half of it.
        first = next(_frames(container, stream), None)
    if (kind == "ogg" and _ends_inside_page(file)) or (kind == "avi" and _lacks_bytes(file)):
        raise UnusableAudioError(CUT_OFF)
    if first is None:
        raise UnusableAudioError(NO_AUDIO)
    return Source(first.sample_rate, seconds, lambda: _blocks(file, first))


def span_blocks(file: FileIO, span: Span) -> Iterator[Floats]:
    """Part of the main audio track, as blocks (samples, channels), without decoding the rest."""
    with _open(file) as (container, track):
        frames = container.decode(track)
        if (first := next(frames, None)) is None:
            raise UnusableAudioError(PAST_THE_END)
        rate, channels, origin = first.sample_rate, first.layout.nb_channels, first.time or 0.0
        if (span.channel or 0) >= channels:
            raise UnusableAudioError(NO_CHANNEL)
        if span.start > _WARM_UP_SECONDS and track.time_base:
            target = origin + span.start - _WARM_UP_SECONDS
            container.seek(int(target / track.time_base), stream=track)
            frames = container.decode(track)
            if (first := next(frames, None)) is None:
                raise UnusableAudioError(PAST_THE_END)

        at = round(((first.time or 0.0) - origin) * rate)
        start = round(span.start * rate)
        end = round(span.end * rate) if span.end < inf else 2**62
        picked = slice(None) if span.channel is None else slice(span.channel, span.channel + 1)
        convert = av.AudioResampler("flt")
        for frame in chain([first], frames):
            if _frame_format(frame) != _frame_format(first):
                raise UnusableAudioError("the audio changes format within the segment")
            for block in convert.resample(frame):
                samples = block.to_ndarray().reshape(-1, channels)
                if len(wanted := samples[max(start - at, 0) : end - at, picked]):
                    yield wanted  # type: ignore[misc]
                at += len(samples)
                if at >= end:
                    return
        if at <= start or at / rate + MAX_OVERSHOOT_SECONDS < span.end < inf:
            raise UnusableAudioError(PAST_THE_END)


@contextmanager
def confined(file: FileIO, formats: str, refusal: str) -> Iterator[InputContainer]:
    """Open a file for FFmpeg, which gets no name and may open nothing else.

    Args:
        file: It must stay open.
        formats: The demuxers that may read it, between commas. None may be a playlist's.
        refusal: What to say if it is in none of them.
    """
    file.seek(0)
    options = {"format_whitelist": formats, "protocol_whitelist": "none"}
    # Reopened by number, so that FFmpeg judges by the content and not by the extension.
    with FileIO(file.fileno(), closefd=False) as nameless:
        try:
            container = av.open(nameless, "r", options=options)
        except (av.FFmpegError, OSError) as error:
            raise UnusableAudioError(f"{refusal}, or is cut off or damaged") from error
        with container:
            try:
                yield container
            except av.FFmpegError as error:
                raise UnusableAudioError(CUT_OFF) from error


@contextmanager
def _open(file: FileIO) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    with confined(file, _FORMATS, "the file is not audio") as container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            raise UnusableAudioError(NO_AUDIO)
        yield container, stream


def _blocks(file: FileIO, first: av.AudioFrame) -> Iterator[Floats]:
    channels = first.layout.nb_channels
    with _open(file) as (container, stream):
        # Joined files and calls can change format midway, and a resampler takes only one.
        for _, frames in groupby(_frames(container, stream), _frame_format):
            gather = av.AudioResampler(
                "flt", first.layout, first.sample_rate, frame_size=BLOCK_SAMPLES // 16
            )
            for frame in chain(frames, [None]):
                for block in gather.resample(frame):
                    yield block.to_ndarray().reshape(-1, channels)  # type: ignore[misc]


def _frame_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Decode a track, and fail unless the file goes on for as long as it says."""
    # Without a length of its own, the track is held to the file's, which video may set.
    tracks = (stream,) if stream.duration else tuple(container.streams)
    # A WAV file of unknown length always ends in a short packet, which FFmpeg calls corrupt.
    whole_packets = container.format.name != "wav"
    end = 0.0
    for packet in container.demux(tracks):
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index == stream.index:
            if packet.is_corrupt and whole_packets:
                raise UnusableAudioError(CUT_OFF)
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                # MP3 has no container, so tags and padding reach the decoder among the frames.
                if container.format.name != "mp3":
                    raise
    if end < _stated_seconds(container, stream) - _LENGTH_TOLERANCE:
        raise UnusableAudioError(CUT_OFF)


def _stated_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """The length that the file itself states, or 0 where FFmpeg only guesses from a bit rate."""
    kind = container.format.name.split(",")[0]
    if not (stream.duration and stream.time_base):
        return (container.duration or 0) / av.time_base if kind == "matroska" else 0
    # The MP3 header that gives the length also gives the encoder's delay, a late start.
    if kind in _STATE_THEIR_LENGTH or (kind == "mp3" and stream.start_time):
        return float(stream.duration * stream.time_base)
    return 0


def _ends_inside_page(file: FileIO) -> bool:
    # The end-of-stream flag is no guide, since recorders that stream may never set it.
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_OGG_PAGE))
    tail = file.readall()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return len(page) < body + sum(page[27:body])


def _lacks_bytes(riff: FileIO) -> bool:
    riff.seek(4)
    stated = int.from_bytes(riff.read(4), "little")
    return riff.seek(0, os.SEEK_END) < stated < 2**32 - 1
