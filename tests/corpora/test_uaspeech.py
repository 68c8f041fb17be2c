import json
from pathlib import Path

import openpyxl
import pytest

import dysarthric as dy
from dysarthric.datasets import splits, uaspeech
from dysarthric.errors import DysarthricError, FileError

WORDS = {
    **dict.fromkeys(["B1_C1", "B2_C1", "B3_C1"], "QUINCE"),
    **{"B1_UW1": "DAMSON", "B2_UW1": "MEDLAR", "B3_UW1": "SLOE", "B2_UW2": "SLOE"},
}
SPEAKERS = ("CF02", "F05", "M05", "F02", "M04")
SHEET = Path(__file__).with_name("invented_words.xls").read_bytes()


def names(speaker):
    return {f"{speaker}_{key}_{mic}": word for key, word in WORDS.items() for mic in ("M2", "M5")}


def mlf(speaker):
    entries = (f'"*/{name}.lab"\r\n{word}\r\n.\r\n' for name, word in names(speaker).items())
    return "#!MLF!#\r\n" + "".join(entries)


@pytest.fixture
def older(write, tmp_path):
    for speaker in SPEAKERS:
        for name in names(speaker):
            write(f"old/audio/{'control/' * speaker.startswith('C')}{speaker}/{name}.wav")
    for speaker in SPEAKERS[1:]:
        write(f"old/mlf/{speaker}/{speaker}_word.mlf", mlf(speaker))
    return tmp_path / "old"


@pytest.fixture
def newer(write, tmp_path):
    for version in uaspeech.VERSIONS:
        for speaker in SPEAKERS:
            for name in names(speaker):
                write(f"new/audio/{version}/{speaker}/{name}.wav")
    write("new/doc/speaker_wordlist.xls", SHEET)
    return tmp_path / "new"


def labels(corpus):
    return [(u.id, u.take, u.text, u.severity, u.microphone, u.extra) for u in corpus]


def test_both_trees_and_both_sources_of_words_agree(older, newer, reasons):
    old, new = dy.load_corpus(older), dy.load_corpus(newer)
    assert {u.id: u.text for u in old} == {k: v for s in SPEAKERS for k, v in names(s).items()}
    assert labels(old) == labels(new)
    assert [u.microphone for u in old.where(take="F02_B2_UW1")] == ["M5", "M2"]
    assert not old.skipped
    assert reasons(new) == {"folder of another version of the audio": 10}
    assert {u.path.parts[-3] for u in new} == {"noisereduce"}


def test_a_version_or_a_speaker_can_be_named(older, newer):
    for corpus in (
        dy.load_corpus(newer / "audio/original"),
        uaspeech.load(newer, version="original"),
    ):
        assert {u.path.parts[-3] for u in corpus} == {"original"}
        assert corpus.name == "UASpeech (original)"
    whole = dy.load_corpus(older).where(speaker="CF02")
    assert labels(dy.load_corpus(older / "audio/control/CF02")) == labels(whole)
    with pytest.raises(FileError, match="no version 'normalized' in it; it has original"):
        uaspeech.load(older, version="normalized")


def test_words_come_only_from_the_corpus(write, tmp_path):
    write("audio/F02/F02_B1_C1_M2.wav")
    write("speaker_wordlist.xlsx", "damaged")
    with pytest.raises(FileError, match="without its words"):
        dy.load_corpus(tmp_path)
    assert [u.text for u in dy.load_corpus(tmp_path, needs_texts=False)] == [""]
    book = openpyxl.Workbook()
    book.active.title = "Word_filename"
    book.active.append(["WORD", "FILE NAME"])
    book.active.append(["Fig", "C1"])
    book.save(tmp_path / "speaker_wordlist.xlsx")
    assert [u.text for u in dy.load_corpus(tmp_path)] == ["FIG"]


def test_faulty_items_are_counted(older, write, reasons):
    write("old/audio/F02/F02_B1_C1_M3.wav", b"")
    for name in ("F02_B1_C1_M1", "F02_B1_C9_M2", "F02_B1_C1_M2 (1)"):
        write(f"old/audio/F02/{name}.wav")
    write("old/mlf/F02/F02_word.mlf", mlf("F02") + '"*/F02_B1_C9_M2.lab"\n.\n')
    assert reasons(dy.load_corpus(older)) == {
        "empty audio file": 1,
        "channel of synchronising tones": 1,
        "audio without a word": 1,
        "not named like F02_B1_C1_M2.wav": 1,
        "not a file's name and its word": 1,
    }


def test_the_block_protocol(older):
    train, test = splits.block_split(dy.load_corpus(older))
    assert (set(train.grouped("block")), set(test.grouped("block"))) == ({"B1", "B3"}, {"B2"})
    overlap = splits.audit(train, test)
    assert not overlap.takes
    assert {u.text.lower() for u in test.where(vocabulary="seen")} == set(overlap.prompts.values)
    with pytest.raises(DysarthricError, match="at least 2 blocks"):
        splits.block_split(test)
    with pytest.raises(DysarthricError, match="has no 'block' label"):
        splits.block_split(dy.datasets.demo.load())


def test_results_rank_the_bands_and_divide_by_vocabulary(older, hearing, tmp_path):
    test = splits.block_split(dy.load_corpus(older)).test
    result = dy.evaluate(hearing("quince"), test, out=tmp_path / "out")
    bands = [f"{band} intelligibility" for band in ("high", "mid", "low", "very low")]
    assert list(result.by("severity")) == ["control", *bands]
    stored = json.loads((tmp_path / "out/results.json").read_text())["by"]["vocabulary"]
    assert {name: each["wer"] for name, each in stored.items()} == {"seen": 0.5, "unseen": 1}
    assert "WER by vocabulary" in str(result)


def test_a_users_own_texts_win(older, write):
    write("own/F02_B1_C1_M2.wav")
    assert dy.load_corpus(write("own/F02_B1_C1_M2.txt", "pear").parent)[0].text == "pear"
    write("old/mine.csv", "audio,text\naudio/F02/F02_B1_C1_M2.wav,fig")
    assert [u.text for u in dy.load_corpus(older)] == ["fig"]
