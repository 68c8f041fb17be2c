import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

import dysarthric as dy
from dysarthric import fusion
from dysarthric.cli import main
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.errors import AudioError, DysarthricError, FileError
from dysarthric.experiments.fusion_runs import _conditions
from dysarthric.fusion import inputs, learning, spoiling
from dysarthric.fusion.decoders import build_decoder
from dysarthric.fusion.learning import aligned_classes
from dysarthric.fusion.model import build_network
from dysarthric.learned.lips import LipFeatures, discriminants
from dysarthric.models.gated import BayesianLinear
from dysarthric.signal import Signal

STORED = Path(__file__).parent / "formats" / "fusion-1"
TINY = fusion.Recipe(layers=2, width=8, epochs=1)
TEXTS = ["ab", "ba", "aab", "b a", "bb"]


def made_up(stream="ema", shape=(3,), texts=TEXTS, seconds=0.6):
    def utterance(number, text):
        rng = np.random.default_rng(number)
        sound = Signal(0.1 * rng.standard_normal(9600), 16_000)
        other = Signal(rng.random((round(25 * seconds), *shape)), 25)
        streams = {"audio": lambda: sound, stream: lambda: other}
        return dy.Utterance(f"{seconds}-{number}", "s", text, f"{seconds}-{number}", streams)

    return dy.Corpus(tuple(utterance(*each) for each in enumerate(texts)), name="synthetic")


def spelled(text, vocabulary):
    """Sure emissions at 25 Hz, in which an underscore is a blank."""
    chosen = [vocabulary.tokens.index(each.strip("_")) for each in text]
    log_probs = (12 * torch.eye(len(vocabulary.tokens))[chosen]).log_softmax(-1).numpy()
    return Emissions(log_probs, vocabulary, np.arange(len(text)) / 25, 1 / 25)


def test_the_inputs_are_as_wide_as_the_papers():
    clip = inputs.read(made_up("lips", (128, 128))[0], replace(TINY, stream="lips"))
    assert inputs.fused(clip, LipFeatures()).data.shape == (60, 105)
    assert inputs.fused(inputs.Clip(clip.audio), None).data.shape == (60, 86)


def test_a_shut_gate_leaves_the_audio_model_and_padding_changes_nothing():
    torch.manual_seed(0)
    gated, alone = build_network("gated", TINY, 86, 5), build_network("audio", TINY, 80, 5)
    gated.load_state_dict(alone.state_dict(), strict=False)
    torch.nn.init.normal_(gated.auxiliary.weight)
    frames, mask = torch.randn(1, 30, 86), torch.ones(1, 10, 1, dtype=torch.bool)
    expected, opened = alone.eval()(frames[..., :80], mask), gated.eval()(frames, mask)
    assert not torch.allclose(opened, expected, atol=1e-2)
    padded = gated(torch.cat([frames, 0 * frames], 1), torch.cat([mask, ~mask], 1))
    torch.testing.assert_close(padded[:, :10], opened)
    torch.nn.init.constant_(gated.gate.output.bias, -50)
    torch.testing.assert_close(gated(frames, mask), expected)


def test_the_bayesian_layer_samples_in_training_and_has_torchs_divergence():
    layer, ones = BayesianLinear(4, 3), torch.ones(4)
    posterior = Normal(layer.weight, layer.log_deviation.exp())
    torch.testing.assert_close(layer.divergence(), kl_divergence(posterior, Normal(0, 0.3)).sum())
    assert not torch.equal(layer(ones), layer(ones))
    torch.testing.assert_close(layer.eval()(ones), layer.weight.sum(1) + layer.bias)
    penalties = [build_network(system, TINY, 86, 5).penalty() for system in fusion.SYSTEMS]
    assert [each is not None for each in penalties] == [False, False, False, True]


def test_the_discriminant_of_two_classes_is_fishers():
    rng, classes = np.random.default_rng(0), np.arange(2000) % 2
    values = (rng.normal(size=(2000, 3)) + classes[:, None]) @ [[2, 1, 0], [0, 1, 1], [0, 0, 3]]
    first, second = values[classes == 0], values[classes == 1]
    fisher = np.linalg.solve(np.cov(first.T) + np.cov(second.T), first.mean(0) - second.mean(0))
    found = discriminants(values, classes, 1)[:, 0]
    assert abs(found @ fisher) / np.linalg.norm(found) / np.linalg.norm(fisher) > 0.999


def test_frames_take_the_class_of_the_nearest_aligned_character():
    heard = spelled("______a__b__a__b______", Vocabulary(("", " ", "a", "b"), 0))
    classes = aligned_classes(heard, "abab", Signal(np.zeros(22), 25))
    assert not classes[[0, 1, 20, 21]].any()
    assert classes[8] == classes[9] == classes[15]
    assert len({0, *classes[[6, 9, 12]]}) == 4


def test_lips_get_no_letters_from_the_silence_around_speech(monkeypatch):
    rng, time = np.random.default_rng(0), np.arange(48_000) / 16_000
    tone = 0.3 * np.sin(2 * np.pi * 300 * time) * (np.abs(time - 1.5) < 0.3)
    sound = Signal(tone + 1e-3 * rng.standard_normal(len(time)), 16_000)
    streams = {"audio": lambda: sound, "lips": lambda: Signal(np.zeros((75, 32, 32)), 25)}
    corpus = dy.Corpus((dy.Utterance("0", "s", "abcdefghabcdefgh", "0", streams),))
    monkeypatch.setattr(learning, "train_lip_features", lambda _, classes, **__: classes)
    (classes,) = learning.Trainer(corpus, TINY)._lips
    labelled = (np.flatnonzero(classes) + 0.5) / 25
    assert labelled[[0, -1]] == pytest.approx([1.2, 1.8], abs=0.2)


def test_only_the_main_process_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(dy.training, "from_main", lambda _: None)
    fusion.train(made_up(), TINY, system="audio", out=tmp_path)
    assert not any(tmp_path.glob("fusion.*"))


def test_finish_keeps_the_checkpoint_of_another_system(tmp_path):
    other = tmp_path / learning.CHECKPOINTS / learning.SYSTEMS[-1]
    other.mkdir(parents=True)
    trainer = learning.Trainer(made_up(), TINY, folder=tmp_path)
    trainer.train("audio")
    trainer.finish()
    assert list(other.parent.iterdir()) == [other]


def test_every_system_trains_on_the_same_noise():
    clips = [inputs.read(u, replace(TINY, stream="lips")) for u in made_up("lips", (32, 32))]
    for seed in range(20):
        both = spoiling.varied(clips[0], clips, np.random.default_rng(seed))
        alone = spoiling.varied(inputs.Clip(clips[0].audio), clips, np.random.default_rng(seed))
        assert np.array_equal(both.audio.data, alone.audio.data)
        spoiled = spoiling.spoiled(clips[0], np.random.default_rng(seed)).other.data
        assert np.isfinite(spoiled).all()
        assert not np.array_equal(spoiled, clips[0].other.data)


def test_a_takes_other_microphone_is_not_its_babble():
    def tone(number, hertz):
        sound = Signal(0.1 * np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000), 16_000)
        return dy.Utterance(str(number), "s", "a", str(hertz), {}), inputs.Clip(sound)

    clips = dict(tone(*each) for each in enumerate([300, 300, 300, 900]))
    first = next(iter(clips))
    added = _conditions(clips, None, 0, 0)["noisy"][first].audio.data - clips[first].audio.data
    spectrum = np.abs(np.fft.rfft(added))
    assert spectrum[300] < 0.01 * spectrum[900]


def test_a_grammar_rejects_unless_the_choice_is_forced():
    vocabulary, recipe = Vocabulary(("", " ", *"abcd"), 0), replace(TINY, language="xx")
    heard = spelled("a_b_c_d_c_d_c_", vocabulary)
    closed = build_decoder(vocabulary, recipe, [], words=["ab", "ba"], forced_choice=True)
    strict = build_decoder(vocabulary, recipe, [], words=["ab", "ba"])
    assert (closed(heard).text, strict(heard).text) == ("ab", "")


def test_cantonese_is_decoded_by_characters_or_by_an_arpa_files_words(tmp_path):
    vocabulary, recipe = Vocabulary(("", " ", *"飲茶水"), 0), replace(TINY, language="yue")
    heard, arpa = spelled("_飲_茶_", vocabulary), tmp_path / "words.arpa"
    grams = "-99 <s>\n-0.5 </s>\n-0.5 飲茶\n-0.5 水\n"
    arpa.write_text(f"\\data\\\nngram 1=4\n\n\\1-grams:\n{grams}\n\\end\\\n", "utf-8")
    assert build_decoder(vocabulary, recipe, ["飲茶", "飲水"])(heard).text == "飲 茶"
    assert build_decoder(vocabulary, recipe, [], lm=arpa)(heard).text == "飲茶"


def test_a_lip_model_is_the_same_after_saving(tmp_path):
    corpus = made_up("lips", (32, 32))
    late = made_up("lips", (32, 32), ["ab"], seconds=1.0)
    model = fusion.train(corpus.containing([*corpus, *late]), TINY, out=tmp_path, device="cpu")
    assert [(each.item, each.reason) for each in model.skipped] == [
        ("1.0-0", "its audio and lips differ in length by over 0.25 s (0.60 s and 1.00 s)")
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fusion.json", "fusion.safetensors"]
    loaded, clip = fusion.FusionModel.load(tmp_path), inputs.read(corpus[0], model.recipe)
    first, second = (m.frames.emissions(m.features(clip)).log_probs for m in (model, loaded))
    np.testing.assert_allclose(first, second, atol=1e-4)
    recognizer = fusion.FusionRecognizer(loaded)
    assert recognizer.has_learned_from(corpus[0])
    with pytest.raises(AudioError, match="differ in length"):
        recognizer.transcribe(late[0])
    with pytest.raises(AudioError, match="no lips stream"):
        recognizer.transcribe(corpus[0].load())


def test_the_experiment_resumes_and_its_evaluations_can_be_compared(tmp_path):
    class Stop(Exception):
        pass

    def stop(done, total):
        if done > 50:
            raise Stop

    texts = [text.replace("a", "茶").replace("b", "水") for text in TEXTS]
    arguments = made_up(texts=texts), replace(TINY, language="yue")
    options = {"out": tmp_path, "split": {"id": ["0.6-2"]}, "device": "cpu"}
    with pytest.raises(Stop):
        dy.experiments.fusion(*arguments, **options, progress=stop)
    with pytest.raises(FileError, match="a run that differs"):
        dy.experiments.fusion(arguments[0][1:], arguments[1], **options)
    result = dy.experiments.fusion(*arguments, **options)
    stored = json.loads((tmp_path / "results.json").read_bytes())
    assert list(stored["conditions"]) == ["clean", "noisy", "spoiled", "noisy-spoiled"]
    compared = dy.experiments.compare([tmp_path / "noisy" / name for name in ("audio", "gated")])
    assert compared.by_character.overall.summaries["gated"].counts.words == 3
    assert result.conditions["noisy"].overall.summaries["gated"].counts.words == 3
    (tmp_path / "cy.csv").write_text("id,ref,hyp\n0.6-2,茶茶水,茶水", "utf-8")
    heard = dy.compare([tmp_path / "clean" / "gated", tmp_path / "cy.csv"]).by_character
    assert heard.overall.summaries["cy"].wer == pytest.approx(1 / 3)
    assert "CER" in result.tables()[0].columns
    with pytest.raises(FileError, match="already exists"):
        dy.experiments.fusion(*arguments, **options)
    pitch = replace(arguments[1], stream="pitch")
    with pytest.raises(Stop):
        dy.experiments.fusion(arguments[0], pitch, **options, overwrite=True, progress=stop)
    assert json.loads((tmp_path / "results.json").read_bytes()) == stored
    assert fusion.FusionModel.load(tmp_path / "models" / "audio").recipe.stream == "ema"
    dy.experiments.fusion(arguments[0], pitch, **options, overwrite=True)
    left = {path.name for path in tmp_path.iterdir() if path.is_dir()}
    assert left == {"clean", "noisy", "models"}


def tracked(folder, rows):
    """A manifest of noise beside tracks, from rows of the tracks' number, headings and text."""
    lines = ["audio,ema,ema_rate,text,id"]
    for at, (number, headings, text) in enumerate(rows):
        sound = Signal(0.1 * np.random.default_rng(at).standard_normal(9600), 16_000)
        (folder / f"{at}.wav").write_bytes(dy.audio.encode_wav(sound))
        columns = [np.random.default_rng([number, ord(name)]).random(60) for name in headings]
        path = folder / f"{number}{headings}.csv"
        np.savetxt(path, np.transpose(columns), "%f", ",", header=",".join(headings), comments="")
        lines.append(f"{at}.wav,{path.name},100,{text},{at}")
    (folder / "all.csv").write_text("\n".join(lines))
    return dy.load_corpus(folder / "all.csv")


def test_tracks_are_matched_by_name_and_known_beside_another_microphone(tmp_path):
    rows = [(0, "pq", "ab"), (1, "pq", "ba"), (2, "pr", "b"), (0, "qrp", "a"), (0, "pq", "ab")]
    corpus = tracked(tmp_path, rows)
    model = fusion.train(corpus[:3], TINY, out=tmp_path / "model", device="cpu")
    assert [each.reason for each in model.skipped] == ["its tracks lack the channel 'q'"]
    recognizer = fusion.load_recognizer(tmp_path / "model")
    first, reordered = (recognizer.read(corpus[at]).other.data for at in (0, 3))
    np.testing.assert_allclose(first, reordered, atol=1e-6)
    with pytest.raises(AudioError, match="lack the channel 'q'"):
        recognizer.transcribe(corpus[2])
    with pytest.raises(AudioError, match="3 channels, not 2"):
        recognizer.transcribe(made_up()[0])
    assert [recognizer.has_learned_from(corpus[at]) for at in (3, 4)] == [False, True]


def test_the_experiment_keeps_one_files_microphones_on_one_side(tmp_path):
    rows = [(0, "pq", "ab"), (0, "pq", "ab"), (1, "pq", "ba"), (2, "pq", "bb"), (3, "p", "a")]
    options = {"out": tmp_path / "out", "split": {"id": ["1", "4"]}, "device": "cpu"}
    result = dy.experiments.fusion(tracked(tmp_path, rows), TINY, **options)
    assert fusion.FusionModel.load(tmp_path / "out" / "models" / "gated").texts == ["ba", "bb"]
    assert [each.reason for each in result.skipped] == ["its tracks lack the channel 'q'"]


def test_the_command_line_opens_the_stored_format(capsys):
    path = dy.datasets.demo.load()[0].path
    assert main(["transcribe", str(path), "--model", str(STORED)]) == 0
    expected = fusion.load_recognizer(STORED).transcribe(path).text
    assert capsys.readouterr().out == f"{path}\t{expected}\n"
    assert main(["transcribe", str(path), "--model", str(STORED), "--preset", "accurate"]) == 1


def test_mistakes_are_named(tmp_path):
    damaged = shutil.copytree(STORED, tmp_path / "model")
    (damaged / "fusion.safetensors").write_bytes(b"cut")
    with pytest.raises(FileError, match="damaged"):
        fusion.load_recognizer(damaged)
    with pytest.raises(DysarthricError, match="give --language"):
        fusion.train(made_up(texts=["飲茶", "飲水", "ok"]), TINY)
    with pytest.raises(DysarthricError, match="no stream 'tongue'"):
        fusion.train(made_up(), replace(TINY, stream="tongue"))
    with pytest.raises(DysarthricError, match="5 x it has no lips stream"):
        fusion.train(made_up(), replace(TINY, stream="lips"))


def test_silence_around_speech_is_left_out_as_in_training_and_times_keep_it():
    recognizer = fusion.FusionRecognizer(fusion.train(made_up(), TINY, system="audio"))
    speech = dy.datasets.demo.load()[0].load()
    padded = Signal(np.pad(speech.data, 2 * 16_000), 16_000)
    heard = recognizer.emissions(dy.Utterance("a", "s", "", "a", {"audio": lambda: padded}))
    assert heard.times[0] == pytest.approx(2, abs=0.5)
    assert heard.times[-1] == pytest.approx(2 + speech.duration, abs=0.5)
