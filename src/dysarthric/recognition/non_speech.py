"""Removing words that a recogniser hallucinated for noise, coughs and other non-speech."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from dysarthric.signal import Signal
from dysarthric.transcript import Transcript, Word
from dysarthric.vad.presence import contains_speech, may_contain_speech

MIN_TRUSTED_CONFIDENCE = 0.75
"""Words with this mean confidence are kept untested: the detector misses speech in loud noise."""

# The detector gives whispered and clipped speech a low probability. From this confidence, its weak
# threshold is enough.
_MIN_WEAK_CONFIDENCE = 0.4
_MIN_PHRASE_GAP_SECONDS = 1.0


def remove_non_speech(
    transcript: Transcript,
    clip: Signal,
    min_confidence: float = MIN_TRUSTED_CONFIDENCE,
    min_weak_confidence: float = _MIN_WEAK_CONFIDENCE,
) -> Transcript:
    """Remove each phrase that is below ``min_confidence`` and whose audio holds no speech.

    Phrases are separated by pauses of at least 1 s, and the clip is divided in the middle of each
    such pause. A transcript that loses words also loses its alternatives, which would hold them.
    From ``min_weak_confidence``, a phrase only needs audio that may contain speech.
    """

    def is_speech(phrase: Sequence[Word], audio: Signal) -> bool:
        confidence = fmean(word.confidence for word in phrase)
        detect = may_contain_speech if confidence >= min_weak_confidence else contains_speech
        return confidence >= min_confidence or detect(audio)

    phrases = _split_phrases(transcript.words)
    if not phrases:
        return transcript
    midpoints = [(left[-1].end + right[0].start) / 2 for left, right in pairwise(phrases)]
    bounds = [0, *(round(seconds * clip.rate) for seconds in midpoints), len(clip)]
    words = [
        word
        for phrase, (start, stop) in zip(phrases, pairwise(bounds), strict=True)
        if is_speech(phrase, Signal(clip.data[start:stop], clip.rate))
        for word in phrase
    ]
    return transcript if len(words) == len(transcript.words) else Transcript.of(words)


def _split_phrases(words: Sequence[Word]) -> list[list[Word]]:
    # Words that share one confidence were scored as a unit, as a grammar's sentence is. A part of
    # that sentence is not in the grammar, and may mean the opposite.
    if len({word.confidence for word in words}) == 1:
        return [list(words)]
    phrases: list[list[Word]] = []
    for word in words:
        if not phrases or word.start - phrases[-1][-1].end >= _MIN_PHRASE_GAP_SECONDS:
            phrases.append([])
        phrases[-1].append(word)
    return phrases
