"""Word error rate, word recognition rate, character error rate, alignments and confusions.

The functions take one text on each side, or two lists of equal length, and apply the named
``normalizer`` for their ``language`` to both sides. Rates are fractions, pooled over all the texts.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple, TypeAlias

import jiwer
import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from dysarthric.errors import DysarthricError
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, create_pair_normalizer
from dysarthric.text import UNSPACED

Texts: TypeAlias = str | Iterable[str]

ERROR_KINDS = ("substitution", "deletion", "insertion")

# Small batches keep jiwer's many short-lived objects from waking the garbage collector.
_BATCH = 32
# In these scripts a space is only what the normaliser left of a punctuation mark.
_IDLE_SPACE = re.compile(f"(?<={UNSPACED.pattern}) | (?={UNSPACED.pattern})")


@dataclass(frozen=True, slots=True)
class ErrorCounts:
    """The outcome of aligning words. Counts add up with ``+`` and ``sum``."""

    hits: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.hits + other.hits,
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
        )

    def __radd__(self, start: Literal[0]) -> "ErrorCounts":
        return self if start == 0 else NotImplemented

    @property
    def words(self) -> int:
        """The number of reference words, N."""
        return self.hits + self.substitutions + self.deletions

    @property
    def errors(self) -> int:
        """S + D + I."""
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float | None:
        """(S + D + I) / N, which can exceed 1; ``None`` without reference words."""
        return rate(self.errors, self.words)

    @property
    def wrr(self) -> float | None:
        """(N - S - D - I) / N, which can be negative; ``None`` without reference words."""
        return rate(self.hits - self.insertions, self.words)


class WordPair(NamedTuple):
    """One step of an alignment. A deletion has no hypothesis, an insertion no reference."""

    reference: str
    hypothesis: str

    @property
    def kind(self) -> str:
        """``"hit"``, ``"substitution"``, ``"deletion"`` or ``"insertion"``."""
        return kind_of(*self)


def kind_of(said: str, heard: str) -> str:
    """``WordPair.kind``, for loops too long to build a pair at each step."""
    if not said:
        return "insertion"
    if not heard:
        return "deletion"
    return "hit" if said == heard else "substitution"


def count_errors(
    references: Texts,
    hypotheses: Texts,
    *,
    language: str = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> ErrorCounts:
    """Pooled word counts. Words heard against an empty reference are insertions."""
    pairs = normalized_pairs(references, hypotheses, language, normalizer)
    return ErrorCounts(*word_counts(pairs).sum(axis=0).tolist())


def wer(
    references: Texts,
    hypotheses: Texts,
    *,
    language: str = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> float | None:
    """The word error rate; ``None`` without reference words."""
    return count_errors(references, hypotheses, language=language, normalizer=normalizer).wer


def wrr(
    references: Texts,
    hypotheses: Texts,
    *,
    language: str = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> float | None:
    """The word recognition rate, 1 - WER; ``None`` without reference words."""
    return count_errors(references, hypotheses, language=language, normalizer=normalizer).wrr


def cer(
    references: Texts,
    hypotheses: Texts,
    *,
    language: str = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> float | None:
    """The character error rate; ``None`` without reference characters.

    Spaces count, except beside a script that is written without them, such as Chinese.
    """
    pairs = normalized_pairs(references, hypotheses, language, normalizer)
    return rate(*character_counts(pairs).sum(axis=0).tolist())


def align(
    reference: str, hypothesis: str, *, language: str = "en", normalizer: str = DEFAULT_NORMALIZER
) -> list[WordPair]:
    """One alignment with the fewest errors: the one that the counts come from."""
    ((said, heard, chunks),) = _alignments(
        normalized_pairs(reference, hypothesis, language, normalizer)
    )
    return [WordPair(*step) for chunk in chunks for step in _steps(chunk, said, heard)]


def confusions(
    references: Texts,
    hypotheses: Texts,
    *,
    language: str = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> Counter[WordPair]:
    """How often each substitution, deletion and insertion occurs."""
    found: Counter[tuple[str, str]] = Counter()
    word_counts(normalized_pairs(references, hypotheses, language, normalizer), found)
    return Counter({WordPair(*step): count for step, count in found.items()})


def rate(count: int, total: int) -> float | None:
    """``count / total``, or ``None`` where that is undefined."""
    return count / total if total else None


def normalized_pairs(
    references: Texts,
    hypotheses: Texts,
    languages: Texts = "en",
    normalizer: str = DEFAULT_NORMALIZER,
) -> list[tuple[str, str]]:
    """Each reference with its hypothesis, both normalised for one language or for their own.

    Raises:
        DysarthricError: The two lists differ in length, or ``normalizer`` is unknown.
    """
    said, heard = (
        [side] if isinstance(side, str) else list(side) for side in (references, hypotheses)
    )
    if len(said) != len(heard):
        raise DysarthricError(f"{len(said)} references but {len(heard)} hypotheses")
    tags = [languages] * len(said) if isinstance(languages, str) else languages
    normalize_pair = create_pair_normalizer(normalizer)
    return [normalize_pair(a, b, tag) for a, b, tag in zip(said, heard, tags, strict=True)]


def word_counts(
    pairs: Sequence[tuple[str, str]], confused: Counter[tuple[str, str]] | None = None
) -> NDArray[np.int64]:
    """Hits, substitutions, deletions and insertions of normalised pairs, shape (pairs, 4).

    Args:
        pairs: From ``normalized_pairs``.
        confused: If given, every wrong step is counted into it in the same pass.
    """
    repeats = Counter(pairs)
    counts = {pair: (len(pair[0].split()), 0, 0, 0) for pair in repeats if pair[0] == pair[1]}
    wrong = [pair for pair in repeats if pair not in counts]
    for pair, (said, heard, chunks) in zip(wrong, _alignments(wrong), strict=True):
        hits = substitutions = 0
        for chunk in chunks:
            if chunk.type == "equal":
                hits += chunk.ref_end_idx - chunk.ref_start_idx
                continue
            if chunk.type == "substitute":
                substitutions += chunk.ref_end_idx - chunk.ref_start_idx
            if confused is not None:
                for one, other in _steps(chunk, said, heard):
                    # A large corpus has far more kinds of confusion than words.
                    step = sys.intern(one), sys.intern(other)
                    confused[step] = confused.get(step, 0) + repeats[pair]
        paired = hits + substitutions
        counts[pair] = (hits, substitutions, len(said) - paired, len(heard) - paired)
    return np.array([counts[pair] for pair in pairs], dtype=np.int64).reshape(-1, 4)


def character_counts(pairs: Sequence[tuple[str, str]]) -> NDArray[np.int64]:
    """Character errors and reference characters of normalised pairs, shape (pairs, 2)."""
    written = ([t if t.isascii() else _IDLE_SPACE.sub("", t) for t in pair] for pair in pairs)
    # jiwer's own engine, without the alignment that jiwer would build and the rate does not need.
    counts = [(Levenshtein.distance(said, heard), len(said)) for said, heard in written]
    return np.array(counts, dtype=np.int64).reshape(-1, 2)


class _SplitWords(jiwer.AbstractTransform):
    def process_list(self, inp: list[str]) -> list[list[str]]:
        return [text.split() for text in inp]


def _alignments(
    pairs: Sequence[tuple[str, str]],
) -> Iterator[tuple[list[str], list[str], list[jiwer.AlignmentChunk]]]:
    split = _SplitWords()
    for start in range(0, len(pairs), _BATCH):
        said, heard = zip(*pairs[start : start + _BATCH], strict=True)
        output = jiwer.process_words(list(said), list(heard), split, split)
        yield from zip(output.references, output.hypotheses, output.alignments, strict=True)


def _steps(
    chunk: jiwer.AlignmentChunk, said: list[str], heard: list[str]
) -> Iterator[tuple[str, str]]:
    return zip_longest(
        said[chunk.ref_start_idx : chunk.ref_end_idx],
        heard[chunk.hyp_start_idx : chunk.hyp_end_idx],
        fillvalue="",
    )
