"""Recordings as files."""

import io
import stat
import wave
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from dysarthric.audio import concatenation, riff
from dysarthric.audio.mono import SPEECH_RATE, conform, to_mono
from dysarthric.audio.source import NO_AUDIO, Source, UnusableAudioError, naming_errors
from dysarthric.errors import AudioError
from dysarthric.signal import Floats, Signal

MAX_SECONDS = 4 * 3600
"""The longest recording that ``read`` accepts."""


def read(path: str | PathLike[str], rate: int | None = SPEECH_RATE) -> Signal:
    """Read a recording as mono audio, shape (samples,), at ``rate`` Hz or else its own rate.

    The content decides the format, whatever the extension. Channels and unscaled floats are
    treated as by ``conform``. A WAV file is read in full, whatever sizes its header states.
    Nothing but this one local file is opened.

    Raises:
        AudioError: The file is missing, empty, cut off, damaged, not audio, or longer than
            ``MAX_SECONDS``.
    """
    with naming_errors(path), ExitStack() as cleanup:
        source = open_source(Path(path), cleanup)
        signal = to_mono(within_limit(source), rate or source.rate)
    if not len(signal):
        raise AudioError(path, NO_AUDIO)
    return signal


@dataclass(frozen=True, slots=True)
class AudioFile:
    """A stream that reads a file when called."""

    path: Path

    def __call__(self) -> Signal:
        return read(self.path)


def encode_wav(signal: Signal) -> bytes:
    """Audio (samples,) or (samples, channels) as mono 16-bit WAV at its rate, clipped to ±1."""
    rate = round(signal.rate)
    samples = np.rint(conform(signal, rate).data * 2**15).clip(-(2**15), 2**15 - 1)
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes(samples.astype(np.int16).tobytes())
    return encoded.getvalue()


def open_source(path: Path, cleanup: ExitStack) -> Source:
    """Open a file, with the decoder that suits it, until ``cleanup`` closes."""
    try:
        status = path.stat()
    except ValueError as error:  # Such as a null character from a damaged manifest.
        raise UnusableAudioError("not a valid file name") from error
    if stat.S_ISDIR(status.st_mode):
        raise UnusableAudioError("this is a folder, not an audio file")
    if not stat.S_ISREG(status.st_mode):
        raise UnusableAudioError("this is a pipe or a device, not an audio file")
    if not status.st_size:
        raise UnusableAudioError("the file is empty")
    file = cleanup.enter_context(io.FileIO(path))

    from dysarthric.audio import extents, sndfile

    head = file.read(riff.HEAD_BYTES)
    byte_ranges = concatenation.find_parts(path, head, status)
    if byte_ranges is not None and (source := extents.open_source(file, byte_ranges)):
        return source
    if source := sndfile.open_source(file, head, cleanup):
        return source

    from dysarthric.audio import ffmpeg

    return ffmpeg.open_source(file)


def within_limit(source: Source) -> Source:
    """The same audio, refused as soon as it proves longer than ``MAX_SECONDS``."""

    def blocks() -> Iterator[Floats]:
        samples = 0
        for block in source.blocks():  # Not every header states a length.
            samples += len(block)
            _check_length(samples / source.rate)
            yield block

    _check_length(source.seconds)
    return source._replace(blocks=blocks)


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise UnusableAudioError(f"longer than the limit of {MAX_SECONDS // 3600} hours; split it")
