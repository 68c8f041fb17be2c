"""The recording page's server, which only this machine and this run's page can reach."""

import json
import secrets
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from dysarthric.errors import DysarthricError
from dysarthric.recorder.session import Session
from dysarthric.signal import Signal
from dysarthric.storage import file_errors

MAX_TAKE_SECONDS = 600
# A browser remembers its permission to use the microphone for one port only.
USUAL_PORT = 8741

_RATES = range(8_000, 384_001)
_SAMPLE = np.dtype("<f4")
_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in _PAGE.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "media-src blob:; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    """Serves a session's page on loopback. ``serve_forever`` returns when the speaker finishes.

    Use it in a ``with`` block, whose end waits for a take that is being saved.

    Args:
        session: What to ask for, and where the takes go.
        port: By default 8741, or any free one if that is taken. 0 means any free one.

    Attributes:
        url: The page's address. It holds this run's secret token.

    Raises:
        DysarthricError: The given port is not available.
    """

    # On Windows this option would let two programs share the port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, session: Session, port: int | None = None) -> None:
        for attempt in (USUAL_PORT, 0) if port is None else (port,):
            try:
                super().__init__(("127.0.0.1", attempt), _Handler)
                break
            except (OSError, OverflowError) as error:
                cause = str(getattr(error, "strerror", error)).lower()
        else:
            raise DysarthricError(f"cannot use port {attempt}: {cause}; choose another --port")
        self.session, self.token = session, secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stay quiet when the browser only hung up."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    # Browsers open spare connections, and closing the server waits for each.
    timeout = 5

    def do_GET(self) -> None:
        self._guarded(self._get)

    def do_POST(self) -> None:
        self._guarded(self._post)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: addresses hold the token and the prompts."""

    def _guarded(self, answer: Callable[[str, dict[str, str]], None]) -> None:
        path, _, query = self.path.partition("?")
        token, _, name = path.removeprefix("/").partition("/")
        host, port = self.headers.get("Host", ""), self.server.server_address[1]
        if (
            host not in (f"127.0.0.1:{port}", f"localhost:{port}")
            or self.headers.get("Origin") not in (None, f"http://{host}")
            or not secrets.compare_digest(token.encode(), self.server.token.encode())
        ):
            self._fail(HTTPStatus.FORBIDDEN, "open the address that 'dysarthric record' printed")
            return
        try:
            answer(name, dict(parse_qsl(query)))
        except DysarthricError as error:
            self._fail(HTTPStatus.INSUFFICIENT_STORAGE, str(error))

    def _get(self, name: str, query: dict[str, str]) -> None:
        if file := _FILES.get(name or "index.html"):
            self._send(file.read_bytes(), f"{_MEDIA_TYPES[file.suffix]}; charset=utf-8")
        elif name == "progress":
            self._send_progress()
        elif name == "last.wav" and (last := self.server.session.progress().last):
            with file_errors(last.path, "read"):
                audio = last.path.read_bytes()
            self._send(audio, "audio/wav")
        else:
            self._fail(HTTPStatus.NOT_FOUND, "there is no such page")

    def _post(self, name: str, query: dict[str, str]) -> None:
        if name == "take":
            self._save(query)
        elif name == "finish":
            self._send(b"{}")
            self.server.shutdown()
        else:
            self._fail(HTTPStatus.NOT_FOUND, "there is no such page")

    def _save(self, query: dict[str, str]) -> None:
        try:
            prompt, key, take = query["prompt"], int(query["key"]), self._read_take(query["rate"])
        except (KeyError, ValueError) as error:
            self._fail(HTTPStatus.BAD_REQUEST, f"not a usable take ({error})")
            return
        fault = self.server.session.save(
            prompt,
            take,
            replaces=query.get("replaces"),
            interrupted="interrupted" in query,
            key=key,
        )
        self._send_progress(fault=fault)

    def _read_take(self, stated_rate: str) -> Signal:
        rate, size = int(stated_rate), int(self.headers.get("Content-Length", ""))
        if rate not in _RATES:
            raise ValueError(f"a rate of {rate} Hz")
        if not 0 <= size <= MAX_TAKE_SECONDS * rate * _SAMPLE.itemsize:
            raise ValueError(f"longer than {MAX_TAKE_SECONDS // 60} minutes")
        samples = np.frombuffer(self.rfile.read(size), _SAMPLE)
        if samples.nbytes < size or not np.isfinite(samples).all():
            raise ValueError("cut off or damaged")
        return Signal(samples, rate)

    def _send_progress(self, **more: object) -> None:
        session = self.server.session
        counts, done, wanted, last = session.progress()
        progress = {
            "remaining": [(text, n) for text, n in counts.items() if n < session.repeats],
            "done": done,
            "wanted": wanted,
            "last": {"audio": last.audio, "prompt": last.prompt} if last else None,
            "maxSeconds": MAX_TAKE_SECONDS,
        }
        self._send(json.dumps(progress | more).encode())

    def _fail(self, status: HTTPStatus, cause: str) -> None:
        self._send(cause.encode(errors="replace"), "text/plain; charset=utf-8", status)

    def _send(
        self, body: bytes, media_type: str = "application/json", status: int = HTTPStatus.OK
    ) -> None:
        self.send_response(status)
        headers = {"Content-Type": media_type, "Content-Length": str(len(body))}
        for name, value in (_HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
