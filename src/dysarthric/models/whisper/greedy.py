"""Taking Whisper's likeliest token at each step, and ending the loops that this can fall into."""

from typing import NamedTuple

from dysarthric.models.whisper.decoder import Hearing
from dysarthric.models.whisper.tokens import Tokens


class Path(NamedTuple):
    """A sequence of tokens.

    Attributes:
        tokens: Without the prompt and the end.
        log_probs: One for each token.
        ended: False if the limit cut it off.
    """

    tokens: Tokens
    log_probs: list[float]
    ended: bool


def best_path(hearing: Hearing, limit: int) -> Path:
    """Decode greedily, to at most ``limit`` tokens."""
    tokens: Tokens = ()
    log_probs: list[float] = []
    for _ in range(min(limit, hearing.longest)):
        following = hearing.following([tokens])[0]
        if (token := int(following.argmax())) == hearing.alphabet.end:
            return Path(tokens, log_probs, ended=True)
        tokens += (token,)
        log_probs.append(float(following[token]))
    return Path(tokens, log_probs, ended=False)


def before_loop(tokens: Tokens) -> Tokens:
    """Cut the longest repetition that runs to the end, leaving its first turn."""
    return tokens[: find_loop(tokens)[0]]


def find_loop(tokens: Tokens) -> tuple[int, int]:
    """Find the longest repetition that runs to the end.

    Returns:
        The index at which its first cycle stops, and its period; ``(len(tokens), 0)`` if none.
    """
    loop = len(tokens), 0
    for period in range(1, len(tokens) // 2 + 1):
        length = len(tokens)
        while length > period and tokens[length - 1] == tokens[length - 1 - period]:
            length -= 1
        if len(tokens) - length >= period:
            loop = min(loop, (length, period))
    return loop
