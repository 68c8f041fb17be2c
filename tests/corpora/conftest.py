import zlib
from collections import Counter

import numpy as np
import pytest

import dysarthric as dy

NOISE = dy.Signal(np.random.default_rng(0).normal(0, 0.1, 12_000).astype(np.float32), 16_000)


class Constant(dy.Recognizer):
    """Hears the same in every clip."""

    def __init__(self, text):
        self.text = text

    @property
    def settings(self):
        return {"model": "constant", "preset": "exact"}

    def recognize(self, clips):
        return [dy.Transcript(self.text) for _ in clips]


@pytest.fixture
def hearing():
    return Constant


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, or else synthetic noise that differs for each name."""
    wav = dy.audio.encode_wav(NOISE)

    def write(name, content=None):
        if content is None:
            content = wav[:-4] + zlib.crc32(str(name).encode()).to_bytes(4)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def reasons():
    return lambda corpus: Counter(item.reason for item in corpus.skipped)
