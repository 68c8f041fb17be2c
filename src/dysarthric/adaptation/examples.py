"""Checking recordings before training, and preparing them as a recogniser would."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dysarthric import audio
from dysarthric.adaptation.learners.learner import Labels, Learner
from dysarthric.adaptation.report import listed
from dysarthric.corpus import Corpus, Skipped, Utterance, require_some
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.recognition.ctc import prepared
from dysarthric.signal import Signal
from dysarthric.text import normalize

NO_WORDS = "its text has no words"
UNWRITABLE = "its text is outside the model's vocabulary"
TOO_SHORT = "too short for its text"
SILENT = "silent"


@dataclass(frozen=True)
class Example:
    """A recording that can be trained on.

    Attributes:
        utterance: Where it comes from.
        labels: Its text in the model's tokens.
        samples: Its length as the model hears it.
        tempo: How much faster than it was spoken the model hears it.
    """

    utterance: Utterance
    labels: Labels
    samples: int
    tempo: float

    def load(self, learner: Learner) -> Signal:
        """The audio as the model hears it, shape (samples,)."""
        return _heard(self.utterance, learner, self.tempo)

    def at_tempo(self, learner: Learner, tempo: float) -> "Example":
        """Sped up, unless its text would then no longer fit."""
        if tempo == self.tempo:
            return self
        samples = len(_heard(self.utterance, learner, tempo))
        fits = learner.can_align(samples, self.labels)
        return replace(self, samples=samples, tempo=tempo) if fits else self


@dataclass(frozen=True)
class Checked:
    """A corpus whose recordings have all been read.

    Attributes:
        corpus: Those that can be trained on. The others are among its ``skipped``.
        examples: Each of them as the model hears it.
        lacking: How many texts hold each character that the model does not have.
    """

    corpus: Corpus
    examples: Mapping[Utterance, Example]
    lacking: Mapping[str, int]


def check(corpus: Corpus, learner: Learner) -> Checked:
    """Read every recording, and spell every text.

    Raises:
        DysarthricError: Nothing is usable, or the vocabulary suits too little of the corpus.
    """
    examples, skipped, lacking = {}, [], Counter[str]()
    for utterance in corpus:
        spelled = learner.spell(utterance.text)
        lacking.update(sorted(spelled.lacking))
        outcome = _example(utterance, spelled.labels, learner)
        if isinstance(outcome, Example):
            examples[utterance] = outcome
        else:
            skipped.append(Skipped.of(utterance, outcome))
    reasons = Counter(item.reason for item in skipped)
    if reasons[UNWRITABLE] > len(examples):
        raise DysarthricError(
            f"the model cannot write most of the texts: it lacks {listed(lacking)}; choose a "
            "model of their language, or fine-tune with --new-vocabulary and --language"
        )
    require_some(examples, skipped)
    usable = replace(corpus.containing(examples), skipped=(*corpus.skipped, *skipped))
    return Checked(usable, examples, lacking)


def _example(utterance: Utterance, labels: Labels, learner: Learner) -> Example | str:
    if not labels:
        return UNWRITABLE if normalize(utterance.text) else NO_WORDS
    try:
        clip = _heard(utterance, learner, 1.0)
    except AudioError as error:
        return error.cause
    if clip.duration > learner.longest_seconds:
        return f"longer than {learner.longest_seconds:g} s; cut it into sentences"
    if not learner.can_align(len(clip), labels):
        return TOO_SHORT
    if math.isclose(clip.data.min(), clip.data.max()):
        return SILENT
    return Example(utterance, labels, len(clip), 1.0)


def _heard(utterance: Utterance, learner: Learner, tempo: float) -> Signal:
    clip = audio.conform(utterance.load(), learner.sample_rate)
    if not learner.hop or len(clip) < learner.hop:
        return clip
    return prepared(clip, learner.hop, trim=learner.recipe.trim, tempo=tempo)[0]
