"""PEFT adapters and untied embeddings, against peft and transformers."""

import subprocess
import sys

import peft
import pytest
import safetensors.torch
import torch
import transformers

import dysarthric as dy
from dysarthric import storage
from dysarthric.adaptation.learners import open_learner
from dysarthric.adaptation.recipe import Recipe
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ATTENTION = ["q_proj", "v_proj"]


@pytest.fixture
def save_adapter(tiny, tmp_path):
    def save(network, directory=tmp_path / "adapter", base=tmp_path / "base", **options):
        kind = peft.AdaLoraConfig if "init_r" in options else peft.LoraConfig
        config = kind(**{"lora_alpha": 6, "target_modules": ATTENTION, **options})
        adapted = peft.get_peft_model(network, config)
        tiny.randomize(p for p in adapted.parameters() if p.requires_grad)
        adapted.save_pretrained(directory, save_embedding_layers=False)
        tiny.update_json(directory / "adapter_config.json", base_model_name_or_path=str(base))
        return adapted

    return save


@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True},
        {"use_dora": True, "target_modules": ["k_proj", "conv_layers.1.conv"]},
        {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {"layers.1.attention.q_proj": 20}},
        {"bias": "all", "modules_to_save": ["lm_head", "feature_projection"]},
        {"lora_bias": True, "target_modules": "all-linear"},
        {"target_modules": ["lm_head"], "bias": "lora_only"},
        {"init_r": 4, "target_r": 2, "total_step": 10},
    ],
    ids=["rslora", "dora", "patterns", "modules_to_save", "lora_bias", "lm_head", "adalora"],
)
def test_ctc_adapter_matches_peft(tiny, tmp_path, save_adapter, options):
    reference = save_adapter(tiny.save_ctc(tmp_path / "base"), **options)
    tiny.assert_ctc_matches(tmp_path / "adapter", reference)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_modules": ["proj_out"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens", "fc1"], "use_dora": True},
        {"modules_to_save": ["proj_out"]},
        {"modules_to_save": ["embed_tokens"]},
        {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    ],
    ids=str,
)
def test_whisper_adapter_matches_peft(tiny, tmp_path, save_adapter, options):
    reference = save_adapter(tiny.save_whisper(tmp_path / "base"), **options)
    tiny.assert_whisper_matches(tmp_path / "adapter", reference)


def test_adapter_beside_weights_matches_transformers(tiny, tmp_path, save_adapter):
    directory = tmp_path / "model"
    network = tiny.save_ctc(directory, kind=transformers.HubertForCTC)
    released_profile = tiny.save_profile(Checkpoint.find(directory), tmp_path / "released")
    tiny.assert_ctc_matches(released_profile, network)
    adapted = save_adapter(network, directory, base=tmp_path / "deleted")
    tiny.assert_ctc_matches(directory, transformers.AutoModelForCTC.from_pretrained(directory))
    profile = tiny.save_profile(Checkpoint.find(directory), tmp_path / "profile")
    tiny.assert_ctc_matches(profile, adapted)
    with adapted.disable_adapter():
        tiny.assert_ctc_matches(released_profile, adapted)


def test_adapter_adds_a_vocabulary_to_a_pretrained_encoder(tiny, tmp_path, save_adapter):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    tiny.save_ctc(base, kind=transformers.Wav2Vec2Model)
    (base / "vocab.json").unlink()
    network = transformers.Wav2Vec2ForCTC.from_pretrained(base, vocab_size=4)
    reference = save_adapter(network, modules_to_save=["lm_head"])
    tiny.update_json(adapter / "vocab.json", **{"x": 0, "y": 1, "|": 2, "[PAD]": 3})
    tiny.update_json(adapter / "tokenizer_config.json", pad_token="[PAD]")
    vocabulary = read_vocabulary(tiny.assert_ctc_matches(adapter, reference).origin.checkpoint)
    assert (vocabulary.tokens, vocabulary.blank) == (("x", "y", " ", ""), 3)


def test_hub_adapter_loads_its_base_and_then_works_offline(mock_hub, tiny, tmp_path, save_adapter):
    reference = save_adapter(tiny.save_ctc(tmp_path / "base"), base="owner/base", revision="v2")
    tiny.update_json(tmp_path / "adapter/adapter_config.json", revision="v2")
    (tmp_path / "base/README.md").write_text("---\nlanguage: it\n---\n")
    mock_hub.publish("owner/base", tmp_path / "base", "v2")
    mock_hub.publish("owner/adapter", tmp_path / "adapter")
    assert tiny.assert_ctc_matches("owner/adapter", reference).origin.language == "it"
    mock_hub.requests.clear()
    tiny.assert_ctc_matches("owner/adapter", reference)
    assert mock_hub.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"peft_type": "IA3"},
        {"init_lora_weights": "pissa"},
        {"use_qalora": True},
        {"base_model_name_or_path": "owner/deleted"},
    ],
    ids=str,
)
def test_unsupported_adapter_is_refused_first(mock_hub, tiny, tmp_path, save_adapter, settings):
    save_adapter(tiny.save_ctc(tmp_path / "base"), base="owner/base")
    tiny.update_json(tmp_path / "adapter/adapter_config.json", **settings)
    mock_hub.publish("owner/base", tmp_path / "base")
    mock_hub.publish("owner/adapter", tmp_path / "adapter")
    with pytest.raises(dy.FileError, match=next(iter(settings))):
        dy.load_recognizer("owner/adapter")
    assert mock_hub.list_downloaded_weights() == []


def test_adapter_of_another_model_is_refused(tiny, tmp_path, save_adapter):
    save_adapter(tiny.save_whisper(tmp_path / "whisper"))
    tiny.save_ctc(tmp_path / "base")
    with pytest.raises(dy.FileError, match="does not match the base model"):
        dy.load_recognizer(tmp_path / "adapter")


def test_training_saves_the_merged_model(tiny, tmp_path, save_adapter):
    reference = save_adapter(tiny.save_whisper(tmp_path / "base"), modules_to_save=["proj_out"])
    checkpoint, output = Checkpoint.find(tmp_path / "adapter"), tmp_path / "output"
    learner = open_learner(checkpoint, Recipe(precision="float32"), "en", torch.device("cpu"), ())
    weights = safetensors.torch.save(learner.weights(), {"format": "pt"})
    storage.write_files(output, {**learner.files(), "model.safetensors": weights})
    tiny.assert_whisper_matches(output, reference)
    tiny.assert_whisper_matches(
        output, transformers.AutoModelForSpeechSeq2Seq.from_pretrained(output)
    )


@pytest.mark.parametrize("is_tied_in_config", [False, True])
def test_untied_whisper_matches_transformers(tiny, tmp_path, is_tied_in_config):
    network = tiny.save_whisper(tmp_path, tie_word_embeddings=False, scale_embedding=True)
    tiny.update_json(tmp_path / "config.json", tie_word_embeddings=is_tied_in_config)
    tiny.assert_whisper_matches(tmp_path, network)


def test_adapter_decodes_without_importing_transformers_or_peft(tiny, tmp_path, save_adapter):
    save_adapter(tiny.save_ctc(tmp_path / "base"))
    script = (
        "import sys, dysarthric; dysarthric.load_recognizer(sys.argv[1], preset='exact');"
        "assert not {'peft', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "adapter"], check=True)
