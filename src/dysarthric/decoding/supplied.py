"""The files with which a user steers the open-vocabulary decoder."""

import re
import zlib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from dysarthric.decoding.grammar import syntax
from dysarthric.decoding.grammar.lists import plain_text, read_lines
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.errors import DysarthricError, FileError
from dysarthric.tables import read_table
from dysarthric.text import normalize

Lines: TypeAlias = str | PathLike[str] | Iterable[str]
"""The path of a text file, or its lines."""

MAX_TEXT_CHARACTERS = 100_000_000
"""About 18 million words, which take 3 GB. For more, build an ARPA file."""

_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?])\s+(?=[A-Z])|[\u3002\uff01\uff1f]")
_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl")
_TEXT_HEADINGS = ("sentence", "phrase", "prompt", "transcript", "reference")
_VARIANT_NUMBER = re.compile(r"\(\d+\)$")


def name_of(source: Lines, content: Iterable[object]) -> str:
    """The file's name with a checksum of what was read from it, for reports and for resuming."""
    name = Path(source).name if isinstance(source, str | PathLike) else "list"
    return f"{name} {zlib.crc32(ascii(list(content)).encode()):08x}"


def read_sentences(source: Lines, language: str) -> list[str]:
    """Normalised sentences, from one a line, running prose, or a table's text."""
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in _TABLES:
        rows = read_table(source, ["text"], {"text": _TEXT_HEADINGS})
        lines = [row.cells["text"] for row in rows]
    else:
        lines = _text_lines(source)
    if sum(map(len, lines)) > MAX_TEXT_CHARACTERS:
        raise _error(source, f"more than {MAX_TEXT_CHARACTERS:,} characters; build an ARPA file")
    parts = (part for line in lines for part in _SENTENCE_END.split(line))
    sentences = [text for part in parts if (text := normalize(part, language=language))]
    if not sentences:
        raise _error(source, "it holds no words")
    return sentences


def read_phrases(source: Lines, lexicon: Lexicon, language: str) -> list[str]:
    """The distinct entries of a word list, normalised. The model must be able to write each."""
    lines = read_lines(source) if isinstance(source, str | PathLike) else source
    phrases: dict[str, None] = {}
    for number, line in enumerate(lines, start=1):
        phrase = normalize(syntax.entry(str(line).strip()), language=language)
        if unspelled := next((word for word in phrase.split() if not lexicon.spell(word)), None):
            cause = (
                f"the model cannot write {unspelled[:60]!r}; spell it as it sounds, or remove it"
            )
            raise _error(source, f"line {number}: {cause}")
        phrases[phrase] = None
    if not any(phrases):
        raise _error(source, "there are no entries; write one word or phrase a line")
    return [phrase for phrase in phrases if phrase]


def read_pronunciations(
    source: Lines, lexicon: Lexicon, language: str
) -> dict[str, list[Sequence[str]]]:
    """From lines that each hold a word and then the model's tokens, separated by spaces."""
    pronunciations: dict[str, list[Sequence[str]]] = {}
    for number, line in enumerate(_text_lines(source), start=1):
        if not line.strip() or line.lstrip().startswith(("#", ";;;")):
            continue
        written, *symbols = line.split()
        if not lexicon.vocabulary.is_phonetic:
            symbols = [symbol.lower() for symbol in symbols]
        # Some toolkits end each entry with the word delimiter.
        symbols = symbols[:-1] if symbols[-1:] == ["|"] else symbols
        word = normalize(_VARIANT_NUMBER.sub("", written), language=language)
        if len(word.split()) != 1 or not symbols:
            raise _error(source, f"line {number}: expected one word, and then its tokens")
        if foreign := next((s for s in symbols if not lexicon.tokens_of([s])), None):
            cause = f"the model has no token {foreign[:60]!r}; put spaces between the tokens"
            raise _error(source, f"line {number}: {cause}")
        pronunciations.setdefault(word, []).append(symbols)
    if not pronunciations:
        raise _error(source, "there are no entries")
    return pronunciations


def _text_lines(source: Lines) -> list[str]:
    if not isinstance(source, str | PathLike):
        return list(map(str, source))
    return plain_text(source, "save it as .txt").splitlines()


def _error(source: Lines, cause: str) -> DysarthricError:
    is_file = isinstance(source, str | PathLike)
    return (
        FileError(str(source), cause) if is_file else DysarthricError(f"the given lines: {cause}")
    )
