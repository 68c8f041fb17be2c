import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dysarthric import DysarthricError, Signal
from dysarthric.choices import choose
from dysarthric.metrics.resampling import holm
from dysarthric.streams import StreamError, joined


def method(
    clip, *, low_cut: float = 1.0, count: int | None = None, file: str = "", on: bool = False
):
    return clip, low_cut, count, file, on


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (" Method ", (1.0, None, "", False)),
        ("method low-cut=2 count = 3, on=True", (2.0, 3, "", True)),
        ("method file=my noise.wav count=1", (1.0, 1, "my noise.wav", False)),
    ],
)
def test_a_line_gives_a_method_with_its_options(line, expected):
    assert choose("kind", {"method": method}, line)("clip") == ("clip", *expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("other", "no kind named 'other'; choose from method"),
        ("method clip=1", "choose from low_cut, count, file, on"),
        ("method count=1.5", "count must be a whole number"),
        ("method low_cut=nan", "must be a number"),
    ],
)
def test_a_faulty_line_is_refused_with_the_choices(line, message):
    with pytest.raises(DysarthricError, match=message):
        choose("kind", {"method": method}, line)


@given(st.sampled_from([25, 29.97, 50, 100, 250]), st.floats(0.3, 2))
def test_joined_streams_show_the_same_moment(rate, seconds):
    def clock(rate):
        return Signal((np.arange(round(seconds * rate)) + 0.5) / rate, rate)

    both = joined({"first": clock(100), "second": clock(rate)})
    assert both.rate == 100
    np.testing.assert_allclose(both.data[4:-6, 1], both.data[4:-6, 0], atol=1e-5)


def test_streams_of_different_lengths_are_named():
    with pytest.raises(StreamError, match=r"lips lasts 1\.20 s but audio 1\.00 s"):
        joined({"audio": Signal(np.ones(100), 100), "lips": Signal(np.ones(30), 25)})


def test_holms_correction_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([]) == []
