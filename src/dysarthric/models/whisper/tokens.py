"""Whisper's word pieces and control tokens."""

from collections.abc import Sequence
from typing import TypeAlias

from tokenizers import Tokenizer

from dysarthric.errors import DysarthricError, FileError
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.checkpoint.language_tags import match_language

Tokens: TypeAlias = tuple[int, ...]

_ENGLISH_ONLY_SIZE = 51_864


class Alphabet:
    """Converts between text and tokens, for transcribing one language.

    Attributes:
        language: Whisper's code for it.
        prompt: The control tokens that every transcript follows.
        end: The token that ends a transcript. Every later one is a control token.
        no_speech: What follows the first token of the prompt when nobody speaks.
        earlier: The token that introduces what was said before the audio.
        banned: Tokens that only start captions of sounds, speakers' names and the like.
        banned_first: Tokens that may not start a transcript.
    """

    def __init__(self, checkpoint: Checkpoint, language: str) -> None:
        self._tokenizer = read_tokenizer(checkpoint)
        config = checkpoint.settings("config.json") | checkpoint.settings("generation_config.json")
        self.end, start, translate, transcribe, no_times = (
            self._control(checkpoint, name)
            for name in (
                "endoftext",
                "startoftranscript",
                "translate",
                "transcribe",
                "notimestamps",
            )
        )
        # It is named nocaptions in older checkpoints and nospeech in newer ones.
        self.no_speech = no_times - 1
        self.earlier = self._control(checkpoint, "startofprev")
        codes = {
            str(self._tokenizer.id_to_token(token)).strip("<|>"): (token, transcribe)
            for token in range(start + 1, translate)
        }
        tasks: dict[str, Tokens] = {**codes} if is_multilingual(checkpoint) else {"en": ()}
        if not (matches := match_language(language.strip(), tasks)):
            raise DysarthricError(
                f"{checkpoint.name} has no language {language!r}; it has {', '.join(sorted(tasks))}"
            )
        self.language = matches[0]
        self.prompt: Tokens = (start, *tasks[self.language], no_times)
        self.banned = [token for token in config.get("suppress_tokens") or () if token < self.end]
        self.banned_first = list(config.get("begin_suppress_tokens") or ())

    def encode(self, text: str) -> Tokens:
        """The tokens of a text, which starts with a space if Whisper wrote it."""
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens, with its case and punctuation."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def _control(self, checkpoint: Checkpoint, name: str) -> int:
        token: int | None = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise FileError(checkpoint.name, "it lacks Whisper's tokenizer; save its processor too")
        return token


def is_multilingual(checkpoint: Checkpoint) -> bool:
    """False for an English-only checkpoint, whose prompt has no language token."""
    config = checkpoint.settings("config.json") | checkpoint.settings("generation_config.json")
    return bool(config.get("is_multilingual", config.get("vocab_size", 0) > _ENGLISH_ONLY_SIZE))


def read_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    """The checkpoint's tokenizer, from ``tokenizer.json`` or the older files."""
    path = checkpoint.get_settings_directory("tokenizer.json") / "tokenizer.json"
    try:
        if path.exists():
            return Tokenizer.from_file(str(path))
        # Older checkpoints spread it over several files, which transformers takes seconds to join.
        from transformers import WhisperTokenizer

        older = WhisperTokenizer.from_pretrained(path.parent)
        tokenizer: Tokenizer = older.backend_tokenizer
        return tokenizer
    # The tokenizers library raises nothing more specific.
    except Exception as error:
        raise FileError(checkpoint.name, "its tokenizer is damaged or missing") from error
