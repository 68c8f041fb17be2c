"""The language that a checkpoint's model card names."""

import huggingface_hub
import yaml

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import download, files
from dysarthric.models.checkpoint.contents import CheckpointContents
from dysarthric.models.checkpoint.language_tags import get_canonical_language


def read_card_languages(checkpoint: CheckpointContents) -> list[str]:
    """One tag for each language in the card. Values such as ``multilingual`` are left out.

    Raises:
        FileError: The card is on the hub, and neither cached nor reachable.
    """
    if (source := checkpoint.adapter_source) and source.folder != checkpoint.folder:
        tags = read_card_languages(source)
        # An adapter with another vocabulary may be for another language than its base model.
        base_vocabulary = files.read_settings(checkpoint.folder / "vocab.json")
        if tags or checkpoint.settings("vocab.json") != base_vocabulary:
            return tags
    snapshot = checkpoint.snapshot
    if snapshot and snapshot.name.startswith(download.ENGLISH_BY_DEFAULT):
        return ["en"]
    if snapshot and not snapshot.is_resolved(files.MODEL_CARD):
        reason = "its model card, which names its language, is not cached and cannot be downloaded"
        raise FileError(snapshot.name, f"{reason}; give --language, or connect once")
    try:
        card = huggingface_hub.metadata_load(checkpoint.folder / files.MODEL_CARD) or {}
    except (OSError, ValueError, yaml.YAMLError):
        return []
    values = card.get("language")
    tags_by_language: dict[str, str] = {}
    for value in values if isinstance(values, list) else [values]:
        # YAML reads Norwegian's unquoted tag as a boolean.
        tag = "no" if value is False else value
        if isinstance(tag, str) and (language := get_canonical_language(tag.strip())):
            tags_by_language.setdefault(language, tag.strip())
    return list(tags_by_language.values())
