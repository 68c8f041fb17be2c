"""Tiny random models of each kind, against transformers' own hidden states."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import dysarthric as dy
from dysarthric.learned.representations import HiddenLayer, Posteriorgram

RATE = 16_000
TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "vocab_size": 4,
}
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}


def save(folder, kind, **settings):
    torch.manual_seed(0)
    build = getattr(transformers, kind)
    network = build(build.config_class(**TINY | settings)).eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    if kind.endswith("CTC"):
        (folder / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "A": 2, "B": 3}))
    return network.requires_grad_(False)


def noise(samples):
    return dy.Signal(np.random.default_rng(0).normal(0, 0.1, samples), RATE)


def standardized(signal):
    return torch.tensor((signal.data - signal.data.mean()) / signal.data.std())[None]


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctc")
    return folder, save(folder, "Wav2Vec2ForCTC")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Wav2Vec2ForCTC", {}),
        ("Wav2Vec2ForPreTraining", LARGE),
        ("Wav2Vec2Model", {}),
        ("HubertModel", {}),
        ("WavLMForCTC", LARGE),
    ],
)
def test_every_layer_matches_transformers(tmp_path, kind, settings):
    network, signal = save(tmp_path, kind, **settings), noise(5000)
    states = network.base_model(standardized(signal), output_hidden_states=True).hidden_states
    for layer, index in [(0, 0), (None, 1), (-1, 2)]:
        features = HiddenLayer(tmp_path, layer, "cpu", exact=True)(signal)
        assert features.rate == 50
        np.testing.assert_allclose(features.data, states[index][0], atol=2e-4)


def test_posteriorgram_matches_transformers(ctc):
    (folder, network), signal = ctc, noise(5000)
    transform = Posteriorgram(folder, "cpu", exact=True)
    expected = network(standardized(signal)).logits[0].softmax(-1)
    np.testing.assert_allclose(transform(signal).data, expected, atol=1e-5)
    assert len(transform.vocabulary.tokens) == expected.shape[1]


@pytest.mark.parametrize(("transform", "width"), [(HiddenLayer, 16), (Posteriorgram, 4)])
def test_silence_of_any_length_and_rate_keeps_its_frames(ctc, transform, width):
    extract = transform(ctc[0], device="cpu")
    for samples, rate, frames in [(0, RATE, 0), (1, RATE, 0), (100, RATE, 0), (8000, 8000, 49)]:
        features = extract(dy.Signal(np.zeros(samples), rate)).data
        assert features.shape == (frames, width)
        assert np.isfinite(features).all()


def test_long_audio_stays_in_time_across_windows(tmp_path):
    # This layer of this form hears only its neighbours, so windows must not change it.
    network, signal = save(tmp_path, "Wav2Vec2Model", **LARGE), noise(40 * RATE)
    whole = network(standardized(signal), output_hidden_states=True).hidden_states[0][0]
    np.testing.assert_allclose(HiddenLayer(tmp_path, 0, "cpu")(signal).data, whole, atol=0.1)


def test_mistakes_are_named(ctc, tmp_path):
    with pytest.raises(dy.DysarthricError, match="layers 0 to 2, but got 3"):
        HiddenLayer(ctc[0], 3)
    save(tmp_path, "HubertModel")
    with pytest.raises(dy.DysarthricError, match="not a CTC"):
        Posteriorgram(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
    with pytest.raises(dy.DysarthricError, match="not an encoder"):
        HiddenLayer(tmp_path)


def test_importing_features_loads_neither_torch_nor_numba():
    code = (
        "import sys, dysarthric.features, dysarthric.learned.representations;"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
