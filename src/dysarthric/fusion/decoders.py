"""The word grammar and the 4-gram model that fused recognisers are decoded with."""

from collections.abc import Collection, Sequence
from os import PathLike

from dysarthric import decoding
from dysarthric.decoding import supplied
from dysarthric.decoding.ngram import LanguageModel, estimate, read_arpa
from dysarthric.decoding.supplied import Lines
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.fusion.recipe import Recipe
from dysarthric.text import is_english
from dysarthric.transcript import Transcript

_ORDER = 4


class _ClosedGrammar(decoding.GrammarDecoder):
    """As in the paper, always returns the likeliest sentence, unless ``min_confidence`` is set."""

    def __call__(self, emissions: Emissions) -> Transcript:
        heard = super().__call__(emissions)
        if heard.text or self.min_confidence or not (best := self.candidates(emissions, 1)):
            return heard
        confidence = heard.alternatives[0].confidence if heard.alternatives else 0.0
        return Transcript(best[0][0], confidence, alternatives=heard.alternatives)

    def __str__(self) -> str:
        return f"{'' if self.min_confidence else 'closed '}{super().__str__()}"


def build_decoder(
    vocabulary: Vocabulary,
    recipe: Recipe,
    texts: Sequence[str],
    *,
    words: Lines | None = None,
    min_confidence: float | None = None,
    lm: str | PathLike[str] | None = None,
    lm_text: Lines | None = None,
    forced_choice: bool = False,
) -> decoding.Decoder:
    """The grammar's; else the ARPA file's; else a 4-gram model's, of both kinds of text."""
    if sum(option is not None for option in (words, lm, lm_text)) > 1:
        raise DysarthricError("give only one of a word list, an ARPA file and a text")
    if words is None and min_confidence is not None:
        raise DysarthricError("a least confidence needs a word list")
    # With no token between words, n-grams of characters and of words both fit. A grammar then
    # tries no spellings by sound, which only confuse a model that learned the words as written.
    if recipe.is_by_character or words is not None:
        vocabulary = Vocabulary(tuple(map(str.strip, vocabulary.tokens)), vocabulary.blank)
    lexicon = decoding.Lexicon(vocabulary)
    if words is not None:
        english = is_english(recipe.language)
        decoder_class = _ClosedGrammar if forced_choice else decoding.GrammarDecoder
        return decoder_class(words, lexicon, min_confidence=min_confidence or 0, english=english)
    if lm is not None:
        arpa = read_arpa(lm)
        return decoding.BeamDecoder(
            lexicon,
            LanguageModel({arpa: 1}),
            supplied_text=lambda: {"ARPA model": arpa.longest_phrases()},
        )
    sources: dict[str, Collection[str]] = {"training text": texts}
    if lm_text is not None:
        sources["language model text"] = supplied.read_sentences(lm_text, recipe.language)
    models = {}
    for label, lines in sources.items():
        units = [" ".join(line) if recipe.is_by_character else line for line in lines]
        models[estimate(units, _ORDER, name=f"{label} {supplied.name_of((), units)}")] = 1.0
    return decoding.BeamDecoder(lexicon, LanguageModel(models), supplied_text=lambda: sources)
