"""The named normalizers. Any change to a normalizer's output needs a new name."""

from collections.abc import Callable
from functools import cache
from typing import Any

from dysarthric import defaults, text
from dysarthric.errors import DysarthricError
from dysarthric.metrics.readings import select_readings
from dysarthric.text.v1 import normalize_v1

DEFAULT_NORMALIZER = defaults.NORMALIZER
LEGACY_NORMALIZER = "standard-1"
"""The normalizer of stored results that name none."""
WHISPER_NORMALIZER = "whisper"

DESCRIPTIONS = {
    DEFAULT_NORMALIZER: text.NORMALIZER,
    WHISPER_NORMALIZER: (
        "Whisper's English normaliser: bracketed text and fillers are removed, contractions and "
        "titles are expanded, numbers become digits and spellings American. Other languages get "
        "Whisper's basic normaliser."
    ),
    LEGACY_NORMALIZER: (
        "Text is put in Unicode form NFKC and case-folded. Punctuation, hyphens and symbols become "
        "spaces, but an apostrophe inside a word stays. In English, numbers, ordinals, amounts of "
        "money, % and & are spelled out. Accents, fillers, repeated words and contractions are "
        "kept."
    ),
}

PairNormalizer = Callable[[str, str, str], tuple[str, str]]
"""Maps a reference, a hypothesis and a language tag to both normalized texts."""


def check_normalizer(name: str) -> str:
    """Return ``name``, or raise ``DysarthricError`` if no normalizer has it."""
    if name not in DESCRIPTIONS:
        raise DysarthricError(f"unknown normalizer {name!r}; expected {', '.join(DESCRIPTIONS)}")
    return name


def create_pair_normalizer(name: str) -> PairNormalizer:
    """Return the named normalizer, with a cache of its own for repeated texts."""
    if check_normalizer(name) != DEFAULT_NORMALIZER:
        normalize = cache(normalize_v1 if name == LEGACY_NORMALIZER else _normalize_whisper)
        return lambda a, b, tag: (normalize(a, language=tag), normalize(b, language=tag))

    @cache
    def split_text(written: str, language: str) -> str | list[text.Segment]:
        segments = text.split_segments(written, language=language)
        # Strings keep the cache of ordinary rows out of the garbage collector's scans.
        return segments[0].text if len(segments) == 1 else segments

    def normalize_pair(reference: str, hypothesis: str, language: str) -> tuple[str, str]:
        first, second = split_text(reference, language), split_text(hypothesis, language)
        if isinstance(first, str) and isinstance(second, str):
            return first, second
        return select_readings(
            *([text.Segment(side)] if isinstance(side, str) else side for side in (first, second))
        )

    return normalize_pair


@cache
def load_whisper_normalizer(*, is_english: bool) -> Any:
    """Return Whisper's English or basic normalizer. The import is deferred since it is slow."""
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer(compat="whisper") if is_english else BasicTextNormalizer()


def _normalize_whisper(written: str, *, language: str) -> str:
    return " ".join(load_whisper_normalizer(is_english=text.is_english(language))(written).split())
