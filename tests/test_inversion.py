import json
import shutil
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from inversion import BACKGROUND, CLINIC, write_corpus
from scipy.ndimage import gaussian_filter1d
from scipy.stats import pearsonr

import dysarthric as dy
from dysarthric import ema
from dysarthric.cli import main
from dysarthric.experiments import evaluate_inversion, inversion_folds
from dysarthric.experiments.inversion_scores import cutoff_frequency
from dysarthric.inversion import InversionRecipe, Inverter, train

STORED = Path(__file__).parent / "formats" / "inverter-1"
TINY = InversionRecipe("RI", units=8, layers=1, stride=4, steps=2, minutes=None)
TINY_OPTIONS = ["--units=8", "--layers=1", "--stride=4", "--steps=2"]


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    home = tmp_path_factory.mktemp("synthetic")
    return (
        write_corpus(home / "clinic", CLINIC, [0, 0, 0.5], 8, 0, (1, 1.5)),
        write_corpus(home / "background", BACKGROUND, [0, 0], 2, 0, (1, 1.5)),
    )


@pytest.fixture(scope="module")
def corpus(manifests):
    return dy.load_corpus(manifests[0], needs_texts=False)


@pytest.fixture(scope="module")
def background(manifests):
    return dy.load_corpus(manifests[1], needs_texts=False)


@pytest.fixture(scope="module")
def model(corpus):
    return train(corpus[2:], recipe=replace(TINY, units=24, steps=100)).inverter


def with_tracks(utterance, change):
    tracks = dy.Signal(change(utterance.load("ema").data.copy()), 100)
    return replace(utterance, streams={**utterance.streams, "ema": lambda: tracks})


def unnamed(model):
    channels = {f"channel{n}": each for n, each in enumerate(model.channels.values(), 1)}
    return replace(model, channels=channels)


def test_it_learns_and_scores_as_scipy_does(model, corpus):
    result = evaluate_inversion(model, corpus[:2])
    expected = []
    for utterance in corpus[:2]:
        both = model(utterance.load()).data, utterance.load("ema").data
        frames = min(map(len, both))
        expected.append(pearsonr(*(each[:frames] for each in both)).statistic.mean())
    assert result.correlation == pytest.approx(np.mean(expected), abs=1e-4)
    assert result.correlation > 0.3
    assert not result.notices


def test_training_recordings_are_flagged(model, corpus):
    result = evaluate_inversion(model, corpus[:5])
    assert "trained on 3 of these 5" in result.notices[0]
    held_out = evaluate_inversion(model, corpus[:2]).correlation
    assert result.to_dict()["held_out_correlation"] == pytest.approx(held_out)


def test_gaps_and_dead_coils_count_in_no_score(model, corpus):
    def spoil(tracks):
        tracks[:, 0], tracks[:, 1], tracks[20:60, 2] = 7, np.nan, np.inf
        return tracks

    spoiled = corpus.containing([with_tracks(corpus[0], spoil)])
    (score,) = evaluate_inversion(unnamed(model), spoiled).scores
    assert list(score.channels) == [f"channel{n}" for n in range(3, 9)]
    both = model(corpus[0].load()).data[:, 2], corpus[0].load("ema").data[:, 2]
    kept = np.r_[:20, 60 : min(map(len, both))]
    expected = pearsonr(*(each[kept] for each in both)).statistic
    assert score.channels["channel3"].correlation == pytest.approx(expected, abs=0.02)


def test_placement_units_and_dead_coils_do_not_change_what_is_learned(corpus):
    def learned(change):
        altered = corpus.containing(with_tracks(u, change) for u in corpus[:3])
        return train(altered, recipe=TINY)

    plain = learned(lambda tracks: tracks).inverter
    report = learned(lambda tracks: np.c_[10 * tracks + 500, np.full(len(tracks), np.nan)])
    moved = report.inverter
    assert moved.names == plain.names
    assert report.notices == ["Not predicted, because no recording measured them: channel9."]
    clip = corpus[0].load()
    assert np.allclose(moved(clip).data, 10 * plain(clip).data + 500, atol=0.05)


def test_lengths_that_disagree_are_reported(model, corpus):
    cut = corpus.containing(
        with_tracks(u, lambda tracks, n=n: tracks[:-n])
        for u, n in zip(corpus, (20, 60), strict=False)
    )
    result = evaluate_inversion(unnamed(model), cut, tolerance=0.5)
    assert [score.id for score in result.scores] == [corpus[0].id]
    assert "differ in length by over 0.5 s" in result.skipped[0].reason
    assert "In 1 recording, audio and tracks differ in length by up to 0." in result.notices[1]
    with pytest.raises(dy.DysarthricError, match=r"2 x audio and tracks differ"):
        train(cut, recipe=replace(TINY, tolerance=0.1))


def test_a_wrong_rate_is_refused_although_the_recordings_are_short(corpus):
    slowed = corpus.containing(
        replace(u, streams={**u.streams, "ema": partial(dy.Signal, u.load("ema").data, 100 / 1.5)})
        for u in corpus[:8]
    )
    with pytest.raises(dy.DysarthricError, match=r"last 1\.50 times as long"):
        train(slowed, recipe=TINY)
    overhanging = corpus.containing(with_tracks(u, lambda t: t[:-30]) for u in corpus[:8])
    assert train(overhanging, recipe=TINY).recordings == 8


def bursts(folder, seconds, seed):
    """Noise at 48 kHz, and a 250 Hz track that is its level at the very same moments."""
    rng, times = np.random.default_rng(seed), np.arange(250 * seconds) / 250
    level = gaussian_filter1d(rng.normal(0, 3, len(times)), 4)
    gain = np.exp(np.interp(np.arange(48_000 * seconds) / 48_000, times, level))
    audio = dy.Signal(0.01 * gain * rng.normal(size=len(gain)), 48_000)
    (folder / f"{seed}.wav").write_bytes(dy.audio.encode_wav(audio))
    np.save(folder / f"{seed}.npy", np.where(abs(times - 5) < 0.5, np.nan, level))
    return audio, np.interp(np.arange(100 * seconds) / 100, times, level)


@pytest.mark.parametrize("stride", [2, 3])
def test_predictions_are_on_time_throughout_a_long_recording(tmp_path, stride):
    bursts(tmp_path, 24, 0)
    (tmp_path / "m.csv").write_text("audio,ema,ema_rate\n0.wav,0.npy,250")
    corpus = dy.load_corpus(tmp_path / "m.csv", needs_texts=False)
    inverter = train(corpus, recipe=replace(TINY, stride=stride, steps=60)).inverter
    audio, truth = bursts(tmp_path, 24, 1)
    predicted = inverter(audio).data[:, 0]
    for part in (slice(10, 500), slice(-500, -10)):
        fits = {k: pearsonr(np.roll(predicted, k)[part], truth[part])[0] for k in range(-3, 4)}
        assert max(fits, key=fits.get) == 0
        assert fits[0] > 0.8


def test_segments_of_files_whose_lengths_disagree_are_left_out(tmp_path):
    rows = ["audio,ema,ema_rate,offset,duration"]
    for seed, rate in enumerate([250, 200]):
        bursts(tmp_path, 6, seed)
        rows += [f"{seed}.wav,{seed}.npy,{rate},{start},1" for start in (1, 2)]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    report = train(dy.load_corpus(tmp_path / "m.csv", needs_texts=False), recipe=TINY)
    assert report.recordings == 2
    assert ["6.00 s, tracks 7.50 s" in each.item for each in report.skipped] == [True, True]


def test_takes_are_known_by_their_content_and_not_by_their_names(corpus, tmp_path):
    def saved(part, audio, tracks):
        (folder := tmp_path / part / "wav").mkdir(parents=True)
        (folder / "1.wav").write_bytes(dy.audio.encode_wav(audio.load()))
        np.save(folder / "1.npy", tracks.load("ema").data)
        (folder / "m.csv").write_text("audio,ema,ema_rate\n1.wav,1.npy,100")
        return dy.load_corpus(folder / "m.csv", needs_texts=False)

    inverter = train(saved("train", corpus[0], corpus[0]), recipe=TINY).inverter
    assert (
        not evaluate_inversion(inverter, saved("test", corpus[1], corpus[1])).scores[0].was_learned
    )
    assert evaluate_inversion(inverter, saved("far", corpus[1], corpus[0])).scores[0].was_learned


def test_microphones_that_share_tracks_share_a_fold(corpus, tmp_path):
    twins = (replace(u, id=f"far{n}", take=f"far{n}") for n, u in enumerate(corpus[:3]))
    twins = (
        replace(u, streams={**u.streams, "audio": partial(dy.audio.read, u.path)}) for u in twins
    )
    both = corpus.containing([*corpus[:3], *twins])
    result = dy.experiments.inversion(both, out=tmp_path, recipe=TINY, folds=3)
    assert [score.was_learned for score in result.results["seen"]["RI"].scores] == [False] * 6


def test_by_default_each_speaker_has_their_own_sensors(corpus):
    first, second, _ = corpus.grouped("speaker").values()
    # The second speaker's axes point the other way, so that no one mapping fits both.
    turned = corpus.containing(
        with_tracks(u, np.negative if u in second else np.positive) for u in (*first, *second)
    )
    report = train(turned[1:-1], recipe=replace(TINY, system=None, units=24, steps=160))
    for unheard in (turned[:1], turned[-1:]):
        assert evaluate_inversion(report.inverter, unheard).correlation > 0.3
    assert train(first[:2], recipe=replace(TINY, system=None)).settings["system"] == "RI"


def test_the_time_budget_ends_a_run_that_has_too_many_steps(corpus):
    report = train(corpus[7:9], recipe=replace(TINY, system=None, steps=50_000, minutes=0.01))
    assert report.history.stopped == "time budget"
    assert report.history.steps < 50_000


def test_fine_tuning_reports_the_size_of_the_model_that_it_starts_from(model, corpus):
    report = train(corpus[:2], background=model, recipe=InversionRecipe(steps=1))
    assert [report.settings[name] for name in ("system", "units", "stride")] == ["GBM-FT", 24, 4]


@pytest.mark.parametrize("samples", [0, 79, 80, 399, 16_001])
def test_any_length_gives_its_frames(model, samples):
    tracks = model(dy.Signal(np.zeros(samples), 16_000))
    assert (tracks.data.shape, tracks.rate) == (((samples + 80) // 160, 8), 100)
    assert np.isfinite(tracks.data).all()


def test_a_long_recording_stays_in_step(model, corpus):
    clip = corpus[0].load().data[:16_000]
    tracks = np.tile(corpus[0].load("ema").data[:100], (45, 1))
    streams = {
        "audio": lambda: dy.Signal(np.tile(clip, 45), 16_000),
        "ema": lambda: dy.Signal(tracks, 100),
    }
    seconds = model(streams["audio"]()).data.reshape(45, 100, 8)
    assert pearsonr(seconds[1:-1], seconds[5:6], axis=1).statistic.min() > 0.995
    long = corpus.containing([replace(corpus[0], streams=streams)])
    assert train(long, recipe=TINY).recordings == 1


def test_the_cutoff_holds_98_percent_of_the_energy():
    time = np.arange(2000) / 100
    slow, fast = np.sin(2 * np.pi * 3 * time), np.sin(2 * np.pi * 12 * time)
    assert cutoff_frequency(5 + slow + 0.1 * fast) == pytest.approx(3)
    assert cutoff_frequency(5 + slow + 0.2 * fast) == pytest.approx(12)


@pytest.mark.parametrize("system", ["GBM", "GBM-FT", "MC", "xSC", "xMC"])
def test_each_system_is_saved_and_loaded(system, corpus, background, tmp_path):
    recipe = replace(TINY, system=system)
    trained = train(corpus[:2], tmp_path, background=background, recipe=recipe).inverter
    loaded, clip = Inverter.load(tmp_path), corpus[0].load()
    assert loaded.names == (BACKGROUND if system == "GBM" else CLINIC).channels
    assert np.array_equal(loaded(clip).data, trained(clip).data)
    assert all(score.was_learned for score in evaluate_inversion(loaded, background[:1]).scores)
    assert len(list(tmp_path.iterdir())) == 3


def test_pretrained_speaker_vectors_and_a_hidden_layer(corpus, tmp_path):
    import transformers

    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=(8,) * 7,
        num_conv_pos_embedding_groups=2,
        tdnn_dim=(8,) * 5,
        xvector_output_dim=6,
    )
    reference, folder = transformers.Wav2Vec2ForXVector(config).eval(), tmp_path / "xvector"
    reference.save_pretrained(folder)
    (extract := transformers.Wav2Vec2FeatureExtractor()).save_pretrained(folder)
    recipe = replace(
        TINY, system="xSC", xvector=str(folder), encoder=str(folder), layer=1, stride=2
    )
    train(corpus[:2], tmp_path / "model", recipe=recipe)
    loaded, clip = Inverter.load(tmp_path / "model"), corpus[0].load()
    assert loaded.network.shape.inputs == 2 * 39 + 16
    with torch.no_grad():
        vector = reference(
            **extract(clip.data, sampling_rate=16_000, return_tensors="pt")
        ).embeddings
    assert np.allclose(loaded.speakers.embed(clip), vector[0] / vector.norm(), atol=1e-4)
    assert loaded(dy.Signal(clip.data[:160], 16_000)).data.shape == (1, 8)


def test_an_interrupted_training_resumes_to_the_same_model(corpus, tmp_path):
    def interrupt(done, total):
        if done == 2:
            signal.raise_signal(signal.SIGINT)

    recipe, steps, clip = replace(TINY, system="xSC", steps=4), [], corpus[0].load()
    corpus = corpus[7:]  # Two speakers.
    with pytest.raises(KeyboardInterrupt):
        train(corpus[:2], tmp_path, recipe=recipe, progress=interrupt)
    with pytest.raises(dy.FileError, match="overwrite"):
        train(corpus[:3:2], tmp_path, recipe=recipe)
    resumed = train(corpus[:2], tmp_path, recipe=recipe, progress=lambda n, _: steps.append(n))
    assert min(steps) > 2
    assert np.array_equal(
        resumed.inverter(clip).data, train(corpus[:2], recipe=recipe).inverter(clip).data
    )


def test_the_experiment_tests_everything_once_and_resumes(
    corpus, background, tmp_path, monkeypatch
):
    few = corpus.containing(u for own in corpus.grouped("speaker").values() for u in own[:2])
    trained, real = [], inversion_folds.models.train
    monkeypatch.setattr(
        inversion_folds.models, "train", lambda *a, **k: trained.append(a[1].name) or real(*a, **k)
    )

    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    options = {"out": tmp_path, "background": background, "recipe": TINY, "folds": 2}
    options["systems"] = ["RI", "GBM", "GBM-FT"]
    with pytest.raises(KeyboardInterrupt):
        dy.experiments.inversion(few, progress=interrupt, **options)
    result = dy.experiments.inversion(few, **options)
    assert len(trained) == len(set(trained)) == 9
    for systems in result.results.values():
        for tested in systems.values():
            assert sorted(score.id for score in tested.scores) == sorted(u.id for u in few)
            assert not any(score.was_learned for score in tested.scores)
    stored = json.loads((tmp_path / "results.json").read_text())["conditions"]
    assert list(stored["unseen"]["GBM"]["groups"]["dysarthric"]["channels"]) == [*CLINIC.channels]
    assert "Cut-off frequency in Hz: Unseen, control" in (tmp_path / "report.html").read_text()
    with pytest.raises(dy.DysarthricError, match="holds recordings of the target"):
        dy.experiments.inversion(few, out=tmp_path / "other", background=corpus[:1])


def test_the_commands(manifests, corpus, tmp_path, capsys):
    table, model = str(manifests[1]), str(tmp_path / "model")
    assert main(["inversion", "train", table, "--out", model, *TINY_OPTIONS]) == 0
    assert main(["inversion", "evaluate", model, table, "--out", str(tmp_path / "scores")]) == 0
    assert -1 < json.loads((tmp_path / "scores/results.json").read_text())["correlation"] < 1
    clip = corpus[0].path
    assert main(["inversion", "apply", model, str(clip), "--out", str(tmp_path / "tracks")]) == 0
    assert ema.read(tmp_path / "tracks" / f"{clip.stem}.csv", rate=100).names == BACKGROUND.channels
    arguments = ["experiment", "inversion", table, "--out", str(tmp_path / "folds"), "--folds=2"]
    assert main([*arguments, *TINY_OPTIONS]) == 0
    assert "xSC: left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"system": "MC"}, "needs a background"),
        ({"system": "best"}, "choose from RI"),
        ({"system": "xSC"}, "two speakers"),
        ({"xvector": "some/model"}, "no speaker vectors"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_mistakes_are_named(corpus, settings, message):
    with pytest.raises(dy.DysarthricError, match=message):
        train(corpus[:1], recipe=replace(TINY, **settings))


def test_corpora_that_do_not_fit_are_named(model, corpus):
    with pytest.raises(dy.DysarthricError, match="1 x no tracks"):
        train(
            corpus.containing([replace(corpus[0], streams={"audio": corpus[0].load})]), recipe=TINY
        )
    with pytest.raises(dy.DysarthricError, match="predicts the channels channel1"):
        evaluate_inversion(unnamed(model), corpus[:1])


def test_the_stored_format_still_opens(tmp_path):
    chirp = dy.Signal(0.3 * np.sin(np.arange(3200) ** 2 / 4000), 16_000)
    expected = json.loads((STORED / "expected.json").read_text())
    assert np.allclose(Inverter.load(STORED)(chirp).data, expected, atol=1e-2)
    damaged = shutil.copytree(STORED, tmp_path / "damaged")
    (damaged / "inverter.safetensors").write_bytes(b"cut")
    with pytest.raises(dy.FileError, match="damaged inverter"):
        Inverter.load(damaged)


def test_a_real_haskins_recording_can_be_fitted(data, tmp_path):
    files = sorted((data / "ema/hprc").glob("*.mat"))
    (tmp_path / "real.csv").write_text("\n".join(["audio", *map(str, files)]))
    corpus = dy.load_corpus(tmp_path / "real.csv", needs_texts=False)
    inverter = train(corpus, recipe=replace(TINY, units=24, steps=80)).inverter
    assert evaluate_inversion(inverter, corpus).correlation > 0.6
