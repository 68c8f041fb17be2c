"""The built-in vocabulary for a telephone, and its keys."""

from itertools import count
from os import PathLike
from pathlib import Path

from dysarthric import audio, storage
from dysarthric.commands.tones import dtmf
from dysarthric.text import normalize

_KEYS = {normalize(digit): digit for digit in "0123456789"}
_KEYS |= {"star": "*", "pound": "#", "hash": "#"}

TELEPHONY = (
    *_KEYS,
    *("answer", "hang up", "call", "redial", "yes", "no", "cancel", "repeat", "operator"),
    *("mute", "unmute", "speaker", "louder", "quieter", "voicemail", "help"),
    f"({' | '.join(_KEYS)}){{2-20}}",
    f"call ({' | '.join(_KEYS)}){{1-20}}",
)
"""The lines of a word list: digits, keys, call controls, and strings of 2 to 20 keys."""

HARD_TO_UNDO = ("hang up",)
"""These need confirmation unless the user says otherwise."""


def keys_of(text: str) -> str:
    """The keys that a command presses or calls, such as ``"41#"``; empty if it is another."""
    keys = [_KEYS.get(word, "") for word in text.removeprefix("call ").split()]
    return "".join(keys) if all(keys) else ""


def save_tones(keys: str, folder: str | PathLike[str]) -> Path:
    """Write the keys' DTMF tones to the next free ``tones-N.wav`` in a folder."""
    home = storage.expand_home(folder)
    path = next(p for number in count(1) if not (p := home / f"tones-{number}.wav").exists())
    storage.write_atomic(path, audio.encode_wav(dtmf(keys)))
    return path
