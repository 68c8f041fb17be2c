"""Putting together the decoder that a user's options ask for."""

from collections.abc import Collection
from os import PathLike

from dysarthric.decoding import supplied
from dysarthric.decoding.beam import BeamDecoder
from dysarthric.decoding.beam.weights import UNCLEAR, UNCLEAR_ADAPTED
from dysarthric.decoding.english import english_lexicon, english_model
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.ngram import LanguageModel, NGramModel, estimate, read_arpa
from dysarthric.decoding.supplied import Lines
from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.text import is_english

UNKNOWN_LANGUAGE = "the model does not state its language; give it, as in --language en"

# Shares of the probability, beside 1 for the general model.
_TEXT_WEIGHT, _OWN_WEIGHT = 1.0, 0.1
_WEIGHT_A_PHRASE, _MOST_BOOST = 0.005, 0.25


def build_lexicon(
    vocabulary: Vocabulary, language: str, pronunciations: Lines | None = None
) -> Lexicon:
    """How a model writes the words of a language, with a user's own pronunciations if given."""
    lexicon = english_lexicon(vocabulary) if is_english(language) else Lexicon(vocabulary)
    if pronunciations is None:
        return lexicon
    own = supplied.read_pronunciations(pronunciations, lexicon, language)
    return lexicon.extended(own, supplied.name_of(pronunciations, own.items()))


def beam_decoder(
    lexicon: Lexicon,
    language: str = "en",
    *,
    lm: str | PathLike[str] | None = None,
    lm_text: Lines | None = None,
    boost: Lines | None = None,
    own_phrases: Collection[str] = (),
    is_adapted: bool = False,
) -> BeamDecoder:
    """A beam decoder on the general English model, or on the user's own.

    Args:
        lexicon: From ``build_lexicon``.
        language: A tag such as ``"en"``. The general model serves only English.
        lm: An ARPA file, used instead of the general model.
        lm_text: Sentences like those expected. Their trigram model is mixed in at equal weight.
        boost: Words, names and phrases to favour, one a line.
        own_phrases: Normalised texts that this speaker has said, which get a small share.
        is_adapted: Whether the acoustic model was trained on unclear speech.
    """
    if lm is None and not is_english(language):
        if not language:
            raise DysarthricError(UNKNOWN_LANGUAGE)
        if lm_text is None:
            raise DysarthricError(
                f"there is no general model of {language!r}; give one with --lm or --lm-text"
            )
    models: dict[NGramModel, float] = {}
    texts: dict[str, Collection[str]] = {}
    arpa = None if lm is None else read_arpa(lm)
    if arpa:
        models[arpa] = 1.0
    elif is_english(language):
        models[english_model()] = 1.0
    if lm_text is not None:
        sentences = texts["language model text"] = supplied.read_sentences(lm_text, language)
        models[estimate(sentences, name=supplied.name_of(lm_text, sentences))] = _TEXT_WEIGHT
    if own_phrases:
        said = texts["speaker's recorded texts"] = sorted(set(own_phrases))
        models[estimate(said, name="the speaker's texts")] = _OWN_WEIGHT * sum(models.values())
    favoured = []
    if boost is not None:
        favoured = texts["boosted words"] = supplied.read_phrases(boost, lexicon, language)
    if lexicon.own_words:
        texts["lexicon"] = lexicon.own_words
    favoured = list(dict.fromkeys([*favoured, *lexicon.own_words]))
    if favoured:
        share = min(_MOST_BOOST, _WEIGHT_A_PHRASE * len(favoured)) * sum(models.values())
        models[
            estimate(favoured, 2, name=supplied.name_of(() if boost is None else boost, favoured))
        ] = share
    lone_words = lm is None and is_english(language)
    return BeamDecoder(
        lexicon,
        LanguageModel(models),
        unclear=UNCLEAR_ADAPTED if is_adapted else UNCLEAR,
        lone_words=lone_words,
        supplied_text=lambda: texts | ({"ARPA model": arpa.longest_phrases()} if arpa else {}),
    )
