"""A folder of takes. Its manifest is the only record of progress, and may be edited at any time."""

import os
import re
import secrets
import threading
from codecs import BOM_UTF8
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from dysarthric.audio import encode_wav
from dysarthric.datasets import load_corpus, manifest
from dysarthric.datasets.locator import Locator
from dysarthric.decoding.supplied import Lines
from dysarthric.errors import DysarthricError, FileError
from dysarthric.recorder.levels import Fault, fault_of
from dysarthric.recorder.prompts import MAX_PROMPTS, read_prompts
from dysarthric.signal import Signal
from dysarthric.storage import (
    FILE_MODE,
    claim,
    expand_home,
    file_errors,
    make_directory,
    write_atomic,
)
from dysarthric.tables import format_csv, read_table
from dysarthric.text import normalize

MANIFEST = "manifest.csv"

_TAKES = "takes"
_SET_ASIDE = "set-aside"
# ``asked`` keeps the prompt as it was shown, so that a corrected ``text`` is not asked for again.
_COLUMNS = ("audio", "text", "speaker", "day", "asked")
_words = lru_cache(maxsize=2 * MAX_PROMPTS)(partial(normalize, keep_markup=True))


class Take(NamedTuple):
    """A take in the manifest: its ``audio`` cell, the prompt that was shown, and its file."""

    audio: str
    prompt: str
    path: Path


class Progress(NamedTuple):
    """The number of takes of each prompt, how many of all that are wanted exist, and the last."""

    counts: dict[str, int]
    done: int
    wanted: int
    last: Take | None


@dataclass
class _Tally:
    """What the manifest lists, while its bytes and the names in ``takes`` stay these."""

    table: bytes | None = None
    names: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    recorded: Counter[str] = field(default_factory=Counter)
    elsewhere: list[Path] = field(default_factory=list)
    last: Take | None = None


class Session:
    """One speaker's takes of a list of prompts, in a new folder or one to resume.

    Args:
        folder: Where the takes and ``manifest.csv`` go.
        prompts: A word list's file, or its lines. By default the built-in everyday script.
        repeats: The takes wanted of each prompt.
        speaker: A name for the manifest. By default the one that it already holds.

    Raises:
        DysarthricError: The prompts or the manifest are unusable, the folder cannot be written
            to or holds another corpus, or it holds several speakers and none is named.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        prompts: Lines | None = None,
        *,
        repeats: int = 1,
        speaker: str | None = None,
    ) -> None:
        if repeats < 1:
            raise DysarthricError(f"repeats must be at least 1, not {repeats}")
        self.prompts, self.repeats = read_prompts(prompts), repeats
        self.folder = claim(expand_home(folder), [MANIFEST], overwrite=True)
        self._manifest = self.folder / MANIFEST
        if not self._manifest.exists() and _holds_a_corpus(self.folder):
            raise FileError(
                folder, "a new manifest would hide the recordings here; record into another folder"
            )
        self._lock = FileLock(self.folder / ".manifest.lock", mode=FILE_MODE)
        self.speaker = self._choose_speaker(" ".join((speaker or "").split()))
        # Each request has a thread of its own.
        self._tally, self._tally_lock = _Tally(), threading.Lock()
        self._written: tuple[bytes, list[str]] | None = None

    def progress(self) -> Progress:
        """What this speaker has recorded. A row whose file is gone does not count."""
        with self._tally_lock:
            tally = self._current()
            counts = {prompt: tally.recorded[_words(prompt)] for prompt in self.prompts}
            done = sum(min(count, self.repeats) for count in counts.values())
            return Progress(counts, done, len(counts) * self.repeats, tally.last)

    def save(
        self,
        prompt: str,
        take: Signal,
        *,
        replaces: str | None = None,
        interrupted: bool = False,
        key: int | None = None,
    ) -> Fault | None:
        """Store a take and list it in the manifest. A silent or interrupted one is set aside.

        Args:
            prompt: What the speaker was asked to say.
            take: Mono audio, shape (samples,). It is stored at its own rate.
            replaces: The ``audio`` cell of an earlier take, which is set aside.
            interrupted: The microphone failed before the speaker had finished.
            key: Names the take, so that saving it a second time adds nothing.

        Returns:
            ``"silent"``, ``"faint"``, ``"clipped"``, or ``None`` for a good take.

        Raises:
            FileError: The disk is full, or the manifest is unusable. The manifest is unchanged.
        """
        fault = fault_of(take)
        # ASCII names survive any locale, archive and file system.
        stem = "-".join(re.findall("[a-z0-9]+", _words(prompt)))[:40] or "take"
        name = f"{stem}-{secrets.randbits(48) if key is None else key:012x}.wav"
        with file_errors(self.folder, "write here"), self._lock, self._tally_lock:
            if interrupted or fault == "silent":
                write_atomic(self.folder / _SET_ASIDE / name, encode_wav(take))
            else:
                write_atomic(self.folder / _TAKES / name, encode_wav(take))
                self._enter(name, prompt, replaces)
        return fault

    def _enter(self, name: str, prompt: str, replaces: str | None) -> None:
        audio = f"{_TAKES}/{name}"
        if audio not in self._tally.listed:
            self._tally.names.add(name)  # So its arrival does not pass for someone else's change.
        tally = self._current()
        if audio in tally.listed:
            return
        values = (audio, prompt, self.speaker, date.today().isoformat(), prompt)
        row = dict(zip(_COLUMNS, values, strict=True))
        if self._written and self._written[0] == tally.table and replaces not in tally.listed:
            table, columns = self._written
            line = format_csv([row.get(column, "") for column in columns], [])
            self._write(table := table + line.removeprefix(BOM_UTF8), columns)
            tally.table = table
            self._count(tally, [row])
        else:
            self._rewrite(row, replaces)

    def _rewrite(self, new: dict[str, str], replaces: str | None) -> None:
        """Write every row again, for a manifest in another's format or one that loses a row."""
        rows = self._rows()
        earlier = next((row for row in rows if row["audio"] == replaces), {})
        rows = [*(row for row in rows if row["audio"] != replaces), earlier | new]
        columns = list(dict.fromkeys(name for row in rows for name in row))
        self._write(format_csv(columns, [[*map(row.get, columns)] for row in rows]), columns)
        if earlier:
            self._set_aside(self.folder / earlier["audio"])

    def _write(self, table: bytes, columns: list[str]) -> None:
        write_atomic(self._manifest, table)
        self._written = table, columns

    def _current(self) -> _Tally:
        """Parsing every row and finding its file is slow, so it is done only after a change."""
        names = set()
        with suppress(OSError):
            names = set(os.listdir(self.folder / _TAKES))  # noqa: PTH208 (builds no Paths)
        with file_errors(self._manifest, "read"):
            table = self._manifest.read_bytes() if self._manifest.exists() else None
        has_lost_one = not all(path.exists() for path in self._tally.elsewhere)
        if has_lost_one or (table, names) != (self._tally.table, self._tally.names):
            self._count(fresh := _Tally(table, names), self._rows())
            self._tally = fresh
        return self._tally

    def _count(self, tally: _Tally, rows: list[dict[str, str]]) -> None:
        locator = Locator(self._manifest)
        for row in rows:
            tally.listed.add(row["audio"])
            is_ours = _speaker(row).casefold() == self.speaker.casefold()
            if is_ours and (found := locator.find(row["audio"])):
                tally.last = Take(row["audio"], row.get("asked") or row["text"], found[0])
                tally.recorded[_words(tally.last.prompt)] += 1
                if PurePosixPath(row["audio"]).parent.name != _TAKES:
                    tally.elsewhere.append(found[0])

    def _set_aside(self, path: Path) -> None:
        target = self.folder / _SET_ASIDE / path.name
        # The take has left the manifest already, so one that cannot move is harmless where it is.
        with suppress(OSError):
            if path.parent == self.folder / _TAKES and not target.exists():
                make_directory(target.parent)
                path.rename(target)

    def _rows(self) -> list[dict[str, str]]:
        if not self._manifest.exists():
            return []
        return [r.cells for r in read_table(self._manifest, manifest.REQUIRED, manifest.ALIASES)]

    def _choose_speaker(self, named: str) -> str:
        known = {name.casefold(): name for name in map(_speaker, self._rows())}
        if named:
            return known.get(named.casefold(), named)
        if len(known) > 1:
            names = ", ".join(list(known.values())[:5])
            raise FileError(self._manifest, f"holds several speakers ({names}); use --speaker")
        return next(iter(known.values()), manifest.UNKNOWN_SPEAKER)


def _holds_a_corpus(folder: Path) -> bool:
    try:
        return bool(load_corpus(folder))
    except DysarthricError:
        return False


def _speaker(row: dict[str, str]) -> str:
    return " ".join(row.get("speaker", "").split()) or manifest.UNKNOWN_SPEAKER
