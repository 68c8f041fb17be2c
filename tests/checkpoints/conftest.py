"""Tiny random checkpoints, and a hub on loopback that serves directories."""

import hashlib
import json
import re
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import constants, hf_api
from tokenizers import Tokenizer, models

import dysarthric as dy
from dysarthric import storage
from dysarthric.models import changes, wav2vec2_ctc, whisper
from dysarthric.models.lineage import Lineage

CTC_TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"abcdefg'"]
WHISPER_CONTROL_TOKENS = [
    *("endoftext", "startoftranscript", "en", "de", "fr", "no", "yue", "translate", "transcribe"),
    *("startoflm", "startofprev", "nospeech", "notimestamps"),
]
API_PATH = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(/.+)?)?")
FILE_PATH = re.compile(r"/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.revisions, self.gated, self.requests, self.downloads = {}, set(), [], []

    def publish(self, repository, directory, revision="main"):
        """Serve the directory as a revision, and return its commit."""
        commit = hashlib.sha1(str(directory).encode()).hexdigest()
        entry = (commit, directory)
        self.revisions.setdefault(repository, {}).update({revision: entry, commit: entry})
        return commit

    def list_downloaded_weights(self):
        return sorted(name for name in self.downloads if name.endswith((".safetensors", ".bin")))


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url_path = self.server, urlsplit(self.path).path
        hub.requests.append(url_path)
        match = API_PATH.fullmatch(url_path) or FILE_PATH.fullmatch(url_path)
        if not match or match[1] not in hub.revisions:
            return self.respond(404, {"X-Error-Code": "RepoNotFound"})
        revision = unquote(match[3] or "main")
        if revision not in hub.revisions[match[1]]:
            return self.respond(404, {"X-Error-Code": "RevisionNotFound"})
        commit, directory = hub.revisions[match[1]][revision]
        if match[2] == "tree":
            if match[4]:
                return self.respond(404, {"X-Error-Code": "EntryNotFound"})
            entries = [
                {"type": "file", "path": path.relative_to(directory).as_posix(), "oid": commit}
                | {"size": path.stat().st_size}
                for path in directory.rglob("*")
                if path.is_file()
            ]
            return self.respond(200, {}, json.dumps(entries).encode())
        if match[2] != "resolve":
            return self.respond(200, {}, json.dumps({"id": match[1], "sha": commit}).encode())
        if match[1] in hub.gated:
            return self.respond(401, {"X-Error-Code": "GatedRepo"})
        if not (path := directory / unquote(match[4])).is_file():
            return self.respond(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if self.command == "GET":
            hub.downloads.append(unquote(match[4]))
        content = path.read_bytes()
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()}
        return self.respond(200, headers, content)

    do_HEAD = do_GET

    def respond(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_hub(monkeypatch, tmp_path):
    """The only hub of the test, with an empty cache."""
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        # transformers caches a client, which keeps the endpoint that it was created with.
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield hub
        hub.shutdown()


class TinyModels:
    """Saves random models, and computes their outputs here and in transformers."""

    samples = np.random.default_rng(0).normal(0, 0.1, 8_000).astype(np.float32)

    @staticmethod
    def randomize(parameters):
        with torch.no_grad():
            for parameter in parameters:
                parameter += 0.1 * torch.randn_like(parameter)

    @staticmethod
    def update_json(path, **settings):
        stored = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(stored | settings))

    def save_ctc(self, directory, seed=0, kind=transformers.Wav2Vec2ForCTC, **settings):
        torch.manual_seed(seed)
        sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
        sizes |= {"num_attention_heads": 2, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 8}
        network = kind(kind.config_class(vocab_size=len(CTC_TOKENS), **sizes, **settings)).eval()
        self.randomize(network.parameters())
        network.save_pretrained(directory)
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
        self.update_json(directory / "vocab.json", **{t: i for i, t in enumerate(CTC_TOKENS)})
        return network

    def save_whisper(self, directory, **settings):
        torch.manual_seed(0)
        tokens = [*"abcdefg", *(f"<|{name}|>" for name in WHISPER_CONTROL_TOKENS)]
        config = transformers.WhisperConfig(
            **{"vocab_size": len(tokens), "d_model": 32, "max_source_positions": 50},
            **{"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 48},
            **{"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 48},
            **{"pad_token_id": 7, "bos_token_id": 7, "eos_token_id": 7},
            **{"decoder_start_token_id": 8, "begin_suppress_tokens": None, **settings},
        )
        network = transformers.WhisperForConditionalGeneration(config).eval()
        self.randomize(network.parameters())
        network.save_pretrained(directory)
        vocabulary = {token: index for index, token in enumerate(tokens)}
        Tokenizer(models.BPE(vocabulary, [])).save(str(directory / "tokenizer.json"))
        transformers.WhisperFeatureExtractor(chunk_length=1).save_pretrained(directory)
        self.update_json(directory / "generation_config.json", is_multilingual=True)
        return network

    @torch.inference_mode()
    def assert_ctc_matches(self, model, reference, language=None):
        recognizer = dy.load_recognizer(model, preset="exact", device="cpu", language=language)
        acoustic = wav2vec2_ctc.load(recognizer.origin.checkpoint, exact=True, device="cpu")
        ((_, actual),) = acoustic.log_probs([self.samples])
        inputs = transformers.Wav2Vec2FeatureExtractor()(
            self.samples, sampling_rate=16_000, return_tensors="pt"
        )
        expected = reference.eval()(**inputs).logits[0].log_softmax(-1)
        np.testing.assert_allclose(actual, expected, atol=2e-4)
        return recognizer

    @torch.inference_mode()
    def assert_whisper_matches(self, model, reference):
        network = whisper.load(model, exact=True, device="cpu")
        actual = network.hear(self.samples).following([(1, 2, 3)])[0]
        features = transformers.WhisperFeatureExtractor(chunk_length=1)(
            self.samples, sampling_rate=16_000, return_tensors="pt"
        ).input_features
        token_ids = torch.tensor([[*network.alphabet.prompt, 1, 2, 3]])
        logits = reference.eval()(input_features=features, decoder_input_ids=token_ids).logits
        np.testing.assert_allclose(actual, logits[0, -1, : len(actual)].log_softmax(0), atol=5e-4)

    @staticmethod
    def save_profile(checkpoint, directory, language="en"):
        """A profile of the checkpoint that changes no weight."""
        lineage = Lineage(checkpoint.lasting_name, changes.digest(checkpoint.weights()), language)
        directory.mkdir()
        record = storage.stamped("profile", 1, {**asdict(lineage), "run": {}})
        (directory / "profile.json").write_text(json.dumps(record))
        name = next(name for name in checkpoint.weights() if name.endswith("layer_norm.bias"))
        deltas = {f"{name}:add": torch.zeros(checkpoint.weights()[name].shape)}
        safetensors.torch.save_file(deltas, directory / "profile.safetensors")
        return directory


@pytest.fixture(scope="session")
def tiny():
    return TinyModels()
