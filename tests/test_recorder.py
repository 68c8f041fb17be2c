import errno
import http.client
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from datetime import date
from urllib.parse import urlsplit

import numpy as np
import pytest

import dysarthric as dy
from dysarthric.decoding.english import english_pronunciations
from dysarthric.recorder import Server, Session, read_prompts
from dysarthric.recorder.levels import fault_of
from dysarthric.text import normalize

RATE = 16_000
# A tone between two silences, on the 16-bit grid.
TAKE = dy.Signal(np.pad(np.rint(8000 * np.sin(np.arange(4000) / 5)), 2000) / 2**15, RATE)
BODY = TAKE.data.astype("<f4").tobytes()
UPLOAD = f"take?prompt=lamp+on&rate={RATE}&key=7"


def texts(folder):
    return [utterance.text for utterance in dy.load_corpus(folder)]


def test_the_script_has_every_phoneme_and_digit():
    dictionary = english_pronunciations()
    words = normalize(" ".join(read_prompts())).split()
    counts = Counter(phone for word in words for phone in dictionary[word][0])
    phonemes = {phone for ways in dictionary.values() for phone in ways[0]}
    assert len(phonemes) == 39
    assert {phone for phone in phonemes if counts[phone] < 3} == set()
    assert set(normalize("0 1 2 3 4 5 6 7 8 9").split()) <= set(words)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "# Mine\r\n1. Lamp on\r\n\r\n2)  Café,\xa0please \r\nLAMP ON!".encode("utf-16")),
        ("a.txt", "• Lamp on\n-----\n- Cafe\u0301, please\n".encode()),
        ("a.csv", 'Phrase;Note\nLamp on;x\n"Café, please";\n'.encode("cp1252")),
    ],
)
def test_lists_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_prompts(tmp_path / name) == ["Lamp on", "Café, please"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [([" "], "no prompts"), (["a" * 2001], "line 1"), ([f"w{n}" for n in range(10_001)], "10,000")],
)
def test_unusable_lists_are_refused_before_a_folder_is_made(tmp_path, lines, cause):
    with pytest.raises(dy.DysarthricError, match=cause):
        Session(tmp_path / "out", lines)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("prompt", ["=lamp on", "../up", '開燈 "now", 好' * 30])
def test_a_take_comes_back_exactly_as_a_corpus(tmp_path, prompt):
    assert Session(tmp_path, [prompt], speaker="S1").save(prompt, TAKE) is None
    (utterance,) = dy.load_corpus(tmp_path)
    assert (utterance.text, utterance.speaker) == (prompt, "S1")
    assert date.fromisoformat(utterance.day) <= date.today()
    np.testing.assert_array_equal(utterance.streams["audio"]().data, TAKE.data)


def test_resuming_survives_an_edited_list_and_a_corrected_manifest(tmp_path):
    first = Session(tmp_path, ["lamp on", "fan off", "tea"], speaker="S1")
    for prompt in first.prompts:
        first.save(prompt, TAKE)
    first.progress().last.path.unlink()
    table = tmp_path / "manifest.csv"
    corrected = table.read_text("utf-8-sig").replace(",lamp on,", ",lamp um on,").splitlines()
    rows = [f"{corrected[0]},Note", *(f"{row},tired" for row in corrected[1:])]
    table.write_text("\r\n".join(rows).replace(",", ";"), "utf-16")

    second = Session(tmp_path, ["door", "tea", "Lamp on!"])
    assert second.progress().counts == {"door": 0, "tea": 0, "Lamp on!": 1}
    second.save("door", TAKE)
    assert [(u.text, u.speaker, u.extra["note"]) for u in dy.load_corpus(tmp_path)] == [
        ("lamp um on", "S1", "tired"),
        ("fan off", "S1", "tired"),
        ("door", "S1", ""),
    ]


def test_a_take_costs_no_rereading_until_something_else_changes(tmp_path, monkeypatch):
    session, reads = Session(tmp_path, [f"={n}; a" for n in range(12)]), []
    read_table = dy.recorder.session.read_table
    monkeypatch.setattr(
        dy.recorder.session, "read_table", lambda *given: reads.append(1) or read_table(*given)
    )
    for done, prompt in enumerate(session.prompts, start=1):
        session.save(prompt, TAKE, key=done)
        assert session.progress().done == done
    assert len(reads) == 1
    assert texts(tmp_path) == session.prompts
    assert Session(tmp_path, session.prompts).progress() == session.progress()

    session.progress().last.path.unlink()
    assert session.progress().done == 11
    session.save(session.prompts[-1], TAKE, key=12)
    assert session.progress().done == 12

    table = tmp_path / "manifest.csv"
    table.write_bytes(table.read_bytes().replace(b"=3; a", b"=3; b"))
    Session(tmp_path, ["tea"]).save("tea", TAKE)
    session.save("door", TAKE)
    assert session.progress().done == 11
    assert texts(tmp_path)[3::9] == ["=3; b", "tea"]
    assert len(texts(tmp_path)) == 14


def test_speakers_share_a_folder_but_not_their_progress(tmp_path):
    for name in ("S1", "S2"):
        session = Session(tmp_path, ["tea"], speaker=name)
        assert session.progress().done == 0
        session.save("tea", TAKE)
    assert Session(tmp_path, ["tea"], speaker=" s1").progress().done == 1
    with pytest.raises(dy.FileError, match="several speakers"):
        Session(tmp_path, ["tea"])


def test_a_silent_retake_does_not_replace_a_good_take(tmp_path):
    session = Session(tmp_path, ["tea"])
    session.save("tea", TAKE)
    good = session.progress().last
    assert session.save("tea", dy.Signal([], RATE), replaces=good.audio) == "silent"
    assert session.progress().last == good


def test_faults_of_real_speech(data):
    clips = [
        dy.audio.read(path) for path in sorted(data.glob("torgo/*/[FM]0*/*/wav_*/*.wav"))[::40]
    ]
    assert Counter(map(fault_of, clips))["silent"] == 0 < len(clips)
    speech = dy.audio.read(next(iter(sorted(data.glob("arctic/slt/**/*.*[vc]"))))).data
    hiss = np.random.default_rng(0).normal(0, 0.01, RATE)
    click = np.pad(np.ones(300), RATE)
    takes = (speech, (30 * speech).clip(-1, 1), speech / 100, hiss, click)
    found = [fault_of(dy.Signal(take, RATE)) for take in takes]
    assert found == [None, "clipped", "faint", "faint", "silent"]


@pytest.fixture
def server(tmp_path):
    with Server(Session(tmp_path, ["lamp on"]), port=0) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def ask(url, body=None, headers=None):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    target = url.partition(address.netloc)[2]
    connection.request("GET" if body is None else "POST", target, body, headers or {})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_only_this_runs_page_is_served(server):
    assert server.server_address[0] == "127.0.0.1"
    assert ask(server.url)[0] == 200
    assert ask(server.url + "../everyday.txt")[0] == 404
    for name, body in (("", None), ("progress", None), ("last.wav", None), (UPLOAD, b"")):
        assert ask(server.url.replace(server.token, "guess") + name, body)[0] == 403
        for header in ({"Host": "a.invalid"}, {"Origin": "http://a.invalid"}, {"Origin": "null"}):
            assert ask(server.url + name, body, header)[0] == 403
    assert list(server.session.folder.iterdir()) == []


def test_bad_uploads_are_refused(server):
    assert ask(server.url + UPLOAD, b"", {"Content-Length": str(10**10)})[0] == 400
    assert ask(server.url + UPLOAD, np.float32("nan").tobytes())[0] == 400
    assert ask(server.url + UPLOAD.replace(str(RATE), "0"), b"")[0] == 400
    assert server.session.progress().done == 0


def test_a_full_disk_is_named_and_a_repeated_upload_counts_once(server, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        status, message = ask(server.url + UPLOAD, BODY)
    assert status == 507
    assert "no space left" in message
    for _ in range(2):
        assert json.loads(ask(server.url + UPLOAD, BODY)[1])["done"] == 1
    assert texts(server.session.folder) == ["lamp on"]


def test_a_taken_port_is_named(server):
    with pytest.raises(dy.DysarthricError, match="choose another --port"):
        Server(server.session, server.server_address[1])


def test_the_command_prints_its_address_and_ends_at_finish(tmp_path):
    command = [sys.executable, "-m", "dysarthric", "record", "--no-browser", "--port=0"]
    with subprocess.Popen([*command, "--out", tmp_path], stdout=subprocess.PIPE, text=True) as run:
        try:
            url = run.stdout.readline().strip()
            assert json.loads(ask(url + UPLOAD, BODY)[1])["wanted"] == len(read_prompts())
            ask(url + "finish", b"")
            assert run.wait(30) == 0
        finally:
            run.kill()
    assert texts(tmp_path) == ["lamp on"]


def test_recording_never_hides_a_folders_earlier_recordings(tmp_path):
    (tmp_path / "hello.wav").write_bytes(dy.audio.encode_wav(TAKE))
    (tmp_path / "hello.txt").write_text("hello")
    with pytest.raises(dy.FileError, match="would hide"):
        Session(tmp_path)
    assert texts(tmp_path) == ["hello"]


def test_a_prompt_in_brackets_is_recorded_as_its_own_prompt(tmp_path):
    prompts = ["[say ah]", "[say ee]", "hello"]
    session = dy.recorder.Session(tmp_path, prompts)
    session.save(prompts[0], dy.datasets.demo.load()[0].load())
    assert session.progress()[0] == dict(zip(prompts, [1, 0, 0], strict=True))
