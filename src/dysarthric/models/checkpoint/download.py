"""Downloading a hub model: its settings first, and then only the weights that will be read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.errors import FileError
from dysarthric.hub import Snapshot
from dysarthric.models.checkpoint import files
from dysarthric.models.lineage import MODEL_RECORD

ENGLISH_BY_DEFAULT = (DEFAULT_MODEL, "facebook/wav2vec2-large-960h", "openai/whisper-")
"""Prefixes of the models that need no card, so they load from any cache without a request."""

_SETTINGS = (
    *(files.CONFIG, files.ADAPTER_CONFIG, "generation_config.json", MODEL_RECORD),
    *files.TOKENIZER_FILES,
    *files.EXTRACTOR_FILES,
)
_NATIVE_MODEL_TYPES = ("wav2vec2", "whisper")


def open_snapshot(name: str) -> Snapshot:
    """A snapshot whose ``directory`` has the model's settings, but perhaps no weights yet."""
    snapshot = Snapshot(name)
    directory = snapshot.find_cached(files.CONFIG, files.ADAPTER_CONFIG)
    if directory is None or not _is_loadable(directory):
        snapshot = Snapshot(name)
        _download_settings(snapshot)
    elif not (name.startswith(ENGLISH_BY_DEFAULT) or snapshot.is_resolved(files.MODEL_CARD)):
        # transformers caches neither the card nor our training record, and both affect decoding.
        # Offline, only a caller that needs the card fails.
        with suppress(FileError):
            _download_settings(snapshot)
    return snapshot


def download_weights(snapshot: Snapshot) -> None:
    """Download the model's weights in one format, unless they are cached."""
    directory = snapshot.directory
    assert directory
    if _has_weights(directory):
        return
    _check_model_type(snapshot.name, files.read_settings(directory / files.CONFIG))
    path = download_first(snapshot, files.list_weight_candidates(directory))
    if path is None or not (directory / files.CONFIG).is_file():
        raise _make_no_model_error(snapshot)
    shards = files.list_shards(path)
    if missing := set(shards) - snapshot.list_files():
        raise FileError(snapshot.name, f"it lacks {min(missing)}, which {path.name} lists")
    snapshot.download(shards)


def download_first(snapshot: Snapshot, filenames: Sequence[str]) -> Path | None:
    """Download the first of ``filenames`` that the repository has, and return its path."""
    assert snapshot.directory
    filename = next((name for name in filenames if name in snapshot.list_files()), None)
    if filename is None:
        return None
    snapshot.download([filename])
    return snapshot.directory / filename


def _download_settings(snapshot: Snapshot) -> None:
    filenames = snapshot.list_files()
    if not filenames & {files.CONFIG, files.ADAPTER_CONFIG}:
        raise _make_no_model_error(snapshot)
    sentencepiece_models = [name for name in filenames if re.fullmatch(r"[^/]+\.model", name)]
    snapshot.download([*_SETTINGS, *sentencepiece_models])
    # Last, because a resolved card marks the settings as complete.
    snapshot.resolve(files.MODEL_CARD)


def _make_no_model_error(snapshot: Snapshot) -> FileError:
    expected = files.describe_expected_weights([*snapshot.list_files()])
    return FileError(snapshot.name, f"this hub repository holds no transformers model: {expected}")


def _has_weights(directory: Path) -> bool:
    return files.has_model(directory) and all(map(Path.is_file, files.find_weight_files(directory)))


def _is_loadable(directory: Path) -> bool:
    """Another program may have cached only the files that it needed."""
    if not _has_weights(directory):
        return files.find_adapter_weights(directory) is not None
    cached = {path.name for path in directory.iterdir()}
    config = (directory / files.CONFIG).read_bytes()
    needs_vocabulary = re.search(rb"ForCTC|ForConditionalGeneration", config)
    has_vocabulary = not needs_vocabulary or not cached.isdisjoint(files.VOCABULARY_FILES)
    return has_vocabulary and not cached.isdisjoint(files.EXTRACTOR_FILES)


def _check_model_type(name: str, config: Mapping[str, Any]) -> None:
    model_type = config.get("model_type", "")
    if not config or model_type in _NATIVE_MODEL_TYPES:
        return
    import transformers

    configs = transformers.CONFIG_MAPPING
    if model_type not in configs or configs[model_type] not in transformers.MODEL_FOR_CTC_MAPPING:
        expected = "expected whisper, or a model type that transformers' AutoModelForCTC loads"
        raise FileError(name, f"model_type {model_type!r} is not supported; {expected}")
