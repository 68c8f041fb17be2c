"""The learners for Whisper and the other CTC families, against plain transformers."""

import dataclasses
import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import dysarthric as dy
from dysarthric.adaptation.learners.general import GeneralLearner
from dysarthric.adaptation.learners.whisper import WhisperLearner
from dysarthric.adaptation.recipe import Recipe
from dysarthric.models import changes, whisper
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.whisper.greedy import before_loop, best_path
from dysarthric.training import seeded
from dysarthric.training.precision import mixed_precision

CPU, RATE = torch.device("cpu"), 16_000
TEXTS = ["a bad cafe", "feed"]
CLIPS = [np.random.default_rng(n).normal(0, 0.1, n).astype("f") for n in (16_000, 9_600)]
TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEF"]
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
    "ctc_loss_reduction": "sum",
}
CONVS = {**SIZES, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16}
CONFIGS = {
    "hubert": transformers.HubertConfig(**CONVS),
    "wavlm": transformers.WavLMConfig(**CONVS),
    "mms": transformers.Wav2Vec2Config(
        **CONVS, feat_extract_norm="layer", do_stable_layer_norm=True, adapter_attn_dim=8
    ),
    "w2v-bert": transformers.Wav2Vec2BertConfig(**SIZES, add_adapter=True),
}


def save_as_older_versions_did(network, folder):
    """A .bin file, with tied weights twice, the old weight norm, and no mask embedding."""
    network.config.architectures = [type(network).__name__]
    network.config.save_pretrained(folder)
    weights = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): weight
        for name, weight in network.state_dict().items()
        if "masked_spec_embed" not in name
    }
    torch.save(weights, folder / "pytorch_model.bin")
    return Checkpoint.find(folder)


def ctc_checkpoint(folder, family, kind=transformers.AutoModelForCTC):
    torch.manual_seed(0)
    if family == "w2v-bert":
        transformers.SeamlessM4TFeatureExtractor().save_pretrained(folder)
    else:
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    if kind is transformers.AutoModelForCTC:
        (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(TOKENS)}))
        transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    return save_as_older_versions_did(kind.from_config(CONFIGS[family]), folder)


@pytest.fixture(scope="module")
def random_whisper(tmp_path_factory):
    """whisper-tiny's tokenizer on a far smaller network, which hears 2 s."""
    folder = tmp_path_factory.mktemp("whisper")
    for name, content in Checkpoint.find("openai/whisper-tiny").setting_files().items():
        (folder / name).write_bytes(content)
    generation = json.loads((folder / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(json.dumps(generation | {"alignment_heads": []}))
    config = transformers.WhisperConfig.from_pretrained(folder)
    config.update({"d_model": 16, "max_source_positions": 100, "max_target_positions": 24})
    for part in ("encoder", "decoder"):
        config.update({f"{part}_layers": 2, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32})
    config.init_std = 0.3
    torch.manual_seed(0)
    return save_as_older_versions_did(transformers.WhisperForConditionalGeneration(config), folder)


@pytest.fixture(scope="module")
def speller(random_whisper):
    return learner_of(random_whisper)


def learner_of(checkpoint, **choices):
    recipe = Recipe(**{"rank": 4, "precision": "float32", "augment": False, **choices})
    with seeded(0, CPU):
        if whisper.is_whisper(checkpoint):
            return WhisperLearner(checkpoint, recipe, "en", CPU)
        return GeneralLearner(checkpoint, recipe, "en", CPU, TEXTS)


def hear(learner, training=False):
    learner.network.train(training)
    with torch.set_grad_enabled(training), mixed_precision(learner.arithmetic.dtype, CPU):
        return learner.hear(learner.inputs(CLIPS), [learner.spell(text).labels for text in TEXTS])


def train(learner):
    """Take a few steps, each of which must reach every parameter, and lower the loss."""
    parameters = [each for each in learner.network.parameters() if each.requires_grad]
    optimizer = torch.optim.Adam(parameters, 0.05 if learner.method == "lhuc" else 0.003)
    losses = []
    for _ in range(4):
        optimizer.zero_grad()
        losses.append(hear(learner, training=True).losses.sum())
        losses[-1].backward()
        assert all(each.grad.isfinite().all() for each in parameters)
        optimizer.step()
    assert losses[-1] < losses[0]


def save(learner, folder):
    folder.mkdir()
    safetensors.torch.save_file(learner.weights(), folder / "model.safetensors", {"format": "pt"})
    for name, content in learner.files().items():
        (folder / name).write_bytes(content)
    return folder


def plain(kind, folder):
    network, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not report["unexpected_keys"]
    assert all("masked_spec_embed" in name for name in report["missing_keys"])
    return network.requires_grad_(False), transformers.AutoProcessor.from_pretrained(folder)


def plain_ctc_losses(folder):
    network, processor = plain(transformers.AutoModelForCTC, folder)
    case = str.upper if "A" in processor.tokenizer.get_vocab() else str.lower
    return [
        network(
            **processor.feature_extractor(clip, sampling_rate=RATE, return_tensors="pt"),
            labels=processor.tokenizer(case(text), return_tensors="pt").input_ids,
        ).loss.item()
        for clip, text in zip(CLIPS, TEXTS, strict=True)
    ]


def plain_whisper_losses(folder):
    network, processor = plain(transformers.WhisperForConditionalGeneration, folder)
    processor.tokenizer.set_prefix_tokens("en", "transcribe", predict_timestamps=False)
    losses = []
    for clip, text in zip(CLIPS, [" A bad cafe.", " Feed."], strict=True):
        tokens = processor.tokenizer(text, return_tensors="pt").input_ids
        labels = tokens[:, 1:].clone()
        labels[:, :3] = -100
        inputs = processor.feature_extractor(
            clip, sampling_rate=RATE, max_length=2 * RATE, return_tensors="pt"
        )
        mean = network(**inputs, decoder_input_ids=tokens[:, :-1], labels=labels).loss
        losses.append(mean.item() * (labels.shape[1] - 3))
    return losses


def profile_of(learner):
    base = learner.checkpoint
    return dataclasses.replace(base, changes=changes.between(base.weights(), learner.weights()))


def changed_names(learner):
    before, after = learner.checkpoint.weights(), learner.weights()
    assert set(after) == set(before)
    return [name for name in before if not after[name].equal(before[name])]


def assert_ctc_decodes_like(learner, model):
    recognizer, heard = dy.load_recognizer(model, preset="exact", device="cpu"), hear(learner)
    emissions = recognizer.emissions([dy.Signal(clip, RATE) for clip in CLIPS])
    log_probs = [torch.tensor(each.log_probs) for each in emissions]
    labels = [learner.spell(text).labels for text in TEXTS]
    decoded = learner.scored(log_probs, labels, heard.summaries)
    assert decoded.losses.tolist() == pytest.approx(heard.losses.tolist(), rel=1e-3)
    assert decoded.texts == heard.texts


@pytest.mark.parametrize(
    ("family", "method"),
    [
        *((family, "lora") for family in CONFIGS),
        ("wavlm", "lhuc"),
        ("w2v-bert", "lhuc"),
        ("hubert", "layers"),
    ],
)
def test_a_ctc_model_trains_and_opens_elsewhere(tmp_path, family, method):
    learner = learner_of(ctc_checkpoint(tmp_path, family), method=method, layers=[1])
    heard = hear(learner)
    assert heard.losses.tolist() == pytest.approx(plain_ctc_losses(tmp_path), rel=1e-4)
    assert heard.summaries.shape == (2, learner.width) == (2, 32)
    assert learner.hop == (640 if family == "w2v-bert" else 320)
    train(learner)
    changed = changed_names(learner)
    assert changed and all(".encoder.layers.1." in name for name in changed)
    folder, losses = save(learner, tmp_path / "tuned"), hear(learner).losses.tolist()
    assert plain_ctc_losses(folder) == pytest.approx(losses, rel=1e-4)
    assert_ctc_decodes_like(learner, folder)
    assert_ctc_decodes_like(learner, profile_of(learner))
    assert hear(learner_of(profile_of(learner))).losses.tolist() == pytest.approx(losses, rel=1e-3)


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("hubert", transformers.AutoModel),
        ("w2v-bert", transformers.AutoModel),
        ("mms", transformers.AutoModelForPreTraining),
        ("wavlm", transformers.AutoModelForCTC),
    ],
)
def test_a_new_vocabulary_opens_elsewhere(tmp_path, family, kind):
    checkpoint = ctc_checkpoint(tmp_path, family, kind)
    learner = learner_of(checkpoint, new_vocabulary=kind is transformers.AutoModelForCTC)
    train(learner)
    folder = save(learner, tmp_path / "tuned")
    assert len(learner.weights()["lm_head.bias"]) == 3 + len("abcdef")
    assert all(weight.isfinite().all() for weight in learner.weights().values())
    assert plain_ctc_losses(folder) == pytest.approx(hear(learner).losses.tolist(), rel=1e-4)
    assert_ctc_decodes_like(learner, folder)


@pytest.mark.parametrize("family", ["hubert", "w2v-bert"])
def test_the_shortest_clips_that_can_align_do(tmp_path, family):
    learner = learner_of(ctc_checkpoint(tmp_path, family), augment=True)
    for text in ["a", "feed"]:
        labels = learner.spell(text).labels
        samples = next(n for n in range(RATE) if learner.can_align(n, labels))
        assert samples <= (len(text) + 2) * learner.hop
        for training in (False, True):
            learner.network.train(training)
            with torch.no_grad():
                heard = learner.hear(learner.inputs([CLIPS[0][:samples]]), [labels])
            assert 0 < heard.losses < 100


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
@pytest.mark.parametrize("family", ["wavlm", "w2v-bert", "whisper"])
def test_augmentation_depends_on_the_torch_seed_alone(tmp_path, random_whisper, family, precision):
    checkpoint = random_whisper if family == "whisper" else ctc_checkpoint(tmp_path, family)
    learner = learner_of(checkpoint, augment=True, precision=precision)
    losses = []
    for seed in (0, 0, 1):
        with seeded(seed, CPU):
            losses.append(hear(learner, training=True).losses.sum())
    assert losses[0] == losses[1] != losses[2]
    losses[0].backward()
    exact = hear(learner_of(checkpoint), training=True).losses.tolist()
    assert hear(learner).losses.tolist() == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(("method", "layers"), [("lora", None), ("layers", [0]), ("lhuc", None)])
def test_whisper_trains_and_opens_elsewhere(tmp_path, random_whisper, method, layers):
    learner = learner_of(random_whisper, method=method, layers=layers)
    if method == "lora":
        expected = plain_whisper_losses(random_whisper.folder)
        assert hear(learner).losses.tolist() == pytest.approx(expected, rel=1e-4)
    train(learner)
    parts = {".".join(name.split(".")[1:4]) for name in changed_names(learner)}
    every = {f"{part}.layers.{index}" for part in ("encoder", "decoder") for index in (0, 1)}
    assert parts == ({"encoder.layers.0"} if layers else every)
    folder, heard, profile = save(learner, tmp_path / "tuned"), hear(learner), profile_of(learner)
    assert heard.summaries.shape == (2, learner.width)
    for model in (folder, profile):
        tuned = whisper.load(model, exact=True, device="cpu")
        paths = [best_path(tuned.hear(clip), 100) for clip in CLIPS]
        tokens = [path.tokens if path.ended else before_loop(path.tokens) for path in paths]
        assert [learner.written(own) for own in tokens] == heard.texts
    if method == "lora":
        losses = heard.losses.tolist()
        assert plain_whisper_losses(folder) == pytest.approx(losses, rel=1e-4)
        assert hear(learner_of(profile)).losses.tolist() == pytest.approx(losses, rel=1e-3)
        assert dy.load_recognizer(folder, device="cpu").settings["language"] == "en"


def test_a_whisper_batch_has_the_gradient_of_its_clips(speller):
    parameters = [each for each in speller.network.parameters() if each.requires_grad]

    def gradient(heard):
        parts = torch.autograd.grad(heard.losses.sum() + heard.summaries.sum(), parameters)
        return torch.cat([part.flatten() for part in parts])

    together = gradient(hear(speller, training=True))
    apart = sum(
        gradient(speller.hear(speller.inputs([clip]), [speller.spell(text).labels]))
        for clip, text in zip(CLIPS, TEXTS, strict=True)
    )
    torch.testing.assert_close(together, apart)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("THE KETTLE I BOUGHT", "The kettle I bought."),
        ("is it warm? i'm cold", "Is it warm? I'm cold."),
        ("Ask  Maria,\nplease!", "Ask Maria, please!"),
        ('Say "teapot" (twice) \u266a', "Say teapot twice."),
        ("stop <|endoftext|>", "Stop."),
        ("\u0131s\u0131", "\u0131s\u0131"),
        ("\u732b\u3067\u3059", "\u732b\u3067\u3059"),
        (" ... ", ""),
    ],
)
def test_whispers_labels_are_what_it_could_write(speller, text, written):
    labels, alphabet = speller.spell(text).labels, speller.alphabet
    assert speller.written(labels) == written
    assert all(label < alphabet.end and label not in alphabet.banned for label in labels)
    assert not set(labels[:1]) & set(alphabet.banned_first)


def test_whispers_limits(speller, random_whisper):
    longest = (500,) * 20
    assert speller.longest_seconds == 2
    assert speller.can_align(2 * RATE, longest)
    assert speller.hear(speller.inputs([np.tile(CLIPS[0], 2)]), [longest]).losses.isfinite()
    assert not speller.can_align(2 * RATE + 1, longest)
    assert not speller.can_align(RATE, (*longest, 500))
    with pytest.raises(dy.DysarthricError, match="keeps its own vocabulary"):
        learner_of(random_whisper, new_vocabulary=True)
    with pytest.raises(dy.DysarthricError, match="no layer 2"):
        learner_of(random_whisper, layers=[2])
