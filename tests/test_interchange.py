import errno
import gzip
import json
import shutil
from collections import Counter
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from dysarthric import cli, load_corpus
from dysarthric.audio import AudioFile
from dysarthric.corpus import Corpus, Utterance, transformed
from dysarthric.datasets import audiofolder, fingerprints, kaldi, lhotse, manifest, nemo, splits
from dysarthric.datasets import torgo as torgo_reader
from dysarthric.datasets.export import export
from dysarthric.datasets.files import list_folder
from dysarthric.datasets.interchange import Clip
from dysarthric.errors import DysarthricError, FileError
from dysarthric.signal import Signal

RATE = 16_000
READERS = {"kaldi": kaldi, "lhotse": lhotse, "nemo": nemo, "audiofolder": audiofolder}
COMMAND, URL = "a command, which is never run", "a URL, which is never fetched"


def record(path, seconds=0.5, rate=RATE, channels=1):
    """Write synthetic noise in place of speech."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(path.name.encode()))
    soundfile.write(path, random.normal(0, 0.1, (int(rate * seconds), channels)), rate)
    return path


def write(folder, **texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_bytes(text.encode())
    return folder


def lines(*documents):
    return "".join(json.dumps(each) + "\n" for each in documents)


def labels(corpus):
    return {
        u.id: (u.speaker, u.text, u.take, u.severity, u.day, u.microphone, dict(u.extra))
        for u in corpus
    }


def reasons(corpus):
    return Counter(item.reason for item in corpus.skipped)


def assert_same_audio(samples, utterance):
    np.testing.assert_allclose(np.ravel(samples), utterance.load().data, atol=2**-15)


@pytest.fixture
def corpus(tmp_path):
    """Awkward labels, two microphones, an altered copy and files of several kinds."""
    extra = {"room name": "café", "duration": "long", "path": "x", "file_name": "y", "word": "NA"}

    def utterance(key, speaker, take, microphone, name, **options):
        streams = {"audio": AudioFile(record(tmp_path / "my clips" / name, **options))}
        text = f'=Say "{take}", naïvely'
        return Utterance(key, speaker, text, take, streams, "mild", "02", microphone, extra)

    first = utterance("a-test-1", "Ann Lee", "t 1", "head", "1.wav")
    quiet = transformed(first, lambda signal: Signal(signal.data / 2, signal.rate))
    others = (
        utterance("a test 1", "Ann Lee", "t 1", "array", "2.flac"),
        utterance("a_test_1", "Ann Lee", "t_1", "", "3.wav", rate=44_100, channels=2),
        utterance("../z", "Ann_Lee", "t3", "", "4.wav"),
        utterance("007", "007", "t4", "", "5.wav"),
    )
    return Corpus((first, replace(quiet, id="quiet"), *others), (), "Study", "Ask first.")


@pytest.fixture(scope="module")
def real_lhotse():
    return pytest.importorskip("lhotse")


@pytest.mark.parametrize("kind", READERS)
class TestEveryFormat:
    def test_round_trip(self, corpus, tmp_path, kind):
        counts = []
        export(corpus, tmp_path / "out", kind, progress=lambda *pair: counts.append(pair))
        again = READERS[kind].load(tmp_path / "out")
        assert labels(again) == labels(corpus)
        assert (again.name, again.terms, again.skipped) == ("Study", "Ask first.", ())
        assert counts[-1] == (6, 6)
        for utterance in corpus:
            twin = again.where(id=utterance.id)[0]
            assert_same_audio(twin.load().data, utterance)
            assert fingerprints.of_take(twin) == fingerprints.of_take(utterance)
        assert (again.where(id="007")[0].path == corpus[-1].path) == (kind != "audiofolder")

    def test_only_its_own_reader_claims_an_export(self, corpus, tmp_path, kind):
        export(corpus[:1], out := tmp_path / "out", kind)
        write(out, cuts_jsonl=lines({"audio": "a.wav", "text": "a plain table"}))
        claims = (kaldi.is_data_folder, lhotse.is_manifest_folder)
        claims += (nemo.is_manifest_folder, audiofolder.is_metadata_folder)
        assert [claim(list_folder(out)) for claim in claims] == [name == kind for name in READERS]

    def test_real_speech(self, data, tmp_path, kind):
        sample = torgo_reader.load(data)[:6]
        export(sample, tmp_path / "out", kind)
        again = READERS[kind].load(tmp_path / "out")
        assert (labels(again), again.terms) == (labels(sample), sample.terms)
        assert set(map(fingerprints.of_audio, again)) == set(map(fingerprints.of_audio, sample))

    def test_overwriting_an_export_with_itself_keeps_its_audio(self, corpus, tmp_path, kind):
        export(corpus, out := tmp_path / "out", kind)
        with pytest.raises(FileError, match="--overwrite"):
            export(corpus, out, kind)
        export(READERS[kind].load(out).where(id="quiet"), out, kind, overwrite=True)
        (only,) = READERS[kind].load(out)
        assert_same_audio(only.load().data, corpus[1])
        assert len(list((out / "audio").iterdir())) == 1


class TestExport:
    def test_nothing_of_the_users_is_deleted(self, corpus, tmp_path):
        with pytest.raises(FileError, match="not an earlier export"):
            export(corpus, tmp_path / "my clips", "kaldi", overwrite=True)
        export(corpus, out := tmp_path / "out", "kaldi")
        write(out, feats_scp="mine")
        with pytest.raises(FileError, match=r"would delete feats\.scp"):
            export(corpus, out, "kaldi", overwrite=True)

    def test_a_full_disk_leaves_the_earlier_export(self, corpus, tmp_path, monkeypatch):
        export(corpus[:2], out := tmp_path / "out", "audiofolder")
        before = sorted(tmp_path.rglob("*"))

        def fail(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(shutil, "copyfile", fail)
        with pytest.raises(FileError, match="no space left"):
            export(corpus, out, "audiofolder", overwrite=True)
        assert sorted(tmp_path.rglob("*")) == before

    def test_unreadable_audio_is_reported(self, corpus, tmp_path):
        corpus[-1].path.write_bytes(corpus[-1].path.read_bytes()[:5000])
        written = export(corpus, tmp_path / "out", "nemo")
        assert reasons(written) == {"the file is cut off or damaged": 1}
        assert len(written) == len(nemo.load(tmp_path / "out")) == 5

    def test_mistakes_are_refused_before_any_writing(self, corpus, tmp_path):
        with pytest.raises(DysarthricError, match="choose from kaldi, lhotse, nemo, audiofolder"):
            export(corpus, tmp_path / "out", "espnet")
        with pytest.raises(DysarthricError, match="have the id '007'"):
            export(corpus.containing([corpus[-1]] * 2), tmp_path / "out", "nemo")
        assert not (tmp_path / "out").exists()

    def test_command(self, tmp_path, capsys):
        record(tmp_path / "a.wav")
        write(tmp_path, m_csv="audio,text\na.wav,plum\ngone.wav,fig\n")
        arguments = ["export", str(tmp_path / "m.csv"), "--format", "kaldi"]
        arguments += ["--out", str(tmp_path / "out")]
        assert [cli.main(arguments + more) for more in ([], [], ["--overwrite"])] == [0, 1, 0]
        assert "Skipped 1: audio file not found" in capsys.readouterr().err
        assert [u.text for u in kaldi.load(tmp_path / "out")] == ["plum"]


class TestKaldi:
    @settings(max_examples=25)
    @given(st.lists(st.tuples(*[st.text("aB-_ .+é2", max_size=3)] * 2), min_size=1, max_size=8))
    def test_files_are_sorted_as_kaldi_requires(self, names):
        clips = [
            Clip("a.wav", RATE, {"id": key, "speaker": speaker, "text": "fig", "take": key})
            for speaker, key in names
        ]
        tables = {
            name: [line.split() for line in data.splitlines()]
            for name, data in kaldi.encode(clips, None).items()
        }
        pairs = tables["utt2spk"]
        keys = [key for key, _ in pairs]
        assert keys == sorted(set(keys)) == [row[0] for row in tables["wav.scp"]]
        assert len(keys) == len(clips)
        assert pairs == [[key, speaker] for speaker, *own in tables["spk2utt"] for key in own]
        assert len(tables["spk2utt"]) == len({speaker for speaker, _ in names})
        assert all(key.startswith(speaker + b"-") for key, speaker in pairs)

    def test_a_recipes_folder(self, tmp_path):
        long = record(tmp_path / "wav" / "long one.wav", 4)
        folder = write(
            tmp_path / "data" / "train",
            wav_scp=f"r wav/long one.wav\r\nc touch {tmp_path}/ran |\nk a.ark:12\n",
            segments="a r 0 1\nb\tr 1 2\nc r 3 -1\nd c 0 1\ne k 0 1\nf r 2 1\ng x 0 1\nh r 1\n",
            text="\ufeffa fig\nb fig\nc  ripe plum \n\nd x\ne x\nf x\ng x\nh x\ni x",
            spk2utt="S1 a b\nS2 c\n",
            spk2gender="S1 f\n",
        )
        shutil.copytree(folder, tmp_path / "copy")
        (tmp_path / "copy").rename(folder / "split1")
        found = kaldi.load(folder)
        assert [(u.id, u.speaker, u.text, u.extra["gender"]) for u in found] == [
            ("a", "S1", "fig", "f"),
            ("b", "S1", "fig", "f"),
            ("c", "S2", "ripe plum", ""),
        ]
        assert_same_audio(soundfile.read(long)[0][3 * RATE :], found[2])
        assert len(reasons(found)) == len(found.skipped) == 6
        assert reasons(found)[COMMAND] == 1
        assert not (tmp_path / "ran").exists()
        assert not set(fingerprints.every(found[0])) & set(fingerprints.every(found[1]))
        assert not splits.audit(found[:1], found[1:]).takes

    def test_perturbed_copies_keep_their_take_and_speaker(self, tmp_path):
        record(tmp_path / "a.wav"), record(tmp_path / "b.wav")
        write(tmp_path, wav_scp="a a.wav\nsp-a b.wav", text="a fig\nsp-a fig")
        write(tmp_path, utt2spk="a S\nsp-a sp-S", utt2uniq="a a\nsp-a a")
        assert [(u.take, u.speaker) for u in kaldi.load(tmp_path)] == [("a", "S")] * 2

    @pytest.mark.parametrize(
        ("texts", "cause"),
        [
            ({"wav_scp": "a sox a.wav - |", "text": "a fig"}, COMMAND),
            ({"wav_scp": "a a.wav"}, "text: no such file"),
            ({"wav_scp": "a a.wav", "text": "a fig\na plum"}, "lines 1 and 2 disagree"),
            ({"wav_scp": "a a.wav", "text": "a fig", "utt2labels": "a 1"}, "no JSON object"),
        ],
    )
    def test_errors(self, tmp_path, texts, cause):
        with pytest.raises(FileError, match=cause):
            kaldi.load(write(tmp_path, **texts))


class TestNemo:
    def test_offsets(self, tmp_path):
        samples = soundfile.read(record(tmp_path / "a.wav", 3))[0]
        whole = record(tmp_path / "b.wav")
        parts = [("a.wav", None, 1), ("a.wav", 1.5, 1), ("b.wav", 0, 0.5), ("a.wav", 1.5, 1.0)]
        parts += [("a.wav", -1, 2), ("a.wav", "nan", 1), ("s3://bucket/a.wav", 0, 1)]
        keys = ("audio_filepath", "offset", "duration")
        rows = ({**dict(zip(keys, part, strict=True)), "text": "fig"} for part in parts)
        table = write(tmp_path, train_json=lines(*rows)) / "train.json"
        found = nemo.load(table)
        assert reasons(found) == {"duplicate row": 1, "invalid start or end time": 2, URL: 1}
        assert [u.path for u in found] == [None, None, whole]
        assert_same_audio(samples[:RATE], found[0])
        assert_same_audio(samples[24_000:40_000], found[1])
        assert len({u.take for u in found}) == 3
        assert [u.id for u in manifest.load(table)] == [u.id for u in found]


class TestLhotse:
    def test_lhotse_opens_our_manifests(self, real_lhotse, corpus, tmp_path):
        export(corpus, out := tmp_path / "out", "lhotse")
        kinds = ("recordings", "supervisions", "cuts")
        *pair, cuts = (real_lhotse.load_manifest(out / f"{kind}.jsonl.gz") for kind in kinds)
        real_lhotse.validate_recordings_and_supervisions(*pair, read_data=True)
        for cut, utterance in zip(cuts, corpus, strict=True):
            real_lhotse.validate(cut)
            (said,) = cut.supervisions
            assert (said.text, said.speaker) == (utterance.text, utterance.speaker)
            assert said.take == utterance.take
            assert_same_audio(cut.load_audio(), utterance)

    def test_lhotse_opens_our_kaldi_folder(self, real_lhotse, corpus, tmp_path):
        export(corpus, out := tmp_path / "out", "kaldi")
        recordings, supervisions, _ = real_lhotse.load_kaldi_data_dir(out, RATE)
        for said, utterance in zip(supervisions, sorted_as_written(out, corpus), strict=True):
            assert said.text == utterance.text
            assert_same_audio(recordings[said.recording_id].load_audio(), utterance)

    @pytest.mark.parametrize("form", ["pair", "cuts", "trimmed", "windows", "kaldi"])
    def test_we_open_what_lhotse_wrote(self, real_lhotse, tmp_path, form):
        channels = 1 if form == "kaldi" else 2
        recording = real_lhotse.Recording.from_file(record(tmp_path / "r.wav", 4, RATE, channels))
        said = [
            real_lhotse.SupervisionSegment(
                f"u{n}", "r", start, 1.2, n % channels, "fig", speaker=f"S{n}", custom={"day": n}
            )
            for n, start in enumerate([0.1, 1.4, 2.7])
        ]
        recordings = real_lhotse.RecordingSet.from_recordings([recording])
        supervisions = real_lhotse.SupervisionSet.from_segments(said)
        cuts = real_lhotse.CutSet.from_manifests(recordings, supervisions)
        (out := tmp_path / "out").mkdir()
        if form == "pair":
            recordings.to_file(out / "x_recordings_dev.jsonl.gz")
            supervisions.to_file(out / "x_supervisions_dev.jsonl.gz")
            assert len(lhotse.load(out / "x_recordings_dev.jsonl.gz")) == 3
        elif form == "kaldi":
            real_lhotse.kaldi.export_to_kaldi(recordings, supervisions, out)
        else:
            cuts = cuts.trim_to_supervisions() if form == "trimmed" else cuts
            (cuts.cut_into_windows(2) if form == "windows" else cuts).to_file(out / "cuts.jsonl")
        found = (kaldi if form == "kaldi" else lhotse).load(out)
        for utterance, each in zip(found, said, strict=True):
            assert (utterance.id, utterance.speaker) == (each.id, each.speaker)
            assert utterance.day == ("" if form == "kaldi" else str(each.day))
            assert_same_audio(recording.load_audio(each.channel, each.start, 1.2), utterance)

    def test_audio_that_is_not_simply_a_file_is_skipped(self, real_lhotse, corpus, tmp_path):
        export(corpus[:1], tmp_path / "out", "lhotse")
        (cut,) = real_lhotse.load_manifest(tmp_path / "out" / "cuts.jsonl.gz")
        items = [each.to_dict() for each in (cut, cut, cut, cut.perturb_speed(1.1), cut.pad(2))]
        items[1]["recording"]["sources"][0].update(type="command", source=f"touch {tmp_path}/ran")
        items[2]["recording"]["sources"][0].update(type="url", source="s3://bucket/a.wav")
        found = lhotse.load(write(tmp_path, mine_jsonl=lines(*items)) / "mine.jsonl")
        assert [u.path for u in found] == [corpus[0].path]
        assert reasons(found).keys() > {COMMAND, URL}
        assert len(reasons(found)) == 4
        assert not (tmp_path / "ran").exists()

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (gzip.compress(b'{"id": 1}\n' * 99)[:-20], "cut off"),
            (gzip.compress(b"\n[1]\n"), "line 2 is not one whole JSON object"),
            (gzip.compress(b'{"id": 1, "supervisions": 3}'), "line 1 is not a Lhotse cut"),
            (gzip.compress(b'{"recording_id": "r"}'), "need their recordings"),
        ],
        ids=["cut", "list", "shape", "alone"],
    )
    def test_errors(self, tmp_path, content, cause):
        (path := tmp_path / "supervisions.jsonl.gz").write_bytes(content)
        with pytest.raises(FileError, match=cause):
            lhotse.load(path)


def sorted_as_written(folder, corpus):
    written = (folder / "utt2labels").read_text().splitlines()
    return [corpus.where(id=json.loads(line.split(" ", 1)[1])["id"])[0] for line in written]


class TestAudiofolder:
    @pytest.fixture
    def datasets(self, monkeypatch):
        module = pytest.importorskip("datasets")
        monkeypatch.setattr(module.config, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(module.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        return module

    def test_datasets_opens_a_moved_export(self, datasets, corpus, tmp_path):
        export(corpus, tmp_path / "out", "audiofolder")
        out = (tmp_path / "out").rename(tmp_path / "moved")
        # Without torchcodec, the library gives audio only as a stream of undecoded tables.
        options = {"cache_dir": str(tmp_path / "cache"), "streaming": True}
        parts = datasets.load_dataset("audiofolder", data_dir=str(out), **options)
        assert list(parts) == ["train"]
        rows = [table.to_pylist()[0] for table in parts["train"].decode(False).with_format("arrow")]
        for row, utterance in zip(rows, corpus, strict=True):
            for name in ("id", "text", "speaker", "take", "day", "room name"):
                assert row[name] == utterance.label(name)
            assert_same_audio(soundfile.read(row["audio"]["path"])[0], utterance)

    def test_we_open_what_datasets_wrote(self, datasets, tmp_path):
        for part, save in (("train", "to_json"), ("test", "to_csv")):
            record(tmp_path / part / "a.wav")
            table = datasets.Dataset.from_dict({"file_name": ["a.wav"], "transcription": ["é, a"]})
            name = "metadata.csv" if save == "to_csv" else "metadata.jsonl"
            getattr(table, save)(tmp_path / part / name)
        found = audiofolder.load(tmp_path)
        assert [(u.text, u.extra["part"]) for u in found] == [("é, a", "test"), ("é, a", "train")]


def test_reading_leaves_a_users_own_hidden_folder_alone(tmp_path):
    write(tmp_path / ".corpus.draft", notes="mine")
    with pytest.raises(FileError):
        load_corpus(tmp_path / "corpus" / "typo.csv")
    assert (tmp_path / ".corpus.draft" / "notes").read_text() == "mine"


def test_an_export_that_was_moved_aside_comes_back_into_an_empty_folder(corpus, tmp_path):
    export(corpus, tmp_path / "out", "nemo")
    (tmp_path / ".out.draft" / "new").mkdir(parents=True)
    (tmp_path / "out").rename(tmp_path / ".out.draft" / "old")
    (tmp_path / "out").mkdir()
    (listed,) = (path.name for path in (tmp_path / ".out.draft" / "old").glob("[!.]*.json*"))
    assert len(load_corpus(tmp_path / "out" / listed)) == len(corpus)


@pytest.mark.parametrize("named", ["parts", "parts/b", "link"])
def test_an_export_that_was_moved_aside_comes_back_however_it_is_named(corpus, tmp_path, named):
    parts = tmp_path / "parts"
    export(corpus.containing(corpus[:1]), parts / "a", "audiofolder")
    export(corpus.containing(corpus[1:]), parts / "b", "audiofolder")
    (tmp_path / "link").symlink_to(parts / "b")
    path = tmp_path / named
    expected = [u.path for u in load_corpus(path, needs_texts=False)]
    (parts / ".b.draft" / "new").mkdir(parents=True)
    (parts / "b").rename(parts / ".b.draft" / "old")
    if named == "parts/b":
        (parts / "b").mkdir()
    assert [u.path for u in load_corpus(path, needs_texts=False)] == expected


def test_an_export_loads_in_order_so_that_a_shared_generator_repeats(corpus, tmp_path):
    threads = set()
    noting = [transformed(u, lambda clip: threads.add(get_ident()) or clip) for u in corpus]
    export(corpus.containing(noting), tmp_path / "out", "nemo")
    assert threads == {get_ident()}
