"""Finding the written forms in folded English text, and listing the readings of each."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import product

from dysarthric.text import datetimes, numbers, quantities
from dysarthric.text.datetimes import MONTHS
from dysarthric.text.quantities import AMBIGUOUS_UNITS, CURRENCIES, UNITS

_Match = re.Match[str]

SIGN = r"(?:\u2212|(?<![^\s(\[{=,;:\"'/<>~])[-\u2013])"
"""A minus sign, if a number follows: U+2212, or a hyphen or en dash that starts a token."""

# An empty default keeps a symbol that is usually punctuation from counting as a word.
_SYMBOLS = {
    "%": ("percent", "per cent"),
    "&": ("and",),
    "+": ("", "plus"),
    "=": ("", "equals"),
    "@": ("", "at"),
    "#": ("", "hash", "pound", "number", "hashtag"),
    "°": ("degrees", "degree"),
    "±": ("plus or minus", "plus minus"),
    "\u00d7": ("times", "by", "multiplied by", "x"),
    "÷": ("divided by", "over"),
    "^2": ("squared", "two", "to the power of two"),
    "^3": ("cubed", "three", "to the power of three"),
}
_OPERATORS = {
    "+": ("plus", "positive", "and"),
    "=": ("equals", "is", "is equal to", "equal"),
    "#": ("number", "hash", "pound", "hashtag"),
    "<": ("less than", "is less than", "under"),
    ">": ("greater than", "is greater than", "more than", "over"),
    "≤": ("less than or equal to", "at most"),
    "≥": ("greater than or equal to", "at least"),
    "~": ("", "about", "approximately", "to"),
}
_SEPARATORS = {
    "-": ("", "to", "through", "minus", "dash"),
    "\u2013": ("", "to", "through", "minus", "dash"),
    ":": ("", "to", "colon"),
    "/": ("", "slash", "over", "out of", "divided by"),
    "*": ("times", "multiplied by", "by", "star"),
    "x": ("x", "by", "times"),
}


def _join_alternatives(options: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(options, key=len, reverse=True)))


_CURRENCY = f"[{''.join(CURRENCIES)}]"
_INTEGER = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"(?:{_INTEGER}(?:\.\d+)*|(?<![\w.])\.\d+)"
_SCALE = "|".join(numbers.SCALE_WORDS)
_MONTH = _join_alternatives({*MONTHS, *(month[:3] for month in MONTHS), "sept"})
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_ORDINAL_SUFFIX = "(?:st|nd|rd|th)"
_END = r"(?![\w']|[.,:/]\d)"
_MERIDIEM = r"[ap](?:\. ?| )?m\b"
_UNIT = (
    rf"(?:(?:{_join_alternatives(unit for unit in UNITS if unit[0].isalpha())})s?"
    rf"|{_join_alternatives(AMBIGUOUS_UNITS)}|°\ ?[cf])(?![\w']|-[a-z]|\.[a-z]\b)|[%°]"
)
# In order of precedence. Each name has its function in _READERS.
_PATTERNS = {
    "sign": rf"{SIGN}(?={_CURRENCY}?\.?\d)|\u2212(?=\ \d)",
    "money": rf"(?P<symbol>{_CURRENCY})(?P<money_sign>[-\u2212])?\ ?(?P<amount>{_NUMBER})"
    rf"(?:(?:[ -]?(?P<scale>{_SCALE})|(?P<short_scale>bn|[kmb]))\b)?"
    r"(?:\ (?:dollar|pound|euro)s\b)?",
    "trailing_money": rf"(?P<trailing_amount>{_NUMBER})\ ?(?P<trailing_symbol>{_CURRENCY})"
    r"(?!\ ?\d)",
    "numeric_date": r"(?P<date_fields>\d{4}([-/.])\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|\d\d?/\d\d?/\d\d){_END}",
    "time": rf"(?P<hour>2[0-4]|[01]?\d)(?:(?::|\.(?=\d\d\ ?{_MERIDIEM}))(?P<minute>[0-5]\d)"
    rf"(?::(?P<second>[0-5]\d))?(?!\d|[.:]\d)|(?=\ ?{_MERIDIEM}))"
    rf"(?:\ ?(?P<meridiem>{_MERIDIEM})|(?<=:00)\ o'?\ ?clock\b)?",
    "month_day": rf"\b(?P<month>{_MONTH})\.?[ -](?P<day>{_DAY})(?P<day_suffix>{_ORDINAL_SUFFIX})?"
    rf"{_END}(?!\ ?(?:[%°]|{_MERIDIEM}))",
    "day_month": rf"(?P<leading_day>{_DAY})(?P<leading_suffix>{_ORDINAL_SUFFIX})?(?:\ of)?[ -]"
    rf"(?P<trailing_month>{_MONTH})(?![\w'])(?!\.?\ {_DAY}{_ORDINAL_SUFFIX}?\b)",
    "month_year": rf"\b(?P<month_name>{_MONTH})(?=\.?\ \d{{4}}\b)",
    "height": r"(?P<feet>\d)'\ ?(?P<inches>1[01]|\d)(?:\"|''|\u201d|(?!\w))",
    "fraction": r"(?<!\d/)(?:(?P<mixed>\d{1,3})(?:\ +|-))?(?P<numerator>\d{1,3})[/\u2044]"
    rf"(?P<denominator>[1-9]\d{{0,3}})(?!\d|[./]\d)(?:{_ORDINAL_SUFFIX}s?\b)?",
    "ordinal": rf"(?P<rank>{_INTEGER}){_ORDINAL_SUFFIX}\b",
    "decade": rf"(?P<first_year>{_INTEGER})(?<=0)'?s\b",
    "numero": r"\bno\.(?=\ ?\d)",
    "number": _NUMBER,
    "unit": rf"(?:(?<=\d)|(?<=illion)|(?<=thousand))[ -]?\ ?(?P<per>/)?(?P<abbreviation>{_UNIT})"
    r"(?:\^(?P<power>[23])(?!\d))?",
    "separator": rf"(?:(?<=[\d%])|(?<=[ap]m))(?P<gap>\ ?)(?P<mark>[-\u2013:/*x])(?P=gap)"
    rf"(?={_CURRENCY}?\d)",
    "operator": rf"[+=#<>≤≥~](?=\ ?[-\u2212]?{_CURRENCY}?\.?\d)|(?<=\d)\+",
    "other_symbol": rf"(?:{_join_alternatives(_SYMBOLS)})(?<!\^\d(?=\d))",
}
WRITTEN_FORM = re.compile("|".join(f"(?P<{name}>{each})" for name, each in _PATTERNS.items()))

TRIGGER = re.compile(r"[\d%&+=@#°±\u00d7÷]")
"""Text without a match has no written form, so the slower ``WRITTEN_FORM`` need not run."""


def expand_ranges(text: str) -> str:
    """Repeat the currency symbol in a range, so that "$2-3 million" holds two amounts."""
    return _RANGE_START.sub(r"\g<0>\1", text)


def iter_readings(match: _Match) -> Iterator[str]:
    """Yield the readings of a match of ``WRITTEN_FORM``, the default first. Some may repeat."""
    return (" ".join(reading.split()) for reading in _READERS[str(match.lastgroup)](match))


def _read_money(match: _Match) -> Iterator[str]:
    scale = match["scale"] or match["short_scale"] or ""
    for reading in quantities.iter_money(match["symbol"], match["amount"], scale):
        yield from (
            f"{s} {reading}" for s in (("minus", "negative") if match["money_sign"] else [""])
        )
    if not match["money_sign"] and _RANGE_END.match(match.string, match.end()):
        # "$5 to $10" is also "five to ten dollars".
        scale = quantities.SCALE_ABBREVIATIONS.get(scale, scale)
        amounts = numbers.iter_decimals(match["amount"], is_quantity=True)
        yield from (f"{amount} {scale}" for amount in amounts)


def _read_fields(fields: Iterable[str], separators: Iterable[str]) -> Iterator[str]:
    """Read numbers one after another, as written."""
    options = [list(dict.fromkeys(numbers.iter_integers(field))) for field in fields]
    for separator in separators:
        yield from map(f" {separator} ".join, product(*options))


def _read_numeric_date(match: _Match) -> Iterator[str]:
    first, second, third = fields = re.split("[-/.]", match["date_fields"])
    if len(first) == 4:
        yield from datetimes.iter_dates(int(second), int(third), first, day_first=False)
    else:
        yield from datetimes.iter_dates(int(first), int(second), third, day_first=False)
        yield from datetimes.iter_dates(int(second), int(first), third, day_first=True)
    yield from _read_fields(fields, ("", "slash" if "/" in match[0] else "dash"))


def _read_time(match: _Match) -> Iterator[str]:
    fields = [field for field in match.group("hour", "minute", "second") if field]
    hour, minute, second = (int(field) for field in [*fields, "0", "0"][:3])
    meridiem = (match["meridiem"] or "")[:1]
    suffixes = [f"{meridiem}m", f"{meridiem} m"] if meridiem else [""]
    if not second:
        yield from datetimes.iter_times(hour, minute, meridiem)
        if not meridiem and hour != 12 and (hour > 12 or fields[0].startswith("0")):
            yield from datetimes.iter_times(hour % 12 or 12, minute, "p" if 12 < hour < 24 else "a")
    if len(fields) > 1:
        # A ratio or a score has the same form, but "five to ten" is another time than 5:10.
        is_other_time = hour in (5, 10, 20) and minute <= 12
        may_be_ratio = len(fields) == 2 and minute >= 10 and not (meridiem or is_other_time)
        plain = _read_fields(fields, ("", "to") if may_be_ratio else [""])
        durations = datetimes.iter_durations(list(map(int, fields)))
        yield from map(" ".join, product([*plain, *durations], suffixes))


def _read_named_date(month: str, day: str, suffix: str | None, *, day_first: bool) -> Iterator[str]:
    cardinal = numbers.spell_cardinal(int(day))
    words = [month, numbers.to_ordinal(cardinal) if suffix else cardinal]
    literal = " ".join(reversed(words) if day_first else words)
    if month in ("may", "march", "mar") and not suffix:  # These are also verbs.
        yield literal
    yield from datetimes.iter_dates(_find_month(month) + 1, int(day), day_first=day_first)
    yield literal


def _find_month(name: str) -> int:
    return next(index for index, month in enumerate(MONTHS) if month.startswith(name))


def _read_height(match: _Match) -> Iterator[str]:
    feet, inches = (numbers.spell_cardinal(int(n)) for n in match.group("feet", "inches"))
    for unit, ending in product(("foot", "feet"), ("", "inches", "inch")):
        yield f"{feet} {unit} {inches} {ending}"
    yield f"{feet} {inches}"


def _read_fraction(match: _Match) -> Iterator[str]:
    mixed, *fields = (match[name] or "" for name in ("mixed", "numerator", "denominator"))
    numerator, denominator = map(int, fields)
    if 0 < numerator < denominator <= 10 or ("\u2044" in match[0] and denominator > 1):
        yield from numbers.iter_fractions(mixed, numerator, denominator)
    alternatives = list(_read_fields(fields, _SEPARATORS["/"]))
    if denominator > 1:
        alternatives += numbers.iter_fractions("", numerator, denominator)
    alternatives += datetimes.iter_dates(numerator, denominator, day_first=False)
    alternatives += datetimes.iter_dates(denominator, numerator, day_first=True)
    yield from map(" ".join, product(numbers.iter_integers(mixed) if mixed else [""], alternatives))
    if denominator > 1:
        yield from numbers.iter_fractions(mixed, numerator, denominator)


def _read_decade(match: _Match) -> Iterator[str]:
    readings = list(numbers.iter_integers(match["first_year"]))
    yield from map(numbers.to_plural, readings)
    yield from (f"{reading} seconds" for reading in readings)


def _read_number(match: _Match) -> Iterator[str]:
    is_quantity = bool(_QUANTITY_SUFFIX.match(match.string, match.end()))
    yield from numbers.iter_decimals(match[0], is_quantity=is_quantity)
    if is_quantity and match[0] == "1":
        yield from ("a", "an")
    if not is_quantity and (fields := re.fullmatch(r"(\d\d?)\.(?!00)(\d\d)", match[0])):
        yield from _read_fields(fields.groups(), [""])  # A time or a price, as in "nine fifteen".
        hour, minute = map(int, fields.groups())
        if 0 < hour < 24 and minute < 60:
            yield from datetimes.iter_times(hour, minute, "")


def _read_unit(match: _Match) -> Iterator[str]:
    is_one = bool(_TRAILING_ONE.search(match.string[max(0, match.start() - 2) : match.start()]))
    is_singular = is_one or bool(match["per"]) or match[0].startswith("-")
    unit = match["abbreviation"].replace(" ", "")
    readings = quantities.iter_units(unit, match["power"] or "", is_singular=is_singular)
    return map(" ".join, product(("per", "a", "an") if match["per"] else [""], readings))


_QUANTITY_SUFFIX = re.compile(
    rf"[ -]?(?:[%°]|(?:{_SCALE}|{_join_alternatives(filter(str.isalpha, UNITS))})s?\b)"
)
_RANGE_START = re.compile(rf"({_CURRENCY})[\d.,]+[-\u2013](?=\d)")
_RANGE_END = re.compile(rf"(?:\ ?[-\u2013]\ ?|\ (?:to|or|and)\ ){_CURRENCY}\d")
_TRAILING_ONE = re.compile(r"(?<![\d.,])1$")
_READERS: dict[str, Callable[[_Match], Iterable[str]]] = {
    "sign": lambda match: ("minus", "negative"),
    "money": _read_money,
    "trailing_money": lambda match: quantities.iter_money(
        match["trailing_symbol"], match["trailing_amount"], ""
    ),
    "numeric_date": _read_numeric_date,
    "time": _read_time,
    "month_day": lambda match: _read_named_date(
        match["month"], match["day"], match["day_suffix"], day_first=False
    ),
    "day_month": lambda match: _read_named_date(
        match["trailing_month"], match["leading_day"], match["leading_suffix"], day_first=True
    ),
    "month_year": lambda match: (MONTHS[_find_month(match[0])], match[0]),
    "height": _read_height,
    "fraction": _read_fraction,
    "ordinal": lambda match: map(
        numbers.to_ordinal, numbers.iter_integers(match["rank"], is_quantity=True)
    ),
    "decade": _read_decade,
    "numero": lambda match: ("no", "number"),
    "number": _read_number,
    "unit": _read_unit,
    "separator": lambda match: _SEPARATORS[match["mark"]],
    "operator": lambda match: _OPERATORS[match[0]],
    "other_symbol": lambda match: _SYMBOLS[match[0]],
}
