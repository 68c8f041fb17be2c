"""A CTC recogniser and Whisper, each scoring the other's candidates. Importing it loads torch."""

from collections.abc import Collection, Mapping, Sequence

from dysarthric import audio
from dysarthric.decoding import GrammarDecoder
from dysarthric.emissions import Emissions
from dysarthric.models.whisper import Whisper
from dysarthric.recognition.ctc import CTCRecognizer
from dysarthric.recognition.joint_choice import ClosedChoice, OpenChoice
from dysarthric.recognition.non_speech import MIN_TRUSTED_CONFIDENCE
from dysarthric.recognition.recognizer import Recognizer
from dysarthric.recognition.whisper import encode_speech, pieces, remove_hallucinations, token_limit
from dysarthric.signal import Signal
from dysarthric.transcript import Transcript


class JointRecognizer(Recognizer):
    """Chooses the text that a CTC model and Whisper like best together.

    Args:
        ctc: Any CTC recogniser. Its decoder's boosts, language model or grammar still apply.
        whisper: From ``dysarthric.models.whisper.load``, for the language spoken.
        is_adapted: Whether the CTC model was trained on such speech, and so deserves more trust.
    """

    def __init__(self, ctc: CTCRecognizer, whisper: Whisper, *, is_adapted: bool = False) -> None:
        self.ctc, self.whisper, self.sample_rate = ctc, whisper, whisper.sample_rate
        self._choice = (
            ClosedChoice(ctc.decoder)
            if isinstance(ctc.decoder, GrammarDecoder)
            else OpenChoice(
                ctc.decoder, ctc.model.vocabulary, whisper.alphabet.language, is_adapted
            )
        )

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        checkpoint, language = self.whisper.checkpoint, self.whisper.alphabet.language
        return {
            **self.ctc.settings,
            "joined with": f"{checkpoint.name} ({checkpoint.revision}, {self.whisper.precision}, "
            f"language {language})",
            "joint score": str(self._choice),
        }

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The text that the user gave the CTC side."""
        return self.ctc.supplied_text

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""
        rate = self.ctc.sample_rate
        heard = self.ctc.emissions([c if c.rate == rate else audio.conform(c, rate) for c in clips])
        jobs = [self._jobs(clip, emissions) for clip, emissions in zip(clips, heard, strict=True)]
        done = iter(list(self.whisper.each(self._decide, [job for own in jobs for job in own])))
        parts = [[next(done) for _ in own] for own in jobs]
        transcripts = [
            own[0] if len(own) == 1 else Transcript.of(word for part in own for word in part.words)
            for own in parts
        ]
        return (
            list(map(remove_hallucinations, transcripts, clips)) if self.ctc.trim else transcripts
        )

    def _jobs(self, clip: Signal, emissions: Emissions) -> list[tuple[Signal, Emissions]]:
        """The pieces that Whisper can hear, each with the CTC model's frames for it."""
        if isinstance(self._choice, ClosedChoice):
            return [(clip, emissions)]  # A grammar's sentence cannot be cut.
        jobs = []
        for piece in pieces(clip, self.whisper):
            ends = emissions.times.searchsorted([piece.start / clip.rate, piece.stop / clip.rate])
            jobs.append((Signal(clip.data[piece], clip.rate), emissions[slice(*ends)]))
        return jobs

    def _decide(self, job: tuple[Signal, Emissions]) -> Transcript:
        clip, emissions = job
        if not len(emissions) or len(clip) > self.whisper.window:
            return self.ctc.decoder(emissions)
        hearing = (
            encode_speech(self.whisper, clip) if self.ctc.trim else self.whisper.hear(clip.data)
        )
        if hearing is None:
            transcript = self.ctc.decoder(emissions)
            return transcript if transcript.confidence >= MIN_TRUSTED_CONFIDENCE else Transcript("")
        return self._choice(hearing, emissions, token_limit(clip, self.whisper))
