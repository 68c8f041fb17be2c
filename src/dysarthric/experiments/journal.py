"""Transcripts kept as they are made, so that an interrupted run can resume."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from dysarthric import storage
from dysarthric.audio import AudioFile
from dysarthric.corpus import Stream, Utterance
from dysarthric.errors import AudioError, FileError
from dysarthric.transcript import Transcript

JOURNAL = "progress.jsonl"
_FORMAT, _VERSION = "journal", 1
_SAMPLED_BYTES = 2**20


class Journal:
    """A header that states the recogniser's settings, then one line for each transcript.

    Each line holds a digest of the settings and the audio, so a transcript is reused only for the
    very input that gave it, even if two runs wrote here at once.
    """

    def __init__(self, folder: Path, settings: Mapping[str, str], *, overwrite: bool) -> None:
        """Read the folder's journal, if it has one, and make it ready to be added to.

        Raises:
            FileError: It holds work done with other settings, and ``overwrite`` is false.
        """
        self.path = folder / JOURNAL
        self._settings = dict(settings)
        self._entries: dict[str, tuple[str, str, float]] = {}
        try:
            self._read()
        except FileError:
            if not overwrite:
                raise
            self._entries = {}
        # Writing it afresh drops a torn last line, which would otherwise spoil the next one.
        header = storage.stamped(_FORMAT, _VERSION, {"settings": self._settings})
        entries = ([name, *entry] for name, entry in self._entries.items())
        storage.write_atomic(self.path, b"".join(map(_line, (header, *entries))))

    def digest(self, utterance: Utterance) -> str:
        """``input_digest`` with this journal's settings."""
        return input_digest(self._settings, utterance)

    def recall(self, utterance: Utterance) -> Transcript | None:
        """The text and confidence for this very audio, if it has been heard."""
        digest, text, confidence = self._entries.get(utterance.id, ("", "", 0.0))
        return Transcript(text, confidence) if digest and digest == self.digest(utterance) else None

    def record(self, utterance: Utterance, digest: str, heard: Transcript) -> None:
        """Add a transcript, with the ``digest`` taken before its audio was read."""
        with storage.file_errors(self.path, "write"), self.path.open("ab") as file:
            file.write(_line([utterance.id, digest, heard.text, float(heard.confidence)]))

    def discard(self) -> None:
        """Remove the journal, once the results are saved."""
        with storage.file_errors(self.path, "remove"):
            self.path.unlink(missing_ok=True)

    def _read(self) -> None:
        with storage.file_errors(self.path, "read"):
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        if not lines:
            return
        earlier = storage.decode_json(lines[0], self.path, _FORMAT, _VERSION).get("settings")
        for line in lines[1:]:
            with suppress(ValueError, TypeError, OverflowError, RecursionError):
                name, digest, text, confidence = json.loads(line)
                self._entries[str(name)] = str(digest), str(text), float(confidence)
        if self._entries and earlier != self._settings:
            before = earlier if isinstance(earlier, dict) else {}
            changes = ", ".join(
                f"{name} was {before.get(name)!r}, is {self._settings.get(name)!r}"
                for name in before | self._settings
                if before.get(name) != self._settings.get(name)
            )
            raise FileError(
                self.path,
                f"an unfinished run with other settings ({changes}); "
                "repeat that run, choose another folder, or use --overwrite",
            )


def input_digest(settings: Mapping[str, str], utterance: Utterance) -> str:
    """Changes with the settings or any stream's contents; empty if the audio is unreadable."""
    digest = hashlib.sha256(_line(sorted(settings.items())))
    for name, stream in utterance.streams.items():
        try:
            digest.update(_contents(stream) if name == "audio" else _other(name, stream))
        except (OSError, AudioError):
            if name == "audio":
                return ""
    return digest.hexdigest()


def _contents(stream: Stream) -> bytes:
    if not isinstance(stream, AudioFile):
        signal = stream()
        return _line([float(signal.rate), signal.data.shape]) + signal.data.tobytes()
    if not stream.path.is_file():
        return b""
    with stream.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _other(name: str, stream: Stream) -> bytes:
    """Stands for a stream that the recogniser may never use, so no file is decoded."""
    # A retimed stream follows from the audio and the stream that it was made from.
    while isinstance(stream, partial) and isinstance(
        source := getattr(getattr(stream.func, "__self__", None), "source", None), Utterance
    ):
        stream = source.streams[name]
    if not isinstance(path := getattr(stream, "path", None), Path):
        return _contents(stream)
    if not path.is_file():
        return b""
    status = path.stat()
    changed = status.st_mtime_ns if status.st_size > _SAMPLED_BYTES else 0
    with path.open("rb") as file:
        return _line([repr(stream), status.st_size, changed]) + file.read(_SAMPLED_BYTES)


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
