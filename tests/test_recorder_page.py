"""The page in real Chromium, whose fake microphone plays a real recording in a loop."""

import os
import shutil
import threading
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright
from scipy.signal import correlate

import dysarthric as dy
from dysarthric.recorder import Server, Session

CHROMIUM = os.environ.get("DYSARTHRIC_CHROMIUM") or shutil.which("chromium")
pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="chromium is not on PATH; install it, or set DYSARTHRIC_CHROMIUM"
)
expect.set_options(timeout=30_000)

# Lets a test see the microphone's track, and wait for audio by the audio's own clock.
WATCH = """
const connect = AudioContext.prototype.createMediaStreamSource;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  Object.assign(window, { audio: this, track: stream.getAudioTracks()[0] });
  return connect.call(this, stream);
};
"""


@pytest.fixture(scope="module")
def clip(data):
    return dy.audio.read(data / "digits" / "0_george_0.wav", 48_000)


@pytest.fixture(scope="module")
def browser(clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "clip.wav"
    path.write_bytes(dy.audio.encode_wav(clip))
    flags = [
        *("--disable-gpu", "--disable-quic", "--deny-permission-prompts"),
        *("--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={path}"),
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


class Speaker:
    """Has one key. The page's timers run only when this says so."""

    def __init__(self, page):
        self.page = page

    def press(self, label):
        self.page.clock.run_for(600)
        expect(self.page.get_by_role("button", name=label, exact=True)).to_be_visible()
        for _ in range(20):
            if self.page.evaluate("document.activeElement.textContent") == label:
                return self.page.keyboard.press("Space")
            self.page.clock.run_for(3000)
        return pytest.fail(f"the highlight never reached {label}")

    def start(self, prompt, seconds=0.3):
        expect(self.page.get_by_role("heading")).to_have_text(prompt)
        self.press("Record")
        expect(self.page.get_by_role("button", name="Stop")).to_be_focused()
        end = self.page.evaluate("audio.currentTime") + seconds
        while self.page.evaluate("audio.currentTime") < end:
            self.page.wait_for_timeout(50)

    def stop(self, message="Saved"):
        self.press("Stop")
        self.page.clock.run_for(400)
        self.is_told(message)

    def is_told(self, message):
        expect(self.page.get_by_role("alert")).to_contain_text(message)


@pytest.fixture
def visit(browser, tmp_path):
    errors = []
    with ExitStack() as cleanup:

        def open_page(prompts, permissions=("microphone",), **options):
            server = cleanup.enter_context(Server(Session(tmp_path, prompts, **options), port=0))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            cleanup.callback(server.shutdown)
            page = cleanup.enter_context(browser.new_context(permissions=permissions)).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.add_init_script(WATCH)
            page.clock.install(time=0)
            page.clock.pause_at(3600)
            page.goto(server.url)
            return Speaker(page)

        yield open_page
    assert errors == []


def likeness(take, clip):
    """The best correlation of the clip with a stretch of the take, and the gain there."""
    start = correlate(take, clip, "valid").argmax()
    found = take[start : start + len(clip)]
    return np.corrcoef(found, clip)[0, 1], found.std() / clip.std()


def test_one_key_records_redoes_plays_skips_finishes_and_resumes(visit, clip, tmp_path):
    marked = "<b>tea</b> & cake"
    speaker = visit(["zero", marked, "fan"], repeats=2)
    speaker.start("zero")
    speaker.stop()
    settings = speaker.page.evaluate("track.getSettings()")
    assert not any(settings[n] for n in ("echoCancellation", "noiseSuppression", "autoGainControl"))
    (first,) = tmp_path.glob("takes/*")
    earlier = first.read_bytes()

    speaker.press("Redo last take")
    speaker.start("zero", 5 * clip.duration)
    speaker.stop()
    assert (tmp_path / "set-aside" / first.name).read_bytes() == earlier
    (utterance,) = dy.load_corpus(tmp_path)
    correlation, gain = likeness(utterance.streams["audio"]().data, dy.audio.conform(clip).data)
    assert correlation > 0.98
    assert gain == pytest.approx(1, abs=0.05)

    speaker.press("Skip")
    speaker.start("fan")
    speaker.stop()
    with speaker.page.expect_response("**/last.wav"):
        speaker.press("Play last take")
    expect(speaker.page.get_by_role("heading")).to_have_text("zero")
    expect(speaker.page.get_by_role("alert")).to_be_empty()
    speaker.press("Back to skipped")
    expect(speaker.page.get_by_role("heading")).to_have_text(marked)
    speaker.press("Finish")
    speaker.press("Yes, finish")
    expect(speaker.page.get_by_role("heading")).to_have_text("Finished.")

    speaker = visit(["Fan.", "door", "zero"])
    speaker.start("door")
    speaker.stop()
    expect(speaker.page.get_by_role("heading")).to_contain_text("All done")
    assert [u.text for u in dy.load_corpus(tmp_path)] == ["zero", "fan", "door"]


def test_a_take_survives_tremor_a_long_pause_a_failed_save_and_unplugging(visit, tmp_path):
    speaker = visit(["zero", "fan"])
    page = speaker.page
    speaker.start("zero")
    for _ in range(4):
        page.clock.run_for(300)
        page.keyboard.press("Space")
    page.keyboard.down("Space")
    page.clock.run_for(60_000)
    page.keyboard.down("Space")  # The key's own repeat.
    page.keyboard.up("Space")
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Stop")).to_be_focused()

    (tmp_path / "takes").touch()
    speaker.stop("Not saved yet")
    with page.expect_download() as download:
        speaker.press("Download this take")
    rescued, _ = soundfile.read(download.value.path())
    (tmp_path / "takes").unlink()
    page.clock.run_for(5000)
    speaker.is_told("Saved: zero")
    (saved,) = tmp_path.glob("takes/*")
    np.testing.assert_allclose(soundfile.read(saved)[0], rescued, atol=2**-15)

    speaker.start("fan")
    page.evaluate("track.stop(), track.dispatchEvent(new Event('ended'))")
    speaker.is_told("disconnected")
    assert len(list(tmp_path.glob("set-aside/fan-*"))) == 1
    speaker.start("fan")
    speaker.stop()
    assert [u.text for u in dy.load_corpus(tmp_path)] == ["zero", "fan"]


def test_a_blocked_or_missing_microphone_is_explained(visit):
    speaker = visit(["zero"], permissions=())
    speaker.press("Record")
    speaker.is_told("microphone is blocked")
    speaker.page.evaluate(
        "void (navigator.mediaDevices.getUserMedia ="
        " () => Promise.reject(new DOMException('', 'NotFoundError')))"
    )
    speaker.press("Record")
    speaker.is_told("No microphone was found")
