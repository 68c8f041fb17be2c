"""Work that variants share, stored under a digest of all that decides it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from dysarthric import storage
from dysarthric.corpus import Corpus, Utterance, transformed
from dysarthric.datasets import fingerprints
from dysarthric.errors import FileError
from dysarthric.experiments.protocol import installed
from dysarthric.signal import Signal, Transform

EVALUATIONS, MODELS, SIGNALS = "evaluations", "models", "signals"


class Cache:
    """A folder of evaluations, models and transformed recordings."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._versions = folder, installed("torch")
        self._fingerprint = cache(fingerprints.of_audio)

    def place(self, kind: str, *causes: object) -> Path:
        """Where the work goes that these values decide."""
        digest = hashlib.sha256(ascii((self._versions, causes)).encode())
        return self._folder / kind / digest.hexdigest()[:20]

    def identify(self, utterances: Iterable[Utterance]) -> str:
        """Changes with any recording's audio or labels."""
        described = [
            (u.id, u.speaker, u.text, u.take, u.severity, u.day, u.extra, self._fingerprint(u))
            for u in utterances
        ]
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def signal(self, utterance: Utterance, transform: Transform, *causes: object) -> Signal:
        """The transformed audio, computed once. The causes must decide the transform."""
        fingerprint = self._fingerprint(utterance)
        path = self.place(SIGNALS, fingerprint, *causes)
        with suppress(OSError, SafetensorError):
            stored = safetensors.numpy.load_file(path)
            return Signal(stored["data"], stored["rate"].item())
        made = transform(utterance.load())
        arrays = {"data": np.ascontiguousarray(made.data), "rate": np.array([made.rate])}
        # Two recordings with the same audio may be written at once, and then one of them fails.
        with suppress(FileError):
            storage.write_atomic(path, safetensors.numpy.save(arrays))
        return made

    def transformed(self, corpus: Corpus, transform: Transform, *causes: object) -> Corpus:
        """The same takes, with audio from ``signal``."""

        def copy(utterance: Utterance) -> Utterance:
            return transformed(utterance, lambda _: self.signal(utterance, transform, *causes))

        return corpus.containing(map(copy, corpus))

    def remove(self, path: Path | str) -> None:
        """Remove a ``place``, or all of a kind."""
        storage.remove_folder(self._folder / path if isinstance(path, str) else path)
