import json
from itertools import product

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dysarthric as dy
from dysarthric import cli
from dysarthric.datasets import sap
from dysarthric.errors import DysarthricError
from dysarthric.metrics.sap import Rates, error_rates, normalize

SPEAKER = "0a1b2c3d-0000-4000-8000-00000000000f"


def scored(*pairs):
    return error_rates([sap.references(said) for said, _ in pairs], [heard for _, heard in pairs])


@pytest.mark.parametrize(
    ("markup", "verbatim", "fluent"),
    [
        ("#dis\n[Name a fruit.] A pear [PII]", "A pear", "A pear"),
        ("a fruit.] A pear", "A pear", "A pear"),
        ("a (p- p-) pear (pear)", "a p- p- pear pear", "a pear"),
        ("(cs: go on) fig (ss: sorry)", "go on fig sorry", "go on fig sorry"),
        ("{g: ripe} {w:2} fig {w:} {u: } { }", "ripe * * fig * *", "ripe * * fig * *"),
        ("({g: ri}) fig* at 5:30", "ri fig at 5:30", "fig at 5:30"),
        ("the ~T ~V ~set", "the TV set", "the TV set"),
    ],
)
def test_markup(markup, verbatim, fluent):
    assert sap.references(markup) == (verbatim, fluent)


def test_the_normaliser():
    heard = "Um, it's Zoë's T.V.; we can't, mm, and won't watch 2"
    assert normalize(heard) == "it is zoe's tv we can not and will not watch 2"


@pytest.mark.parametrize(
    ("pairs", "wer", "cer"),
    [
        ([("(ripe) ripe fig", "ripe fig"), ("(ripe) ripe fig", "ripe ripe fig")], 0, 0),
        ([("fig", "one two three four"), ("pear", "pear")], 1 / 2, 3 / 7),
        ([("ripe {w:2} red fig", "ripe old red fog")], 1 / 4, 1 / 16),
        # Both readings fail wholly, so their lengths are averaged.
        ([("(ab ab) ab", ""), ("cd", "cd")], 2 / 3, 5 / 7),
        # Two edits in four words beat one in one.
        ([("(aa bb cc) dd", "aa dd")], 2 / 4, 6 / 11),
        ([("(fig)", "fog")], 1, 1 / 3),
        ([("um", "fig"), ("pear plum", "pear plum")], 1 / 2, 3 / 9),
        ([("um", "")], None, None),
    ],
)
def test_worked_examples(pairs, wer, cer):
    assert scored(*pairs) == Rates(wer, cer)


@given(
    st.lists(st.sampled_from(["fig", "pear", "*"]), max_size=4),
    st.lists(st.sampled_from(["fig", "pear", "plum"]), max_size=4),
)
def test_wildcards_are_filled_as_well_as_possible(said, heard):
    # The common ending keeps the cap away.
    said, heard = [*said, *["end"] * 4], " ".join([*heard, *["end"] * 4])
    outcomes = set()
    for words in product(*({"", *heard.split()} if word == "*" else [word] for word in said)):
        found = jiwer.process_words(" ".join(words), heard)
        outcomes.add((found.substitutions + found.deletions + found.insertions, found.wer))
    best = {wer for errors, wer in outcomes if errors == min(outcomes)[0]}
    assert error_rates([[" ".join(said)] * 2], [heard]).wer in best


def test_mistaken_arguments():
    with pytest.raises(DysarthricError, match="two references"):
        error_rates(["ab"], ["ab"])
    with pytest.raises(DysarthricError, match="0 references but 1"):
        error_rates([], ["ab"])


@pytest.fixture
def corpus(write, tmp_path):
    def item(number, transcript, **more):
        prompt = {"Transcript": transcript, "Category Description": "Fruit"}
        return {"Filename": f"{SPEAKER}_{number}_1.wav", "Prompt": prompt, **more}

    rating = {"Dimension Description": "Intelligibility", "Level": "2"}
    items = [
        item(1, "#dis\n(ripe) ripe fig", Ratings=[rating]),
        item(2, "[Say more.] {u: } pear", Ratings=None),
        *(item(2, "again"), item(3, None), item(4, "[noise]"), item(5, "lost"), None),
    ]
    write(f"SAP/json/Dev/{SPEAKER}.json", json.dumps({"Etiology": "ALS", "Files": items}))
    write(f"SAP/json/Dev/{SPEAKER[:-1]}e.json", '{"Files": [')
    for number in range(1, 5):
        write(f"SAP/Dev/{SPEAKER}/{SPEAKER}_{number}_1_16kHz.wav")
    return dy.load_corpus(tmp_path / "SAP")


def test_the_reader(corpus, reasons):
    assert [(u.id, u.speaker, u.text) for u in corpus] == [
        (f"{SPEAKER}_1_1", SPEAKER, "ripe ripe fig"),
        (f"{SPEAKER}_2_1", SPEAKER, "pear"),
    ]
    known = {"etiology": "ALS", "part": "dev", "category": "Fruit", "intelligibility": "2"}
    assert (
        list(corpus.where(**known)) == list(corpus.where(**{"unknown words": "0"})) == [corpus[0]]
    )
    assert reasons(corpus) == {
        "file listed twice": 1,
        "audio without a transcript": 1,
        "no known words in the transcript": 1,
        "transcript without audio": 2,
        "unreadable JSON file": 1,
    }


def test_evaluations_give_and_keep_the_figures(corpus, hearing, tmp_path):
    result = dy.evaluate(hearing("ripe fig"), corpus, out=tmp_path / "out")
    assert (result.wer, result.sap.wer) == (3 / 4, 1 / 4)
    assert dy.Evaluation.load(tmp_path / "out").sap == result.sap
    for markup in (False, True):
        assert dy.score(tmp_path / "out/hypotheses.csv", sap=markup).sap == result.sap
    assert "two references, capped" in str(result)
    assert "two references, capped" in (tmp_path / "out/report.html").read_text("utf-8")


def test_scoring_a_table_with_markup(write, capsys):
    table = write("heard.csv", "reference,hypothesis\n[Go.] (ripe) ripe fig,ripe fig")
    assert cli.main(["score", str(table), "--sap", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["overall"]["wer"], printed["sap"]["wer"]) == (1 / 3, 0)
    assert dy.score(table).sap is None
