"""Reading the binary trigram model that ships with PocketSphinx.

The file holds a title, the order and the counts, three tables of 65,536 values, the unigrams,
the bit-packed bigrams and trigrams, and the words. Its tree is laid out like ours.
"""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.kernels import inner_kernel, int64, kernel
from dysarthric.decoding.ngram.model import GRAM, NGramModel, Trie
from dysarthric.errors import FileError
from dysarthric.signal import Floats

_TITLE = b"Trie Language Model\x03"
_CODE_BITS = 16
_LOG_BASE = np.float32(math.log(1.0001))
_UNIGRAM = np.dtype([("log_prob", "<f4"), ("backoff", "<f4"), ("children", "<i4")])


def read_sphinx(path: Path, name: str) -> NGramModel:
    """Read a trigram model in PocketSphinx's ``.lm.bin`` format."""
    data = np.fromfile(path, np.uint8)
    if data[: len(_TITLE)].tobytes() != _TITLE:
        raise FileError(path, "not a PocketSphinx trigram model; reinstall pocketsphinx")
    size, bigrams, trigrams, _ = np.frombuffer(data, "<u4", 4, len(_TITLE)).tolist()
    at = len(_TITLE) + 16
    tables = np.frombuffer(data, "<f4", 3 << _CODE_BITS, at).reshape(3, -1) * _LOG_BASE
    at += tables.nbytes
    unigrams = np.frombuffer(data, _UNIGRAM, size + 1, at)
    at += unigrams.nbytes
    trie = np.zeros(size + bigrams + trigrams + 2, GRAM)
    words = trie[: size + 1]
    words["word"], words["children"] = np.arange(size + 1), unigrams["children"] + size
    for field in ("log_prob", "backoff"):
        words[field] = unigrams[field] * _LOG_BASE

    def unpack(start: int, count: int, log_probs: Floats, widths: tuple[int, int]) -> None:
        nonlocal at
        record_bits = size.bit_length() + _CODE_BITS + sum(widths)
        packed = np.frombuffer(data, np.uint8, ((count + 1) * record_bits + 7) // 8 + 8, at)
        at += len(packed)
        grams = trie[start : start + count + 1]
        _unpack(packed, size.bit_length(), *widths, log_probs, tables[1], grams)

    # The header counts a few more n-grams than the file holds, so each order ends where the
    # children of the one before it do.
    first_trigram = int(words["children"][-1])
    unpack(size, bigrams, tables[0], (_CODE_BITS, trigrams.bit_length()))
    trie["children"][size : first_trigram + 1] += first_trigram
    total = int(trie["children"][first_trigram])
    unpack(first_trigram, trigrams, tables[2], (0, 0))
    trie["children"][first_trigram:] = total
    names = data[at + 4 :].tobytes().decode().split("\0")[:size]
    return NGramModel(name, names, 3, trie[: total + 1])


@kernel
def _unpack(
    packed: NDArray[np.uint8], word_bits: int, backoff_bits: int, child_bits: int,
    log_probs: Floats, backoffs: Floats, grams: Trie,
) -> None:  # fmt: skip
    """Read records of a word, a back-off's code, a log-probability's code and a first child."""
    for at in range(len(grams)):
        gram, bit = grams[at], at * (word_bits + backoff_bits + _CODE_BITS + child_bits)
        gram.word = _bits(packed, bit, word_bits)
        codes = _bits(packed, bit + word_bits, backoff_bits + _CODE_BITS)
        gram.log_prob = log_probs[codes >> backoff_bits]
        gram.backoff = backoffs[codes & (len(backoffs) - 1)] if backoff_bits else 0
        gram.children = _bits(packed, bit + word_bits + backoff_bits + _CODE_BITS, child_bits)


@inner_kernel
def _bits(packed: NDArray[np.uint8], start: int, width: int) -> int:
    """A little-endian number of up to 57 bits."""
    window = 0
    for byte in range(8):
        window |= int64(packed[(start >> 3) + byte]) << (8 * byte)
    return (window >> (start & 7)) & ((1 << width) - 1)
