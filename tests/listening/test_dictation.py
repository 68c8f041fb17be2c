import json
import signal
import sys
import threading
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

import dysarthric as dy
from dysarthric import cli
from dysarthric.errors import DysarthricError
from dysarthric.recognition import Dictation, Recognizer

RATE = 16_000
MODULE = import_module("dysarthric.audio.microphone")
KETTLE = "please fill the kettle for me"


class SoundSystem:
    """Stands in for ``sounddevice``. Its microphone delivers a recording at once, then nothing."""

    class PortAudioError(Exception):
        pass

    def __init__(self):
        self.samples, self.rate, self.gap_at = np.zeros(RATE), RATE, None
        self.devices = [
            {"name": "Speakers", "max_input_channels": 0},
            {"name": "USB Headset", "max_input_channels": 1},
        ]
        self.is_busy = self.is_open = self.has_started = False
        self.afterwards = lambda: None

    def query_devices(self, device=None, kind=None):
        if kind is None:
            return self.devices
        if not self.devices:
            raise self.PortAudioError("Error querying device -1")
        if device not in (None, 1, "usb"):
            raise ValueError("No input device matching")
        return {"default_samplerate": float(self.rate)}

    def InputStream(self, *, device, samplerate, blocksize, channels, dtype, callback):
        if self.is_busy or samplerate != self.rate:
            raise self.PortAudioError("Device\nunavailable")
        buffer = np.empty((blocksize, channels), dtype)

        def start():
            self.has_started = True
            for at in range(0, len(self.samples) - blocksize + 1, blocksize):
                buffer[:, 0] = self.samples[at : at + blocksize]
                callback(buffer, blocksize, None, SimpleNamespace(input_overflow=at == self.gap_at))
            self.afterwards()

        self.is_open = True
        return SimpleNamespace(
            samplerate=samplerate, start=start, close=lambda: setattr(self, "is_open", False)
        )


@pytest.fixture
def system(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", mock := SoundSystem())
    monkeypatch.setattr(MODULE, "_STALL_SECONDS", 0.01)
    return mock


@pytest.fixture(scope="module")
def speech():
    """A synthetic sentence twice, 3.5 s apart, in a quiet room."""
    sentence = dy.datasets.demo.load()[0].load().data
    joined = np.concatenate([np.zeros(RATE), sentence, np.zeros(7 * RATE // 2), sentence])
    return joined + np.random.default_rng(0).normal(0, 1e-4, len(joined))


@pytest.fixture
def dictate(capsys, monkeypatch, fast):
    monkeypatch.setattr(dy, "load_recognizer", lambda **_: fast)

    def run(*arguments):
        status = cli.main(["dictate", *map(str, arguments)])
        output, errors = capsys.readouterr()
        return status, output.splitlines(), errors.splitlines()

    return run


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_the_microphone_loses_nothing_while_the_caller_is_busy(system, rate):
    system.rate, system.samples = rate, np.sin(np.arange(3 * rate) / rate * 2000) / 2
    system.gap_at, gaps, stop = rate, [], threading.Event()
    system.afterwards = stop.set
    with dy.audio.microphone("1", stop=stop, on_gap=lambda: gaps.append(1)) as chunks:
        assert not system.has_started
        heard = np.concatenate(list(chunks))
    assert (heard.dtype, len(gaps), system.is_open) == (np.float32, 1, False)
    np.testing.assert_allclose(heard, soxr.resample(system.samples, rate, RATE), atol=1e-4)


@pytest.mark.parametrize(
    ("device", "state", "cause"),
    [
        (None, {"devices": []}, "no microphone was found"),
        ("webcam", {}, r"'webcam' does not name .* choose from 1 \(USB Headset\)$"),
        ("usb", {"is_busy": True}, "cannot open the microphone: Device unavailable"),
        (None, {}, "plugged in"),
        (None, {"samples": np.zeros(301 * RATE)}, "5 minutes behind"),
    ],
)
def test_a_failing_microphone_is_explained(system, device, state, cause):
    vars(system).update(state)
    with pytest.raises(DysarthricError, match=cause), dy.audio.microphone(device) as chunks:
        list(chunks)
    assert not system.is_open


@pytest.mark.parametrize(
    ("error", "command"), [("ImportError", "dysarthric[microphone]"), ("OSError", "libportaudio2")]
)
def test_what_to_install_is_named(capsys, monkeypatch, tmp_path, error, command):
    (tmp_path / "sounddevice.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    assert cli.main(["dictate"]) == 1
    assert command in capsys.readouterr().err


def test_a_file_gives_a_timed_line_for_each_utterance(dictate, speech, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(dy.audio.encode_wav(dy.Signal(speech, RATE)))
    first, second = map(json.loads, dictate(path, "--json")[1])
    assert first["text"] == second["text"] == KETTLE
    assert first["time"] - first["end"] == pytest.approx(2.5, abs=0.07)
    (both,) = map(json.loads, dictate(path, "--json", "--pause", 5)[1])
    times = [[word["start"] for word in line["words"]] for line in (first, second, both)]
    assert times[2] == pytest.approx(times[0] + times[1], abs=0.1)
    assert second["start"] - 0.1 < times[1][0] < times[1][-1] < second["end"]


def test_ctrl_c_transcribes_what_is_pending(dictate, system, speech):
    system.samples, system.afterwards = speech, lambda: signal.raise_signal(signal.SIGINT)
    assert dictate() == (0, [KETTLE] * 2, ["Listening. Press Ctrl-C to stop."])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_unplugging_loses_no_words(dictate, system, speech):
    system.samples = speech
    status, lines, errors = dictate("--input", "usb")
    assert (status, lines) == (1, [KETTLE] * 2)
    assert "plugged in" in errors[-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none.wav"], "none.wav"),
        (["a.wav", "--input", "1"], "not both"),
        (["--pause", 0], "pause"),
    ],
)
def test_a_mistake_is_one_line(dictate, arguments, cause):
    status, lines, (error,) = dictate(*arguments)
    assert (status, lines) == (1, [])
    assert cause in error


class Stopwatch(Recognizer):
    """Hears in any clip how long it is."""

    settings = None

    def __init__(self, confidence):
        self.confidence = confidence

    def recognize(self, clips):
        return [dy.Transcript(str(clip.duration), self.confidence) for clip in clips]


def test_a_doubtful_transcript_is_given_for_a_voice_but_not_for_noise(data):
    dictation = Dictation(Stopwatch(confidence=0.2))
    noise = dy.audio.read(data / "noise" / "doing_the_dishes.flac").data
    assert dictation.feed(noise) + dictation.flush() == []
    for path in sorted((data / "digits").glob("*_0.wav"))[::7]:
        assert len(dictation.feed(dy.audio.read(path).data) + dictation.flush()) == 1


def test_endless_speech_is_transcribed_in_pieces():
    syllables = np.random.default_rng(0).normal(0, 0.1, (70, RATE))
    syllables[:, : RATE // 4] *= 0.01
    dictation = Dictation(Stopwatch(confidence=1))
    lines = dictation.feed(syllables.ravel()) + dictation.flush()
    seconds = [float(line.transcript.text) for line in lines]
    assert max(seconds) <= 30
    assert (len(seconds), sum(seconds)) == (3, pytest.approx(70, abs=0.1))


@pytest.mark.parametrize(("noise_level", "warning_count"), [(0, 1), (2**-15, 0)])
def test_microphone_warns_once_of_exact_zeros(system, noise_level, warning_count):
    system.samples = np.random.default_rng(0).normal(0, noise_level, 8 * RATE)
    stop, warnings = threading.Event(), []
    system.afterwards = stop.set
    with dy.audio.microphone(stop=stop, on_warning=warnings.append) as chunks:
        assert sum(map(len, chunks)) == 8 * RATE
    assert ["permission" in message for message in warnings] == [True] * warning_count
