"""Telling which reader a path needs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from dysarthric.corpus import Corpus, Skipped
from dysarthric.datasets import (
    audiofolder,
    common_voice,
    easycall,
    files,
    haskins,
    interchange,
    kaldi,
    lhotse,
    librispeech,
    manifest,
    mocha,
    nemo,
    pairs,
    sap,
    staging,
    torgo,
    torgo_hub,
    uaspeech,
)
from dysarthric.errors import FileError
from dysarthric.storage import expand_home
from dysarthric.tables import read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
_MANIFEST_ADVICE = "list the recordings in a table with the columns 'audio' and 'text'"


class _Layout(NamedTuple):
    name: str
    holds: Callable[[files.Folder], bool]
    load: Callable[[Path], Corpus]


_TREES = (
    _Layout("TORGO", torgo.is_session, torgo.load),
    _Layout("LibriSpeech", librispeech.is_chapter, librispeech.load),
)
_MOCHA = _Layout("MOCHA-TIMIT", mocha.is_speaker_directory, mocha.load)
_CORPORA = (
    _MOCHA,
    _Layout("UASpeech", uaspeech.is_speaker, uaspeech.load),
    _Layout("the Speech Accessibility Project", sap.is_speaker, sap.load),
    _Layout("EasyCall", easycall.is_visit, easycall.load),
    _Layout("Haskins files", haskins.holds_recordings, haskins.load),
    _Layout("Common Voice", common_voice.is_release, common_voice.load),
    _Layout("Parquet files", torgo_hub.is_shards, torgo_hub.load),
)
_TOOLKITS = (
    _Layout("a Kaldi folder", kaldi.is_data_folder, kaldi.load),
    _Layout("Lhotse manifests", lhotse.is_manifest_folder, lhotse.load),
    _Layout("NeMo manifests", nemo.is_manifest_folder, nemo.load),
    _Layout("an audiofolder", audiofolder.is_metadata_folder, audiofolder.load),
)


def load_corpus(path: str | PathLike[str], *, needs_texts: bool = True) -> Corpus:
    """Load a known corpus, a manifest, another toolkit's listing, or recordings beside texts.

    Without ``needs_texts``, a manifest may lack texts, and any other folder gives all its
    recordings, with empty texts.

    Raises:
        FileError: The path holds no corpus, or more than one.
    """
    source = expand_home(path)
    staging.restore_around(source)
    if not os.path.isdir(source):  # noqa: PTH112
        return _load_file(source, needs_texts)

    folders = _folders(source)
    if staging.restore_within(folder.path for folder in folders):
        folders = _folders(source)
    if layout := _one_of(_TREES, folders, path):
        return layout.load(source)

    tables = _own_tables(folders[0])
    names = [name for name in tables if _is_manifest(source / name)]
    if not (names or needs_texts):
        names = [name for name in tables if _is_manifest(source / name, ("audio", "ema"))]
    if len(names) > 1:
        raise FileError(path, f"holds several manifests ({', '.join(names[:5])}); name one")
    if names and not interchange.read_record(source):
        corpus = _load_file(source / names[0], needs_texts)
        return replace(corpus, skipped=(*corpus.skipped, *pairs.left_out(folders, corpus)))
    if layout := _other_layout(folders, path):
        if layout is _MOCHA:  # Its tracks are of use without prompts.
            return mocha.load(source, needs_texts=needs_texts)
        try:
            return layout.load(source)
        except FileError:
            if needs_texts:
                raise
    if not needs_texts:
        return pairs.load(source, read_texts=False)
    if any(map(pairs.holds_pair, folders)):
        corpus = pairs.load(source)
        strays = (Skipped(str(folders[0].path / n), "table that is not a manifest") for n in tables)
        return replace(corpus, skipped=(*corpus.skipped, *strays))
    if len(tables) == 1:  # So that the error says what is wrong with it.
        return manifest.load(source / tables[0])
    if any(f.files and torgo.identify(str(f.path / f.files[0])) for f in folders):
        raise FileError(
            path,
            "TORGO's audio without its prompts, as in the Kaggle copy; name a folder of the "
            f"original corpus that holds 'prompts' too, or {_MANIFEST_ADVICE}",
        )
    raise FileError(
        path,
        "not a known corpus, and it holds no manifest; put each recording's words beside it "
        f"in a text file of the same name (hello.m4a, hello.txt), or {_MANIFEST_ADVICE}",
    )


def _folders(root: Path) -> list[files.Folder]:
    return [f.prune() if torgo.is_session(f) else f for f in files.walk(root, [])]


def _load_file(path: Path, needs_texts: bool) -> Corpus:
    # Looking into a pipe would use it up.
    if os.path.isfile(path):  # noqa: PTH113
        if path.suffix == ".parquet":
            return torgo_hub.load(path)
        if path.name == "wav.scp":
            return kaldi.load(path)
        if sap.is_manifest(path):
            return sap.load_manifest(path, needs_texts=needs_texts)
        if common_voice.is_table(path):
            return common_voice.load(path)
        if ".json" in path.name and lhotse.is_manifest(path):
            return lhotse.load(path)
        if nemo.is_manifest(path):
            return nemo.load(path)
    return manifest.load(path, needs_texts=needs_texts)


def _own_tables(folder: files.Folder) -> list[str]:
    """The folder's tables, but for those that come with a corpus and look like manifests."""
    is_release = common_voice.is_release(folder)
    return [
        name
        for name in folder.files
        if name.lower().endswith(TABLE_SUFFIXES)
        and not name.lower().startswith(uaspeech.WORD_LIST)
        and not (is_release and name.endswith(".tsv"))
    ]


def _other_layout(folders: Sequence[files.Folder], path: str | PathLike[str]) -> _Layout | None:
    """A toolkit's listing at the top, or else a corpus, or else listings further down."""
    if layout := _one_of(_TOOLKITS, folders[:1], path):
        return layout
    # Clips below a listing may have kept the names that they had in their corpus.
    listings = {f.path for f in folders if any(each.holds(f) for each in _TOOLKITS)}
    unlisted = [f for f in folders if listings.isdisjoint((f.path, *f.path.parents))]
    if layout := _one_of(_CORPORA, unlisted, path):
        has_texts = pairs.holds_pair(next(filter(layout.holds, unlisted)))
        return None if has_texts and layout is not _MOCHA else layout  # Its .lab files are phones.
    if listings and not any(map(pairs.holds_pair, unlisted)):
        return _one_of(_TOOLKITS, folders, path)
    return None


def _one_of(
    layouts: Sequence[_Layout], folders: Sequence[files.Folder], path: str | PathLike[str]
) -> _Layout | None:
    found = [layout for layout in layouts if any(map(layout.holds, folders))]
    if len(found) > 1:
        raise FileError(
            path, f"holds both {found[0].name} and {found[1].name}; name the folder of one"
        )
    return found[0] if found else None


def _is_manifest(path: Path, required: Sequence[str] = manifest.REQUIRED) -> bool:
    try:
        return any(read_table(path, required, manifest.ALIASES))
    except FileError:
        return False
