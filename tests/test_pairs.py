import io
import shutil
import zipfile
import zlib
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from dysarthric import storage
from dysarthric.datasets import load_corpus, pairs
from dysarthric.errors import DysarthricError, FileError

NOT_PLAIN = "not plain text; save it as a UTF-8 .txt file"


def record(path):
    """Write synthetic noise, different for each path, in place of speech."""
    seed = zlib.crc32("/".join(path.parts[-2:]).encode())
    noise = np.random.default_rng(seed).normal(0, 0.1, 8000).astype(np.float32)
    if path.suffix.lower() != ".m4a":
        soundfile.write(path, noise, 16_000)
        return
    with av.open(str(path), "w", format="ipod") as container:
        stream = container.add_stream("aac", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(noise[None], format="fltp", layout="mono")
        frame.sample_rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])


def fill(root, *recordings, texts):
    for name in (*recordings, *texts):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name in recordings:
        record(root / name)
    for name, text in texts.items():
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return root


def spoken(corpus):
    return {u.path.name: u.text for u in corpus}


def left_out(corpus):
    return {Path(item.item).name: item.reason for item in corpus.skipped}


def word_file():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("word/document.xml"), "<w:t>fig</w:t>")
    return packed.getvalue()


def test_real_speech_reads_as_in_its_own_corpus(data, tmp_path):
    originals = load_corpus(data / "LibriSpeech")[:3]
    for utterance in originals:
        shutil.copy(utterance.path, tmp_path)
        (tmp_path / f"{utterance.id}.txt").write_text(utterance.text + "\n")
    corpus = load_corpus(tmp_path)
    assert spoken(corpus) == spoken(originals)
    assert np.array_equal(corpus[0].load().data, originals[0].load().data)


@pytest.mark.parametrize(
    ("recording", "text"),
    [
        ("hello.m4a", "hello.txt"),
        ("hello.MP3", "hello.TXT"),
        ("hello.ogg", "hello.lab"),
        ("hello.wav", "hello.wav.txt"),
        ("hello.m4a.m4a", "hello.txt.txt"),
        ("Hello.aiff", "hello .txt"),
        ("caf\u00e9.flac", "CAFE\u0301.txt"),
        ("take 1.2.wav", "take 1.2.txt"),
    ],
)
def test_names_pair_as_people_save_them(tmp_path, recording, text):
    doubles = {f"._{name}": b"\0\5\26\7" for name in (recording, text)}
    corpus = load_corpus(fill(tmp_path, recording, texts={text: "fig", **doubles}))
    assert (spoken(corpus), corpus.skipped) == ({recording: "fig"}, ())


def test_an_exact_name_wins_and_dots_keep_names_apart(tmp_path):
    texts = {"a b.txt": "fig", "a  b.txt": "pear", "1.1.txt": "plum", "1.txt": "lime"}
    corpus = load_corpus(fill(tmp_path, "a b.wav", "a  b.wav", "1.1.wav", "1.2.wav", texts=texts))
    assert spoken(corpus) == {"a b.wav": "fig", "a  b.wav": "pear", "1.1.wav": "plum"}
    assert left_out(corpus) == {
        "1.2.wav": "audio without a text file",
        "1.txt": "text file without audio",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_lines_give_the_same_words(tmp_path, encoding):
    texts = {"a.txt": "\r\n10 20 crème\r\n brûlée \r\n".encode(encoding)}
    assert spoken(load_corpus(fill(tmp_path, "a.wav", texts=texts))) == {
        "a.wav": "10 20 crème brûlée"
    }


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("b.rtf", r"{\rtf1\ansi fig}", NOT_PLAIN),
        ("b.txt", r"{\rtf1\ansi fig}", NOT_PLAIN),
        ("b.txt.docx", word_file(), NOT_PLAIN),
        ("b.txt", word_file(), NOT_PLAIN),
        ("b.txt", "\x1b[32mfig\x1b[0m", NOT_PLAIN),
        ("b.txt", "", "no words in the text file"),
        ("b.txt", "\ufeff ...\r\n", "no words in the text file"),
        ("b.txt", "0.250000\t0.900000\tfig", "text file with times; keep only the words"),
        ("b.lab", "0 2500000 sil\n2500000 9000000 f", "text file with times; keep only the words"),
        ("b.txt", "fig " * (2**18 + 1), "text file larger than 1 MiB"),
    ],
    ids=range(10),
)
def test_an_unusable_text_is_named_with_its_cause(tmp_path, name, content, reason):
    with pytest.raises(FileError, match=reason):
        load_corpus(fill(tmp_path, "b.wav", texts={name: content}))
    corpus = load_corpus(fill(tmp_path, "a.wav", texts={"a.txt": "pear"}))
    assert (spoken(corpus), left_out(corpus)) == ({"a.wav": "pear"}, {name: reason})


def test_two_texts_must_agree(tmp_path):
    texts = {"a.txt": "Fig.", "a.lab": "FIG", "b.txt": "pear", "b.txt.txt": "plum"}
    corpus = load_corpus(fill(tmp_path, "a.wav", "b.wav", texts=texts))
    assert spoken(corpus) == {"a.wav": "Fig."}
    assert set(left_out(corpus)) == {"b.txt", "b.txt.txt"}


def test_a_take_is_read_once_whatever_its_formats_and_copies(tmp_path):
    texts = {"a.txt": "fig", "b.txt": "fig", "c.txt": "fig", "c.wav": "RIFF", "old/d.txt": "Fig"}
    fill(tmp_path, "a.m4a", "a.wav", "b.wav", "c.m4a", texts=texts)
    shutil.copy(tmp_path / "a.wav", tmp_path / "old/d.wav")
    corpus = load_corpus(tmp_path)
    assert list(spoken(corpus)) == ["a.wav", "b.wav", "c.m4a"]
    assert left_out(corpus) == {
        "a.m4a": "same clip in another format",
        "c.wav": "unreadable audio file",
        "d.wav": "copy of another recording",
    }


def test_subfolders_are_one_speaker_until_one_is_named(tmp_path):
    names = ["S1/2024-01-31/a", "S1/Day 2/a", "S2/a"]
    fill(tmp_path, *(f"{n}.wav" for n in names), texts={f"{n}.txt": "fig" for n in names})
    corpus = load_corpus(tmp_path)
    assert corpus.speakers == ("unknown",) and len({u.take for u in corpus}) == 3
    first = pairs.of_speaker(corpus, "s1")
    assert [(u.speaker, u.day) for u in first] == [("S1", "2024-01-31"), ("S1", "Day 2")]
    assert [u.id for u in first] == [u.id for u in load_corpus(tmp_path / "S1")]
    assert pairs.of_speaker(first, "S1") == first
    with pytest.raises(DysarthricError, match=r"no speaker or subfolder 'S3'.*S1, S2"):
        pairs.of_speaker(corpus, "S3")


def test_two_microphones_of_a_torgo_copy_stay_one_take(tmp_path):
    names = [f"wav_{mic}Mic_F03S01_0001" for mic in ("array", "head")]
    fill(tmp_path, *(f"{n}.wav" for n in names), texts={f"{n}.lab": "fig" for n in names})
    assert [(u.speaker, u.take) for u in load_corpus(tmp_path)] == [("F03", "F03-1-0001")] * 2


def test_a_manifest_wins_but_other_tables_and_output_do_not(tmp_path):
    fill(tmp_path, "a.wav", texts={"a.txt": "fig", "diary.csv": "date,mood\nMonday,tired"})
    stamp = storage.encode_json(storage.stamped("evaluation", 1, {}))
    output = {"results.json": stamp, "words.txt": b"fig", "hypotheses.csv": b"audio,text\na,b"}
    storage.write_files(tmp_path / "out", output)
    corpus = load_corpus(tmp_path)
    assert spoken(corpus) == {"a.wav": "fig"}
    assert left_out(corpus) == {"diary.csv": "table that is not a manifest"}
    fill(tmp_path, texts={"list.csv": "audio,text\na.wav,pear"})
    assert [(u.id, u.text) for u in load_corpus(tmp_path)] == [(corpus[0].id, "pear")]


@pytest.mark.parametrize(
    "table", ["audio,text\na.wav,fig", "audio,text,offset,duration\na.wav,fig,0.1,0.2"]
)
def test_pairs_that_a_manifest_hides_are_named(tmp_path, table):
    texts = {"manifest.csv": table, "a.txt": "fig", "more/b.txt": "plum"}
    corpus = load_corpus(fill(tmp_path, "a.wav", "a.flac", "more/b.wav", "c.wav", texts=texts))
    assert [each.text for each in corpus] == ["fig"]
    assert [Path(each.item).name for each in corpus.skipped] == ["b.wav"]
    assert not load_corpus(tmp_path / "manifest.csv").skipped
