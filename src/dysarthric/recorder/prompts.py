"""What the speaker is asked to say."""

import re
import unicodedata
from functools import partial
from os import PathLike
from pathlib import Path

from dysarthric.decoding.grammar import syntax
from dysarthric.decoding.grammar.lists import read_lines
from dysarthric.decoding.supplied import Lines
from dysarthric.errors import DysarthricError, FileError
from dysarthric.storage import expand_home
from dysarthric.text import normalize

MAX_PROMPTS = 10_000
MAX_PROMPT_CHARACTERS = 2_000

_EVERYDAY = Path(__file__).with_name("everyday.txt")
_BULLET = re.compile(r"^[-*\u2022\u2013]\s+")


def read_prompts(source: Lines | None = None) -> list[str]:
    """The distinct prompts of a list, as written but for comments, bullets and numbering.

    Args:
        source: A word list's file, or its lines. By default the built-in everyday script.

    Raises:
        DysarthricError: The list is unreadable, empty or past a limit.
    """
    source = _EVERYDAY if source is None else source
    is_file = isinstance(source, str | PathLike)
    error = partial(FileError, str(source)) if is_file else DysarthricError
    lines = read_lines(expand_home(source)) if isinstance(source, str | PathLike) else source
    prompts: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_PROMPT_CHARACTERS:
            raise error(
                f"line {number} has more than {MAX_PROMPT_CHARACTERS:,} characters; "
                "write one prompt a line"
            )
        entry = _BULLET.sub("", syntax.entry(line.strip()))
        prompt = " ".join(unicodedata.normalize("NFC", entry).split())
        if words := normalize(prompt, keep_markup=True):
            prompts.setdefault(words, prompt)
        if len(prompts) > MAX_PROMPTS:
            raise error(f"more than {MAX_PROMPTS:,} prompts; split the list")
    if not prompts:
        raise error("there are no prompts; write one word or phrase a line")
    return list(prompts.values())
