import numpy as np
import pytest
from scipy.signal import find_peaks, periodogram

from dysarthric.commands import dtmf
from dysarthric.errors import DysarthricError

KEYPAD = {
    697: {1209: "1", 1336: "2", 1477: "3", 1633: "A"},
    770: {1209: "4", 1336: "5", 1477: "6", 1633: "B"},
    852: {1209: "7", 1336: "8", 1477: "9", 1633: "C"},
    941: {1209: "*", 1336: "0", 1477: "#", 1633: "D"},
}


def decode(audio):
    """Find each tone by its loudness, and its key by the two peaks of its spectrum."""
    width = round(audio.rate * 0.004)
    loud = np.convolve(np.abs(audio.data), np.ones(width) / width, "same") > 0.02
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False))
    assert (np.diff(edges) > 0.08 * audio.rate).all()
    keys = ""
    for start, stop in edges.reshape(-1, 2):
        hertz, power = periodogram(audio.data[start:stop], audio.rate, "hann", round(audio.rate))
        low, high = find_peaks(power, height=power.max() / 100)[0]
        assert 1 < 10 * np.log10(power[high] / power[low]) < 4
        keys += KEYPAD[round(hertz[low])][round(hertz[high])]
    return keys


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_every_key_is_decoded(rate):
    assert decode(dtmf("00123456789*#ABCD", rate)) == "00123456789*#ABCD"


def test_a_number_may_be_written_as_usual():
    assert decode(dtmf("(555) 010-99.1\xa0a\n")) == "555010991A"
    assert len(dtmf("")) == 0


def test_tones_neither_click_nor_clip():
    audio = dtmf("159D*#", 48_000)
    hertz, power = periodogram(audio.data, audio.rate)
    assert power[hertz > 2500].sum() < 1e-7 * power.sum()
    assert np.abs(audio.data).max() < 0.5


@pytest.mark.parametrize(
    ("keys", "rate", "cause"),
    [
        ("12e", 8000, "'e'"),
        ("+44", 8000, r"'\+'"),
        ("1", 3000, "rate"),
        ("1" * 1001, 8000, "limit"),
    ],
    ids=["letter", "plus", "rate", "length"],
)
def test_what_cannot_be_dialled_is_named(keys, rate, cause):
    with pytest.raises(DysarthricError, match=cause):
        dtmf(keys, rate)
