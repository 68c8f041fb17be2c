"""Weighing the candidates of a CTC decoder and of Whisper for one stretch of audio."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from dysarthric import decoding
from dysarthric.decoding import BeamDecoder, Decoder, GrammarDecoder, Lexicon
from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.beam.decoder import word_support
from dysarthric.decoding.grammar import decoder as by_sound
from dysarthric.decoding.grammar.near_misses import add_competitor
from dysarthric.decoding.grammar.rules import MAX_SENTENCE_WORDS
from dysarthric.decoding.likelihood import log_likelihoods
from dysarthric.decoding.prefix import PrefixScorer
from dysarthric.decoding.repetitions import collapse_repetitions, restore_repetitions
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.models.whisper import Hearing, greedy
from dysarthric.recognition.joint_search import propose, rescore
from dysarthric.recognition.numerals import list_text_readings, read_tokens
from dysarthric.recognition.whisper import is_invented, is_silent
from dysarthric.signal import Floats
from dysarthric.text import is_english, normalize
from dysarthric.transcript import Alternative, Transcript

# What each score counts for beside Whisper's log-probability.
SOUND_WEIGHT, ADAPTED_SOUND_WEIGHT = 0.5, 0.8
WORD_PENALTY = 2.8
_STEERING = 0.03
_TEMPERATURE = 2.0

_BEAM = 16
_FROM_WHISPER, _FROM_CTC = 32, 32
# Long candidates share less of their tokens, so fewer of them are scored.
_WORDS_FROM_CTC = 200
_ALTERNATIVES = 10
_READINGS_PER_NUMERAL = 6
# Subtracted from every reading of a numeral but the one that Whisper finds likeliest.
_READING_PENALTY = 2.0

# Whisper takes a lone unclear word for small talk, such as "Bye" or "Sorry", unless a list came
# before it. Which words the list holds hardly matters.
_A_LIST = "Lamp. Gravel. Cough. Napkin. Shelf. Drink. Plum."
_LONE_WORD_LETTERS = 12

# With a grammar: Whisper's weight beside the grammar's score, and what its own text must overcome.
GRAMMAR_WHISPER_WEIGHT = 0.6
OTHER_SPEECH_PENALTY = 6.0
_GRAMMAR_TEMPERATURE = 1.3


class OpenChoice:
    """Chooses among Whisper's texts and a CTC decoder's, with no limit on the words.

    Args:
        decoder: The CTC side's. One that is not a ``BeamDecoder`` offers only its own text.
        vocabulary: The CTC model's.
        language: The one spoken.
        is_adapted: Whether the CTC model was trained on such speech, and so deserves more trust.
    """

    def __init__(
        self, decoder: Decoder, vocabulary: Vocabulary, language: str, is_adapted: bool = False
    ) -> None:
        self._sound_weight = ADAPTED_SOUND_WEIGHT if is_adapted else SOUND_WEIGHT
        self._decoder, self._is_english = decoder, is_english(language)
        self._own = decoder if isinstance(decoder, BeamDecoder) else None
        self._lexicon = (
            self._own.lexicon if self._own else decoding.build_lexicon(vocabulary, language)
        )
        self._general = (
            decoding.beam_decoder(self._lexicon, is_adapted=is_adapted)
            if self._is_english
            else None
        )
        self._is_steered = self._own is not None and str(self._own) != str(self._general)

    def __str__(self) -> str:
        return f"Whisper + {self._sound_weight:g} x CTC - {WORD_PENALTY:g} a word"

    def __call__(self, hearing: Hearing, emissions: Emissions, limit: int) -> Transcript:
        """The best text, of at most ``limit`` tokens if it is Whisper's."""
        frames = self._lexicon.frames(emissions)
        offered, letters = self._from_ctc(emissions), decoding.greedy(emissions).text
        if _is_lone_word(hearing, offered) and 0 < len(letters) <= _LONE_WORD_LETTERS:
            hearing.follow(_A_LIST)
        proposed = self._from_whisper(hearing, frames, limit)
        distinct = dict.fromkeys([*proposed, *offered])
        texts = [text for text in distinct if text and self._lexicon.can_spell(text)]
        if not texts:
            return Transcript("")
        log_probs: dict[str, float] = {}

        def score_whisper(texts: Sequence[str]) -> NDArray[np.float64]:
            if missing := [text for text in texts if text not in log_probs]:
                searched = [proposed.get(text, -math.inf) for text in missing]
                rescored = np.maximum(rescore(hearing, missing), searched)
                log_probs.update(zip(missing, rescored.tolist(), strict=True))
            return np.array([log_probs[t] - WORD_PENALTY * len(t.split()) for t in texts])

        def score_with_repetitions(texts: Sequence[str]) -> NDArray[np.float64]:
            collapsed, copies_log_probs = zip(*map(collapse_repetitions, texts), strict=True)
            scores = self._ctc_scores(emissions, frames, texts)
            scores += np.maximum(score_whisper(texts), score_whisper(collapsed) + copies_log_probs)
            return scores

        scores = score_whisper(texts) + self._ctc_scores(emissions, frames, texts)
        ranked = sorted(zip(texts, scores.tolist(), strict=True), key=lambda pair: -pair[1])
        best, best_score = ranked[0]
        # With no letter heard, Whisper is on its own and gets the stricter test.
        is_empty = is_silent if letters else is_invented
        if best_score == -np.inf or is_empty(hearing, log_probs[best] / len(best.split())):
            return Transcript("")
        ranked = restore_repetitions(emissions, self._lexicon, ranked, score_with_repetitions)
        texts, scores = [text for text, _ in ranked], np.array([score for _, score in ranked])
        return _transcript(emissions, self._lexicon, texts, softmax(scores / _TEMPERATURE))

    def _from_ctc(self, emissions: Emissions) -> list[str]:
        texts = []
        if searcher := self._own or self._general:
            texts = [text for text, _ in searcher.candidates(emissions, _FROM_CTC)]
            words = np.cumsum([len(text.split()) for text in texts])
            texts = texts[: 1 + words.searchsorted(_WORDS_FROM_CTC)]
        return texts if self._own else [*texts, self._decoder(emissions).text]

    def _from_whisper(self, hearing: Hearing, frames: Floats, limit: int) -> dict[str, float]:
        ctc = PrefixScorer(_softened(frames, self._lexicon), self._lexicon)
        found = propose(
            hearing, ctc, weight=self._sound_weight, steering=_STEERING, width=_BEAM, limit=limit
        )
        proposed = dict(list(found.items())[:_FROM_WHISPER])
        if self._is_english and (path := greedy.best_path(hearing, limit)).ended:
            # Each reading of a numeral gets the numeral's probability, so that CTC chooses one.
            readings = list_text_readings(read_tokens(hearing, path.tokens), _READINGS_PER_NUMERAL)
            if len(readings) > 1:
                log_prob = max(sum(path.log_probs), *(found.get(t, -math.inf) for t in readings))
                min_length = min(len(text.split()) for text in readings)
                for index, text in enumerate(readings):
                    # The word penalty is cancelled, or it would favour the shortest reading.
                    offset = WORD_PENALTY * (len(text.split()) - min_length)
                    proposed[text] = log_prob + offset - _READING_PENALTY * (index > 0)
        return proposed

    def _ctc_scores(
        self, emissions: Emissions, frames: Floats, texts: Sequence[str]
    ) -> NDArray[np.float64]:
        scores = self._sound_weight * self._sound_scores(emissions, frames, texts)
        if self._own and self._is_steered:
            # Whisper knows the general language already, but not what the user added to it.
            if self._general:
                general = self._general.scores(emissions, texts)
            else:
                general = log_likelihoods(frames, self._lexicon, texts)
            possible = np.isfinite(general)
            scores[possible] += self._own.scores(emissions, texts)[possible] - general[possible]
        return scores

    def _sound_scores(
        self, emissions: Emissions, frames: Floats, texts: Sequence[str]
    ) -> NDArray[np.float64]:
        """Score the texts as a word list does, by any spelling of their sounds, if it can."""
        if self._is_english and all(len(text.split()) <= MAX_SENTENCE_WORDS for text in texts):
            scores = GrammarDecoder(texts, self._lexicon).scores(emissions, texts)
            if np.isfinite(scores).any():
                return scores
        return log_likelihoods(_softened(frames, self._lexicon), self._lexicon, texts)


class ClosedChoice:
    """Chooses one of a grammar's sentences, or rejects the clip.

    Args:
        decoder: The CTC side's.
    """

    def __init__(self, decoder: GrammarDecoder) -> None:
        self._decoder = decoder

    def __str__(self) -> str:
        return f"grammar + {GRAMMAR_WHISPER_WEIGHT:g} x Whisper"

    def __call__(self, hearing: Hearing, emissions: Emissions, limit: int) -> Transcript:
        """The best sentence. Whisper's own, of up to ``limit`` tokens, stands for any other."""
        texts = [text for text, _ in self._decoder.candidates(emissions, _FROM_CTC)]
        if not texts:
            return Transcript("")
        if _is_lone_word(hearing, texts):
            hearing.follow(_A_LIST)
        alphabet = hearing.alphabet
        written = alphabet.decode(greedy.best_path(hearing, limit).tokens)
        whisper = rescore(hearing, [*texts, normalize(written, language=alphabet.language), ""])
        whisper = np.append(whisper[: len(texts)], whisper.max() - OTHER_SPEECH_PENALTY)
        scores = self._decoder.scores(emissions, [*texts, ""]) + GRAMMAR_WHISPER_WEIGHT * whisper
        shares = softmax(scores / _GRAMMAR_TEMPERATURE)[:-1]
        ranked = _ranked(texts, shares)
        if not ranked:
            return Transcript("")
        log_odds = self._decoder.near_misses.compute_log_odds(emissions, ranked[0].text)
        alternatives = add_competitor(ranked, log_odds)
        is_unsure = alternatives[0].confidence < self._decoder.min_confidence
        if shares.sum() < 0.5 or log_odds > 0 or is_unsure:
            return Transcript("", alternatives=alternatives)
        words, confidence = alternatives[0].text.split(), alternatives[0].confidence
        timed = timed_words(emissions, self._decoder.lexicon, words, [confidence] * len(words))
        return Transcript.of(timed, alternatives)


def _is_lone_word(hearing: Hearing, ranked: Sequence[str]) -> bool:
    """Whether the best text that has any words is one English word."""
    return hearing.alphabet.language == "en" and len(next(filter(None, ranked), "").split()) == 1


def _softened(frames: Floats, lexicon: Lexicon) -> Floats:
    """Log-probabilities that are less sure, and less keen on blanks, as for a word list."""
    logits = frames / np.float32(by_sound.TEMPERATURE)
    logits[:, lexicon.blank] -= by_sound.BLANK_PENALTY
    softened: Floats = log_softmax(logits, axis=1)
    return softened


def _ranked(texts: Sequence[str], shares: NDArray[np.float64]) -> tuple[Alternative, ...]:
    order = np.argsort(-shares, kind="stable")[:_ALTERNATIVES]
    return tuple(Alternative(texts[at], float(shares[at])) for at in order if shares[at] > 0)


def _transcript(
    emissions: Emissions, lexicon: Lexicon, texts: Sequence[str], shares: NDArray[np.float64]
) -> Transcript:
    alternatives = _ranked(texts, shares)
    words = alternatives[0].text.split()
    confidences = word_support(words, texts, shares.tolist())
    return Transcript.of(timed_words(emissions, lexicon, words, confidences), alternatives)
