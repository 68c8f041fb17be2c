"""Identifiers, duplicates, speakers and languages of corpora that are listed in tables."""

import gzip
import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from dysarthric import load_corpus
from dysarthric.datasets import export, fingerprints, locales, splits
from dysarthric.errors import DysarthricError


def write_noise(path, seed, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).integers(-9000, 9000, 8000).astype(np.int16)
    soundfile.write(path, samples, 16_000, **options)


def load_manifest(directory, header, seeds_by_row):
    for row, seed in seeds_by_row.items():
        write_noise(directory / row.split(",")[0], seed)
    (directory / "m.csv").write_text("\n".join([header, *seeds_by_row]))
    return load_corpus(directory / "m.csv")


def get_identifiers(corpus):
    return [(utterance.id, utterance.take) for utterance in corpus]


def test_default_identifiers_survive_moving(tmp_path):
    rows = {"x/a.wav,fig,,": 0, "y/a.wav,fig,,": 0, "z/a.wav,fig,,": 1, "b.wav,fig,0.1,0.2": 2}
    rows |= {"headMic/c.wav,fig,,": 3, "arrayMic/c.wav,fig,,": 4}
    corpus = load_manifest(tmp_path / "one", "audio,text,offset,duration", rows)
    moved = load_corpus((tmp_path / "one").rename(tmp_path / "two"))
    assert get_identifiers(moved) == get_identifiers(corpus)
    assert (len({u.id for u in moved}), len({u.take for u in moved})) == (6, 5)


def test_audit_separates_corpora_with_equal_names_and_sizes(tmp_path):
    first, second = (
        load_manifest(tmp_path / str(n), "audio,text", {"a.wav,fig": n}) for n in (0, 1)
    )
    assert not splits.audit(first, second).takes


def test_other_microphone_matches_fingerprint_of_path_derived_take(tmp_path):
    head = load_manifest(tmp_path, "audio,text", {"headMic/a.wav,fig": 0})
    array = load_manifest(tmp_path, "audio,text", {"arrayMic/a.wav,fig": 1})
    digest = hashlib.blake2s(bytes(tmp_path / "Mic" / "a.wav"), digest_size=6).hexdigest()
    stored = fingerprints.of_take(replace(head[0], take=f"a-{digest}"))
    assert stored in fingerprints.every(array[0])
    assert splits.audit(head, array).takes


@pytest.mark.parametrize(
    ("copy_name", "copy_text"),
    [("{} (1).wav", "word {}"), ("b{}.flac", "word {}"), ("b{}.wav", "{}x"), ("{}.ogg", "word {}")],
)
def test_splits_keep_duplicates_together_and_audit_finds_them(tmp_path, copy_name, copy_text):
    rows = {f"{n}.wav,word {n},{n}": n for n in range(6)}
    rows |= {f"{copy_name.format(n)},{copy_text.format(n)},{n}": n for n in range(6)}
    corpus = load_manifest(tmp_path, "audio,text,seed", rows)
    assert splits.audit(corpus[:6], corpus[6:]).takes.fraction == 1
    partitions = [splits.by_take(corpus, 0.5), splits.by_prompt(corpus, 0.5)]
    for train, test in [*partitions, *splits.prompt_folds(corpus, 3)]:
        assert train.grouped("seed").keys().isdisjoint(test.grouped("seed"))


def test_audit_finds_same_segment_of_copied_file(tmp_path):
    rows = {"a.wav,fig,0,0.2": 0, "b.wav,fig,0,0.2": 0, "b.wav,fig,0.25,0.2": 0}
    corpus = load_manifest(tmp_path, "audio,text,offset,duration", rows)
    assert splits.audit(corpus[:1], corpus[1:]).takes.values == (corpus[1].take,)


def test_by_day_keeps_copy_of_training_recording_out_of_test_set(tmp_path):
    rows = {"a.wav,fig,1": 0, "b.wav,fig,2": 0, "c.wav,fig,2": 1}
    train, test = splits.by_day(load_manifest(tmp_path, "audio,text,day", rows))
    assert (len(train), [u.path.name for u in test]) == (2, ["c.wav"])


def test_leave_one_speaker_out_refuses_one_recording_with_two_speakers(tmp_path):
    corpus = load_manifest(tmp_path, "audio,text,speaker", {"a.wav,fig,A": 0, "b.wav,fig,B": 0})
    with pytest.raises(DysarthricError, match=r"'a-.*' and 'b-.*' are one take or the same audio"):
        splits.leave_one_speaker_out(corpus)


def test_speaker_spellings_are_one_speaker(tmp_path):
    names = ["ann lee", "Ann Lee", "AnnLee", "Bo"]
    rows = {f"{n}.wav,fig,{name}": n for n, name in enumerate(names)}
    corpus = load_manifest(tmp_path, "audio,text,speaker", rows)
    assert corpus.speakers == ("Ann Lee", "Bo")
    raw = corpus.containing(replace(u, speaker=s) for u, s in zip(corpus, names, strict=True))
    folds = splits.leave_one_speaker_out(raw)
    assert {name: len(fold.test) for name, fold in folds} == {"Ann Lee": 3, "Bo": 1}
    assert splits.audit(raw[:1], raw[1:]).speakers.values == ("Ann Lee",)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[("de", "de"), ("DE", "de"), ("zh-HK", "zh-HK"), ("<|it|>", "it"), ("German", "de")],
        *[("American English", "en"), ("English (UK)", "en"), ("Mandarin", "zh")],
        *[("", "en"), ("en.", "en"), ("unknown", "en"), ("Yoloxochitl", "mis")],
    ],
)
def test_kaldi_reads_language_and_drops_tags(tmp_path, value, expected):
    write_noise(tmp_path / "a.wav", 0)
    tables = {"wav.scp": "a.wav", "text": "<SPOKEN_NOISE> fig [noise] <UNK>", "utt2lang": value}
    for name, content in tables.items():
        (tmp_path / name).write_text(f"a {content}\n")
    (utterance,) = load_corpus(tmp_path)
    assert (utterance.text, locales.language_of(utterance.extra)) == ("fig", expected)


def test_exports_state_language_in_each_toolkits_field(tmp_path):
    corpus = load_manifest(tmp_path, "audio,text,locale", {"a.wav,Feige,de": 0})
    for name in ("kaldi", "lhotse", "nemo"):
        export(corpus, tmp_path / name, name)
        assert load_corpus(tmp_path / name)[0].extra["locale"] == "de"
    assert (tmp_path / "kaldi/utt2lang").read_text().split()[1] == "de"
    assert json.loads((tmp_path / "nemo/manifest.jsonl").read_text())["lang"] == "de"
    supervision = gzip.decompress((tmp_path / "lhotse/supervisions.jsonl.gz").read_bytes())
    assert json.loads(supervision)["language"] == "de"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["cuts.json", "cuts.json.gz"])
def test_lhotse_reads_json_array(tmp_path, name, indent):
    corpus = load_manifest(tmp_path, "audio,text,language", {"a.wav,Feige,German": 0})
    export(corpus, directory := tmp_path / "cuts", "lhotse")
    cut = json.loads(gzip.decompress((directory / "cuts.jsonl.gz").read_bytes()))
    shutil.rmtree(directory)
    directory.mkdir()
    del cut["supervisions"][0]["custom"]
    content = json.dumps([cut], indent=indent).encode()
    (directory / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    for path in (directory, directory / name):
        assert [(u.text, u.extra["locale"]) for u in load_corpus(path)] == [("Feige", "de")]


@pytest.mark.parametrize("duration", [{}, {"duration": None}, {"duration": 0}])
def test_nemo_offset_without_duration_reads_rest_of_file(tmp_path, duration):
    write_noise(tmp_path / "a.wav", 0)
    row = {"audio_filepath": "a.wav", "offset": 0.125, "text": "fico", "lang": "it", **duration}
    (tmp_path / "train.json").write_text(json.dumps(row))
    (utterance,) = load_corpus(tmp_path)
    expected, _ = soundfile.read(tmp_path / "a.wav", start=2000, dtype="float32")
    assert np.array_equal(utterance.load().data, expected)
    assert utterance.extra["locale"] == "it"


def test_time_aligned_text_with_tags_is_skipped(tmp_path):
    write_noise(tmp_path / "a.wav", 0)
    write_noise(tmp_path / "b.wav", 1)
    (tmp_path / "m.csv").write_text('audio,text\na.wav,fig\nb.wav,"0 0.2 <sil>\n0.2 0.5 fig"')
    assert [utterance.text for utterance in load_corpus(tmp_path / "m.csv")] == ["fig"]
