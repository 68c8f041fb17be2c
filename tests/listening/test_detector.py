import json
import subprocess
import sys
import tracemalloc
from itertools import cycle, pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric.errors import DysarthricError
from dysarthric.vad import Burst, Calibration, Detector, Pause

RATE = 16_000


def hiss(seconds, level=1e-3, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE))


def vowel(seconds, level=0.05):
    times = np.arange(round(seconds * RATE)) / RATE
    return level * sum(np.sin(2 * np.pi * 130 * k * times) / k for k in range(1, 25))


def scene(*parts, level=1e-3):
    """Sounds and pauses, the latter in seconds, over steady noise."""
    joined = np.concatenate([np.zeros(round(p * RATE)) if np.isscalar(p) else p for p in parts])
    return (joined + hiss(len(joined) / RATE, level)).astype(np.float32)


def detect(stream, calibration=None, rate=RATE, sizes=(10**9,)):
    detector, events, at = Detector(calibration, rate), [], 0
    for size in cycle(sizes):
        if at >= len(stream):
            return events + detector.flush()
        events += detector.feed(stream[at : at + size])
        at += size
    raise AssertionError


def bursts(events):
    return [event for event in events if isinstance(event, Burst)]


def spans(events):
    return np.array([(burst.start, burst.end) for burst in bursts(events)]).reshape(-1, 2)


def kinds(events):
    return "".join(type(event).__name__[0] for event in events)


def exactly(events):
    return [
        vars(event) | {"audio": event.audio.data.tobytes()} if isinstance(event, Burst) else event
        for event in events
    ]


def share_kept(word, at, events):
    """Of the energy of a word that starts at this second."""
    seconds = at + np.arange(len(word)) / RATE
    kept = np.zeros(len(word), bool)
    for burst in bursts(events):
        kept |= (burst.offset <= seconds) & (seconds < burst.offset + burst.audio.duration)
    return np.sum(word[kept] ** 2) / np.sum(word**2)


@pytest.fixture(scope="module")
def digits(data):
    return [dy.audio.read(path).data for path in sorted((data / "digits").glob("*_0.wav"))[::5]]


def test_only_the_tolerated_pause_ends_an_utterance():
    events = detect(scene(1, vowel(0.6), 2, vowel(0.5), 3, vowel(0.4), 1))
    assert kinds(events) == "BBPBP"
    np.testing.assert_allclose(spans(events), [(1, 1.6), (3.6, 4.1), (7.1, 7.5)], atol=0.05)
    assert all(0.25 <= burst.time - burst.end <= 0.33 for burst in bursts(events))
    assert 2.5 <= events[2].time - events[1].end <= 2.57
    assert kinds(detect(scene(1, vowel(0.6), 2, vowel(0.5), 3), Calibration(1.5))) == "BPBP"


def test_bursts_hold_the_streams_own_samples_once():
    stream = scene(0.1, vowel(0.4), 0.34, vowel(0.4), 2, vowel(0.313))
    found = bursts(detect(stream))
    edges = [(round(b.offset * RATE), round(b.offset * RATE) + len(b.audio)) for b in found]
    assert len(found) == 3
    assert all(before[1] <= after[0] for before, after in pairwise(edges))
    assert edges[-1] == (round((found[-1].start - 0.2) * RATE), len(stream))
    for burst, (start, stop) in zip(found, edges, strict=True):
        np.testing.assert_array_equal(burst.audio.data, stream[start:stop])


def test_long_speech_is_cut_in_its_dips_and_not_absorbed():
    syllable = np.concatenate([vowel(0.75), vowel(0.15, level=0.002)])
    stream = scene(1, np.tile(syllable, 20), 1)
    found = bursts(detect(stream))
    assert [burst.is_cut for burst in found] == [True] * (len(found) - 1) + [False]
    assert all(burst.end - burst.start <= 4.01 for burst in found)
    assert all((burst.end - 1) % 0.9 > 0.74 for burst in found[:-1])
    heard = np.concatenate([burst.audio.data for burst in found])
    assert len(heard) > 18 * RATE
    np.testing.assert_array_equal(heard, stream[round(found[0].offset * RATE) :][: len(heard)])


def test_a_held_vowel_is_not_absorbed():
    detector = Detector()
    stream = scene(3, vowel(4), 1)
    events = detector.feed(stream[: 3 * RATE])
    assert not detector.is_speaking
    events += detector.feed(stream[3 * RATE : 6 * RATE])
    assert detector.is_speaking
    assert detector.time == pytest.approx(6)
    events += detector.feed(stream[6 * RATE :])
    assert np.diff(spans(events)).sum() == pytest.approx(4, abs=0.1)
    assert not detector.is_speaking


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 4), (4, 0)])
@pytest.mark.parametrize("level", [0, 1e-4])
def test_a_word_at_either_end_of_the_stream_is_heard(digits, before, after, level):
    for word in [vowel(0.3), *digits]:
        events = detect(scene(before, word, after, level=level))
        assert share_kept(word, before, events) > 0.99
        assert kinds(events).endswith("BP")
        assert events[0].time < before + len(word) / RATE + 0.4


@pytest.mark.parametrize("level", [0, 1e-6, 0.3])
def test_steady_noise_is_not_speech(level):
    assert detect(hiss(30, level)) == []
    assert detect(np.empty(0, np.float32)) == []


def test_a_thump_is_not_speech_but_a_hum_is():
    def low(seconds):
        times = np.arange(round(seconds * RATE)) / RATE
        return 0.01 * np.sin(2 * np.pi * 200 * times) * np.hanning(len(times))

    assert detect(scene(3, low(0.14), 1)) == []
    assert kinds(detect(scene(3, low(0.4), 1))) == "BP"


def test_muting_does_not_make_the_room_speech():
    stream = np.concatenate([hiss(4), np.zeros(20 * RATE + 77), scene(1, vowel(0.5), 3)])
    np.testing.assert_allclose(spans(detect(stream)), [(25, 25.5)], atol=0.06)


@pytest.mark.parametrize("first_level", [0, 1e-4])
def test_the_floor_follows_a_step_up(first_level):
    events = detect(np.concatenate([hiss(3, first_level), scene(9, vowel(0.5), 3, level=3e-3)]))
    assert spans(events)[-2, 1] < 8.3
    np.testing.assert_allclose(spans(events)[-1], (12, 12.5), atol=0.06)


def test_the_level_does_not_matter(digits):
    stream = scene(1, digits[0], 1, digits[1], 3)
    np.testing.assert_array_equal(spans(detect(stream * 1e-4)), spans(detect(stream)))


@pytest.mark.parametrize("name", ["doing_the_dishes", "exercise_bike"])
def test_words_are_kept_in_real_noise_at_10_db(data, digits, name):
    noise = dy.audio.read(data / "noise" / f"{name}.flac").data
    for number, word in enumerate(digits):
        stream = noise[number * 4 * RATE :][: 6 * RATE]
        stream = stream / stream.std() * word.std() / 10**0.5
        stream[4 * RATE :][: len(word)] += word
        assert share_kept(word, 4, detect(stream)) > 0.99
    assert np.diff(spans(detect(noise))).sum() < 0.2 * len(noise) / RATE


@settings(max_examples=15)
@given(
    st.lists(st.integers(0, 5000), max_size=5).map(lambda sizes: [*sizes, 331]),
    st.sampled_from([8_000, 16_000, 44_100]),
    st.sampled_from(["float", "channels", "bytes"]),
)
def test_chunking_changes_nothing(sizes, rate, form):
    stream = soxr.resample(scene(vowel(0.3), 2.7, vowel(4.3), 0.4, vowel(0.31)), RATE, rate)
    if form == "channels":
        stream = np.outer(stream, np.linspace(0, 2, 9))
    if form == "bytes":
        stream = np.rint(stream * 2**15).astype("<i2").tobytes()
    whole = detect(stream, rate=rate)
    assert kinds(whole) == "BPBBBP"
    assert whole[-1].time == pytest.approx(8.01, abs=1e-3)
    assert exactly(detect(stream, rate=rate, sizes=sizes)) == exactly(whole)


def test_every_sample_type_gives_the_same_events():
    pcm = np.rint(scene(1, vowel(0.5), 1)[::2] * 2**15).astype("<i2")
    expected = exactly(detect(pcm / 2**15, rate=8000))
    assert len(expected) == 2
    for stream in pcm, pcm.tobytes(), pcm.astype(np.int32) << 16, np.column_stack([pcm, pcm]):
        assert exactly(detect(stream, rate=8000)) == expected


def test_the_caller_may_reuse_its_buffer():
    stream, detector, buffer = scene(1, vowel(0.5), 1.5), Detector(), np.empty(960, np.float32)
    events = []
    for chunk in stream.reshape(-1, 960):
        buffer[:] = chunk
        events += detector.feed(buffer)
    assert exactly(events + detector.flush()) == exactly(detect(stream))


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (np.array([0, np.nan]), "NaN"),
        (np.zeros((2, 800)), "shape"),
        (np.zeros(9, np.complex64), "complex64"),
        ("a.wav", "str"),
    ],
)
def test_a_bad_chunk_is_named_and_left_out(chunk, cause):
    stream, detector = scene(1, vowel(0.5), 1), Detector()
    events = detector.feed(stream[:20_000])
    with pytest.raises(DysarthricError, match=cause):
        detector.feed(chunk)
    events += detector.feed(stream[20_000:]) + detector.flush()
    assert exactly(events) == exactly(detect(stream))


def test_the_stream_can_go_on_after_a_flush():
    detector = Detector(rate=8000)
    stream = scene(1, vowel(0.5), 0.51)[::2]
    first, second = (detector.feed(stream) + detector.flush() for _ in range(2))
    np.testing.assert_allclose(spans(second), spans(first) + 2.01)
    assert second[-1] == Pause(4.02)
    assert detector.flush() == []


def test_memory_stays_flat():
    detector, stream = Detector(), scene(4, vowel(4.5), 1, vowel(0.5))
    held = []
    tracemalloc.start()
    for _ in range(8):
        detector.feed(stream)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[2] < 20_000


def test_torch_is_not_loaded():
    code = "import sys, dysarthric as dy; dy.vad.Detector(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("pauses", "expected"),
    [
        ([], 2.5),
        ([0, 0, 0, 0], 2.5),
        ([0.6, 0, 0], 2.5),
        ([0.6, 0.5, 0.4], 1.35),
        ([3], 4.95),
        ([9], 6),
    ],
)
def test_the_pause_is_learned_from_the_takes(pauses, expected):
    word = vowel(0.4)
    takes = [
        dy.Signal(scene(1, word, pause, word, min(pause, 0.4), word, 4), RATE) for pause in pauses
    ]
    assert Calibration.fit(takes).pause_seconds == pytest.approx(expected, abs=0.05)


def test_words_with_one_break_each_do_not_shorten_the_pause():
    take = dy.Signal(scene(1, vowel(0.4), 0.4, vowel(0.4), 1), RATE)
    assert Calibration.fit([take] * 9).pause_seconds == 2.5


def test_a_breath_or_a_click_is_not_a_word():
    take = scene(1, vowel(0.4, level=0.002), 0.5, vowel(0.5, level=0.2), 4, vowel(0.03, 0.2), 1)
    assert Calibration.fit([dy.Signal(take, RATE)] * 5).pause_seconds == 2.5


def test_clean_or_cropped_takes_still_suit_a_noisy_room(digits):
    cropped = [dy.Signal(word, RATE) for word in [*digits, np.empty(0), np.zeros(RATE)]]
    clean = [dy.Signal(scene(1, word, 1, level=0), RATE) for word in digits * 5]
    for calibration in Calibration.fit(cropped), Calibration.fit(clean):
        assert calibration.weights != Calibration().weights
        assert detect(hiss(20, 0.05), calibration) == []
        for word in digits:
            stream = scene(2, word, 1, level=word.std() / 10**0.5)
            assert share_kept(word, 2, detect(stream, calibration)) > 0.99


def test_a_calibration_survives_json():
    calibration = Calibration.fit([dy.Signal(scene(1, vowel(0.4), 3, vowel(0.4), 1), RATE)])
    assert Calibration.from_dict(json.loads(json.dumps(calibration.to_dict()))) == calibration


@pytest.mark.parametrize(
    "change", [{"pause_seconds": 0}, {"pause_seconds": np.nan}, {"weights": [1]}, {"bias": None}]
)
def test_a_damaged_calibration_is_refused(change):
    with pytest.raises(DysarthricError, match=r"pause|weights"):
        Calibration.from_dict(Calibration().to_dict() | change)
