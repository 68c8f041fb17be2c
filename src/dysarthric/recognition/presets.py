"""Loading a recogniser by model name, preset and decoder options."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from dysarthric import decoding
from dysarthric.choices import require_known
from dysarthric.defaults import DEFAULT_MODEL, DEFAULT_PRESET, JOINT_WHISPER, PRESETS
from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.garbage import rare_full_collections
from dysarthric.recognition.ctc import CTCRecognizer
from dysarthric.recognition.recognizer import Origin, Recognizer
from dysarthric.text import is_english

if TYPE_CHECKING:
    from dysarthric.decoding.supplied import Lines
    from dysarthric.models.checkpoint import Checkpoint

# Attention's cost grows with the square of the length, so even `exact` has to stop somewhere.
_EXACT_WHOLE_SECONDS = 120.0
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}([-_]\w+)*", re.IGNORECASE)


@rare_full_collections()
def load_recognizer(
    model: str | PathLike[str] = DEFAULT_MODEL,
    *,
    preset: str = DEFAULT_PRESET,
    device: str | None = None,
    language: str | None = None,
    words: "Lines | None" = None,
    min_confidence: float | None = None,
    boost: "Lines | None" = None,
    lm_text: "Lines | None" = None,
    lm: str | PathLike[str] | None = None,
    lexicon: "Lines | None" = None,
    trim: bool | None = None,
    match_tempo: bool = True,
) -> Recognizer:
    """Load a recogniser. A hub model is downloaded once, and then works offline.

    ``words``, ``boost``, ``lm_text`` and ``lexicon`` each take a file's path or a list of lines.

    Args:
        model: A hub name, optionally with ``@revision``, or a model folder, of a CTC model, of
            Whisper or of a PEFT adapter for either; or a profile.
        preset: ``fast``; ``accurate``, which also listens with Whisper; or ``exact``, for what
            transformers gives clip by clip in float32.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        language: The language spoken, such as ``"en"``. By default the one that the model names.
        words: A word list or grammar. Anything else is rejected, with an empty text.
        min_confidence: With ``words``, also reject what is less sure than this, from 0 to 1.
        boost: Words, names and phrases to favour.
        lm_text: Sentences like those expected, to mix into the language model.
        lm: An ARPA file to use instead of the general English model.
        lexicon: Pronunciations: on each line a word, and then the model's tokens.
        trim: Whether to shorten pauses first. By default every preset but ``exact`` does.
        match_tempo: Where pauses are shortened, also speed each slow English clip up, but not
            under ``exact``. A profile or a fine-tuned model keeps the tempo of its training.
    """
    require_known("preset", preset, PRESETS)
    check_language(language)
    if words is not None and any(option is not None for option in (boost, lm_text, lm)):
        raise DysarthricError(
            "a word list allows nothing else, so it takes no boost or language model"
        )
    if words is None and min_confidence is not None:
        raise DysarthricError("a least confidence needs a word list")
    grammar = None if words is None else decoding.Grammar.of(words)
    # A personalised copy is built from the same options, and an iterator would be used up.
    boost, lm_text, lexicon = (
        list(lines) if isinstance(lines, Iterator) else lines for lines in (boost, lm_text, lexicon)
    )
    options = _Options(
        preset,
        device,
        language,
        grammar,
        min_confidence,
        boost,
        lm_text,
        lm,
        lexicon,
        trim,
        match_tempo,
    )

    from dysarthric.models.checkpoint import Checkpoint

    return options.load(Checkpoint.find(model, defer_weights=True))


def spoken_language(checkpoint: "Checkpoint", stated: str | None) -> str:
    """The stated language, or else the model's own; empty if it names none."""
    from dysarthric.models import whisper
    from dysarthric.models.wav2vec2_ctc.language import language_of

    check_language(stated)
    if known := stated or checkpoint.lineage.language:
        return known
    if whisper.is_whisper(checkpoint):
        return whisper.read_default_language(checkpoint)
    return language_of(checkpoint)


def check_language(language: str | None) -> None:
    """Refuse what is not a language tag."""
    if language is not None and not (_LANGUAGE_TAG.fullmatch(language) or is_english(language)):
        raise DysarthricError(f"{language!r} is not a language tag, such as en, en-GB or yue")


@dataclass(frozen=True)
class _Options:
    """The arguments of ``load_recognizer`` but for the model, checked."""

    preset: str
    device: str | None
    language: str | None
    grammar: "decoding.Grammar | None"
    min_confidence: float | None
    boost: "Lines | None"
    lm_text: "Lines | None"
    lm: str | PathLike[str] | None
    lexicon: "Lines | None"
    trim: bool | None
    match_tempo: bool

    @property
    def exact(self) -> bool:
        return self.preset == "exact"

    @property
    def is_steered(self) -> bool:
        return any(each is not None for each in (self.boost, self.lm_text, self.lm, self.lexicon))

    def load(self, checkpoint: "Checkpoint") -> Recognizer:
        from dysarthric.models import whisper

        language = spoken_language(checkpoint, self.language)
        checkpoint = checkpoint.with_language(language)
        build = self._whisper if whisper.is_whisper(checkpoint) else self._ctc
        recognizer = build(checkpoint, language)
        recognizer.origin = Origin(checkpoint, language, self.device, self.load)
        return recognizer

    def _whisper(self, checkpoint: "Checkpoint", language: str) -> Recognizer:
        from dysarthric.models import whisper
        from dysarthric.recognition.whisper import WhisperRecognizer

        if self.preset == "accurate":
            raise DysarthricError("the accurate preset adds Whisper itself; give it a CTC model")
        if self.is_steered or self.grammar or self.trim is not None:
            raise DysarthricError(
                "Whisper alone takes no word list, boost, language model, lexicon or trimming"
            )
        network = whisper.load(checkpoint, exact=self.exact, device=self.device, language=language)
        return WhisperRecognizer(network, guard=not self.exact, labels={"preset": self.preset})

    def _ctc(self, checkpoint: "Checkpoint", language: str) -> Recognizer:
        from dysarthric.decoding.choice import UNKNOWN_LANGUAGE
        from dysarthric.models import wav2vec2_ctc, whisper

        if self.preset == "accurate" and not language:
            raise DysarthricError(UNKNOWN_LANGUAGE)
        acoustic = wav2vec2_ctc.load(checkpoint, exact=self.exact, device=self.device)
        labels = {"model": checkpoint.name, "preset": self.preset, "revision": checkpoint.revision}
        trim = not self.exact if self.trim is None else self.trim
        # The typical rate is that of English, and a trained model expects its training's tempo.
        is_stock = is_english(language) and not checkpoint.lineage.corpora
        matches_tempo = self.match_tempo and is_stock and trim and not self.exact
        recognizer = CTCRecognizer(
            acoustic,
            self._decoder(acoustic.vocabulary, language, checkpoint),
            trim=trim,
            tempo=None if matches_tempo else checkpoint.lineage.tempo,
            labels={**labels, "language": language or "not stated"},
        )
        if self.exact:
            recognizer.whole_seconds = _EXACT_WHOLE_SECONDS
        if self.preset != "accurate":
            return recognizer
        from dysarthric.recognition.joint import JointRecognizer

        second = whisper.load(JOINT_WHISPER, device=self.device, language=language)
        return JointRecognizer(recognizer, second, is_adapted=checkpoint.is_adapted)

    def _decoder(
        self, vocabulary: Vocabulary, language: str, checkpoint: "Checkpoint"
    ) -> decoding.Decoder:
        lineage = checkpoint.lineage
        searches = self.is_steered or _searches_by_default(vocabulary, language, self.exact)
        if not (self.grammar or searches):
            return decoding.greedy
        spelling = decoding.build_lexicon(vocabulary, language, self.lexicon)
        spelling = spelling.with_variants(lineage.pronunciations)
        if self.grammar:
            return decoding.GrammarDecoder(
                self.grammar,
                spelling,
                min_confidence=self.min_confidence or 0.0,
                english=is_english(language),
            )
        return decoding.beam_decoder(
            spelling,
            language,
            lm=self.lm,
            lm_text=self.lm_text,
            boost=self.boost,
            own_phrases=list(lineage.phrases.values()),
            is_adapted=checkpoint.is_adapted,
        )


def _searches_by_default(vocabulary: Vocabulary, language: str, exact: bool) -> bool:
    """``exact`` is greedy, except that phonemes give no words without a search."""
    return is_english(language) and (vocabulary.is_phonetic or not exact)
