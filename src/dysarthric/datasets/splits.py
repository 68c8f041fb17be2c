"""Splits that keep every take on one side, and an audit of what two sets share."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets.duplicates import find_duplicates, get_audio_location
from dysarthric.datasets.files import identity
from dysarthric.datasets.identifiers import remove_microphone
from dysarthric.datasets.manifest import UNKNOWN_SPEAKER
from dysarthric.datasets.speakers import build_speaker_map, fold_speaker
from dysarthric.datasets.uaspeech import TEST_BLOCK
from dysarthric.errors import DysarthricError
from dysarthric.text import normalize

_Group: TypeAlias = list[Utterance]
_DIGITS = re.compile(r"\d+")
# A number after any word, or a date that starts with its year.
_ORDERED_DAY = re.compile(r"\D*\d+(_\d+)?|\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?")


class Split(NamedTuple):
    """Two parts that together hold the whole corpus, each in the corpus's order."""

    train: Corpus
    test: Corpus


@dataclass(frozen=True, slots=True)
class Shared:
    """What two sets have in common, of one kind.

    Attributes:
        values: The speakers, takes or prompts that are in both, sorted.
        total: How many different ones the second set has.
        fraction: The share of the second set's utterances that have one of ``values``, 0 to 1.
    """

    values: tuple[str, ...]
    total: int
    fraction: float

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, slots=True)
class Overlap:
    """How much of a second set also occurs in a first. Printing it gives one line a kind."""

    speakers: Shared
    takes: Shared
    prompts: Shared

    def __str__(self) -> str:
        kinds = {"Speakers": self.speakers, "Takes": self.takes, "Prompts": self.prompts}
        return "\n".join(
            f"{kind}: {len(shared)} of {shared.total} shared ({shared.fraction:.1%} of utterances)"
            for kind, shared in kinds.items()
        )


def by_take(corpus: Corpus, test_fraction: float = 0.2, *, seed: int = 0) -> Split:
    """Hold out a random share of each speaker's takes. Speakers and prompts are on both sides."""
    _check_fraction(test_fraction)
    takes = _groups(corpus)
    _require(len(takes), 2, "takes")
    names = build_speaker_map(corpus.speakers)
    by_speaker: dict[str, list[_Group]] = {}
    for take in sorted(takes, key=lambda take: min(_take_order(u, seed) for u in take)):
        by_speaker.setdefault(names[min(u.speaker for u in take)], []).append(take)
    # Spreading each speaker's takes evenly over 0 to 1 makes any prefix proportional.
    positions = {
        ((rank + 0.5) / len(own), _draw(seed, speaker)): take
        for speaker, own in by_speaker.items()
        for rank, take in enumerate(own)
    }
    count = min(max(round(test_fraction * len(takes)), 1), len(takes) - 1)
    return _hold_out(corpus, (positions[position] for position in sorted(positions)[:count]))


def by_day(corpus: Corpus, test_days: int = 1, *, seed: int | None = None) -> Split:
    """Hold out whole recording days of each speaker, who always keeps one day for training.

    Args:
        corpus: Every utterance needs a ``day``. A speaker with one day is only in ``train``.
        test_days: How many days of each speaker to hold out.
        seed: Picks days at random. By default they are the last, by number or date.
    """
    if test_days < 1:
        raise DysarthricError(f"test_days must be at least 1, but got {test_days}")
    if undated := [u.id for u in corpus if not u.day]:
        raise DysarthricError(f"cannot split by day: {min(undated)!r} has no 'day' label")
    unordered = [day for day in {u.day for u in corpus} if not _ORDERED_DAY.fullmatch(day)]
    if unordered and seed is None:
        raise DysarthricError(
            f"cannot tell whether the day {min(unordered)!r} is the last; write days as numbers "
            "or as dates like 2024-01-31, or give a seed to pick days at random"
        )
    _check_takes_agree(_groups(corpus, compares_audio=False), "speaker", "day")

    def order(speaker: str, day: str) -> tuple[str, str]:
        padded = _DIGITS.sub(lambda number: number[0].zfill(20), day)
        return padded if seed is None else _draw(seed, speaker, day), day

    held_out = []
    for speaker, own in _group_by_speaker(corpus).items():
        days = corpus.containing(own).grouped("day")
        later = sorted(order(speaker, day) for day in days)[1:]
        held_out += [days[day] for _, day in later[-test_days:]]
    if not held_out:
        raise DysarthricError("cannot split by day: no speaker was recorded on more than one day")
    return _hold_out_without_duplicates(corpus, held_out)


def block_split(corpus: Corpus) -> Split:
    """UASpeech's protocol: train on the blocks B1 and B3, and test on B2, controls included."""
    if unlabelled := [u.id for u in corpus if not u.extra.get("block")]:
        raise DysarthricError(f"cannot split by block: {min(unlabelled)!r} has no 'block' label")
    _require(len(corpus.grouped("block")), 2, "blocks")
    _check_takes_agree(_groups(corpus, compares_audio=False), "block")
    return _hold_out_without_duplicates(corpus, [corpus.where(block=TEST_BLOCK)])


def leave_one_speaker_out(
    corpus: Corpus, speakers: Collection[str] | None = None
) -> Iterator[tuple[str, Split]]:
    """Each speaker, in sorted order, with a split that tests on them and trains on the others.

    Args:
        corpus: Every utterance needs a speaker.
        speakers: Whom to hold out; everyone by default.
    """
    if UNKNOWN_SPEAKER in map(fold_speaker, corpus.speakers):
        raise DysarthricError("cannot split by speaker: some utterances have no 'speaker' label")
    groups = _group_by_speaker(corpus)
    _require(len(groups), 2, "speakers")
    _check_takes_agree(_groups(corpus), "speaker")
    names = build_speaker_map(corpus.speakers)
    selection = corpus if speakers is None else corpus.where(speaker=speakers)
    tested = sorted({names[speaker] for speaker in selection.speakers})
    return ((speaker, _hold_out(corpus, [groups[speaker]])) for speaker in tested)


def by_prompt(corpus: Corpus, test_fraction: float = 0.2, *, seed: int = 0) -> Split:
    """Hold out random prompts, whoever said them, up to about this share of the utterances."""
    _check_fraction(test_fraction)
    prompts = _shuffled_prompts(corpus, seed)
    _require(len(prompts), 2, "different prompts")
    room = test_fraction * len(corpus)
    held_out: list[_Group] = []
    for prompt in prompts:
        if len(prompt) < 2 * room and len(held_out) < len(prompts) - 1:
            held_out.append(prompt)
            room -= len(prompt)
    rarest = min(prompts, key=len)
    return _hold_out(corpus, held_out or [rarest])


def prompt_folds(corpus: Corpus, folds: int = 5, *, seed: int = 0) -> list[Split]:
    """Prompt-disjoint splits of similar size that together test every utterance once."""
    if folds < 2:
        raise DysarthricError(f"folds must be at least 2, but got {folds}")
    prompts = _shuffled_prompts(corpus, seed)
    _require(len(prompts), folds, "different prompts")
    parts: list[_Group] = [[] for _ in range(folds)]
    for prompt in prompts:
        min(parts, key=len).extend(prompt)
    return [_hold_out(corpus, [part]) for part in parts]


def audit(a: Iterable[Utterance], b: Iterable[Utterance]) -> Overlap:
    """State which of ``b``'s speakers, takes and prompts also occur in ``a``.

    Prompts are compared after ``text.normalize``, and speakers without case and spacing. Two
    utterances with the same audio, in one file or in copies, are the same take.
    """
    first, second = list(a), list(b)
    in_first = {id(u) for u in first}
    seen_takes = {
        u.take
        for group in _groups([*first, *second])
        if any(id(u) in in_first for u in group)
        for u in group
    }
    prompt = cache(normalize)
    first_speakers = set(map(fold_speaker, {u.speaker for u in first}))
    names = build_speaker_map(u.speaker for u in second)
    seen_speakers = {name for name in names if fold_speaker(name) in first_speakers}
    return Overlap(
        speakers=_shared(seen_speakers, (names[u.speaker] for u in second)),
        takes=_shared(seen_takes, (u.take for u in second)),
        prompts=_shared({prompt(u.text) for u in first}, (prompt(u.text) for u in second)),
    )


def _shared(seen: set[str], values: Iterable[str]) -> Shared:
    counts = Counter(values)
    common = tuple(sorted(seen & counts.keys()))
    return Shared(common, len(counts), sum(counts[v] for v in common) / max(counts.total(), 1))


def _groups(
    utterances: Sequence[Utterance],
    prompt: Callable[[str], str] | None = None,
    *,
    compares_audio: bool = True,
) -> list[_Group]:
    """Utterances joined, directly or through others, by a take, their audio or a ``prompt``."""
    parents = list(range(len(utterances)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    identify_file = cache(identity)
    for index, utterance in enumerate(utterances):
        links: list[Hashable] = [utterance.take]
        if location := get_audio_location(utterance):
            path, span = location
            links += [(identify_file(path), span), (remove_microphone(path), span)]
        if prompt:
            links.append((prompt(utterance.text),))
        for link in links:
            earlier = root(first_with.setdefault(link, index))
            parents[root(index)] = earlier
    for first, *copies in find_duplicates(utterances) if compares_audio else ():
        for index in copies:
            parents[root(index)] = root(first)

    groups: dict[int, _Group] = {}
    for index, utterance in enumerate(utterances):
        groups.setdefault(root(index), []).append(utterance)
    return list(groups.values())


def _shuffled_prompts(corpus: Corpus, seed: int) -> list[_Group]:
    prompt = cache(normalize)
    return sorted(
        _groups(corpus, prompt), key=lambda g: _draw(seed, min(prompt(u.text) for u in g))
    )


def _draw(seed: int, *names: str) -> str:
    """A random sort key that depends on no order, platform or library version."""
    return hashlib.sha256(ascii((int(seed), *names)).encode()).hexdigest()


def _take_order(utterance: Utterance, seed: int) -> tuple[str, str]:
    # Default takes change when a file is converted or edited, so they only break ties.
    name = utterance.path.stem if utterance.path else utterance.take
    lasting = _draw(seed, utterance.speaker, utterance.day, utterance.text, name)
    return lasting, _draw(seed, utterance.take)


def _hold_out(corpus: Corpus, groups: Iterable[Iterable[Utterance]]) -> Split:
    takes = {utterance.take for group in groups for utterance in group}
    return Split(
        corpus.filter(lambda u: u.take not in takes), corpus.filter(lambda u: u.take in takes)
    )


def _hold_out_without_duplicates(corpus: Corpus, groups: Iterable[Iterable[Utterance]]) -> Split:
    """As ``_hold_out``, but a copy of a training recording stays in the training set."""
    takes = {utterance.take for group in groups for utterance in group}
    held_out = [group for group in _groups(corpus) if all(u.take in takes for u in group)]
    if not held_out:
        raise DysarthricError(
            f"cannot split: all {len(takes)} test takes are copies of training recordings"
        )
    return _hold_out(corpus, held_out)


def _group_by_speaker(corpus: Corpus) -> dict[str, _Group]:
    names = build_speaker_map(corpus.speakers)
    groups: dict[str, _Group] = {}
    for utterance in corpus:
        groups.setdefault(names[utterance.speaker], []).append(utterance)
    return groups


def _check_fraction(test_fraction: float) -> None:
    if not 0 < test_fraction < 1:
        raise DysarthricError(f"test_fraction must be between 0 and 1, but got {test_fraction}")


def _check_takes_agree(takes: Iterable[_Group], *labels: str) -> None:
    for take in takes:
        for label in labels if len(take) > 1 else ():
            fold = fold_speaker if label == "speaker" else str
            examples = {fold(u.label(label)): u for u in take}
            if len(examples) > 1:
                first, second, *_ = (examples[value] for value in sorted(examples))
                raise DysarthricError(
                    f"cannot split by {labels[-1]}: {first.id!r} and {second.id!r} are one take "
                    f"or the same audio, labelled with both the {label} {first.label(label)!r} "
                    f"and the {label} {second.label(label)!r}; correct or remove one"
                )


def _require(count: int, least: int, things: str) -> None:
    if count < least:
        raise DysarthricError(f"this split needs at least {least} {things}; the corpus has {count}")
