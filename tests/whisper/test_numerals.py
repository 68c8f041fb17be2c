import numpy as np
import pytest
import torch

import dysarthric as dy
from dysarthric.recognition.numerals import list_text_readings, read_tokens

RATE = 16_000


@pytest.fixture(scope="module")
def digit_hearing(tiny_whisper, data):
    """Whisper's state for a recording of "four one nine"."""
    paths = [next((data / "digits").rglob(f"{digit}_lucas_2.*")) for digit in (4, 1, 9)]
    with torch.inference_mode():
        yield tiny_whisper.hear(np.concatenate([dy.audio.read(path, RATE).data for path in paths]))


def test_the_spoken_reading_ranks_first(digit_hearing):
    (span,) = read_tokens(digit_hearing, digit_hearing.alphabet.encode(" 419."))
    assert span.readings[0] == "four one nine"
    assert "four hundred and nineteen" in span.readings


def test_an_amount_and_its_scale_word_are_one_span(digit_hearing):
    spans = read_tokens(digit_hearing, digit_hearing.alphabet.encode(" Pay $3 million now."))
    assert len(spans) == 3
    assert "pay three million dollars now" in list_text_readings(spans, 6)
