"""Scoring by character, for languages that are written without spaces."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dysarthric.experiments.hypotheses import Hypothesis
from dysarthric.metrics import Tally, wer_wrr
from dysarthric.text import UNSPACED, normalize

ANY_LANGUAGE = "und"
METHOD = (
    "The references are written without spaces, so errors are counted in characters (CER). "
    "Spaces and punctuation are ignored, and a letter counts as one with its combining marks."
)

_CHARACTER = re.compile(r"-|\w[^\w ']*")


def is_unspaced(references: Iterable[str]) -> bool:
    """Whether most of these texts use a script that leaves no spaces between words."""
    found = [bool(UNSPACED.search(text)) for text in references if text]
    return 2 * sum(found) > len(found)


def spaced(text: str) -> str:
    """Normalised text in which every character is a word."""
    return " ".join(_CHARACTER.findall(normalize(text, language=ANY_LANGUAGE)))


def recounted(tally: Tally, rows: Sequence[Hypothesis]) -> Tally:
    """The rows' tally, with characters in the place of words."""
    pairs = [(spaced(row.reference), spaced(row.hypothesis)) for row in rows]
    return replace(tally, words=wer_wrr.word_counts(pairs))
