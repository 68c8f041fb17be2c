"""Hearing a wake phrase in two stages: a search of all speech, then a check of what it finds."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dysarthric.commands.hearing import Heard
from dysarthric.commands.matching import Matcher
from dysarthric.commands.recognizer import Commands
from dysarthric.commands.warping import find
from dysarthric.signal import Signal

WAKE_ODDS = 2.0
"""The least log-odds at which it wakes by default."""

_NEAR_SOUND, _NEAR_TEXT = 0.79, 0.5
_TELLING_LETTERS = 6
"""Beside examples, a shorter text is no evidence alone: it is part of too many words."""
_LETTER_TEMPERATURE = 3.0
_MARGIN_SECONDS = 0.12
# A phrase in the middle of other speech is less likely to be meant.
_BEFORE_FRAMES, _SAME_LEVEL_DB, _EMBEDDED_ODDS = slice(-25, -8), 10.0, -2.0


class Wake(NamedTuple):
    """The best candidate in some audio.

    Attributes:
        log_odds: That it is the wake phrase.
        end: Where it ends, in seconds into the audio.
    """

    log_odds: float
    end: float

    @property
    def confidence(self) -> float:
        """From 0 to 1."""
        return float(expit(self.log_odds))


class WakeSpotter:
    """Finds a profile's wake phrase.

    Attributes:
        longest: How many seconds of speech the phrase may take.
        checked_seconds: How much audio has reached the second stage.
    """

    def __init__(self, commands: Commands) -> None:
        self._ear, self._matcher, self._text = commands.ear, commands.matcher, commands.profile.wake
        spellings = [self._ear.lexicon.spell(word) for word in self._text.split()]
        self._letters = [token for each in spellings for token in each[0]] if all(spellings) else []
        has_examples = any(example.text == self._text for example in commands.profile.examples)
        if has_examples and len(self._letters) < _TELLING_LETTERS:
            self._letters = []
        # Noise or another microphone can hide the likeness to the examples, and leave the letters.
        self._by_text = Matcher(self._ear, [self._text], ()) if self._letters else None
        self.longest = commands.longest_seconds(self._text)
        self.checked_seconds = 0.0

    def __call__(self, audio: Signal) -> Wake | None:
        """The likeliest place in mono audio at 16 kHz, unless the first stage finds none."""
        (heard,) = self._ear.hear([audio])
        if heard is None or not (spans := self._search(heard)):
            return None
        times = [heard.emissions.seconds(*span) for span in spans]
        cuts = [
            slice(
                round(max(0, start - _MARGIN_SECONDS) * audio.rate),
                round((end + _MARGIN_SECONDS) * audio.rate),
            )
            for start, end in times
        ]
        clips = [Signal(audio.data[cut], audio.rate) for cut in cuts]
        self.checked_seconds += sum(clip.duration for clip in clips)
        # Heard again alone, as the examples were: the model's frames depend on their context.
        found = [
            Wake(self._log_odds(alone) + _EMBEDDED_ODDS * _is_embedded(heard, *span), end)
            for alone, span, (_, end) in zip(self._ear.hear(clips), spans, times, strict=True)
            if alone
        ]
        best = max(found, default=None)
        if best and audio.duration < self.longest:
            # The search may have missed an end of the phrase that noise hides.
            return best._replace(log_odds=max(best.log_odds, self._log_odds(heard)))
        return best

    def _search(self, heard: Heard) -> list[tuple[int, int]]:
        """The first and the last frame of what is closest to the examples, and to the text."""
        spans = []
        if self._matcher.examples:
            nearest = self._matcher.examples.search(heard.sound(cropped=False), self._text)
            if nearest and nearest[0] < _NEAR_SOUND:
                spans.append(nearest[1:])
        lexicon = self._ear.lexicon
        frames = lexicon.frames(heard.emissions)
        written = np.flatnonzero(~np.isin(frames.argmax(1), [lexicon.blank, lexicon.delimiter]))
        if self._letters and len(written):
            relative = frames[written][:, self._letters] - frames[written].max(1, keepdims=True)
            costs = np.ascontiguousarray(1 - np.exp(relative / _LETTER_TEMPERATURE))
            cost, first, last = find(costs, *(np.ones(n, np.float32) for n in costs.shape))
            if cost < _NEAR_TEXT:
                spans.append((max(0, written[first] - 3), min(len(frames) - 1, written[last] + 6)))
        return spans

    def _log_odds(self, heard: Heard) -> float:
        *commands, wake = self._matcher.log_odds(heard)
        if self._by_text:
            wake = max(wake, *self._by_text.log_odds(heard))
        return float(wake - np.logaddexp.reduce([0.0, *commands]))


def _is_embedded(heard: Heard, first: int, last: int) -> bool:
    before, within = heard.levels[:first][_BEFORE_FRAMES], heard.levels[first : last + 1]
    if not len(before):
        return False
    return bool(np.percentile(before, 80) > np.percentile(within, 80) - _SAME_LEVEL_DB)
