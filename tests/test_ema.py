import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat
from scipy.signal import resample_poly

import dysarthric as dy
from dysarthric import ema
from dysarthric.audio import encode_wav
from dysarthric.audio.segments import Span
from dysarthric.corpus import transformed
from dysarthric.experiments.journal import Journal

SIX = ("upper_lip", "lower_lip", "jaw", "tongue_tip", "tongue_middle", "tongue_back")


def waves(rate, seconds=1.0, channels=3):
    times = np.arange(round(rate * seconds))[:, None] / rate
    return 20 + np.sin(2 * np.pi * times * np.linspace(2, 7, channels) + 1)


def saved(path, values):
    np.save(path, values)
    return path


def carstens(path, positions, errors=0.0, header=b""):
    frames = np.zeros((*positions.shape[:2], 7), "<f4")
    frames[..., :3], frames[..., 5] = positions, errors
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + frames.tobytes())
    return path


def speak(path, seconds=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_wav(dy.Signal(np.sin(np.arange(16000 * seconds)) / 9, 16000)))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("ema")


@given(st.sampled_from([40, 60, 100, 145.65, 200, 250, 500, 1250]), st.booleans())
def test_any_rate_gives_the_same_movement_at_the_same_times(scratch, rate, turned):
    values = waves(rate, 2)
    if rate > 150:
        values += np.sin(2 * np.pi * 70 * np.arange(len(values)) / rate)[:, None]
    tracks = ema.read(saved(scratch / "a.npy", values.T if turned else values), rate=rate)
    assert tracks.signal.rate == 100
    assert tracks.valid.all()
    assert tracks.signal.data[10:-10] == pytest.approx(waves(100, 2)[10:-10], abs=0.02)


@pytest.mark.parametrize("frames", [1, 2, 3, 9])
def test_very_short_tracks(tmp_path, frames):
    values = waves(250)[:frames]
    tracks = ema.read(saved(tmp_path / "a.npy", values), rate=250, names="a b c")
    assert tracks.signal.data.shape == (max(round(frames * 0.4), 1), 3)
    assert tracks.signal.data[0] == pytest.approx(values[0], abs=0.02)


def test_short_gaps_are_bridged_and_long_ones_and_dead_coils_are_marked(tmp_path):
    positions, errors = waves(200, 1, 36).reshape(200, 12, 3), np.zeros((200, 12))
    positions[50:53, 0], positions[100:160, 0] = np.nan, 0
    positions[:, 1], positions[:, 2], positions[:, 3] = 0, 7.5, np.inf
    errors[::3, 4], errors[1::3, 4] = 99, 99
    errors[20, 5], positions[20, 5] = 99, 500
    tracks = ema.read(carstens(tmp_path / "a.POS", positions, errors))
    expected = np.ones((100, 24), bool)
    expected[50:80, :2] = expected[:, 2:10] = False
    assert (tracks.valid == expected).all()
    assert np.isfinite(tracks.signal.data).all()
    clean = waves(100, 1, 36).reshape(100, 12, 3)[..., ::2].reshape(100, 24)
    assert tracks.signal.data[expected] == pytest.approx(clean[expected], abs=0.06)


def spreadsheet(separator=",", header="", lead=None, decimal=".", gap="", end=""):
    rows = [[f"{value:.6f}" for value in row] for row in waves(250)]
    rows[60][1] = gap
    rows = [([lead(at)] if lead else []) + row for at, row in enumerate(rows)]
    return header + "".join(separator.join(r).replace(".", decimal) + end + "\r\n" for r in rows)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (spreadsheet(), "channel1"),
        (spreadsheet(gap="NaN", end=",") + ",,,\n\n", "channel1"),
        (spreadsheet(lead=lambda at: f"{at / 250:.3f}"), "channel1"),
        (spreadsheet(header="0,1,2\n"), "channel1"),
        (spreadsheet(header="Visit two,,\n,,\n"), "channel1"),
        (spreadsheet(header="Visit two,,\n,,\nlip,jaw,tip\n-,-,-\n"), "lip"),
        (spreadsheet(header="t,lip,jaw,tip\n", lead=lambda at: str(at) * (at != 9)), "lip"),
        (spreadsheet(header=",0,1,2\n", lead=str), "channel1"),
        (spreadsheet(" ", "# lip jaw tip\n", gap="nan"), "lip"),
        (spreadsheet(", ", "Visit two\n\nlip,jaw,tip\nmm,mm,mm\n", gap="#N/A"), "lip"),
        (spreadsheet(";", "\ufeffsep=;\nlip;jaw;tip\n", decimal=","), "lip"),
        (spreadsheet("\t", "Time (ms)\tlip\tjaw\ttip\n", lambda at: str(4 * at), ","), "lip"),
        (spreadsheet(header="time_s,lip,jaw,tip\n", lead=lambda at: f"{at / 250:.2f}"), "lip"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_table_as_people_save_it(tmp_path, text, first):
    (tmp_path / "a.csv").write_bytes(text.encode())
    tracks = ema.read(tmp_path / "a.csv", rate="250 Hz")
    assert tracks.names[0] == first
    assert tracks.valid.all()
    assert tracks.signal.data == pytest.approx(waves(100), abs=0.02)


def test_rows_lost_from_a_timed_table_shift_nothing(tmp_path):
    lines = spreadsheet(header="time,a,b,c\n", lead=lambda at: str(at / 250)).splitlines()
    (tmp_path / "a.csv").write_text("\n".join(lines[:101] + lines[151:]))
    tracks = ema.read(tmp_path / "a.csv", rate=250)
    assert np.flatnonzero(~tracks.valid[:, 0]).tolist() == list(range(40, 60))
    assert tracks.signal.data[70:] == pytest.approx(waves(100)[70:], abs=0.02)


def test_empty_first_rows_are_a_gap(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n" + ",,\n" * 75 + spreadsheet())
    tracks = ema.read(tmp_path / "a.csv", rate=250)
    assert tracks.valid[:, 0].tolist() == [False] * 30 + [True] * 100


def array_bytes(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.npy", array_bytes(waves(250)), {"rate": ""}, "states no rate.*ema_rate"),
        ("a.csv", b"1,2\n3,4\n", {"rate": None}, "states no rate"),
        ("a.csv", b"1,2\n3,4\n", {"rate": "fast"}, "number of Hz"),
        ("a.csv", b"1,2\n3,4\n", {"rate": "1,250"}, "number of Hz"),
        ("a.csv", b"1,2\n3,4\n", {"rate": 0}, "from 10"),
        ("a.npy", array_bytes(np.array([{}], object)), {}, "never loaded"),
        ("a.npy", array_bytes(waves(250))[:-9], {}, "cut off"),
        ("a.npy", array_bytes(waves(250))[:40], {}, "cut off"),
        ("a.npy", array_bytes(np.ones((0, 3))), {}, "no frames"),
        ("a.npy", array_bytes(np.ones((12, 20))), {}, "either axis"),
        ("a.npy", array_bytes(np.ones((300, 300), "i1")), {}, "more than 256 channels"),
        ("a.npy", array_bytes(np.ones(150_000, "i1")), {"rate": 10}, "longer than 4 hours"),
        ("a.npy", array_bytes(waves(250)), {"names": "a,b"}, "2 channel names for 3"),
        ("a.npy", array_bytes(waves(250)), {"names": "a a b"}, "same name"),
        ("a.csv", b"a,b\n1,2\n3,four\n", {}, "line 3: 'four' is not a number"),
        ("a.csv", b"a,b\n1,2\n3,4,5\n", {}, "line 3 has 3 cells"),
        ("a.csv", b"1,two\n3,4\n5,6\n", {}, "line 1: 'two' is not a number"),
        ("a.csv", b"time,a\n0,1\n0.1,2\n0.2,3\n0.3,4\n0.4,5\n", {}, "time column"),
        ("a.csv", b"#REF!,2,3\n" + b"3,4,5\n" * 4, {}, "line 1: '#REF!' is not a number"),
        ("a.csv", b"", {}, "no frames"),
        ("a.wav", b"RIFF\0\0\0\0", {}, "not a track file"),
        ("a.pos", bytes(500), {}, "cut off"),
        ("a.pos", bytes(672), {"sensors": "jaw=13"}, "needs the channel 13_x"),
        ("a.pos", bytes(672), {"sensors": "jaw 3"}, "write the sensor map"),
        ("a.pos", bytes(672), {"sensors": "jaw=3 axes=xx"}, "axes"),
        ("a.ema", b"EST_File Track\n", {}, "cut off"),
        ("a.mat", b"MATLAB 5.0 and no more", {}, "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(tmp_path, name, content, options, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(dy.AudioError, match=cause) as caught:
        ema.read(tmp_path / name, **{"rate": 250, **options})
    assert caught.value.path == tmp_path / name


@pytest.mark.parametrize("order", ["01", "10", "ascii"])
def test_mocha(tmp_path, order):
    names = "ui_x li_x ul_x ll_x tt_x ui_y li_y ul_y ll_y tt_y tb_x td_x v_x **** bn_x tb_y td_y"
    header = (
        f"EST_File Track\nDataType {'ascii' if order == 'ascii' else 'binary'}\nNumFrames 500\n"
        f"ByteOrder {order}\nNumChannels 17\nBreaksPresent true\n\n"
        + "".join(f"Channel_{at} {name} \n" for at, name in enumerate(names.split()))
    )
    frames = np.c_[np.arange(1, 501) / 500, np.ones(500), 100 * waves(500, 1, 17)]
    body = frames.astype(">f4" if order == "10" else "<f4").tobytes()
    body = " ".join(map(str, frames.ravel())).encode() if order == "ascii" else body
    (tmp_path / "a.ema").write_bytes(f"{header}EST_Header_End\n".encode() + body)
    tracks = ema.read(tmp_path / "a.ema")
    assert tracks.names == tuple(f"{name}_{axis}" for name in SIX for axis in "xz")
    expected = waves(100, 1, 17)[:, [2, 7, 3, 8, 1, 6, 4, 9, 10, 15, 11, 16]]
    assert tracks.signal.data == pytest.approx(expected, abs=0.02)
    with pytest.raises(ema.TrackError, match="own rate is 500 Hz, not 250"):
        ema.read(tmp_path / "a.ema", rate=250)


def test_a_real_ag501_file_agrees_with_its_text_export(data):
    exported = np.loadtxt(data / "ema/ag501/0021_first_100_frames.txt").reshape(100, 16, 7)
    tracks = ema.read(data / "ema/ag501/0021.pos")
    assert tracks.valid.all(axis=0).tolist() == [True] * 16 + [False] * 16
    expected = exported[::5, :8, 0:3:2].reshape(20, 16)
    assert tracks.signal.data[:40:2, :16] == pytest.approx(expected, abs=0.1)


def test_a_real_ag500_file_with_its_own_map(data):
    sensors = "Tongue tip = 5; upper lip: 12; axes=yz"
    tracks = ema.read(data / "ema/ag500/0025.pos", sensors=sensors)
    stored = np.fromfile(data / "ema/ag500/0025.pos", "<f4").reshape(20, 84)
    assert tracks.names == ("tongue_tip_x", "tongue_tip_z", "upper_lip_x", "upper_lip_z")
    assert tracks.signal.data == pytest.approx(stored[::2, [29, 30, 78, 79]], abs=0.1)


def test_a_folder_of_real_haskins_files_is_a_corpus(data):
    corpus = dy.load_corpus(data / "ema/hprc")
    assert corpus.speakers == ("F01", "M01")
    for utterance in corpus:
        stored = loadmat(data / f"ema/hprc/{utterance.id}.mat", simplify_cells=True)[utterance.id]
        entries = {entry["NAME"]: entry for entry in stored}
        assert utterance.text == entries["AUDIO"]["SENTENCE"]
        audio = resample_poly(entries["AUDIO"]["SIGNAL"], 160, 441)
        assert np.corrcoef(utterance.load().data[:30000], audio[:30000])[0, 1] > 0.99
        coils = [
            entries[name]["SIGNAL"][:, 0:3:2] for name in ["UL", "LL", "JAW", "TT", "TB", "TR"]
        ]
        assert np.abs(utterance.load("ema").data - np.hstack(coils)).mean() < 0.05


def test_a_manifest_of_mat_files_with_other_sensors(tmp_path):
    entries = [("audio", 8000, np.ones((4000, 1)) / 4), ("VEL", 200, waves(200, 0.5))]
    fields = [(name, object) for name in ("NAME", "SRATE", "SIGNAL")]
    savemat(tmp_path / "a.mat", {"a": np.array(entries, fields)})
    savemat(tmp_path / "b.mat", {"b": np.ones(3)})
    (tmp_path / "m.csv").write_text("audio,text\na.mat,plum\nb.mat,pear\n")
    good, bad = dy.load_corpus(tmp_path)
    assert good.streams["ema"].tracks().names == ("vel_x", "vel_z")
    assert good.load().duration == good.load("ema").duration == 0.5
    with pytest.raises(dy.AudioError, match="not a Haskins file"):
        bad.load()


def test_a_manifest_needs_no_texts_and_cuts_tracks_like_audio(tmp_path):
    speak(tmp_path / "a.wav", 2)
    saved(tmp_path / "a.npy", waves(250, 2))
    rows = "a.wav,.\\A.npy,250.0,0,1,a.mp4\na.wav,a.npy,250,1.2,0.5,\n"
    (tmp_path / "m.csv").write_text("audio,EMA,EMA rate,offset,duration,video\n" + rows)
    first, second = dy.load_corpus(tmp_path, needs_texts=False)
    assert first.load("ema").data == pytest.approx(waves(100), abs=0.02)
    assert second.load("ema").data == pytest.approx(waves(100, 2)[120:170], abs=0.02)
    assert first.streams["lips"].path == tmp_path / "a.mp4"
    assert (second.text, set(second.streams)) == ("", {"audio", "ema"})
    with pytest.raises(dy.FileError, match="no column named 'text'"):
        dy.load_corpus(tmp_path / "m.csv")


def test_a_file_is_read_once_for_all_its_segments_until_it_changes(tmp_path, monkeypatch):
    path, reads, read = saved(tmp_path / "a.npy", waves(250, 2)), [], ema.files.read
    monkeypatch.setattr(ema.files, "read", lambda *a, **k: reads.append(a) or read(*a, **k))
    first, second = (ema.TrackFile(path, 250, span=Span(at, at + 1)) for at in (0, 1))
    assert len(first()) == len(second()) == 100
    assert len(reads) == 1
    saved(path, waves(250, 1.5))
    assert len(second()) == 50


def test_torgo_gives_tracks_to_the_head_microphone(tmp_path):
    session = tmp_path / "F03/Session1"
    for name in ("wav_headMic/0001", "wav_arrayMic/0001", "wav_headMic/0002"):
        speak(session / f"{name}.wav")
    (session / "prompts").mkdir()
    for number in ("0001", "0002"):
        (session / f"prompts/{number}.txt").write_text("plum")
    carstens(session / "pos/0001.pos", waves(200, 1, 36).reshape(200, 12, 3))
    corpus = dy.load_corpus(tmp_path)
    assert ["ema" in utterance.streams for utterance in corpus] == [True, False, False]
    expected = waves(100, 1, 36)[:, [15, 17, 18, 20, 21, 23, 6, 8, 3, 5, 0, 2]]
    assert corpus[0].load("ema").data == pytest.approx(expected, abs=0.02)


def test_work_on_audio_neither_decodes_nor_fails_on_other_streams(tmp_path, monkeypatch):
    speak(tmp_path / "a.wav")
    (tmp_path / "m.csv").write_text("audio,text,ema,ema_rate,video\na.wav,plum,t.csv,high,yes\n")
    (utterance,) = dy.load_corpus(tmp_path / "m.csv")
    assert utterance.extra == {"ema": "t.csv", "ema_rate": "high", "video": "yes"}
    monkeypatch.setattr(ema.TrackFile, "tracks", lambda self: pytest.fail("decoded"))
    journal = Journal(tmp_path, {}, overwrite=False)
    altered = transformed(utterance, lambda clip: clip)
    digests = []
    for content in ("1,2", "1,3", "1,3"):
        digests.append((journal.digest(utterance), journal.digest(altered)))
        (tmp_path / "t.csv").write_text(content)
    assert len({digest for pair in digests for digest in pair} - {""}) == 6
    other_rate = {**utterance.streams, "ema": replace(utterance.streams["ema"], rate=100)}
    assert journal.digest(replace(utterance, streams=other_rate)) != digests[-1][0]
    assert journal.digest(utterance) == digests[-1][0]


@pytest.mark.parametrize("rate", ["100", "1.00E+02", "1,00E+02"])
def test_a_first_row_without_its_time_moves_no_frame(tmp_path, rate):
    rows = "".join(f"{at / 100 if at else ''},{at}\n" for at in range(30))
    (tmp_path / "a.csv").write_text("time,tip\n" + rows)
    tracks = ema.read(tmp_path / "a.csv", rate=rate)
    assert tracks.signal.data[:, 0] == pytest.approx(np.arange(30), abs=0.01)
