"""English readings of numbers. Each ``iter_`` function yields the default reading first."""

import re
from collections.abc import Iterator
from itertools import groupby

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"),
    *("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen"),
)
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
SCALE_WORDS = tuple(_SCALES.values())
"""Words that are written after an amount of money and spoken before its currency."""

_MAX_CARDINAL_DIGITS = 15
_MIN_PHONE_DIGITS = 7
_IRREGULAR_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ZERO_NAMES = ("zero", "oh", "o", "nought")
_REPEAT_NAMES = {2: "double", 3: "triple"}
_DECIMAL_FRACTIONS = {"5": (1, 2), "25": (1, 4), "75": (3, 4)}
_AND_POSITION = re.compile(r"(?<=hundred) (?!thousand|\w+illion)")
_FINAL_AND_POSITION = re.compile(r"(?:(?<=hundred)|(?<=thousand)|(?<=illion)) (?=\w+( \w+)?$)")


def spell_cardinal(number: int) -> str:
    """Spell a non-negative integer without "and"."""
    if number < len(_SMALL):
        return _SMALL[number]
    if number < 100:
        head, remainder = _TENS[number // 10], number % 10
    else:
        scale = next(scale for scale in _SCALES if scale <= number)
        head, remainder = f"{spell_cardinal(number // scale)} {_SCALES[scale]}", number % scale
    return f"{head} {spell_cardinal(remainder)}" if remainder else head


def spell_digits(digits: str, zero: str = "zero") -> str:
    """Spell each digit separately."""
    return " ".join(_SMALL[int(digit)] if int(digit) else zero for digit in digits)


def spell_integer(digits: str, *, allow_year: bool) -> str:
    """Return the default reading: a cardinal, a recent year, or else digit by digit."""
    if not _is_cardinal(digits):
        return spell_digits(digits)
    number = int(digits)
    if allow_year and (1900 <= number < 2000 or 2010 <= number < 2100):
        return _spell_pairs(digits, "oh")
    return spell_cardinal(number)


def to_ordinal(words: str) -> str:
    """Turn the last word of a spelled number into its ordinal."""
    head, space, last = words.rpartition(" ")
    return head + space + _IRREGULAR_ORDINALS.get(last, re.sub("y$", "ie", last) + "th")


def to_plural(words: str) -> str:
    """Turn the last word of a spelled multiple of ten into its plural."""
    return re.sub("y$", "ie", words) + "s"


def iter_cardinals(number: int) -> Iterator[str]:
    """Yield the readings of a quantity: with or without "and", "a hundred", "twelve hundred"."""
    bases = [spell_cardinal(number)]
    if 1100 <= number < 10_000 and number // 100 % 10:
        remainder = f" {spell_cardinal(number % 100)}" if number % 100 else ""
        bases.append(f"{spell_cardinal(number // 100)} hundred{remainder}")
    for base in bases:
        final = _FINAL_AND_POSITION.sub(" and ", base, 1) if 0 < number % 1000 < 100 else base
        last_hundred = " hundred and ".join(base.rsplit(" hundred ", 1)) if number % 100 else base
        variants = [base, _AND_POSITION.sub(" and ", final), final]
        for words in dict.fromkeys(variants + [last_hundred] * (number % 1000 > 100)):
            yield words
            if number >= 100 and words.startswith("one "):
                yield "a" + words.removeprefix("one")
                yield words.removeprefix("one ")
    scale = next((scale for scale in _SCALES if 10**6 <= scale <= number), 0)
    if scale and number % scale and number % (scale // 100) == 0:  # "two point five million"
        decimal = f"{number // scale}.{number % scale * 100 // scale:02}".rstrip("0")
        yield from (f"{words} {_SCALES[scale]}" for words in iter_decimals(decimal))
    if 2 * number in _SCALES and number > 1000:
        yield f"half a {_SCALES[2 * number]}"


def iter_integers(written: str, *, is_quantity: bool = False) -> Iterator[str]:
    """Yield the readings of digits, which may have thousands separators.

    Unless ``is_quantity``, a number without separators may be a year, a code or a phone number.
    """
    digits = written.replace(",", "")
    is_bare = digits == written
    is_code = is_bare and not is_quantity
    if is_code and len(digits) >= _MIN_PHONE_DIGITS and not digits.endswith("000"):
        yield spell_digits(digits)
    else:
        yield spell_integer(digits, allow_year=is_code)
    if len(digits) > 2 * _MAX_CARDINAL_DIGITS:
        return
    if len(digits) <= _MAX_CARDINAL_DIGITS:
        yield from iter_cardinals(int(digits))
    if not is_bare:
        return
    for zero in _ZERO_NAMES:
        if len(digits) == 3 or (len(digits) > 3 and len(digits) % 2 == 0):
            yield _spell_pairs(digits, zero)
        if not is_quantity:
            yield spell_digits(digits, zero)
            yield _spell_repeats(digits, zero)
    if len(digits) == 5 and not is_quantity:
        yield f"{spell_digits(digits[0])} {_spell_pairs(digits[1:], 'oh')}"


def iter_decimals(written: str, *, is_quantity: bool = False) -> Iterator[str]:
    """Yield the readings of an unsigned number, such as ``12``, ``.5`` or ``1.2.3``."""
    integer, *groups = written.split(".")
    if not groups:
        yield from iter_integers(integer, is_quantity=is_quantity)
        return
    is_zero = not integer.strip("0")
    heads = list(iter_integers(integer, is_quantity=True)) if integer else [""]
    heads += [*_ZERO_NAMES, ""] if is_zero else []
    tails = [[spell_digits(group, zero) for group in groups] for zero in _ZERO_NAMES]
    tails.append([spell_integer(group, allow_year=False) for group in groups])
    significant = groups[0].rstrip("0") if len(groups) == 1 else None
    if significant:
        tails.append([spell_digits(significant)])
    for separator in (" point ", " dot "):
        for head in heads:
            yield from (separator.join([head, *tail]).strip() for tail in tails)
    if significant == "":
        yield from filter(None, heads)
    elif significant in _DECIMAL_FRACTIONS:
        yield from iter_fractions("" if is_zero else integer, *_DECIMAL_FRACTIONS[significant])


def iter_fractions(integer: str, numerator: int, denominator: int) -> Iterator[str]:
    """Yield the readings of a fraction, after an ``integer`` part unless that is empty."""
    ordinal = to_ordinal(spell_cardinal(denominator))
    names = {2: ["half"], 4: ["quarter", ordinal]}.get(denominator, [ordinal])
    names += [ordinal.removeprefix("one ")]
    counts = [spell_cardinal(numerator)]
    if numerator == 1:
        article = "an" if ordinal.startswith("e") else "a"
        counts = [article, "one"] if integer else ["one", article, ""]
    else:
        names = ["halves" if name == "half" else f"{name}s" for name in names]
    heads = (
        [f"{each} and" for each in iter_integers(integer, is_quantity=True)] if integer else [""]
    )
    for head in heads:
        for name in names:
            if name not in ("second", "seconds"):
                counted = (count for count in counts if count or name in ("half", "quarter"))
                yield from (f"{head} {count} {name}".strip() for count in counted)
    if (integer, numerator, denominator) == ("", 1, 2):
        yield from ("half a", "half an")


def _is_cardinal(digits: str) -> bool:
    return bool(digits) and not digits.startswith("0") and len(digits) <= _MAX_CARDINAL_DIGITS


def _spell_pairs(digits: str, zero: str) -> str:
    """Spell two digits at a time, as in "nineteen oh five" and "nine eleven"."""
    first_length = 2 - len(digits) % 2
    starts = range(first_length, len(digits), 2)
    pairs = [digits[:first_length], *(digits[start : start + 2] for start in starts)]
    words = [spell_cardinal(int(p)) if int(p[0]) else spell_digits(p, zero) for p in pairs]
    if int(pairs[-1]) == 0:
        words[-1] = "hundred"
    return " ".join(words)


def _spell_repeats(digits: str, zero: str) -> str:
    """Spell each digit, with "double" and "triple" for runs."""
    runs = ("".join(run) for _, run in groupby(digits))
    return " ".join(
        f"{_REPEAT_NAMES[len(run)]} {spell_digits(run[0], zero)}"
        if len(run) in _REPEAT_NAMES
        else spell_digits(run, zero)
        for run in runs
    )
