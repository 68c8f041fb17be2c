"""From a live stream to events: wake phrase, command, confirmation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dysarthric import vad
from dysarthric.audio import SPEECH_RATE
from dysarthric.audio.blocks import Blocks, Chunk
from dysarthric.commands.enrolment import YES
from dysarthric.commands.recognizer import Commands
from dysarthric.commands.telephony import keys_of
from dysarthric.commands.wake import WAKE_ODDS, WakeSpotter
from dysarthric.datasets import demo
from dysarthric.errors import DysarthricError
from dysarthric.models.hardware import release_freed_memory
from dysarthric.signal import Floats, Signal
from dysarthric.text import normalize
from dysarthric.transcript import Transcript

WAIT_SECONDS = 10.0
"""How long it waits for a command to begin after the wake phrase, and for an answer."""

_BLOCK = 960
_SURE = 0.9
"""A command that is less sure than this waits for the whole pause."""
_CONCEIVABLE = 0.05
_LEAST_REST_SECONDS, _LONGEST_SENTENCE_SECONDS = 0.35, 60.0
_APART_SECONDS = 1.0
"""After other talk, a sure command counts if this much quiet came before it."""


@dataclass(frozen=True)
class Event:
    """Something that was heard.

    Attributes:
        time: When it was decided, in seconds from the start of the stream.
        event: ``wake`` or ``command``. A command that needs a yes first gives ``confirm``, and then
            ``command`` or ``cancel``.
        text: The wake phrase or the command.
        confidence: From 0 to 1.
    """

    time: float
    event: Literal["wake", "command", "confirm", "cancel"]
    text: str
    confidence: float

    @property
    def keys(self) -> str:
        """The telephone keys that a command presses, for ``dtmf``; otherwise empty."""
        return keys_of(self.text) if self.event == "command" else ""


class Listener:
    """Turns a stream into events, which are the same for any size of chunk.

    Args:
        commands: From ``enroll`` or ``Commands.load``.
        rate: The stream's, in Hz.
        pause_seconds: The pause that ends a command. By default the one learned at enrolment.
        wait_seconds: How long a command may take to begin after the wake phrase, and a yes after
            ``confirm``. It is never less than the pause.
        wake_odds: The least log-odds at which it wakes. Lower wakes more readily.
    """

    def __init__(
        self,
        commands: Commands,
        rate: float = SPEECH_RATE,
        *,
        pause_seconds: float | None = None,
        wait_seconds: float = WAIT_SECONDS,
        wake_odds: float = WAKE_ODDS,
    ) -> None:
        profile = commands.profile
        calibration = profile.calibration
        if pause_seconds is not None:
            calibration = replace(calibration, pause_seconds=pause_seconds)
        if not wait_seconds > 0 or math.isnan(wake_odds):
            raise DysarthricError("the wait must be above 0 seconds, and the wake odds a number")
        self._commands, self._wake_odds = commands, wake_odds
        self._pause = calibration.pause_seconds
        self._wait = max(wait_seconds, self._pause)
        # Fixed blocks, so that time limits are checked at the same moments for any chunks.
        self._blocks, self._detector = Blocks(rate, _BLOCK), vad.Detector(calibration)
        self._spotter = WakeSpotter(commands) if profile.wake else None
        self._needs_pitch = all(example.has_pitch for example in profile.examples)
        self._longest_phrase = commands.longest_seconds()
        self._longest = _LONGEST_SENTENCE_SECONDS if commands.has_rules else self._longest_phrase
        self._callbacks: list[tuple[str | None, Callable[[Event], object]]] = []
        self._events: list[Event] = []
        self._pieces: list[Floats] = []
        self._parts: list[Transcript] = []
        self._whole: Transcript | None = None
        self._last_end = -math.inf
        self._is_spoiled = self._is_untidy = False
        self._awake_until: float | None = None
        self._unconfirmed: Transcript | None = None
        self._warm_up()

    def on(self, command: str | None, callback: Callable[[Event], object]) -> None:
        """Call back when this command is given, or for every event if it is ``None``."""
        text = (
            None
            if command is None
            else normalize(command, language=self._commands.ear.language or "en")
        )
        if text is not None and text not in self._commands:
            raise DysarthricError(f"{command!r} is not one of the profile's commands")
        self._callbacks.append((text, callback))

    def feed(self, samples: Chunk) -> list[Event]:
        """Take the next chunk, as ``vad.Detector.feed`` does, and return the events in it."""
        for block in self._blocks.feed(samples):
            self._follow(self._detector.feed(block))
            if not self._detector.is_speaking:
                self._check_clocks(self._detector.time)
                if self._is_untidy and not self._events:
                    self._is_untidy = False
                    release_freed_memory()
        return self._deliver()

    def flush(self) -> list[Event]:
        """End the stream: decide what is pending, and go back to sleep."""
        for block in self._blocks.flush():
            self._follow(self._detector.feed(block))
        self._follow(self._detector.flush())
        self._check_clocks(math.inf)
        return self._deliver()

    def discard(self) -> None:
        """Obey nothing of what is being said, as when some of its audio was lost."""
        self._forget()
        self._is_spoiled = not self._is_asleep

    def _warm_up(self) -> None:
        """Load every kernel now, so that the first real command is not kept waiting."""
        clip = demo.load()[0].load()
        self._commands.match([clip])
        if self._spotter:
            self._spotter(clip)

    @property
    def _is_asleep(self) -> bool:
        return self._spotter is not None and self._awake_until is None

    def _follow(self, happenings: Sequence[vad.Burst | vad.Pause]) -> None:
        for burst in happenings:
            if isinstance(burst, vad.Pause):
                self._is_untidy = True
            elif not self._is_clatter(burst.audio):
                self._check_clocks(burst.start)
                is_apart = burst.start - self._last_end >= _APART_SECONDS
                self._last_end = burst.end
                if self._is_asleep:
                    self._seek_wake(_joined([*self._pieces, burst.audio.data]))
                else:
                    self._seek_command(burst.audio, is_cut=burst.is_cut, is_apart=is_apart)

    def _is_clatter(self, audio: Signal) -> bool:
        """It must neither join a command nor prolong its pause. A breathy word is no clatter."""
        if not self._needs_pitch or vad.has_pitch(audio.data):
            return False
        if self._is_asleep:
            return True
        likeliest = self._commands.match([audio])[0].alternatives[:1]
        return all(each.confidence < _CONCEIVABLE for each in likeliest)

    def _seek_wake(self, audio: Signal) -> bool:
        assert self._spotter
        wake = self._spotter(audio)
        if wake is None or wake.log_odds < self._wake_odds:
            if self._is_asleep:  # The phrase may have begun already.
                self._pieces = [audio.data[-round(self._spotter.longest * SPEECH_RATE) :]]
            return False
        self._emit("wake", Transcript(self._commands.profile.wake, wake.confidence))
        self._forget()
        if self._commands.profile.lines:
            self._awake_until = self._detector.time + self._wait
            rest = audio.data[round(wake.end * SPEECH_RATE) :]
            is_long = len(rest) > (_LEAST_REST_SECONDS + vad.MARGIN_SECONDS) * SPEECH_RATE
            if is_long and vad.has_pitch(rest):
                is_cut = self._detector.is_speaking
                self._seek_command(Signal(rest, SPEECH_RATE), is_cut=is_cut, is_apart=False)
        return True

    def _seek_command(self, audio: Signal, *, is_cut: bool, is_apart: bool) -> None:
        part = Transcript("") if is_cut else self._commands.match([audio])[0]
        # People repeat the wake phrase when they cannot tell whether it was heard.
        if self._spotter and not self._is_sure(part) and self._seek_wake(audio):
            return
        if self._is_spoiled and not (is_apart and self._is_sure(part)):
            return
        self._pieces.append(audio.data)
        self._parts.append(part)
        self._is_spoiled, self._whole = False, None
        spoken = sum(len(piece) / SPEECH_RATE - 2 * vad.MARGIN_SECONDS for piece in self._pieces)
        if spoken > self._longest:
            self.discard()
        elif not is_cut and spoken <= self._longest_phrase and self._is_sure(self._heard()):
            self._end_utterance()

    def _is_sure(self, heard: Transcript) -> bool:
        return heard.confidence >= _SURE and not self._commands.can_continue(heard.text)

    def _heard(self) -> Transcript:
        """The utterance so far, as one command."""
        if len(self._parts) == 1 and self._parts[0].alternatives:
            return self._parts[0]
        self._whole = self._whole or self._commands.match([_joined(self._pieces)])[0]
        return self._commands.strung(self._whole, self._parts)

    def _check_clocks(self, now: float) -> None:
        if now >= self._last_end + self._pause:
            self._end_utterance()
        if self._awake_until is not None and now >= self._awake_until and not self._pieces:
            if self._unconfirmed:
                self._emit("cancel", self._unconfirmed)
            self._awake_until = self._unconfirmed = None
            self._forget()

    def _end_utterance(self) -> None:
        heard, parts = self._heard() if self._parts else Transcript(""), self._parts
        self._forget()
        if heard.text:
            self._obey(heard)
        elif not self._spotter and not self._unconfirmed and all(map(self._stands_alone, parts)):
            for part in parts:  # Several commands, with short pauses between them.
                self._obey(part)

    def _stands_alone(self, part: Transcript) -> bool:
        is_guarded = part.text in self._commands.profile.confirm
        return bool(part.text) and not is_guarded and not self._commands.can_continue(part.text)

    def _forget(self) -> None:
        self._pieces, self._parts, self._whole, self._is_spoiled = [], [], None, False

    def _obey(self, heard: Transcript) -> None:
        asked, self._unconfirmed, self._awake_until = self._unconfirmed, None, None
        if asked:
            self._emit("command" if heard.text == YES else "cancel", asked)
        elif heard.text in self._commands.profile.confirm:
            self._unconfirmed, self._awake_until = heard, self._detector.time + self._wait
            self._emit("confirm", heard)
        else:
            self._emit("command", heard)

    def _emit(
        self, kind: Literal["wake", "command", "confirm", "cancel"], heard: Transcript
    ) -> None:
        time = round(self._detector.time, 3)
        self._events.append(Event(time, kind, heard.text, round(heard.confidence, 4)))

    def _deliver(self) -> list[Event]:
        """Callbacks run last, so that one that raises leaves the listener in order."""
        events, self._events = self._events, []
        for event in events:
            for text, callback in self._callbacks:
                if text is None or (event.event, event.text) == ("command", text):
                    callback(event)
        return events


def _joined(pieces: Sequence[Floats]) -> Signal:
    return Signal(np.concatenate(pieces), SPEECH_RATE)
