"""The CTC probability that a recording starts with a given text (Watanabe et al., 2017)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import kernel, log_add
from dysarthric.decoding.lexicon import Lexicon, Spelling
from dysarthric.decoding.text_graph import GAP, with_gaps
from dysarthric.signal import Floats


class Prefix(NamedTuple):
    """The start of a text.

    Attributes:
        spelling: Its tokens.
        log_prob: Of all the paths that start by writing them.
        forward: Shape (2, frames + 1). The log-probability that exactly these tokens are written
            before each frame, by a path that ends in the last token (row 0) or a blank (row 1).
    """

    spelling: Spelling
    log_prob: float
    forward: NDArray[np.float64]


class PrefixScorer:
    """Scores texts as they grow, in time proportional to the frames for each added token.

    As in ``log_likelihoods``, a run of delimiters counts as one, and a text may start with some.

    Args:
        log_probs: Shape (frames, tokens), from ``Lexicon.frames``.
        lexicon: Spells the words.

    Attributes:
        empty: The prefix of every text.
    """

    def __init__(self, log_probs: Floats, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._columns = np.ascontiguousarray(with_gaps(log_probs, lexicon).T)
        silent = np.cumsum(np.pad(self._columns[GAP], (1, 0)), dtype=np.float64)
        self.empty = Prefix((), 0.0, np.stack([np.full_like(silent, -np.inf), silent]))
        self._words: dict[str, Spelling] = {}

    def spell(self, text: str) -> Spelling:
        """The tokens of normalised text, by each word's first spelling, if it has any."""
        between = (self._lexicon.delimiter,) if self._lexicon.delimiter >= 0 else ()
        tokens: list[int] = []
        for word in text.split():
            if word not in self._words:
                self._words[word] = next(iter(self._lexicon.spell(word)), ())
            if spelling := self._words[word]:
                tokens += between + spelling if tokens else spelling
        return tuple(tokens)

    def grow(self, prefix: Prefix, spelling: Spelling) -> Prefix:
        """The prefix with this spelling. It is quick if ``prefix`` is the start of it."""
        if spelling[: len(prefix.spelling)] != prefix.spelling:
            prefix = self.empty
        log_prob, forward = prefix.log_prob, prefix.forward
        for index in range(len(prefix.spelling), len(spelling)):
            token = spelling[index]
            is_delimiter = token == self._lexicon.delimiter
            blanks = self._columns[GAP if is_delimiter else self._lexicon.blank]
            is_double = index > 0 and token == spelling[index - 1]
            before, forward = forward, np.full_like(forward, -np.inf)
            log_prob = _add(before, forward, self._columns[token], blanks, is_double, is_delimiter)
        return Prefix(spelling, log_prob, forward)

    def whole(self, prefix: Prefix) -> float:
        """The log-probability that the prefix is the whole text."""
        ends = [prefix]
        if prefix.spelling and self._lexicon.delimiter >= 0:
            ends.append(self.grow(prefix, (*prefix.spelling, self._lexicon.delimiter)))
        return float(np.logaddexp.reduce(np.concatenate([end.forward[:, -1] for end in ends])))


@kernel
def _add(
    before: NDArray[np.float64], after: NDArray[np.float64], token: Floats, blank: Floats,
    is_double: bool, is_delimiter: bool,
) -> float:  # fmt: skip
    """Fill ``after`` for one more token, and return the longer prefix's log-probability."""
    total = -np.inf
    for time in range(len(token)):
        # Two equal tokens in a row would merge, so a blank must part them.
        ready = before[1, time] if is_double else log_add(before[0, time], before[1, time])
        total = log_add(total, ready + token[time])
        # A delimiter's repeats are among its blanks.
        held = ready if is_delimiter else log_add(ready, after[0, time])
        after[0, time + 1] = held + token[time]
        after[1, time + 1] = log_add(after[0, time], after[1, time]) + blank[time]
    return total
