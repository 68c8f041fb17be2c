import shutil
import subprocess
import sys
import zlib
from collections import Counter

import numpy as np
import pytest
import soundfile

from dysarthric.corpus import CONTROL
from dysarthric.datasets import librispeech, load_corpus, manifest, splits, torgo
from dysarthric.errors import DysarthricError, FileError


def record(path, seconds=0.5):
    """Write synthetic noise, different for each path, in place of speech."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(bytes(path)))
    soundfile.write(path, rng.normal(0, 0.1, int(16_000 * seconds)), 16_000)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def add_take(session, number, prompt):
    write(session / "prompts" / f"{number}.txt", prompt)
    for microphone in ("wav_arrayMic", "wav_headMic"):
        record(session / microphone / f"{number}.wav")


def reasons(corpus):
    return Counter(item.reason for item in corpus.skipped)


def labels(corpus):
    return [(u.id, u.take, u.speaker, u.day, u.microphone, u.severity) for u in corpus]


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "corpora" / "TORGO"
    add_take(root / "M/M01/Session1", "0001", "quince")
    add_take(root / "M/M01/Session2_3", "0001", "damson")
    add_take(root / "FC/FC02/Session3", "0001", "medlar")
    return root


class TestTorgo:
    def test_real_sample_matches_the_reference(self, data, torgo_reference):
        corpus = torgo.load(data / "torgo")
        # The reference leaves out the words that came with a hint.
        found = {u.path: u.speaker for u in corpus.where(hint="")}
        assert found == {data.absolute() / r["audio"]: r["speaker"] for r in torgo_reference}
        assert all(u.text.isalpha() for u in corpus if u.extra["hint"])
        on_disk = {str(p) for p in (data.absolute() / "torgo").glob("*/*/*/wav_*/*")}
        assert on_disk == {str(u.path) for u in corpus} | {s.item for s in corpus.skipped}

    def test_real_sample_has_the_same_labels_through_a_manifest(self, data):
        listed = load_corpus(data / "torgo_reference.csv")
        assert sorted(labels(listed)) == sorted(labels(torgo.load(data / "torgo").where(hint="")))

    @pytest.mark.parametrize("level", ["..", ".", "M", "M/M01", "M/M01/Session2_3"])
    def test_every_level_gives_the_same_labels(self, tree, level, monkeypatch):
        monkeypatch.chdir(tree / level)
        assert labels(load_corpus(".").where(day="2_3")) == [
            ("M01-2_3-0001-head", "M01-2_3-0001", "M01", "2_3", "head", "severe"),
            ("M01-2_3-0001-array", "M01-2_3-0001", "M01", "2_3", "array", "severe"),
        ]

    def test_a_speaker_unpacked_twice_counts_once(self, tree):
        before = labels(torgo.load(tree))
        shutil.copytree(tree / "M/M01", tree / "M01")
        (tree / "M" / "loop").symlink_to(tree)
        corpus = torgo.load(tree)
        assert labels(corpus) == before
        assert reasons(corpus) == {"same clip in another folder": 4}

    @pytest.mark.parametrize(
        ("shown", "text", "hint"),
        [
            ('bow [as in "tie a bow"]', "bow", 'as in "tie a bow"'),
            ("bow [as in tie a", "bow", "as in tie a"),
            ("Ripe\x1b[D\x1b[C plums fell. \r\n", "Ripe plums fell.", ""),
            ("\ufeffan Xray of a quince", "an X-ray of a quince", ""),
        ],
    )
    def test_prompts_are_cleaned(self, tmp_path, shown, text, hint):
        add_take(tmp_path / "F03/Session1", "0001", shown)
        assert {(u.text, u.extra["hint"]) for u in torgo.load(tmp_path)} == {(text, hint)}

    def test_faults_are_counted(self, tree):
        session = tree / "M/M01/Session1"
        for number, prompt in enumerate(
            ["[hum a tune]", "input/images/a.jpg", "b.PNG", "XXX", " "]
        ):
            add_take(session, f"001{number}", prompt)
        for number in range(2, 7):
            write(session / f"prompts/000{number}.TXT", "sloe")
        head = session / "wav_headMic"
        write(head / "0002.wav", "")
        write(head / "0003.wav", "not audio")
        record(head / "0004.flac", seconds=0.008)
        write(head / "0005.wav", "")
        record(head / "0005.FLAC")
        record(head / "0001.flac")
        record(head / "0007.WAV")
        write(head / "._0001.wav", "resource fork")
        write(session / "prompts/._0001.txt", "resource fork")
        write(tree / "__MACOSX/M/M01/Session1/prompts/0001.txt", "resource fork")
        corpus = torgo.load(tree)
        kept = corpus.where(day="1", microphone="head")
        assert [u.path.name for u in kept] == ["0001.wav", "0005.FLAC"]
        assert reasons(corpus) == {
            "instruction, not words": 2,
            "picture description, not transcribed": 4,
            "take discarded by the corpus's makers": 2,
            "empty prompt": 2,
            "empty audio file": 2,
            "unreadable audio file": 1,
            "too short to hold speech": 1,
            "same clip in another format": 1,
            "audio without a prompt": 1,
            "prompt without audio": 1,
        }

    def test_severities_can_be_overridden(self, tree):
        corpus = torgo.load(tree, severities={"m01": "moderate"})
        assert {u.speaker: u.severity for u in corpus} == {"M01": "moderate", "FC02": CONTROL}
        with pytest.raises(DysarthricError, match="no speaker 'M1'"):
            torgo.load(tree, severities={"M1": "mild"})

    def test_a_folder_of_an_unknown_speaker_is_not_guessed(self, tmp_path):
        add_take(tmp_path / "Session1", "0001", "sloe")
        with pytest.raises(FileError, match="not inside a speaker's folder"):
            torgo.load(tmp_path / "Session1")

    @pytest.mark.parametrize(
        ("path", "id"),
        [
            (r"D:\torgo\m01\session2_3\wav_headmic\0004.WAV", "M01-2_3-0004-head"),
            ("clips/FC01_1_arrayMic_0004.wav", "FC01-1-0004-array"),
            ("wav_headMic_M01S02/wav_headMic_M01S02_0004.wav", "M01-2_3-0004-head"),
            ("wav_arrayMic_F01_0004.wav", "F01-1-0004-array"),
        ],
    )
    def test_clips_are_identified_in_copies(self, path, id):
        assert torgo.identify(path).id == id


class TestLibriSpeech:
    def test_real_sample_from_every_level(self, data):
        root = data / "LibriSpeech"
        lines = [line for p in root.rglob("*.trans.txt") for line in p.read_text().splitlines()]
        corpus = load_corpus(root)
        assert [f"{u.id} {u.text}" for u in corpus] == sorted(lines)
        assert {(u.severity, u.extra["part"]) for u in corpus} == {(CONTROL, "test-clean")}
        for folder in corpus[0].path.parents[:3]:
            assert librispeech.load(folder)[0] == corpus[0]

    def test_faults_are_counted(self, tmp_path):
        write(tmp_path / "7-8.trans.txt", "7-8-0000 A PLUM\r\n\r\n7-8-0001 A FIG\r\nnonsense\r\n")
        record(tmp_path / "7-8-0000.flac")
        record(tmp_path / "7-8-0002.flac")
        corpus = librispeech.load(tmp_path)
        assert [(u.speaker, u.text) for u in corpus] == [("7", "A PLUM")]
        assert reasons(corpus) == {
            "transcript without audio": 1,
            "audio without a transcript": 1,
            "not a new id and its text": 1,
        }


class TestManifest:
    def test_columns_and_aliases(self, tmp_path):
        audio = record(tmp_path / "a.wav")
        header = "File Name;Transcription;Speaker ID;Severity;ID;Take;Visit;Mic;Room"
        table = write(tmp_path / "ward.csv", f"{header}\na.wav;NA;1.0;Healthy.;u1;t1;2;Lapel;B")
        corpus = manifest.load(table)
        assert labels(corpus) == [("u1", "t1", "1", "2", "lapel", CONTROL)]
        assert (corpus[0].path, corpus[0].text, corpus[0].extra) == (audio, "NA", {"room": "B"})

    @pytest.mark.parametrize(
        "written",
        [
            "clips/café.wav",
            r".\clips\café.wav",
            r"Clips\CAFÉ.WAV",
            "clips/cafe\u0301.wav",
            r"C:\Users\me\study\clips\café.wav",
            r"\\server\share\clips\café.wav",
            "../study/clips/café.wav",
            "{study}/clips/café.wav",
        ],
    )
    def test_paths_from_other_systems(self, tmp_path, written):
        study = tmp_path / "study"
        audio = record(study / "clips/café.wav")
        record(study / "café.wav")
        table = write(study / "list.csv", f"audio,text\n{written.format(study=study)},sloe")
        assert manifest.load(table)[0].path.samefile(audio)

    def test_faults_are_counted(self, tmp_path):
        for name in "abcd":
            record(tmp_path / f"{name}.wav")
        write(tmp_path / "empty.wav", "")
        rows = ["a.wav,fig", "./a.wav,Fig.", "b.wav,fig", "b.wav,pear", "c.wav,", "d.wav,fig,1.5"]
        rows += ["empty.wav,fig", "gone.wav,fig", ",fig", f"{'x' * 5000},fig", "a\0/b\0.wav,fig"]
        corpus = manifest.load(write(tmp_path / "m.csv", "\n".join(["audio,text,offset", *rows])))
        assert [u.path.name for u in corpus] == ["a.wav"]
        assert reasons(corpus) == {
            "duplicate row": 1,
            "same file listed with different texts": 2,
            "no text": 1,
            "offset without a duration": 1,
            "empty audio file": 1,
            "audio file not found": 4,
        }

    def test_default_names_never_collide(self, tmp_path):
        utterances = []
        for study in (tmp_path / "first", tmp_path / "second"):
            for name in ("x/1.wav", "y/1.wav", "y/1.flac"):
                record(study / name)
            write(study / "m.csv", "audio,text\nx/1.wav,fig\ny/1.wav,fig\ny/1.flac,pear")
            utterances += load_corpus(study)
        assert len({u.id for u in utterances}) == len({u.take for u in utterances}) == 6

    @pytest.mark.parametrize("folder", ["M04/Session1", "renamed"])
    def test_torgo_microphones_share_a_take(self, tmp_path, folder):
        for number in range(5):
            add_take(tmp_path / folder, f"000{number}", "sloe")
        rows = [f"{path},sloe" for path in sorted(tmp_path.rglob("*.wav"))]
        corpus = manifest.load(write(tmp_path / "m.csv", "\n".join(["audio,text", *rows])))
        train, test = splits.by_take(corpus, 0.4)
        assert len(test) == 4
        assert not {u.path.name for u in train} & {u.path.name for u in test}

    def test_one_file_is_one_take_however_it_was_loaded(self, tree, tmp_path):
        (tmp_path / "link.wav").symlink_to(tree / "M/M01/Session1/wav_arrayMic/0001.wav")
        listed = manifest.load(write(tmp_path / "m.csv", "audio,text\nlink.wav,quince"))
        assert splits.audit(listed, torgo.load(tree)).takes.values == ("M01-1-0001",)

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("audio,text,id\na.wav,fig,1\nb.wav,pear,1", "lines 2 and 3 give .* the id '1'"),
            ("audio,text\nC:/x/a.wav,fig\nC:/y/a.wav,fig", "both C:/x/a.wav and C:/y/a.wav"),
            ("audio,text,take\na.wav,fig,1\nb.wav,pear,1", "counts repetitions"),
            ("audio,text\nc.wav,fig", r"1 skipped as 'audio file not found', .*line 2 \(c.wav\)"),
        ],
    )
    def test_unusable_manifests_name_the_cause(self, tmp_path, content, message):
        record(tmp_path / "a.wav")
        record(tmp_path / "b.wav")
        with pytest.raises(FileError, match=message):
            manifest.load(write(tmp_path / "m.csv", content))


class TestLoadCorpus:
    @pytest.mark.parametrize(
        ("names", "message"),
        [
            ([], "no such file"),
            (["a.wav"], "holds no manifest"),
            (["F_Dys/wav_arrayMic_F03S01/wav_arrayMic_F03S01_0001.wav"], "without its prompts"),
            (["F01/Session1/wav_headMic/0001.wav"], "audio without a prompt"),
            (["F01/Session1/prompts/1.txt", "7/8/7-8.trans.txt"], "holds both"),
            (["a.csv", "b.csv"], r"several manifests \(a.csv, b.csv\)"),
        ],
    )
    def test_errors_say_what_was_found(self, tmp_path, names, message):
        for path in (tmp_path / "corpus" / name for name in names):
            record(path) if path.suffix == ".wav" else write(path, "audio,text\na,b")
        with pytest.raises(FileError, match=message):
            load_corpus(tmp_path / "corpus")

    def test_the_manifest_is_found_among_other_tables(self, tmp_path):
        record(tmp_path / "a.wav")
        write(tmp_path / "ages.csv", "speaker,age\nS1,40")
        write(tmp_path / "metadata.csv", "file_name,transcription\na.wav,fig")
        assert load_corpus(tmp_path).name == "metadata"

    def test_no_model_library_is_imported(self, tree):
        code = "import sys, dysarthric; dysarthric.load_corpus(sys.argv[1]); print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", code, tree], text=True).split()
        assert not {"torch", "transformers", "scipy"} & set(loaded)
