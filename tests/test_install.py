"""What a new user meets without an extra, a network or a GPU."""

import runpy
import socket
import sys
import time
import tomllib
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, hf_api

import dysarthric as dy
from dysarthric import extras
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.learned.synthesis import Voice
from dysarthric.models.checkpoint import Checkpoint

ROOT = Path(__file__).parents[1]


def test_every_extra_for_users_is_known():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(extras.EXTRAS) == set(declared["optional-dependencies"]) - {"dev", "peers"}


@pytest.mark.parametrize("extra", extras.EXTRAS)
def test_a_missing_extra_names_its_command(monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extras.EXTRAS[extra][1], None)
    with pytest.raises(dy.DysarthricError, match=rf': pip install "dysarthric\[{extra}\]"$'):
        extras.require(extra)


@pytest.fixture
def hub(monkeypatch):
    """A local port in place of the hub. It refuses connections until it is told to listen."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
        yield port


@pytest.mark.parametrize("load", [dy.load_recognizer, Voice])
@pytest.mark.parametrize("network", ["refusing", "silent", "forbidden"])
def test_an_uncached_model_says_at_once_what_to_do(hub, monkeypatch, tmp_path, load, network):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", network == "forbidden")
    if network == "silent":
        hub.listen()
    advice = "HF_HUB_OFFLINE .* run once without" if network == "forbidden" else "connect once"
    started = time.monotonic()
    with pytest.raises(dy.DysarthricError, match=f"not cached, .*{advice}.*path of a copy$"):
        load()
    assert time.monotonic() - started < 15


def test_a_cached_model_makes_no_request(request):
    expected = Checkpoint.find(DEFAULT_MODEL)
    port = request.getfixturevalue("hub")
    port.listen()
    assert Checkpoint.find(DEFAULT_MODEL) == expected
    port.setblocking(False)
    with pytest.raises(BlockingIOError):
        port.accept()


def test_the_cuda_script_fails_without_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA device"):
        runpy.run_path(str(ROOT / "scripts" / "cuda.py"))["main"]([str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "cached",
    [
        ["model.safetensors"],
        ["model-00001-of-00002.safetensors", "vocab.json", "preprocessor_config.json"],
    ],
)
def test_a_partly_cached_model_is_not_taken_for_whole(monkeypatch, tmp_path, cached):
    snapshot = tmp_path / "models--some--model" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
    for name in ("config.json", *cached):
        (snapshot / name).write_text('{"architectures": ["Wav2Vec2ForCTC"]}')
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(dy.FileError, match="not cached"):
        Checkpoint.find("some/model")
