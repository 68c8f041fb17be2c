"""MOCHA-TIMIT: read British English with articulator tracks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from dysarthric import ema
from dysarthric.audio import AudioFile
from dysarthric.corpus import CONTROL, Corpus, Skipped, Stream, Utterance
from dysarthric.datasets import files
from dysarthric.errors import FileError
from dysarthric.tables import read_text

TERMS = (
    "MOCHA-TIMIT is the work of Wrench (1999), Queen Margaret University College, for research, "
    "educational and individual use only."
)

_PROMPT_FILE = "mocha-timit.txt"
_PROMPT_LINE = re.compile(r"\s*(\d{1,3})\.?\s+(\S.*)")
_STEM = re.compile(r"([fm][a-z]{3}\d)_(\d{3})", re.IGNORECASE)
_SPEAKERS = ("fsew0", "msak0", "faet0", "ffes0", "falh0", "maps0", "mjjn0")


def load(path: str | PathLike[str], *, needs_texts: bool = True) -> Corpus:
    """Index MOCHA-TIMIT, or part of it. No audio is decoded.

    Args:
        path: A speaker's directory, or one above it.
        needs_texts: Whether a recording without a prompt in ``mocha-timit.txt`` is skipped.

    Returns:
        Utterances in order of id, with the stream ``"ema"`` where there is an ``.ema`` file.

    Raises:
        FileError: There is no usable recording, or ``mocha-timit.txt`` is needed and missing.
    """
    skipped: list[Skipped] = []
    directories = list(files.walk(path, skipped))
    if not any(map(is_speaker_directory, directories)):
        raise FileError(path, "no MOCHA-TIMIT files such as fsew0_001.wav in it")
    prompt_path = _find_prompt_file(directories)
    if needs_texts and not prompt_path:
        raise FileError(
            path,
            f"MOCHA-TIMIT without its prompts; copy {_PROMPT_FILE} from the corpus's download "
            "into this directory (the .lab files hold phones, not words)",
        )
    lines = read_text(prompt_path).splitlines() if prompt_path else []
    prompts = {int(m[1]): m[2].strip() for m in map(_PROMPT_LINE.fullmatch, lines) if m}
    utterances = (
        utterance
        for directory in filter(is_speaker_directory, directories)
        for utterance in _read_speaker(directory, prompts, needs_texts, skipped)
    )
    return files.assemble(utterances, skipped, path, "MOCHA-TIMIT", TERMS)


def is_speaker_directory(directory: files.Folder) -> bool:
    """Whether a directory holds MOCHA's recordings, and no text files of their names."""
    suffixes: set[str] = set()
    is_known_speaker = False
    for name in directory.files:
        if (match := _STEM.match(name)) and name[match.end() :].startswith("."):
            suffixes.add(name[match.end() :].lower())
            is_known_speaker |= match[1].lower() in _SPEAKERS
    has_audio = not suffixes.isdisjoint(files.AUDIO_SUFFIXES)
    return has_audio and ".txt" not in suffixes and (is_known_speaker or ".ema" in suffixes)


def _find_prompt_file(directories: Sequence[files.Folder]) -> Path | None:
    def iterate_candidates() -> Iterator[files.Folder]:
        yield from directories
        # Not every speaker's archive includes the prompts.
        with suppress(FileError):
            yield (parent := files.list_folder(directories[0].path.parent))
            for name in parent.folders:
                if name.lower().startswith(_SPEAKERS):
                    yield files.list_folder(parent.path / name)

    paths = (
        directory.path / name
        for directory in iterate_candidates()
        for name in directory.files
        if name.lower() == _PROMPT_FILE
    )
    return next(paths, None)


def _read_speaker(
    directory: files.Folder, prompts: Mapping[int, str], needs_texts: bool, skipped: list[Skipped]
) -> Iterator[Utterance]:
    tracks = files.by_stem(directory, [".ema"])
    for stem, audio in files.recordings(directory, skipped):
        if not (match := _STEM.fullmatch(stem)):
            skipped.append(Skipped(str(audio), "not named like fsew0_001.wav"))
            continue
        if not (text := prompts.get(int(match[2]), "")) and needs_texts:
            skipped.append(Skipped(str(audio), "audio without a prompt"))
            continue
        streams: dict[str, Stream] = {"audio": AudioFile(audio)}
        if stem in tracks:
            streams["ema"] = ema.TrackFile(tracks[stem][0])
        yield Utterance(stem.lower(), match[1].lower(), text, stem.lower(), streams, CONTROL)
