"""How slowly a person speaks, from their texts and recordings."""

import numpy as np
import scipy

from dysarthric import vad
from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.augmentation.tempo import FASTEST, SLOWEST
from dysarthric.corpus import Corpus
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.text import normalize

# Typical speech, with its pauses trimmed: the seconds that a clip takes, and that a letter adds.
_SECONDS_A_CLIP, _SECONDS_A_LETTER = 0.7, 0.07
_HOP = 320


def typical_seconds(letters: int) -> float:
    """How long a typical speaker's clip of a text lasts, once its pauses are trimmed."""
    return _SECONDS_A_CLIP + _SECONDS_A_LETTER * letters


def match_tempo(source: Corpus, target: Corpus) -> float:
    """The factor with which ``change_tempo`` takes the source's speech to the target's rate.

    The two need not share their texts. Silence around the speech and long pauses do not count,
    nor do recordings that have no text or cannot be read. The factor is from 0.25 to 4.

    Raises:
        DysarthricError: One of them has no recording with a text.
    """
    return float(
        np.clip(_slowness(source, "source") / _slowness(target, "target"), SLOWEST, FASTEST)
    )


def _slowness(corpus: Corpus, role: str) -> float:
    margin = round(vad.MARGIN_SECONDS * SPEECH_RATE / _HOP)
    spoken = typical = 0.0
    for utterance in corpus:
        if not (letters := len(normalize(utterance.text))):
            continue
        try:
            kept = vad.speech_frames(conform(utterance.load()), _HOP)
        except AudioError:
            continue
        # The margins are as long at any rate of speech, and would pull the factor towards 1.
        spoken += scipy.ndimage.minimum_filter1d(kept, 2 * margin + 1).sum() * _HOP / SPEECH_RATE
        typical += typical_seconds(letters) - 2 * vad.MARGIN_SECONDS
    if not spoken:
        raise DysarthricError(f"cannot match the tempo: the {role} has no recording with a text")
    return spoken / typical
