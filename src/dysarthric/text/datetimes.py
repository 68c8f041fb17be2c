"""English readings of times and dates. The default reading comes first."""

from collections.abc import Iterator
from itertools import product

from dysarthric.text import numbers
from dysarthric.text.numbers import spell_cardinal

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MINUTE_NAMES = {15: ["quarter", "a quarter"], 30: ["half"]}
_NOON_NAMES = {0: ["midnight"], 12: ["noon", "midday", "twelve noon"]}


def iter_times(hour: int, minute: int, meridiem: str) -> Iterator[str]:
    """Yield the readings of a clock time. ``meridiem`` is ``"a"``, ``"p"`` or empty."""
    suffixes = [f"{meridiem}m", f"{meridiem} m"] if meridiem else [""]
    hours = list(dict.fromkeys(map(spell_cardinal, (hour, hour % 12 or 12))))
    hours += [f"{zero} {hours[0]}" for zero in ("oh", "zero") if hour < 10 and not meridiem]
    if minute == 0:
        minutes = ["o'clock", "", "o clock", "oclock"]
        minutes = ["", *minutes] if meridiem else [*minutes, "hundred", "hundred hours"]
    elif minute < 10:
        minutes = [f"{zero} {spell_cardinal(minute)}" for zero in ("oh", "o", "zero")]
    else:
        minutes = [spell_cardinal(minute)]
    yield from map(" ".join, product(hours, minutes, suffixes))
    if minute == 0:
        if not meridiem or hour == 12:
            yield from _NOON_NAMES.get(0 if meridiem == "a" else hour % 24, ())
        return
    is_past = minute <= 30
    offset = minute if is_past else 60 - minute
    offsets = [spell_cardinal(offset), f"{spell_cardinal(offset)} minutes"]
    offsets += _MINUTE_NAMES.get(offset, [])
    prepositions = ("past", "after") if is_past else ("to", "till")
    nearest_hour = spell_cardinal((hour + (not is_past)) % 12 or 12)
    yield from map(" ".join, product(offsets, prepositions, [nearest_hour], suffixes))


def iter_durations(counts: list[int]) -> Iterator[str]:
    """Yield the readings of ``h:mm:ss``, or of ``h:mm`` and ``m:ss``, with their units."""
    units = ("hour", "minute", "second")
    for names in dict.fromkeys((units[: len(counts)], units[-len(counts) :])):
        parts = [
            (count, f"{spell_cardinal(count)} {name}{'' if count == 1 else 's'}")
            for count, name in zip(counts, names, strict=True)
        ]
        for words in ([part for _, part in parts], [part for count, part in parts if count]):
            if words:
                yield " ".join(words)
                yield " and ".join(filter(None, (" ".join(words[:-1]), words[-1])))


def iter_dates(month: int, day: int, year: str = "", *, day_first: bool) -> Iterator[str]:
    """Yield the readings of a date; none if ``month`` or ``day`` is out of range."""
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return
    name, cardinal = MONTHS[month - 1], spell_cardinal(day)
    ordinal = numbers.to_ordinal(cardinal)
    month_orders = [f"{name} {ordinal}", f"{name} the {ordinal}", f"{name} {cardinal}"]
    day_orders = [f"{ordinal} of {name}", f"the {ordinal} of {name}"]
    day_orders += [f"{ordinal} {name}", f"{cardinal} {name}"]
    orders = day_orders + month_orders if day_first else month_orders + day_orders
    years = list(dict.fromkeys(numbers.iter_integers(year))) if year else [""]
    if len(year) == 2:
        years += [
            each for century in ("19", "20") for each in numbers.iter_integers(century + year)
        ]
    yield from map(" ".join, product(orders, years))
