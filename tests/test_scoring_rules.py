import csv
import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import soundfile
from typer.testing import CliRunner

import dysarthric as dy
from dysarthric.cli.program import app
from dysarthric.corpus import classify_severity
from dysarthric.datasets import sap
from dysarthric.tables import read_table


def write_table(path, header, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def write_workbook(path, value, number_format):
    workbook = openpyxl.Workbook()
    workbook.active.append(["reference", "hypothesis", "confidence"])
    workbook.active.append(["word", value, 0.256])
    workbook.active["B2"].number_format = number_format
    workbook.active["C2"].number_format = "0.0"
    workbook.save(path)
    return path


@pytest.mark.parametrize("cell", ["fr", "FR", "fr_CA", "French", "Klingon"])
@pytest.mark.parametrize("column", ["language", "lang"])
def test_stated_language_keeps_digits(tmp_path, column, cell):
    table = write_table(tmp_path / "t.csv", f"ref hyp {column}", ["121 ans", "122 ans", cell])
    assert dy.score(table, out=tmp_path / "out").wer == 0.5
    assert dy.Evaluation.load(tmp_path / "out").wer == dy.score(table, language="en").wer == 0.5
    assert dy.experiments.vote([table, table]).rows[0].hypothesis == "122 ans"


def test_score_command_takes_language_and_normalizer(tmp_path):
    table = write_table(tmp_path / "t.csv", "ref hyp", ["um 121 ans", "122 ans"])

    def run_score(*options):
        return json.loads(CliRunner().invoke(app, ["score", str(table), "--json", *options]).stdout)

    assert run_score()["overall"]["words"] == 6
    assert run_score("--language", "fr")["overall"]["words"] == 3
    result = run_score("--normalizer", "whisper")
    assert (result["overall"]["words"], result["protocol"]["normalizer"]) == (2, "whisper")
    with pytest.raises(dy.DysarthricError, match="unknown language '12'"):
        dy.score(table, language="12")


@pytest.mark.parametrize(
    ("group", "labels"),
    [
        ("control", "Healthy Controls|CTRL|HC|non-dysarthric|No dysarthria|control_2|0 - normal"),
        ("control", "HealthyControl"),
        ("dysarthric", "Down Syndrome|MS|Huntington's disease"),
        ("dysarthric", "Mild|mod-severe|very low|ALS|Parkinson's disease|3 (severe)|dysarthria"),
        ("unclassified", "0|2|1.0|B|yes|normal to mild|not healthy|near normal|mild?"),
        ("", "|N/A|unknown"),
    ],
)
def test_classify_severity(group, labels):
    assert {label for label in labels.split("|") if classify_severity(label) != group} == set()


def test_ambiguous_severity_is_named_and_in_neither_group(tmp_path):
    rows = [["a", "mild", "up", "cup"], ["b", "HC", "up", "up"], ["c", "4", "up", "up"]]
    result = dy.score(write_table(tmp_path / "t.csv", "speaker severity ref hyp", *rows))
    rates = {name: summary.wer for name, summary in result.by("group").items()}
    assert rates == {"dysarthric": 1, "control": 0, "unclassified": 0}
    for notices in (result.notices, dy.compare([result, result]).notices):
        assert any("neither dysarthric nor control: '4'" in notice for notice in notices)


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (datetime.time(8, 15), "h:mm", "8:15"),
        (datetime.time(20, 5), "[$-409]h:mm\\ AM/PM;@", "8:05 PM"),
        (datetime.timedelta(hours=25, seconds=7), "[h]:mm:ss", "25:00:07"),
        (0.125, "0.0%", "12.5%"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (-3, '"$"#,##0_);[Red]\\("$"#,##0\\)', "-($3)"),
        (7, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$7.00"),
        (9, "#,##0\\ [$€-407]", "9 €"),
        (42, "0000", "0042"),
        (-2.5, "General", "-2.5"),
    ],
)
def test_workbook_text_is_read_as_displayed(tmp_path, value, number_format, expected):
    (row,) = read_table(write_workbook(tmp_path / "t.xlsx", value, number_format), ["hypothesis"])
    assert (row.cells["hypothesis"], row.cells["confidence"]) == (expected, "0.256")


@pytest.mark.parametrize(
    ("value", "number_format"),
    [(datetime.date(2020, 3, 4), "d-mmm"), (0.75, "# ?/?"), (1e20, "General"), (5, "0.00E+00")],
)
def test_unrecoverable_workbook_cell_is_named(tmp_path, value, number_format):
    with pytest.raises(dy.FileError, match="cell B2 is not text"):
        dy.score(write_workbook(tmp_path / "t.xlsx", value, number_format))


@pytest.mark.parametrize("cell", ["-", "--", "\u2014", "?", "#N/A", "."])
def test_placeholder_confidence_is_missing(tmp_path, cell):
    rows = [["up", "up", "-0.5"], ["down", "", cell]]
    result = dy.score(write_table(tmp_path / "t.csv", "ref hyp confidence", *rows))
    assert [row.confidence for row in result.rows] == [-0.5, None]


def test_challenge_manifest_loads_in_place_and_scores(tmp_path):
    audio = "processed/Dev/p1/p1_1_1.wav"
    (tmp_path / audio).parent.mkdir(parents=True)
    soundfile.write(tmp_path / audio, np.zeros(16000), 16000)
    header = "id speaker etiology audio_filepath duration text"
    transcript = "[Name a colour.] (I) I like {w:2} grey twenty two"
    row = ["p1_1_1", "p1", "ALS", audio, 1.0, transcript]
    (utterance,) = dy.load_corpus(write_table(tmp_path / "manifest/Dev.csv", header, row))
    assert (utterance.path, utterance.extra[sap.TRANSCRIPT]) == (tmp_path / audio, transcript)
    assert dy.text.normalize(utterance.text) == "i i like grey twenty two"
    resaved = tmp_path / "manifest/Resaved.csv"
    resaved.write_text(f"Title\n{header.upper().replace(' ', ';')}\n{';'.join(map(str, row))}")
    assert dy.load_corpus(resaved)[0].text == utterance.text
    table = write_table(tmp_path / "t.csv", f"{header} raw_hypos", [*row, "I like a dark gray 22"])
    assert dy.score(table).sap.wer == 0


def test_challenge_normalizer_joins_only_spelled_letters():
    normalize = dy.metrics.sap.normalize
    assert normalize("Am I a B B C fan, Dr. Lee?") == "am i a bbc fan doctor lee"
    assert normalize(sap.references("(I) I know").verbatim) == "i i know"


def test_result_without_normalizer_name_keeps_its_figures(tmp_path):
    rows = [["1", "HC", "-3", "3", "en"], ["2", "HC", "21", "22", "fr"]]
    table = write_table(tmp_path / "t.csv", "id severity ref hyp language", *rows)
    dy.score(table, out=tmp_path / "old", normalizer="standard-1")
    stored = json.loads((tmp_path / "old/results.json").read_text())
    del stored["protocol"]["normalizer"]
    (tmp_path / "old/results.json").write_text(json.dumps(stored))
    old, new = dy.Evaluation.load(tmp_path / "old"), dy.score(table)
    assert (old.by("group")["dysarthric"].wer, new.by("group")["control"].wer) == (1 / 3, 2 / 3)
    comparison = dy.compare({"old": old, "new": new})
    assert comparison.overall.differences["new"].wer == 0
    assert "old was rescored with the normaliser standard-2" in comparison.notices[0]


def test_stored_result_reopens_with_every_figure(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "formats/evaluation-1", tmp_path / "old")
    stored = json.loads((directory / "results.json").read_text())
    assert dy.Evaluation.load(directory).to_dict()["confusions"] == stored["confusions"]


def test_difference_is_exact_when_readings_differ_in_length(tmp_path):
    tables = [
        write_table(tmp_path / f"{index}.csv", "id ref hyp", ["a", "pay $2.30", hypothesis])
        for index, hypothesis in enumerate(["say two thirty", "say two dollars thirty cents"])
    ]
    (difference,) = dy.compare(tables).overall.differences.values()
    assert difference.wer == pytest.approx(1 / 5 - 1 / 3)


def test_stored_ids_with_path_digests_match(tmp_path):
    def score_directory(name, digit):
        rows = [[f"x-{digit * 11}{day}", f"/{name}/{day}/x.wav", "up", day] for day in "ab"]
        return dy.score(write_table(tmp_path / f"{name}.csv", "id audio ref hyp", *rows))

    comparison = dy.compare([score_directory("one", "1"), score_directory("two", "2")])
    assert not any(comparison.left_out.values())


@pytest.mark.parametrize(("second_id", "expected"), [("2", {"Ann"}), ("1", {"Ann", "ann"})])
def test_score_unifies_spellings_of_a_speaker(tmp_path, second_id, expected):
    rows = [["1", "Ann", "up", "up"], [second_id, "ann", "down", "town"]]
    result = dy.score(write_table(tmp_path / "t.csv", "id speaker ref hyp", *rows))
    assert set(result.by("speaker")) == expected
