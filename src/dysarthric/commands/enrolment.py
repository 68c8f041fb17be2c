"""From recordings and word lists to a command profile, with warnings about both."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from os import PathLike
from typing import NamedTuple

import numpy as np

from dysarthric import vad
from dysarthric.audio import conform
from dysarthric.commands.examples import examples_of
from dysarthric.commands.hearing import Ear, Heard
from dysarthric.commands.profile import Profile
from dysarthric.commands.recognizer import Commands
from dysarthric.commands.telephony import HARD_TO_UNDO, TELEPHONY
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import fingerprints
from dysarthric.decoding import Grammar
from dysarthric.decoding.grammar.lists import read_lines
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.reports.paths import credit
from dysarthric.reports.skips import skip_notices
from dysarthric.signal import Signal
from dysarthric.text import normalize

YES, NO = "yes", "no"
MOST_PHRASES, MOST_TAKES, LONGEST_TAKE_SECONDS = 300, 8, 30.0

_CLIPPED_LEVEL, _CLIPPED_SHARE = 0.99, 0.01
_FLAT_DB = 6.0
_ALIKE_MARGIN, _STRAY_ODDS = 2.0, -2.0
_MOST_PAIRS = 20
# Warping every take to every phrase would take time that grows with the square of their number.
_RIVALS = 50


class _Take(NamedTuple):
    utterance: Utterance
    text: str
    audio: Signal
    heard: Heard


def enroll(
    corpus: Corpus | None = None,
    *,
    words: str | PathLike[str] | Iterable[str] | None = None,
    telephony: bool = False,
    wake: str | None = None,
    confirm: Collection[str] = (),
    confirm_hang_up: bool = True,
    model: str | PathLike[str] | Ear = DEFAULT_MODEL,
    language: str | None = None,
    device: str | None = None,
) -> Commands:
    """Make one speaker's commands. Read the result's ``warnings``, and ``save`` it.

    Args:
        corpus: Examples, best 3 to 5 of each phrase. Each text becomes a command, and may be in
            any language or just name a sound.
        words: More commands, which work from their text alone: a word list's path or lines.
        telephony: Add the built-in telephone vocabulary.
        wake: Must come before each command. Recordings with this text are its examples.
        confirm: Commands that wait for a yes.
        confirm_hang_up: Whether hanging up does too, under ``telephony``.
        model: A CTC model's hub name or folder, a personal profile, or a loaded ``Ear``.
        language: That of the texts. By default the model's own.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.

    Raises:
        DysarthricError: There is nothing to listen for, several speakers, or too many phrases.
    """
    corpus = Corpus(()) if corpus is None else corpus
    if len(corpus.speakers) > 1:
        raise DysarthricError(f"several speakers ({', '.join(corpus.speakers[:20])}); name one")
    listed = [*(() if words is None else _checked_lines(words)), *(TELEPHONY if telephony else ())]
    if not (corpus or listed or wake):
        raise DysarthricError("nothing to listen for: give recordings, a word list or --telephony")
    _check_count(len({normalize(utterance.text) for utterance in corpus}))
    ear = model if isinstance(model, Ear) else Ear(model, language=language, device=device)

    def normal(text: str) -> str:
        return normalize(text, language=ear.language or "en")

    wake_text = normal(wake or "")
    if wake is not None and not wake_text:
        raise DysarthricError(f"the wake phrase {wake!r} has no words")
    takes, skipped = _usable_takes(corpus, [normal(u.text) for u in corpus], ear)
    if corpus and not takes:
        raise DysarthricError(f"no usable recordings. {' '.join(skip_notices(skipped))}")
    guarded = [*(HARD_TO_UNDO if telephony and confirm_hang_up else ()), *confirm]
    confirm = list(dict.fromkeys(map(normal, guarded)))
    recorded = [text for text in dict.fromkeys(take.text for take in takes) if text != wake_text]
    profile = Profile(
        model=ear.name,
        model_digest=ear.digest,
        language=ear.language,
        lines=[*listed, *recorded, *((YES, NO) if confirm else ())],
        wake=wake_text,
        confirm=confirm,
        calibration=vad.Calibration.fit([take.audio for take in takes]),
        examples=list(examples_of([(take.text, take.audio, take.heard) for take in takes], ear)),
        recordings=sorted({each for t in takes for each in fingerprints.every(t.utterance)}),
        corpus=credit(corpus),
    )
    _check_vocabulary(profile)
    commands = Commands(profile, ear)
    _check_count(len(commands.phrases))
    commands.warnings = [
        *skip_notices([*corpus.skipped, *skipped]),
        *_unrecorded(profile),
        *_doubts(commands, takes),
    ]
    return commands


def _checked_lines(words: str | PathLike[str] | Iterable[str]) -> list[str]:
    is_file = isinstance(words, str | PathLike)
    lines = list(read_lines(words) if isinstance(words, str | PathLike) else words)
    Grammar(lines, path=words if is_file else None)  # type: ignore[arg-type]
    return lines


def _check_count(phrases: int) -> None:
    if phrases > MOST_PHRASES:
        raise DysarthricError(
            f"{phrases:,} phrases are more than the limit of {MOST_PHRASES}; for open speech, "
            "use personalize and dictate"
        )


def _check_vocabulary(profile: Profile) -> None:
    grammar: Grammar | tuple[()] = Grammar(profile.lines) if profile.lines else ()
    if profile.wake and profile.wake in grammar:
        raise DysarthricError(f"{profile.wake!r} cannot be both the wake phrase and a command")
    for text in profile.confirm:
        if text not in grammar or text in (YES, NO):
            raise DysarthricError(
                f"cannot confirm {text!r}: it must be a command, but not yes or no"
            )


def _usable_takes(
    corpus: Corpus, texts: Sequence[str], ear: Ear
) -> tuple[list[_Take], list[Skipped]]:
    """One recording of each take, and only the latest few takes of each phrase."""
    skipped: list[Skipped] = []
    by_text: dict[str, dict[str, Utterance]] = {}
    for utterance, text in zip(corpus, texts, strict=True):
        by_text.setdefault(text, {}).setdefault(utterance.take or utterance.id, utterance)

    def skip(utterance: Utterance, reason: str) -> None:
        skipped.append(Skipped.of(utterance, reason))

    loaded = []
    for text, own in by_text.items():
        for later, utterance in zip(range(len(own))[::-1], own.values(), strict=True):
            try:
                if not text:
                    skip(utterance, "no words in its text")
                elif later >= MOST_TAKES:
                    skip(utterance, f"only the last {MOST_TAKES} takes of a phrase are used")
                elif (clip := utterance.load()).duration > LONGEST_TAKE_SECONDS:
                    skip(utterance, f"longer than {LONGEST_TAKE_SECONDS:g} s")
                else:
                    loaded.append((utterance, text, conform(clip)))
            except AudioError as error:
                skip(utterance, error.cause)
    takes = []
    for (utterance, text, clip), heard in zip(
        loaded, ear.hear([c for *_, c in loaded]), strict=True
    ):
        if heard is None or _is_background(heard, clip):
            skip(utterance, "silent, or only steady noise")
        else:
            takes.append(_Take(utterance, text, clip, heard))
    return takes, skipped


def _is_background(heard: Heard, clip: Signal) -> bool:
    levels = heard.levels
    return (
        bool(levels.max() - np.median(levels) < _FLAT_DB)
        and not vad.has_pitch(clip.data)
        and (clip.duration > 1)
    )


def _unrecorded(profile: Profile) -> Iterator[str]:
    recorded = {example.text for example in profile.examples}
    needed = {profile.wake: "wake it", YES if profile.confirm and recorded else "": "confirm"}
    for text, purpose in needed.items():
        if text and text not in recorded:
            yield f"No recording has the text {text!r}, so only clear speech will {purpose}."


def _doubts(commands: Commands, takes: Sequence[_Take]) -> Iterator[str]:
    """Score each take as if it had not been enrolled."""
    phrases = commands.matcher.phrases
    examples = zip(takes, commands.profile.examples, strict=True)
    log_odds = partial(commands.matcher.log_odds, rivals=_RIVALS)
    odds = np.array([log_odds(take.heard, without=own) for take, own in examples])
    owners = np.array([phrases.index(take.text) for take in takes], int)
    counts = np.bincount(owners, minlength=len(phrases))
    for take, owner, own in zip(takes, owners, odds, strict=True):
        name = take.utterance.path or take.utterance.id
        if np.mean(np.abs(take.audio.data) > _CLIPPED_LEVEL) > _CLIPPED_SHARE:
            yield f"{name} is clipped; record it again from further away."
        elif counts[owner] > 2 and own[owner] < _STRAY_ODDS:
            yield f"{name} is unlike the other takes of {take.text!r}; record it again."
    usual = {int(at): np.median(odds[owners == at], axis=0) for at in np.flatnonzero(counts)}

    def likeness(said: int, rival: int) -> float:
        """Above 0 if the rival would be accepted, and is not clearly beaten."""
        if said not in usual:
            return -np.inf
        lead = usual[said][said] - usual[said][rival] if counts[said] > 1 else 0.0
        return float(min(usual[said][rival], _ALIKE_MARGIN - lead))

    pairs = [
        (max(likeness(a, b), likeness(b, a)), a, b) for a, b in combinations(range(len(phrases)), 2)
    ]
    for score, first, second in sorted(pairs, reverse=True)[:_MOST_PAIRS]:
        if score > 0:
            yield f"{phrases[first]!r} and {phrases[second]!r} sound too alike; change one of them."
