"""Finding speech and the ends of utterances in a live stream."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dysarthric.audio.blocks import Blocks, Chunk
from dysarthric.audio.mono import SPEECH_RATE
from dysarthric.cuts import quiet_pieces
from dysarthric.signal import Floats, Signal
from dysarthric.vad import bands
from dysarthric.vad.bands import FRAME_RATE, HOP
from dysarthric.vad.calibration import GAP_SECONDS, Calibration
from dysarthric.vad.floor import NoiseFloor
from dysarthric.vad.offline import MARGIN_SECONDS

# Lengths are in frames of 20 ms. All arithmetic runs on whole blocks, whatever the chunks.
_BLOCK = 3
_SMOOTHING = round(bands.SMOOTHING_SECONDS * FRAME_RATE)
_MARGIN = round(MARGIN_SECONDS * FRAME_RATE)
_GAP = round(GAP_SECONDS * FRAME_RATE)
_LONGEST, _CUT_BETWEEN, _CUT_WIDTH = 200, (125, 195), 5
# Speech begins once it has been likely for longer than a click, and reaches back a little to
# where it became possible. It goes on while it stays possible.
_LIKELY_ODDS, _POSSIBLE_ODDS = 0.0, -1.0
_ONSET, _REACH_BACK = 5, 15
# A frame's verdict. Those above zero are its share of an onset: a sound in the lowest band alone
# must last twice as long, as a hum does and a thump does not.
_QUIET, _POSSIBLE, _LIKELY_BUT_LOW, _LIKELY = -1.0, 0.0, 0.5, 1.0
_AUDIBLE_DB = 5.0
# The opening of a stream may be speech with no floor before it, so its frames wait for one.
_OPENING = 100
_TOO_SHORT_TO_TELL = 50
_ROOM = 25


@dataclass(frozen=True, eq=False)
class Burst:
    """One stretch of speech. All times are seconds from the start of the stream.

    Attributes:
        audio: The speech at 16 kHz, with up to ``MARGIN_SECONDS`` on each side. No two bursts
            share a sample.
        start: When the speech began.
        end: When the speech ended.
        time: When this was decided.
        is_cut: The speech went on for over 4 s, and the next burst continues it seamlessly.
        offset: The time of the first sample of ``audio``.
    """

    audio: Signal
    start: float
    end: float
    time: float
    is_cut: bool
    offset: float


@dataclass(frozen=True)
class Pause:
    """The end of an utterance: the tolerated pause has passed, or the stream has ended.

    Attributes:
        time: When this was decided, in seconds from the start of the stream.
    """

    time: float


class Detector:
    """Turns a stream into bursts of speech and pauses, the same for any size of chunk.

    Args:
        calibration: The speaker's. By default ``Calibration()``.
        rate: The stream's, in Hz.
    """

    def __init__(self, calibration: Calibration | None = None, rate: float = SPEECH_RATE) -> None:
        self.calibration = calibration or Calibration()
        self._blocks = Blocks(rate, _BLOCK * HOP)
        self._floor = NoiseFloor(_BLOCK)
        self._events: list[Burst | Pause] = []
        self._samples = 0
        self._origin = 0  # The sample at which frame 0 starts. Only ``flush`` moves it.
        self._restart()

    @property
    def time(self) -> float:
        """Seconds of the stream that have been examined. It advances in steps of 60 ms."""
        return self._samples / SPEECH_RATE

    @property
    def is_speaking(self) -> bool:
        """Whether speech has begun whose burst is still to come."""
        return self._start is not None or self._opens_with_speech

    def feed(self, samples: Chunk) -> list[Burst | Pause]:
        """Take the next chunk, and return what it decides.

        Args:
            samples: Floats at full scale ±1, int16 or int32, shape (samples,) or (samples,
                channels); or bytes of mono little-endian 16-bit PCM, split anywhere.

        Raises:
            DysarthricError: The type or the shape is wrong, or a sample is NaN or infinite. The
                chunk is left out, and the stream can go on.
        """
        for block in self._blocks.feed(samples):
            self._hear(block)
        return self._take_events()

    def flush(self) -> list[Burst | Pause]:
        """End the stream: return any unfinished burst, and the pause if one is still owed.

        Whatever is fed afterwards continues on the same clock.
        """
        for block in self._blocks.flush():
            self._hear(block)
        if self._opening:
            levels = np.concatenate(self._opening)
            verdicts = self._judge(levels)
            if len(verdicts) <= _TOO_SHORT_TO_TELL and not _has_onset(verdicts):
                # It may be a word with no background at all.
                is_sound = levels.max(axis=1) > bands.SILENT_POWER
                verdicts = np.where(is_sound, _LIKELY, _QUIET).tolist()
            self._follow(verdicts)
        if self._start is not None:
            self._give_burst(self._start, self._end, is_cut=False)
        if self._owes_pause:
            self._events.append(Pause(self.time))
        self._origin = self._samples
        self._restart()
        return self._take_events()

    def _restart(self) -> None:
        self._frames: list[Floats] = []  # The samples of each frame from ``_first`` on.
        self._first = 0
        self._now = 0  # How many frames have been judged.
        self._earlier_powers: Floats | None = None
        self._opening: list[Floats] | None = []
        self._opens_with_speech = False
        self._start: int | None = None
        self._end = 0
        self._possible = self._room = 0  # For how many frames each has held.
        self._evidence = 0.0
        self._is_voiced = False
        self._owes_pause = False

    def _take_events(self) -> list[Burst | Pause]:
        events, self._events = self._events, []
        return events

    def _hear(self, block: Floats) -> None:
        self._samples += len(block)
        is_whole = len(block) == _BLOCK * HOP
        frames = (block if is_whole else np.pad(block, (0, -len(block) % HOP))).reshape(-1, HOP)
        self._frames.extend(frames)
        powers = bands.power(frames, SPEECH_RATE)
        if is_whole:
            self._floor.hear(powers)
        if self._earlier_powers is None:
            self._earlier_powers = powers[:1].repeat(_SMOOTHING - 1, axis=0)
        recent = np.concatenate([self._earlier_powers, powers])
        self._earlier_powers = recent[len(powers) :]
        levels = bands.running_mean(recent, _SMOOTHING)
        if self._opening is None:
            self._follow(self._judge(levels))
        else:
            self._open(self._opening, levels)
        is_room = self._opening is None and self._start is None
        self._room = self._room + _BLOCK if is_room and powers.min() > bands.SILENT_POWER else 0
        if self._room >= _ROOM:
            self._floor.note_room()

    def _open(self, waiting: list[Floats], levels: Floats) -> None:
        """Judge the whole opening anew, and settle it once a burst in it has ended."""
        waiting.append(levels)
        verdicts = self._judge(np.concatenate(waiting))
        self._opens_with_speech = _has_onset(verdicts)
        has_ended = self._opens_with_speech and max(verdicts[-_GAP:]) == _QUIET
        if has_ended or len(verdicts) >= _OPENING:
            self._opening, self._opens_with_speech = None, False
            self._follow(verdicts)

    def _judge(self, levels: Floats) -> list[float]:
        floor = self._floor.power
        if floor[0] == np.inf:
            return [_QUIET] * len(levels)
        rise = bands.rise_db(levels, floor)
        odds = self.calibration.log_odds(rise)
        return list(map(_verdict, odds.tolist(), rise[:, 1:].max(axis=1).tolist()))

    def _follow(self, verdicts: list[float]) -> None:
        for verdict in verdicts:
            self._now += 1
            self._possible = 0 if verdict == _QUIET else self._possible + 1
            self._evidence = _add_evidence(self._evidence, verdict)
            self._is_voiced = self._evidence >= _ONSET or (self._is_voiced and verdict != _QUIET)
            if self._is_voiced:
                self._extend_speech()
            elif not self._evidence:  # Otherwise speech may be beginning, which is worth the wait.
                self._extend_quiet()

    def _extend_speech(self) -> None:
        if self._start is None:
            self._start = max(self._first, self._now - min(self._possible, _REACH_BACK))
        self._end = self._now
        if self._end - self._start > _LONGEST:
            frames = np.stack(self._frames[self._start - self._first : self._end - self._first])
            cut = self._start + quiet_pieces(frames, _LONGEST, _CUT_BETWEEN, _CUT_WIDTH)[0].stop
            self._give_burst(self._start, cut, is_cut=True)

    def _extend_quiet(self) -> None:
        quiet = self._now - self._end
        if self._start is not None:
            if quiet < _GAP:
                return
            self._give_burst(self._start, self._end, is_cut=False)
        if self._owes_pause and quiet >= self.calibration.pause_seconds * FRAME_RATE:
            self._events.append(Pause(self.time))
            self._owes_pause = False
        self._forget_before(self._now - _REACH_BACK - _MARGIN)

    def _give_burst(self, start: int, end: int, *, is_cut: bool) -> None:
        self._forget_before(start - _MARGIN)
        stop = end if is_cut else end + _MARGIN
        offset = self._origin + self._first * HOP
        samples = np.concatenate(self._frames[: stop - self._first])[: self._samples - offset]
        begun, ended = (min(self._origin + frame * HOP, self._samples) for frame in (start, end))
        audio = Signal(samples, SPEECH_RATE)
        times = begun / SPEECH_RATE, ended / SPEECH_RATE, self.time
        self._events.append(Burst(audio, *times, is_cut, offset / SPEECH_RATE))
        self._forget_before(stop)
        self._start = end if is_cut else None
        self._owes_pause = True

    def _forget_before(self, frame: int) -> None:
        if frame > self._first:
            del self._frames[: frame - self._first]
            self._first = frame


def _verdict(log_odds: float, upper_rise_db: float) -> float:
    if log_odds > _LIKELY_ODDS:
        return _LIKELY if upper_rise_db > _AUDIBLE_DB else _LIKELY_BUT_LOW
    return _POSSIBLE if log_odds > _POSSIBLE_ODDS else _QUIET


def _add_evidence(evidence: float, verdict: float) -> float:
    return evidence + verdict if verdict > _POSSIBLE else 0.0


def _has_onset(verdicts: list[float]) -> bool:
    return max(accumulate(verdicts, _add_evidence, initial=0.0)) >= _ONSET
