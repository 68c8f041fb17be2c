from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal

import dysarthric as dy
from dysarthric import Signal
from dysarthric import augmentation as aug
from dysarthric.corpus import Corpus, Utterance, original, transformed
from dysarthric.datasets import fingerprints, splits

RATE = 16_000
ON_AUDIO = sorted(aug.METHODS.keys() - aug.ON_FEATURES)
STRETCHES = {"speed": (1 / 1.1, 1 / 0.9), "tempo": (1 / 1.2, 1 / 0.8), "dysarthria": (1, 3)}
FORMANTS = np.array([600, 1500, 2600])
seeded = np.random.default_rng


def vowel(formants=FORMANTS, pitch=125, seconds=1.0):
    pulses = np.arange(round(seconds * RATE)) % (RATE // pitch) == 0
    poles = np.exp((-np.pi * 120 + 2j * np.pi * np.asarray(formants)) / RATE)
    samples = signal.lfilter([1], np.poly([*poles, *poles.conj()]).real, pulses)
    return Signal(samples / np.abs(samples).max() / 2, RATE)


def formants_of(samples):
    """The poles of linear prediction, below 4 kHz."""
    x = signal.resample_poly(samples.astype(float), 1, 2)
    x *= np.hanning(len(x))
    lags = np.array([x[lag:] @ x[: len(x) - lag] for lag in range(7)])
    poles = np.roots([1, *-linalg.solve_toeplitz(lags[:-1], lags[1:])])
    return np.sort(np.angle(poles[poles.imag > 0])) * RATE / 4 / np.pi


def period_of(samples):
    return 60 + signal.correlate(samples, samples)[len(samples) + 59 :][:120].argmax()


def syllables(count=8):
    """Vowels of 0.3 s, each with 0.1 s of faint noise on both sides."""
    samples = np.tile(np.pad(vowel(seconds=0.3).data, 1600), count)
    return Signal(samples + seeded(0).normal(0, 1e-4, len(samples)), RATE)


def said(clip, name="a", text="la la", **streams):
    loaders = {key: partial(lambda x: x, s) for key, s in {"audio": clip, **streams}.items()}
    return Utterance(name, "s", text, name, loaders)


@pytest.fixture(scope="module")
def demo():
    return dy.datasets.demo.load()


@pytest.mark.parametrize("name", ON_AUDIO)
@settings(max_examples=30)
@given(
    length=st.sampled_from([0, 1, 2, 100, 511, 4000]),
    rate=st.sampled_from([8000, 16_000, 22_050, 48_000]),
    channels=st.sampled_from([(), (2,)]),
    level=st.sampled_from([0, 1e-12, 0.5, 32_768]),
)
def test_any_clip_gives_finite_mono_audio_of_its_length(name, length, rate, channels, level):
    clip = Signal(seeded(length).uniform(-level, level, (length, *channels)), rate)
    altered = aug.METHODS[name](clip, seeded(length))
    least, most = STRETCHES.get(name, (1, 1))
    assert (altered.rate, altered.data.ndim) == (rate, 1)
    assert least * length - 1 < len(altered) < most * length + 1
    assert (np.abs(altered.data) <= 10 * level).all()


@pytest.mark.parametrize("name", aug.METHODS)
def test_the_seed_decides_the_result(name):
    clip = dy.features.mfcc(syllables(2)) if name in aug.ON_FEATURES else syllables(2)
    first, again, other = (aug.METHODS[name](clip, seeded(seed)).data for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("speed", {"high": 4.01}, "from 0.25 to 4, not 4.01"),
        ("vtlp", {"low": 1.2}, r"low \(1.2\) is above high"),
        ("dysarthria", {"high": float("nan")}, "severity must be from 0 to 1"),
        ("microphones", {"count": 0}, "number of microphones"),
        ("noise", {"file": "absent.wav"}, "absent.wav: cannot read"),
        ("specaugment", {}, "takes features"),
    ],
)
def test_a_bad_option_fails_at_the_first_draw(name, options, message):
    with pytest.raises(dy.DysarthricError, match=message):
        aug.METHODS[name](Signal([], RATE), seeded(0), **options)


@pytest.mark.parametrize("pitch", [100, 200])
@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_formants_move_and_the_pitch_does_not(factor, pitch):
    clip = vowel(pitch=pitch)
    warped = aug.warp_vocal_tract(clip, factor).data
    truth = vowel(FORMANTS * factor, pitch).data
    assert formants_of(warped) == pytest.approx(formants_of(truth), rel=0.04)
    assert period_of(warped) == RATE // pitch
    assert warped.std() == pytest.approx(clip.data.std(), rel=0.1)


def test_a_slight_warp_of_a_long_clip_leaves_no_seams():
    clip = vowel(seconds=9)
    assert np.abs(aug.warp_vocal_tract(clip, 1.00001).data - clip.data).max() < 1e-3


def test_six_decibels_double_the_samples():
    assert np.allclose(aug.change_volume(vowel(), 20 * np.log10(2)).data, 2 * vowel().data)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_has_its_colour(slope):
    hertz, power = signal.welch(aug.coloured_noise(4, slope, seeded(0)).data, RATE)
    assert np.polyfit(np.log(hertz[4:-1]), np.log(power[4:-1]), 1)[0] == pytest.approx(
        -slope, abs=0.05
    )


def test_recorded_noise_is_added_at_its_snr_and_read_again_once_changed(tmp_path):
    file, clip = tmp_path / "hum.wav", vowel()
    noisy = partial(aug.METHODS["noise"], clip, seeded(0), low=10, high=10, file=str(file))
    file.write_bytes(dy.audio.encode_wav(Signal(np.sin(np.arange(800) * np.pi / 4) / 2, 8000)))
    added = noisy().data - clip.data
    assert np.abs(np.fft.rfft(added)).argmax() == 1000
    assert clip.data.var() / added.var() == pytest.approx(10, rel=0.05)
    file.write_bytes(dy.audio.encode_wav(Signal(np.zeros(800), 8000)))
    with pytest.raises(dy.DysarthricError, match="silent"):
        noisy()


@pytest.mark.parametrize("rt60", [0.2, 0.9])
def test_a_room_decays_in_its_rt60_and_does_not_delay_the_direct_sound(rt60):
    click = Signal(signal.unit_impulse(2 * RATE, 100), RATE)
    late = Signal(np.pad(aug.room_response(rt60, seeded(0)).data, (300, 0)), RATE)
    heard = aug.reverberate(click, late).data.astype(float)
    assert np.abs(heard).argmax() == 100
    assert heard @ heard == pytest.approx(1, rel=1e-3)
    left = np.cumsum(heard[:100:-1] ** 2)[::-1]  # Schroeder's integral.
    start, end = ((left < left[0] * 10 ** (-db / 10)).argmax() for db in (5, 35))
    assert 2 * (end - start) / RATE == pytest.approx(rt60, rel=0.05)


@pytest.mark.parametrize(("position", "degrees"), [(1, 30), (6, 90), (16, -70)])
def test_a_virtual_microphone_hears_the_wave_later(position, degrees):
    def tones(seconds):
        return np.sin(2 * np.pi * 300 * seconds) + np.sin(2 * np.pi * 5000 * seconds)

    times = np.arange(2000) / RATE
    heard = aug.virtual_microphone(Signal(tones(times), RATE), position, degrees=degrees)
    delay = position * 0.04 * np.sin(np.radians(degrees)) / 343
    assert np.abs(heard.data - tones(times - delay))[50:-50].max() < 0.005


@given(st.integers(0, 120), st.integers(1, 40), st.integers(0, 99))
def test_masks_scale_with_the_clip(frames, columns, seed):
    features = Signal(seeded(seed).normal(size=(frames, columns)), 100)
    mask = partial(aug.spec_augment, features, seeded(seed), warp=0)
    changed = mask(frequency_masks=0).data != features.data
    assert changed.any(axis=1).sum() <= 0.2 * frames
    changed = mask(time_masks=0).data != features.data
    assert changed.any(axis=0).sum() <= 0.3 * columns
    warped = mask(warp=0.25).data
    assert warped.shape == (frames, columns)
    assert np.isfinite(warped).all()


def test_other_streams_follow_a_time_warp():
    clock = Signal(np.arange(200.0)[:, None], 100)
    warp = partial(aug.spec_augment, time_masks=0, frequency_masks=0, warp=0.2)
    for copy in aug.augment(Corpus((said(clock, lips=clock),)), warp, copies=3):
        assert (np.diff(copy.load().data[:, 0]) >= 0).all()
        assert np.abs(copy.load().data - clock.data).max() > 1
        assert np.abs(copy.load().data - copy.load("lips").data).max() <= 0.501


def test_severity_slows_and_pauses_between_the_vowels():
    clip = syllables()
    none, mild, severe = (aug.simulate_dysarthria(clip, s, seeded(0)) for s in (0, 0.3, 1))
    assert np.array_equal(none.data, clip.data)
    assert clip.duration < mild.duration < 1.8 * clip.duration < severe.duration - 0.15
    loud = np.abs(severe.data[: len(severe) // 320 * 320]).reshape(-1, 320).max(axis=1) > 0.05
    assert (np.diff(loud.astype(int)) == 1).sum() == 8


def test_severity_unsettles_the_pitch_and_brings_vowels_together():
    steady = aug.simulate_dysarthria(vowel(seconds=2), 1, seeded(0)).data
    periods = [period_of(steady[at : at + 640]) for at in range(0, len(steady) - 640, 640)]
    assert np.mean(periods) == pytest.approx(128, rel=0.02)
    assert 0.02 < np.std(periods) / 128 < 0.06
    pair = [vowel([600, second, 2900], seconds=0.128).data for second in (1100, 1900)]
    clip = Signal(np.tile(np.concatenate(pair), 4), RATE)

    def contrast(severity):
        cepstra = dy.features.mfcc(aug.simulate_dysarthria(clip, severity, seeded(0))).data
        return cepstra[5:-5, 1:13].std(axis=0).sum()

    assert contrast(1) < 0.7 * contrast(0)


def test_other_streams_stay_in_time_through_pauses_and_what_follows_them():
    def openness(clip):
        return np.abs(clip.data[: len(clip) // 160 * 160]).reshape(-1, 160).max(axis=1)

    def chain(clip, rng):
        return aug.METHODS["tempo"](aug.simulate_dysarthria(clip, 1, rng), rng)

    clip = syllables()
    once = aug.augment(Corpus((said(clip, lips=Signal(openness(clip), 100)),)), chain)
    twice = aug.augment(once, partial(aug.METHODS["dysarthria"], low=0.5))
    for copy in (*once, *twice):
        heard, lips = openness(copy.load()), copy.load("lips")
        seen = np.interp(np.arange(len(heard)) / 100, np.arange(len(lips)) / lips.rate, lips.data)
        assert lips.duration == pytest.approx(copy.load().duration)
        assert np.mean((heard > 0.1) == (seen > 0.1)) > 0.92


def test_copies_are_lazy_repeatable_and_of_the_same_take(demo):
    unread = replace(demo[0], streams={"audio": pytest.fail})
    assert len(aug.augment(Corpus((unread,)), aug.METHODS["noise"], copies=3)) == 3
    noisy, quiet = (aug.augment(demo, aug.METHODS[n], copies=2) for n in ("noise", "volume"))
    joined = demo.containing([*demo, *noisy, *quiet])
    assert len({u.id for u in joined}) == 5 * len(demo)
    alone = aug.augment(demo[1:2], aug.METHODS["noise"])[0]
    assert np.array_equal(alone.load().data, noisy[2].load().data)
    assert not np.array_equal(noisy[2].load().data, noisy[3].load().data)
    assert original(transformed(alone, lambda clip: clip)) is demo[1]
    assert set(fingerprints.every(alone)) & set(fingerprints.every(demo[1]))
    assert splits.audit(noisy, demo).takes.fraction == 1
    train, test = splits.by_take(joined)
    assert not {original(u).id for u in train} & {original(u).id for u in test}


def test_a_matched_tempo_undoes_a_known_slowing(data):
    corpus = dy.load_corpus(data / "LibriSpeech")[:4]
    slow = aug.augment(corpus, lambda clip, _: aug.change_tempo(clip, 0.6))
    assert aug.match_tempo(corpus, slow) == pytest.approx(0.6, rel=0.1)
    assert aug.match_tempo(corpus[:2], slow[2:]) == pytest.approx(0.6, rel=0.25)


def test_silence_around_single_words_does_not_count_towards_the_tempo():
    def words(seconds, pause):
        samples = np.pad(vowel(seconds=seconds).data, pause * RATE)
        return Corpus((said(Signal(samples + seeded(0).normal(0, 1e-4, len(samples)), RATE)),))

    assert aug.match_tempo(words(0.4, 3), words(0.8, 1)) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(dy.DysarthricError, match="the target has no recording with a text"):
        aug.match_tempo(words(0.4, 1), Corpus((said(vowel(), text=""),)))
