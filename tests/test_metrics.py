from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dysarthric import DysarthricError, metrics
from dysarthric.metrics import ErrorCounts, Tally, WordPair, resampling

sentences = st.lists(st.sampled_from(["oak", "elm", "ash", "yew"]), max_size=7).map(" ".join)


@cache
def edit_distance(first, second):
    if not first or not second:
        return len(first) + len(second)
    return min(
        edit_distance(first[1:], second) + 1,
        edit_distance(first, second[1:]) + 1,
        edit_distance(first[1:], second[1:]) + (first[0] != second[0]),
    )


def tally(errors, lengths=1, speakers=0, takes=None):
    errors, lengths, speakers = np.broadcast_arrays(errors, lengths, speakers)
    wrong = np.minimum(errors, lengths)
    words = np.stack([lengths - wrong, wrong, 0 * wrong, errors - wrong], axis=1)
    takes = np.arange(len(errors)) if takes is None else takes
    return Tally(words, np.stack([errors, lengths], axis=1), speakers, takes)


@given(st.lists(st.tuples(sentences, sentences), max_size=40))
def test_counts_agree_with_brute_force(pairs):
    said, heard = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    counts = metrics.count_errors(said, heard)
    assert counts.errors == sum(edit_distance(tuple(a.split()), tuple(b.split())) for a, b in pairs)
    assert counts.words == len(" ".join(said).split())
    assert counts == sum((metrics.count_errors(*pair) for pair in pairs), ErrorCounts())
    assert metrics.confusions(said, heard).total() == counts.errors
    if counts.words:
        distance = sum(edit_distance(*pair) for pair in pairs)
        assert metrics.cer(said, heard) == distance / len("".join(said))


@given(sentences, sentences)
def test_an_alignment_spells_both_texts_and_gives_the_counts(said, heard):
    steps = metrics.align(said, heard)
    assert [step.reference for step in steps if step.reference] == said.split()
    assert [step.hypothesis for step in steps if step.hypothesis] == heard.split()
    kinds = Counter(step.kind for step in steps)
    expected = [kinds[kind] for kind in ("hit", "substitution", "deletion", "insertion")]
    assert metrics.count_errors(said, heard) == ErrorCounts(*expected)


def test_wrr_subtracts_insertions_and_can_be_negative():
    assert metrics.wrr("pour the gin now", "pour a gin now please") == (4 - 1 - 0 - 1) / 4
    assert metrics.wer("kettle", "cat all day") == 3
    assert metrics.wrr("kettle", "cat all day") == -2


def test_empty_texts_have_defined_counts():
    assert metrics.count_errors("", "um er") == ErrorCounts(insertions=2)
    assert metrics.count_errors("red door", "") == ErrorCounts(deletions=2)
    assert metrics.wer("", "um") is metrics.wrr("", "") is metrics.cer("...", "a") is None
    assert metrics.wer(["", "red door"], ["um", "red door"]) == 0.5


def test_both_sides_are_normalised():
    assert metrics.wer(["Hello.", "two", "it\u2019s"], ["HELLO", "2", "it's"]) == 0


def test_counts_add_up_with_sum():
    assert sum([ErrorCounts(1, 2, 3, 4), ErrorCounts(1, 1, 1, 1)]) == ErrorCounts(2, 3, 4, 5)


def test_repeated_confusions_are_each_counted():
    found = metrics.confusions(["oak", "oak", "an elm"], ["yew", "yew", "elm"])
    assert found == {WordPair("oak", "yew"): 2, WordPair("an", ""): 1}


def test_unequal_lists_are_refused():
    with pytest.raises(DysarthricError, match="2 references but 1 hypotheses"):
        metrics.wer(["a", "b"], ["a"])


def test_pooled_and_speaker_mean_rates_differ():
    summary = tally([1, 0], lengths=[1, 9], speakers=[0, 1]).summary()
    assert (summary.wer, summary.speaker_mean_wer) == (0.1, 0.5)


@pytest.mark.parametrize("takes", [200, 2000], ids=["drawn one by one", "drawn by outcome"])
def test_an_interval_by_take_agrees_with_scipy(takes):
    random = np.random.default_rng(1)
    lengths = random.integers(1, 10, takes)
    errors = random.binomial(lengths, 0.4)
    ours = tally(errors, lengths).summary().interval
    theirs = stats.bootstrap(
        (errors, lengths),
        lambda e, n, axis: e.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=3000,
        random_state=random,
    ).confidence_interval
    assert ours.unit == "take"
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.06 * (theirs.high - theirs.low))


def test_an_interval_over_few_speakers_is_as_wide_as_students():
    errors = np.array([210, 340, 390, 450, 520, 580, 640, 790])
    wrong = (np.arange(1000) < errors[:, None]).ravel().astype(int)
    summary = tally(wrong, speakers=np.arange(8).repeat(1000)).summary()
    expected = stats.ttest_1samp(errors / 1000, 0).confidence_interval()
    for interval in (summary.interval, summary.speaker_mean_interval):
        assert interval.unit == "speaker"
        assert (interval.low, interval.high) == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("wrong", [0, 1])
def test_unanimous_takes_get_the_exact_binomial_interval(wrong):
    interval = tally([wrong] * 20).summary().interval
    expected = stats.binomtest(20 * wrong, 20).proportion_ci()
    assert (interval.low, interval.high) == pytest.approx(expected)


def test_a_tiny_group_gets_no_interval():
    assert tally([0, 1] * 4, speakers=np.arange(8)).summary().interval is None
    assert tally([0, 1] * 9, takes=np.arange(9).repeat(2)).summary().interval is None


def test_a_second_microphone_or_another_order_leaves_the_interval_alone():
    errors = np.random.default_rng(2).integers(0, 4, 60)
    once = tally(errors, 3).summary().interval
    twice = tally(errors.repeat(2), 3, takes=np.arange(60).repeat(2)).summary().interval
    assert once == twice == tally(errors[::-1], 3).summary().interval


@pytest.mark.parametrize(("units", "tolerance"), [(9, 1e-12), (80, 0.015)])
def test_p_values_agree_with_scipy(units, tolerance):
    random = np.random.default_rng(3)
    differences = random.integers(-4, 6, units)
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", n_resamples=20000, random_state=random
    )
    assert resampling.sign_flip_p_value(differences) == pytest.approx(
        expected.pvalue, abs=tolerance
    )


def test_a_gain_for_one_speaker_of_many_is_not_significant():
    speakers = np.arange(8).repeat(100)
    before = tally(np.ones(800, int), speakers=speakers)
    difference = tally((speakers > 0).astype(int), speakers=speakers).difference_from(before)
    assert (difference.wer, difference.unit, difference.p_value) == (-1 / 8, "speaker", 1)
    assert difference.interval.low < -1 / 8 < 0 <= difference.interval.high


def test_punctuation_in_an_unspaced_script_is_no_character():
    said = "你好\uff0c我想要 tea 同水。"
    assert metrics.cer(said, "你好我想要tea同水") == 0
    assert metrics.cer(said, "你 好 我 想 要 tea 同") == 1 / 10
