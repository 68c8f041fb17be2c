import csv
import json
from pathlib import Path

import pytest

import dysarthric as dy
from dysarthric.errors import FileError

CLIP = "F02_B1_C1_M2.wav"
LISTINGS = {
    "wav.scp": f"a {CLIP}\n",
    "train.json": json.dumps({"audio_filepath": CLIP, "text": "fig"}),
    "metadata.csv": f"file_name,text\n{CLIP},fig",
}


@pytest.mark.parametrize("name", ["nemours.csv", "homeservice.csv"])
def test_the_example_manifests_load(name, write):
    text = (Path(__file__).parents[2] / "examples" / name).read_text()
    rows = list(csv.DictReader(text.splitlines()))
    for row in rows:
        write(row["audio"])
    corpus = dy.load_corpus(write(name, text))
    assert [{label: u.label(label) for label in rows[0] if label != "audio"} for u in corpus] == [
        {label: value for label, value in row.items() if label != "audio"} for row in rows
    ]


@pytest.mark.parametrize("name", LISTINGS)
def test_a_toolkits_listing_wins_over_the_names_of_its_clips(name, write, tmp_path):
    write(f"train/{CLIP}")
    write("train/text", "a fig\n")
    listing = write(f"train/{name}", LISTINGS[name])
    for path in (listing, listing.parent, tmp_path):
        assert [u.text for u in dy.load_corpus(path)] == ["fig"]


def test_two_corpora_are_refused(write, tmp_path):
    write(f"a/{CLIP}")
    write("b/f01_1_no.wav")
    with pytest.raises(FileError, match="holds both UASpeech and EasyCall"):
        dy.load_corpus(tmp_path)
