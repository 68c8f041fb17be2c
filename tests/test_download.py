import bz2
import errno
import hashlib
import io
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from dysarthric import cli
from dysarthric.audio import encode_wav
from dysarthric.datasets import download, fetching, load_corpus, staging, unpacking
from dysarthric.errors import DysarthricError, FileError
from dysarthric.signal import Signal


def archive(speaker, word="quince", extra=()):
    """An imitation of one of TORGO's archives, with synthetic noise in place of speech."""
    noise = Signal(np.random.default_rng(list(word.encode())).normal(0, 0.1, 4000), 16_000)
    contents = {"prompts/0001.txt": word.encode(), "wav_headMic/0001.wav": encode_wav(noise)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
        for member in extra:
            tar.addfile(member)
        for name, data in contents.items():
            member = tarfile.TarInfo(f"{speaker}/Session1/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append(self.headers)
        if site.status != 200:
            self.send_error(site.status)
            return
        body = site.files[self.path.removeprefix("/").removesuffix(".tar.bz2")]
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        is_current = self.headers["If-Range"] == tag or site.quirk == "ignores If-Range"
        is_partial = self.headers["Range"] and is_current and site.quirk != "ignores Range"
        start = int(self.headers["Range"][6:-1]) if is_partial else 0
        self.send_response(206 if is_partial else 200)
        if is_partial:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if site.quirk != "no version":
            self.send_header("Last-Modified" if site.quirk == "dates" else "ETag", tag)
        if site.quirk != "no length":
            self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start:][: site.cuts.pop(0) if site.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(fetching, "_PAUSES", (0,))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {part: archive(f"{part}01") for part in download.TORGO_PARTS}
        server.requests, server.cuts, server.status, server.quirk = [], [], 200, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.get = lambda parts="F", **options: download.torgo(
            tmp_path / "out", **{"accept_terms": True, "parts": parts, "url": server.url, **options}
        )
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


def interrupt(site):
    def stop(step, done, total):
        if done >= 1000:
            raise KeyboardInterrupt

    site.cuts = [1000]
    with pytest.raises(KeyboardInterrupt):
        site.get(progress=stop)


def texts(folder):
    return [utterance.text for utterance in load_corpus(folder)]


def visible(folder):
    return sorted(path.name for path in folder.iterdir())


def test_parts_add_up_and_a_repeat_asks_for_nothing(site):
    assert load_corpus(site.get(["m", "F"])).speakers == ("F01", "M01")
    for _ in range(2):
        out = site.get(download.TORGO_PARTS)
        assert len(site.requests) == 4
    assert visible(out) == ["F", "FC", "M", "MC"]
    assert load_corpus(out).speakers == ("F01", "FC01", "M01", "MC01")


@pytest.mark.parametrize("quirk", [None, "dates"])
def test_cut_connections_are_resumed(site, quirk):
    site.cuts, site.quirk = [1000, 1000, 1000], quirk
    assert texts(site.get()) == ["quince"]
    assert [r["Range"] for r in site.requests] == [None, *(f"bytes={n}000-" for n in (1, 2, 3))]


@pytest.mark.parametrize("quirk", [None, "ignores Range", "ignores If-Range", "no version"])
@pytest.mark.parametrize("word", ["quince", "medlar"])
def test_a_later_run_never_joins_two_files(site, quirk, word):
    site.quirk = quirk
    interrupt(site)
    site.files["F"] = archive("F01", word)
    assert texts(site.get()) == [word]


@pytest.mark.parametrize(
    ("status", "cause"), [(200, "error page"), (404, "404 Not Found"), (503, "again to resume")]
)
def test_an_error_page_keeps_what_has_arrived(site, status, cause):
    interrupt(site)
    good, site.files["F"], site.status = site.files["F"], b"<html>Down for a while</html>", status
    with pytest.raises(FileError, match=cause):
        site.get()
    site.files["F"], site.status = good, 200
    assert texts(site.get()) == ["quince"]
    assert site.requests[-1]["Range"] == "bytes=1000-"


def test_a_server_that_always_cuts_is_given_up_on(site):
    site.cuts, site.quirk = [1000] * 9, "ignores Range"
    with pytest.raises(FileError, match="connection was cut"):
        site.get()
    assert len(site.requests) == 2


def test_a_full_disk(site, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
        with pytest.raises(FileError, match="lacks room"):
            site.get()

    def fill_up(tar, member, path):
        if path.endswith(".wav"):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(tarfile.TarFile, "makefile", fill_up)
        with pytest.raises(FileError, match="no space left"):
            site.get()
    assert not (tmp_path / "out" / "F").exists()
    assert texts(site.get()) == ["quince"]
    assert len(site.requests) == 2


def broken_second_header():
    plain = bytearray(bz2.decompress(archive("F01")))
    plain[1024:1040] = b"x" * 16
    return bz2.compress(plain)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: archive("F01")[:-5], "cut off or damaged"),
        (lambda: archive("F01")[:500] + b"x" * 9 + archive("F01")[509:], "cut off or damaged"),
        (broken_second_header, "cut off or damaged"),
        (lambda: archive("F01", extra=[tarfile.TarInfo("../../../escaped")]), "outside"),
        (lambda: archive("photos"), "no usable recordings"),
    ],
)
def test_a_bad_archive_leaves_nothing(site, tmp_path, body, cause):
    site.files["F"], site.quirk = body(), "no length"
    with pytest.raises(FileError, match=cause):
        site.get()
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_links_are_left_out(site, tmp_path):
    link = tarfile.TarInfo("F01")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    site.files["F"] = archive("F01", extra=[link])
    assert texts(site.get()) == ["quince"]
    assert visible(tmp_path) == ["out"]
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("quirk", [None, "no length"])
@pytest.mark.parametrize(
    ("module", "limit"),
    [(fetching, "MAX_BYTES"), (unpacking, "MAX_BYTES"), (unpacking, "MAX_MEMBERS")],
)
def test_limits(site, monkeypatch, module, limit, quirk):
    site.quirk = quirk
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(FileError, match="GB"):
        site.get()


def test_mistakes_are_refused_before_any_request(site, tmp_path):
    with pytest.raises(DysarthricError, match="non-profit"):
        site.get(accept_terms=False)
    with pytest.raises(DysarthricError, match="F, FC, M, MC"):
        site.get(["F", "F01"])
    with pytest.raises(DysarthricError, match="must start with"):
        site.get(url=tmp_path.as_uri())
    with (
        staging.staged_folder(tmp_path / "out" / "F"),
        pytest.raises(FileError, match="another run"),
    ):
        site.get()
    with pytest.raises(FileError, match="not a finished download"):
        site.get(["M", "F"])
    assert not site.requests


@pytest.mark.parametrize(
    ("answer", "flags", "status"),
    [("yes\n", [], 0), ("", ["--accept-terms"], 0), ("\n", [], 1), ("", [], 1)],
)
def test_the_command_shows_the_terms_and_asks(
    site, tmp_path, monkeypatch, capsys, answer, flags, status
):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    arguments = ["--out", str(tmp_path / "out"), "--url", site.url + "/", "--parts", "F,M", *flags]
    assert cli.main(["download", "torgo", *arguments]) == status
    assert "non-profit" in capsys.readouterr().err
    assert len(site.requests) == (0 if status else 2)
