import base64
import csv
import io
import json

import jiwer
import numpy as np
import pytest
import soundfile
from bs4 import BeautifulSoup

import dysarthric as dy
from dysarthric.audio import encode_wav
from dysarthric.experiments import Hypothesis, side_by_side

SAID = {"ann/1": "pour the gin", "ann/2": "kettle", "bob/1": "shut the door", "bob/3": "plum"}


@pytest.fixture
def ours(tmp_path):
    rows = []
    for name, text in SAID.items():
        (path := tmp_path / f"{name}.wav").parent.mkdir(exist_ok=True)
        path.write_bytes(encode_wav(dy.Signal(np.sin(np.arange(1600)) / 9, 16000)))
        key = name.replace("/", "-")
        rows.append(Hypothesis(key, name[:3], str(path), text, text, key, "mild"))
    dy.Evaluation(rows).save(tmp_path / "ours")
    return tmp_path / "ours"


@pytest.fixture
def table(tmp_path):
    def write(text, name="theirs.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def page(folder):
    return BeautifulSoup((folder / "report.html").read_bytes(), "html.parser")


def saved_rows(folder):
    with (folder / "side_by_side.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "text",
    [
        "id,hypothesis\nann-2,cattle\nbob-1,shut door\nother,x",
        "File name;Transcript\ngs://bucket/2.FLAC;cattle\nC:\\clips\\Bob\\1.wav;shut door\nother;x",
        "speaker,audio,text\nann,2.wav,cattle\nbob,1.wav,shut door\nbob,other,x",
        "id,text,pred\nann/2.wav,Kettle!,cattle\nbob/1,,shut door\nother,,x",
        "audio,listener,heard\n2.wav,Cy,cattle\nbob/1.wav,Di,shut door\nother,Di,x",
    ],
)
def test_a_table_is_matched_by_id_or_file_and_takes_the_references(ours, table, text):
    comparison = dy.compare([table(text), ours])
    assert comparison.left_out == {"theirs": ["other"], "ours": ["ann-1", "bob-3"]}
    expected = jiwer.wer(["kettle", "shut the door"], ["cattle", "shut door"])
    assert comparison.overall.summaries["theirs"].wer == expected
    assert list(comparison.by("speaker")) == ["ann", "bob"]


def test_a_namesake_in_another_folder_is_not_a_match(ours, table):
    rows = "audio,hyp\nann/2.wav,kettle\ncy/2.wav,x\nann/3.wav,x\ndi/1.wav,x"
    left_out = dy.compare([ours, table(rows)]).left_out["theirs"]
    assert left_out == ["cy/2.wav", "ann/3.wav", "di/1.wav"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("audio,hyp\n1.wav,x", "could be 'ann-1' or 'bob-1'"),
        ("audio,hyp\n2.wav,x\n2.mp3,y", "same recording"),
        ("id,hyp\nann-1,x\nann-1,y", "lines 2 and 3"),
        ("id,hyp\nnobody,x", "no row has the id"),
        ("hyp,note\nx,y", "'id' or 'audio'"),
        ("id,note\nx,y", "no column named 'hypothesis'"),
        ("id,hyp\n", "no rows"),
        ("id,ref,hyp\nann-2,pear,x", "references differ"),
        ("id,hyp,listener\nann-1,x,Cy\nann-1,x,", "line 3 names no listener"),
        ("id,hyp,listener\nann-1,x,Cy\nann-1,x,Di\nann-2,x,Ed", "every listener"),
    ],
)
def test_an_ambiguous_table_is_refused(ours, table, text, cause):
    with pytest.raises(dy.DysarthricError, match=cause):
        dy.compare([ours, table(text)])


def test_tables_alone_need_references_and_are_never_overwritten(table, tmp_path):
    bare = table("id,hyp\na,plum", "side_by_side.csv")
    with pytest.raises(dy.DysarthricError, match="no table has a column 'reference'"):
        dy.compare([bare, bare])
    full = table("id,ref,hyp,listener\na,plum,plum,1\na,plum,drum,2")
    assert dy.compare([full]).overall.differences["listener 2"].wer == 1
    assert list(dy.compare([bare, full]).systems) == ["side_by_side", "listener 1", "listener 2"]
    with pytest.raises(dy.FileError, match="one of the results"):
        dy.compare([bare, full], out=tmp_path, overwrite=True)


def test_the_page_marks_each_listeners_errors_and_plays_only_on_request(ours, table, tmp_path):
    rows = (
        "ann-1,<i>Cy,pour gin\nann-1,Di,=poor the gin now\nann-2,<i>cy ,\nann-2,Di,kettle\nx,Di,y"
    )
    comparison = dy.compare([ours, table("id,listener,transcript\n" + rows)], out=tmp_path / "a")
    soup = page(tmp_path / "a")
    assert not soup.select("audio, i")
    assert str(tmp_path) not in str(soup)
    assert "Di, unmatched: 1" in soup.text
    cells = soup.select(".heard tbody td")[:4]
    assert [cell.text.split() for cell in cells[:3]] == [["pour", "the", "gin"]] * 3
    marks = [[(mark.name, mark.text) for mark in cell.find_all()] for cell in cells]
    assert marks == [[], [], [("del", "the")], [("b", "poor"), ("ins", "now")]]
    first, second = saved_rows(tmp_path / "a")
    assert (first["hypothesis: Di"], first["errors: Di"]) == ("'=poor the gin now", "2")
    assert (second["hypothesis: <i>Cy"], second["errors: <i>Cy"]) == ("", "1")

    (tmp_path / "ann/2.wav").unlink()
    comparison.save(tmp_path / "b", include_audio=True)
    assert len(page(tmp_path / "b").select("audio")) == 1
    assert "Clips without audio: 1" in page(tmp_path / "b").text


class Deaf(dy.Recognizer):
    settings = {"model": "deaf"}  # noqa: RUF012

    def recognize(self, clips):
        return [dy.Transcript("", 0.5) for _ in clips]


@pytest.mark.parametrize("route", ["evaluated", "scored", "table"])
def test_a_part_of_a_file_is_played_and_never_the_whole(table, tmp_path, route):
    steps = np.repeat([0.125, 0.25, 0.5], 8000)
    (tmp_path / "long #1.wav").write_bytes(encode_wav(dy.Signal(steps, 16000)))
    times = {"a": ",0.5", "b": "1,0.25", "c": "soon,0.5"}
    rows = (f"{name},long #1.wav,{span},tea,x" for name, span in times.items())
    source = table("\n".join(["id,audio,offset,duration,text,hyp", *rows]))
    if route == "evaluated":
        dy.evaluate(Deaf(), dy.load_corpus(source), out=tmp_path / "saved")
    elif route == "scored":
        dy.score(source, out=tmp_path / "saved")
    result = source if route == "table" else tmp_path / "saved"
    dy.compare([result, result], out=tmp_path / "out", include_audio=True)
    players = page(tmp_path / "out").select("audio")
    wavs = (base64.b64decode(each["src"].partition(",")[2]) for each in players)
    played = [soundfile.read(io.BytesIO(wav))[0] for wav in wavs]
    assert [(len(each), *set(each)) for each in played] == [(8000, 0.125), (4000, 0.5)]


def test_a_language_without_spaces_is_scored_by_character(table, tmp_path):
    first = table("id,ref,hyp\na,我想飲水。,我 想 飲 水\nb,開燈,開門呀", "first.csv")
    comparison = dy.compare([first, table("id,hyp\na,我飲水\nb,開燈")], out=tmp_path / "out")
    said = ["我想飲水", "開燈"]
    stored = json.loads((tmp_path / "out/results.json").read_bytes())["characters"]["overall"]
    assert stored["cer"] == {
        "first": jiwer.cer(said, ["我想飲水", "開門呀"]),
        "theirs": jiwer.cer(said, ["我飲水", "開燈"]),
    }
    assert stored["differences"]["theirs"]["cer"] == pytest.approx(-1 / 6)
    assert "Difference in CER" in str(comparison)
    assert page(tmp_path / "out").select_one(".card strong").text == "33.3% CER"
    assert [mark.text for mark in page(tmp_path / "out").select(".heard del")] == ["想"]


def test_a_large_corpus_is_sampled_fairly_and_saved_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(side_by_side, "MAX_TRANSCRIPTS", 20)
    speakers = ["ann"] * 50 + ["bob"] * 2 + ["cy"] * 9
    rows = [Hypothesis(str(n), s, "", "a " * 200, "a", str(n)) for n, s in enumerate(speakers)]
    dy.compare([dy.Evaluation(rows)] * 2, out=tmp_path)
    assert [len(body.select("tr")) for body in page(tmp_path).select(".heard tbody")] == [4, 2, 4]
    assert len(page(tmp_path).select_one(".heard td").text.split()) == 150
    assert "10 of the 61 clips" in page(tmp_path).text
    assert len(saved_rows(tmp_path)) == 61
