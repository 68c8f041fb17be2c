from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dysarthric.recognition.spoken_forms import list_spoken_forms
from dysarthric.text import normalize


def list_readings(written):
    return [" ".join(filter(None, words)) for words in product(*list_spoken_forms(written))]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" $7.25.", "seven dollars and twenty five cents"),
        (" $7.25.", "seven twenty five"),
        (" $0.99", "ninety nine cents"),
        (" £1.01", "a pound and one penny"),
        (" €3 billion,", "three billion euros"),
        (" 999", "nine nine nine"),
        (" 1066", "ten sixty six"),
        (" 2,300", "twenty three hundred"),
        (" 2007", "two thousand and seven"),
        (" 120", "a hundred and twenty"),
        (" 007", "oh oh seven"),
        (" 555-0142", "five five five oh one four two"),
        (" 9:00", "nine o'clock"),
        (" 9:05", "nine oh five"),
        (" $8", "eight"),
        (" 1-800-0142", "one eight hundred oh one four two"),
        (" -8", "minus eight"),
        (" 2.5%", "two and a half percent"),
    ],
)
def test_spoken_forms_include_the_expected_reading(written, expected):
    assert expected in list_readings(written)


@pytest.mark.parametrize("written", [" Hello,", " well-known", " 7", " 22nd", ""])
def test_unambiguous_words_have_one_form(written):
    assert list_readings(written) == [normalize(written)]


def test_a_leading_zero_is_always_spoken():
    assert list_readings(" 05") == ["zero five", "oh five"]


@given(st.text("0123456789$£.,:-/% ak", max_size=24))
def test_spoken_forms_are_distinct_and_normalized(written):
    forms = list_spoken_forms(written)
    assert " ".join(readings[0] for readings in forms if readings[0]) == normalize(written)
    for readings in forms:
        assert len(set(readings)) == len(readings)
        assert all(reading == normalize(reading) for reading in readings[:5])
