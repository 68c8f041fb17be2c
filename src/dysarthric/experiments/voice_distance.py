"""How far versions of the test takes lie from the control's readings of the same prompts."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dysarthric import audio
from dysarthric.cores import map_on_cores
from dysarthric.corpus import Corpus, Utterance
from dysarthric.features import world
from dysarthric.metrics.distortion import (
    MOST_FRAME_PAIRS,
    mel_cepstral_distortion,
    modulation_spectrum_distance,
)
from dysarthric.signal import Floats
from dysarthric.text import normalize

_LOUD_NEPERS = np.log(10)
"""20 dB."""


class Distance(NamedTuple):
    """Mel-cepstral distortion and modulation-spectrum distance in dB, over so many takes."""

    mcd: float
    msd: float
    takes: int


def readings(test: Corpus, control: Corpus) -> dict[int, Utterance]:
    """By a test take's position, the control's first reading of its prompt, where there is one."""
    first = {normalize(u.text): u for u in reversed(control)}
    return {at: first[text] for at, u in enumerate(test) if (text := normalize(u.text)) in first}


def distances(
    versions: Mapping[str, Corpus], references: Mapping[int, Utterance]
) -> dict[str, Distance]:
    """Each version's distance, on the same takes. Empty if there are none short enough to align."""
    theirs = map_on_cores(_loud_cepstra, list(references.values()))
    ours = {
        name: map_on_cores(_loud_cepstra, [version[at] for at in references])
        for name, version in versions.items()
    }
    kept = [
        at
        for at, cepstra in enumerate(theirs)
        if all(len(own[at]) * len(cepstra) <= MOST_FRAME_PAIRS for own in ours.values())
    ]
    return {
        name: Distance(
            fmean(mel_cepstral_distortion(own[at], theirs[at]) for at in kept),
            modulation_spectrum_distance((own[at] for at in kept), (theirs[at] for at in kept)),
            len(kept),
        )
        for name, own in ours.items()
        if kept
    }


def _loud_cepstra(utterance: Utterance) -> Floats:
    """Pauses would measure the two rooms, not the two voices."""
    from dysarthric.conversion.voice import level_of, speech_frames

    clip = audio.conform(utterance.load())
    cepstra = world.analyze(clip).cepstra
    speech = cepstra[speech_frames(clip)] if len(clip) else cepstra
    loud: Floats = speech[speech[:, 0] >= level_of(speech)[0] - _LOUD_NEPERS]
    return loud
