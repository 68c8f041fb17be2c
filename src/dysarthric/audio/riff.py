"""Locating the audio in a WAV file whose header may disagree with its content."""

import mmap
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from dysarthric.audio.source import CUT_OFF, UnusableAudioError, is_truncated

_Buffer: TypeAlias = bytes | mmap.mmap
_ByteOrder: TypeAlias = Literal["little", "big"]

HEAD_BYTES = 1024
"""How many leading bytes hold a typical header."""

_SIGNATURE = re.compile(rb"R(?:IFF|IFX|F64)....WAVE", re.DOTALL)
_CHUNK_ID = re.compile(rb"[ -~]{4}")
_METADATA_ID = re.compile(
    rb"LIST|JUNK|junk|FLLR|PAD |PEAK|DISP|[iI][dD]3 |cue |smpl|inst|acid|fact|bext|cart|iXML|_PMX"
)
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LYRICSBEGIN")
_ID3V1_BYTES = 128
_PCM_FORMAT = 1
_TEXT = re.compile(rb"[ -~\t\r\n]*")
_ZEROS = re.compile(rb"\0*")
_METADATA_SEARCH_BYTES = 4 * 2**20
_MAX_FORMAT_BYTES = 2**16
_MAX_EXTENT_BYTES = 2**30  # So that each extent's size fits a 32-bit header.


class Extent(NamedTuple):
    """A byte range of audio, and a WAV header for exactly that range unless it has its own."""

    header: bytes
    start: int
    end: int


class _Header(NamedTuple):
    byte_order: _ByteOrder
    format_chunk: bytes
    riff_end: int
    data_start: int
    data_size: int

    @property
    def data_end(self) -> int:
        return self.data_start + self.data_size

    def get_field(self, offset: int, size: int) -> int:
        return int.from_bytes(self.format_chunk[offset : offset + size], self.byte_order)


def find_extents(path: Path, head: bytes, status: os.stat_result) -> tuple[Extent, ...] | None:
    """Return where a WAV file's audio lies, or ``None`` if its header can be trusted.

    Args:
        path: The file. Any other format than WAV gives ``None``.
        head: Its first bytes.
        status: Its ``stat`` result.

    Raises:
        UnusableAudioError: The file is truncated.
    """
    if not _SIGNATURE.match(head):
        return None
    header = _parse_header(head, 0)
    if header and header.riff_end == header.data_end == status.st_size:
        return None
    return _scan_file(path, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


def get_pcm_duration(head: bytes, file_size: int) -> float | None:
    """Return the seconds of a plain PCM file from its first bytes; ``None`` for any other file."""
    header = _parse_header(head, 0)
    if not header or header.data_end != file_size or header.get_field(0, 2) != _PCM_FORMAT:
        return None
    rate, block_align = header.get_field(4, 4), header.get_field(12, 2)
    return header.data_size // block_align / rate if rate and block_align else None


@lru_cache(maxsize=16)
def _scan_file(path: Path, *version: int) -> tuple[Extent, ...] | None:
    """Cached, so that a long file is scanned once and not once for each of its segments."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
        if not (header := _parse_header(buffer, 0)):
            return None
        if header.riff_end == len(buffer) == _skip_metadata(buffer, header.data_end, header):
            return None
        extents: list[Extent] = []
        while header:
            audio_end, next_start = _find_audio_end(buffer, header)
            # A writer that cannot seek may append its final header, with no audio after it.
            if audio_end > header.data_start or not extents:
                _check_complete(header, audio_end, next_start)
            extents += _build_extents(header, audio_end)
            header = _parse_header(buffer, next_start)
        if next_start < len(buffer):
            raise UnusableAudioError(CUT_OFF)
        return tuple(extents)


def _parse_header(buffer: _Buffer, start: int) -> _Header | None:
    """Parse from the signature at ``start`` up to the data chunk, ignoring the RIFF size."""
    if not _SIGNATURE.match(buffer, start):
        return None
    byte_order: _ByteOrder = "big" if buffer[start : start + 4] == b"RIFX" else "little"

    def read_integer(position: int, size: int = 4) -> int:
        return int.from_bytes(buffer[position : position + size], byte_order)

    riff_size, data_size_64, format_chunk = read_integer(start + 4), None, b""
    position = start + 12
    while position + 8 <= len(buffer) and _CHUNK_ID.match(buffer, position):
        chunk_id, size = buffer[position : position + 4], read_integer(position + 4)
        position += 8
        if chunk_id == b"data":
            size = size if data_size_64 is None else data_size_64
            header = _Header(byte_order, format_chunk, start + 8 + riff_size, position, size)
            return header if format_chunk else None
        if chunk_id == b"fmt " and size <= _MAX_FORMAT_BYTES:
            format_chunk = buffer[position : position + size + size % 2]
        elif chunk_id == b"ds64":
            riff_size, data_size_64 = read_integer(position, 8), read_integer(position + 8, 8)
        position += size + size % 2
    return None


def _find_audio_end(buffer: _Buffer, header: _Header) -> tuple[int, int]:
    """Return the end of the audio, and the start of the next WAV file or the end of ``buffer``."""
    if (next_start := _skip_metadata(buffer, header.data_end, header)) is not None:
        return header.data_end, next_start
    signature = _SIGNATURE.search(buffer, header.data_start)
    limit = signature.start() if signature else len(buffer)
    if header.data_size and _is_filler(buffer, header, limit):
        return header.data_end, limit
    search_start = max(header.data_start, limit - _METADATA_SEARCH_BYTES)
    candidates = [
        match.start()
        for pattern in (_METADATA_ID, _TAG)
        for match in pattern.finditer(buffer, search_start, limit)
    ]
    for position in sorted([*candidates, max(search_start, limit - _ID3V1_BYTES)]):
        if _skip_chunks(buffer, position, header.byte_order) == limit:
            return position, limit
    return limit, limit


def _skip_metadata(buffer: _Buffer, position: int, header: _Header) -> int | None:
    """``_skip_chunks`` after a data chunk, whose pad byte some writers omit."""
    for pad_size in range(header.data_size % 2 + 1):
        if (end := _skip_chunks(buffer, position + pad_size, header.byte_order)) is not None:
            return end
    return None


def _skip_chunks(buffer: _Buffer, position: int, byte_order: _ByteOrder) -> int | None:
    """Return the next file's start or the buffer's end, if only chunks and tags precede it."""
    while position != len(buffer) and not _SIGNATURE.match(buffer, position):
        if _TAG.match(buffer, position):
            signature = _SIGNATURE.search(buffer, position)
            return signature.start() if signature else len(buffer)
        if buffer[position : position + 3] == b"TAG":
            position += _ID3V1_BYTES
        elif _CHUNK_ID.match(buffer, position):
            size = int.from_bytes(buffer[position + 4 : position + 8], byte_order)
            position += 8 + size
            position += size % 2 and buffer[position : position + 1] == b"\0"
        else:
            return None
        if position > len(buffer):
            return None
    return position


def _is_filler(buffer: _Buffer, header: _Header, limit: int) -> bool:
    """Whether the bytes from the stated end to ``limit`` are padding, text or damaged metadata."""
    start = header.data_end + header.data_size % 2
    if start > limit:
        return False
    if _METADATA_ID.match(buffer, start) or _ZEROS.fullmatch(buffer, start, limit):
        return True
    # Quiet 8-bit audio can consist of printable bytes.
    return header.get_field(14, 2) > 8 and bool(_TEXT.fullmatch(buffer, start, limit))


def _check_complete(header: _Header, audio_end: int, file_end: int) -> None:
    # If the RIFF size is right, no bytes were lost and only the data size is wrong.
    if header.riff_end != file_end and is_truncated(
        header.data_size, audio_end - header.data_start, byte_rate=header.get_field(8, 4)
    ):
        raise UnusableAudioError(CUT_OFF)


def _build_extents(header: _Header, audio_end: int) -> Iterator[Extent]:
    def encode_size(size: int) -> bytes:
        return size.to_bytes(4, header.byte_order)

    block_align = header.get_field(12, 2) or 1
    step = _MAX_EXTENT_BYTES // block_align * block_align
    signature = b"RIFX" if header.byte_order == "big" else b"RIFF"
    prefix = b"WAVEfmt " + encode_size(len(header.format_chunk)) + header.format_chunk + b"data"
    for start in range(header.data_start, audio_end, step):
        size = min(step, audio_end - start)
        encoded = signature + encode_size(len(prefix) + 4 + size) + prefix + encode_size(size)
        yield Extent(encoded, start, start + size)
