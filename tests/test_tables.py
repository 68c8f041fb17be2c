import csv
import datetime
import io
import json
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dysarthric.errors import FileError
from dysarthric.experiments.imported import read_systems
from dysarthric.tables import MAX_BYTES, MAX_ROWS, format_csv, read_table

HEADER = ["audio", "text", "speaker"]
ROWS = [
    ["a.wav", 'plums, pears; and "figs"', "Zoë"],
    ["b.wav", "NA", "007"],
    ["c.wav", "null", ""],
    ["d.wav", "true \u2013 it\u2019s €5", "1"],
]
EXPECTED = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, required=("audio", "text"), aliases=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [row.cells for row in read_table(path, required, aliases)]

    return read


def delimited(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(rows)
    return output.getvalue()


def workbook(*sheets, edit=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book.worksheets[-1])
    output = io.BytesIO()
    book.save(output)
    return output.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_separators_line_ends_and_encodings(read, separator, newline, encoding):
    text = delimited([HEADER, *ROWS], delimiter=separator, lineterminator=newline)
    assert read(text.encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "sep=:\r\n" + delimited([HEADER, *ROWS], delimiter=":"),
        '"Audio, text; 5 inch reels\n\n' + delimited([HEADER, *ROWS]),
        delimited([[" AUDIO ", "Text", "Speaker\xa0"], [], *ROWS, ["", "", ""]]),
        delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
        delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
        delimited([HEADER, *([*row, ""] for row in ROWS)]),
        delimited([["", *row, ""] for row in (HEADER, *ROWS)]),
        delimited([HEADER, *([cell for cell in row if cell] for row in ROWS)]),
        "\n\n".join(map(json.dumps, EXPECTED)),
        workbook([["Read me"]], [], [["Recordings"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    ],
    ids=range(10),
)
def test_untidy_tables_read_like_clean_ones(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("audio,text\na,plums, pears\n", "line 2 has 3 cells but the header has 2"),
        ("audio,text,speaker\na,fig,S\nb,plums, pears,\n", "line 3 has 4 cells"),
        ("audio,text,speaker\nb,plums, pears,\na,fig,S\n", "line 3 has 3 cells"),
        ("audio,speaker,text\na,plums\n", "line 2 has 2 cells"),
        ("audio,text\na\n", "line 2 has 1 cell "),
        ('audio,text\na,"plums\nb,pears\n', "line 2: a quotation mark"),
        ('audio,text\na,"plums\nb,figs\nc,pears"\n', "line 2: a quotation mark"),
        ('audio,text\na,"plums" too\n', "line 2: a quotation mark"),
        ("audio,text,Text\n", "2 columns are named 'text'"),
        ("Title\naudio;words\n", "no column named 'text'; the likeliest header is 'audio, words'"),
        ("", "empty"),
        (b"RIFF\0\0\0\0WAVE", "not a table"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), "save it as plain xlsx"),
        (workbook([HEADER])[:-40], "not a readable xlsx"),
        (workbook([HEADER], [HEADER]), "both hold such a table"),
        ('{"audio": "a", "text": "b"}\n{"audio": "c"', "line 2 is not one whole JSON object"),
        ('# clips\n{"audio": "a", "text": "b"}', "line 1 is not one whole JSON object"),
        ('{"audio": "a", "text": "b", "text": "c"}', "2 columns are named 'text'"),
        ('{"audio": "a"}', "line 1 has no key named 'text'"),
        ('{"audio": ' + "[" * 100_000, "line 1 is not"),
    ],
    ids=range(20),
)
def test_ambiguous_tables_are_refused_with_the_cause(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_unquoted_tsv_keeps_its_quotation_marks(read):
    texts = ['"Plums', '"Figs," she said', 'and pears"']
    rows = read("audio\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
    assert [row["text"] for row in rows] == texts
    assert len(read('audio\ttext\na\t"Plums\nb\tpears"\n')) == 2


def test_lines_are_numbered_as_in_an_editor(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text('Title\n\naudio,text\na,"two\nlines"\n\nb,one\n')
    rows = [(row.line, row.cells["text"]) for row in read_table(path, ["audio", "text"])]
    assert rows == [(4, "two\nlines"), (7, "one")]


def test_aliases_give_way_to_the_real_name(read):
    aliases = {"audio": ["file name"], "text": ["prompt", "sentence"]}
    assert read("File_Name,Prompt,Text\na,b,c", aliases=aliases) == [
        {"audio": "a", "prompt": "b", "text": "c"}
    ]
    with pytest.raises(FileError, match="both 'prompt' and 'sentence' could be the text"):
        read("audio,prompt,sentence\na,b,c", aliases=aliases)


def test_workbook_values_read_as_shown(read):
    values = [1, 2.0, 0.1 + 0.2, 123456789012, True, datetime.date(2024, 1, 31), "#N/A"]
    rows = read(workbook([["audio", "text"], *(["a", value] for value in values)]))
    shown = ["1", "2", "0.3", "123456789012", "TRUE", "2024-01-31", "#N/A"]
    assert [row["text"] for row in rows] == shown


def test_merged_labels_side_notes_and_hidden_sheets(read):
    rows = [HEADER, ["a", "fig", "S1"], ["b", "pear", None, "noisy"]]
    merged = read(workbook(rows, edit=lambda sheet: sheet.merge_cells("C2:C3")))
    assert merged[1] == {"audio": "b", "text": "pear", "speaker": "S1", "column 4": "noisy"}
    hidden = workbook([HEADER, *ROWS], rows, edit=lambda s: setattr(s, "sheet_state", "hidden"))
    assert read(hidden) == EXPECTED


def test_json_values_become_text(read):
    line = '{"Audio": "a", "text": 1.50, "n": null, "ok": true, "tags": [1, {"k": "é"}]}'
    assert read(line) == [
        {"audio": "a", "text": "1.50", "n": "", "ok": "true", "tags": '[1, {"k": "é"}]'}
    ]


def test_a_large_table_with_a_long_cell_is_read(read):
    rows = read("audio,text\n" + "a,b\n" * 200_000 + f'c,"{"d" * 200_000}"\n')
    assert (len(rows), len(rows[-1]["text"])) == (200_001, 200_000)


def test_limits(read, tmp_path):
    with pytest.raises(FileError, match="rows"):
        read("audio,text\n" + "a,b\n" * MAX_ROWS)
    with pytest.raises(FileError, match="cells"):
        read("audio,text" + "," * 10_000 + "\n" + "a,b\n" * 10_000)
    with pytest.raises(FileError, match="limit"):
        read(workbook([HEADER], edit=lambda sheet: sheet.cell(MAX_ROWS, 16_384, "stray")))
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(FileError, match="larger than"):
        list(read_table(tmp_path / "huge.csv", HEADER))


@pytest.mark.parametrize(("claimed", "message"), [(MAX_BYTES + 1, "unpacked"), (10, "damaged")])
def test_a_zip_bomb_is_refused_whatever_size_it_claims(read, claimed, message):
    bomb = io.BytesIO(workbook([HEADER, *ROWS]))
    with zipfile.ZipFile(bomb, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**20))
        archive.getinfo("xl/padding.xml").file_size = claimed
    with pytest.raises(FileError, match=message):
        read(bomb.getvalue())


awkward_text = st.text("'\"=+-@,;\t\r\n a") | st.text()


@given(st.lists(st.tuples(awkward_text, awkward_text).filter(any)))
def test_written_text_comes_back_exactly(read, rows):
    cells = read(format_csv(["audio", "text"], rows))
    assert [(row["audio"], row["text"]) for row in cells] == rows


@given(st.lists(st.tuples(awkward_text, awkward_text)), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_separator_the_spreadsheet_expects(rows, separator):
    text = format_csv(["id", "a", "b"], [("x", *row) for row in rows]).decode("utf-8-sig")
    cells = [
        c for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) for c in row
    ]
    assert not [cell for cell in cells if re.match(r" *[=+\-@]", cell)]


def test_written_numbers_stay_numbers():
    assert (
        format_csv(["a", "b", "c"], [[-1.5, None, "-x"]]) == b"\xef\xbb\xbfa,b,c\r\n-1.5,,'-x\r\n"
    )


def test_a_listener_is_one_system_however_the_accent_is_coded(tmp_path):
    rows = "id,listener,hypothesis\na,Zo\u00eb,x\nb,Zoe\u0308,y\na,Ann,x\nb,Ann,z\n"
    (tmp_path / "heard.csv").write_text(rows, "utf-8")
    systems = read_systems(tmp_path / "heard.csv")
    assert {name: len(each.rows) for name, each in systems.items()} == {"Zo\u00eb": 2, "Ann": 2}
