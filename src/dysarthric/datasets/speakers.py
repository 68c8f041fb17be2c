"""Speaker labels that people spell in several ways."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from dysarthric.corpus import Utterance


def fold_speaker(speaker: str) -> str:
    """Return a key that is the same for labels that differ only in case or spacing."""
    return "".join(unicodedata.normalize("NFKC", speaker).casefold().split())


def build_speaker_map(speakers: Iterable[str]) -> dict[str, str]:
    """Map each label to one spelling of it: the first in sorted order, whatever the rows' order."""
    spellings: dict[str, str] = {}
    return {s: spellings.setdefault(fold_speaker(s), s) for s in sorted(set(speakers))}


def unify_speakers(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Return the utterances, with one spelling for each speaker."""
    utterances = list(utterances)
    names = build_speaker_map(utterance.speaker for utterance in utterances)
    return [
        u if names[u.speaker] == u.speaker else replace(u, speaker=names[u.speaker])
        for u in utterances
    ]
