"""Selecting the adapter and the vocabulary of one language in an MMS checkpoint."""

from dataclasses import replace
from typing import TypeVar

from dysarthric.errors import FileError
from dysarthric.models import changes
from dysarthric.models.checkpoint import files
from dysarthric.models.checkpoint.contents import CheckpointContents
from dysarthric.models.checkpoint.language_tags import match_language

_MAX_LISTED_LANGUAGES = 12
_Checkpoint = TypeVar("_Checkpoint", bound=CheckpointContents)


def select_language(checkpoint: _Checkpoint, language: str, *, required: bool) -> _Checkpoint:
    """The implementation of ``Checkpoint.with_language``."""
    vocabularies = checkpoint.settings("vocab.json")
    if not any(isinstance(value, dict) for value in vocabularies.values()):
        return checkpoint
    current = checkpoint.settings("tokenizer_config.json").get("target_lang")
    language = language or current or ""
    matches = match_language(language, vocabularies)
    trained_language = checkpoint.lineage.language
    if trained_language and (current in matches or match_language(language, [trained_language])):
        return checkpoint
    if trained_language or checkpoint.changes is not None:
        reason = f"it was trained for language {trained_language or current!r}, not {language!r}"
    elif len(matches) == 1 or current in matches:
        code = str(current) if current in matches else matches[0]
        if selected := _load_language_adapter(checkpoint, code):
            return selected
        reason = f"it lacks adapter.{code}.safetensors, for language {language!r}"
    else:
        codes = sorted(matches or vocabularies)
        listed = ", ".join(codes[:_MAX_LISTED_LANGUAGES])
        listed += ", ... (see vocab.json)" if len(codes) > _MAX_LISTED_LANGUAGES else ""
        count = len(matches) or "no"
        reason = f"it has {count} vocabularies for language {language!r}; choose from {listed}"
    if required:
        raise FileError(checkpoint.name, reason)
    return checkpoint


def _load_language_adapter(checkpoint: _Checkpoint, code: str) -> _Checkpoint | None:
    tokenizer = checkpoint.settings("tokenizer_config.json")
    base_tokenizer = files.read_settings(checkpoint.folder / "tokenizer_config.json")
    is_current = code == tokenizer.get("target_lang")
    # The stored weights include the adapter of the stored tokenizer's language.
    if is_current and (checkpoint.language_weights or code == base_tokenizer.get("target_lang")):
        return checkpoint
    selected = checkpoint.override_settings("tokenizer_config.json", {"target_lang": code})
    path = checkpoint.find_file([f"adapter.{code}.safetensors", f"adapter.{code}.bin"])
    if path is None:
        return selected if is_current or len(checkpoint.settings("vocab.json")) == 1 else None
    weights = files.read_weights(path)
    revision = f"{checkpoint.revision}+{changes.digest(weights)[:12]}"
    selected = replace(selected, revision=revision, language_weights=weights)
    return selected.with_output_layer(
        weights | (checkpoint.adapter.replacements if checkpoint.adapter else {})
    )
