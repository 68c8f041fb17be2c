"""Parts of long recordings, read without decoding the rest."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path

from dysarthric.audio.files import AudioFile, open_source, within_limit
from dysarthric.audio.mono import SPEECH_RATE, to_mono
from dysarthric.audio.source import (
    MAX_OVERSHOOT_SECONDS,
    WHOLE,
    Source,
    Span,
    UnusableAudioError,
    naming_errors,
)
from dysarthric.signal import Signal

__all__ = ["WHOLE", "AudioSegment", "Span", "is_whole", "stream"]

_ROUNDING_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class AudioSegment:
    """A stream that reads part of a file when called, as 16 kHz mono."""

    path: Path
    span: Span

    def __call__(self) -> Signal:
        from dysarthric.audio import ffmpeg

        with naming_errors(self.path), ExitStack() as cleanup:
            source = open_source(self.path, cleanup)
            read_span = source.read_span or partial(
                ffmpeg.span_blocks, cleanup.enter_context(FileIO(self.path))
            )
            part = Source(source.rate, 0, partial(read_span, self.span))
            return to_mono(within_limit(part), SPEECH_RATE)


def stream(path: Path, span: Span) -> AudioFile | AudioSegment:
    """The stream of this part of a file."""
    return AudioFile(path) if span == WHOLE else AudioSegment(path, span)


def is_whole(path: Path, span: Span) -> bool:
    """Whether a span covers all of a file, going by the length in the file's header."""
    if span == WHOLE or span.start or span.channel is not None:
        return span == WHOLE
    try:
        with ExitStack() as cleanup:
            seconds = open_source(path, cleanup).seconds
    except (UnusableAudioError, OSError):
        return False
    return seconds > 0 and -_ROUNDING_SECONDS <= span.end - seconds <= MAX_OVERSHOOT_SECONDS
