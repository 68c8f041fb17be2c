"""Valid samples are mutated, and each parser must give a result or a ``DysarthricError``, quickly.

``DYSARTHRIC_MUTATIONS=N`` tries N mutations of each sample.
"""

import gzip
import io
import json
import os
import random
import re
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import dysarthric as dy
from dysarthric import ema, storage
from dysarthric.commands.profile import Profile
from dysarthric.decoding import Grammar, supplied
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.decoding.ngram.arpa import read_arpa
from dysarthric.emissions import Vocabulary
from dysarthric.experiments.ablations.plan import read_plan
from dysarthric.experiments.journal import Journal
from dysarthric.learned.denoising import Denoiser
from dysarthric.recorder import Server, Session, read_prompts

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a CPU timer")

MUTATIONS = int(os.environ.get("DYSARTHRIC_MUTATIONS", 25))
CPU_SECONDS = 5
FORMATS = Path(__file__).parent / "formats"
CLIP = dy.Signal(0.3 * np.sin(np.arange(4000) ** 2 / 9000), 16_000)
LEXICON = Lexicon(Vocabulary(("", " ", *"abcdefghijklmnopqrstuvwxyz"), 0))

NUMBERS = ["0", "-1", "0.5", "1e-320", "1e308", "1e999", "nan", "inf", "999999999", "9" * 400]
NUMBERS += ["9" * 5000, "\u00b2", "\u0663", "1_0", "0x10", "true", "[]"]
PIECES = [*"\0\t\r\n \"',;|=#<>()[]{}\\/~.-+:%*\x1c\x85\u2028\ufeff\u0301\u0130\u00df\U0001f600"]
PIECES += ["..", "\\u0000", "\\ud800", "null", "a" * 300, "[" * 3000, "a " * 3000, *NUMBERS]
VALUES = [None, True, 0, -1, 0.5, 1e-300, 1e308, 10**9, 10**400, float("nan"), float("inf")]
VALUES += ["", "x", "\0", "\ud800", "a" * 300, [], [[]], [None], [1, 2], {}, {"x": None}]


def mutate_bytes(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, end = sorted(rng.choices(range(len(data) + 1), k=2))
        parts = list(re.finditer(rng.choice([rb"\d+\.?\d*", rb"\w+", rb".*\n"]), data))
        new = rng.choice(PIECES).encode()
        match rng.randrange(8):
            case 0:
                new, end = b"", rng.choice([end, len(data)])
            case 1:
                new, end = rng.randbytes(1), at + 1
            case 2 | 3:
                end = at
            case kind if parts:
                at, end = rng.choice(parts).span()
                others = [b"", rng.choice(parts)[0], 2 * data[at:end]]
                new = [new, new, rng.choice(NUMBERS).encode(), rng.choice(others)][kind - 4]
        data = data[:at] + new + data[end:]
    return data.decode("latin-1").encode("utf-16") if rng.random() < 0.02 else data


def mutate_value(value, rng, depth=0):
    if not (isinstance(value, dict | list) and value) or (depth and rng.random() < 0.3):
        return rng.choice(VALUES)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = mutate_value(value[key], rng, depth + 1)
    if rng.random() < 0.15:
        del changed[key]
    return changed


def mutate(name, data, rng):
    if name.endswith(".gz") and rng.random() < 0.9:
        return gzip.compress(mutate(name.removesuffix(".gz"), gzip.decompress(data), rng))
    if ".json" not in name or name.endswith(".gz") or rng.random() < 0.2:
        return mutate_bytes(data, rng)
    documents = list(map(json.loads, data.splitlines() if name.endswith("l") else [data]))
    at = rng.randrange(len(documents))
    documents[at] = mutate_value(documents[at], rng)
    return "\n".join(map(json.dumps, documents)).encode()


class TooSlow(BaseException):
    pass


def fuzz(name, sample, parse):
    """Fail with one example of each place where another error escapes."""

    def stop(*_):
        raise TooSlow

    parse(sample)
    faults, usual = {}, signal.signal(signal.SIGVTALRM, stop)
    for seed in range(MUTATIONS):
        data = mutate(name, sample, random.Random(f"{name} {seed}"))
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        try:
            with suppress(dy.DysarthricError):
                parse(data)
        except (Exception, TooSlow) as error:
            frames = pytest.ExceptionInfo.from_current().traceback
            own = [each for each in frames if str(Path(dy.__file__).parent) in str(each.path)]
            place = f"{Path((own or frames)[-1].path).name}:{(own or frames)[-1].lineno + 1}"
            faults.setdefault(place, f"{place}: seed {seed}: {error!r}"[:200])
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, usual)
    assert not faults, "\n".join(["", *faults.values()])


def fuzz_file(path, read):
    def parse(data):
        path.write_bytes(data)
        read()

    sample = path.read_bytes()
    fuzz(path.name, sample, parse)
    path.write_bytes(sample)


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """A mutated model's name must not be looked up."""

    def refuse(*_, **__):
        raise OSError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def use_grammar(path):
    grammar = Grammar.read(path)
    return grammar.size, "call one two" in grammar, grammar.prior("stop"), str(grammar)


def use_corpus(path):
    for utterance in dy.load_corpus(path):
        utterance.load()


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


TRACKS = np.sin(np.arange(280, dtype="<f4") / 50) + 2
ARPA = (
    "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-1.0 <s> -0.3\n-0.7 </s>\n-0.5 red -0.2\n"
    "-0.6 door\n\n\\2-grams:\n-0.1 <s> red\n-0.2 red door\n\n\\end\\\n"
)
PLAN = """corpus = "c.csv"
language = "en"
protocol = { split = "takes", test_share = 0.4, seed = 3 }
[variants.stock]
decoder = { preset = "exact", words = "a.wav", min_confidence = 0.5 }
[variants.tuned]
base = "stock"
adaptation = "finetune"
enhancement = ["wiener", "rate"]
augmentation = ["volume", "noise low=30 high=40"]
recipe = { epochs = 1, layers = [0, 1], learning_rate = 0.01, rank = 4 }
[variants.small]
features = "fbank bands=20"
"""
RECORDING = {
    **{"id": "r", "sampling_rate": 16_000, "num_samples": 4000, "duration": 0.25},
    "sources": [{"type": "file", "channels": [0], "source": "a.wav"}],
}
SAID = {"id": "s", "recording_id": "r", "start": 0, "duration": 0.2, "channel": 0, "text": "red"}
CUT = {"id": "c", "start": 0, "supervisions": [SAID | {"custom": {"day": 1}}], "type": "MonoCut"}
read_track = partial(ema.read, rate=100)
SAMPLES = {
    "grammar.txt": (
        "# Mine\n1. Stop\n<room> = hall | den\nlight (on | off) [in the] <room>\n"
        "call <digit>{2-3}\nset 20 degrees\n",
        use_grammar,
    ),
    "words.csv": ('Phrase;Note\nLamp on;x\n"Caf\u00e9, 2";\n', use_grammar),
    "prompts.txt": ("1. Lamp on\n2) Call 911, at 3:45\n", read_prompts),
    "boost.txt": (
        "Ann Lee\n2. 21st street # home\n",
        partial(supplied.read_phrases, lexicon=LEXICON, language="en"),
    ),
    "lexicon.txt": (
        ";;; note\nred r e d |\nred(2) w e d\n",
        partial(supplied.read_pronunciations, lexicon=LEXICON, language="en"),
    ),
    "sentences.txt": (
        "It costs $1,200.50 on 3/4/2020. The 2nd is 15% off.\nDr. Lee's 1990s.\n",
        partial(supplied.read_sentences, language="en"),
    ),
    "model.arpa": (ARPA, read_arpa),
    "model.arpa.gz": (gzip.compress(ARPA.encode(), mtime=0), read_arpa),
    "scores.csv": (
        'id,reference,hypothesis,confidence\n1,"red, door",red,0.5\n2,10 cups,"",0.25\n',
        lambda path: dy.score(path).wer,
    ),
    "scores.jsonl": (
        '{"reference": "red door", "hypothesis": "red", "confidence": 0.5, "speaker": 3}\n' * 2,
        lambda path: dy.score(path).wer,
    ),
    "manifest.tsv": (
        "audio\ttext\tspeaker\tseverity\tday\toffset\tduration\n"
        "a.wav\tred 2\ts1\tmild\t2024-01-02\t0\t0.1\na.wav\tdoor\ts1\tmild\t3\t0.1\t0.1\n",
        use_corpus,
    ),
    "nemo.jsonl": (
        '{"audio_filepath": "a.wav", "offset": 0.1, "duration": 0.1, "text": "red"}\n' * 2,
        use_corpus,
    ),
    "cuts.jsonl.gz": (
        gzip.compress(json.dumps(CUT | {"recording": RECORDING}).encode(), mtime=0),
        use_corpus,
    ),
    "plan.toml": (PLAN, read_plan),
    "track.csv": ("time,tt_x,tt_z\n" + "".join(f"0.0{n},{n},2.5\n" for n in range(9)), read_track),
    "track.npy": (saved(lambda file: np.save(file, TRACKS[:40].reshape(-1, 2))), read_track),
    "ag500.pos": (TRACKS[:252].tobytes(), ema.read),
    "ag501.pos": (
        b"AG50xDATA_V003\n00000080\nNumberOfChannels=2\nSamplingFrequencyHz=250\n".ljust(80, b"\0")
        + TRACKS.tobytes(),
        ema.read,
    ),
    "mocha.ema": (
        "EST_File Track\nDataType ascii\nNumFrames 9\nNumChannels 2\nBreaksPresent true\n"
        "Channel_0 tt_x\nEST_Header_End\n" + "".join(f"0.0{n} 1 {n} 2.5\n" for n in range(9)),
        ema.read,
    ),
    "progress.jsonl": (
        '{"format": "dysarthric journal", "format_version": 1, "settings": {"model": "m"}}\n'
        '["a", "12ab", "red", 0.5]\n["b", "34cd", "door", 0.25]\n',
        lambda path: Journal(path.parent, {"model": "m"}, overwrite=False),
    ),
}
FOLDERS = {
    "Kaldi": {
        "wav.scp": "r a.wav\n",
        "text": "u1 red\nu2 door 2\n",
        "segments": "u1 r 0 0.1\nu2 r 0.1 -1 0\n",
        "utt2spk": "u1 s\nu2 s\n",
        "utt2labels": 'u1 {"severity": "mild", "day": "1"}\n',
        ".export.json": '{"format": "dysarthric export", "format_version": 1, "name": "n", '
        '"terms": "t", "files": ["text"]}',
    },
    "Lhotse": {"recordings.jsonl": json.dumps(RECORDING), "supervisions.jsonl": json.dumps(SAID)},
    "TORGO": {
        "F01/Session1/prompts/0001.txt": "tear [as in tear up 2 papers]\n",
        "F01/Session1/prompts/0002.txt": "input/images/kitchen1.jpg",
    },
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file(name, tmp_path):
    sample, read = SAMPLES[name]
    (tmp_path / "a.wav").write_bytes(dy.audio.encode_wav(CLIP))
    (tmp_path / name).write_bytes(sample.encode() if isinstance(sample, str) else sample)
    fuzz_file(tmp_path / name, partial(read, tmp_path / name))


@pytest.mark.parametrize(
    ("layout", "name"), [(layout, name) for layout, files in FOLDERS.items() for name in files]
)
def test_a_corpus_folder(layout, name, tmp_path):
    files = {path: text.encode() for path, text in FOLDERS[layout].items()}
    for path in list(files):
        is_prompt = "/prompts/" in path
        audio = path.replace("prompts", "wav_headMic").replace(".txt", ".wav")
        files[audio if is_prompt else "a.wav"] = dy.audio.encode_wav(CLIP)
    storage.write_files(tmp_path, files)
    fuzz_file(tmp_path / name, partial(use_corpus, tmp_path))


def transcribe(folder):
    dy.load_recognizer(folder, preset="exact", device="cpu").transcribe(CLIP)


STORED = {
    "model-1/training.json": transcribe,
    "profile-1/profile.json": transcribe,
    "commands-1/commands.json": Profile.read,
    "converter-1/converter.json": lambda at: dy.conversion.Converter.load(at).analyze(CLIP),
    "denoiser-1/denoiser.json": Denoiser.load,
    "evaluation-1/results.json": lambda at: dy.Evaluation.load(at).tables(),
    "fusion-1/fusion.json": lambda at: dy.fusion.load_recognizer(at).transcribe(CLIP),
    "inverter-1/inverter.json": lambda at: dy.inversion.Inverter.load(at)(CLIP),
}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_record(name, tmp_path):
    path = shutil.copytree(FORMATS, tmp_path / "formats") / name
    fuzz_file(path, partial(STORED[name], path.parent))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("cuts.jsonl", '"start": 0', '"start": 1' + "0" * 400),
        ("plan.toml", "a.wav", "a" * 300),
        ("plan.toml", "seed = 3", "seed = " + "9" * 5000),
    ],
    ids=["a huge time", "a long name", "a huge seed"],
)
def test_what_wider_runs_found(name, old, new, tmp_path):
    sample, read = SAMPLES.get(name) or (json.dumps(CUT | {"recording": RECORDING}), use_corpus)
    (tmp_path / name).write_text(sample.replace(old, new))
    with pytest.raises(dy.FileError, match=r"not a Lhotse cut|unusable name|not valid TOML"):
        read(tmp_path / name)


@pytest.mark.parametrize("line", ["[" * 3000, f'["c", "56ef", "red", {10**400}]'], ids=len)
def test_a_journal_drops_a_damaged_line(line, tmp_path):
    sample, read = SAMPLES["progress.jsonl"]
    (path := tmp_path / "progress.jsonl").write_text(sample + line)
    read(path)
    assert path.read_text() == sample


def test_the_recorders_requests(tmp_path):
    body, escaped = np.pad(CLIP.data, 2000).astype("<f4").tobytes(), []
    with Server(Session(tmp_path, ["lamp on"]), port=0) as server:
        server.handle_error = lambda *_: escaped.append(sys.exception())
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        port = server.server_address[1]

        def send(request):
            request = request.replace(b"@", server.token.encode()).replace(b"^", b"%d" % port)
            # It may refuse before it has heard all.
            with socket.create_connection(server.server_address) as line, suppress(OSError):
                line.sendall(request + body)
                line.shutdown(socket.SHUT_WR)
                while line.recv(2**16):
                    pass
            if escaped and not isinstance(error := escaped.pop(), ConnectionError):
                raise error
            server.session.progress()

        try:
            fuzz(
                "request",
                b"POST /@/take?prompt=lamp+on+2&rate=16000&key=7&replaces=a.wav HTTP/1.1\r\n"
                b"Host: 127.0.0.1:^\r\nContent-Length: 32000\r\n\r\n",
                send,
            )
        finally:
            server.shutdown()
    assert dy.load_corpus(tmp_path)[0].text == "lamp on 2"
