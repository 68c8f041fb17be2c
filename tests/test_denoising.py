import shutil
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import dysarthric as dy
from dysarthric.audio import AudioFile
from dysarthric.augmentation import add_noise
from dysarthric.errors import DysarthricError, FileError
from dysarthric.learned.denoising import RECORD, WEIGHTS, Denoiser, train_denoiser
from dysarthric.signal import Signal

STORED = Path(__file__).parent / "formats" / "denoiser-1"
bands = partial(dy.features.log_filterbank, bands=12)
train = partial(train_denoiser, features=bands, epochs=2, device="cpu")


@pytest.fixture(scope="module")
def corpus():
    return dy.datasets.demo.load()[:2]


@pytest.fixture(scope="module")
def stored():
    return Denoiser.load(STORED, device="cpu")


def test_it_restores_an_unheard_speaker_in_real_noise_and_spares_clean_speech(data):
    *known, unheard = dy.load_corpus(data / "LibriSpeech")[:24].grouped("speaker").values()
    denoiser = train(known[0].containing(each[0] for each in known), epochs=15)
    speech, noise = unheard[0].load(), dy.audio.read(data / "noise" / "exercise_bike.flac")
    clean, noisy = bands(speech), bands(add_noise(speech, noise, 5, np.random.default_rng(0)))
    before, after, harm = (
        np.mean((heard.data - clean.data) ** 2)
        for heard in (noisy, denoiser(noisy), denoiser(clean))
    )
    assert after < before / 2 and harm < before / 10


@pytest.mark.parametrize("frames", [0, 1, 100, 9000])
def test_the_first_format_opens_and_gives_what_its_weights_say(stored, frames):
    weights = safetensors.numpy.load_file(STORED / WEIGHTS)
    features = np.random.default_rng(0).normal(12, 3, (frames, 12))
    padded = np.concatenate([features[:1]] * 12 + [features] + [features[-1:]] * 12)
    hidden = (padded - weights["mean"]) / weights["scale"]
    for index, offsets in enumerate([(0, 1, 2, 3, 4), (0, 3, 6), (0, 7, 14)]):
        taps, bias = weights[f"hidden.{index}.weight"].T, weights[f"hidden.{index}.bias"]
        spliced = [hidden[offset:][: len(hidden) - offsets[-1]] for offset in offsets]
        hidden = np.maximum(sum(map(np.matmul, spliced, taps)) + bias, 0)
    correction = hidden @ weights["output.weight"].T + weights["output.bias"]
    result = stored(Signal(features, 50))
    assert (result.data.shape, result.rate) == (features.shape, 50)
    assert np.allclose(result.data, features + weights["scale"] * correction, atol=1e-4)


def test_a_stopped_run_resumes_and_saves_what_an_unbroken_one_gives(corpus, tmp_path):
    def interrupt(done, total):
        if done == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(corpus, out=tmp_path, progress=interrupt)
    train(corpus, out=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {RECORD, WEIGHTS}
    saved, features = Denoiser.load(tmp_path, device="cpu"), bands(corpus[0].load())
    assert saved.corpora[0]["terms"] == corpus.terms
    assert np.array_equal(saved(features).data, train(corpus)(features).data)
    assert not np.allclose(saved(features).data, train(corpus, seed=1)(features).data)
    with pytest.raises(FileError, match="already exists"):
        train(corpus, out=tmp_path)


def test_only_controls_are_read_if_there_are_any_and_bad_files_are_named(corpus, tmp_path):
    (path := tmp_path / "empty.wav").touch()
    broken = replace(corpus[0], streams={"audio": AudioFile(path)}, severity="severe")
    for severity, expected in (("control", []), ("mild", [str(path)])):
        others = [replace(utterance, severity=severity) for utterance in corpus]
        denoiser = train(corpus.containing([broken, *others]))
        assert [skip.item for skip in denoiser.skipped] == expected
    with pytest.raises(DysarthricError, match=r"0 frames .*empty\.wav.* too few"):
        train(corpus.containing([broken]))


def test_unfit_features_are_refused(corpus, stored):
    with pytest.raises(DysarthricError, match=r"shape \(frames, dimensions\)"):
        train(corpus, features=lambda clip: clip)
    with pytest.raises(DysarthricError, match=r"\(frames, 12\), but got \(\d+, 39\)"):
        stored(dy.features.mfcc(corpus[0].load()))


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (WEIGHTS, lambda content: content[:-9], "damaged"),
        (RECORD, lambda content: content.replace(b'"width": ', b'"width": 9'), "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, name, change, cause):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(change((STORED / name).read_bytes()))
    with pytest.raises(FileError, match=cause):
        Denoiser.load(tmp_path)
