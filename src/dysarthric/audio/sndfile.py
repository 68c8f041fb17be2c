"""Decoding WAV, FLAC and their relatives with libsndfile, which is exact and quick to open."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO

import numpy as np
import soundfile

from dysarthric.audio.source import BLOCK_SAMPLES, CUT_OFF, Source, UnusableAudioError, is_truncated
from dysarthric.signal import Floats

# MP3 and Ogg are left to FFmpeg: libsndfile stops early in chained Ogg files, and in MP3 files of
# variable bit rate that state no length.
_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b".snd", b"NIST")
_UNKNOWN_LENGTH = 2**63 - 1

# libsndfile shortens a cut-off file to fit, and says so only in its log.
_WRONG_SIZE = re.compile(
    r"^ *(?:riff|data|SSND|Data Size) *: (\d+) \(should be (\d+)\)",
    re.MULTILINE,
)
_SPHERE_LENGTH = re.compile(rb"NIST.*?\nsample_count -i (\d+)", re.DOTALL)


def open_source(file: FileIO, head: bytes, cleanup: ExitStack) -> Source | None:
    """Open a file that starts with ``head`` until ``cleanup`` closes; None if it needs FFmpeg."""
    if not head.startswith(_SIGNATURES):
        return None
    file.seek(0)
    try:
        # Given a name, soundfile would trust a ".raw" extension. It closes the copy, even on error.
        sound = cleanup.enter_context(SequentialSoundFile(os.dup(file.fileno())))
    except soundfile.SoundFileError:
        return None
    sphere = _SPHERE_LENGTH.match(head)
    if _lacks_bytes(sound) or (sphere and int(sphere[1]) > sound.frames):
        raise UnusableAudioError(CUT_OFF)
    if sound.subtype.startswith("MPEG"):
        return None
    if sound.frames in (0, _UNKNOWN_LENGTH):  # A recorder that streams cannot fill the length in.
        return None
    return Source(sound.samplerate, sound.frames / sound.samplerate, sound.read_blocks)


class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """A file that is decoded block by block."""

    _started = False

    def seekable(self) -> bool:
        """Return False, or soundfile seeks after every read, which in FLAC means decoding again."""
        return False

    def read_blocks(self, start: int = 0, end: int | None = None) -> Iterator[Floats]:
        """Yield the frames from ``start`` to ``end`` as blocks (samples, channels)."""
        if self._started or start:
            try:
                self.seek(start)
            except soundfile.SoundFileError as error:
                raise UnusableAudioError("the file's codec does not support seeking") from error
        self._started = True
        step, end = BLOCK_SAMPLES // self.channels, self.frames if end is None else end
        for position in range(start, end, step):
            yield self._read_exactly(min(step, end - position))

    def _read_exactly(self, frames: int) -> Floats:
        # libsndfile fetches 16-bit samples in one system call, but converts them 8 kB at a time.
        dtype = "int16" if self.subtype == "PCM_16" else "float32"
        try:
            block: Floats = self.read(frames, dtype, always_2d=True)
        except soundfile.SoundFileError as error:
            raise UnusableAudioError(CUT_OFF) from error
        if len(block) < frames:
            raise UnusableAudioError(CUT_OFF)
        return block * np.float32(2**-15) if dtype == "int16" else block


def _lacks_bytes(sound: soundfile.SoundFile) -> bool:
    seconds = sound.frames / sound.samplerate
    return any(
        is_truncated(int(stated), int(actual), byte_rate=int(actual) / seconds if seconds else 0)
        for stated, actual in _WRONG_SIZE.findall(sound.extra_info)
    )
