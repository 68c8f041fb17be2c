import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import dysarthric as dy
from dysarthric.decoding.grammar import GrammarDecoder, near_misses
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.emissions import Emissions, Vocabulary

LETTERS = Vocabulary(("", " ", *"abcdefghijklmnopqrstuvwxyz'"), 0)


def build_emissions(tokens, vocabulary=LETTERS, margin=14.0, seed=None):
    """Each token leads the others by ``margin`` nats, and a blank frame follows it."""
    path = [0, *(index for token in tokens for index in (vocabulary.tokens.index(token), 0))]
    logits = margin * np.eye(len(vocabulary.tokens))[path]
    logits[::2, 0] = 14.0
    if seed is not None:
        logits += np.random.default_rng(seed).uniform(-1, 1, logits.shape)
    log_probs = log_softmax(logits, axis=1).astype(np.float32)
    return Emissions(log_probs, vocabulary, np.arange(len(path)) * 0.02, 0.02)


@pytest.mark.parametrize(
    ("entry", "spoken"),
    [
        ("switch the heater on", "switch the heater off"),
        ("switch the heater on", "never switch the heater on"),
        ("switch the heater on", "switch the heater"),
        ("switch the heater on", "switch the other heater on"),
        ("please bring me my pills", "please bring me my bills"),
        ("i can drink the water", "i can't drink the water"),
        ("lock the bedroom door", "unlock the bedroom door"),
        ("ambulance", "no ambulance"),
        ("switch [the] (heater | fan) on", "switch the heater off"),
        ("please dial <digit>{3}", "please dial four two nine six"),
    ],
)
def test_decoder_rejects_near_miss(entry, spoken):
    transcript = GrammarDecoder([entry], Lexicon(LETTERS))(build_emissions(spoken))
    assert transcript.text == ""
    assert transcript.alternatives[0].confidence < 0.5


@pytest.mark.parametrize(
    ("entry", "spoken"),
    [
        ("write to my son", "right two my sun"),
        ("see you at the weekend", "see you at the week end"),
        ("turn the heater on", "turned the heater on"),
        ("bring me the phone", "bring me the fone"),
    ],
)
def test_decoder_accepts_other_spelling_of_entry(entry, spoken):
    transcript = GrammarDecoder([entry], Lexicon(LETTERS))(build_emissions(spoken))
    assert transcript.text == entry
    assert transcript.confidence > 0.99


def test_decoder_selects_near_miss_that_is_listed():
    entries = ["switch the heater on", "switch the heater off"]
    decoder = GrammarDecoder(entries, Lexicon(LETTERS))
    assert [decoder(build_emissions(entry)).text for entry in entries] == entries


def test_decoder_accepts_mismatch_in_unclear_speech():
    entry, spoken = "switch the bedroom heater on", "switch the bedroom eat on"
    decoder = GrammarDecoder([entry], Lexicon(LETTERS))
    assert decoder(build_emissions(spoken, margin=4.5)).text == entry
    assert decoder(build_emissions(spoken)).text == ""


@pytest.mark.parametrize(
    ("tokens", "pronunciations", "entry_tokens", "near_miss_tokens"),
    [
        (LETTERS.tokens, None, "mach das licht an", "mach das licht aus"),
        (
            ("", " mach", " das", " li", "cht", " an", " aus"),
            None,
            [" mach", " das", " li", "cht", " an"],
            [" mach", " das", " li", "cht", " aus"],
        ),
        (
            ("", *(f" {phone}" for phone in "maxdslictnu")),
            {"mach": ["max"], "das": ["das"], "licht": ["lict"], "an": ["an"]},
            [f" {phone}" for phone in "maxdaslictan"],
            [f" {phone}" for phone in "maxdaslictaus"],
        ),
    ],
    ids=["letters", "word pieces", "phonemes"],
)
def test_decoder_rejects_near_miss_without_english(
    tokens, pronunciations, entry_tokens, near_miss_tokens
):
    vocabulary, entry = Vocabulary(tokens, 0), "mach das licht an"
    decoder = GrammarDecoder([entry], Lexicon(vocabulary, pronunciations), english=False)
    assert decoder(build_emissions(entry_tokens, vocabulary, margin=20)).text == entry
    assert decoder(build_emissions(near_miss_tokens, vocabulary, margin=20)).text == ""


@given(st.sampled_from(["up", "off", "on now", "", "soon"]), st.integers(0, 2**32 - 1))
def test_log_odds_match_ctc_loss_ratio(ending, seed):
    entry, spoken = "fan on", f"fan {ending}"
    emissions = build_emissions(spoken + " ", seed=seed)
    log_probs = torch.tensor(emissions.log_probs, dtype=torch.float64)
    log_probs[:, 0] = log_probs[:, :2].logsumexp(dim=1)

    def compute_loss(text):
        labels = torch.tensor([LETTERS.tokens.index(letter) for letter in text.replace(" ", "")])
        lengths = [len(log_probs)], [len(labels)]
        return torch.nn.functional.ctc_loss(log_probs, labels, *lengths, reduction="sum").item()

    scorer = GrammarDecoder([entry], Lexicon(LETTERS)).near_misses
    expected = compute_loss(entry) - compute_loss(spoken) - near_misses.NEAR_MISS_PENALTY
    actual = scorer.compute_log_odds(emissions, entry, min_weight=1)
    assert actual == pytest.approx(expected, abs=0.01)
    assert scorer.compute_log_odds(emissions, spoken) == -math.inf


def test_real_sentence_rejects_entries_one_word_away(data, fast):
    (emissions,) = fast.emissions([dy.audio.read(data / "arctic/slt/arctic_a0003.flac")])
    spoken = "for the twentieth time that evening the two men shook hands"
    edits = [("two", "ten"), ("that", "this"), ("shook", "never shook"), ("the two", "two")]
    entries = [spoken, *(spoken.replace(*edit) for edit in edits)]
    lexicon = Lexicon(fast.model.vocabulary)
    actual = [GrammarDecoder([entry], lexicon)(emissions).text for entry in entries]
    assert actual == [spoken, "", "", "", ""]
