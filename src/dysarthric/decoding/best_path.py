"""What a decoder is, and the simplest one."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from dysarthric.emissions import Emissions
from dysarthric.transcript import Transcript, Word

Decoder: TypeAlias = Callable[[Emissions], Transcript]
"""Anything that turns one clip's emissions into its transcript."""


class _Token(NamedTuple):
    text: str
    first_frame: int
    last_frame: int
    log_prob: float


def greedy(emissions: Emissions) -> Transcript:
    """Take the likeliest token of each frame, merge repeats and drop blanks.

    A word lasts from its first token's first frame to its last token's last frame. Its
    confidence is the product of its tokens' probabilities, each taken at its best frame.
    """
    return Transcript.of(
        Word(
            "".join(token.text for token in tokens).strip(),
            *emissions.seconds(tokens[0].first_frame, tokens[-1].last_frame),
            math.exp(sum(token.log_prob for token in tokens)),
        )
        for tokens in _words(emissions)
    )


def _words(emissions: Emissions) -> Iterator[list[_Token]]:
    if len(emissions.log_probs) == 0:
        return
    path = emissions.log_probs.argmax(axis=1)
    firsts = np.flatnonzero(np.diff(path, prepend=-1))
    lasts = np.append(firsts[1:], len(path)) - 1
    peaks = np.maximum.reduceat(emissions.log_probs[np.arange(len(path)), path], firsts)
    word: list[_Token] = []
    runs = zip(path[firsts].tolist(), firsts.tolist(), lasts.tolist(), peaks.tolist(), strict=True)
    for index, first, last, peak in runs:
        text = emissions.vocabulary.tokens[index]
        if word and text.startswith(" "):
            yield word
            word = []
        if text.strip():
            word.append(_Token(text, first, last, peak))
    if word:
        yield word
