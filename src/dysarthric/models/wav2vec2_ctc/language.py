"""Telling which language a CTC checkpoint writes, so that English is never forced on another."""

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.checkpoint.model_card import read_card_languages
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary

# Models trained on LibriSpeech by fairseq list their letters by how often they occur there.
_LIBRISPEECH_LETTERS = "etaonihsrdlumwcfgypbvk'xjqz"


def language_of(checkpoint: Checkpoint) -> str:
    """The one language that the checkpoint names, as a tag; empty if none or several."""
    if chosen := checkpoint.settings("tokenizer_config.json").get("target_lang"):
        return str(chosen)
    if listed := read_card_languages(checkpoint):
        return listed[0] if len(listed) == 1 else ""
    try:
        letters = "".join(read_vocabulary(checkpoint).tokens).strip()
    except FileError:  # It was only pre-trained.
        return ""
    return "en" if letters == _LIBRISPEECH_LETTERS else ""
