"""Settings that follow from how long speech lasts."""

from collections.abc import Sequence

import numpy as np
import torch

from dysarthric.adaptation.examples import Example
from dysarthric.augmentation import typical_seconds
from dysarthric.corpus import Corpus
from dysarthric.models import hardware
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.whisper import is_whisper
from dysarthric.text import normalize

# In the scripts from Hebrew on, a character is more than one sound, so the rule does not hold.
_PAST_ALPHABETS = 0x590
_TEMPOS = (1.0, 1.8)
# Seconds of typical speech that a model of this size trains on in a second, on the cautious side.
_USUAL_WEIGHTS = 95e6
_PACES = {"cuda": 200.0, "bfloat16": 19.0, "other": 9.0}


def typical_tempo(examples: Sequence[Example], sample_rate: int) -> float:
    """The factor that brings recordings, heard as spoken, near to the pace of typical speech."""
    texts = [normalize(example.utterance.text) for example in examples]
    if np.median([ord(letter) for text in texts for letter in text]) >= _PAST_ALPHABETS:
        return 1.0
    spoken = sum(example.samples for example in examples) / sample_rate
    typical = sum(typical_seconds(len(text)) for text in texts)
    return round(float(np.clip(spoken / typical, *_TEMPOS)), 1)


def affordable_passes(
    checkpoint: Checkpoint, corpus: Corpus, minutes: float, device: torch.device
) -> float:
    """About how many epochs fit in a time. Nothing is timed, so that runs can be repeated."""
    if is_whisper(checkpoint):
        return 0.0  # Each clip costs it 30 s.
    kind = (
        "cuda" if device.type == "cuda" else "bfloat16" if hardware.cpu_has_bfloat16() else "other"
    )
    size = sum(weight.numel() for weight in checkpoint.weights().values())
    pace = _PACES[kind] * min(1.0, _USUAL_WEIGHTS / size)
    return 60 * minutes * pace / max(1, sum(typical_seconds(len(u.text)) for u in corpus))
