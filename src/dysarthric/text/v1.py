"""The first version of the normalizer. Stored fingerprints and results depend on its output."""

import re

from dysarthric.text import characters, numbers
from dysarthric.text.languages import is_english

_NUMBER = re.compile(
    r"""(?=[$£€.\d])  # This only spares most characters the trial of every branch.
    (?P<currency>[$£€])?
    (?: (?P<integer>[1-9]\d{0,2}(?:,\d{3})+(?!\d) | \d+) | (?<![\w.])(?=\.\d) )
    (?: (?P<decimals>(?:\.\d+)+) | (?P<suffix>st|nd|rd|th|(?<=0)'?s)\b )?""",
    re.VERBOSE,
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_TYPOGRAPHY = characters.TranslationTable(characters.simplify_typography)


def normalize_v1(text: str, *, language: str = "en") -> str:
    """Normalize ``text`` as the normalizer ``standard-1`` does. The output must never change."""
    text = characters.fold_case(text, _TYPOGRAPHY)
    if is_english(language):
        text = _NUMBER.sub(_spell_number, text).replace("%", " percent ").replace("&", " and ")
    return characters.remove_punctuation(text)


def _spell_number(match: re.Match[str]) -> str:
    currency, integer, decimals, suffix = match.groups(default="")
    digits = integer.replace(",", "")
    is_plural = suffix.endswith("s")
    is_bare = digits == integer and not (currency or decimals) and (is_plural or not suffix)
    words = numbers.spell_integer(digits, allow_year=is_bare)
    for group in decimals.split(".")[1:]:
        words += f" point {numbers.spell_digits(group)}"
    if suffix:
        words = numbers.to_plural(words) if is_plural else numbers.to_ordinal(words)
    if currency:
        words += f" {_CURRENCIES[currency]}{'' if words == 'one' else 's'}"
    return f" {words} "
