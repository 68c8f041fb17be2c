import json
from itertools import groupby

import numpy as np
import pytest
import torch
import transformers

TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]

_speeds = []


@pytest.fixture(scope="session")
def random_base(tmp_path_factory, gpu):
    """wav2vec2-base with random weights, for machines with no network. A rehearsal's is narrow."""
    folder = tmp_path_factory.mktemp("random-base")
    torch.manual_seed(0)
    narrow = {"hidden_size": 48, "num_attention_heads": 2, "intermediate_size": 32}
    size = {} if gpu == "cuda" else {**narrow, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16}
    config = transformers.Wav2Vec2Config(vocab_size=len(TOKENS), **size)
    network = transformers.Wav2Vec2ForCTC(config)
    # A trained model mostly writes blanks, and the work of decoding depends on that.
    with torch.no_grad():
        network.lm_head.weight *= (768 / config.hidden_size) ** 0.5
        network.lm_head.bias[0] = 1.5
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(TOKENS)}))
    return folder


@pytest.fixture(scope="session")
def noise_clips():
    """Draws synthetic clips at 16 kHz, with TORGO's median of 2.6 s and mean of 3.3 s."""

    def draw(count):
        random = np.random.default_rng(0)
        seconds = random.lognormal(np.log(2.6), 0.69, count).clip(0.5, 21)
        return [0.1 * random.standard_normal(int(16_000 * each), np.float32) for each in seconds]

    return draw


@pytest.fixture
def race(benchmark, pytestconfig):
    """Time one system on a job, and enter it in the closing table of speeds."""

    def run(
        job,
        system,
        function,
        *,
        audio_seconds,
        is_peer,
        rounds=2,
        warm_ups=1,
        describe=lambda _: "",
    ):
        benchmark.group = job
        if pytestconfig.getoption("rehearse"):
            rounds, warm_ups = 1, 0
        result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=warm_ups)
        if benchmark.stats:
            speed = audio_seconds / benchmark.stats["median"]
            benchmark.extra_info["times_real_time"] = speed
            _speeds.append((job, system, speed, is_peer, describe(result)))
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    for job, entries in groupby(sorted(_speeds, key=lambda e: (e[0], -e[2])), lambda e: e[0]):
        entries = list(entries)
        best_peer = max((speed for _, _, speed, is_peer, _ in entries if is_peer), default=None)
        terminalreporter.section(job)
        for _, system, speed, _, note in entries:
            ratio = f"{speed / best_peer:5.2f}x the fastest peer" if best_peer else ""
            terminalreporter.line(f"{system:<24}{speed:9.1f}x real time  {ratio}  {note}")
