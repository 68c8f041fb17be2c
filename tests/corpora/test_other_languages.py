import csv

import pytest

import dysarthric as dy
from dysarthric.errors import DysarthricError, FileError
from dysarthric.recognition.recognizer import Origin

HEADER = "client_id\tpath\tsentence\tup_votes\tlocale\n"
SENTENCES = ['"Figs', 'ripen" late.', '"Plums."', 'A "pear", she said', "NA"]


def rows(*numbers):
    return HEADER + "".join(f"s{n}\tclip_{n}.mp3\t{SENTENCES[n]}\t2\ten\n" for n in numbers)


def test_easycall(write, tmp_path, reasons):
    for name in ("f10/1/f10_01_apri_il_menu\u0300", "mc02/mc02 _2_Chiudi tutto", "f04/f04_1_no"):
        write(f"{name}.wav")
    write("f04/f04_1_no (1).wav")
    write("f04/f04_1_va.wav", b"")
    corpus = dy.load_corpus(tmp_path)
    assert [(u.speaker, u.day, u.text, u.severity) for u in corpus] == [
        ("f04", "1", "no", ""),
        ("f10", "1", "apri il men\u00f9", "severe"),
        ("mc02", "2", "Chiudi tutto", "control"),
    ]
    assert reasons(corpus) == {"not named like m01_01_stop.wav": 1, "empty audio file": 1}


def test_nothing_english_is_applied_to_italian(write, tmp_path, hearing):
    corpus = dy.load_corpus(write("corpus/f01_1_tasto_2.wav").parent)
    recognizer = hearing("tasto two")
    result = dy.evaluate(recognizer, corpus, out=tmp_path / "out")
    assert result.wer == dy.score(tmp_path / "out/hypotheses.csv").wer == 0.5
    dy.datasets.locales.check(corpus, "it")
    recognizer.origin = Origin(None, "en", None, None)
    with pytest.raises(DysarthricError, match="set to English; give --language it"):
        dy.evaluate(recognizer, corpus)


def test_real_common_voice(data):
    corpus = dy.load_corpus(data / "cantonese")
    with (data / "cantonese/validated.tsv").open(encoding="utf-8", newline="") as table:
        listed = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert [(u.path.name, u.speaker, u.text, u.extra["locale"]) for u in corpus] == [
        (row["path"], row["client_id"], row["sentence"], row["locale"]) for row in listed
    ]
    assert corpus[0].load().duration > 1


def test_a_common_voice_release(write, tmp_path, reasons):
    for number in range(5):
        write(f"cv/en/clips/clip_{number}.mp3")
    write("cv/en/train.tsv", rows(0, 1))
    write("cv/en/dev.tsv", rows(2))
    test = write("cv/en/test.tsv", "\ufeff" + rows(3).replace("\n", "\r\n"))
    write("cv/en/invalidated.tsv", rows())
    faulty = "s\tlost.mp3\tfig\t2\ten\ns\tmute.mp3\t\t2\ten\ns\tclip_0.mp3\n\n"
    write("cv/en/validated.tsv", rows(0, 1, 2, 3, 4, 4) + faulty)
    for path in ("cv", "cv/en"):
        corpus = dy.load_corpus(tmp_path / path)
        assert [u.text for u in corpus] == SENTENCES
    assert [u.extra["part"] for u in corpus] == ["train", "train", "dev", "test", "validated"]
    assert reasons(corpus) == dict.fromkeys(
        ["duplicate row", "audio file not found", "no text", "too many or too few cells"], 1
    )
    assert list(dy.load_corpus(test)) == [corpus[3]]
    write("cv/cy/clips/clip_0.mp3")
    write("cv/cy/validated.tsv", rows(0))
    with pytest.raises(FileError, match=r"languages \(cy, en\); name one"):
        dy.load_corpus(tmp_path / "cv")


def test_edited_common_voice_tables(write, tmp_path):
    write("clips/clip_4.mp3")
    write("train.tsv", rows(4).replace("clip_", "clips/clip_"))
    assert dy.load_corpus(tmp_path).name == "train"
    write("train.tsv", rows(4).replace("\t", ";"))
    with pytest.raises(FileError, match="with tabs and no quotes"):
        dy.load_corpus(tmp_path)
