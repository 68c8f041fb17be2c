"""Text normalization, for training labels, word lists and both sides of every score."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from dysarthric.text import characters, written_forms
from dysarthric.text.characters import UNSPACED, remove_punctuation
from dysarthric.text.languages import base_language, is_english

__all__ = [
    "NORMALIZER",
    "UNSPACED",
    "Segment",
    "base_language",
    "is_english",
    "normalize",
    "remove_markup",
    "split_segments",
]

NORMALIZER = (
    "Text is put in Unicode form NFKC and case-folded. Markup such as <unk> and [noise] is "
    "removed. Punctuation and hyphens become spaces, but an apostrophe inside a word stays. In "
    "English, numbers, signs, money, times, dates and units are spelled out, in the reading that "
    "best matches the other side. Accents, fillers, repeated words and contractions are kept."
)
"""What ``normalize`` does, for reports to print beside a score."""

_MARKUP = re.compile(
    r"""\[[^\[\]]*\] | \{[^\s{}:]*\} | \{\s*[wu]\s*:[^{}]*\} | \{\s*g\s*:
    # A tag of several words starts a token, unlike "x<y and y>z".
    | < (?: [^\s\d<>=][^\s<>]* | (?<!\w<)[^\s\d<>=][^<>]*[^\s<>] ) >
      (?!\s*\[[/<>?*=!:])  # In CHAT, "<I want> [/]" marks words that were spoken.
    | \+\+[\w-]+\+\+ | !(?<!\S!)sil\b | %(?<!\S%)hesitation\b""",
    re.VERBOSE | re.IGNORECASE,
)
_NEGATIVE_NUMBER = re.compile(rf"{written_forms.SIGN}(?=\d)")
_SPOKEN_SYMBOLS = {"°": "°", "℃": "°c", "℉": "°f", "№": "#", "²": "^2 ", "³": "^3 "}
_TYPOGRAPHY = characters.TranslationTable(
    lambda character: _SPOKEN_SYMBOLS.get(character) or characters.simplify_typography(character)
)


class Segment(NamedTuple):
    """Plain words, or one written form such as ``$5.50``.

    Attributes:
        text: The normalized words; for a written form, its default reading. It may be empty.
        iter_readings: For a written form, yields every reading. ``None`` for plain words.
    """

    text: str
    iter_readings: Callable[[], Iterator[str]] | None = None


def normalize(text: str, *, language: str = "en", keep_markup: bool = False) -> str:
    """Reduce text to the words spoken: lower case, separated by single spaces.

    Letters and combining marks of every script are kept, and so are fillers ("um") and
    repetitions, which matter in dysarthric speech. Quotes go; an apostrophe stays only inside a
    word, straightened. Normalizing twice changes nothing more.

    English written forms get their default reading: "101" is "one hundred one", "-5 kg" is "minus
    five kilograms", "7:00" is "seven o'clock" and "$2 million" is "two million dollars". From 1900
    to 2099 a bare number is read as a year. One with a leading zero, one of more than 15 digits
    and a telephone number without separators are read digit by digit. Titles, spelling variants
    and homophones are left alone.

    Args:
        text: A prompt, a reference or a recognizer's output.
        language: A tag such as ``"en"``, ``"en-GB"`` or ``"yue"``. Outside English, digits stay
            digits, with their minus sign.
        keep_markup: Keep the words inside tags such as ``[noise]``.
    """
    segments = split_segments(text, language=language, keep_markup=keep_markup)
    if len(segments) == 1:
        return segments[0].text
    return " ".join(segment.text for segment in segments if segment.text)


def remove_markup(text: str) -> str:
    """Replace tags such as ``<UNK>``, ``[noise]``, ``{breath}`` and ``!SIL`` with spaces."""
    return _MARKUP.sub(" ", text)


def split_segments(text: str, *, language: str = "en", keep_markup: bool = False) -> list[Segment]:
    """Normalize as ``normalize`` does, keeping each written form as a segment of its own."""
    text = characters.fold_case(text, _TYPOGRAPHY)
    if not keep_markup:
        text = remove_markup(text)
    if not written_forms.TRIGGER.search(text):
        return [Segment(remove_punctuation(text))]
    if not is_english(language):
        return [Segment(" -".join(map(remove_punctuation, _NEGATIVE_NUMBER.split(text))).strip())]
    text = written_forms.expand_ranges(" ".join(text.split()))
    segments, position = [], 0
    for match in written_forms.WRITTEN_FORM.finditer(text):
        if words := remove_punctuation(text[position : match.start()]):
            segments.append(Segment(words))
        iter_readings = partial(written_forms.iter_readings, match)
        segments.append(Segment(next(iter_readings()), iter_readings))
        position = match.end()
    return [*segments, Segment(remove_punctuation(text[position:]))]
