import os
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from usual_cyclegan import differences

import dysarthric as dy
from dysarthric import training
from dysarthric.cli import main
from dysarthric.conversion import (
    ConversionRecipe,
    Converter,
    convert_files,
    learning,
    load_voice,
    train,
)
from dysarthric.conversion.objective import CycleObjective
from dysarthric.features import world
from dysarthric.models.cyclegan_vc2 import SIZES, CycleGAN, Discriminator, Generator, Layer, Size

RATE = 16_000
TINY = Size(4, 1, 4)
BRIEF = ConversionRecipe("small", steps=4)


@pytest.fixture(scope="module")
def folders(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("voices")
    for name, number in (("bdl", 5), ("slt", 8)):
        (root / name).mkdir()
        shutil.copy(data / f"arctic/{name}/arctic_a000{number}.flac", root / name / "take.flac")
    return root / "bdl", root / "slt"


@pytest.fixture(scope="module")
def trained(folders, tmp_path_factory):
    out = tmp_path_factory.mktemp("converter")
    train(*map(load_voice, folders), out, recipe=BRIEF, device="cpu")
    return out


@pytest.fixture(scope="module")
def converter(trained):
    return Converter.load(trained, device="cpu")


@pytest.fixture(scope="module")
def sentence(folders):
    return dy.audio.read(folders[0] / "take.flac")


def objective(recipe, device="cpu", size=TINY):
    recipe = recipe.filled(device)
    torch.manual_seed(0)
    voices = list(np.random.default_rng(0).standard_normal((2, 300, 10), np.float32))
    networks = CycleGAN(10, size, masking=recipe.masking).to(device)
    return CycleObjective(networks, voices, recipe, torch.float32)


@settings(max_examples=12)
@given(st.integers(1, 40), st.integers(1, 82), st.booleans())
def test_the_generator_keeps_any_shape(frames, height, masking):
    features = torch.randn(1, frames, height)
    assert Generator(height, TINY, masking=masking)(features).shape == features.shape


def test_the_papers_size_has_the_papers_shapes():
    with torch.device("meta"):
        generator, judge = Generator(35, SIZES["paper"]), Discriminator(SIZES["paper"])
    widths = [layer.conv.out_channels for layer in (*generator.down, *generator.up, *judge.layers)]
    assert widths == [128, 256, 512, 1024, 512, 128, 256, 512, 1024, 1024]
    assert generator.fold.conv.in_channels == 2304 and len(generator.blocks) == 6


@pytest.mark.parametrize(("masking", "batch_size", "done"), [(False, 1, 0.0), (True, 2, 0.9)])
def test_the_step_gives_the_usual_loops_losses_and_gradients(masking, batch_size, done):
    recipe = ConversionRecipe("paper", 10, batch_size=batch_size, masking=masking, identity_steps=5)
    task = objective(recipe)
    batch = task.epoch(np.random.default_rng(0), 1)[0]
    assert ("identity" in task.losses(batch, done)) == (done < 0.5)
    losses, gradients = differences(task, batch, done)
    assert losses < 1e-4 and gradients < 5e-3


def test_crops_stay_within_their_voice_and_masks_hide_at_most_half():
    task = objective(ConversionRecipe(steps=300, batch_size=4))
    plan = task.epoch(np.random.default_rng(0), 1)
    starts = plan[:, 0].transpose(0, 1).flatten(1)
    assert starts.min(1).values.tolist() == [0, 300] and starts.max(1).values.tolist() == [172, 472]
    hidden = torch.stack([(1 - task.crops(batch)[1]).sum(-1) for batch in plan])
    assert (hidden.min(), hidden.max()) == (0, 64)


@pytest.mark.cuda
def test_a_replayed_graph_trains_like_single_steps(monkeypatch, gpu):
    recipe = ConversionRecipe("paper", 12, identity_steps=6, precision="float32")

    def change():
        task = objective(recipe, gpu)
        before = torch.cat([p.detach().flatten() for p in task.networks.parameters()])
        training.fit(task, recipe.schedule(), device=torch.device(gpu))
        return torch.cat([p.detach().flatten() for p in task.networks.parameters()]) - before

    replayed = change()
    monkeypatch.setattr(CycleObjective, "replay_key", lambda *_: None)
    expected = change()
    assert (replayed - expected).norm() < 0.1 * expected.norm()
    assert float(replayed.norm() / expected.norm()) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("channels", "kernel", "stride"), [(1, (15, 5), 1), (6, (3, 3), 2)])
def test_gathered_patches_give_the_convolution(channels, kernel, stride):
    layer = Layer(channels, 4, kernel, stride=stride, normalized=False, gated=False)
    image = torch.randn(2, channels, 16, 9)
    expected = layer(image)
    assert torch.allclose(layer.bfloat16()(image.bfloat16()).float(), expected, atol=0.03)


def test_the_forecast_follows_the_clock(monkeypatch):
    told = []
    monkeypatch.setattr(learning, "time", SimpleNamespace(monotonic=lambda: now))
    forecast = learning._Forecast(told.append, None)
    for now in range(20):
        forecast(now, 1_208)
    assert told == ["It will take about 20 min."]


def test_conversion_moves_the_pitch_to_the_target_and_back(converter, sentence):
    def pitch(audio):
        return world.PitchRange.of([world.analyze(audio).f0]).mean

    assert converter.target.pitch.mean - converter.source.pitch.mean > 0.2
    converted = converter(sentence)
    assert pitch(converted) == pytest.approx(converter.target.pitch.mean, abs=0.08)
    assert pitch(converter.reversed()(converted)) == pytest.approx(pitch(sentence), abs=0.08)


@pytest.mark.parametrize("samples", [0, 1, 81, 6_400, 627 * 80 - 3])
def test_any_length_is_kept(converter, sentence, samples):
    converted = converter(dy.Signal(np.resize(sentence.data[4000:], samples), RATE))
    assert len(converted) == samples and np.isfinite(converted.data).all()


def test_unvoiced_stays_unvoiced_and_silence_silent(converter):
    hiss = dy.Signal(0.02 * np.diff(np.random.default_rng(0).standard_normal(8_001)), RATE)
    analysis = converter.analyze(hiss)
    assert not analysis.f0.any() and np.isfinite(world.synthesize(analysis).data).all()
    assert np.abs(converter(dy.Signal(np.zeros(8_000), RATE)).data).max() < 1e-5


def test_a_quiet_copy_converts_like_the_original(converter, sentence):
    loud, quiet = (converter.analyze(dy.Signal(sentence.data * g, RATE)) for g in (1, 2**-7))
    assert np.median(np.abs(loud.cepstra - quiet.cepstra)[:, 1:]) < 0.005


def test_an_interrupted_run_resumes_to_the_same_weights(folders, trained, tmp_path):
    def interrupt(done, _):
        if done == 1:
            os.kill(os.getpid(), 2)

    voices, steps = list(map(load_voice, folders)), []
    with pytest.raises(KeyboardInterrupt):
        train(*voices, tmp_path, recipe=BRIEF, device="cpu", progress=interrupt)
    with pytest.raises(dy.FileError, match="not a finished converter"):
        Converter.load(tmp_path)
    with pytest.raises(dy.FileError, match=r"differs in steps \(was 4, now 5\)"):
        train(*voices, tmp_path, recipe=replace(BRIEF, steps=5), device="cpu")
    train(*voices, tmp_path, recipe=BRIEF, device="cpu", progress=lambda n, _: steps.append(n))
    assert steps[0] == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "converter.json",
        "generators.safetensors",
        "report.html",
    ]
    weights = [(folder / "generators.safetensors").read_bytes() for folder in (tmp_path, trained)]
    assert weights[0] == weights[1]


def test_the_commands_train_on_corpus_speakers_and_convert(data, folders, tmp_path, capsys):
    with pytest.raises(dy.FileError, match="several speakers"):
        load_voice(data / "torgo")
    table = tmp_path / "two.csv"
    table.write_text(
        "audio,text,speaker\n" + "".join(f"{f}/take.flac,a,{f.name}\n" for f in folders)
    )
    speakers = ["--source-speaker", "bdl", "--target-speaker", "slt", "--device", "cpu"]
    out, wavs = str(tmp_path / "c"), str(tmp_path / "wavs")
    command = ["convert", "train", str(table), str(table), "--out", out, *speakers]
    assert main([*command, "--steps", "1", "--masking"]) == 0
    assert "small size on cpu" in capsys.readouterr().err
    files = [str(tmp_path / "gone.wav"), str(folders[0] / "take.flac")]
    assert main(["convert", "apply", out, *files, "--out", wavs]) == 1
    printed = capsys.readouterr()
    assert "gone.wav" in printed.err and printed.out == f"{wavs}/take.wav\n"
    assert soundfile.info(f"{wavs}/take.wav").frames == soundfile.info(files[1]).frames


def test_output_never_replaces_an_input_or_another_output(converter, folders, tmp_path):
    original = tmp_path / "in" / "a.wav"
    original.parent.mkdir()
    soundfile.write(original, np.zeros(800), RATE)
    (tmp_path / "link").symlink_to(original.parent)
    for out in (original.parent, tmp_path / "link"):
        with pytest.raises(dy.FileError, match="holds an input"):
            convert_files(converter, [original], out, overwrite=True)
    with pytest.raises(dy.FileError, match="inside the input"):
        convert_files(converter, [original.parent], tmp_path / "link" / "converted")
    with pytest.raises(dy.FileError, match="already exists"):
        convert_files(converter, [tmp_path / "a.flac"], original.parent)
    with pytest.raises(dy.FileError, match="holds an input"):
        convert_files(converter, [folders[0] / "take.flac"], folders[0])
    with pytest.raises(dy.DysarthricError, match="would both become"):
        convert_files(converter, [folder / "take.flac" for folder in folders], tmp_path)


def test_a_folder_keeps_its_subfolders(converter, folders, tmp_path):
    _, written = convert_files(converter, [folders[0].parent], tmp_path)
    assert list(written) == [tmp_path / name / "take.wav" for name in ("bdl", "slt")]


def test_without_the_vocoder_nothing_is_written(converter, folders, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyworld", None)
    world._pyworld.cache_clear()
    with pytest.raises(dy.DysarthricError, match="pip install"):
        list(convert_files(converter, [folders[0]], tmp_path / "out")[1])
    assert not any(tmp_path.iterdir())


def test_too_little_or_the_same_speech_is_refused(folders, tmp_path):
    soundfile.write(tmp_path / "nothing.wav", np.zeros(RATE), RATE)
    voice = load_voice(folders[0])
    with pytest.raises(dy.DysarthricError, match=r"target has 0\.00 s .*silent"):
        train(voice, load_voice(tmp_path), tmp_path / "out", recipe=BRIEF)
    with pytest.raises(dy.DysarthricError, match="in both the source and the target"):
        train(
            load_voice(folders[0].parent),
            load_voice(folders[0] / "take.flac"),
            tmp_path / "out",
            recipe=BRIEF,
        )


def test_a_damaged_converter_is_named(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "generators.safetensors").write_bytes(b"cut")
    with pytest.raises(dy.FileError, match="damaged converter"):
        Converter.load(copy)
