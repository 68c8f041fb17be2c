"""Telling which command a clip holds, if any."""

import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import Self

import numpy as np
from scipy.special import softmax

from dysarthric import storage
from dysarthric.commands.hearing import Ear, Heard
from dysarthric.commands.matching import Matcher
from dysarthric.commands.near_misses import PhraseVerifier
from dysarthric.commands.profile import Profile
from dysarthric.corpus import Utterance
from dysarthric.datasets import fingerprints
from dysarthric.decoding import Grammar, GrammarDecoder
from dysarthric.decoding.grammar.near_misses import add_competitor
from dysarthric.errors import DysarthricError, FileError
from dysarthric.limits import Limits
from dysarthric.recognition import Recognizer
from dysarthric.signal import Signal
from dysarthric.text import is_english
from dysarthric.transcript import Alternative, Transcript
from dysarthric.vad import Burst, Detector

MIN_CONFIDENCE = 0.5
"""By default a command must be likelier than everything else together."""
MAX_SECONDS = 120.0
"""A longer clip is rejected unheard."""

_LEAST_RULE_CONFIDENCE = 0.9
_ALTERNATIVES = 5
_SECONDS_A_LETTER, _SLOWEST = 0.2, 2.0


class Commands(Recognizer):
    """A ``Recognizer`` whose text is one of a speaker's commands, or empty for anything else.

    Args:
        profile: From ``enroll``.
        ear: The model that it was enrolled with.
        min_confidence: Reject what is less sure than this, from 0 to 1.

    Attributes:
        phrases: The commands that are single entries, without the sentences of rules.
        has_rules: Whether there are such sentences, such as strings of digits.
        matcher: Scores the phrases, followed by the wake phrase if there is one.
        warnings: From ``enroll``: bad takes, and pairs that are too alike.
    """

    def __init__(self, profile: Profile, ear: Ear, min_confidence: float = MIN_CONFIDENCE) -> None:
        Limits("the least confidence", 0, 1).check(min_confidence)
        self.profile, self.ear, self.min_confidence = profile, ear, min_confidence
        self.warnings: Sequence[str] = ()
        self._grammar = Grammar(profile.lines) if profile.lines else None
        patterns = self._grammar.patterns if self._grammar else ()
        self._rules = [each.choices for each in patterns if len(each.choices) > 1]
        self.has_rules = bool(self._rules)
        entries = [text for each in patterns if len(each.choices) == 1 for text in each.choices[0]]
        self.phrases = tuple(dict.fromkeys(entries))
        rivals = [*self.phrases, *filter(None, [profile.wake])]
        self.matcher = Matcher(ear, rivals, profile.examples)
        self._verifier = PhraseVerifier(ear)
        enrolled = {example.text for example in profile.examples}
        in_rules = (text for rule in self._rules for choice in rule for text in choice)
        for text in dict.fromkeys([*rivals, *in_rules]):
            if text not in enrolled and not ear.lexicon.can_spell(text):
                raise DysarthricError(
                    f"the model cannot write {text[:60]!r}; record it, or spell it as it sounds"
                )
        lines = [
            line for line in profile.lines if line not in enrolled or ear.lexicon.can_spell(line)
        ]
        is_by_sound = is_english(ear.language)
        self._fluent = (
            GrammarDecoder(lines, ear.lexicon, english=is_by_sound) if self._rules else None
        )

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        model: str | PathLike[str] | Ear | None = None,
        min_confidence: float = MIN_CONFIDENCE,
        device: str | None = None,
    ) -> Self:
        """Open a command profile. ``model`` says where its model is, if that has moved."""
        profile = Profile.read(folder)
        ear = model
        if not isinstance(ear, Ear):
            try:
                ear = Ear(
                    ear or profile.model,
                    language=profile.language or None,
                    device=device,
                    expected_digest=profile.model_digest if profile.examples else "",
                )
            except FileError as error:
                advice = "" if model else "; if it has moved, say where with --model"
                raise FileError(error.path, error.cause + advice) from error
        if profile.examples and ear.digest != profile.model_digest:
            raise FileError(folder, f"enrolled with other weights than {ear.name} has; enrol again")
        return cls(profile, ear, min_confidence)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the profile."""
        self.profile.save(storage.expand_home(folder), overwrite=overwrite)

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        recordings = zlib.crc32("".join(self.profile.recordings).encode())
        return {
            "model": self.ear.name,
            "preset": "commands",
            "commands": str(self._grammar),
            "examples": f"{len(self.profile.examples)} ({recordings:08x})",
            "least confidence": f"{self.min_confidence:g}",
        }

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The commands."""
        return {"word list": self.phrases}

    def has_learned_from(self, utterance: Utterance) -> bool:
        """Whether this take is an example, or the model was trained on it."""
        prints = fingerprints.every(utterance)
        is_example = not set(prints).isdisjoint(self.profile.recordings)
        return is_example or self.ear.lineage.has_learned(prints)

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """For mono clips of shape (samples,) at 16 kHz. A rejection keeps its alternatives."""
        transcripts = self.match(clips)
        for index, clip in enumerate(clips if self._rules else ()):
            if clip.duration <= MAX_SECONDS:
                detector = Detector(self.profile.calibration)
                events = [*detector.feed(clip.data), *detector.flush()]
                pieces = [event.audio for event in events if isinstance(event, Burst)]
                parts = self.match(pieces) if len(pieces) > 1 else []
                transcripts[index] = self.strung(transcripts[index], parts)
        return transcripts

    def match(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Each clip as one phrase, or as one sentence of a rule spoken without pauses."""
        nothing = Signal(np.zeros(0), self.sample_rate)
        heard = self.ear.hear([clip if clip.duration <= MAX_SECONDS else nothing for clip in clips])
        return [self._decide(each) if each else Transcript("") for each in heard]

    def strung(self, whole: Transcript, parts: Sequence[Transcript]) -> Transcript:
        """A rule's sentence if the parts between the pauses make one up, or else the whole.

        This is how examples of single digits serve a string of them.
        """
        text = " ".join(part.text for part in parts)
        is_complete = len(parts) > 1 and all(part.text for part in parts)
        if is_complete and text in self and text not in self.phrases:
            confidence = math.prod(part.confidence for part in parts)
            is_rival = whole.text in self.phrases and whole.confidence > confidence
            if confidence >= self.min_confidence and not is_rival:
                return Transcript(text, confidence)
        texts = {part.text for part in parts} - {""}
        # One part alone may decide the whole, and the other commands would be lost.
        is_partial = whole.text in texts and len(texts) > 1
        is_disputed = is_complete and whole.text not in (text, *self.phrases)
        return Transcript("") if is_partial or is_disputed else whole

    def can_continue(self, text: str) -> bool:
        """Whether some longer command begins with these words."""
        return self._grammar is not None and self._grammar.can_continue(text)

    def longest_seconds(self, phrase: str | None = None) -> float:
        """How much speech a phrase, or by default any of them, may take at its slowest."""
        texts = self.phrases if phrase is None else [phrase]
        takes = [len(each.sounds[0].frames) for each in self.profile.examples if each.text in texts]
        spoken = max(takes, default=0) * self.ear.frame_seconds
        return 1 + max(_SLOWEST * spoken, _SECONDS_A_LETTER * max(map(len, texts), default=0))

    def __contains__(self, text: str) -> bool:
        return self._grammar is not None and self._grammar.prior(text) > 0

    def _decide(self, heard: Heard) -> Transcript:
        shares = softmax(np.append(self.matcher.log_odds(heard), 0.0))[: len(self.phrases)]
        ranked = [Alternative(self.phrases[at], float(shares[at])) for at in np.argsort(-shares)]
        if ranked:
            phrase = ranked[0].text
            examples = self.matcher.examples.takes(phrase) if self.matcher.examples else []
            log_odds = self._verifier.compute_log_odds(heard.emissions, phrase, examples)
            ranked = list(add_competitor(ranked[:_ALTERNATIVES], log_odds))
        if self._fluent and (sentence := self._fluent(heard.emissions)).text not in self.phrases:
            # The grammar alone accepts too readily, and it has no examples to check it.
            least = max(_LEAST_RULE_CONFIDENCE, *(each.confidence for each in ranked[:1]), 0)
            if sentence.text and sentence.confidence >= least:
                ranked.insert(0, Alternative(sentence.text, sentence.confidence))
        alternatives = tuple(ranked[:_ALTERNATIVES])
        if not ranked or ranked[0].confidence < self.min_confidence:
            return Transcript("", alternatives=alternatives)
        return Transcript(ranked[0].text, ranked[0].confidence, alternatives=alternatives)
