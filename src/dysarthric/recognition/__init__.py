"""Recognisers: audio in, transcripts out."""

from typing import TYPE_CHECKING

import lazy_loader

from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.recognition.ctc import CTCRecognizer
from dysarthric.recognition.dictation import Dictated, Dictation
from dysarthric.recognition.presets import load_recognizer
from dysarthric.recognition.recognizer import Recognizer, Recording

if TYPE_CHECKING:
    from dysarthric.recognition import joint
else:
    # It imports torch, so it loads on first use.
    __getattr__ = lazy_loader.attach(__name__, ["joint"])[0]

__all__ = [
    "DEFAULT_MODEL",
    "CTCRecognizer",
    "Dictated",
    "Dictation",
    "Recognizer",
    "Recording",
    "joint",
    "load_recognizer",
]
