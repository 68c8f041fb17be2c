import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dysarthric as dy
from dysarthric.datasets import fingerprints, splits, torgo, torgo_hub
from dysarthric.errors import AudioError, DysarthricError, FileError


def row(name, text, audio, **more):
    return {"audio": {"bytes": audio, "path": name}, "transcription": text, **more}


def pack(path, rows, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, **options)
    return path


def labels(corpus):
    return [(u.id, u.take, u.text, u.severity, u.day, u.microphone, u.extra) for u in corpus]


def test_real_clips_read_as_from_their_folders(data, tmp_path):
    original = torgo.load(data / "torgo")[::5]
    rows = []
    for u in reversed(original):
        name = f"{u.speaker}_{u.day[0]}_{u.microphone}Mic_{u.path.stem}.wav"
        prompt = (u.path.parents[1] / "prompts" / f"{u.path.stem}.txt").read_text()
        rows.append(row(name, prompt, u.path.read_bytes()))
    pack(tmp_path / "data/train-00000-of-00002.parquet", rows[:120])
    pack(tmp_path / "data/train-00001-of-00002.parquet", rows[120:], row_group_size=30)
    copy = dy.load_corpus(tmp_path)
    assert labels(copy) == labels(original)
    assert (copy.name, copy.terms) == (original.name, original.terms)
    assert splits.audit(original, copy).takes.fraction == 1
    for ours, theirs in zip(copy[::3], original[::3], strict=True):
        np.testing.assert_array_equal(ours.load().data, theirs.load().data)
        assert fingerprints.of_take(ours) == fingerprints.of_take(theirs)


def test_faulty_rows_and_files(write, tmp_path, reasons):
    wav = write("noise.wav").read_bytes()
    rows = [
        row("F01_1_headMic_0001.wav", "bow [as in tie a bow]", wav, duration=0.75),
        row("F01_1_headMic_0002.wav", "fig", b"RIFF", duration=0.75),
        row("F01_1_headMic_0003.wav", "xxx", wav, duration=0.75),
        row("F01_1_headMic_0004.wav", "fig", wav, duration=0.01),
        row(None, None, wav, duration=None),
    ]
    shard = pack(tmp_path / "hub/train-00000-of-00002.parquet", rows)
    write("hub/train-00001-of-00002.parquet", shard.read_bytes()[:-9])
    good, damaged = corpus = torgo_hub.load(shard.parent, severities={"F01": "moderate"})
    assert (good.text, good.severity, good.load().duration) == ("bow", "moderate", 0.75)
    assert reasons(corpus) == {
        "take discarded by the corpus's makers": 1,
        "too short to hold speech": 1,
        "not named like TORGO's F01_1_headMic_0009.wav": 1,
        "unreadable Parquet file": 1,
    }
    with pytest.raises(AudioError, match=r"0002\.wav\): unreadable"):
        damaged.load()
    with pytest.raises(FileError, match="without the columns audio and transcription"):
        dy.load_corpus(pack(tmp_path / "other.parquet", [{"age": 40}]))


def test_without_pyarrow_the_error_gives_the_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(DysarthricError, match=r'pip install "dysarthric\[parquet\]"'):
        dy.load_corpus(write("data/train-00000-of-00001.parquet", b"PAR1").parents[1])
