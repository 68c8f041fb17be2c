"""Running trials through real profiles and listeners. It loads torch."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from dysarthric import vad
from dysarthric.audio import SPEECH_RATE
from dysarthric.commands import Commands, Ear, Listener, enroll
from dysarthric.commands.wake import WAKE_ODDS, Wake, WakeSpotter
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.experiments.command_scores import Decision, Delay, WakeScores
from dysarthric.experiments.command_trials import Trial
from dysarthric.experiments.shared_ear import SharedEar
from dysarthric.experiments.staging import Stage
from dysarthric.signal import Floats, Signal

TIMED_TAKES = 20

_TIMED_CHUNK, _SHARED_CHUNK = SPEECH_RATE // 50, SPEECH_RATE * 5
_MARK_SAMPLES = 64


class Bench:
    """Measures profiles of one model.

    Args:
        ear: The model.
        stage: Prepares the tests and the background. Examples are enrolled as they are.
        advance: Called for each test and each recording of the background.

    Attributes:
        skipped: What was left out so far.
    """

    def __init__(
        self, ear: Ear, stage: Stage | None = None, advance: Callable[[], object] = lambda: None
    ) -> None:
        self.ear, self.stage, self.advance = SharedEar(ear), stage or Stage(), advance
        self.skipped: list[Skipped] = []

    def enroll(self, trial: Trial, *, as_wake: bool = False) -> Commands | None:
        """The trial's profile, or ``None`` if it cannot be made."""
        examples = Corpus(tuple(trial.examples))
        try:
            if as_wake:
                return enroll(examples, wake=trial.phrases[0], model=self.ear)
            return enroll(examples, words=None if examples else trial.phrases, model=self.ear)
        except DysarthricError as error:
            for test in trial.tests:
                self._skip(test, f"no profile ({error})")
                self.advance()
            return None

    def decide(self, trial: Trial) -> list[Decision]:
        """Recognise each test as one clip."""
        commands = self.enroll(trial)
        if commands is None:
            return []
        return [
            decision(trial, test, commands.transcribe(self.stage(clip)).text)
            for test, clip in self._unseen(trial.tests, commands)
        ]

    def delays(self, trials: Sequence[Trial], takes: int = TIMED_TAKES) -> list[Delay]:
        """Stream an even sample of the enrolled phrases' tests, and time those with an event."""
        tests = [(t, test) for t in trials for test in t.tests if test.text in t.phrases]
        sample = tests[:: max(1, len(tests) // takes)][:takes]
        delays = []
        # Its own bench, so that nothing is counted as done or left out twice.
        bench = Bench(self.ear, self.stage)
        for trial in {id(trial): trial for trial, _ in sample}.values():
            if shared := bench.enroll(trial):
                commands = Commands(shared.profile, self.ear.plain)
                for _, clip in bench._unseen((u for t, u in sample if t is trial), commands):
                    delays.append(_delay(commands, self._alone(clip, commands)))
        return [delay for delay in delays if delay]

    def wakes(self, commands: Commands, tests: Iterable[Utterance]) -> WakeScores:
        """Stream each take of the wake phrase to a new listener."""
        best = []
        for _, clip in self._unseen(tests, commands):
            listener = _NotingListener(commands)
            listener.feed(self._alone(clip, commands))
            listener.flush()
            best.append(max(listener.spotter.candidates, default=-math.inf))
        return WakeScores(tests=best)

    def false_wakes(
        self, profiles: Sequence[Commands], background: Iterable[Utterance]
    ) -> list[WakeScores]:
        """Stream the background to all the profiles in step. The added gaps are not counted."""
        listeners, seconds = list(map(_NotingListener, profiles)), 0.0
        for _, clip in self._unseen(background):
            seconds += clip.duration
            for chunk in _chunks(self.stage.in_turn(clip).data, _SHARED_CHUNK):
                for listener in listeners:
                    listener.feed(chunk)
        for listener in listeners:
            listener.flush()
        spotters = (listener.spotter for listener in listeners)
        return [WakeScores((), s.candidates, seconds, s.checked_seconds) for s in spotters]

    def _alone(self, clip: Signal, commands: Commands) -> Floats:
        return self.stage.alone(clip, commands.profile.calibration.pause_seconds).data

    def _unseen(
        self, takes: Iterable[Utterance], commands: Commands | None = None
    ) -> Iterator[tuple[Utterance, Signal]]:
        for take in takes:
            try:
                if commands is not None and commands.has_learned_from(take):
                    self._skip(take, "the model was trained on this take, or it is an example")
                else:
                    yield take, take.load()
            except AudioError as error:
                self._skip(take, error.cause)
            self.advance()

    def _skip(self, take: Utterance, reason: str) -> None:
        self.skipped.append(Skipped.of(take, reason))


def decision(trial: Trial, test: Utterance, heard: str) -> Decision:
    """The record of what any system heard in one of a trial's tests."""
    labels = test.id, test.speaker, test.severity, test.text
    return Decision(*labels, heard, test.text in trial.phrases)


class _NotingSpotter(WakeSpotter):
    """Keeps each candidate's log-odds, so that one pass serves every threshold."""

    def __init__(self, commands: Commands) -> None:
        super().__init__(commands)
        self.candidates: list[float] = []
        self._passed_over = b""

    def __call__(self, audio: Signal) -> Wake | None:
        wake, earlier = super().__call__(audio), self._passed_over
        self._passed_over = b""
        if wake is not None:
            # A listener that stays asleep searches the end of the same speech again.
            mark = audio.data[: round(wake.end * audio.rate)][-_MARK_SAMPLES:].tobytes()
            before = self.candidates.pop() if earlier and mark in earlier else -math.inf
            self.candidates.append(max(before, wake.log_odds))
            if wake.log_odds < WAKE_ODDS:
                self._passed_over = audio.data.tobytes()
        return wake


class _NotingListener(Listener):
    """It wakes once for each of its spotter's candidates that reaches the default threshold."""

    def __init__(self, commands: Commands) -> None:
        super().__init__(commands)
        self._spotter = self.spotter = _NotingSpotter(commands)


def _chunks(samples: Floats, size: int) -> list[Floats]:
    return np.split(samples, range(size, len(samples), size))


def _delay(commands: Commands, stream: Floats) -> Delay | None:
    """Of the first event, by a clock on which no chunk is handled before it has been spoken."""
    calibration = commands.profile.calibration
    listener, detector = Listener(commands), vad.Detector(calibration)
    arrived = clock = end = 0.0
    for chunk in _chunks(stream, _TIMED_CHUNK):
        arrived += len(chunk) / SPEECH_RATE
        started = time.perf_counter()
        events = listener.feed(chunk)
        clock = max(clock, arrived) + time.perf_counter() - started
        end = max([end, *(b.end for b in detector.feed(chunk) if isinstance(b, vad.Burst))])
        if events:
            return Delay(arrived - end, clock - arrived, calibration.pause_seconds)
    return None
