"""UASpeech: isolated words through seven microphones, in three blocks."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import MappingProxyType

from dysarthric.audio import AudioFile
from dysarthric.corpus import CONTROL, Corpus, Skipped, Utterance
from dysarthric.datasets import files
from dysarthric.errors import FileError
from dysarthric.tables import read_text

TERMS = "UASpeech is the work of Kim et al. (2008). The licence agreed with its makers applies."

SEVERITIES: Mapping[str, str] = MappingProxyType(
    {
        **dict.fromkeys(["F03", "M01", "M04", "M12"], "very low intelligibility"),
        **dict.fromkeys(["F02", "M07", "M16"], "low intelligibility"),
        **dict.fromkeys(["F04", "M05", "M11"], "mid intelligibility"),
        **dict.fromkeys(["F05", "M08", "M09", "M10", "M14"], "high intelligibility"),
    }
)
"""Each dysarthric speaker's band."""

VERSIONS = ("noisereduce", "normalized", "original")
"""The versions of the audio, in order of preference."""

TEST_BLOCK = "B2"
"""The block that the usual protocol tests on. It trains on the other two."""

WORD_LIST = "speaker_wordlist.xls"
"""The name of the corpus's spreadsheet. It may also have been saved as xlsx."""

# M5 to M7 come first, since only they are complete for every speaker.
_MICROPHONES = ("M5", "M6", "M7", "M2", "M3", "M4", "M8")
_NAME = r"(?P<take>(?P<speaker>C?[FM]\d\d)_(?P<block>B[1-3])_(?P<code>[A-Z]+\d*))_(?P<mic>M[1-8])"
_CLIP = re.compile(_NAME, re.IGNORECASE)
_RECORDING = re.compile(_NAME + r"\.(wav|flac)", re.IGNORECASE)
_MLF_ENTRY = re.compile(_NAME + r'\.lab"?\s+(?P<word>[A-Z][A-Z\' -]*)\s*\Z', re.IGNORECASE)
_MLF_END = re.compile(r"^\.$", re.MULTILINE)
_LEVELS_ABOVE = 4


def load(path: str | PathLike[str], *, version: str | None = None) -> Corpus:
    """Index one version of UASpeech, or part of it, with every microphone. No audio is decoded.

    Args:
        path: The corpus's root, a folder above it, or a version's or a speaker's folder.
        version: One of ``VERSIONS``. By default the one with the most speakers.

    Returns:
        Utterances in order of take. ``extra`` holds the ``block``, the word's ``code`` and the
        ``vocabulary``: ``seen`` or ``unseen`` in B2, by whether B1 or B3 has the word, and
        ``training block`` in those two.

    Raises:
        FileError: The folder lacks usable recordings, that version, or the words.
    """
    skipped: list[Skipped] = []
    folders = list(files.walk(path, skipped))
    versions = {folder.path: _version(folder.path) for folder in folders if is_speaker(folder)}
    if not versions:
        raise FileError(path, "no UASpeech files such as F02_B1_C1_M2.wav in it")
    sizes = Counter(versions.values())
    version = version or max(VERSIONS, key=sizes.__getitem__)
    if version not in sizes:
        raise FileError(path, f"no version {version!r} in it; it has {', '.join(sorted(sizes))}")
    skipped += (
        Skipped(str(folder), "folder of another version of the audio")
        for folder, other in versions.items()
        if other != version
    )

    words = _read_words(folders, skipped) or _read_words(_above(folders[0].path), skipped)
    if not words:
        raise FileError(
            path,
            "UASpeech's audio without its words; name a folder that also holds the corpus's "
            f"'mlf' folder or a readable {WORD_LIST}",
        )
    chosen = [folder for folder in folders if versions.get(folder.path) == version]
    utterances = _utterances(chosen, words, skipped)
    return files.assemble(utterances, skipped, path, f"UASpeech ({version})", TERMS, _order)


def is_speaker(folder: files.Folder) -> bool:
    """Whether this folder holds recordings with UASpeech's names."""
    return any(map(_RECORDING.fullmatch, folder.files))


def _order(utterance: Utterance) -> tuple[str, int]:
    return utterance.take, _MICROPHONES.index(utterance.microphone)


def _version(folder: Path) -> str:
    names = (part.lower() for part in reversed(folder.parts[-_LEVELS_ABOVE:]))
    return next((each for name in names for each in VERSIONS if each in name), "original")


def _above(start: Path) -> list[files.Folder]:
    """Where the corpus keeps its words, seen from one of its audio folders."""
    found: list[files.Folder] = []
    for parent in start.parents[:_LEVELS_ABOVE]:
        for place in (parent, parent / "doc", parent / "mlf"):
            try:
                found += [files.list_folder(place)] if place == parent else files.walk(place, [])
            except FileError:
                continue
    return found


def _read_words(folders: Sequence[files.Folder], skipped: list[Skipped]) -> dict[str, str]:
    """Words by take (``F02_B1_C1``), by block and code (``B1_C1``) or by code alone."""
    words: dict[str, str] = {}
    for folder in folders:
        for name in folder.files:
            try:
                if name.lower().startswith(WORD_LIST):
                    words |= _read_sheet(folder.path / name)
                elif name.lower().endswith("_word.mlf"):
                    for entry in _read_mlf(folder.path / name, skipped):
                        word = words[entry["take"]] = entry["word"].strip()
                        words.setdefault(f"{entry['block']}_{entry['code']}", word)
            except FileError:
                skipped.append(Skipped(str(folder.path / name), "unreadable list of words"))
    return words


def _read_mlf(path: Path, skipped: list[Skipped]) -> Iterator[re.Match[str]]:
    lines = "\n".join(map(str.strip, read_text(path).upper().splitlines()))
    for number, text in enumerate(_MLF_END.split(lines), 1):
        if entry := _MLF_ENTRY.search(text):
            yield entry
        elif text.strip():
            skipped.append(Skipped(f"{path} entry {number}", "not a file's name and its word"))


def _read_sheet(path: Path) -> dict[str, str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            rows = workbook.get_sheet_by_name("Word_filename", load_merged_cells=False).to_python()
        cells = ([str(cell).strip().upper() for cell in row] for row in rows)
        return {code: word for word, code, *_ in cells if word}
    except (CalamineError, OSError, ValueError) as error:
        raise FileError(path, str(error)) from error


def _utterances(
    folders: Sequence[files.Folder], words: Mapping[str, str], skipped: list[Skipped]
) -> Iterator[Utterance]:
    trained = {word for key, word in words.items() if TEST_BLOCK not in key.split("_")}
    for folder in folders:
        for name, audio in files.recordings(folder, skipped):
            if not (clip := _CLIP.fullmatch(name.upper())):
                skipped.append(Skipped(str(audio), "not named like F02_B1_C1_M2.wav"))
                continue
            take, speaker, block, code, microphone = clip.groups()
            word = words.get(take) or words.get(f"{block}_{code}") or words.get(code)
            if not word or microphone not in _MICROPHONES:
                reason = "channel of synchronising tones" if word else "audio without a word"
                skipped.append(Skipped(str(audio), reason))
                continue
            # Only the uncommon words differ between blocks.
            seen = "seen" if word in trained or not code.startswith("UW") else "unseen"
            yield Utterance(
                id=clip[0],
                speaker=speaker,
                text=word,
                take=take,
                streams={"audio": AudioFile(audio)},
                severity=CONTROL if speaker.startswith("C") else SEVERITIES.get(speaker, ""),
                microphone=microphone,
                extra={
                    "block": block,
                    "code": code,
                    "vocabulary": seen if block == TEST_BLOCK else "training block",
                },
            )
