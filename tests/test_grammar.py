import itertools
import math

import numpy as np
import openpyxl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

import dysarthric as dy
from dysarthric import DysarthricError
from dysarthric.decoding.english import english_pronunciations, pronunciations_of
from dysarthric.decoding.grammar import Grammar, GrammarDecoder, decoder, lattice, rules
from dysarthric.decoding.grammar.sound_alikes import sound_alikes
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.emissions import Emissions, Vocabulary

SMALL = Vocabulary(("a", "b", "", "c"), 2)
LETTERS = Vocabulary(("", " ", *"abcdefghijklmnopqrstuvwxyz'"), 0)

seeds = st.integers(0, 2**32 - 1)
words = st.text("abc", min_size=1, max_size=3)
choices = st.lists(st.lists(words, min_size=1, max_size=2).map(" ".join), min_size=1, max_size=3)
parts = st.builds(
    lambda form, phrases: form.format(" | ".join(phrases)),
    st.sampled_from(["({})", "({})", "[{}]", "({}){{1-2}}"]),
    choices,
)
grammars = st.lists(st.lists(parts, min_size=1, max_size=2).map(" ".join), min_size=1, max_size=3)


def emissions_of(logits, vocabulary):
    log_probs = log_softmax(logits, axis=1).astype(np.float32)
    return Emissions(log_probs, vocabulary, np.arange(len(logits)) * 0.02, 0.02)


def random_emissions(seed, frames):
    logits = np.random.default_rng(seed).normal(0, 2, (frames, 4))
    logits[0, 0] = logits[0].max() + 1
    return emissions_of(logits, SMALL)


def spoken(text):
    """Emissions that write a text clearly, with a blank after each letter."""
    path = [token for letter in text for token in (LETTERS.tokens.index(letter), 0)]
    return emissions_of(12 * np.eye(len(LETTERS.tokens))[[0, *path]], LETTERS)


def softened(emissions):
    logits = emissions.log_probs.astype(np.float64) / decoder.TEMPERATURE
    logits[:, SMALL.blank] -= decoder.BLANK_PENALTY
    return log_softmax(logits, axis=1)


def ctc(log_probs, labels, blank):
    loss = torch.nn.functional.ctc_loss(
        torch.tensor(log_probs), torch.tensor(labels), [len(log_probs)], [len(labels)], blank, "sum"
    )
    return -loss.item()


def collapsed(path, blank):
    return tuple(token for token, _ in itertools.groupby(path) if token != blank)


def labels_of(text):
    return [SMALL.tokens.index(letter) for letter in text.replace(" ", "")]


@given(grammars, seeds, st.integers(1, 14))
def test_search_ranks_every_sentence_as_ctc_loss_does(lines, seed, frames):
    grammar, emissions = Grammar(lines), random_emissions(seed, frames)
    expected = {
        text: ctc(softened(emissions), labels_of(text), SMALL.blank) + math.log(grammar.prior(text))
        for text in grammar
    }
    decode = GrammarDecoder(grammar, Lexicon(SMALL))
    assert decode.scores(emissions, expected) == pytest.approx(list(expected.values()))

    found = decode.candidates(emissions, 4)
    best = sorted(filter(math.isfinite, expected.values()), reverse=True)[:4]
    assert [score for _, score in found] == pytest.approx(best)
    assert [expected[text] for text, _ in found] == pytest.approx(best)


@given(st.lists(words, min_size=1, max_size=4, unique=True), seeds, st.integers(1, 5))
def test_confidence_and_rejection_match_a_sum_over_every_path(entries, seed, frames):
    emissions = random_emissions(seed, frames)
    log_probs = softened(emissions)
    masses, other = dict.fromkeys(entries, 0.0), 0.0
    for path in itertools.product(range(4), repeat=frames):
        mass = math.exp(log_probs[range(frames), path].sum()) / len(entries)
        text = "".join(SMALL.tokens[token] for token in collapsed(path, SMALL.blank))
        other += mass * decoder.OTHER_TOKEN ** len(text)
        if text in masses:
            masses[text] += mass

    decode = GrammarDecoder(entries, Lexicon(SMALL))
    heard = decode(emissions)
    assert decode.scores(emissions, ["", "abcabc"]) == pytest.approx([math.log(other), -np.inf])
    best, total = max(masses, key=masses.get), sum(masses.values())
    near_miss_odds = math.exp(decode.near_misses.compute_log_odds(emissions, best))
    assert heard.text == (best if total > other and near_miss_odds <= 1 else "")
    total += other + masses[best] * near_miss_odds
    for each in heard.alternatives:
        assert each.confidence == pytest.approx(masses[each.text] / total)


spellings = st.lists(st.integers(1, 3), max_size=2).map(tuple)
steps = st.dictionaries(spellings, st.floats(0.1, 1), min_size=1, max_size=3)


@given(st.lists(steps, max_size=3), seeds)
def test_a_lattice_sums_its_spellings_in_both_directions(way, seed):
    way = [*way[:1], {(1,): 0.5, (2, 2): 0.25}, *way[1:]]
    log_probs = log_softmax(np.random.default_rng(seed).normal(0, 2, (12, 4)), axis=1)
    expected = logsumexp(
        [
            ctc(log_probs, [token for spelling, _ in taken for token in spelling], 0)
            + sum(math.log(weight) for _, weight in taken)
            for taken in itertools.product(*(step.items() for step in way))
        ]
    )
    word = lattice.word_lattice([way])
    frames, reverse = np.exp(log_probs.T).copy(), np.exp(log_probs.T[:, ::-1]).copy()
    ends = lattice.silence(frames), lattice.silence(reverse)
    assert np.log(lattice.masses(frames, word, *ends)) == pytest.approx([expected])
    backwards = lattice.masses(reverse, lattice.backwards(word), *ends[::-1])
    assert np.log(backwards) == pytest.approx([expected])


@given(grammars)
def test_priors_sum_to_one(lines):
    patterns = Grammar(lines).patterns
    assert sum(p.weight * math.prod(map(len, p.choices)) for p in patterns) == pytest.approx(1)


def test_rules_give_their_sentences():
    grammar = Grammar(
        [
            "# The lounge",
            "Switch <Device> (on | off) [please]  # polite or not",
            "<device> = lamp | big radio",
            "kettle | pillow",
        ]
    )
    forms = itertools.product(["lamp", "big radio"], ["on", "off"], ["", "please"])
    assert set(grammar) == {"kettle", "pillow", *(f"switch {' '.join(f)}".strip() for f in forms)}
    dial = Grammar(["dial <digit>{2-3}"])
    assert dial.size == 1100
    assert "Dial 4 0 4" in dial
    assert "dial 4" not in dial


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        ("kettle", "kettle"),
        ("ketel", "kettle"),
        ("ket tle", "kettle"),
        ("fone", "phone"),
        ("kavida", "kavitha"),
        ("dial four four zero seven", "dial four four zero seven"),
        ("", ""),
        ("umbrella", ""),
        ("put the kettle on the stove", ""),
    ],
)
def test_sound_alikes_are_heard_and_other_speech_is_not(heard, expected):
    lines = ["kettle", "phone", "Kavitha", "dial <digit>{3-11}"]
    transcript = GrammarDecoder(lines, Lexicon(LETTERS))(spoken(heard))
    assert transcript.text == expected
    assert [word.text for word in transcript.words] == expected.split()
    assert all(word.start < word.end for word in transcript.words)


def test_a_word_with_no_english_reading_has_only_its_own_spelling():
    assert sound_alikes("naïve") == []
    assert GrammarDecoder(["naïve"], Lexicon(LETTERS))(spoken("naive")).text == "naïve"


def test_a_phoneme_model_uses_its_lexicon():
    vocabulary = Vocabulary(("", " k", " æ", " b", " p"), 0)
    lexicon = Lexicon(vocabulary, {"cab": [["k", "æ", "b"]], "cap": [["k", "æ", "p"]]})
    emissions = emissions_of(12 * np.eye(5)[[1, 2, 4, 0]], vocabulary)
    assert GrammarDecoder(["cab", "cap"], lexicon)(emissions).text == "cap"


def test_a_doubtful_answer_is_rejected_on_request_and_keeps_its_alternatives():
    lines, emissions = ["flour", "flower"], spoken("flouer")
    doubtful = GrammarDecoder(lines, Lexicon(LETTERS))(emissions)
    strict = GrammarDecoder(lines, Lexicon(LETTERS), min_confidence=0.99)(emissions)
    assert doubtful.text in lines
    assert strict == dy.Transcript("", alternatives=doubtful.alternatives)


def test_no_frames_and_too_many_are_rejected():
    decode = GrammarDecoder(["kettle"], Lexicon(LETTERS))
    for emissions in (spoken("kettle" + " " * 2000), emissions_of(np.zeros((0, 29)), LETTERS)):
        assert decode(emissions) == dy.Transcript("")
        assert decode.candidates(emissions, 3) == []
        assert decode.scores(emissions, ["kettle", ""]).tolist() == [-np.inf, 0]


def test_the_search_ends_when_nothing_stands_out():
    flat = emissions_of(np.random.default_rng(0).normal(0, 0.1, (150, 29)), LETTERS)
    decode = GrammarDecoder(["<digit>{20}"], Lexicon(LETTERS))
    assert decode.candidates(flat, 1) == []
    assert decode(flat).text == ""


CLEAN = ["kettle", "open the blinds", "channel four"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\xef\xbb\xbfKettle\r\n\r\n Open the  blinds.\r\nChannel 4\r\nKETTLE\r\n"),
        ("a.txt", "1. kettle\r2) open the blinds\r3.\tchannel 4".encode("utf-16")),
        ("a.txt", "- channel 4\n\u2022 kettle\n* open the blinds\n".encode("cp1252")),
        ("a.csv", b'sep=;\nWords;\n"kettle";\n;\n"open, the blinds";\nchannel 4;\n'),
        ("a.csv", b"room,Phrase\nhall,kettle\nden,open the blinds\nden,channel 4\n"),
    ],
)
def test_lists_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert str(Grammar.read(tmp_path / name)) == str(Grammar(CLEAN, path=name))


def test_a_workbook_column(tmp_path):
    book = openpyxl.Workbook()
    for cell in ["Phrase", *CLEAN, 7]:
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    assert list(Grammar.read(tmp_path / "a.xlsx")) == [*CLEAN, "seven"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "kettle\n\n水壶", "line 3: the model cannot write '水壶'"),
        ("a.txt", "kettle\nopen <thing>", "line 2: <thing> is not defined"),
        ("a.txt", "open (door | window", r"line 1: '\(' is unmatched"),
        ("a.txt", "open [the (door | window)]", "line 1: .* is nested"),
        ("a.txt", "open (door | )", "line 1: an alternative is empty"),
        ("a.txt", "<a> = door, window\n<a>", r"line 1: separate a slot's values with \|"),
        ("a.txt", "<a> = door\n<a> = window", "line 2: <a> is defined twice"),
        ("a.txt", "<digit>{5-3}", "line 1: a count must rise"),
        ("a.txt", "<digit>{999999999}", "line 1: a sentence has over"),
        ("a.txt", "[door] " * 40, "line 1: the rules take over"),
        ("a.txt", "# nothing\n\n", "there are no entries"),
        ("a.txt", "kettle, pillow, window", "line 1 seems to hold several entries"),
        ("a.txt", "kettle\npillow\tbedroom", "line 2 seems to hold several entries"),
        ("a.csv", 'kettle\n"open the\ndoor"', "line 2 has a line break within a cell"),
        ("a.csv", "kettle,kitchen", "line 1 has 2 cells"),
        ("a.csv", "My list\n\nword\nkettle", "line 3 may be a heading"),
        ("a.rtf", "{\\rtf1 kettle}", "not plain text"),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(DysarthricError, match=f"{name}: {message}"):
        GrammarDecoder(tmp_path / name, Lexicon(LETTERS))


def test_too_many_words_are_refused():
    slot = "<a> = " + " | ".join(map("".join, itertools.product("abcdefghij", repeat=4)))
    with pytest.raises(DysarthricError, match=f"line 2: the grammar has over {rules.MAX_WORDS:,}"):
        Grammar([slot, "<a>{11}"])


def test_its_name_follows_its_content_and_hides_its_folder(tmp_path):
    names = []
    for content in ("kettle\npillow", "kettle\nwillow"):
        (tmp_path / "home.txt").write_text(content)
        decode = GrammarDecoder(tmp_path / "home.txt", Lexicon(LETTERS))
        assert decode.supplied_text == {"word list": tuple(content.split())}
        names.append(str(decode))
    assert names[0] != names[1]
    assert "home.txt (2 sentences" in names[0]
    assert tmp_path.name not in names[0]


def test_real_words_are_heard_and_noise_and_other_speech_are_not(data, fast):
    paths = sorted((data / "wake_words").glob("*/*.flac"))[::8]
    noise = dy.audio.read(data / "noise" / "doing_the_dishes.flac")
    others = [dy.Signal(noise.data[at : at + 16000], 16000) for at in range(0, 80000, 16000)]
    others += [each.load() for each in dy.load_corpus(data / "LibriSpeech")[:2]]
    others += map(dy.audio.read, sorted((data / "digits").glob("*_5.wav"))[::6])
    decode = GrammarDecoder(["computer", "Jarvis", "commuter bus"], Lexicon(fast.model.vocabulary))
    heard = [decode(each).text for each in fast.emissions(list(map(dy.audio.read, paths)))]
    assert heard == [path.parent.name for path in paths]
    assert {decode(each).text for each in fast.emissions(others)} == {""}


def test_numbering_and_comments_are_not_part_of_an_entry():
    lines = [
        "1.kettle",
        "(2) pillow #soft",
        "3 - lamp",
        "4) 12",
        "flat #4",
        "1.5",
        "<d> = a # b, c",
    ]
    expected = {"kettle", "pillow", "lamp", "twelve", "flat number four", "one point five"}
    assert set(Grammar(lines).choices[0]) == expected


def test_digits_are_refused_outside_english():
    for line in ("kamer 12", "bel <digit>"):
        with pytest.raises(DysarthricError, match="line 2: digits are read only in English"):
            GrammarDecoder(["ja", line], Lexicon(LETTERS), english=False)
    own = ["<digit> = een | twee", "bel <digit>{1-2}"]
    assert GrammarDecoder(own, Lexicon(LETTERS), english=False).grammar.size == 6


def test_one_word_is_found_as_in_the_whole_dictionary():
    assert pronunciations_of("read") == [("R", "EH", "D"), ("R", "IY", "D")]
    dictionary = english_pronunciations()
    for word in [*list(dictionary)[::50], "a", "it", "it's", "zorblatt", "zzzzzz", "é"]:
        assert pronunciations_of(word) == dictionary.get(word, [])
