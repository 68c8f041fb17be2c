"""Passing files and folders through a transform."""

import hashlib
import io
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dysarthric import audio, storage
from dysarthric.choices import require_known
from dysarthric.cores import each_on_cores
from dysarthric.corpus import Corpus
from dysarthric.datasets import detection, files, manifest, pairs
from dysarthric.errors import AudioError, DysarthricError, FileError
from dysarthric.signal import Signal, Transform
from dysarthric.tables import Row


def encode_npy(features: Signal) -> bytes:
    """The array, of any shape, as NumPy saves it. The rate is not kept."""
    np.save(buffer := io.BytesIO(), features.data)
    return buffer.getvalue()


def _encode_csv(features: Signal) -> bytes:
    table = np.column_stack([np.arange(len(features)) / features.rate, features.data])
    header = ",".join(["seconds", *map(str, range(table.shape[1] - 1))])
    np.savetxt(buffer := io.BytesIO(), table, "%.9g", ",", header=header, comments="")
    return buffer.getvalue()


_ENCODERS = {"wav": audio.encode_wav, "npy": encode_npy, "csv": _encode_csv}


_Outcome: TypeAlias = Path | AudioError
_Job: TypeAlias = tuple[Path, Path]
"""A recording, and its output's path within the folder."""


def transform_files(
    transform: Transform,
    paths: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    format: str = "wav",
    overwrite: bool = False,
) -> tuple[list[Path], Iterator[Path | AudioError]]:
    """Write recordings, transformed, as files of the same names. No input is ever replaced.

    Args:
        transform: It is given 16 kHz mono audio, on all cores at once.
        paths: Audio files, folders of them, or corpora. Subfolders are kept.
        out: A folder that holds none of the inputs.
        format: ``wav`` for audio; for features ``npy``, or ``csv`` with each frame's time.
        overwrite: Replace earlier output.

    Returns:
        The recordings, and an iterator that does the work. For each recording it yields the new
        file, or the error if it cannot be read.

    Raises:
        DysarthricError: Two would get one name, or ``out`` holds an input or earlier output.
    """
    require_known("format", format, _ENCODERS)
    encode = _ENCODERS[format]
    return write_each(lambda clip: encode(transform(clip)), paths, out, format, overwrite=overwrite)


def load_recordings(path: str | PathLike[str], speaker: str | None = None) -> Corpus:
    """Any corpus, a folder of audio without texts, or one file; or a speaker's part of it."""
    home = storage.expand_home(path)
    if pairs.is_recording(home):
        return manifest.assemble([manifest.Entry(Row(0, {"text": ""}), home)], [], home, home.name)
    corpus = detection.load_corpus(path, needs_texts=False)
    return corpus if speaker is None else pairs.of_speaker(corpus, speaker)


def write_each(
    make: Callable[[Signal], bytes],
    paths: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    suffix: str,
    *,
    overwrite: bool,
    load: Callable[[Path], Corpus] = load_recordings,
    run: Callable[[Callable[[_Job], _Outcome], Sequence[_Job]], Iterator[_Outcome]] = each_on_cores,
) -> tuple[list[Path], Iterator[_Outcome]]:
    """``transform_files`` for any contents. Until the last is written, the same call resumes.

    Args:
        make: From 16 kHz mono audio to its file's contents.
        paths: Audio files, folders of them, or corpora.
        out: A folder that holds none of the inputs.
        suffix: Of the new files, without the dot.
        overwrite: Replace earlier output.
        load: Finds the recordings in a folder or a manifest.
        run: Spreads the work over the cores.
    """
    folder, jobs = storage.expand_home(out), _jobs(paths, suffix, load)
    names = ascii([name.as_posix() for _, name in jobs]).encode()
    note = folder / f".unfinished-{hashlib.sha256(names).hexdigest()[:12]}"
    _claim(jobs, folder, overwrite or os.path.lexists(note))

    def write(job: _Job) -> _Outcome:
        try:
            heard = audio.read(job[0])
        except AudioError as error:
            return error
        target, data = folder / job[1], make(heard)
        with storage.file_errors(target, "write"):
            if overwrite or not os.path.lexists(target):
                note.touch(0o600)  # Only now, so that a run which writes nothing leaves none.
                storage.write_atomic(target, data)
            elif target.read_bytes() != data:  # What an interrupted run left must be the same.
                raise FileError(target, storage.EXISTS)
        return target

    def outcomes() -> Iterator[_Outcome]:
        # Another method's run must be refused before it adds any file to an interrupted one's.
        left = [job for job in jobs if not overwrite and os.path.lexists(folder / job[1])]
        checked = dict(zip(left, run(write, left), strict=True))
        for done, outcome in enumerate(run(lambda job: checked.get(job) or write(job), jobs), 1):
            if done == len(jobs):
                note.unlink(missing_ok=True)
            yield outcome

    return [source for source, _ in jobs], outcomes()


def _jobs(
    paths: Sequence[str | PathLike[str]], suffix: str, load: Callable[[Path], Corpus]
) -> list[_Job]:
    listed = []
    for path in map(Path, paths):
        if path.is_dir() or path.suffix.lower() in detection.TABLE_SUFFIXES:
            found = [each.path for each in load(path)]
            if not (whole := list(filter(None, found))) or len(whole) < len(found):
                raise FileError(path, "not every recording is a file of its own; export it first")
            root = os.path.commonpath([each.parent for each in whole])
            listed += [(each, each.relative_to(root)) for each in whole]
        else:
            listed.append((path, Path(path.name)))
    return [(path, name.with_name(f"{name.stem}.{suffix}")) for path, name in listed]


def _claim(listed: Sequence[_Job], folder: Path, overwrite: bool) -> None:
    # Beside its input, a WAV file would be taken for the better copy of the real recording.
    taken = {files.identity(each) for path, _ in listed for each in (path, path.parent)}
    first: dict[str, int] = {}
    for index, (path, name) in enumerate(listed):
        # The usual file systems of macOS and Windows take these for the same name.
        earlier = first.setdefault(unicodedata.normalize("NFC", str(name)).casefold(), index)
        if earlier != index:
            raise DysarthricError(
                f"{listed[earlier][0]} and {path} would both become {name}; "
                "write them into different folders"
            )
        if {files.identity(folder / name), files.identity((folder / name).parent)} & taken:
            raise FileError(folder, "this holds an input; choose another folder for the output")
    storage.claim(folder, [str(name) for _, name in listed], overwrite=overwrite)
