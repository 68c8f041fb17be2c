"""Profiles: what they gain, what they were measured on, and what happens to them afterwards."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dysarthric as dy
from dysarthric.adaptation.examples import Example
from dysarthric.adaptation.pace import typical_tempo
from dysarthric.cli import main
from dysarthric.datasets import fingerprints

QUICK = dy.Recipe(learning_rate=3e-3, epochs=10, members=2)


def roles(recognizer, corpus):
    lineage = recognizer.origin.checkpoint.lineage
    return {u.path.name: lineage.role_of(fingerprints.every(u)) for u in corpus}


def log_probs(recognizer, clip):
    return getattr(recognizer, "_recognizer", recognizer).emissions([clip])[0].log_probs


@pytest.fixture(scope="module")
def corpus(recordings):
    return dy.load_corpus(recordings)


@pytest.fixture(scope="module")
def stock(tiny_model):
    return dy.load_recognizer(tiny_model)


@pytest.fixture(scope="module")
def personal(stock, corpus):
    return dy.personalize(stock, corpus, recipe=QUICK)


@pytest.fixture
def profile(personal, tmp_path):
    personal.save(tmp_path / "profile")
    return tmp_path / "profile"


def test_the_gain_is_that_of_the_saved_profile_on_unused_recordings(
    stock, personal, profile, corpus
):
    gain, loaded = personal.report.gain, dy.load_recognizer(profile)
    tested = corpus.filter(lambda u: str(u.path) in gain.recordings)
    assert len(tested) == gain.before.takes > 0
    assert not any(map(loaded.has_learned_from, tested))
    assert sum(map(loaded.has_learned_from, corpus)) == len(corpus) - len(tested)
    assert dy.evaluate(stock, tested).wer == gain.before.wer > 0.8
    assert dy.evaluate(loaded, tested).wer == gain.after.wer < 0.3
    sure = replace(gain, difference=replace(gain.difference, p_value=0.01))
    assert not any("too few" in notice for notice in replace(personal.report, gain=sure).notices)


def test_a_new_process_gets_the_same_emissions(personal, profile, corpus, tmp_path):
    script = (
        "import sys, numpy, dysarthric as dy; clip = dy.audio.read(sys.argv[2]);"
        "numpy.save('heard', dy.load_recognizer(sys.argv[1]).emissions([clip])[0].log_probs)"
    )
    subprocess.run(
        [sys.executable, "-c", script, profile, corpus[0].path], cwd=tmp_path, check=True
    )
    expected = log_probs(personal, corpus[0].load())
    np.testing.assert_allclose(np.load(tmp_path / "heard.npy"), expected, atol=1e-5)


def test_few_recordings_are_said_to_be_too_few(stock, corpus):
    report = dy.personalize(stock, corpus[:20], recipe=QUICK).report
    assert not report.gain.is_conclusive
    assert any("too few to tell" in notice for notice in report.notices)
    with pytest.raises(dy.DysarthricError, match="at least 5 recordings, not 4"):
        dy.personalize(stock, corpus[:4])


def test_without_a_gain_the_starting_model_is_kept(stock, tones, tmp_path):
    corpus = dy.load_corpus(tones.record(tmp_path / "typical", 30, accent=None))
    futile = replace(QUICK, learning_rate=1e-30, epochs=2)
    kept = dy.personalize(stock, corpus, recipe=futile, out=tmp_path / "profile")
    assert kept.report.kept_start
    assert any("no gain" in notice for notice in kept.report.notices)
    clip = corpus[0].load()
    loaded = dy.load_recognizer(tmp_path / "profile")
    np.testing.assert_array_equal(log_probs(loaded, clip), log_probs(stock, clip))


def test_an_update_is_never_tested_on_what_the_profile_learned(
    stock, corpus, recordings, tones, tmp_path
):
    profile = tmp_path / "profile"
    personal = dy.personalize(stock, corpus, recipe=replace(QUICK, epochs=4), out=profile)
    folder = tones.record(shutil.copytree(recordings, tmp_path / "moved"), 20, seed=5)
    before = roles(personal, dy.load_corpus(folder))
    corrected = next(name for name, role in before.items() if role == "trained")
    (folder / corrected).with_suffix(".txt").write_text("dcd")
    corpus = dy.load_corpus(folder)
    dy.personalize(dy.load_recognizer(profile), corpus, recipe=QUICK, out=profile, overwrite=True)

    updated = dy.load_recognizer(profile)
    after = roles(updated, corpus)
    assert all(after[name] == role for name, role in before.items() if role)
    assert {after[name] for name, role in before.items() if not role} >= {"trained", "tested"}
    lineage, earlier = updated.origin.checkpoint.lineage, personal.origin.checkpoint.lineage
    assert lineage.base_model == earlier.base_model
    assert "dcd" in set(lineage.phrases.values()) - set(earlier.phrases.values())
    assert dy.evaluate(updated, corpus.filter(lambda u: after[u.path.name] == "tested")).wer < 0.3

    only_learned = corpus.filter(lambda u: before[u.path.name] == "trained")
    with pytest.raises(dy.DysarthricError, match="already trained"):
        dy.personalize(updated, only_learned)


def test_an_update_in_place_without_the_earlier_recordings_is_refused(personal, tones, tmp_path):
    profile = tmp_path / "profile"
    personal.save(profile)
    stored = (profile / "profile.json").read_bytes()
    (tmp_path / "new").mkdir()
    corpus = dy.load_corpus(tones.record(tmp_path / "new", 6, seed=9))
    with pytest.raises(dy.DysarthricError, match="earlier recordings are missing"):
        dy.personalize(dy.load_recognizer(profile), corpus, out=profile, overwrite=True)
    assert (profile / "profile.json").read_bytes() == stored


def test_converted_recordings_are_known_again(personal, recordings, tmp_path):
    folder = tmp_path / recordings.name
    shutil.copytree(recordings, folder, ignore=shutil.ignore_patterns("*.wav"))
    for path in recordings.glob("*.wav"):
        soundfile.write(folder / f"{path.stem}.flac", *soundfile.read(path))
    converted, original = (roles(personal, dy.load_corpus(each)) for each in (folder, recordings))
    assert list(converted.values()) == list(original.values())


def test_an_update_without_a_gain_takes_up_new_texts(personal, recordings, tones, tmp_path):
    folder = tones.record(shutil.copytree(recordings, tmp_path / "more"), 6, seed=7)
    corpus, futile = dy.load_corpus(folder), replace(QUICK, learning_rate=1e-30, epochs=1)
    updated = dy.personalize(personal, corpus, recipe=futile)
    old, new = personal.origin.checkpoint, updated.origin.checkpoint
    assert updated.report.kept_start
    assert new.changes is old.changes
    assert len(new.lineage.phrases) == len(corpus) - updated.report.gain.after.takes


def test_only_slow_speech_in_an_alphabet_is_sped_up():
    def tempo(text, seconds):
        return typical_tempo([Example(dy.Utterance("", "", text, "", {}), (), seconds, 1.0)], 1)

    assert [tempo("a slow sentence, said now", seconds) for seconds in (2, 3.6, 9)] == [1, 1.5, 1.8]
    assert tempo("\u4eca\u65e5\u5929\u6c23\u5f88\u597d", 2) == 1


def test_copies_of_a_file_stay_on_one_side(stock, corpus, tmp_path):
    rows = ["audio,text"]
    for number, utterance in enumerate([*corpus[:15]] * 2):
        shutil.copy(utterance.path, tmp_path / f"{number}.wav")
        rows.append(f"{number}.wav,{utterance.text}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    doubled = dy.load_corpus(tmp_path / "list.csv")
    personal = dy.personalize(stock, doubled, recipe=replace(QUICK, epochs=3))
    numbers = {int(Path(path).stem) for path in personal.report.gain.recordings}
    assert numbers
    assert numbers == {(number + 15) % 30 for number in numbers}


def test_a_profile_finds_and_checks_its_base_model(tiny_model, corpus, tones, tmp_path):
    base = shutil.copytree(tiny_model, tmp_path / "here" / "base")
    recipe = replace(QUICK, epochs=1)
    dy.personalize(dy.load_recognizer(base), corpus, recipe=recipe, out=base.with_name("own"))
    expected = dy.load_recognizer(base.with_name("own")).transcribe(corpus[0])
    moved = base.parent.rename(tmp_path / "there")
    assert dy.load_recognizer(moved / "own").transcribe(corpus[0]) == expected
    tones.save_model(moved / "base")
    with pytest.raises(dy.FileError, match="made for other weights"):
        dy.load_recognizer(moved / "own")
    shutil.rmtree(moved / "base")
    with pytest.raises(dy.FileError, match="needs its base model"):
        dy.load_recognizer(moved / "own")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tempo": 0}, "damaged"),
        ({"tempo": "fast"}, "damaged"),
        ({"phrases": None}, "damaged"),
    ],
)
def test_an_unusable_record_is_refused(profile, change, message):
    path = profile / "profile.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(dy.FileError, match=message):
        dy.load_recognizer(profile)


def test_a_profile_replaces_nothing(personal, profile, tiny_model):
    with pytest.raises(dy.FileError, match="already exists"):
        personal.save(profile)
    with pytest.raises(dy.FileError, match="a model's folder"):
        personal.save(tiny_model, overwrite=True)


def test_the_commands(tiny_model, speakers, tmp_path, capfd):
    command = ["personalize", str(speakers), f"--out={tmp_path}", f"--model={tiny_model}"]
    assert main(command) == 1
    assert "choose one of s1, s2, s3 with --speaker" in capfd.readouterr().err
    assert (
        main([*command, "--speaker=s1", "--learning-rate=5e-3", "--batch-size=2", "--members=1"])
        == 0
    )
    assert "On held-out recordings" in capfd.readouterr().out
    clip = dy.load_corpus(speakers).where(speaker="s2")[0]
    assert main(["transcribe", str(clip.path), f"--model={tmp_path}"]) == 0
    assert capfd.readouterr().out == f"{clip.path}\t{clip.text}\n"


def test_a_slow_real_speaker_gains(fast, data, tmp_path):
    words = dy.load_corpus(data / "torgo").where(speaker="M05").filter(lambda u: " " not in u.text)
    personal = dy.personalize(fast, words[:40], recipe=dy.Recipe(epochs=2, members=1), out=tmp_path)
    start, *_, end = (point.figures["loss"] for point in personal.report.history.validations)
    assert end < 0.8 * start
    assert personal.report.settings["tempo"] > 1.3
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 30e6
