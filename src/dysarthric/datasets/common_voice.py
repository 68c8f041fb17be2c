"""Common Voice: sentences read by volunteers, in one language to a folder."""

import re
import sys
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from dysarthric.audio import AudioFile
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import files, locales
from dysarthric.errors import FileError
from dysarthric.storage import expand_home, file_errors

TERMS = "Common Voice is the work of Mozilla and its volunteers, under the CC0 licence."

_TABLES = ("train.tsv", "dev.tsv", "test.tsv", "validated.tsv")
_COLUMNS = ("client_id", "path", "sentence")
_LOCALE_IN_NAME = re.compile(r"common_voice_(.+)_\d+\.")


def load(path: str | PathLike[str]) -> Corpus:
    """Index one language of a release. No audio is opened.

    Args:
        path: The language's folder or one above it, for every validated clip; or one of its
            tables, such as ``test.tsv``, for that table's clips.

    Returns:
        Utterances in the tables' order. ``extra`` holds the other columns, the ``locale``, and the
        ``part``: ``train``, ``dev``, ``test``, or ``validated`` for a clip in none of them.

    Raises:
        FileError: There is no such release, it has several languages, or no clip is usable.
    """
    skipped: list[Skipped] = []
    source = expand_home(path).absolute()
    utterances: dict[str, Utterance] = {}
    listed: set[str] = set()
    for table in [source] if source.is_file() else _tables(source, skipped):
        clips, earlier = table.with_name("clips"), listed.copy()
        for line, cells in _rows(table, skipped):
            speaker, written, sentence = map(cells.pop, _COLUMNS)
            name = written.rpartition("/")[2]
            if name in earlier:  # validated.tsv repeats the three parts.
                continue
            listed.add(name)
            stem = name.rsplit(".", 1)[0]
            if stem in utterances or not sentence:
                reason = "duplicate row" if sentence else "no text"
                skipped.append(Skipped(f"{table} line {line} ({name})", reason))
            # Most clips are small enough to be suspected, and too many to open.
            elif audio := files.usable_copy([clips / name], skipped, lambda _: files.MIN_SECONDS):
                if not cells.get(locales.LABEL) and (named := _LOCALE_IN_NAME.match(name)):
                    cells[locales.LABEL] = named[1]
                extra = {**cells, "part": table.stem}
                streams = {"audio": AudioFile(audio)}
                utterances[stem] = Utterance(stem, speaker, sentence, stem, streams, extra=extra)
    corpus = Corpus(tuple(utterances.values()), tuple(skipped), "Common Voice", TERMS)
    return files.require_utterances(corpus, path)


def is_release(folder: files.Folder) -> bool:
    """Whether this is a language's folder, with ``clips`` and a table of them."""
    return any(is_table(folder.path / name) for name in _TABLES if name in folder.files)


def is_table(path: Path) -> bool:
    """Whether this file has Common Voice's columns, and lies beside ``clips``."""
    if path.suffix != ".tsv" or not path.is_file() or not path.with_name("clips").is_dir():
        return False
    with file_errors(path, "read"), path.open(encoding="utf-8-sig", errors="replace") as table:
        header, first = table.readline(2**12), table.readline(2**12)
    # A table whose paths lead into that folder is an ordinary manifest.
    return "client_id" in header.lower() and not re.search(r"clips[/\\]", first)


def _tables(root: Path, skipped: list[Skipped]) -> list[Path]:
    found = [folder.prune() for folder in files.walk(root, skipped) if is_release(folder)]
    if not found:
        raise FileError(root, "no Common Voice folder with 'clips' and validated.tsv in it")
    if len(found) > 1:
        names = ", ".join(folder.path.name for folder in found[:5])
        raise FileError(root, f"holds several of Common Voice's languages ({names}); name one")
    return [found[0].path / name for name in _TABLES if name in found[0].files]


def _cells(line: str) -> list[str]:
    # Speakers and labels recur in most rows, so one copy of each is kept.
    return [sys.intern(cell.strip()) for cell in line.split("\t")]


def _rows(path: Path, skipped: list[Skipped]) -> Iterator[tuple[int, dict[str, str]]]:
    # Not read_table: these tables never quote, and the largest are past its limits.
    try:
        with file_errors(path, "read"), path.open(encoding="utf-8-sig") as table:
            header = _cells(table.readline().lower())
            if not set(_COLUMNS) <= set(header):
                raise FileError(
                    path, f"the first line must name {', '.join(_COLUMNS)}, with tabs and no quotes"
                )
            for line, cells in enumerate(map(_cells, table), 2):
                if not any(cells) or cells == header:
                    continue
                if len(cells) == len(header):
                    yield line, dict(zip(header, cells, strict=True))
                else:
                    skipped.append(Skipped(f"{path} line {line}", "too many or too few cells"))
    except UnicodeDecodeError as error:
        raise FileError(path, "not UTF-8, as Common Voice's tables are; save it so") from error
