"""A small random wav2vec2, and a tone language in which a speaker swaps two letters."""

import json

import numpy as np
import pytest
import soundfile
import torch
import transformers

LETTERS = "abcd"
TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *LETTERS.upper()]
RATE = 16_000
SWAPPED = {"a": "b", "b": "a"}


def tiny_config(**changes):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    convs = {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16}
    settings = {**sizes, **convs, "num_hidden_layers": 2, "vocab_size": len(TOKENS), **changes}
    return transformers.Wav2Vec2Config(**settings)


def save_model(folder, kind=transformers.Wav2Vec2ForCTC, *, taught=False, **changes):
    torch.manual_seed(0)
    network = kind(tiny_config(**changes)).eval()
    if taught:
        teach(network)
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    if kind is transformers.Wav2Vec2ForCTC:
        (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(TOKENS)}))
        tokenizer = {"tokenizer_class": "Wav2Vec2CTCTokenizer"}
        (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    return folder


def teach(network):
    """Train it, frame by frame, on a typical speaker."""
    random, optimizer = np.random.default_rng(0), torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(80):
        samples, tokens = sounds(random.permutation(list(f"{LETTERS} " * 2)), random)
        logits = network(torch.tensor(samples / samples.std(), dtype=torch.float32)[None]).logits[0]
        targets = torch.tensor(tokens[200::320][: len(logits)])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets, label_smoothing=0.02).backward()
        optimizer.step()


def sounds(text, random, accent=None):
    """Synthetic audio with a tone for each letter and noise for a space; each sample's token."""
    parts, tokens = [np.zeros(800)], [0]
    for letter in text:
        time = np.arange(random.integers(1100, 1500)) / RATE
        if letter == " ":
            parts.append(0.2 * random.standard_normal(len(time)))
        else:
            said = (accent or {}).get(letter, letter)
            hertz = random.uniform(0.9, 1.1) * 300 * 2.3 ** (ord(said) % 4)
            parts.append(0.4 * np.sin(2 * np.pi * hertz * time))
        tokens.append(TOKENS.index(letter.upper().replace(" ", "|")) if letter in "abcd " else 0)
    samples = np.concatenate([*parts, np.zeros(800)])
    lengths = [*map(len, parts), 800]
    return samples + 0.002 * random.standard_normal(len(samples)), np.repeat([*tokens, 0], lengths)


def record(folder, count, seed=0, accent=SWAPPED):
    """A folder of recordings with same-named texts."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for number in range(count):
        words = ["".join(random.permutation(list(LETTERS))[:3]) for _ in range(1 + number % 2)]
        stem = folder / f"{seed}-{number}"
        soundfile.write(stem.with_suffix(".wav"), sounds(" ".join(words), random, accent)[0], RATE)
        stem.with_suffix(".txt").write_text(" ".join(words))
    return folder


@pytest.fixture(scope="session")
def tones():
    """The helpers above, for tests that need models or recordings of their own."""
    return type("Tones", (), {f.__name__: staticmethod(f) for f in (save_model, record)})


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """It knows the typical speaker, and so gets most words of the others wrong."""
    return save_model(tmp_path_factory.mktemp("tiny"), taught=True)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """One speaker's 60 recordings."""
    return record(tmp_path_factory.mktemp("recordings"), 60)


@pytest.fixture(scope="session")
def speakers(tmp_path_factory):
    """A manifest of three speakers with 20 recordings each. The last is a control."""
    folder, rows = tmp_path_factory.mktemp("speakers"), ["audio,text,speaker,severity"]
    for seed, severity in enumerate(["severe", "mild", "control"], start=1):
        accent = None if severity == "control" else SWAPPED
        for audio in sorted(record(folder / f"s{seed}", 20, seed, accent).glob("*.wav")):
            text = audio.with_suffix(".txt").read_text()
            rows.append(f"s{seed}/{audio.name},{text},s{seed},{severity}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


@pytest.fixture(scope="module", autouse=True)
def accept_tones_as_speech():
    """The tiny models' words are synthetic tones, which the speech detector rightly rejects."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("non_speech", "whisper"):
            for detector in ("contains_speech", "may_contain_speech"):
                patch.setattr(f"dysarthric.recognition.{module}.{detector}", lambda _: True)
        yield
