"""The choices behind a fused recogniser."""

import unicodedata
from dataclasses import dataclass, replace
from os import PathLike
from typing import Self

from dysarthric import storage, video
from dysarthric.audio import AudioFile
from dysarthric.audio.segments import AudioSegment
from dysarthric.corpus import Corpus, Stream, Utterance, original
from dysarthric.datasets import locales
from dysarthric.defaults import FUSION_RECORD
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.text import base_language, is_english

SYSTEMS = ("audio", "concatenated", "gated", "bayesian")
"""How the second stream joins the audio: not at all, plainly, by a gate, or by a Bayesian gate."""

SIZES = {"dependent": (5, 500), "independent": (6, 2000)}
"""The hidden layers and their units in the paper's speaker-dependent and -independent systems."""

LIPS, PITCH, EMA = "lips", "pitch", "ema"
RECORD, WEIGHTS = FUSION_RECORD, "fusion.safetensors"

_WRITTEN_WITHOUT_SPACES = ("yue", "zh", "cmn", "nan", "hak", "wuu", "ja")


@dataclass(frozen=True)
class Recipe:
    """How the systems are built and trained.

    Attributes:
        stream: ``lips``, ``pitch``, ``ema`` or any other stream of the utterances. By default
            lips if the corpus has video, else its articulator tracks, else pitch.
        layers: How many hidden layers.
        width: Units in each.
        epochs: Passes over the data in each of the two stages.
        language: The one spoken. By default the corpus's locale, or English.
        tolerance: How far the stream's duration may be from the audio's, in seconds.
        seed: Decides the first weights and every draw.
    """

    stream: str = ""
    layers: int = SIZES["dependent"][0]
    width: int = SIZES["dependent"][1]
    epochs: int = 30
    language: str = ""
    tolerance: float = 0.25
    seed: int = 0

    def __post_init__(self) -> None:
        Limits("layers", 1, 32, whole=True).check(self.layers)
        Limits("width", 1, 8192, whole=True).check(self.width)
        Limits("epochs", 1, 10_000, whole=True).check(self.epochs)
        Limits("the tolerance in seconds", 0, 60).check(self.tolerance)
        Limits("the seed", 0, 2**32, whole=True).check(self.seed)

    @property
    def is_by_character(self) -> bool:
        """Whether the language is written without spaces, as Cantonese is."""
        return base_language(self.language) in _WRITTEN_WITHOUT_SPACES

    def settled(self, corpus: Corpus) -> Self:
        """With the stream and the language that this corpus implies, where none was given."""
        if not corpus:
            raise DysarthricError("the corpus has no recordings")
        language = self.language or locales.language_of(corpus[0].extra)
        locales.check(corpus, language)
        if is_english(language) and 2 * sum(_is_east_asian(u.text) for u in corpus) > len(corpus):
            raise DysarthricError("the texts are not English; give --language, such as yue")
        names = {name for utterance in corpus for name in utterance.streams} - {"audio"}
        if self.stream not in ("", LIPS, PITCH, *names):
            known = ", ".join(sorted({LIPS, PITCH, *names}))
            raise DysarthricError(f"the corpus has no stream {self.stream!r}; choose from {known}")
        if not (self.stream or LIPS in names):
            files = {getattr(original(u).streams["audio"], "path", None) for u in corpus}
            if any(map(video.is_video, filter(None, files))):
                names.add(LIPS)
        stream = self.stream or next((name for name in (LIPS, EMA) if name in names), PITCH)
        return replace(self, stream=stream, language=language)


def source_of(utterance: Utterance, stream: str) -> Stream | None:
    """What loads the stream. Without a video of their own, lips come from the audio's file."""
    sound = utterance.streams["audio"]
    if stream == LIPS and LIPS not in utterance.streams:
        if isinstance(sound, AudioSegment):
            return video.MouthFile(sound.path, sound.span)
        if isinstance(sound, AudioFile):
            return video.MouthFile(sound.path)
    return utterance.streams.get(stream)


def is_model(folder: str | PathLike[str]) -> bool:
    """Whether ``train`` saved a model here."""
    return (storage.expand_home(folder) / RECORD).is_file()


def _is_east_asian(text: str) -> bool:
    return any(each.isalpha() and unicodedata.east_asian_width(each) == "W" for each in text)
