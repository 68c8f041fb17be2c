"""The language of a checkpoint: model cards, Whisper's settings and MMS's adapters."""

import json

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
import transformers

import dysarthric as dy
from dysarthric import storage
from dysarthric.adaptation.learners import open_learner
from dysarthric.adaptation.recipe import Recipe
from dysarthric.commands.hearing import Ear
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary
from dysarthric.recognition.presets import spoken_language

MMS_LETTERS = {
    "ita": "aeioèù",
    "nob": "aæøå",
    "cmn-script_simplified": "中文",
    "srp-script_latin": "ačć",
    "srp-script_cyrillic": "жђџ",
}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("multilingual", ""),
        ("[code]", ""),
        ("mul", ""),
        ("xx", ""),
        ("", ""),
        ("{a: 1}", ""),
        ("[en, de]", ""),
        ("[multilingual, de]", "de"),
        ("[pt, pt-BR, por]", "pt"),
        ("no", "no"),
        ("sv-SE", "sv-SE"),
        ("yue", "yue"),
    ],
)
def test_only_language_tags_in_a_card_count(tmp_path, value, expected):
    (tmp_path / "README.md").write_text(f"---\nlanguage: {value}\n---\n")
    assert spoken_language(Checkpoint("test", tmp_path, ""), None) == expected


@pytest.mark.parametrize(
    ("filename", "settings", "expected"),
    [
        ("generation_config.json", {}, "en"),
        ("generation_config.json", {"language": "de"}, "de"),
        ("generation_config.json", {"language": "<|fr|>"}, "fr"),
        ("generation_config.json", {"language": "Norwegian"}, "no"),
        ("generation_config.json", {"language": ["cantonese"]}, "yue"),
        ("generation_config.json", {"forced_decoder_ids": [[1, 10], [2, 15]]}, "de"),
        ("generation_config.json", {"forced_decoder_ids": [[1, None], [2, 15]]}, "en"),
        ("generation_config.json", {"language": "de", "is_multilingual": False}, "en"),
        ("config.json", {"forced_decoder_ids": [[1, 11]]}, "fr"),
        ("tokenizer_config.json", {"language": "german"}, "de"),
        ("README.md", {"language": ["nb"]}, "no"),
    ],
)
def test_whisper_defaults_to_its_own_language(tiny, tmp_path, filename, settings, expected):
    tiny.save_whisper(tmp_path)
    if filename == "README.md":
        (tmp_path / filename).write_text(f"---\n{json.dumps(settings)}\n---\n")
    else:
        tiny.update_json(tmp_path / filename, **settings)
    assert dy.load_recognizer(tmp_path, preset="exact").settings["language"] == expected
    assert dy.load_recognizer(tmp_path, preset="exact", language="en").settings["language"] == "en"


@pytest.fixture(scope="module")
def mms(tiny, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mms")
    network = tiny.save_ctc(directory, adapter_attn_dim=4, do_stable_layer_norm=True)
    vocabularies = {"eng": json.loads((directory / "vocab.json").read_text())}
    for code, letters in MMS_LETTERS.items():
        tokens = ["|", *letters, "<unk>", "<pad>"]
        vocabularies[code] = {token: index for index, token in enumerate(tokens)}
        weights = {name: 0.3 * torch.randn_like(w) for name, w in network._get_adapters().items()}
        weights["lm_head.weight"] = torch.randn(len(tokens), 32)
        weights["lm_head.bias"] = torch.randn(len(tokens))
        if code == "nob":
            torch.save(weights, directory / f"adapter.{code}.bin")
        else:
            safetensors.torch.save_file(weights, directory / f"adapter.{code}.safetensors")
    vocabularies["fra"] = vocabularies["ita"]
    (directory / "vocab.json").write_text(json.dumps(vocabularies))
    tokenizer = {"target_lang": "eng", "tokenizer_class": "Wav2Vec2CTCTokenizer"}
    tiny.update_json(directory / "tokenizer_config.json", **tokenizer)
    return directory


def load_mms_reference(directory, code=None):
    reference = transformers.Wav2Vec2ForCTC.from_pretrained(directory)
    if code:
        reference.load_adapter(code)
    return reference


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("it-CH", "ita"),
        ("no", "nob"),
        ("zh", "cmn-script_simplified"),
        ("sr-Latn", "srp-script_latin"),
        ("srp-script_cyrillic", "srp-script_cyrillic"),
    ],
)
def test_mms_loads_the_adapter_and_vocabulary_of_the_language(tiny, mms, language, code):
    recognizer = tiny.assert_ctc_matches(mms, load_mms_reference(mms, code), language)
    vocabulary = read_vocabulary(recognizer.origin.checkpoint)
    assert vocabulary.tokens == (" ", *MMS_LETTERS[code], "", "")
    assert vocabulary.blank == len(vocabulary.tokens) - 1


def test_mms_downloads_one_adapter(mock_hub, tiny, mms):
    mock_hub.publish("owner/mms", mms)
    for language, message in [
        ("de", "no vocabularies for language 'de'"),
        ("sr", "choose from srp-script_cyrillic, srp-script_latin"),
        ("fr", "lacks adapter.fra.safetensors"),
    ]:
        with pytest.raises(dy.FileError, match=message):
            dy.load_recognizer("owner/mms", language=language)
    assert mock_hub.list_downloaded_weights() == []
    tiny.assert_ctc_matches("owner/mms", load_mms_reference(mms))
    tiny.assert_ctc_matches("owner/mms", load_mms_reference(mms, "ita"), "it")
    assert mock_hub.list_downloaded_weights() == ["adapter.ita.safetensors", "model.safetensors"]


def test_mms_profile_keeps_the_adapter_that_it_was_trained_on(tiny, mms, tmp_path):
    english = Checkpoint.find(mms)
    profile = tiny.save_profile(english.with_language("it"), tmp_path / "italian", "it")
    tiny.assert_ctc_matches(profile, load_mms_reference(mms, "ita"))
    with pytest.raises(dy.FileError, match="trained for language 'it', not 'no'"):
        dy.load_recognizer(profile, language="no")
    # Version 0.1.0 trained on the English adapter whatever the language.
    profile = tiny.save_profile(english, tmp_path / "released", "it")
    tiny.assert_ctc_matches(profile, load_mms_reference(mms))


def test_mms_is_trained_and_saved_with_the_adapter_of_the_language(tiny, mms, tmp_path):
    checkpoint = Checkpoint.find(mms)
    learner = open_learner(checkpoint, Recipe(precision="float32"), "it", torch.device("cpu"), ())
    assert learner.spell("è ù").labels == (5, 0, 6)
    weights = safetensors.torch.save(learner.weights(), {"format": "pt"})
    storage.write_files(tmp_path, {**learner.files(), "model.safetensors": weights})
    tiny.assert_ctc_matches(tmp_path, load_mms_reference(mms, "ita"), "it")
    tiny.assert_ctc_matches(tmp_path, load_mms_reference(tmp_path))
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).convert_tokens_to_ids("ù") == 6


def test_commands_use_the_mms_adapter_that_they_were_enrolled_with(mms):
    english, italian = Ear(mms), Ear(mms, language="it")
    assert "ù" in italian.lexicon.vocabulary.tokens
    for digest in (italian.digest, english.digest):
        assert Ear(mms, language="it", expected_digest=digest).digest == digest


@pytest.fixture
def italian_corpus(tmp_path):
    """Synthetic noise, labelled with letters that only the Italian vocabulary has."""
    random = np.random.default_rng(0)
    (tmp_path / "corpus").mkdir()
    for index in range(20):
        stem = tmp_path / "corpus" / str(index)
        soundfile.write(stem.with_suffix(".wav"), random.normal(0, 0.1, 6_000), 16_000)
        stem.with_suffix(".txt").write_bytes(f"{'eio'[index % 3]}ù {'aeioè'[index % 5]}".encode())
    return dy.load_corpus(tmp_path / "corpus")


def test_mms_is_fine_tuned_and_personalized_in_the_language(mms, italian_corpus, tmp_path):
    recipe = Recipe(epochs=1, members=1, precision="float32", augment=False)
    dy.finetune(italian_corpus, tmp_path / "tuned", model=mms, language="it", recipe=recipe)
    recognizer = dy.load_recognizer(mms, language="it", device="cpu")
    dy.personalize(recognizer, italian_corpus, out=tmp_path / "profile", recipe=recipe)
    for name in ("tuned", "profile"):
        origin = dy.load_recognizer(tmp_path / name).origin
        assert origin.language == "it"
        assert read_vocabulary(origin.checkpoint).tokens == (" ", *MMS_LETTERS["ita"], "", "")
        with pytest.raises(dy.FileError, match="trained for language 'it', not 'en'"):
            dy.load_recognizer(tmp_path / name, language="en")
