"""The capped, two-reference error rates of the Speech Accessibility Project's challenge."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from rapidfuzz.distance import Levenshtein

from dysarthric.errors import DysarthricError
from dysarthric.metrics.normalizers import load_whisper_normalizer

METHOD = (
    "Each recording is scored against the better of its references, with and without "
    "disfluencies, and its errors are capped at that reference's length. An unknown word matches "
    "any word or none. The normaliser is sap-2, the challenge's variant of Whisper's: fillers "
    "are deleted, contractions and titles expanded, and numbers written in digits."
)
"""What ``error_rates`` does, for reports to print beside its figures."""

_WILDCARD = "*"
_MAX_HYPOTHESIS_WORDS = 512
_MAX_WORD_CHARACTERS = 64
# Spaced letters join only within one case, so "I a" stays two words.
_SPELLED_LETTERS = re.compile(
    r"(?<![\w'])(?:[A-Z](?:\s+[A-Z]\b)+|[a-z](?:\s+[a-z]\b)+)(?!-)"
    r"|\b[A-Za-z](?:(?:\.[A-Za-z])+|(?:-[A-Za-z])+)\b|~[A-Za-z](?:\s+~[A-Za-z])+"
)
# The challenge's changes to Whisper's rules, before and after Whisper's own replacements.
_INITIAL_REWRITES = {
    r"\b(it|s?he|that|t?here|who|what|where|when|why|how|let|coffee)'s\b": r"\1 is",
    r"\b(hmm|mmm?|mhm|uh|um)\b": "",
    r"(?<!\w)'|'(?!\w)": " ",
}
_FINAL_REWRITES = {r"'em\b": " them", r"(?<=\d),(?=\d)": "", r"\.{2,}|\.(?!\d)": " "}
_OMITTED_WHISPER_RULES = (r"\bst\b", r"'s\b")
_STRAY_SYMBOL = re.compile(r"[.$¢€£](?=\D)|\.$|(?<=\D)%")


@dataclass(frozen=True)
class Rates:
    """Pooled rates, as fractions; ``None`` without reference words.

    Attributes:
        wer: Over words.
        cer: Over characters, spaces included.
    """

    wer: float | None
    cer: float | None


def error_rates(references: Iterable[Sequence[str]], hypotheses: Iterable[str]) -> Rates:
    """Score as the challenge does.

    Args:
        references: For each recording, the pair from ``datasets.sap.references``. A ``*`` matches
            any one word or none.
        hypotheses: One for each recording.

    Raises:
        DysarthricError: They differ in number, or a reference is not a pair.
    """
    pairs, heard = list(references), [_normalize_hypothesis(each) for each in hypotheses]
    if len(pairs) != len(heard):
        raise DysarthricError(f"{len(pairs)} references but {len(heard)} hypotheses")
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise DysarthricError("each recording needs two references, as from sap.references(text)")
    words, characters = [], []
    for pair, hypothesis in zip(pairs, heard, strict=True):
        tokens = hypothesis.split()
        readings = [_filled(reference, tokens) for reference in set(pair)]
        words.append(_best(readings, tokens))
        characters.append(_best(map(" ".join, readings), hypothesis))
    return Rates(_pooled(words), _pooled(characters))


def normalize(written: str) -> str:
    """Apply the challenge's variant of Whisper's English normalizer to text without markup."""
    from whisper_normalizer.basic import remove_symbols_and_diacritics

    whisper = load_whisper_normalizer(is_english=True)
    text = _SPELLED_LETTERS.sub(lambda letters: re.sub(r"\W", "", letters[0]), written)
    text = re.sub(r"\bSt\.(?=\s*[A-Z])", "saint ", text)
    text = re.sub(r"\bSt\.", "street ", text).lower()
    for pattern, replacement in _compile_rewrites():
        text = pattern.sub(replacement, text)
    text = whisper.standardize_numbers(remove_symbols_and_diacritics(text, keep=".'%$¢€£"))
    return " ".join(_STRAY_SYMBOL.sub(" ", whisper.standardize_spellings(text)).split())


@cache
def _compile_rewrites() -> list[tuple[re.Pattern[str], str]]:
    whisper_rules = load_whisper_normalizer(is_english=True).replacers
    rules = {**_INITIAL_REWRITES, **whisper_rules, **_FINAL_REWRITES}
    return [(re.compile(p), rules[p]) for p in rules if p not in _OMITTED_WHISPER_RULES]


def _normalize_hypothesis(written: str) -> str:
    words = normalize(written).split()[:_MAX_HYPOTHESIS_WORDS]
    return " ".join(word[:_MAX_WORD_CHARACTERS] for word in words)


def _filled(reference: str, heard: list[str]) -> list[str]:
    """The reference's words, each wildcard replaced by the word that it meets, if any."""
    said = f" {_WILDCARD} ".join(map(normalize, reference.split(_WILDCARD))).split()
    # A wildcard costs one edit in every alignment, so the best is also the best when it is free.
    # Aligning from the end breaks most ties as the challenge's sclite does.
    for edit in Levenshtein.editops(said[::-1], heard[::-1]) if _WILDCARD in said else ():
        if edit.tag == "replace" and said[~edit.src_pos] == _WILDCARD:
            said[~edit.src_pos] = heard[~edit.dest_pos]
    return [word for word in said if word != _WILDCARD]


def _best(readings: Iterable[Sequence[str]], heard: Sequence[str]) -> tuple[float, float]:
    """The capped errors and the length of the reading with the lower rate, averaged in a tie."""
    counts = [(min(Levenshtein.distance(r, heard), len(r)), len(r)) for r in readings if r]
    if not counts:
        return len(heard), 0
    least = min(errors / length for errors, length in counts)
    errors, lengths = zip(*((e, n) for e, n in counts if e / n == least), strict=True)
    return sum(errors) / len(errors), sum(lengths) / len(lengths)


def _pooled(counts: Sequence[tuple[float, float]]) -> float | None:
    total = sum(length for _, length in counts)
    return sum(errors for errors, _ in counts) / total if total else None
