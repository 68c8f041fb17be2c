"""Small random checkpoints of each architecture, against transformers' own forward pass."""

import inspect
import json
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention import varlen

import dysarthric as dy
from dysarthric.models import hardware, scheduling, wav2vec2_ctc
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.wav2vec2_ctc.tuned import TunedModel
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary

TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFG'"]
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
CONVS = {**SIZES, "conv_dim": [256] * 7}
LARGE = {**CONVS, "feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
TUNED = {
    "base": transformers.Wav2Vec2Config(**CONVS),
    "large": transformers.Wav2Vec2Config(**LARGE),
    "odd": transformers.Wav2Vec2Config(
        **{**CONVS, "conv_dim": [24] * 7}, conv_bias=True, num_conv_pos_embeddings=15
    ),
}
OTHERS = {
    "hubert": transformers.HubertConfig(**CONVS),
    "wavlm": transformers.WavLMConfig(**CONVS),
    "mms": transformers.Wav2Vec2Config(**LARGE, adapter_attn_dim=8),
    "w2v-bert": transformers.Wav2Vec2BertConfig(**SIZES, add_adapter=True),
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def save(folder, config, standardize=True):
    torch.manual_seed(0)
    network = transformers.AutoModelForCTC.from_config(config).eval()
    with torch.no_grad():
        # Fresh norms and biases are all ones and zeros, which would hide a mix-up among them.
        for parameter in network.parameters():
            parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.03)
    if config.model_type == "wav2vec2-bert":
        extractor = transformers.SeamlessM4TFeatureExtractor()
    else:
        extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=standardize)
    network.save_pretrained(folder)
    extractor.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(TOKENS)}))

    @torch.inference_mode()
    def reference(clip):
        inputs = extractor(clip, sampling_rate=16_000, return_tensors="pt")
        return network(**inputs).logits[0].log_softmax(-1).numpy()

    return reference


def noise(*lengths):
    random = np.random.default_rng(0)
    return [
        (random.normal(0.02, random.uniform(0.01, 0.3), n) * np.linspace(0.2, 1, n)).astype("f")
        for n in lengths
    ]


def run(model, clips):
    results = dict(model.log_probs(clips))
    return [results[index] for index in range(len(clips))]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    return folder, save(folder, TUNED["base"])


@pytest.mark.parametrize("device", DEVICES, indirect=True)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("name", TUNED)
def test_tuned_path_matches_transformers(tmp_path, name, standardize, device):
    reference = save(tmp_path, TUNED[name], standardize)
    clips = noise(400, 719, 720, 16_000, 16_001, 41_680, 90_000)
    exact = wav2vec2_ctc.load(tmp_path, exact=True, device=device)
    fast = wav2vec2_ctc.load(tmp_path, device=device)
    assert isinstance(exact, TunedModel)
    for clip, precise, quick in zip(clips, run(exact, clips), run(fast, clips), strict=True):
        expected = reference(clip)
        np.testing.assert_allclose(precise, expected, atol=2e-4)
        assert np.abs(quick - expected).mean() < 0.05 * expected.std()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-4), ("float16", 0.03)])
@pytest.mark.parametrize("name", ["base", "large"])
def test_float_batches_match_transformers(tmp_path, monkeypatch, name, precision, tolerance):
    """The formats that ARM processors and GPUs use, run on this processor."""
    monkeypatch.setattr(hardware, "fastest_precision", lambda device: precision)
    reference = save(tmp_path, TUNED[name])
    clips = noise(3_000, 8_000, 8_010, 500)
    results = run(wav2vec2_ctc.load(tmp_path, device="cpu"), clips)
    for clip, result in zip(clips, results, strict=True):
        np.testing.assert_allclose(result, reference(clip), atol=tolerance)


@pytest.mark.parametrize("heads", [4, 64])
def test_the_gpu_attention_call_describes_each_clip(tmp_path, monkeypatch, heads):
    """Flash attention needs a GPU, so a plain loop stands in for the kernel alone."""
    signature = inspect.signature(varlen.varlen_attn)
    config = transformers.Wav2Vec2Config(**{**CONVS, "num_attention_heads": heads})
    reference = save(tmp_path, config)

    def by_clip(*arguments, **options):
        signature.bind(*arguments, **options)
        bounds, _, longest, _ = arguments[3:]
        assert (bounds.dtype, bounds.diff().max()) == (torch.int32, longest)
        assert arguments[0].shape[-1] % 8 == 0
        parts = (x.transpose(0, 1).tensor_split(bounds[1:-1].long(), 1) for x in arguments[:3])
        attend = torch.nn.functional.scaled_dot_product_attention
        clips = [attend(*each, **options) for each in zip(*parts, strict=True)]
        return torch.cat(clips, dim=1).transpose(0, 1)

    monkeypatch.setattr(varlen, "varlen_attn", by_clip)
    monkeypatch.setattr(hardware, "fastest_precision", lambda device: "float16")
    monkeypatch.setattr(hardware, "gpu_has_flash_attention", lambda device: True)
    clips = noise(3_000, 8_000, 500)
    for clip, result in zip(
        clips, run(wav2vec2_ctc.load(tmp_path, device="cpu"), clips), strict=True
    ):
        np.testing.assert_allclose(result, reference(clip), atol=0.03)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_process_can_use_the_model(base):
    model, clips = wav2vec2_ctc.load(base[0], device="cpu"), noise(20_000)
    run(model, clips)
    child = multiprocessing.get_context("fork").Process(
        target=run, args=(model, clips), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_nan_from_the_model_is_an_error(base):
    recognizer = dy.load_recognizer(base[0], device="cpu")
    recognizer.model._network.lm_head.bias[0] = float("nan")
    with pytest.raises(dy.DysarthricError, match="gave NaN"):
        recognizer.transcribe(dy.Signal(noise(8_000)[0], 16_000))


@pytest.mark.parametrize("name", OTHERS)
def test_other_architectures_match_transformers(tmp_path, name, capfd):
    reference = save(tmp_path, OTHERS[name])
    capfd.readouterr()
    recognizer = dy.load_recognizer(tmp_path, preset="exact", device="cpu")
    assert capfd.readouterr() == ("", "")
    clips = noise(32_000, 5_000)
    emissions = recognizer.emissions([dy.Signal(clip, 16_000) for clip in clips])
    for clip, heard in zip(clips, emissions, strict=True):
        np.testing.assert_allclose(heard.log_probs, reference(clip), atol=1e-4)
    assert emissions[0].times[-1] == pytest.approx(2.0, abs=0.05)
    short = [dy.Signal(clip, 16_000) for clip in noise(0, 399, recognizer.model.shortest)]
    assert [len(heard.log_probs) > 0 for heard in recognizer.emissions(short)] == [0, 0, 1]


def test_a_clip_gives_the_same_numbers_in_any_batch(base):
    model = wav2vec2_ctc.load(base[0], device="cpu")
    if model.precision != "int8":
        pytest.skip("only integer products are identical to the bit")

    @settings(max_examples=15)
    @given(st.lists(st.integers(4_000, 70_000), min_size=2, max_size=9))
    def check(lengths):
        clips = noise(*lengths)
        for clip, batched in zip(clips, run(model, clips), strict=True):
            # The small output layer is float32, where the last bit may differ.
            np.testing.assert_allclose(batched, run(model, [clip])[0], atol=1e-5)

    check()


def test_the_callers_thread_count_is_left_alone(base):
    before = torch.get_num_threads()
    run(wav2vec2_ctc.load(base[0], device="cpu"), noise(*[100_000] * (before + 1)))
    assert torch.get_num_threads() == ThreadPoolExecutor().submit(torch.get_num_threads).result()
    assert torch.get_num_threads() == before


@given(st.lists(st.integers(1, 30)), st.integers(0, 50))
def test_batches_hold_each_clip_once_within_the_budget(lengths, budget):
    groups = scheduling.batches(lengths, budget)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or sum(lengths[i] for i in group) <= budget for group in groups)


def test_older_weight_files_load(tmp_path):
    reference = save(tmp_path, TUNED["base"])
    path = tmp_path / "model.safetensors"
    old = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): weight
        for name, weight in safetensors.torch.load_file(path).items()
    }
    torch.save(old, tmp_path / "pytorch_model.bin")
    path.unlink()
    clips = noise(5_000)
    result = run(wav2vec2_ctc.load(tmp_path, exact=True), clips)[0]
    np.testing.assert_allclose(result, reference(clips[0]), atol=2e-4)


def drop_output_layer(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if "lm_head" not in name}
    safetensors.torch.save_file(kept, folder / "model.safetensors", {"format": "pt"})


def edit_config(**changes):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize("config", [TUNED["odd"], OTHERS["hubert"]], ids=["tuned", "general"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "vocab.json").unlink(), "no vocabulary"),
        (lambda folder: (folder / "config.json").unlink(), "not a model folder"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "preprocessor_config"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "damaged|cannot load"),
        (drop_output_layer, "lack lm_head"),
        (edit_config(intermediate_size=8), "do not match|cannot load"),
        (edit_config(architectures=["Wav2Vec2ForPreTraining"]), "not a CTC"),
    ],
)
def test_a_broken_model_is_one_line(tmp_path, config, damage, cause):
    save(tmp_path, config)
    damage(tmp_path)
    with pytest.raises(dy.DysarthricError, match=cause) as error:
        dy.load_recognizer(tmp_path)
    assert tmp_path.name in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "quick"}, "choose from"),
        ({"language": "engish"}, "not a language tag"),
        ({"device": "gpu"}, "it has cpu"),
        ({"model": "./no/such/folder"}, "no such model folder"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(dy.DysarthricError, match=cause):
        dy.load_recognizer(**options)


def test_saving_a_model_again_changes_its_revision(tmp_path):
    save(tmp_path, TUNED["odd"])
    before = Checkpoint.find(tmp_path).revision
    save(tmp_path, TUNED["odd"])
    assert Checkpoint.find(tmp_path).revision != before


@pytest.mark.parametrize(
    ("vocabulary", "tokenizer", "blank", "expected"),
    [
        (
            {"A": 0, "|": 1, "[UNK]": 2, "[PAD]": 3},
            {"unk_token": {"content": "[UNK]"}, "pad_token": "[PAD]"},
            3,
            ("a", " ", "", ""),
        ),
        (
            {"<pad>": 0, "t\u0283": 1, "S": 2, "<unk>": 3},
            {"tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer", "word_delimiter_token": None},
            0,
            ("", " t\u0283", " S", ""),
        ),
        (
            {"fra": {"<pad>": 0, "é": 1}, "eng": {"<pad>": 0, "e": 1, "|": 2}},
            {"target_lang": "eng"},
            0,
            ("", "e", " ", ""),
        ),
        ({"\u2581the": 0, "re": 1, "<unk>": 2}, {}, 3, (" the", "re", "", "")),
    ],
    ids=["blank-last", "phonemes", "multilingual", "word-pieces"],
)
def test_vocabularies(tmp_path, vocabulary, tokenizer, blank, expected):
    config = {"pad_token_id": blank, "vocab_size": 4}
    for name, content in {
        "vocab": vocabulary,
        "tokenizer_config": tokenizer,
        "config": config,
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    read = read_vocabulary(Checkpoint("test", tmp_path, ""))
    assert (read.tokens, read.blank) == (expected, blank)


@pytest.mark.parametrize(
    ("card", "language", "searches"),
    [
        (None, None, False),
        ("language: nl", None, False),
        ("language: [en, nl]", None, False),
        ("language: [", None, False),
        ("language: en", None, True),
        ("language: en", "nl", False),
        (None, "en-GB", True),
    ],
)
def test_the_english_model_serves_only_english(tmp_path, card, language, searches):
    save(tmp_path, TUNED["odd"])
    if card:
        (tmp_path / "README.md").write_text(f"---\n{card}\n---\nA model.")
    decoder = dy.load_recognizer(tmp_path, language=language).settings["decoder"]
    assert ("English" in decoder) == searches
