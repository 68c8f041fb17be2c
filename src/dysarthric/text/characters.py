"""Unicode folding and tokenization, shared by every version of the normalizer."""

import re
import unicodedata
from collections.abc import Callable

UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
"""A character of Thai, Lao, Tibetan, Burmese, Khmer, kana or Chinese: scripts without spaces."""

_APOSTROPHES = "'`\u00b4\u02bc\u2018\u2019\u201b\u2032"
# Runs on text that holds only letters, digits, marks, apostrophes and spaces. \w is never a mark.
_WORD = re.compile(r"\w[^ ']*(?:'\w[^ ']*)*")


class TranslationTable(dict[int, str]):
    """A table for ``str.translate`` that fills on demand, since a full one is slow to build."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = self._replace(chr(code))
        return self[code]


def simplify_typography(character: str) -> str:
    """Replace a character that NFKC would split, or join to its neighbors."""
    category = unicodedata.category(character)
    if character in _APOSTROPHES:
        return "'"
    if category == "So" or character == "\u200b":  # Such as ™, and the zero-width space.
        return " "
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":  # Soft hyphens, joiners, selectors.
        return ""
    return f" {character} " if category == "No" else character  # Or 1½ would hold an 11.


def fold_case(text: str, typography: TranslationTable) -> str:
    """Apply the ``typography`` table, NFKC and case folding."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", text.translate(typography)).casefold()
    return unicodedata.normalize("NFKC", folded)


def remove_punctuation(text: str) -> str:
    """Return the words of folded text, separated by single spaces."""
    return " ".join(_WORD.findall(text.translate(_WORD_CHARACTERS)))


def _map_word_character(character: str) -> str:
    if character in _APOSTROPHES:
        return "'"
    return character if unicodedata.category(character)[0] in "LMN" else " "


_WORD_CHARACTERS = TranslationTable(_map_word_character)
