"""Recognising a recording again, without keeping its audio or its name."""

import hashlib

from dysarthric.corpus import Utterance, original
from dysarthric.datasets import duplicates, identifiers
from dysarthric.errors import AudioError
from dysarthric.text.v1 import normalize_v1

_LENGTH = 16


def of_audio(utterance: Utterance) -> str:
    """The same for a moved, renamed or relabelled file; empty if it cannot be read."""
    try:
        if path := utterance.path:
            if not path.is_file():
                return ""
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
        return hashlib.sha256(utterance.load().data.tobytes()).hexdigest()[:_LENGTH]
    except (OSError, AudioError):
        return ""


def of_take(utterance: Utterance) -> str:
    """The same for every microphone and every altered copy of one act of speaking."""
    return _of_labels(utterance, utterance.take or utterance.id)


def of_name(utterance: Utterance) -> str:
    """The same for a file that was converted or edited in its folder; empty if it has no file."""
    path = utterance.path
    return _of_labels(utterance, utterance.day, path.parent.name, path.stem) if path else ""


def every(utterance: Utterance) -> tuple[str, ...]:
    """Two utterances that share any of these are the same take."""
    source = original(utterance)
    keys = of_audio(source), of_take(utterance), of_name(source), _hash_path_take(utterance)
    return tuple(filter(None, keys))


def _hash_path_take(utterance: Utterance) -> str:
    """``of_take`` as in stored models whose default takes were digests of absolute paths.

    Only this links a recording to the other microphone that such a model was trained on.
    """
    location = duplicates.get_audio_location(utterance)
    take = location and identifiers.get_path_take(utterance.take, *location)
    return _of_labels(utterance, take) if take else ""


def _of_labels(utterance: Utterance, *more: str) -> str:
    labels = (utterance.speaker, *more, normalize_v1(utterance.text))
    return hashlib.sha256(ascii(labels).encode()).hexdigest()[:_LENGTH]
