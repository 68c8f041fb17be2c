"""The conversion experiment, on a tiny model, a 2-step converter and synthetic tones."""

import base64
import csv
import io
import json
from dataclasses import replace

import av
import jiwer
import numpy as np
import pytest
from bs4 import BeautifulSoup

import dysarthric as dy
from dysarthric.augmentation import change_tempo
from dysarthric.cli.program import main
from dysarthric.corpus import transformed
from dysarthric.datasets import splits
from dysarthric.errors import DysarthricError
from dysarthric.experiments.voice_pair import VoicePair
from dysarthric.reports.spectrogram import Spectrograms
from dysarthric.signal import Signal


def slowed(utterance, factor):
    return transformed(utterance, lambda clip: change_tempo(clip, 1 / factor))


@pytest.fixture(scope="module")
def corpus(speakers):
    """The speaker says each of the control's prompts, at two thirds of the pace."""
    control = dy.load_corpus(speakers).where(speaker="s3")[:10]
    labels = {"speaker": "s1", "severity": "severe"}
    slow = [
        replace(slowed(u, 1.5), id=f"slow-{u.id}", take=f"slow-{u.id}", **labels) for u in control
    ]
    return control.containing([*slow, *control])


@pytest.fixture(scope="module")
def finished(corpus, tiny_model, tmp_path_factory):
    """A run that is interrupted at its last fine-tuning, with what each training was given."""
    out, converters, tunings = tmp_path_factory.mktemp("conversion"), [], []
    train, finetune = dy.conversion.train, dy.adaptation.finetune
    options = {
        "out": out,
        "model": tiny_model,
        "language": "en",
        "device": "cpu",
        "recipe": dy.Recipe(epochs=1, precision="float32"),
        "converter_recipe": dy.conversion.ConversionRecipe(steps=2, precision="float32"),
    }

    def spy_train(source, target, *more, **named):
        converters.append([*source, *target])
        return train(source, target, *more, **named)

    def spy_finetune(given, **named):
        tunings.append({u: u.load().duration for u in given})
        if len(tunings) == 3:
            raise KeyboardInterrupt
        return finetune(given, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dy.conversion, "train", spy_train)
        patch.setattr(dy.adaptation, "finetune", spy_finetune)
        with pytest.raises(KeyboardInterrupt):
            dy.experiments.conversion(corpus, **options)
        other = dy.conversion.ConversionRecipe(steps=3, precision="float32")
        with pytest.raises(DysarthricError, match="steps of the converter was 2, is 3"):
            dy.experiments.conversion(corpus, **options | {"converter_recipe": other})
        patch.setattr(dy.conversion.Converter, "__call__", lambda *_: pytest.fail("made again"))
        return out, dy.experiments.conversion(corpus, **options), converters, tunings


def rows_of(folder):
    with (folder / "hypotheses.csv").open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_no_test_take_or_prompt_reaches_any_training(finished):
    out, result, converters, tunings = finished
    tested = rows_of(out / "runs/start/original")
    assert result.pair.control_test
    assert (len(converters), len(tunings)) == (1, 4)
    for given in (*converters, *tunings):
        assert not {u.id for u in given} & {row["id"] for row in tested}
        assert not {u.text for u in given} & {row["reference"] for row in tested}


def test_the_same_control_takes_are_added_plain_and_as_slowed_synthetic_speech(finished):
    _, result, _, (alone, plain, _, converted) = finished
    assert {u.speaker for u in alone} == {"s1"}
    assert [u.take for u in plain] == [u.take for u in converted]
    for (real, before), (made, after) in zip(plain.items(), converted.items(), strict=True):
        is_added = real.speaker == "s3"
        assert ("synthetic" in real.extra, "synthetic" in made.extra) == (False, is_added)
        assert after / before == pytest.approx(result.pair.tempo if is_added else 1, rel=0.01)


def test_the_figures_are_jiwers_and_no_audio_is_left(finished):
    out = finished[0]
    stored = json.loads((out / "results.json").read_text())
    found = {f"start/{name}": each for name, each in stored["conditions"]["systems"].items()}
    found |= {name: run["summary"] for name, run in stored["runs"].items()}
    assert len(found) == 9
    for name, summary in found.items():
        rows = rows_of(out / "runs" / name)
        sides = ([row[side].lower() for row in rows] for side in ("reference", "hypothesis"))
        assert summary["wer"] == pytest.approx(jiwer.wer(*sides))
    # Undoing the slowing gives nearly the control's own recording.
    assert stored["distances"]["stretching"]["mcd"] < stored["distances"]["conversion"]["mcd"]
    page = BeautifulSoup((out / "report.html").read_text(), "html.parser")
    assert len(page.select("svg[aria-label] image")) == 7 * len(finished[1].pair.test)
    assert not page.select("audio")
    assert not [*out.rglob("*.wav"), *out.rglob(".analyses")]


def test_the_command_adds_audio_on_request(speakers, tiny_model, tmp_path, capsys):
    manifest, lines = speakers.with_name("few.csv"), speakers.read_text().splitlines()
    manifest.write_text("\n".join([*lines[:7], "gone.wav,abc,s2,mild", *lines[-6:]]))
    given = [manifest, "--out", tmp_path, "--model", tiny_model, "--language", "en", "--steps", 2]
    assert not main(
        ["experiment", "conversion", *map(str, given), "--no-finetune", "--include-audio"]
    )
    said = capsys.readouterr()
    assert "Stretching plus conversion" in said.out
    assert "Fine-tuned on" not in said.out
    assert "s1 (severe), with the control s3" in said.err
    assert "gone.wav" not in said.err
    page = BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    assert len(page.select("audio")) == len(page.select("image")) > 0
    assert list((tmp_path / "runs/synthetic/conversion").glob("*.wav"))


def test_the_tempo_ignores_test_prompts_even_in_a_split_that_shares_them(corpus):
    def said_again(utterance):
        sound, name = slowed(utterance, 2.5).load(), f"again-{utterance.id}"
        return replace(utterance, id=name, take=name, streams={"audio": lambda: sound})

    test = corpus.containing(map(said_again, corpus[:3]))
    pair = VoicePair.of(corpus, None, None, splits.Split(corpus, test), 0)
    assert pair.tempo == pytest.approx(1.5, abs=0.1)
    assert not splits.audit([*pair.train, *pair.control_train], test).prompts


@pytest.mark.parametrize(("speaker", "control"), [("M02", "MC02"), ("M05", "MC01")])
def test_torgos_control_has_the_speakers_sex_and_number(corpus, speaker, control):
    names = {"s1": [speaker], "s3": ["FC02", "MC01", "MC02"]}
    renamed = corpus.containing(
        replace(u, speaker=name, id=name + u.id, take=name + u.take)
        for u in corpus
        for name in names[u.speaker]
    )
    assert VoicePair.of(renamed, None, None, None, 0).control_train.speakers == (control,)


@pytest.mark.parametrize(
    ("count", "names", "message"),
    [
        (20, {"speaker": "s9"}, "no speaker 's9'"),
        (20, {"control": "s9"}, "no speaker 's9'"),
        (20, {"speaker": "s1", "control": "s1"}, "two people"),
        (10, {}, "name one with --control"),
        (12, {}, "training needs at least 4"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(corpus, tmp_path, count, names, message):
    with pytest.raises(DysarthricError, match=message):
        dy.experiments.conversion(corpus[:count], out=tmp_path / "out", **names)
    assert not (tmp_path / "out").exists()


def test_a_transformed_utterance_keeps_its_take_and_its_streams_in_step(corpus):
    lips = Signal(np.zeros((30, 2)), 30 / corpus[-1].load().duration)
    copy = slowed(replace(corpus[-1], streams={**corpus[-1].streams, "lips": lambda: lips}), 2)
    assert copy.take == corpus[-1].take
    assert copy.load().duration == pytest.approx(2 * lips.duration)
    assert copy.load("lips").duration == pytest.approx(copy.load().duration)


def test_a_spectrogram_is_darkest_at_a_tones_frequency():
    tone = Signal(np.sin(2 * np.pi * 2000 * np.arange(8000) / 16_000), 16_000)
    panel, empty = Spectrograms.of("", {"tone": tone, "empty": Signal([], 16_000)}).panels
    with av.open(io.BytesIO(base64.b64decode(panel.image))) as image:
        pixels = next(image.decode()).to_ndarray()
    assert 8000 * (1 - pixels.mean(1).argmin() / (len(pixels) - 1)) == 2000
    assert (panel.seconds, empty.seconds) == (0.5, 0)


def test_the_fine_tunings_start_from_the_same_validation_figures(finished):
    starts = [run.training["history"]["validations"][0] for run in finished[1].runs.values()]
    assert starts[0]["figures"] == starts[1]["figures"] == starts[2]["figures"]
