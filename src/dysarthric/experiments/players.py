"""The recordings inside a report."""

import base64

from dysarthric import audio
from dysarthric.errors import AudioError
from dysarthric.experiments.hypotheses import Hypothesis

MAX_AUDIO_BYTES = 50 * 2**20


class Players:
    """Gives one page its audio, if that is wanted, up to the page's limit."""

    def __init__(self, *, wanted: bool) -> None:
        self._wanted, self._room = wanted, MAX_AUDIO_BYTES if wanted else 0
        self._given = self._lacking = 0

    def add(self, *same: Hypothesis) -> str:
        """The first readable recording of one take, as a WAV file in Base64; or else empty."""
        wav = next(filter(None, map(_wav, same)), b"") if self._room else b""
        if not 0 < len(wav) <= self._room:
            self._lacking += 1
            return ""
        self._room -= len(wav)
        self._given += 1
        return base64.b64encode(wav).decode()

    def notices(self, things: str) -> list[str]:
        """That the page holds voices, and how many of its ``things`` go without."""
        notices = []
        if self._given:
            notices.append("This page holds recordings of people's voices, which are health data.")
        if self._wanted and self._lacking:
            notices.append(
                f"{things} without audio: {self._lacking}. Their files were missing or "
                f"unreadable, or past the page's limit of {MAX_AUDIO_BYTES >> 20} MiB."
            )
        return notices


def _wav(row: Hypothesis) -> bytes:
    try:
        return audio.encode_wav(row.stream() if row.stream else audio.read(row.audio))
    except AudioError:
        return b""
