"""Reading a checkpoint's tokenizer as a ``Vocabulary``."""

from typing import Any

from dysarthric.emissions import Vocabulary
from dysarthric.errors import FileError
from dysarthric.models.checkpoint import Checkpoint

_MARKERS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
_SENTENCEPIECE_SPACE = "\u2581"


def read_vocabulary(checkpoint: Checkpoint) -> Vocabulary:
    """What each output writes, in lower case. Phonemes are written as separate words."""
    config = checkpoint.settings("config.json")
    tokenizer = checkpoint.read_tokenizer_settings()
    names = {index: name for name, index in _token_ids(checkpoint, tokenizer).items()}
    markers = {tokenizer.get(key, default) for key, default in _MARKERS.items()}
    delimiter = tokenizer.get("word_delimiter_token", "|")
    is_phonetic = "Phoneme" in (tokenizer.get("tokenizer_class") or "")
    blank = config.get("pad_token_id") or 0

    def text(index: int) -> str:
        name: str | None = names.get(index)
        if name is None or name in markers or index == blank:
            return ""
        if name == delimiter:
            return " "
        return f" {name}" if is_phonetic else name.replace(_SENTENCEPIECE_SPACE, " ").lower()

    return Vocabulary(tuple(map(text, range(config.get("vocab_size", len(names))))), blank)


def _token_ids(checkpoint: Checkpoint, tokenizer: dict[str, Any]) -> dict[str, int]:
    if ids := checkpoint.settings("vocab.json"):
        # Multilingual checkpoints keep one vocabulary for each language.
        language = ids.get(tokenizer.get("target_lang") or "")
        if isinstance(language, dict):
            return language
        if any(isinstance(value, dict) for value in ids.values()):
            raise FileError(
                checkpoint.name, "it has a vocabulary for each language; give --language"
            )
        return ids
    if ids := checkpoint.settings("tokenizer.json").get("model", {}).get("vocab"):
        return ids if isinstance(ids, dict) else {name: i for i, (name, _) in enumerate(ids)}
    raise FileError(
        checkpoint.name, "it has no vocabulary, so it must be fine-tuned before it can transcribe"
    )
