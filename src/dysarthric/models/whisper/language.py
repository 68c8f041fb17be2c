"""The language that a Whisper checkpoint transcribes by default."""

from typing import Any

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.checkpoint.model_card import read_card_languages
from dysarthric.models.whisper.tokens import is_multilingual, read_tokenizer


def read_default_language(checkpoint: Checkpoint) -> str:
    """The one in its generation settings, its tokenizer or its card, in that order; else ``en``."""
    if not is_multilingual(checkpoint):
        return "en"
    generation = checkpoint.settings("generation_config.json")
    language = generation.get("language") or _read_forced_language(checkpoint, generation)
    language = language or checkpoint.settings("tokenizer_config.json").get("language")
    if language:
        return _parse_language(checkpoint, language)
    tags = read_card_languages(checkpoint)
    return tags[0] if len(tags) == 1 else "en"


def _read_forced_language(checkpoint: Checkpoint, generation: dict[str, Any]) -> str | None:
    """The language token in ``forced_decoder_ids``, which older checkpoints use."""
    if generation.get("task"):
        return None
    forced_ids = generation.get("forced_decoder_ids")
    forced_ids = forced_ids or checkpoint.settings("config.json").get("forced_decoder_ids")
    try:
        token_id = dict(forced_ids or ()).get(1)
        token = str(read_tokenizer(checkpoint).id_to_token(token_id)) if token_id else ""
    except (OverflowError, TypeError, ValueError) as error:
        reason = f"damaged model file: forced_decoder_ids={forced_ids!r}"
        raise FileError(checkpoint.name, f"{reason}, expected [position, id] pairs") from error
    return token if token.startswith("<|") and len(token.strip("<|>")) <= 3 else None


def _parse_language(checkpoint: Checkpoint, value: object) -> str:
    """transformers accepts a code (``fr``), a token (``<|fr|>``) or a name (``French``)."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    name = str(value).lower().strip("<|>")
    if len(name) == 2:
        return name
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    if name not in LANGUAGES and name not in TO_LANGUAGE_CODE:
        reason = f"its settings have language={value!r}, which is not one of Whisper's languages"
        raise FileError(checkpoint.name, f"{reason}; give --language")
    return str(TO_LANGUAGE_CODE.get(name, name))
