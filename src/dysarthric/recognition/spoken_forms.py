"""The English word sequences that Whisper may have written as one numeral, such as "$5.50"."""

import re
from collections.abc import Iterable
from itertools import filterfalse

from dysarthric.text import Segment, split_segments
from dysarthric.text.quantities import CURRENCIES

# Scoring accepts these, but Whisper spells them out when it hears them. Each costs decoder steps.
_UNLIKELY_WORDS = re.compile(
    r"\b(?:bucks?|quid|oclock|per cent|ohs|zeros|noughts|os|after|till|o(?!')|nought(?! point))\b"
    r"|^(?:hundred|thousand|\w+illion|an percent)\b"
)
_LEADING_ZERO = re.compile(r"(?:double |triple )?(?:zero|oh) ")
_CURRENCY = re.compile(f"[{''.join(CURRENCIES)}]")


def list_spoken_forms(written: str) -> list[list[str]]:
    """Return the distinct readings of each segment of a word, that of ``normalize`` first."""
    forms = [_list_readings(segment) for segment in split_segments(written)]
    # Whisper also adds a currency symbol that only the context implies.
    if _CURRENCY.search(written):
        amounts = split_segments(_CURRENCY.sub("", written))
        if len(amounts) == len(forms):
            return [
                list(dict.fromkeys(readings + _list_readings(amount)))
                for readings, amount in zip(forms, amounts, strict=True)
            ]
    return forms


def _list_readings(segment: Segment) -> list[str]:
    readings: Iterable[str] = segment.iter_readings() if segment.iter_readings else ()
    readings = filterfalse(_UNLIKELY_WORDS.search, readings)
    if segment.text.startswith("zero ") and "point" not in segment.text:
        readings = filter(_LEADING_ZERO.match, readings)  # Whisper writes one only if it hears one.
    return list(dict.fromkeys([segment.text, *readings]))
