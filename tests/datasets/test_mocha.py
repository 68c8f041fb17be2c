import shutil

import pytest

from dysarthric import load_corpus
from dysarthric.errors import FileError


def test_load_corpus_reads_speakers_prompts_and_tracks(data):
    corpus = load_corpus(data / "mocha")
    assert (corpus.speakers, len(corpus), corpus.skipped) == (("fsew0", "msak0"), 200, ())
    assert (corpus[1].id, corpus[1].text) == ("fsew0_002", "Is this seesaw safe?")
    tracks = corpus[1].load("ema")
    assert tracks.data.shape[1] == 12
    assert 0 < corpus[1].load().duration - tracks.duration < 0.6  # The articulograph stops first.


def test_load_corpus_finds_prompts_in_sibling_directory(data):
    assert load_corpus(data / "mocha" / "fsew0_v1.1")[1].text == "Is this seesaw safe?"


def test_load_corpus_without_prompts_never_uses_phone_labels(data, tmp_path):
    for path in (data / "mocha" / "fsew0_v1.1").glob("fsew0_001.*"):
        shutil.copy(path, tmp_path)
    with pytest.raises(FileError, match=r"mocha-timit\.txt"):
        load_corpus(tmp_path)
    (utterance,) = load_corpus(tmp_path, needs_texts=False)
    assert (utterance.text, set(utterance.streams)) == ("", {"audio", "ema"})
