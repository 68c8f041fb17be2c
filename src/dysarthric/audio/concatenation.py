"""Locating the parts of FLAC, AIFF, AU, W64 and SPHERE files that were joined end to end."""

import mmap
import os
import re
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from dysarthric.audio.riff import Extent, find_extents

# Each pattern fixes at least 7 bytes, so that samples do not match by chance.
_SIGNATURE = re.compile(
    rb"fLaC[\0\x80]\0\0\x22|FORM....AIF[FC]|\.snd\0\0......\0\0\0|riff\x2e\x91\xcf\x11|NIST_1A\n",
    re.DOTALL,
)


def find_parts(path: Path, head: bytes, status: os.stat_result) -> tuple[Extent, ...] | None:
    """Return where a file's audio lies, or ``None`` if its first header describes all of it.

    WAV files, whose headers may also be wrong, are left to ``riff.find_extents``.

    Args:
        path: The file.
        head: Its first bytes.
        status: Its ``stat`` result.
    """
    if not _SIGNATURE.match(head):
        return find_extents(path, head, status)
    return _scan_file(path, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _scan_file(path: Path, *version: int) -> tuple[Extent, ...] | None:
    """Cached, so that a long file is scanned once and not once for each of its segments."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
        starts, position, magic = [0], 0, buffer[:4]
        while (position := buffer.find(magic, position + 1)) > 0:  # Faster than the pattern.
            if _SIGNATURE.match(buffer, position):
                starts.append(position)
        if len(starts) == 1:
            return None
        return tuple(Extent(b"", start, end) for start, end in pairwise([*starts, len(buffer)]))
