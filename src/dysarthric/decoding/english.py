"""General English: the trigram model and dictionary that Carnegie Mellon ships with PocketSphinx.

Both are under its BSD licence, and neither was made from a dysarthric corpus.
"""

from bisect import bisect
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.ngram import NGramModel, read_sphinx
from dysarthric.emissions import Vocabulary

# Each ARPAbet phone with the IPA symbols that espeak and similar tools write for it.
IPA = {
    **{phone: phone.lower() for phone in "BDFKLMNPSVWZ"},
    **{"CH": "tʃ t͡ʃ", "DH": "ð", "G": "ɡ g", "HH": "h", "JH": "dʒ d͡ʒ", "NG": "ŋ", "R": "ɹ r"},  # noqa: RUF001
    **{"SH": "ʃ", "T": "t ɾ ʔ", "TH": "θ", "Y": "j", "ZH": "ʒ"},  # noqa: RUF001
    **{"AA": "ɑː ɑ ɒ", "AE": "æ a", "AH": "ə ʌ ɐ", "AO": "ɔː ɔ oː", "AW": "aʊ", "AY": "aɪ"},  # noqa: RUF001
    **{"EH": "ɛ e", "ER": "ɚ ɜː ɝ", "EY": "eɪ", "IH": "ɪ ᵻ", "IY": "iː i", "OW": "oʊ əʊ o"},  # noqa: RUF001
    **{"OY": "ɔɪ", "UH": "ʊ", "UW": "uː u"},  # noqa: RUF001
    **{"AA R": "ɑːɹ", "AO R": "ɔːɹ oːɹ", "EH R": "ɛɹ", "IH R": "ɪɹ", "UH R": "ʊɹ", "AH L": "əl"},  # noqa: RUF001
}


def _file(name: str) -> Path:
    # Found without an import, which would load the package's own recogniser.
    package = metadata.distribution("pocketsphinx")
    return Path(str(package.locate_file(f"pocketsphinx/model/en-us/{name}")))


@cache
def english_model() -> NGramModel:
    """A trigram model of 72,500 words."""
    return read_sphinx(_file("en-us.lm.bin"), name="CMU Sphinx English")


@cache
def english_pronunciations() -> dict[str, list[tuple[str, ...]]]:
    """CMUdict: each word's pronunciations in ARPAbet, without stress."""
    return _entries(_dictionary_lines())


def pronunciations_of(word: str) -> list[tuple[str, ...]]:
    """One word's entry in ``english_pronunciations``, if any, without parsing all the others."""
    lines = _dictionary_lines()
    # Its lines start with "word " or "word(2) ", and both sort before "word)".
    return _entries(lines[bisect(lines, word) : bisect(lines, f"{word})")]).get(word, [])


@cache
def _dictionary_lines() -> list[str]:
    return sorted(_file("cmudict-en-us.dict").read_text("utf-8").splitlines())


def _entries(lines: Iterable[str]) -> dict[str, list[tuple[str, ...]]]:
    words: dict[str, list[tuple[str, ...]]] = {}
    for line in lines:
        word, *phones = line.split()
        words.setdefault(word.partition("(")[0], []).append(tuple(phones))
    return words


def english_lexicon(vocabulary: Vocabulary) -> Lexicon:
    """Plain spelling, or CMUdict in the model's own symbols if it emits IPA phonemes."""
    if not vocabulary.is_phonetic:
        return Lexicon(vocabulary)
    known = {token.strip() for token in vocabulary.tokens}
    variants = {phone: [s for s in ipa.split() if s in known] for phone, ipa in IPA.items()}
    symbols = {phone: found[0] for phone, found in variants.items() if found}
    equivalents = {other: found[0] for found in variants.values() for other in found[1:]}
    pronunciations = {
        word: [way for phones in ways for way in _in_symbols(phones, symbols)]
        for word, ways in english_pronunciations().items()
    }
    return Lexicon(vocabulary, pronunciations, equivalents)


def _in_symbols(phones: tuple[str, ...], symbols: dict[str, str]) -> list[list[str]]:
    """Phone by phone, and again with the pairs that the model writes as one token."""
    joined: list[str] = []
    for phone in phones:
        if joined and (pair := f"{joined[-1]} {phone}") in symbols:
            joined[-1] = pair
        else:
            joined.append(phone)
    return [[symbols.get(phone, phone) for phone in way] for way in {phones: 0, tuple(joined): 0}]
