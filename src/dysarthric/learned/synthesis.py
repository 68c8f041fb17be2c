"""Synthetic speech, to add words that nobody recorded to a training set."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from dysarthric import extras, storage
from dysarthric.audio import conform
from dysarthric.augmentation.dysarthria import SEVERITY, simulate_dysarthria
from dysarthric.corpus import SYNTHETIC, Corpus, Utterance
from dysarthric.decoding.english import IPA, english_pronunciations
from dysarthric.errors import DysarthricError, FileError
from dysarthric.signal import Signal
from dysarthric.text import is_english, normalize

DEFAULT_VOICE = "en_US-ljspeech-medium"
MAX_CHARACTERS = 1000
"""The longest text. The network's time grows with the square of a text's length."""

_REPOSITORY = "rhasspy/piper-voices"
_HUB_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")
_CLAUSE_END = re.compile(r"[,;:.?!]\s")
_PHONE = re.compile(r"([A-Z]+)([012]?)")
_STRESS_MARKS = {"1": "\u02c8", "2": "\u02cc"}
_STRESSED = {"AH": "ʌ", "ER": "ɜː"}
_BEFORE_NO_VOWEL = "(?![\u02c8\u02ccaeiouæɑɔəɚɛɜɪʊʌ])"  # noqa: RUF001
# The default voice speaks American English, but learned it from British symbols.
_TO_BRITISH = {
    "ɚ": "əɹ",
    "oʊ": "əʊ",
    "æ": "a",
    "ɑː(?!ɹ)": "ɒ",  # noqa: RUF001
    f"ɛɹ{_BEFORE_NO_VOWEL}": "eə",
    f"ɪɹ{_BEFORE_NO_VOWEL}": "iə",
    f"ʊɹ{_BEFORE_NO_VOWEL}": "ʊə",
    f"ɹ{_BEFORE_NO_VOWEL}": "",
}
_WEAK_VOWELS = {"AH", "ER", "IH"}
_WEAK_WORDS = {"a", "an", "and", "at", "for", "in", "is", "of", "the", "to", "was"}
_STRESS_BEFORE_ENDING = re.compile(r"([st]ion|ic)s?$")


class Voice:
    """An English Piper voice: call it with a text to get audio. A text always sounds the same.

    Args:
        name: A voice of ``rhasspy/piper-voices`` on the hub, or the path of an ``.onnx`` file
            that has its ``.onnx.json`` beside it.
        pronunciations: Words in ARPAbet, such as ``{"baclofen": "B AE1 K L OW0 F EH2 N"}``, in
            place of the CMU dictionary's. Without the digits of stress, stress is guessed.

    Raises:
        DysarthricError: The voice cannot be loaded, or a pronunciation is not ARPAbet.
    """

    def __init__(
        self,
        name: str | PathLike[str] = DEFAULT_VOICE,
        pronunciations: Mapping[str, str] | None = None,
    ) -> None:
        self._own = {
            normalize(word): _symbols(word, phones.upper().split())
            for word, phones in (pronunciations or {}).items()
        }
        onnxruntime = extras.require("synthesis")
        network, settings = (_file(str(name), ending) for ending in ("", ".json"))
        try:
            config = json.loads(settings.read_bytes())
            self._ids, self._rate = config["phoneme_id_map"], config["audio"]["sample_rate"]
            language = config["espeak"]["voice"]
            self._speaker = {"sid": np.array([0])} if config["num_speakers"] > 1 else {}
            self._session = onnxruntime.InferenceSession(network)
        # The runtime's errors share no base of their own.
        except Exception as error:
            raise FileError(name, f"not a Piper voice ({type(error).__name__})") from error
        if not is_english(language):
            raise FileError(name, f"only English voices work, and this one speaks {language!r}")
        self._accent = {} if language.lower() == "en-us" else _TO_BRITISH

    def phonemes(self, text: str) -> str:
        """The text in IPA, as the voice reads it.

        Raises:
            DysarthricError: It has no words, is too long, or has a word that is not known.
        """
        if len(text) > MAX_CHARACTERS:
            raise DysarthricError(f"a text has over {MAX_CHARACTERS} characters; cut it up")
        clauses = [words for part in _CLAUSE_END.split(text) if (words := normalize(part).split())]
        if not clauses:
            raise DysarthricError(f"there are no words to speak in {text!r}")
        symbols = ", ".join(" ".join(map(self._word, words)) for words in clauses) + "."
        for pattern, replacement in self._accent.items():
            symbols = re.sub(pattern, replacement, symbols)
        return symbols

    def __call__(self, text: str) -> Signal:
        """Audio of shape (samples,), at the voice's own rate."""
        # Piper marks the start and the end, and pads after every symbol.
        symbols = "_".join(f"^{self.phonemes(text)}$")
        ids = [index for symbol in symbols for index in self._ids[symbol]]
        inputs = {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            # No noise in the sound or in the durations, since it cannot be seeded.
            "scales": np.array([0, 1, 0], np.float32),
        }
        return Signal(self._session.run(None, inputs | self._speaker)[0].ravel(), self._rate)

    def _word(self, word: str) -> str:
        if word in self._own:
            return self._own[word]
        if word not in english_pronunciations():
            raise DysarthricError(
                f"the dictionary lacks {word!r}; give its ARPAbet in the voice's pronunciations"
            )
        return _symbols(word, english_pronunciations()[word][0])


def spoken(
    texts: Iterable[str],
    voice: Callable[[str], Signal],
    *,
    severity: float = 0.0,
    seed: int = 0,
    name: str = "voice",
    progress: Callable[[int, int], None] | None = None,
) -> Corpus:
    """A corpus of synthetic speech, held in memory at 16 kHz. Blank texts are passed over.

    Args:
        texts: One for each utterance. Utterances of one text and ``name`` share a take.
        voice: A ``Voice``, or any function from a text to audio.
        severity: From 0 to 1, for ``simulate_dysarthria``.
        seed: For its random draws.
        name: The speaker is ``synthetic-NAME``. Give each voice its own.
        progress: Called with the texts done and the texts in all.
    """
    SEVERITY.check(severity)
    if isinstance(texts, str):
        raise DysarthricError("give a list of texts, not one string")
    texts = [text.strip() for text in texts if text.strip()]
    if isinstance(voice, Voice):
        for text in texts:
            voice.phonemes(text)  # An unknown word is named before any long work.
    rng, speaker, utterances = np.random.default_rng(seed), f"synthetic-{name}", []
    for number, text in enumerate(texts, start=1):
        clip = simulate_dysarthria(conform(voice(text)), severity, rng)
        take = f"{speaker}/{normalize(text)}"
        label, streams = f"{take}~{severity:g}.{seed}.{number}", {"audio": partial(conform, clip)}
        utterances.append(Utterance(label, speaker, text, take, streams, severity=SYNTHETIC))
        if progress:
            progress(number, len(texts))
    return Corpus(tuple(utterances), name="synthetic speech")


def _symbols(word: str, written: Sequence[str]) -> str:
    """From ARPAbet to the IPA that Piper's voices were trained on."""
    phones = [found.groups() for p in written if (found := _PHONE.fullmatch(p)) and found[1] in IPA]
    if not written or len(phones) < len(written):
        raise DysarthricError(f"{word!r}: {' '.join(written)!r} is not ARPAbet, such as 'K AE1 T'")
    if not any(stress for _, stress in phones):
        at = _likely_stress(word, written)
        phones = [(phone, "1" if index == at else "") for index, phone in enumerate(written)]
    symbols = ""
    for phone, stress in phones:
        plain, mark = IPA[phone].split()[0], _STRESS_MARKS.get(stress, "")
        symbols += mark + _STRESSED.get(phone, plain) if mark else plain
    return symbols


def _likely_stress(word: str, phones: Sequence[str]) -> int | None:
    """Which phone is stressed, which this edition of the dictionary does not say."""
    vowels = [index for index, phone in enumerate(phones) if phone[0] in "AEIOU"]
    if word in _WEAK_WORDS or not vowels:
        return None
    if _STRESS_BEFORE_ENDING.search(word):
        return vowels[-2:][0]
    if word.endswith(("y", "ow")) and phones[-1] in ("IY", "OW"):
        vowels = vowels[:-1] or vowels
    return next((index for index in vowels if phones[index] not in _WEAK_VOWELS), vowels[0])


def _file(name: str, ending: str) -> Path:
    if not (parts := _HUB_NAME.fullmatch(name)):
        if not (path := storage.expand_home(name + ending)).is_file():
            raise FileError(path, f"no such file; give one, or a hub voice like {DEFAULT_VOICE}")
        return path

    import huggingface_hub

    from dysarthric import hub

    locale, language, speaker, quality = parts.groups()
    file = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx{ending}"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(_REPOSITORY, file), str):
        return Path(cached)
    with hub.downloading(name, _REPOSITORY):
        return Path(huggingface_hub.hf_hub_download(_REPOSITORY, file))
