import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dysarthric.text import normalize

AWKWARD = "ab '\u2019\u00b4\u0149\u00df\u0130\u0301\u0345\u00ad\u200d\ufe0f½²™$%&.,-_019stndh"


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Hello.", "hello"),
        ("  HELLO,\tthere!\r\n", "hello there"),
        ("well-known\u2014really\u2013so", "well known really so"),
        ("don\u2019t, don\u00b4t, don`t, don\u02bct", "don't don't don't don't"),
        ("'Tea,' she said. \u2018It\u2019s hot\u2019", "tea she said it's hot"),
        ("the boys' \"rock 'n' roll\"", "the boys rock n roll"),
        ("Um, I I uh can't", "um i i uh can't"),
        ("CAFE\u0301 caf\u00e9", "caf\u00e9 caf\u00e9"),
        ("\ufeff\ufb01ne \uff34\uff45\uff41", "fine tea"),
        ("win\u00addow\u00a0sill\u200bpaint", "window sill paint"),
        ("Straße STRASSE", "strasse strasse"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("你好\uff0c世界。", "你好 世界"),
        ("a|b snake_case Acme™ \u2764\ufe0f", "a b snake case acme"),
        ("?!", ""),
        ("2", "two"),
        ("0 13 40 99", "zero thirteen forty ninety nine"),
        ("101", "one hundred one"),
        ("1,200.05", "one thousand two hundred point zero five"),
        ("3,000,017", "three million seventeen"),
        ("1,2,3", "one two three"),
        ("1,2345", "one two thousand three hundred forty five"),
        ("Take .5 or 2.", "take point five or two"),
        ("Stop.5 left", "stop five left"),
        ("1st 2ND 3rd 12th 20th 101st", "first second third twelfth twentieth one hundred first"),
        ("4things", "four things"),
        ("1905 1984", "nineteen oh five nineteen eighty four"),
        ("1900 2007 2024", "nineteen hundred two thousand seven twenty twenty four"),
        ("1,984", "one thousand nine hundred eighty four"),
        ("the 1960s and '80's", "the nineteen sixties and eighties"),
        ("007", "zero zero seven"),
        ("50% R&D", "fifty percent r and d"),
        ("$1 £20", "one dollar twenty pounds"),
        ("mp3", "mp three"),
        ("3½", "three and a half"),
    ],
)
def test_writes_what_is_spoken(written, spoken):
    assert normalize(written) == spoken


def test_spells_only_in_english():
    assert normalize("Zimmer 21, 5% & mehr", language="de") == "zimmer 21 5 mehr"
    assert normalize("21", language="en-GB") == "twenty one"


@settings(max_examples=500)
@given(st.text() | st.text(AWKWARD), st.sampled_from(["en", "fr"]))
def test_is_idempotent_and_blind_to_unicode_form(text, language):
    once = normalize(text, language=language)
    assert normalize(once, language=language) == once
    assert normalize(unicodedata.normalize("NFC", text), language=language) == once
    assert once == " ".join(once.split())


@given(st.integers(0, 10**15 - 1))
def test_spelled_numbers_add_up_again(number):
    values = {normalize(str(n)): n for n in [*range(20), *range(20, 100, 10)]}
    scales = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
    total = group = 0
    for word in normalize(f"{number:,}").split():
        if word in scales:
            total, group = total + group * scales[word], 0
        else:
            group = group * 100 if word == "hundred" else group + values[word]
    assert total + group == number


def test_reads_a_huge_number_digit_by_digit():
    assert normalize("7" * 100_000).split() == ["seven"] * 100_000


def test_agrees_with_the_torgo_reference(data, torgo_reference):
    for row in torgo_reference:
        audio = data / row["audio"]
        prompt = (audio.parents[1] / "prompts" / f"{audio.stem}.txt").read_text()
        # Terminal escapes and hints are the corpus reader's job, and the reference drops digits.
        prompt = re.sub(r"\x1b\[.|\[.*?\]|\d", "", prompt)
        assert normalize(prompt) == row["text"]
