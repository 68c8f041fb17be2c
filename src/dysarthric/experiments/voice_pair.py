"""A dysarthric speaker and a control, with the test prompts set apart from both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from dysarthric import audio, vad
from dysarthric.augmentation.tempo import FASTEST, SLOWEST
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import torgo
from dysarthric.datasets.splits import Split
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.experiments import targets
from dysarthric.experiments.breakdown import is_control, severity_rank
from dysarthric.experiments.transcribing import plan
from dysarthric.reports.table import plural
from dysarthric.signal import Signal
from dysarthric.text import normalize

_FEWEST_TAKES = 4
_VAD_RATE = 50


@dataclass(frozen=True)
class VoicePair:
    """Each part has one readable recording of a take.

    Attributes:
        train: The speaker's, without a test prompt.
        test: The speaker's.
        control_train: The control's, without a test prompt.
        control_test: The control's readings of the test prompts; it may be empty.
        tempo: How many times as long the speaker takes as the control, in training.
        shared_prompts: How many prompts that comes from; 0 if it comes from seconds a letter.
        unreadable: The pair's recordings that were tried and could not be read.
    """

    train: Corpus
    test: Corpus
    control_train: Corpus
    control_test: Corpus
    tempo: float
    shared_prompts: int
    unreadable: list[Skipped]

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        speaker: str | None,
        control: str | None,
        split: Split | None,
        seed: int,
    ) -> Self:
        """Choose whoever is not named, divide their recordings and read them.

        Raises:
            DysarthricError: There is no such pair, or too little is left of either.
        """
        if split:
            targets.check_split(split)
        pool, tested = split or (corpus, corpus)
        speaker = _speaker(tested, speaker, control)
        own = targets.enrolments(corpus, [speaker], split, seed)[speaker]
        control = _control(pool, speaker, control, targets.prompts(own.train))
        barred = targets.prompts(own.test)
        theirs = pool.containing([*pool, *(tested if split else ())]).where(speaker=control)
        train, control_train = (
            part.filter(lambda u: normalize(u.text) not in barred)
            for part in (own.train, pool.where(speaker=control))
        )
        unreadable: list[Skipped] = []
        parts = (
            train,
            own.test,
            control_train,
            theirs.filter(lambda u: normalize(u.text) in barred),
        )
        seconds = [_read(part, unreadable) for part in parts]
        # The reader's own list of what it skipped is about the whole corpus.
        train, test, control_train, control_test = (
            replace(tested.containing(found), skipped=()) for found in seconds
        )
        for name, part in ((speaker, train), (control, control_train)):
            if len(part) < _FEWEST_TAKES:
                raise DysarthricError(
                    f"{name} has {plural(len(part), 'readable take')} besides the test prompts; "
                    f"training needs at least {_FEWEST_TAKES}"
                )
        if not test:
            raise DysarthricError(f"none of {speaker}'s test recordings can be read")
        targets.check_split(Split(train.containing([*train, *control_train]), test))
        tempo = _tempo(_by_prompt(seconds[0]), _by_prompt(seconds[2]))
        return cls(train, test, control_train, control_test, *tempo, unreadable)


def speech_seconds(clip: Signal) -> float:
    """How long audio lasts without its pauses, or the margins that speech detection adds."""
    from scipy.ndimage import binary_erosion

    kept = vad.speech_frames(audio.conform(clip), audio.SPEECH_RATE // _VAD_RATE)
    margin = round(vad.MARGIN_SECONDS * _VAD_RATE)
    return max(1, int(binary_erosion(kept, iterations=margin, border_value=1).sum())) / _VAD_RATE


def _speaker(tested: Corpus, named: str | None, control: str | None) -> str:
    if named is not None and named == control:
        raise DysarthricError("the speaker and the control must be two people")
    others = tested if named else tested.filter(lambda u: u.speaker != control)
    names = targets.chosen(others, [named] if named else ())
    ranks = {u.speaker: severity_rank(u.severity) for u in tested}
    return max(names, key=ranks.__getitem__)


def _control(pool: Corpus, speaker: str, named: str | None, prompts: set[str]) -> str:
    if named is not None:
        return named
    found = pool.filter(lambda u: is_control(u.severity) and u.speaker != speaker)
    if not found:
        raise DysarthricError("no speaker's severity is 'control'; name one with --control")
    controls, is_torgo = found.grouped("speaker"), speaker in torgo.SEVERITIES

    def likeness(name: str) -> tuple[bool, bool, int]:
        # TORGO's names give the sex and a number: FC01 is the first female control.
        same_sex = is_torgo and name.startswith(f"{speaker[0]}C")
        shared = len(prompts & targets.prompts(controls[name]))
        return same_sex and name[2:] == speaker[1:], same_sex, shared

    return max(found.speakers, key=likeness)


def _read(part: Corpus, unreadable: list[Skipped]) -> dict[Utterance, float]:
    """Each take's first readable recording, with its seconds of speech."""
    seconds = {}
    for take in plan(part, None) if part else ():
        for utterance in take:
            try:
                seconds[utterance] = speech_seconds(utterance.load())
                break
            except AudioError as error:
                unreadable.append(Skipped.of(utterance, error.cause))
    return seconds


def _by_prompt(seconds: Mapping[Utterance, float]) -> dict[str, float]:
    readings: dict[str, list[float]] = {}
    for utterance, length in seconds.items():
        readings.setdefault(normalize(utterance.text), []).append(length)
    return {prompt: fmean(lengths) for prompt, lengths in readings.items()}


def _tempo(ours: Mapping[str, float], theirs: Mapping[str, float]) -> tuple[float, int]:
    shared = sorted(ours.keys() & theirs.keys())
    # A few prompts would give a factor that is mostly chance.
    shared = shared if len(shared) >= _FEWEST_TAKES else []
    slow, typical = (
        sum(side[prompt] for prompt in shared or side) / max(1, sum(map(len, shared or side)))
        for side in (ours, theirs)
    )
    return round(min(max(slow / typical, SLOWEST), FASTEST), 2), len(shared)
