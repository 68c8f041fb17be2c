"""Whisper as a recogniser, guarded against invented text and loops. Importing it loads torch."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from dysarthric import vad
from dysarthric.cuts import quiet_pieces
from dysarthric.enhancement.rate import count_syllables
from dysarthric.models.whisper import Hearing, Whisper, greedy, timing
from dysarthric.models.whisper.tokens import Alphabet, Tokens
from dysarthric.recognition.non_speech import remove_non_speech
from dysarthric.recognition.numerals import read_tokens
from dysarthric.recognition.recognizer import Recognizer
from dysarthric.signal import Signal, whole_frames
from dysarthric.text import normalize
from dysarthric.transcript import Transcript, Word
from dysarthric.vad.presence import contains_speech, may_contain_speech

_SHORTEST_SECONDS = 0.025
# A long clip is cut at its quietest moment between these shares of Whisper's window.
_CUT_BETWEEN = (0.4, 0.8)
_QUIET_FRAMES = 15
# Brisk English takes 5 tokens a second. Some other scripts take several for each letter.
_ENGLISH_TOKENS_A_SECOND, _OTHER_TOKENS_A_SECOND = 8, 30
_SPARE_TOKENS = 8
_NO_SPEECH = math.log(0.6)
_GUESSWORK = -2.5
# Below this no-speech probability, and from this confidence, Whisper overrules the speech detector.
_MAX_TRUSTED_NO_SPEECH, _MIN_TRUSTED_CONFIDENCE = math.log(0.2), 0.5
_VOWEL_GROUP = re.compile(r"(?:(?!e\b)[aeiouy])+")


class WhisperRecognizer(Recognizer):
    """Decodes greedily, in pieces that Whisper can hear whole.

    Args:
        model: From ``dysarthric.models.whisper.load``.
        guard: Whether to drop text that is invented for non-speech, and to cut loops short.
        labels: The first entries of ``settings``, such as the preset's name.
    """

    def __init__(
        self, model: Whisper, *, guard: bool = True, labels: Mapping[str, str] | None = None
    ) -> None:
        self.model, self.guard, self.sample_rate = model, guard, model.sample_rate
        self._labels = {
            "model": model.checkpoint.name,
            "preset": "custom",
            "revision": model.checkpoint.revision,
            **(labels or {}),
        }

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        return {
            **self._labels,
            "device": self.model.device.type,
            "precision": self.model.precision,
            "language": self.model.alphabet.language,
            "long clips": f"cut at pauses above {self.model.window / self.sample_rate:g} s",
            "decoder": "greedy, guarded against non-speech and loops" if self.guard else "greedy",
        }

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""
        cuts = [pieces(clip, self.model) for clip in clips]
        jobs = [(clip, piece) for clip, own in zip(clips, cuts, strict=True) for piece in own]
        heard = iter(list(self.model.each(self._words, jobs)))
        transcripts = [Transcript.of([word for _ in own for word in next(heard)]) for own in cuts]
        return list(map(remove_hallucinations, transcripts, clips)) if self.guard else transcripts

    def _words(self, job: tuple[Signal, slice]) -> list[Word]:
        clip, piece = job
        audio = Signal(clip.data[piece], clip.rate)
        hearing = encode_speech(self.model, audio) if self.guard else self.model.hear(audio.data)
        if hearing is None:
            return []
        limit = token_limit(audio, self.model) if self.guard else hearing.longest
        tokens, log_probs, ended = greedy.best_path(hearing, limit)
        if self.guard and not ended:
            tokens = truncate_loop(tokens, hearing.alphabet, count_syllables(audio))
        if not tokens or (self.guard and is_invented(hearing, fmean(log_probs[: len(tokens)]))):
            return []
        return list(self._timed(hearing, tokens, log_probs, audio, piece.start / clip.rate))

    def _timed(
        self,
        hearing: Hearing,
        tokens: tuple[int, ...],
        log_probs: Sequence[float],
        audio: Signal,
        offset: float,
    ) -> Iterator[Word]:
        alphabet, frame_seconds = self.model.alphabet, self.model.hop / self.sample_rate
        speech = np.flatnonzero(vad.speech_frames(audio, self.model.hop))
        # Attention cannot tell a word from the pause before it, so pauses are left out.
        starts = timing.token_starts(hearing.attention(tokens, speech[-1] + 1)[..., speech])
        texts = [alphabet.decode([token]) for token in tokens]
        for first, stop, (words, *_) in read_tokens(hearing, tokens):
            letters = [i for i in range(first, stop) if normalize(texts[i])] or range(first, stop)
            confidence = math.exp(sum(log_probs[index] for index in letters))
            begin = min(starts[first], len(speech) - 1)
            frames = speech[begin : max(begin + 1, starts[letters[-1] + 1])]
            run = max(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1), key=len)
            start, end = run[0] * frame_seconds, min((run[-1] + 1) * frame_seconds, audio.duration)
            # "21" and "well-known" each hold two words, which share the time.
            times = np.linspace(start, end, len(words.split()) + 1) + offset
            for word, span in zip(words.split(), pairwise(times.round(3).tolist()), strict=True):
                yield Word(word, *span, confidence)


def encode_speech(model: Whisper, audio: Signal) -> Hearing | None:
    """Encode audio of shape (samples,), or return ``None`` if it holds no speech."""
    if contains_speech(audio):
        return model.hear(audio.data)
    if not may_contain_speech(audio):
        return None
    hearing = model.hear(audio.data)
    return hearing if hearing.no_speech() < _MAX_TRUSTED_NO_SPEECH else None


def remove_hallucinations(transcript: Transcript, clip: Signal) -> Transcript:
    """Remove phrases on non-speech from a transcript of pieces that ``encode_speech`` accepted."""
    return remove_non_speech(transcript, clip, _MIN_TRUSTED_CONFIDENCE, _MIN_TRUSTED_CONFIDENCE)


def truncate_loop(tokens: Tokens, alphabet: Alphabet, syllable_count: int) -> Tokens:
    """Keep as many cycles of a final loop as fit the audio's ``syllable_count``, at least one."""
    length, period = greedy.find_loop(tokens)
    if not period:
        return tokens

    def estimate_syllables(part: Tokens) -> int:
        words = normalize(alphabet.decode(part), language=alphabet.language).split()
        # Scripts without Latin vowels have about one syllable per character.
        return sum(
            max(1, len(_VOWEL_GROUP.findall(word)) if word.isascii() else len(word))
            for word in words
        )

    remaining = syllable_count - estimate_syllables(tokens[:length])
    cycle_syllables = max(1, estimate_syllables(tokens[length - period : length]))
    return tokens[: length + period * max(0, remaining // cycle_syllables)]


def is_silent(hearing: Hearing, typical: float) -> bool:
    """Whether Whisper is surer of silence than of a text with this typical log-probability."""
    return hearing.no_speech() > max(_NO_SPEECH, typical)


def is_invented(hearing: Hearing, typical: float) -> bool:
    """Whether it hears silence, or is only guessing."""
    return typical < _GUESSWORK or is_silent(hearing, typical)


def token_limit(audio: Signal, model: Whisper) -> int:
    """More tokens than anyone could say in the time that the audio holds sound."""
    seconds = int(vad.speech_frames(audio, model.hop).sum()) * model.hop / audio.rate
    is_english = model.alphabet.language == "en"
    rate = _ENGLISH_TOKENS_A_SECOND if is_english else _OTHER_TOKENS_A_SECOND
    return _SPARE_TOKENS + math.ceil(rate * seconds)


def pieces(clip: Signal, model: Whisper) -> list[slice]:
    """Slices that Whisper can hear whole and that cover the clip once; none if it is too short."""
    if clip.duration < _SHORTEST_SECONDS:
        return []
    earliest, latest = (round(share * model.window / model.hop) for share in _CUT_BETWEEN)
    frames = whole_frames(clip.data, model.hop)
    # A partial last frame must fit in the window too.
    longest = (model.window - len(clip) % model.hop) // model.hop
    cut = quiet_pieces(frames, longest, (earliest, latest), _QUIET_FRAMES)
    cuts = [piece.start * model.hop for piece in cut]
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(clip)])]
