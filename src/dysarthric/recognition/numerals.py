"""Choosing, by Whisper's likelihood, which words were spoken where it wrote a numeral."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dysarthric.models.whisper import Hearing
from dysarthric.models.whisper.tokens import Tokens
from dysarthric.recognition.spoken_forms import list_spoken_forms
from dysarthric.text import normalize
from dysarthric.text.numbers import SCALE_WORDS

# The tokens after a reading are scored too, or a reading that stops early would always win.
_SUFFIX_TOKENS = 2
_BATCH_SIZE = 128
_MAX_RANKED_SEGMENTS = 12  # Bounds the cost of a decoding loop such as "1-2-3-4-...".
_TRAILING_PUNCTUATION = re.compile(r"[.,!?;:]*$")


class TokenSpan(NamedTuple):
    """One written word, ``tokens[start:stop]``, with its normalised readings, likeliest first."""

    start: int
    stop: int
    readings: list[str]


def read_tokens(hearing: Hearing, tokens: Tokens) -> list[TokenSpan]:
    """Split tokens into written words. Outside English each has one reading, with any digits."""
    alphabet = hearing.alphabet
    starts = [i for i, token in enumerate(tokens) if not i or alphabet.decode([token])[:1] == " "]
    bounds: list[tuple[int, int, str]] = []
    for start, stop in pairwise([*starts, len(tokens)]):
        written = alphabet.decode(tokens[start:stop])
        if bounds and bounds[-1][2][-1:].isdigit() and normalize(written) in SCALE_WORDS:
            start, _, amount = bounds.pop()
            written = amount + written
        bounds.append((start, stop, written))
    spans = []
    for start, stop, written in bounds:
        if alphabet.language != "en":
            readings = [normalize(written, language=alphabet.language)]
        else:
            readings = _search_readings(hearing, tokens, start, stop, list_spoken_forms(written))
        spans.append(TokenSpan(start, stop, readings))
    return spans


def list_text_readings(spans: Sequence[TokenSpan], count: int) -> list[str]:
    """The likeliest reading, and its variants with one of each span's first ``count`` readings."""
    best = [span.readings[0] for span in spans]
    texts = (
        " ".join(filter(None, [*best[:index], reading, *best[index + 1 :]]))
        for index, span in enumerate(spans)
        for reading in span.readings[:count]
    )
    return list(dict.fromkeys(texts))


def _search_readings(
    hearing: Hearing, tokens: Tokens, start: int, stop: int, forms: list[list[str]]
) -> list[str]:
    """Rank a word's readings one segment at a time, as in the groups of a telephone number."""
    selected = [readings[0] for readings in forms]
    ranked = [" ".join(filter(None, selected))]
    ambiguous = [index for index, readings in enumerate(forms) if len(readings) > 1]
    for index in ambiguous[:_MAX_RANKED_SEGMENTS]:
        candidates = {
            " ".join(filter(None, [*selected[:index], reading, *selected[index + 1 :]])): reading
            for reading in forms[index]
        }
        ranked = _rank_readings(hearing, tokens, start, stop, list(candidates)) + ranked
        selected[index] = candidates[ranked[0]]
    return list(dict.fromkeys(ranked))


def _rank_readings(
    hearing: Hearing, tokens: Tokens, start: int, stop: int, readings: list[str]
) -> list[str]:
    alphabet, prefix = hearing.alphabet, tokens[:start]
    written = alphabet.decode(tokens[start:stop])
    punctuation = _TRAILING_PUNCTUATION.findall(written)[0]
    suffix = (*tokens[stop:], alphabet.end)[:_SUFFIX_TOKENS]
    continuations = [
        (index, continuation)
        for index, reading in enumerate(readings)
        for spelling in _list_spellings(reading, is_first=not start)
        if start + len(continuation := alphabet.encode(f" {spelling}{punctuation}") + suffix)
        <= hearing.longest
    ]
    next_tokens: dict[Tokens, dict[int, float]] = {}
    for _, continuation in continuations:
        for length, token in enumerate(continuation):
            next_tokens.setdefault(continuation[:length], {})[token] = 0.0
    contexts = list(next_tokens)
    for first in range(0, len(contexts), _BATCH_SIZE):
        batch = contexts[first : first + _BATCH_SIZE]
        rows = hearing.following([prefix + context for context in batch])
        for context, row in zip(batch, rows, strict=True):
            next_tokens[context] = {token: float(row[token]) for token in next_tokens[context]}
    scores = np.full(len(readings), -np.inf)
    for index, continuation in continuations:
        score = sum(next_tokens[continuation[:i]][token] for i, token in enumerate(continuation))
        scores[index] = np.logaddexp(scores[index], score)
    return [readings[index] for index in np.argsort(-scores, kind="stable")]


def _list_spellings(reading: str, *, is_first: bool) -> list[str]:
    """Whisper joins number words with spaces or hyphens, and may capitalise its first word."""
    spellings = [reading, re.sub(r"(?<=ty) ", "-", reading), reading.replace(" ", "-")]
    if is_first:
        spellings += [spelling.capitalize() for spelling in spellings]
    return list(dict.fromkeys(spellings))
