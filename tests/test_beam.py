"""Exact scoring and the beam search, against brute force and ``ctc_loss``."""

import math
from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import dysarthric as dy
from dysarthric.decoding import BeamDecoder, Lexicon, Weights, beam_decoder, build_lexicon
from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.likelihood import log_likelihoods
from dysarthric.decoding.ngram import LanguageModel, estimate
from dysarthric.emissions import Emissions, Vocabulary

TINY = Vocabulary(("", " ", "a", "b"), 0)
PHONES = Vocabulary((" x", " y", ""), 2)
LETTERS = Vocabulary(("", "", " ", *"abcdefghijklmnopqrstuvwxyz'"), 0)
seeds = st.integers(0, 10_000)


def emissions_of(log_probs, vocabulary):
    return Emissions(log_probs.astype("f"), vocabulary, np.arange(len(log_probs)) * 0.02, 0.02)


def random_emissions(seed, frames, vocabulary):
    logits = np.random.default_rng(seed).normal(0, 2, (frames, len(vocabulary.tokens)))
    return emissions_of(log_softmax(logits, axis=1), vocabulary)


def saying(tokens, vocabulary=LETTERS, unsure=None):
    """Each token for one frame and then a blank. ``unsure`` gives a token a close second."""
    logits = np.zeros((2 * len(tokens), len(vocabulary.tokens)))
    logits[1::2, vocabulary.blank] = 16
    for at, token in enumerate(tokens):
        logits[2 * at, vocabulary.tokens.index(token)] = 16
        if token in (unsure or {}):
            logits[2 * at, vocabulary.tokens.index(unsure[token])] = 15
    return emissions_of(log_softmax(logits, axis=1), vocabulary)


def brute_force(emissions):
    """The probability of each text, from every path."""
    tokens, totals = emissions.vocabulary.tokens, defaultdict(float)
    for path in product(range(len(tokens)), repeat=len(emissions)):
        text = " ".join("".join(tokens[token] for token, _ in groupby(path)).split())
        totals[text] += math.exp(emissions.log_probs[np.arange(len(path)), path].sum())
    return totals


@given(seeds, st.integers(1, 5))
def test_likelihoods_match_brute_force(seed, frames):
    emissions, lexicon = random_emissions(seed, frames, TINY), Lexicon(TINY)
    expected = brute_force(emissions)
    found = log_likelihoods(lexicon.frames(emissions), lexicon, [*expected, "ababab", "c"])
    np.testing.assert_allclose(np.exp(found), [*expected.values(), 0, 0], rtol=1e-4)


@given(seeds, st.lists(st.sampled_from([0, 1]), min_size=1, max_size=12))
def test_likelihoods_match_ctc_loss(seed, labels):
    emissions = random_emissions(seed, 30, PHONES)
    lexicon = Lexicon(PHONES, {"ex": [["x"]], "why": [["y"]]})
    text = " ".join(("ex", "why")[label] for label in labels)
    loss = torch.nn.functional.ctc_loss(
        torch.tensor(emissions.log_probs), torch.tensor(labels), (30,), (len(labels),), 2, "sum"
    )
    assert log_likelihoods(emissions.log_probs, lexicon, [text]) == pytest.approx(-loss.item())


@given(seeds, st.integers(1, 5), st.floats(0.1, 2), st.floats(-2, 2))
def test_an_unpruned_search_matches_brute_force(seed, frames, weight, bonus):
    emissions = random_emissions(seed, frames, TINY)
    language = LanguageModel({estimate(["a ab", "ab aa b", "b a ab"]): 1})
    weights = Weights(weight, bonus, 0)
    decoder = BeamDecoder(Lexicon(TINY), language, weights=weights, width=500, margin=math.inf)
    expected = {}
    for text, probability in brute_force(emissions).items():
        words = text.split()
        unknown = [-3 - 2.5 * len(word) for word in [*words, ""]]
        known = language.log_probs(words)
        log_prob = np.where(np.isinf(known), unknown, known).sum()
        expected[text] = math.log(probability) + weight * log_prob + bonus * len(words)
    assert dict(decoder.candidates(emissions, 10_000)) == pytest.approx(expected, abs=1e-3)
    assert decoder.scores(emissions, expected) == pytest.approx([*expected.values()], abs=1e-3)


@given(seeds, st.integers(1, 5))
def test_a_search_over_phonemes_matches_exact_scores(seed, frames):
    ways = {"to": [["x"]], "two": [["x"]], "either": [["y"], ["x", "y"]], "oo": [["y", "y"]]}
    language = LanguageModel({estimate(["to either two", "oo two to"]): 1})
    decoder = BeamDecoder(Lexicon(PHONES, ways), language, width=2_000, margin=math.inf)
    emissions = random_emissions(seed, frames, PHONES)
    texts = [" ".join(words) for n in range(frames + 1) for words in product(ways, repeat=n)]
    scored = zip(texts, decoder.scores(emissions, texts), strict=True)
    expected = {text: score for text, score in scored if score > -math.inf}
    assert dict(decoder.candidates(emissions, 10_000)) == pytest.approx(expected, abs=1e-3)


@given(seeds, st.integers(1, 8))
def test_a_narrow_search_never_overstates_a_score(seed, width):
    language = LanguageModel({estimate(["a ab", "ab aa b"]): 1})
    decoder = BeamDecoder(Lexicon(TINY), language, width=width)
    emissions = random_emissions(seed, 40, TINY)
    texts, scores = zip(*decoder.candidates(emissions, 5), strict=True)
    assert np.all(scores <= decoder.scores(emissions, texts) + 1e-3)


@given(
    st.sampled_from([TINY, PHONES, Vocabulary(("", " a", "ab", "a", "b"), 0)]),
    st.lists(st.text("abác😀", min_size=1, max_size=3), max_size=8),
)
def test_spelling_many_words_at_once_matches_one_by_one(vocabulary, words):
    lexicon = Lexicon(vocabulary, {"a": [["b"], ["x"], ["x", "y"]], "c": [["a", "a"]]})
    tokens, *columns = lexicon.spell_all(words)
    found = [(at, tuple(tokens[start:stop])) for start, stop, at in zip(*columns, strict=True)]
    assert found == [(at, each) for at, word in enumerate(words) for each in lexicon.spell(word)]


@pytest.fixture(scope="module")
def english():
    return dy.decoding.beam_decoder(dy.decoding.build_lexicon(LETTERS, "en"))


def test_an_unclear_letter_is_repaired(english):
    emissions = saying("a cub of tea", unsure={"b": "p"})
    transcript = english(emissions)
    assert (dy.decoding.greedy(emissions).text, transcript.text) == ("a cub of tea", "a cup of tea")
    assert transcript.alternatives[0].text == transcript.text
    assert "a cub of tea" in [alternative.text for alternative in transcript.alternatives]
    assert [word.start for word in transcript.words] == [0, 0.08, 0.24, 0.36]


def test_a_word_outside_the_lexicon_comes_out(english):
    assert english(saying("call zorblatt now")).text == "call zorblatt now"


@pytest.mark.parametrize("is_adapted", [False, True])
def test_weak_delimiters_do_not_join_a_phrase_into_one_oov_word(is_adapted):
    decoder = beam_decoder(build_lexicon(LETTERS, "en"), is_adapted=is_adapted)
    emissions = saying("nurses bring warm blankits and clean towls evry morning", unsure={" ": ""})
    emissions.log_probs[:] = log_softmax(0.7 * emissions.log_probs, axis=1)
    transcript = decoder(emissions)
    assert transcript.text.startswith("nurses bring warm")
    for alternative in transcript.alternatives:
        assert max(map(len, alternative.text.split())) <= 16


def test_search_and_exact_scoring_agree_on_a_long_oov_word(english):
    emissions = saying("take my hydrochlorothiazide now")
    ((text, score),) = english.candidates(emissions, 1)
    assert text == "take my hydrochlorothiazide now"
    assert english.scores(emissions, [text]) == pytest.approx(score, abs=0.01)


def unclear(text):
    """Emissions in which every token has a probability of about 0.8."""
    return emissions_of(log_softmax(0.3 * saying(text).log_probs, axis=1), LETTERS)


@given(
    st.sampled_from(["", "please", "now i say"]),
    st.sampled_from(["i", "no", "the", "both", "baclofen", "help me", "can you come"]),
    st.integers(2, 6),
    st.sampled_from(["", "today", "for a while"]),
)
def test_repetitions_in_the_greedy_path_survive(english, before, phrase, count, after):
    emissions = unclear(" ".join([before, *[phrase] * count, after]).strip())
    transcript = english(emissions)
    assert transcript.text == transcript.alternatives[0].text
    words, period = transcript.text.split(), len(phrase.split())
    copies = [words[index : index + period] for index in range(len(words))]
    assert any(words[i : i + period * count] == copy * count for i, copy in enumerate(copies))


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("eght eht eit", "eight eight eight"),
        ("i i want want water", "i i want want water"),
        ("is that hat mine", "is that hat mine"),
    ],
)
def test_similar_words_become_copies_only_if_that_scores_higher(english, letters, expected):
    emissions = saying(letters) if "hat" in letters else unclear(letters)
    words = english(emissions).text.split()
    assert [words.index(word) for word in words] == [
        expected.split().index(word) for word in expected.split()
    ]


def test_long_audio_is_cut_between_words(english):
    text = " ".join(["please bring me the newspaper"] * 200)
    transcript = english(saying(text))
    assert transcript.text == text
    assert transcript.words[-1].end == pytest.approx(len(text) * 0.04, abs=0.05)


def test_boosting_and_own_text_tip_an_unclear_name(english, tmp_path):
    emissions = saying("ring mara", unsure={"m": "v"})
    assert english(emissions).text == "ring mara"
    names = tmp_path / "names.txt"
    names.write_text("Vára\r\n\r\nDr Okonkwo\r\n", encoding="utf-8-sig")
    boosted = beam_decoder(Lexicon(LETTERS), boost=names)
    assert boosted(emissions).text == "ring vára"
    assert boosted(saying("ring me")).text == "ring me"
    assert boosted.supplied_text == {"boosted words": ["vára", "dr okonkwo"]}
    mixed = beam_decoder(Lexicon(LETTERS), lm_text=["Please ring Vara. Thank you!"])
    assert mixed(emissions).text == "ring vara"
    assert mixed.supplied_text == {"language model text": ["please ring vara", "thank you"]}
    assert len({str(english), str(boosted), str(mixed)}) == 3


def test_a_pronunciation_gives_its_word():
    lexicon = build_lexicon(LETTERS, "en", ["Siobhan s h i v a w n"])
    assert beam_decoder(lexicon)(saying("call shivawn")).text == "call siobhan"


def test_phonemes_become_english_words():
    symbols = "ð ə ɐ k ɑːɹ ɪ z ɹ ɛ d t".split()  # noqa: RUF001, SIM905
    vocabulary = Vocabulary(("", *(f" {symbol}" for symbol in symbols)), 0)
    heard = [f" {symbols[index]}" for index in (0, 2, 3, 4, 5, 6, 7, 8, 9)]
    assert (
        dy.decoding.beam_decoder(dy.decoding.build_lexicon(vocabulary, "en"))(
            saying(heard, vocabulary)
        ).text
        == "the car is red"
    )


def test_word_pieces_are_searched():
    vocabulary = Vocabulary((" the", " c", " ca", "a", "t", ""), 5)
    decoder = dy.decoding.beam_decoder(dy.decoding.build_lexicon(vocabulary, "en"))
    assert decoder(saying([" the", " ca", "t"], vocabulary)).text == "the cat"


def test_another_language_gets_only_its_own_text():
    decoder = beam_decoder(Lexicon(LETTERS), "nl", lm_text=["de kat zit"])
    assert decoder(saying("de cat", unsure={"c": "k"})).text == "de kat"
    assert "English" not in str(decoder)
    with pytest.raises(dy.DysarthricError, match="no general model of 'nl'"):
        beam_decoder(Lexicon(LETTERS), "nl", boost=["kat"])
    with pytest.raises(dy.DysarthricError, match="does not state its language"):
        beam_decoder(Lexicon(LETTERS), "", lm_text=["de kat zit"])


def test_a_small_model_does_not_glue_unknown_words():
    decoder = beam_decoder(Lexicon(LETTERS), "nl", lm_text=["de kat zit"])
    emissions = saying("grote hond blaft")
    emissions.log_probs[[10, 20], LETTERS.blank] = -5
    assert decoder(emissions).text == "grote hond blaft"


def test_lists_and_tables_as_people_write_them(tmp_path):
    (table := tmp_path / "notes.csv").write_text("id,Speaker,Text\n1,S5,Let me go. Help me.\n")
    boost = np.array(["1. Siobhan", "Flat #4  # home", "# nothing"])
    lexicon = build_lexicon(LETTERS, "en", ["Niamh n e e v"])
    assert beam_decoder(lexicon, boost=boost, lm_text=table).supplied_text == {
        "language model text": ["let me go", "help me"],
        "boosted words": ["siobhan", "flat number four"],
        "lexicon": ("niamh",),
    }


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("boost", "anna\n\nЖанна\n", "line 3: the model cannot write 'жанна'"),  # noqa: RUF001
        ("boost", "\n \n", "no entries"),
        ("lm_text", "...\n", "no words"),
        ("lm_text", "%PDF-1.7", "not plain text"),
        ("lexicon", "anna a n a\nbob\n", "line 2: expected one word"),
        ("lexicon", "anna ana\n", "line 1: the model has no token 'ana'"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, option, content, cause):
    (path := tmp_path / "mine.txt").write_text(content, encoding="utf-8")
    with pytest.raises(dy.DysarthricError, match=rf"mine\.txt: .*{cause}"):
        if option == "lexicon":
            build_lexicon(LETTERS, "en", path)
        else:
            beam_decoder(Lexicon(LETTERS), **{option: path})


def test_words_that_do_not_fit_share_the_frames():
    words = timed_words(saying("ab"), Lexicon(LETTERS), ["hello", "there"], [1, 1])
    assert [(word.start, word.end) for word in words] == [(0, 0.04), (0.04, 0.08)]
