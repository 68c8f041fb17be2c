"""A pronunciation lexicon learned from a speaker's errors, after Sawa et al. (2022)."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from dysarthric.decoding import Lexicon
from dysarthric.decoding.english import english_model
from dysarthric.decoding.ngram import LanguageModel
from dysarthric.text import is_english

Symbols = tuple[str, ...]

# A habit is a token that the speaker replaces or drops this often, and in this share of its uses.
_FEWEST_TIMES, _LEAST_SHARE = 3, 0.15
_COMMON_WORDS = 5_000
# A variant of a shorter word would match too much else.
_SHORTEST = 4


def learn(
    pairs: Iterable[tuple[str, str]], words: Iterable[str], lexicon: Lexicon, language: str
) -> dict[str, list[Symbols]]:
    """Further spellings for words, in the model's tokens, that follow the speaker's habits.

    Args:
        pairs: What the model should have written, and what it wrote, for each recording.
        words: The speaker's own. In English the commonest words are added.
        lexicon: The model's.
        language: The one spoken.
    """
    habits = _habits((_symbols(said, lexicon), _symbols(heard, lexicon)) for said, heard in pairs)
    tokens = [token.strip() for token in lexicon.vocabulary.tokens]
    usual = {
        word: tuple(tokens[label] for label in ways[0])
        for word in dict.fromkeys([*words, *(_common_words() if is_english(language) else ())])
        if (ways := lexicon.spell(word))
    }
    taken = set(usual.values())
    learned = {
        word: [way for way in dict.fromkeys(_variants(symbols, habits)) if way not in taken]
        for word, symbols in usual.items()
        if len(symbols) >= _SHORTEST
    }
    return {word: ways for word, ways in learned.items() if ways}


def _symbols(text: str, lexicon: Lexicon) -> Sequence[str]:
    return text.split() if lexicon.vocabulary.is_phonetic else list(text)


def _habits(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> dict[str, list[Symbols]]:
    """What each token tends to become: another one, or nothing."""
    uses: Counter[str] = Counter()
    errors: Counter[tuple[str, Symbols]] = Counter()
    for said, heard in pairs:
        uses.update(said)
        for edit in Levenshtein.editops(said, heard):
            if edit.tag != "insert":
                result: Symbols = (heard[edit.dest_pos],) if edit.tag == "replace" else ()
                errors[said[edit.src_pos], result] += 1
    habits: dict[str, list[Symbols]] = {}
    for (token, result), times in errors.most_common():
        if times >= max(_FEWEST_TIMES, _LEAST_SHARE * uses[token]) and " " not in (token, *result):
            habits.setdefault(token, []).append(result)
    return habits


def _variants(symbols: Symbols, habits: dict[str, list[Symbols]]) -> Iterator[Symbols]:
    for at, symbol in enumerate(symbols):
        for result in habits.get(symbol, ()):
            yield (*symbols[:at], *result, *symbols[at + 1 :])


def _common_words() -> list[str]:
    model = LanguageModel({english_model(): 1.0})
    return [model.words[at] for at in np.argsort(-model.unigram_log_probs())[:_COMMON_WORDS]]
