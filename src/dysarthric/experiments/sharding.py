"""Dividing recordings among processes so that each is heard in the batch that one process makes.

Floating-point results depend on which clips share a batch. So the processes measure the clips
first, cut them into the groups of ``Recognizer.transcribe_each``, and take whole groups in turn.
The groups hold equal amounts of audio, which also keeps the waits short.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from dysarthric import audio
from dysarthric.corpus import Utterance
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.recognition import Recognizer
from dysarthric.training.processes import Team

_Result = TypeVar("_Result")

_MEASURED_AT_ONCE = 128
"""By each process: few enough that the files are still cached when they are heard."""


def check_agreement(
    team: Team, recognizer: Recognizer, takes: Iterable[Sequence[Utterance]]
) -> None:
    """Refuse processes whose recognisers or takes differ. The files may lie in other folders."""
    if team.count == 1:
        return
    digest = hashlib.sha256()
    for take in takes:
        digest.update(ascii([(each.speaker, each.text) for each in take]).encode())
    own = {
        "recordings": digest.hexdigest()[:12],
        "group_seconds": recognizer.group_seconds,
        **recognizer.settings,
    }
    if recognizer.origin:
        from dysarthric.models import changes

        # A copy of a model has another path and other times of change.
        own |= {"model": changes.digest(recognizer.origin.checkpoint.weights()), "revision": ""}
    main, *others = team.gather(own)
    for index, other in enumerate(others, 1):
        for name in main | other:
            if main.get(name) != other.get(name):
                raise DysarthricError(
                    f"processes 0 and {index} differ in their {name} ({main.get(name)} and "
                    f"{other.get(name)}); each needs the same corpus, model and kind of device"
                )


def in_turns(
    team: Team,
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    hear: Callable[[Sequence[Utterance]], Iterable[_Result]],
) -> Iterator[_Result]:
    """What ``hear(utterances)`` yields, on every process, though each hears only its share."""
    if team.count == 1:
        yield from hear(utterances)
        return
    groups = _groups(team, recognizer, utterances)
    while turn := list(islice(groups, team.count)):
        own = list(hear(turn[team.index])) if team.index < len(turn) else []
        yield from chain.from_iterable(team.gather(own))


def _groups(
    team: Team, recognizer: Recognizer, utterances: Sequence[Utterance]
) -> Iterator[list[Utterance]]:
    group: list[Utterance] = []
    seconds = 0.0
    step = _MEASURED_AT_ONCE * team.count
    for start in range(0, len(utterances), step):
        part = utterances[start : start + step]
        own = part[team.index :: team.count]
        shares = team.gather([_seconds(each, recognizer.sample_rate) for each in own])
        for at, utterance in enumerate(part):
            group.append(utterance)
            seconds += shares[at % team.count][at // team.count]
            if seconds >= recognizer.group_seconds:
                yield group
                group, seconds = [], 0.0
    if group:
        yield group


def _seconds(utterance: Utterance, rate: int) -> float:
    try:
        return audio.conform(utterance.load(), rate).duration
    except AudioError:
        return 0.0
