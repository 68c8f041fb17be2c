"""Rendering a spreadsheet cell's value with its number format."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from dysarthric.text.datetimes import MONTHS

# Group 1 is a currency symbol, 2 a quoted literal and 3 an escaped character.
_DECORATION = re.compile(
    r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|\\(.)|[_*].|\[(?![hms]+\])[a-z]+\d*\]', re.I
)
_NUMBER_FORMAT = re.compile(r"([^#0?.,]*)([#,]*0[0,]*(?<!,)|#(?:,?#)*)(?:\.(0*)(#*))?([^#0?.,/@]*)")
_TIME_FORMAT = re.compile(r"(hh?|\[hh?\]):mm(:ss)?( am/pm)?", re.IGNORECASE)
_MAX_EXACT = 10**15
_CONTEXT = Context(prec=100, rounding=ROUND_HALF_UP)
# Literals move to the private use area while a format is parsed, so that none is read as syntax.
_ESCAPE_OFFSET = 0xF0000
_UNESCAPE = {_ESCAPE_OFFSET + code: code for code in range(128)}


def format_cell(value: object, number_format: str) -> str | None:
    """Return a number, a time or a date as a spreadsheet displays it.

    Returns:
        ``None`` if the typed text cannot be recovered: for a date without a four-digit year or
        in the locale's order, a number of over 15 digits, or a format with fractions, exponents
        or conditions.
    """
    sections = _DECORATION.sub(_escape_literal, number_format).split(";")
    if isinstance(value, datetime.time | datetime.timedelta):
        return _format_time(value, sections[0].translate(_UNESCAPE))
    if isinstance(value, datetime.date):
        return _format_date(value, sections[0].translate(_UNESCAPE).lower())
    if not isinstance(value, int | float) or not abs(value) < _MAX_EXACT:
        return None
    index = 1 if value < 0 else 2 if value == 0 else 0
    section, sign = (
        (sections[index], "") if index < len(sections) else (sections[0], "-" * (value < 0))
    )
    number = Decimal(f"{abs(value):.15g}")
    if section.lower() in ("general", "@", ""):
        return f"{value:.15g}" if number < 1e-9 else f"{'-' * (value < 0)}{number:f}"
    if not (match := _NUMBER_FORMAT.fullmatch(section)) or re.search(r"[a-z\[]", section, re.I):
        return None
    prefix, integer_format, required, optional, suffix = match.groups(default="")
    if "%" in section:
        number *= 100
    rounded = number.quantize(Decimal(10) ** -min(len(required + optional), 30), context=_CONTEXT)
    integer, _, decimals = f"{rounded:f}".partition(".")
    integer = (
        f"{int(integer):,}" if "," in integer_format else integer.zfill(integer_format.count("0"))
    )
    decimals = decimals.rstrip("0").ljust(len(required), "0")
    if value < 0 and not sign and "-" not in (prefix + suffix).translate(_UNESCAPE):
        sign = "-"  # Parentheses or a color stand for the sign, and neither would be scored.
    text = f"{sign}{prefix}{integer}{'.' * bool(decimals)}{decimals}{suffix}"
    return text.translate(_UNESCAPE).strip()


def _escape_literal(match: re.Match[str]) -> str:
    literal = "".join(match.groups(default=""))
    return "".join(chr(_ESCAPE_OFFSET + ord(c)) if c.isascii() else c for c in literal)


def _format_date(value: datetime.date, section: str) -> str | None:
    if "yyyy" not in section or not re.fullmatch(
        r"(?:yyyy|m{1,4}(?!m)|dd?(?!d)|[-/., ])+", section
    ):
        return None
    month = MONTHS[value.month - 1].capitalize()
    fields = {"yyyy": str(value.year), "mmmm": month, "mmm": month[:3]}
    for code, number in (("m", value.month), ("d", value.day)):
        fields |= {code: str(number), 2 * code: f"{number:02}"}
    return re.sub("yyyy|m+|d+", lambda match: fields[match[0]], section)


def _format_time(value: datetime.time | datetime.timedelta, section: str) -> str | None:
    if isinstance(value, datetime.time):
        value = datetime.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, second = divmod(round(value.total_seconds()), 60)
    hour, minute = divmod(minutes, 60)
    if section.lower() == "mm:ss":
        return f"{minute:02}:{second:02}"
    if not (match := _TIME_FORMAT.fullmatch(section)):
        return None
    meridiem = (" AM" if hour % 24 < 12 else " PM") if match[3] else ""
    hour = (hour % 12 or 12) if meridiem else hour
    seconds = f":{second:02}" if match[2] else ""
    return f"{hour:0{len(match[1].strip('[]'))}}:{minute:02}{seconds}{meridiem}"
