"""Writing a corpus in another toolkit's format."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

from dysarthric import storage
from dysarthric.audio import SPEECH_RATE, concatenation, conform, encode_wav, riff
from dysarthric.choices import require_known
from dysarthric.cores import each_on_cores
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import audiofolder, files, interchange, kaldi, lhotse, manifest, nemo
from dysarthric.errors import AudioError, DysarthricError, FileError
from dysarthric.tables.rows import Schema

_ENCODERS: dict[str, Callable[[Sequence[interchange.Clip], Path], dict[str, bytes]]] = {
    "kaldi": kaldi.encode,
    "lhotse": lhotse.encode,
    "nemo": nemo.encode,
    "audiofolder": audiofolder.encode,
}
FORMATS = tuple(_ENCODERS)
"""The formats that ``export`` writes."""

_OWN_LABELS = tuple(name for name in manifest.ALIASES if name != "audio")
_RESERVED = re.compile(rf"offset|duration|(.*_)?file_names?|{manifest.EXTRA_PREFIX}.*")
_AUDIO_COLUMN = Schema(["audio"], manifest.ALIASES)


def export(
    corpus: Corpus,
    out: str | PathLike[str],
    format: str,
    *,
    overwrite: bool = False,
    parallel: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Corpus:
    """Write a corpus, with all its labels, as a folder that appears whole or not at all.

    Files that are already 16 kHz mono 16-bit are listed where they are, except in an audiofolder,
    which gets copies. All other audio is written as such WAV files. Other streams are left out.

    Args:
        corpus: Any corpus.
        out: A new or empty folder.
        format: One of ``FORMATS``.
        overwrite: Replace an earlier export, provided that the folder holds nothing else.
        parallel: Load on all cores. The streams must then share no state, such as a generator.
        progress: Called after each utterance, with the number done and the total.

    Returns:
        The utterances that were written. Its ``skipped`` holds those with unreadable audio.

    Raises:
        DysarthricError: The format is unknown, ids repeat, or ``out`` cannot be used.
    """
    from dysarthric.datasets.staging import restore, staged_folder

    require_known("format", format, FORMATS)
    if repeated := [key for key, same in corpus.grouped("id").items() if len(same) > 1]:
        raise DysarthricError(f"several utterances have the id {repeated[0]!r}; give each its own")
    folder = Path(os.path.realpath(storage.expand_home(out)))
    if format != "audiofolder" and not _can_be_listed(folder):
        raise FileError(out, "a manifest cannot hold this path; choose a plainer name")
    restore(folder)
    _check_replaceable(folder, overwrite)

    extras = _extra_columns(name for utterance in corpus for name in utterance.extra)
    clips, written, skipped = [], [], []
    with (
        staged_folder(folder) as draft,
        # Closed first, so that no thread still writes when a failed draft is removed.
        closing(_place_each(corpus, format, folder, draft, parallel)) as places,
    ):
        for done, (utterance, place) in enumerate(zip(corpus, places, strict=True), 1):
            if isinstance(place, Skipped):
                skipped.append(place)
            else:
                labels = {name: utterance.label(name) for name in _OWN_LABELS}
                labels |= {column: utterance.extra.get(name, "") for name, column in extras.items()}
                clips.append(interchange.Clip(*place, labels))
                written.append(utterance)
            if progress:
                progress(done, len(corpus))
        result = replace(corpus, utterances=tuple(written), skipped=tuple(skipped))
        files.require_utterances(result, corpus.name or out)
        for name, data in _ENCODERS[format](clips, folder).items():
            (draft / name).write_bytes(data)
        credit = storage.redact_corpus({"name": corpus.name, "terms": corpus.terms})
        record = {**credit, "files": _contents(draft)}
        stamped = storage.stamped(*interchange.RECORD_FORMAT, record)
        (draft / interchange.RECORD).write_bytes(storage.encode_json(stamped))
        _check_replaceable(folder, overwrite)  # It may have gained files in the meantime.
    return result


def _check_replaceable(folder: Path, overwrite: bool) -> None:
    with storage.file_errors(folder, "write here"):
        if not folder.exists():
            return
        if not folder.is_dir():
            raise FileError(folder, "this is a file, not a folder")
        if Path.cwd().is_relative_to(folder):
            raise FileError(folder, "an export cannot replace the current folder; name a new one")
        if not any(folder.iterdir()):
            return
        if not (record := interchange.read_record(folder)):
            raise FileError(folder, "not empty, and not an earlier export; choose another folder")
        if not overwrite:
            raise FileError(folder, storage.EXISTS)
        if added := set(_contents(folder)) - {interchange.RECORD, *record.get("files", ())}:
            raise FileError(folder, f"overwriting would delete {min(added)}; move that elsewhere")


def _contents(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.name != ".DS_Store")
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _extra_columns(names: Iterable[str]) -> dict[str, str]:
    def is_taken(name: str) -> bool:
        is_audio = _AUDIO_COLUMN.is_header([name])
        return is_audio or name in _OWN_LABELS or bool(_RESERVED.fullmatch(name))

    return {n: manifest.EXTRA_PREFIX * is_taken(n.lower()) + n for n in dict.fromkeys(names)}


def _place_each(
    corpus: Corpus, format: str, folder: Path, draft: Path, parallel: bool
) -> Generator[tuple[Path, int] | Skipped, None, None]:
    def place(utterance: Utterance) -> tuple[Path, int] | Skipped:
        try:
            return _place_audio(utterance, format, folder, draft)
        except AudioError as error:
            return Skipped.of(utterance, error.cause)

    yield from each_on_cores(place, corpus) if parallel else map(place, corpus)


def _place_audio(utterance: Utterance, format: str, folder: Path, draft: Path) -> tuple[Path, int]:
    """Where the utterance's audio will be once ``draft`` is ``folder``, and its length."""
    signal = conform(utterance.load())
    source = utterance.path
    if source and not _is_standard(source, [".wav"] if format == "kaldi" else files.AUDIO_SUFFIXES):
        source = None
    if source and format != "audiofolder":
        listed = source.absolute()
        if _can_be_listed(listed) and not source.resolve().is_relative_to(folder):
            return listed, len(signal)
    # Not the id itself: the datasets library takes a "test" or "dev" in a file's name for a split.
    stem = hashlib.blake2s(ascii((utterance.id, utterance.take)).encode(), digest_size=10)
    name = Path("audio", stem.hexdigest() + (source.suffix.lower() if source else ".wav"))
    (draft / name.parent).mkdir(exist_ok=True)
    if source:
        shutil.copyfile(source, draft / name)
    else:
        (draft / name).write_bytes(encode_wav(signal))
    return folder / name, len(signal)


def _is_standard(path: Path, suffixes: Sequence[str]) -> bool:
    """Whether every toolkit reads the same samples from this file as we do."""
    import soundfile

    if (suffix := path.suffix.lower()) not in suffixes:
        return False
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            found = (f".{sound.format.lower()}", sound.subtype, sound.samplerate, sound.channels)
            states_length = 0 < sound.frames < 2**62
            file.seek(0)
            states_length &= (
                concatenation.find_parts(path, file.read(riff.HEAD_BYTES), path.stat()) is None
            )
    except soundfile.SoundFileError:
        return False
    return states_length and found == (suffix, "PCM_16", SPEECH_RATE, 1)


def _can_be_listed(path: Path) -> bool:
    return str(path).isprintable() and "\\" not in path.as_posix()
