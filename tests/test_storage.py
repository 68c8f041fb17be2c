import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import filelock
import pytest

from dysarthric import storage
from dysarthric.datasets.staging import staged_folder
from dysarthric.errors import FileError

OLD = {"a.txt": b"old a", "b.txt": b"old b"}
NEW = {"a.txt": b"new a", "b.txt": b"new b"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_the_named_files_are_replaced_and_only_when_asked(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    storage.write_files(tmp_path, OLD)
    with pytest.raises(FileError, match=r"a\.txt: already exists"):
        storage.write_files(tmp_path, NEW)
    assert contents(tmp_path) == OLD | {"notes.txt": b"mine"}
    storage.write_files(tmp_path, NEW, overwrite=True)
    assert contents(tmp_path) == NEW | {"notes.txt": b"mine"}


def test_a_full_disk_leaves_every_old_file(tmp_path, monkeypatch):
    storage.write_files(tmp_path, OLD)
    room = iter([True, False])

    def fsync(descriptor):
        if not next(room):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(FileError, match=r"b\.txt: cannot write: no space left on device$"):
        storage.write_files(tmp_path, NEW, overwrite=True)
    assert contents(tmp_path) == OLD


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="needs permissions")
def test_a_read_only_folder_is_refused_at_once(tmp_path):
    tmp_path.chmod(0o500)
    with pytest.raises(FileError, match="cannot write here: permission denied"):
        storage.claim(tmp_path, OLD)


def test_things_in_the_way_are_named(tmp_path):
    (tmp_path / "a.txt").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match="a folder is in the way"):
        storage.claim(tmp_path, OLD, overwrite=True)
    with pytest.raises(FileError, match="this is a file"):
        storage.claim(tmp_path / "file", OLD)
    with pytest.raises(FileError, match="cannot write here"):
        storage.claim(tmp_path / "file" / "below", OLD)


@pytest.mark.parametrize("reads", [True, False])
def test_an_interrupted_set_is_finished_by_its_reader_or_written_again(
    tmp_path, monkeypatch, reads
):
    document = storage.stamped("notes", 1, {"word": "caf\u00e9"})
    files = {"a.json": storage.encode_json(document), "b.txt": b"b"}
    replace = Path.replace

    def replace_then_stop(draft, path):
        replace(draft, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_then_stop)
        storage.write_files(tmp_path, files)
    (tmp_path / "mine.txt").write_bytes(b"mine")
    with pytest.raises(FileError, match="already exists"):
        storage.claim(tmp_path, ["mine.txt"])
    if reads:
        assert storage.read_json(tmp_path / "a.json", "notes", 2) == document
    else:
        storage.write_files(tmp_path, files)
    assert contents(tmp_path) == files | {"mine.txt": b"mine"}


@pytest.mark.parametrize("note", [b"", b'["../b.txt"]', b"[1]"])
def test_an_unusable_note_moves_nothing_and_refuses_the_folder(tmp_path, note):
    files = {"a.json": storage.encode_json(storage.stamped("notes", 1, {}))}
    storage.write_files(tmp_path / "out", files)
    (tmp_path / ".b.txt.draft").touch()
    (tmp_path / "out/.incomplete").write_bytes(note)
    with pytest.raises(FileError, match="interrupted"):
        storage.read_json(tmp_path / "out/a.json", "notes", 1)
    storage.write_files(tmp_path / "out", files)
    assert contents(tmp_path / "out") == files
    assert not (tmp_path / "b.txt").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (storage.encode_json(storage.stamped("notes", 2, {})), "version 2 is newer.*upgrade"),
        (storage.encode_json(storage.stamped("other", 1, {})), "not a dysarthric notes file"),
        (b'{"rate": 1e999}', "not a finite number"),
        (b"[1]", "not a dysarthric notes file"),
        (b'{"format": ', "not valid JSON"),
        (b"\xff\x00\xfe", "not valid JSON"),
    ],
)
def test_other_documents_are_refused(tmp_path, data, message):
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(FileError, match=message):
        storage.read_json(tmp_path / "a.json", "notes", 1)


def test_json_is_strict():
    with pytest.raises(ValueError, match="JSON compliant"):
        storage.encode_json({"rate": float("nan")})


BUNDLE = storage.Bundle("notes", 1, "a.json", "b.bin")


def save(folder, number, *, overwrite=True):
    files = BUNDLE.files({"number": number}, str(number).encode())
    storage.write_files(folder, files, overwrite=overwrite)


def load(folder):
    with BUNDLE.opened(folder) as (record, arrays):
        return record["number"], int(arrays)


@pytest.fixture
def meanwhile(monkeypatch):
    """Start a task in a thread after the first call of a ``Path`` method on the named file."""

    def arrange(method, name, task):
        started, usual = [], getattr(Path, method)

        def call(path, *rest, **named):
            result = usual(path, *rest, **named)
            if path.name == name and not started:
                started.append(None)
                started[0] = pool.submit(task)
                wait(started, timeout=0.2)  # It may rightly be waiting for its turn.
            return result

        monkeypatch.setattr(Path, method, call)
        return lambda: started[0].result(timeout=30)

    with ThreadPoolExecutor() as pool:
        yield arrange


def test_a_reader_gets_the_files_of_one_write(tmp_path, meanwhile):
    save(tmp_path, 1)
    written = meanwhile("read_bytes", "a.json", lambda: save(tmp_path, 2))
    assert load(tmp_path) in [(1, 1), (2, 2)]
    written()
    assert load(tmp_path) == (2, 2)


def test_a_reader_never_moves_the_drafts_of_a_later_write(tmp_path, meanwhile):
    def finish_then_die_in_the_next_write():
        storage.write_files(tmp_path, {"c.txt": b""})
        (tmp_path / ".b.bin.draft").write_bytes(b"2")

    save(tmp_path, 1)
    (tmp_path / "a.json").rename(tmp_path / ".a.json.draft")
    (tmp_path / ".incomplete").write_text('["a.json", "b.bin"]')
    written = meanwhile("replace", ".a.json.draft", finish_then_die_in_the_next_write)
    assert load(tmp_path) == (1, 1)
    written()


def test_writers_take_turns_and_the_second_needs_leave_to_overwrite(tmp_path, meanwhile):
    second = meanwhile("unlink", ".b.bin.draft", lambda: save(tmp_path, 2, overwrite=False))
    save(tmp_path, 1, overwrite=False)
    with pytest.raises(FileError, match="already exists"):
        second()
    assert load(tmp_path) == (1, 1)
    assert set(contents(tmp_path)) == {"a.json", "b.bin"}


def test_writers_of_one_file_take_turns(tmp_path, meanwhile):
    second = meanwhile("unlink", ".a.draft", lambda: storage.write_atomic(tmp_path / "a", b"2"))
    storage.write_atomic(tmp_path / "a", b"1")
    second()
    assert contents(tmp_path) == {"a": b"2"}


def test_a_finished_folder_is_read_without_a_lock(tmp_path, monkeypatch):
    def refuse(path, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    save(tmp_path, 1)
    monkeypatch.setattr(filelock, "FileLock", refuse)
    monkeypatch.setattr(storage.writing, "_PAUSE_SECONDS", 0)
    assert load(tmp_path) == (1, 1)
    (tmp_path / ".incomplete").write_text('["b.bin"]')
    with pytest.raises(FileError, match=r"cannot finish the writing .*: read-only"):
        load(tmp_path)


def test_a_writer_that_dies_leaves_no_stale_lock(tmp_path):
    script = (
        "import os, sys; from dysarthric import storage; os.fsync = lambda _: os._exit(9); "
        "storage.write_files(sys.argv[1], {'b.bin': b'0'})"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    assert ".incomplete.lock" in contents(tmp_path)
    save(tmp_path, 1)
    assert set(contents(tmp_path)) == {"a.json", "b.bin"}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_written_to(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    storage.write_files(tmp_path, {"a": b"1"})
    storage.write_atomic(tmp_path / "b", b"2")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"1", "b": b"2"}


def test_a_lock_that_is_never_released_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(storage.writing, "_LONGEST_WAIT_SECONDS", 0.05)
    with filelock.FileLock(tmp_path / ".a.lock"), pytest.raises(FileError, match="holds this lock"):
        storage.write_atomic(tmp_path / "a", b"1")


def test_model_reference_omits_the_name_of_the_home_directory(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "jane"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    model = str(home / "general")
    for directory, expected in ((tmp_path / "usb", "~/general"), (home / "mine", "../general")):
        assert storage.encode_model_reference(model, directory) == expected
        assert storage.decode_model_reference(expected, directory) == model


@pytest.mark.skipif(os.name != "posix", reason="checks POSIX permissions")
def test_staged_directory_keeps_the_mode_of_an_existing_target(tmp_path):
    (target := tmp_path / "shared").mkdir()
    target.chmod(0o750)
    with staged_folder(target) as draft:
        (draft / "clip.wav").touch()
    assert [path.stat().st_mode & 0o777 for path in (target, target / "clip.wav")] == [0o750, 0o600]
