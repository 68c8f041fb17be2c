"""What every system heard in each clip, for a comparison's page and its table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dysarthric.experiments import characters
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.evaluation_report import MAX_EXAMPLE_WORDS, MAX_EXAMPLES
from dysarthric.experiments.hypotheses import Hypothesis
from dysarthric.experiments.players import Players
from dysarthric.metrics import Tally, WordPair, align
from dysarthric.reports.paths import shortener
from dysarthric.tables import format_csv

SIDE_BY_SIDE = "side_by_side.csv"

MAX_TRANSCRIPTS = 3000
"""A page shows fewer clips the more systems there are, so that it holds no more than this."""


class Clip(NamedTuple):
    """One row of the page.

    Attributes:
        name: Without its place on the disk.
        words: The reference's first words, normalised.
        heard: The start of each system's alignment with the reference.
        is_cut: Whether any of those is longer than what is shown.
        audio: A WAV file in Base64; empty if there is none.
    """

    name: str
    words: Sequence[str]
    heard: Sequence[Sequence[WordPair]]
    is_cut: bool
    audio: str


def clips(
    rows: Mapping[str, Sequence[Hypothesis]],
    speakers: Mapping[str, Sequence[int]],
    players: Players,
    evaluation: Evaluation,
    *,
    by_character: bool,
) -> dict[str, list[Clip]]:
    """By speaker, the clips that the page has room for.

    Args:
        rows: Each system's, in matching order.
        speakers: The positions of each speaker's rows.
        players: The page's.
        evaluation: Any system's, for the normalizer that all of them share.
        by_character: Align characters instead of words.
    """
    first = next(iter(rows.values()))
    shorten = shortener(row.audio or row.id for row in first)
    shown = _sampled(speakers, min(MAX_EXAMPLES, MAX_TRANSCRIPTS // len(rows)))
    found: dict[str, list[Clip]] = {speaker: [] for speaker in speakers if shown[speaker]}
    # In turns, so that the first speakers do not use up the room for audio.
    for _, speaker, at in sorted((n, s, at) for s in shown for n, at in enumerate(shown[s])):
        same = [own[at] for own in rows.values()]
        alignments = [_aligned(row, evaluation, by_character) for row in same]
        words = [pair.reference for pair in alignments[0] if pair.reference]
        found[speaker].append(
            Clip(
                shorten(first[at].audio or first[at].id),
                words[:MAX_EXAMPLE_WORDS],
                [pairs[:MAX_EXAMPLE_WORDS] for pairs in alignments],
                max(map(len, alignments)) > MAX_EXAMPLE_WORDS,
                players.add(*same),
            )
        )
    return found


def table(rows: Mapping[str, Sequence[Hypothesis]], tallies: Mapping[str, Tally]) -> bytes:
    """Every clip, with each system's transcript as written and its number of errors."""
    fixed = ("id", "speaker", "severity", "audio", "reference")
    first = next(iter(rows))
    columns: dict[str, Sequence[object]] = {n: [getattr(r, n) for r in rows[first]] for n in fixed}
    columns["length"] = tallies[first].lengths.tolist()
    for name, own in rows.items():
        columns[f"hypothesis: {name}"] = [row.hypothesis for row in own]
        columns[f"errors: {name}"] = tallies[name].errors.tolist()
    return format_csv(list(columns), zip(*columns.values(), strict=True))


def _sampled(speakers: Mapping[str, Sequence[int]], room: int) -> dict[str, list[int]]:
    """An equal share for each speaker, at even steps. What one cannot fill goes to the others."""
    shown = {}
    for done, speaker in enumerate(sorted(speakers, key=lambda name: len(speakers[name]))):
        own = speakers[speaker]
        count = min(len(own), room // (len(speakers) - done))
        shown[speaker] = [own[round(at)] for at in np.linspace(0, len(own) - 1, count)]
        room -= count
    return shown


def _aligned(row: Hypothesis, evaluation: Evaluation, by_character: bool) -> list[WordPair]:
    if not by_character:
        language, normalizer = evaluation.get_language(row), evaluation.protocol.normalizer
        return align(row.reference, row.hypothesis, language=language, normalizer=normalizer)
    said, heard = map(characters.spaced, (row.reference, row.hypothesis))
    return align(said, heard, language=characters.ANY_LANGUAGE)
