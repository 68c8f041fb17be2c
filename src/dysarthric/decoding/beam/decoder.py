"""The open-vocabulary decoder."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.beam.search import Rules, search
from dysarthric.decoding.beam.weights import UNCLEAR, Weights, doubt, weights_for
from dysarthric.decoding.beam.word_tree import word_tree
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.likelihood import log_likelihoods
from dysarthric.decoding.ngram.mixture import UNKNOWN, LanguageModel
from dysarthric.decoding.repetitions import collapse_repetitions, restore_repetitions
from dysarthric.decoding.text_graph import with_gaps
from dysarthric.emissions import Emissions
from dysarthric.errors import DysarthricError
from dysarthric.signal import Floats
from dysarthric.transcript import Alternative, Transcript

# The log-probability of a word outside the lexicon, and of each of its tokens, for a small and a
# large lexicon. Where unknown words are common, a high price for each would glue them together.
_LEXICON_SIZES = (3_000, 60_000)
_UNKNOWN_WORD, _UNKNOWN_TOKEN = (-3.0, -20.0), (-2.5, -1.0)
# Added for each token above _OOV_TYPICAL_TOKENS, so that such a token costs more than it does in
# known words. Otherwise one long unknown word outscores a whole phrase.
_OOV_TYPICAL_TOKENS, _OOV_EXCESS_TOKEN = 8, (-1.0, -3.0)
# Models of running text find a word said alone very unlikely. Its log-probability is at least
# this, plus this share of its unigram log-probability.
_LONE_WORD, _LONE_WORD_SHARE = -5.0, 0.5
_PIECE_SECONDS = 40.0
_ALTERNATIVES = 10
# These two turn scores into confidences that match the share of words that are right.
_TEMPERATURE, _DOUBT_POWER = 1.5, 3.0


class BeamDecoder:
    """A ``Decoder`` that searches for the likeliest words. Unknown words can still come out.

    Args:
        lexicon: Spells words in the acoustic model's tokens.
        language: Its words are the ones searched for.
        weights: By default they are chosen for each clip, by how clear it is.
        unclear: The weights that the least clear clips then get.
        width: How many prefixes are kept from frame to frame.
        margin: How far below the best score a prefix may fall, in natural logs.
        lone_words: Whether to expect single words as well as the language model's sentences.
        supplied_text: Gives the normalised lines that the user gave, by what each is for.
    """

    def __init__(
        self,
        lexicon: Lexicon,
        language: LanguageModel,
        *,
        weights: Weights | None = None,
        unclear: Weights = UNCLEAR,
        width: int = 64,
        margin: float = 18.0,
        lone_words: bool = False,
        supplied_text: Callable[[], Mapping[str, Collection[str]]] = dict,
    ) -> None:
        if width < 1 or margin <= 0 or (weights and weights.language <= 0):
            raise DysarthricError("the width, the margin and the language weight must be positive")
        self.lexicon, self.language, self._supplied_text = lexicon, language, supplied_text
        self._weights, self._width, self._margin = weights, width, float(margin)
        self._lone_words, self._unclear = lone_words, unclear
        self._unigrams = language.unigram_log_probs()
        self._tree = word_tree(lexicon, language.words, self._unigrams)
        if not self._tree.homophones:
            raise DysarthricError(f"the model cannot write any word of {language}")
        size, sizes = np.log(len(language.words)), np.log(_LEXICON_SIZES)
        self._unknown_word = float(np.interp(size, sizes, _UNKNOWN_WORD))
        self._unknown_token = float(np.interp(size, sizes, _UNKNOWN_TOKEN))
        self._oov_excess_token = float(np.interp(size, sizes, _OOV_EXCESS_TOKEN))

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The user's text, for reports on its overlap with test prompts."""
        return self._supplied_text()

    def __str__(self) -> str:
        weights = f", {self._weights}" if self._weights else ""
        return f"beam of {self._width}{weights}, with {self.language}"

    def __call__(self, emissions: Emissions) -> Transcript:
        """The likeliest words. Audio of up to 40 s also gets its alternatives."""
        parts = [self._transcript(piece) for piece in _pieces(emissions, self.lexicon)]
        if len(parts) == 1:
            return parts[0]
        return Transcript.of(word for part in parts for word in part.words)

    def candidates(self, emissions: Emissions, count: int) -> list[tuple[str, float]]:
        """Up to ``count`` texts with their scores, best first.

        The scores are those of ``scores``, less any paths that the search pruned.
        """
        return self._candidates(self.lexicon.frames(emissions))[:count]

    def scores(self, emissions: Emissions, texts: Iterable[str]) -> NDArray[np.float64]:
        """Each normalised text's exact CTC log-probability plus its language score: (texts,)."""
        texts = list(texts)
        frames, weights = self._weighted(self.lexicon.frames(emissions))
        language = [self._language_score(text.split(), weights) for text in texts]
        scores = log_likelihoods(frames, self.lexicon, texts)
        scores += language
        return scores

    def _score_with_repetitions(
        self, log_probs: Floats, texts: Sequence[str]
    ) -> NDArray[np.float64]:
        """Like ``scores``, but the language model may see just one copy of a repeated phrase."""
        frames, weights = self._weighted(log_probs)
        scores = log_likelihoods(frames, self.lexicon, texts)
        for index, text in enumerate(texts):
            collapsed, copies_log_prob = collapse_repetitions(text)
            scores[index] += max(
                self._language_score(text.split(), weights),
                self._language_score(collapsed.split(), weights) + copies_log_prob,
            )
        return scores

    def _weighted(self, frames: Floats) -> tuple[Floats, Weights]:
        weights = self._weights or weights_for(frames, self.lexicon.blank, self._unclear)
        frames = frames.copy()
        frames[:, self.lexicon.blank] += weights.blank
        return frames, weights

    def _language_score(self, words: list[str], weights: Weights) -> float:
        log_probs = self.language.log_probs(words)
        for at, word in enumerate(words):
            if word not in self.language.index:
                tokens = min(map(len, self.lexicon.spell(word)), default=len(word))
                log_probs[at] = self._compute_oov_log_probs(np.array(tokens))
        score = weights.language * float(log_probs.sum()) + weights.word * len(words)
        return max(score, self._lone_word_score(" ".join(words), weights))

    def _compute_oov_log_probs(self, token_counts: NDArray[np.int64]) -> NDArray[np.float64]:
        """The log-probability of an out-of-vocabulary word of each length."""
        excess = self._oov_excess_token * np.maximum(token_counts - _OOV_TYPICAL_TOKENS, 0)
        return self._unknown_word + self._unknown_token * token_counts + excess

    def _lone_word_score(self, text: str, weights: Weights) -> float:
        if not self._lone_words or text not in self.language.index:
            return -np.inf
        log_prob = _LONE_WORD + _LONE_WORD_SHARE * float(self._unigrams[self.language.index[text]])
        return weights.language * log_prob + weights.word

    def _candidates(self, heard: Floats) -> list[tuple[str, float]]:
        lexicon = self.lexicon
        frames, weights = self._weighted(heard)
        rules = Rules(
            *(lexicon.blank, lexicon.delimiter, self._width, self._margin),
            *(float(weights.language), float(weights.word)),
        )
        oov_scores = weights.language * self._compute_oov_log_probs(np.arange(len(frames) + 1))
        frames = with_gaps(frames, lexicon)
        trail, endings = search(frames, self._tree, self.language, rules, oov_scores)
        texts = self._texts(trail, endings["step"].tolist())
        scores: dict[str, float] = {}
        parts = endings["total"].tolist(), endings["language"].tolist()
        for text, sound, language in zip(texts, *parts, strict=True):
            score = sound + max(language, self._lone_word_score(text, weights))
            # One text may end with or without a delimiter, or be pronounced in several ways.
            scores[text] = float(np.logaddexp(scores[text], score)) if text in scores else score
        return sorted(scores.items(), key=lambda candidate: -candidate[1])

    def _texts(self, trail: NDArray[Any], steps: list[int]) -> Iterator[str]:
        """The words that are finished by each of these entries of the trail."""
        before, token, word, said = (trail[f].item for f in ("before", "token", "word", "said"))
        tokens = self.lexicon.vocabulary.tokens
        for last in steps:
            backwards, step = [], said(last)
            while step:
                earlier = said(before(step))
                if word(step) == UNKNOWN:
                    letters = ""
                    while (step := before(step)) > earlier:
                        letters = tokens[token(step)] + letters
                    backwards.append(letters)
                else:
                    backwards.append(self.language.words[word(step)])
                step = earlier
            yield " ".join(reversed(backwards))

    def _transcript(self, emissions: Emissions) -> Transcript:
        frames = self.lexicon.frames(emissions)
        if not _writes(frames, self.lexicon).any():
            return Transcript("")
        # Saying nothing is cheap under a language model, but the acoustic model heard something.
        candidates = [
            (text, score) for text, score in self._candidates(frames) if text and score > -np.inf
        ]
        if not candidates:
            return Transcript("")
        score = partial(self._score_with_repetitions, frames)
        candidates = restore_repetitions(emissions, self.lexicon, candidates, score)
        texts, scores = zip(*candidates[:_ALTERNATIVES], strict=True)
        shares = np.exp((np.array(scores) - scores[0]) / _TEMPERATURE)
        # The search knows only its own candidates, and the less clear a clip, the more it misses.
        shares *= (1 - doubt(frames, self.lexicon.blank)) ** _DOUBT_POWER / shares.sum()
        words = texts[0].split()
        support = word_support(words, texts, shares.tolist())
        return Transcript.of(
            timed_words(emissions, self.lexicon, words, support),
            map(Alternative, texts, shares.tolist()),
        )


def word_support(words: list[str], texts: Iterable[str], shares: list[float]) -> list[float]:
    """For each word, the share of the texts that hold it as often as the best text does."""
    wanted = Counter(words)
    held = [Counter(text.split()) for text in texts]
    return [
        min(1.0, sum(s for s, has in zip(shares, held, strict=True) if has[word] >= wanted[word]))
        for word in words
    ]


def _writes(log_probs: Floats, lexicon: Lexicon) -> NDArray[np.bool_]:
    """The frames in which the likeliest token is part of a word."""
    is_letter = np.array([bool(token.strip()) for token in lexicon.vocabulary.tokens])
    writes: NDArray[np.bool_] = is_letter[log_probs.argmax(axis=1)]
    return writes


def _pieces(emissions: Emissions, lexicon: Lexicon) -> Iterator[Emissions]:
    """Cut long audio in its longest pauses. A beam would fill up with variants of the far past."""
    size, start = round(_PIECE_SECONDS / emissions.frame_seconds), 0
    while len(emissions) - start > size:
        ahead = emissions.log_probs[start + size // 4 : start + size // 2]
        letters = np.flatnonzero(np.concatenate([[True], _writes(ahead, lexicon), [True]]))
        gaps = np.diff(letters)
        if lexicon.delimiter >= 0:
            # A slow speaker also pauses within words, where the model writes no delimiter.
            spaces = np.cumsum(np.concatenate([[0], ahead.argmax(1) == lexicon.delimiter, [0]]))
            gaps = gaps + size * (np.diff(spaces[letters]) > 0)
        longest = int(gaps.argmax())
        end = start + size // 4 + int(letters[longest] + letters[longest + 1]) // 2
        yield emissions[start:end]
        start = end
    yield emissions[start:]
