"""English readings of money and measurements. The default reading comes first."""

from collections.abc import Iterator
from itertools import product

from dysarthric.text import numbers

# Each name is "singular/plural", or a singular whose plural adds "s".
CURRENCIES = {
    "$": ("dollar,buck", "cent"),
    "£": ("pound,quid/quid", "penny/pence,p/p"),
    "€": ("euro", "cent"),
    "¥": ("yen/yen,yuan/yuan", ""),
    "₹": ("rupee", "paisa/paise"),
    "₩": ("won/won", ""),
    "₽": ("ruble,rouble", ""),
    "¢": ("cent", ""),
}
"""For each symbol, the names of the major and the minor unit."""

SCALE_ABBREVIATIONS = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}

UNITS = {
    "%": "percent/percent,per cent/per cent",
    "°": "degree",
    "°c": "degree celsius/degrees celsius,degree centigrade/degrees centigrade,"
    "degree c/degrees c,degree,celsius/celsius",
    "°f": "degree fahrenheit/degrees fahrenheit,degree f/degrees f,degree,fahrenheit/fahrenheit",
    "km": "kilometer,k/k",
    "cm": "centimeter",
    "mm": "millimeter,mil",
    "ft": "foot/feet",
    "yd": "yard",
    "mi": "mile",
    "kg": "kilogram,kilo",
    "mg": "milligram",
    "mcg": "microgram",
    "μg": "microgram",
    "lb": "pound",
    "oz": "ounce",
    "ml": "milliliter,mil",
    "tsp": "teaspoon",
    "tbsp": "tablespoon",
    "mph": "mile per hour/miles per hour,mile an hour/miles an hour",
    **dict.fromkeys(
        ("km/h", "kph", "kmh"),
        "kilometer per hour/kilometers per hour,kilometer an hour/kilometers an hour",
    ),
    "m/s": "meter per second/meters per second",
    "bpm": "beat per minute/beats per minute",
    "rpm": "revolution per minute/revolutions per minute",
    "mbps": "megabit per second/megabits per second",
    "ms": "millisecond",
    "sec": "second",
    "min": "minute",
    "hr": "hour",
    "wk": "week",
    "mo": "month",
    "yr": "year",
    "hz": "hertz/hertz",
    "khz": "kilohertz/kilohertz",
    "mhz": "megahertz/megahertz",
    "ghz": "gigahertz/gigahertz",
    "db": "decibel",
    "kb": "kilobyte",
    "mb": "megabyte,meg",
    "gb": "gigabyte,gig",
    "tb": "terabyte",
    "kw": "kilowatt",
    "kwh": "kilowatt hour",
    "kcal": "kilocalorie,calorie",
    "usd": "dollar,us dollar",
    "gbp": "pound",
    "eur": "euro",
}
"""Abbreviations that are expanded by default after a number."""

AMBIGUOUS_UNITS = {
    "m": "meter,minute,mile,million/million",
    "g": "gram",
    "l": "liter",
    "h": "hour",
    "s": "second",
    "in": "inch/inches",
    "k": "thousand/thousand,kilometer",
    "bn": "billion/billion",
    "p": "penny/pence",
    "v": "volt",
    "w": "watt",
    "c": "degree celsius/degrees celsius,celsius/celsius,cent",
    "f": "degree fahrenheit/degrees fahrenheit,fahrenheit/fahrenheit",
    "x": "time,by/by",
}
"""Abbreviations that are also letters or words, and so stay as written by default."""

_POWERS = {"2": "square", "3": "cubic"}


def iter_money(symbol: str, amount: str, scale: str) -> Iterator[str]:
    """Yield the readings of an amount, with a ``scale`` such as "million" unless that is empty."""
    major, minor = CURRENCIES[symbol]
    integer, _, decimals = amount.partition(".")
    cents = decimals.rstrip("0").ljust(2, "0")
    if minor and decimals and len(cents) == 2 and not scale and "." not in decimals:
        yield from _iter_prices(integer or "0", cents, major, minor)
    scale = SCALE_ABBREVIATIONS.get(scale, scale)
    is_one = amount == "1"
    amounts = [*numbers.iter_decimals(amount, is_quantity=True), *["a"] * is_one]
    for name in _list_names(major, is_singular=is_one and not scale):
        yield from (f"{words} {scale} {name}" for words in amounts)


def iter_units(unit: str, power: str, *, is_singular: bool) -> Iterator[str]:
    """Yield the readings of an abbreviation, with an exponent ``power`` unless that is empty."""
    key = unit if unit in UNITS or unit in AMBIGUOUS_UNITS else unit.removesuffix("s")
    if key in AMBIGUOUS_UNITS and not power:
        yield unit
    for name in _list_names(UNITS.get(key) or AMBIGUOUS_UNITS[key], is_singular=is_singular):
        for spelling in (name, name.replace("meter", "metre").replace("liter", "litre")):
            yield f"{_POWERS[power]} {spelling}" if power else spelling
            if power:
                yield f"{spelling} {'squared' if power == '2' else 'cubed'}"
    if unit.isalpha() and not power:
        yield from (unit, " ".join(unit))


def _iter_prices(integer: str, cents: str, major: str, minor: str) -> Iterator[str]:
    amounts = [*numbers.iter_integers(integer, is_quantity=True), *["a"] * (integer == "1")]
    major_names = _list_names(major, is_singular=integer == "1")
    majors = [f"{amount} {name}" for name, amount in product(major_names, amounts)]
    if int(cents) == 0:
        yield from majors
        return
    count = numbers.spell_cardinal(int(cents))
    minors = [f"{count} {name}" for name in _list_names(minor, is_singular=int(cents) == 1)]
    if not integer.strip("0"):
        yield from minors
    for head, tail in product(majors, [*minors, count]):
        yield from (f"{head} {tail}", f"{head} and {tail}")
    pair = count if int(cents) >= 10 else numbers.spell_digits(cents, "oh")
    yield from (f"{head} {pair}" for head in (*amounts, *majors) if head != "a")


def _list_names(names: str, *, is_singular: bool) -> list[str]:
    """List both grammatical numbers, the agreeing one first: "a five dollar bill" is singular."""
    forms = []
    for name in names.split(","):
        singular, _, plural = name.partition("/")
        pair = [singular, plural or f"{singular}s"]
        forms += pair if is_singular else pair[::-1]
    return forms
