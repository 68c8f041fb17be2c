"""Live transcription that waits for a slow speaker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dysarthric.audio import SPEECH_RATE
from dysarthric.audio.blocks import Chunk
from dysarthric.recognition.recognizer import Recognizer
from dysarthric.signal import Signal
from dysarthric.transcript import Transcript, Word
from dysarthric.vad import Burst, Calibration, Detector, Pause, has_pitch

# With one more burst of 4 s, an utterance still fits Whisper's window of 30 s.
_LONG_SECONDS = 25.0
_SURE = 0.5


@dataclass(frozen=True)
class Dictated:
    """One utterance. All times, its words' too, are seconds from the start of the stream.

    Attributes:
        transcript: What was said; never empty.
        start: When the speech began.
        end: When the speech ended.
        time: When the utterance was known to be over.
    """

    transcript: Transcript
    start: float
    end: float
    time: float


class Dictation:
    """Transcribes a stream an utterance at a time, the same for any size of chunk.

    An utterance ends with the tolerated pause, or between bursts once it holds 25 s of audio.

    Args:
        recognizer: Any model or profile.
        calibration: The speaker's. By default ``Calibration()``.
        rate: The stream's, in Hz.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        calibration: Calibration | None = None,
        rate: float = SPEECH_RATE,
    ) -> None:
        self._recognizer = recognizer
        self._detector = Detector(calibration, rate)
        self._bursts: list[Burst] = []

    def feed(self, samples: Chunk) -> list[Dictated]:
        """Take a chunk, as ``Detector.feed`` does, and return the utterances that it ends."""
        return self._follow(self._detector.feed(samples))

    def flush(self) -> list[Dictated]:
        """End the stream, and return what was still pending."""
        return self._follow(self._detector.flush())

    def _follow(self, events: Sequence[Burst | Pause]) -> list[Dictated]:
        lines = []
        for event in events:
            if isinstance(event, Burst):
                self._bursts.append(event)
                if sum(burst.audio.duration for burst in self._bursts) < _LONG_SECONDS:
                    continue
            bursts, self._bursts = self._bursts, []
            if bursts and _is_speech(transcript := self._transcribe(bursts), bursts):
                lines.append(Dictated(transcript, bursts[0].start, bursts[-1].end, event.time))
        return lines

    def _transcribe(self, bursts: Sequence[Burst]) -> Transcript:
        """The bursts are heard end to end, and the pauses are put back into the words' times."""
        joined = Signal(np.concatenate([burst.audio.data for burst in bursts]), SPEECH_RATE)
        starts = np.cumsum([0, *(len(burst.audio) for burst in bursts[:-1])]) / SPEECH_RATE

        def in_stream(seconds: float, bursts_begun: int) -> float:
            index = max(bursts_begun - 1, 0)
            return round(float(bursts[index].offset + seconds - starts[index]), 3)

        def retimed(word: Word) -> Word:
            start = in_stream(word.start, int((starts <= word.start).sum()))
            end = in_stream(word.end, int((starts < word.end).sum()))
            return replace(word, start=start, end=max(start, end))

        transcript = self._recognizer.transcribe(joined)
        return replace(transcript, words=tuple(map(retimed, transcript.words)))


def _is_speech(transcript: Transcript, bursts: Sequence[Burst]) -> bool:
    """Either sign is enough: a whisper has no pitch, and unclear speech gets no confidence."""
    return bool(transcript.text) and (
        transcript.confidence >= _SURE or any(has_pitch(burst.audio.data) for burst in bursts)
    )
