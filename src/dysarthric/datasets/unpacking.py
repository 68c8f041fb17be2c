"""Unpacking an archive that came from the network."""

import bz2
import tarfile
from collections.abc import Callable
from pathlib import Path

from dysarthric.errors import FileError

SIGNATURE = b"BZh"
MAX_BYTES = 20 * 10**9
"""The most that an archive may hold once unpacked."""

MAX_MEMBERS = 500_000

_MAX_PADDING = 2**24


def unpack(archive: Path, folder: Path, progress: Callable[[int, int], None]) -> list[str]:
    """Write the plain files of a ``.tar.bz2`` archive into an empty folder.

    Args:
        archive: The file.
        folder: Nothing is written outside it.
        progress: Called with the archive's bytes done and their total.

    Returns:
        The names of the links and devices that were left out.

    Raises:
        FileError: The archive is damaged, past a limit, or names a path outside the folder.
        OSError: The disk failed, for example because it is full.
    """
    left_out = []
    size, total = 0, archive.stat().st_size
    try:
        with (
            archive.open("rb") as packed,
            bz2.open(packed) as stream,
            tarfile.open(fileobj=stream, mode="r:") as members,
        ):
            for count, member in enumerate(members, 1):
                size += max(member.size, 0)
                if size > MAX_BYTES or count > MAX_MEMBERS:
                    limits = f"{MAX_BYTES // 10**9} GB or {MAX_MEMBERS:,} files"
                    raise FileError(archive, f"holds over {limits}")
                if member.name.startswith("/") or ".." in member.name.split("/"):
                    raise FileError(archive, f"holds a path outside its folder, {member.name!r}")
                if member.isfile():
                    members.extract(member, folder, set_attrs=False, filter="data")
                elif not member.isdir():
                    left_out.append(member.name)
                progress(packed.tell(), total)
            # tarfile takes a broken header for the end, and stops short of the last checksum.
            if stream.read(_MAX_PADDING).strip(b"\0"):
                raise tarfile.ReadError("data after the last file")
    except (tarfile.TarError, EOFError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bz2 gives its own no number.
            raise
        raise FileError(archive, f"cut off or damaged ({error})") from error
    return left_out
