"""Fine-tuning, against transformers' own losses, gradients and loading."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
import transformers

import dysarthric as dy
from dysarthric.adaptation.learners import open_learner, wav2vec2
from dysarthric.cli import main
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.training import TrainingError

QUICK = dy.Recipe(learning_rate=3e-3, epochs=5, members=1, precision="float32")
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def weights(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def exact_wer(model, corpus):
    return dy.evaluate(dy.load_recognizer(model, preset="exact"), corpus).wer


def plain_log_probs(folder, samples):
    network, found = transformers.AutoModelForCTC.from_pretrained(folder, output_loading_info=True)
    assert not found["missing_keys"]
    assert not found["unexpected_keys"]
    processor = transformers.AutoProcessor.from_pretrained(folder)
    with torch.no_grad():
        logits = network(**processor(samples, sampling_rate=16_000, return_tensors="pt")).logits
    return logits[0].log_softmax(-1).numpy(), processor.batch_decode(logits.argmax(-1))[0]


@pytest.fixture(scope="module")
def corpus(recordings):
    return dy.load_corpus(recordings)


@pytest.fixture(scope="module")
def unseen(tones, tmp_path_factory):
    return dy.load_corpus(tones.record(tmp_path_factory.mktemp("unseen"), 12, seed=9))


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("form", [{}, LARGE])
def test_a_packed_batch_gives_transformers_losses_and_gradients(
    tones, corpus, tmp_path, form, device
):
    folder = tones.save_model(tmp_path, ctc_loss_reduction="sum", **form)
    recipe = replace(QUICK, method="layers", augment=False)
    learner = open_learner(Checkpoint.find(folder), recipe, "", torch.device(device), ())
    clips = [utterance.load().data for utterance in corpus[:3]]
    labels = [learner.spell(utterance.text).labels for utterance in corpus[:3]]
    losses = learner.hear(learner.inputs(clips), labels).losses
    losses.sum().backward()

    plain = transformers.Wav2Vec2ForCTC.from_pretrained(folder)
    for clip, own, loss in zip(clips, labels, losses, strict=True):
        samples = torch.tensor((clip - clip.mean()) / clip.std())
        expected = plain(samples[None], labels=torch.tensor([own])).loss
        expected.backward()
        assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    attention = plain.wav2vec2.encoder.layers[0].attention
    parts = (attention.q_proj, attention.k_proj, attention.v_proj)
    pairs = [
        (learner.network.layers[0].qkv_proj.weight, torch.cat([p.weight.grad for p in parts])),
        (
            learner.network.feature_projection.projection.weight,
            plain.wav2vec2.feature_projection.projection.weight.grad,
        ),
    ]
    for ours, expected in pairs:
        assert (ours.grad.cpu() - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize(
    "choice",
    [{"precision": "auto"}, {"method": "layers"}, {"method": "lhuc", "learning_rate": 0.3}],
)
def test_each_method_learns_and_opens_in_transformers(
    tiny_model, corpus, unseen, tmp_path, choice, device
):
    report = dy.finetune(
        corpus, tmp_path, model=tiny_model, recipe=replace(QUICK, **choice), device=device
    )
    start, *_, end = (point.figures["loss"] for point in report.history.validations)
    assert end < 0.8 * start
    if choice.get("method") != "lhuc":
        assert exact_wer(tmp_path, unseen) < 0.3 < 0.8 < exact_wer(tiny_model, unseen)
    clip = unseen[1].load()
    (ours,) = dy.load_recognizer(tmp_path, preset="exact").emissions([clip])
    np.testing.assert_allclose(ours.log_probs, plain_log_probs(tmp_path, clip.data)[0], atol=1e-3)
    assert not (tmp_path / ".checkpoint").exists()


def test_only_the_chosen_layers_change(tiny_model, corpus, tmp_path):
    dy.finetune(corpus, tmp_path, model=tiny_model, recipe=replace(QUICK, layers=[1], epochs=2))
    before, after = weights(tiny_model), weights(tmp_path)
    changed = [name for name in before if not before[name].equal(after[name])]
    assert len(changed) == 6
    assert all(".layers.1." in name for name in changed)


@pytest.mark.parametrize("kind", ["Wav2Vec2ForPreTraining", "Wav2Vec2Model"])
def test_a_pretrained_checkpoint_gets_the_corpus_letters(tiny_model, corpus, tmp_path, kind):
    bare = tmp_path / "bare"
    getattr(transformers, kind).from_pretrained(tiny_model).save_pretrained(bare)
    shutil.copy(tiny_model / "preprocessor_config.json", bare)
    greek = str.maketrans("abcd", "\u03b4\u03b6\u03b8\u03bb")
    texts = corpus.containing(replace(u, text=u.text.translate(greek)) for u in corpus)
    with pytest.raises(dy.DysarthricError, match="--language"):
        dy.finetune(texts, tmp_path / "out", model=bare, recipe=QUICK)
    recipe = replace(QUICK, epochs=12, batch_size=3, learning_rate=5e-4)
    dy.finetune(texts, tmp_path / "out", model=bare, recipe=recipe, language="el")
    recognizer = dy.load_recognizer(tmp_path / "out")
    assert (recognizer.settings["language"], recognizer.settings["decoder"]) == ("el", "greedy")
    assert exact_wer(tmp_path / "out", texts[:10]) < 0.3
    clip = texts[1].load()
    ours = dy.load_recognizer(tmp_path / "out", preset="exact").transcribe(clip).text
    assert plain_log_probs(tmp_path / "out", clip.data)[1] == ours


def test_validation_equals_a_later_evaluation_with_the_blank_last(tiny_model, corpus, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    stored = weights(folder)
    stored |= {name: stored[name].roll(-1, 0) for name in ("lm_head.weight", "lm_head.bias")}
    safetensors.torch.save_file(stored, folder / "model.safetensors")
    tokens = json.loads((folder / "vocab.json").read_text())
    tokens = {name: (index - 1) % len(tokens) for name, index in tokens.items()}
    (folder / "vocab.json").write_text(json.dumps(tokens))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"pad_token_id": tokens["<pad>"]}))

    recipe = replace(QUICK, epochs=1, learning_rate=1e-3, trim=False)
    history = dy.finetune(corpus, tmp_path / "out", model=folder, recipe=recipe).history
    recognizer = dy.load_recognizer(tmp_path / "out", preset="exact")
    lineage = recognizer.origin.checkpoint.lineage
    every = dy.datasets.fingerprints.every
    validation = corpus.filter(lambda u: lineage.role_of(every(u)) == "validated")
    (kept,) = (p.figures for p in history.validations if p.step == history.kept_step)
    later = dy.evaluate(recognizer, validation).overall
    assert 0 < kept["cer"] < 1
    assert (later.wer, later.cer) == (pytest.approx(kept["wer"]), pytest.approx(kept["cer"]))


def test_unusable_recordings_are_named_before_training(tiny_model, recordings, tmp_path):
    folder = shutil.copytree(recordings, tmp_path / "recordings")
    noise = np.random.default_rng(0).normal(0, 0.1, 16_000)
    faults = {
        "crowded": (noise[:4800], "abcd " * 8),
        "foreign": (noise, "abx c\u00e7"),
        "mute": (np.zeros(16_000), "ab"),
        "endless": (np.tile(noise, 121), "ab"),
        "accented": (noise[::-1], "\u00e1b"),
        "brief": (noise[:2400], "a"),
    }
    for name, (samples, text) in faults.items():
        soundfile.write(folder / f"{name}.wav", samples, 16_000)
        (folder / f"{name}.txt").write_text(text, "utf-8")
    events = []
    report = dy.finetune(
        dy.load_corpus(folder),
        tmp_path / "out",
        model=tiny_model,
        recipe=replace(QUICK, epochs=1, trim=False, batch_size=1),
        notify=events.append,
        progress=lambda *_: events.append("step"),
    )
    told = "\n".join(events[: events.index("step")])
    assert {name for name in faults if f"{name}.wav" in told} == set(list(faults)[:4])
    assert len(report.skipped) == 4
    assert report.lacking == {"x": 1, "\u00e7": 1, "\u00e1": 1}
    assert "'x'" in told
    assert report.history.skipped == 0


def test_texts_in_another_script_are_refused(tiny_model, corpus, tmp_path):
    texts = corpus.containing(replace(u, text="\u03b4\u03b6") for u in corpus)
    with pytest.raises(dy.DysarthricError, match=r"lacks '\u03b4'.*--new-vocabulary"):
        dy.finetune(texts, tmp_path, model=tiny_model)
    english = shutil.copytree(tiny_model, tmp_path / "english")
    (english / "README.md").write_text("---\nlanguage: en\n---\n")
    with pytest.raises(dy.DysarthricError, match="new letters; give their --language"):
        dy.finetune(texts, tmp_path, model=english, recipe=dy.Recipe(new_vocabulary=True))


@pytest.mark.parametrize("rate", [1e-9, 0.3])
def test_a_collapsed_output_layer_is_named_and_not_saved(tones, corpus, tmp_path, rate):
    model = tones.save_model(tmp_path / "deaf", transformers.Wav2Vec2Model)
    deaf = weights(model)
    deaf["feature_extractor.conv_layers.6.conv.weight"].zero_()
    safetensors.torch.save_file(deaf, model / "model.safetensors")
    recipe = replace(QUICK, learning_rate=rate, epochs=6)
    with pytest.raises(TrainingError, match=r"new output layer .* more steps"):
        dy.finetune(corpus, tmp_path / "out", model=model, recipe=recipe, language="en")
    assert not (tmp_path / "out" / "model.safetensors").exists()


def test_a_long_batch_gets_the_same_gradients_in_less_memory(tiny_model, corpus, monkeypatch):
    recipe, gradients = replace(QUICK, augment=False, members=2), []
    for held in (0, 10_000):
        monkeypatch.setitem(wav2vec2._HELD_FRAMES, "cpu", held)
        learner = open_learner(Checkpoint.find(tiny_model), recipe, "", torch.device("cpu"), ())
        learner.select(1)
        inputs, labels = (
            learner.inputs([corpus[0].load().data]),
            learner.spell(corpus[0].text).labels,
        )
        learner.hear(inputs, [labels]).losses.sum().backward()
        adapter = learner.network.layers[0].out_proj
        assert adapter.up[0].grad is None
        gradients.append(adapter.up[1].grad)
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "choice",
    [{"precision": "auto", "members": 2}, {"reptile": True, "adversarial": 0.1, "rebalance": True}],
)
def test_an_interrupted_run_resumes_to_the_same_weights(tiny_model, speakers, tmp_path, choice):
    corpus, recipe = dy.load_corpus(speakers), replace(QUICK, epochs=3, **choice)
    whole = dy.finetune(corpus, tmp_path / "whole", model=tiny_model, recipe=recipe)
    assert not whole.kept_start

    def interrupt(done, _):
        if done == 9:
            signal.raise_signal(signal.SIGINT)

    options = {"model": tiny_model, "recipe": recipe}
    with pytest.raises(KeyboardInterrupt):
        dy.finetune(corpus, tmp_path / "broken", **options, progress=interrupt)
    with pytest.raises(dy.FileError, match="recordings"):
        dy.finetune(corpus[1:], tmp_path / "broken", **options)
    steps = []
    dy.finetune(corpus, tmp_path / "broken", **options, progress=lambda done, _: steps.append(done))
    assert steps[0] > 9
    expected, resumed = weights(tmp_path / "whole"), weights(tmp_path / "broken")
    assert all(expected[name].equal(resumed[name]) for name in expected)


def test_a_model_keeps_its_origin_and_is_not_replaced(tiny_model, corpus, tmp_path):
    named = replace(corpus, name="tones", terms="For tests only.")
    dy.finetune(named, tmp_path, model=tiny_model, recipe=replace(QUICK, epochs=1))
    record = json.loads((tmp_path / "training.json").read_text())
    assert record["base_model"] == ""
    assert record["corpora"] == [{"name": "tones", "terms": "For tests only."}]
    assert "For tests only." in (tmp_path / "README.md").read_text()
    assert "<svg" in (tmp_path / "report.html").read_text()
    with pytest.raises(dy.FileError, match="already exists"):
        dy.finetune(named, tmp_path, model=tiny_model)
    with pytest.raises(dy.FileError, match="starting model"):
        dy.finetune(named, tmp_path, model=tmp_path, overwrite=True)
    (tmp_path / ".incomplete").touch()
    with pytest.raises(dy.FileError, match="interrupted"):
        dy.load_recognizer(tmp_path)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--layers=3-1", "rising ranges"),
        ("--layers=0-2", "no layer 2"),
        ("--method=all", "one of lora"),
        ("--learning-rate=nan", "above 0"),
        ("--epochs=0", "epochs must be"),
        ("--minutes=0", "minutes must be"),
        ("--reptile", "several speakers"),
        ("--adversarial=0.1", "several speakers"),
    ],
)
def test_a_bad_option_is_one_line(tiny_model, recordings, tmp_path, capfd, option, message):
    assert main(["finetune", str(recordings), f"--out={tmp_path}", f"--model={tiny_model}", option])
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


def test_the_command_runs_in_two_processes(tiny_model, recordings, unseen, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command = ["-m", "dysarthric", "finetune", recordings, "--out", tmp_path, "--model", tiny_model]
    options = ["--device=cpu", "--epochs=8", "--learning-rate=4e-3", "--batch-size=6", "--json"]
    options.append("--members=2")
    finished = subprocess.run(
        [sys.executable, *launch, f"--main_process_port={port}", *command, *options],
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert finished.returncode == 0, finished.stderr
    (line,) = (line for line in finished.stdout.splitlines() if line.startswith("{"))
    assert json.loads(line)["history"]["steps"] == 2 * 8 * 5  # 57 recordings, 12 a step.
    assert exact_wer(tmp_path, unseen) < 0.3


@pytest.mark.parametrize(
    ("choice", "used"),
    [({}, ["tempo"]), ({"augmentations": "none"}, []), ({"augment": False}, [])],
)
def test_the_waveforms_tempo_is_varied_unless_refused(tmp_path, tiny_model, speakers, choice, used):
    recipe = replace(QUICK, epochs=1, **choice)
    dy.finetune(dy.load_corpus(speakers), tmp_path / "m", model=tiny_model, recipe=recipe)
    record = (tmp_path / "m" / "training.json").read_text()
    assert f'"augmentations": {json.dumps(used)}' in json.dumps(json.loads(record))
