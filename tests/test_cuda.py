"""Networks on a GPU against the same weights on the CPU, with synthetic input."""

from functools import partial

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import dysarthric as dy
from dysarthric import frame_ctc, fusion, inversion, training
from dysarthric.learned.denoising import Denoiser, train_denoiser
from dysarthric.models import whisper
from dysarthric.models.xvector import XVector

pytestmark = pytest.mark.cuda

RATE = 16_000
bands = partial(dy.features.log_filterbank, bands=12)


@pytest.fixture(scope="module")
def corpus():
    """Bursts of noise by two speakers, each with three tracks that follow its loudness."""

    def utterance(number, text):
        rng, time = np.random.default_rng(number), np.arange(150) / 100
        tracks = np.sin(time[:, None] * rng.uniform(4, 12, 3))
        sound = 0.1 * rng.standard_normal(160 * len(time)) * np.repeat(1.1 + tracks[:, 0], 160)
        streams = {"audio": lambda: dy.Signal(sound, RATE), "ema": lambda: dy.Signal(tracks, 100)}
        return dy.Utterance(str(number), f"s{number % 2}", text, str(number), streams)

    texts = ["ab", "ba", "aab", "b a", "bb"] * 2
    return dy.Corpus(tuple(utterance(*each) for each in enumerate(texts)), name="synthetic")


def assert_close(found, expected, share=0.02):
    """cuDNN rounds float32 inputs to 10 bits, so errors are judged against the values' spread."""
    assert expected.std(axis=0).min() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * expected.std())


def test_the_small_ctc_model(corpus, gpu):
    def front_end(utterance):
        return bands(utterance.load())

    model = frame_ctc.train(corpus, front_end, schedule=training.Schedule(3), device=gpu).model
    assert next(model.network.parameters()).device.type == gpu
    found = model.emissions(front_end(corpus[0])).log_probs
    model.network.cpu()
    assert_close(found, model.emissions(front_end(corpus[0])).log_probs)


@pytest.mark.parametrize("system", fusion.SYSTEMS)
def test_fusion(corpus, gpu, tmp_path, system):
    recipe = fusion.Recipe(layers=2, width=16, epochs=2)
    trained = fusion.train(corpus, recipe, system=system, out=tmp_path, device=gpu)
    features = trained.features(fusion.inputs.read(corpus[0], trained.recipe))
    on_cpu, on_gpu = (fusion.FusionModel.load(tmp_path, device=name) for name in ("cpu", gpu))
    expected = on_cpu.frames.emissions(features).log_probs
    for model in (trained, on_gpu):
        assert_close(model.frames.emissions(features).log_probs, expected)


@pytest.mark.parametrize("system", ["RI", "xSC"])
def test_inversion(corpus, gpu, tmp_path, system):
    size = {"encoder": "none", "units": 16, "layers": 2, "stride": 4}
    recipe = inversion.InversionRecipe(system=system, steps=20, minutes=None, **size)
    trained = inversion.train(corpus, tmp_path, recipe=recipe, device=gpu).inverter
    assert isinstance(trained.speakers, XVector) == (system == "xSC")
    on_cpu, on_gpu = (inversion.Inverter.load(tmp_path, device=name) for name in ("cpu", gpu))
    for model in (trained, on_gpu):
        assert_close(model(corpus[0].load()).data, on_cpu(corpus[0].load()).data)


def test_the_denoiser(corpus, gpu, tmp_path):
    trained = train_denoiser(corpus, bands, out=tmp_path, epochs=2, device=gpu)
    on_cpu, on_gpu = (Denoiser.load(tmp_path, device=name) for name in ("cpu", gpu))
    features = bands(corpus[0].load())
    for model in (trained, on_gpu):
        assert_close(model(features).data, on_cpu(features).data)


@pytest.fixture(scope="module")
def random_whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    controls = ["endoftext", "startoftranscript", "en", "translate", "transcribe"]
    controls += ["startofprev", "nospeech", "notimestamps"]
    names = [*map(str, range(56)), *(f"<|{name}|>" for name in controls)]
    words = tokenizers.models.WordLevel({name: at for at, name in enumerate(names)}, "0")
    tokenizers.Tokenizer(words).save(str(folder / "tokenizer.json"))
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        **{"vocab_size": len(names), "d_model": 64, "max_source_positions": 100, "init_std": 0.15},
        **{"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 96},
        **{"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 96},
        **{f"{kind}_token_id": 56 for kind in ("pad", "bos", "eos", "decoder_start")},
        begin_suppress_tokens=None,
    )
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("precision", "share"), [("float32", 0.005), ("float16", 0.1)])
def test_whisper(corpus, random_whisper, gpu, precision, share):
    reference = whisper.load(random_whisper, exact=True, device="cpu")
    model = whisper.Whisper(reference.checkpoint, torch.device(gpu), precision, "en")
    expected, found = (each.hear(corpus[0].load().data) for each in (reference, model))
    # The last is longer than a block of rows, and outgrows the first allocation.
    sequences = [(), (5, 6), (5, 7, 8), tuple(range(50)) * 3]
    assert_close(found.following(sequences), expected.following(sequences), share)
    assert_close(found.attention((5, 7, 8), 75), expected.attention((5, 7, 8), 75), share)
    assert found.no_speech() == pytest.approx(expected.no_speech(), abs=share)
