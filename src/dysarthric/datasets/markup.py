"""Telling the words of a transcript from its annotations."""

import re
from itertools import pairwise

from dysarthric.text import remove_markup
from dysarthric.text.quantities import UNITS

TIME_ALIGNED = "text file with times; keep only the words"

_CLOCK = r"(?:\d+:)?\d+:\d\d(?:[.,:]\d+)?"
_SIGNATURE = re.compile(
    rf"""\A(?: File\ type\ *=\ *"ooText | "ooTextFile | WEBVTT | \#!MLF!\# | \[Script\ Info\] )
    | \A[\[{{].*?"(?:start|begin)\w*"\s*:\s*"?\d  # JSON segments or words.
    | {_CLOCK}[ \t]*--+>[ \t]*{_CLOCK}  # SubRip, WebVTT and Whisper's console output.
    | ^\d+:\d\d:\d\d\.\d+,{_CLOCK}  # SubViewer.
    | ^\[\d+:\d\d[.:]\d+(?:\.\d+)?\]  # LRC lyrics, and transcripts with timestamps.
    | ^\{{\d+\}}\{{\d+\}}  # MicroDVD.
    | ^\#[ \t\r]*\n\s*\d+\.?\d*[ \t]+-?\d+\s  # xlabel and Festival.
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_TIMESTAMP_LINE = re.compile(rf"[\[(]?{_CLOCK}[\])]?(?:\s|$)")
_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d+)?(?:e[+-]?\d{1,2})?")
_SILENCE_LABELS = frozenset(("sil", "pau", "h#"))
_MAX_LINES, _MAX_FIELDS = 50, 6
_MIN_TICKS = 1000  # Times in samples or HTK's units soon exceed numbers that are read aloud.


def strip_non_speech_tags(text: str) -> str:
    """Remove tokens such as ``<UNK>``, ``[noise]``, ``{breath}``, ``++UM++`` and ``!SIL``."""
    if remove_markup(text) == text:
        return text
    return " ".join(token for token in text.split() if not _is_tag(token))


def is_time_aligned(text: str) -> bool:
    """Whether ``text`` holds timed labels or subtitles, whose times are not spoken words."""
    lines = [line for line in map(str.strip, text.splitlines()) if line][:_MAX_LINES]
    if not lines:
        return False
    if _SIGNATURE.search("\n".join(lines)):
        return True
    if len(lines) > 1:
        if {lines[0], lines[-1]} <= _SILENCE_LABELS:  # HTK's phone labels may omit their times.
            return True
        timestamp_count = sum(bool(_TIMESTAMP_LINE.match(line)) for line in lines)
        if timestamp_count >= max(2, len(lines) / 3):
            return True
    return _has_time_columns(lines)


def _is_tag(token: str) -> bool:
    remainder = remove_markup(token)
    # The Speech Accessibility Project's "{w:2}" and "{g:" stay, since its scoring reads them.
    return remainder != token and not remainder.strip(" .,!?;") and ":" not in token


def _has_time_columns(lines: list[str]) -> bool:
    """Whether most lines have times in the same column, as in .lab, .phn, .wrd, CTM and STM."""
    rows = [_split_fields(line) for line in lines]
    if not any(character.isalpha() or character == "#" for character in "".join(lines)):
        return False  # Digit strings are read aloud.
    for column in range(_MAX_FIELDS - 1):
        timed_rows = [
            row[column : column + 2]
            for row in rows
            if len(row) > column + 1 and _NUMBER.fullmatch(row[column])
        ]
        if 2 * len(timed_rows) < len(rows):
            continue
        intervals = [row for row in timed_rows if _NUMBER.fullmatch(row[1])]
        if len(rows) == 1:
            if intervals and _is_single_interval(rows[0], column):
                return True
        elif 2 * len(intervals) >= len(rows) and _are_intervals(intervals):
            return True
        elif column == 0 and len(timed_rows) > 1:  # One time for each label.
            times = [row[0] for row in timed_rows]
            has_decimals = sum(map(_has_decimals, times)) >= max(2, len(times) - 1)
            is_quantity = all(label.lower() in UNITS for _, label in timed_rows)  # "2.5 mg"
            if _is_sorted(times) and has_decimals and not is_quantity:
                return True
    return False


def _split_fields(line: str) -> list[str]:
    has_commas = re.match(r'(?:[^\s,]*,){2}(?!\d{3}\b)|(?:[\d.]+,){2}["\w]', line)
    return re.split(r"[,;|\t]" if has_commas else r"[\s;|]+", line, maxsplit=_MAX_FIELDS)


def _is_single_interval(fields: list[str], column: int) -> bool:
    start, end = fields[column : column + 2]
    if _has_decimals(end) and (_has_decimals(start) or start == "0"):
        # Further right, two decimals may be prose, unless they are as precise as times.
        is_precise = min(len(start), len(end)) >= len("0.00")
        return column == 0 or is_precise or len(fields) == 3
    is_ordered = _parse_number(start) < _parse_number(end)
    is_year_range = len(start) == len(end) == 4 and start[0] in "12" and end[0] in "12"
    has_ticks = _is_tick(end) and (start == "0" or _is_tick(start)) and not is_year_range
    return column == 0 and is_ordered and has_ticks and not _NUMBER.fullmatch([*fields, ""][2])


def _are_intervals(intervals: list[list[str]]) -> bool:
    is_contiguous = len(intervals) > 1 and all(a[1] == b[0] for a, b in pairwise(intervals))
    # In xlabel the second number is a colour, and in CTM a duration, so only starts must rise.
    has_times = any(_has_decimals(time) or _is_tick(time) for row in intervals for time in row)
    starts = [start for start, _ in intervals]
    rising_count = sum(_parse_number(a) <= _parse_number(b) for a, b in pairwise(starts))
    return is_contiguous or (has_times and 2 * rising_count >= len(starts) - 1)


def _is_sorted(times: list[str]) -> bool:
    return all(a <= b for a, b in pairwise(map(_parse_number, times)))


def _is_tick(number: str) -> bool:
    return number.isdecimal() and int(number) >= _MIN_TICKS


def _has_decimals(number: str) -> bool:
    return not number.isdecimal()


def _parse_number(number: str) -> float:
    return float(number.replace(",", "."))
