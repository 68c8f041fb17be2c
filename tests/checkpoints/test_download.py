"""Which files are downloaded, when a model is refused, and what stays memory-mapped."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import constants

import dysarthric as dy
from dysarthric import hub
from dysarthric.models.checkpoint import Checkpoint

NAME = "owner/model"


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "model"


def test_timeouts_beyond_the_range_of_poll_are_clamped(mock_hub, tiny, directory, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 2_000_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 10**12)
    tiny.save_ctc(directory)
    mock_hub.publish(NAME, directory)
    assert Checkpoint.find(NAME).weights()
    assert max(constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT) * 1000 < 2**31


def test_download_error_includes_the_underlying_message(mock_hub):
    with pytest.raises(dy.FileError, match="ValueError: bad header"), hub.downloading(NAME, NAME):
        raise ValueError("bad\nheader")


@pytest.mark.parametrize("layout", ["single", "sharded", "bin", "explicit"])
def test_only_the_weights_that_transformers_reads_are_downloaded(mock_hub, tiny, directory, layout):
    unused = tiny.save_ctc(directory / "checkpoint-500", seed=1)
    network = tiny.save_ctc(directory)
    expected = ["model.safetensors"]
    if layout != "single":
        (directory / "model.safetensors").rename(directory / "final.safetensors")
    if layout == "sharded":
        network.save_pretrained(directory, max_shard_size="50KB")
        expected = sorted(path.name for path in directory.glob("model-*"))
        assert len(expected) > 1
    elif layout == "explicit":
        tiny.update_json(directory / "config.json", transformers_weights="final.safetensors")
        expected = ["final.safetensors"]
    elif layout == "bin":
        expected = ["pytorch_model.bin"]
    unused.save_pretrained(directory / "variant", variant="fp32", max_shard_size="50KB")
    for path in (directory / "variant").glob("model*"):
        path.rename(directory / path.name)
    torch.save(
        (network if layout == "bin" else unused).state_dict(), directory / "pytorch_model.bin"
    )
    torch.save(unused.state_dict(), directory / "pytorch_model.fp32.bin")
    mock_hub.publish(NAME, directory)

    reference = transformers.AutoModelForCTC.from_pretrained(directory)
    tiny.assert_ctc_matches(directory, reference)
    tiny.assert_ctc_matches(NAME, reference)
    assert mock_hub.list_downloaded_weights() == expected
    assert not [name for name in mock_hub.downloads if "/" in name or "fp32" in name]
    mock_hub.requests.clear()
    tiny.assert_ctc_matches(NAME, reference)
    assert mock_hub.requests == []


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"model_type": "llama", "architectures": ["LlamaForCausalLM"]}, {}, "LlamaForCausalLM"),
        ({"model_type": "custom", "architectures": ["CustomForCTC"]}, {}, "model_type 'custom'"),
        ({"architectures": ["Wav2Vec2ForPreTraining"]}, {}, "not a CTC"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, {}, "quantized"),
        ({"transformers_weights": "../model.safetensors"}, {}, "not a file of the model"),
        ({}, {"preset": "accurate"}, "language"),
    ],
)
def test_ctc_model_is_refused_before_its_weights(
    mock_hub, tiny, directory, config, options, message
):
    tiny.save_ctc(directory)
    tiny.update_json(directory / "config.json", **config)
    mock_hub.publish(NAME, directory)
    with pytest.raises(dy.DysarthricError, match=message):
        dy.load_recognizer(NAME, **options)
    assert mock_hub.list_downloaded_weights() == []


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"architectures": ["WhisperForAudioClassification"]}, {}, "not a speech recogniser"),
        ({"activation_function": "relu"}, {}, "activation_function='relu'"),
        ({}, {"language": "it"}, "no language 'it'"),
    ],
)
def test_whisper_is_refused_before_its_weights(mock_hub, tiny, directory, config, options, message):
    tiny.save_whisper(directory)
    tiny.update_json(directory / "config.json", **config)
    mock_hub.publish(NAME, directory)
    with pytest.raises(dy.DysarthricError, match=message):
        dy.load_recognizer(NAME, **options)
    assert mock_hub.list_downloaded_weights() == []


def test_find_refuses_another_model_type_before_its_weights(mock_hub, tiny, directory):
    tiny.save_ctc(directory)
    tiny.update_json(directory / "config.json", model_type="bert")
    mock_hub.publish(NAME, directory)
    with pytest.raises(dy.FileError, match="model_type 'bert' is not supported"):
        Checkpoint.find(NAME)
    assert mock_hub.list_downloaded_weights() == []


@pytest.mark.parametrize("layout", ["variant", "subfolder", "missing shard"])
def test_unloadable_weights_are_named(mock_hub, tiny, directory, layout):
    network = tiny.save_ctc(directory / "best" if layout == "subfolder" else directory)
    message = "it has best/model.safetensors|not a model folder"
    if layout == "variant":
        (directory / "model.safetensors").rename(directory / "model.fp16.safetensors")
        message = "it has model.fp16.safetensors"
    elif layout == "missing shard":
        (directory / "model.safetensors").unlink()
        network.save_pretrained(directory, max_shard_size="50KB")
        next(directory.glob("model-00002-*")).unlink()
        message = "lacks model-00002"
    mock_hub.publish(NAME, directory)
    for model in (NAME, directory):
        with pytest.raises(dy.FileError, match=message):
            dy.load_recognizer(model)
    assert mock_hub.list_downloaded_weights() == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NAME, "gated; accept the terms at http.*/owner/model, then run `hf auth login`"),
        (f"{NAME}@v9", "no such revision"),
        (f"{NAME}@", "no such model"),
        ("owner/other", "no such model.*private"),
    ],
)
def test_inaccessible_repository_error_gives_the_remedy(mock_hub, tiny, directory, model, message):
    tiny.save_ctc(directory)
    mock_hub.publish(NAME, directory)
    mock_hub.gated.add(NAME)
    with pytest.raises(dy.FileError, match=message):
        dy.load_recognizer(model)


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/1", None], ids=["tag", "pr", "commit"])
def test_revision_loads_and_is_the_base_of_a_profile(mock_hub, tiny, tmp_path, revision):
    latest, earlier = (tiny.save_ctc(tmp_path / str(seed), seed) for seed in range(2))
    mock_hub.publish(NAME, tmp_path / "0")
    commit = mock_hub.publish(NAME, tmp_path / "1", revision or "old")
    name = f"{NAME}@{revision or commit}"
    assert tiny.assert_ctc_matches(name, earlier).settings["revision"] == commit[:12]
    profile = tiny.save_profile(Checkpoint.find(name), tmp_path / "profile", "de")
    shutil.rmtree(constants.HF_HUB_CACHE)
    tiny.assert_ctc_matches(NAME, latest)
    tiny.assert_ctc_matches(profile, earlier)
    mock_hub.requests.clear()
    tiny.assert_ctc_matches(profile, earlier)
    assert mock_hub.requests == []


def test_card_is_added_to_a_cache_that_transformers_filled(mock_hub, tiny, tmp_path, monkeypatch):
    for seed, language in enumerate(["nl", "de"]):
        tiny.save_ctc(tmp_path / language, seed)
        (tmp_path / language / "README.md").write_text(f"---\nlanguage: {language}\n---\n")
    mock_hub.publish(NAME, tmp_path / "nl")
    transformers.AutoModelForCTC.from_pretrained(NAME)
    transformers.Wav2Vec2Processor.from_pretrained(NAME)
    mock_hub.publish(NAME, tmp_path / "de")
    mock_hub.downloads.clear()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(dy.FileError, match=r"model card.*give --language"):
            dy.load_recognizer(NAME, preset="exact")
        assert dy.load_recognizer(NAME, preset="exact", language="nl").origin.language == "nl"
    assert dy.load_recognizer(NAME, preset="exact").origin.language == "nl"
    assert mock_hub.downloads == ["README.md"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
def test_local_models_and_profiles_are_not_memory_mapped(tiny, tmp_path):
    tiny.save_ctc(tmp_path / "wav2vec2")
    tiny.save_ctc(tmp_path / "hubert", kind=transformers.HubertForCTC)
    tiny.save_whisper(tmp_path / "whisper")
    tiny.save_profile(Checkpoint.find(tmp_path / "wav2vec2"), tmp_path / "profile")
    recognizers = [dy.load_recognizer(path, preset="exact") for path in tmp_path.iterdir()]
    assert len(recognizers) == 4
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_english_model_cached_by_transformers_loads_without_a_request(mock_hub, tiny, directory):
    name = "facebook/wav2vec2-large-960h-lv60"
    tiny.save_ctc(directory)
    (directory / "README.md").write_text("---\nlanguage: en\n---\n")
    mock_hub.publish(name, directory)
    transformers.AutoModelForCTC.from_pretrained(name)
    transformers.Wav2Vec2Processor.from_pretrained(name)
    mock_hub.requests.clear()
    assert dy.load_recognizer(name, preset="exact").origin.language == "en"
    assert mock_hub.requests == []


def test_profile_refers_to_the_base_model_that_was_found_beside_it(tiny, tmp_path):
    tiny.save_ctc(tmp_path / "old" / "base")
    tiny.save_profile(Checkpoint.find(tmp_path / "old" / "base"), tmp_path / "old" / "profile")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert Checkpoint.find(moved / "profile").lasting_name == str((moved / "base").resolve())


@pytest.mark.parametrize("destination", ["project/profiles/mine", "elsewhere/mine"])
def test_profile_moved_without_its_base_model_opens(tiny, tmp_path, monkeypatch, destination):
    base = tmp_path / "project" / "general"
    network = tiny.save_ctc(base)
    profile = tiny.save_profile(Checkpoint.find(base), base.parent / "mine", "de")
    tiny.update_json(profile / "profile.json", base_model="../general")
    (tmp_path / destination).parent.mkdir()
    if destination.startswith("elsewhere"):
        monkeypatch.chdir(base.parent)
    tiny.assert_ctc_matches(profile.rename(tmp_path / destination), network)
