"""Live audio."""

import queue
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event
from types import ModuleType
from typing import Any

from dysarthric import extras
from dysarthric.audio.blocks import Blocks
from dysarthric.audio.mono import SPEECH_RATE
from dysarthric.errors import DysarthricError
from dysarthric.signal import Floats

_CHUNK_SECONDS = 0.02
_BACKLOG_SECONDS = 300
_STALL_SECONDS = 3.0
_ZEROS_SECONDS = 3.0
_ZEROS_MESSAGE = (
    f"the microphone has delivered only digital silence (exact zeros) for {_ZEROS_SECONDS:g} s; "
    "check that it is not muted and that this program has permission to use it "
    "(macOS: System Settings > Privacy & Security > Microphone)"
)


@contextmanager
def microphone(
    device: int | str | None = None,
    *,
    stop: Event | None = None,
    on_gap: Callable[[], None] | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
) -> Iterator[Iterator[Floats]]:
    """Open a microphone, as an iterator of 20 ms chunks of float32 (samples,) at 16 kHz.

    Recording starts when the first chunk is asked for. Up to five minutes of audio wait in memory
    while the caller is busy.

    Args:
        device: Its number or part of its name. By default the system's choice.
        stop: Once this is set, the chunks that wait are given and the iterator ends.
        on_gap: Called, from the iterator, where the sound system reports that it lost audio.
        on_warning: Called once with a message, from the iterator, after 3 s of exact zeros.
            Recording continues, since a headset's noise gate also delivers zeros.

    Raises:
        DysarthricError: ``sounddevice`` or PortAudio is not installed, there is no such
            microphone, it delivers nothing for 3 s, or the caller falls five minutes behind.
    """
    sounddevice = _import_sounddevice()
    if isinstance(device, str) and device.isdecimal():
        device = int(device)
    backlog = _Backlog(stop or Event())
    with closing(_open(sounddevice, device, backlog.receive)) as stream:

        def chunks() -> Iterator[Floats]:
            try:
                stream.start()
            except sounddevice.PortAudioError as error:
                raise _refusal("cannot start the microphone", error) from error
            blocks = Blocks(stream.samplerate, round(_CHUNK_SECONDS * SPEECH_RATE))
            for samples, follows_gap in backlog:
                if follows_gap and on_gap:
                    on_gap()
                yield from blocks.feed(samples)
            yield from blocks.flush()

        yield _warn_of_zeros(chunks(), on_warning)


def _warn_of_zeros(chunks: Iterator[Floats], on_warning: Callable[[str], None]) -> Iterator[Floats]:
    zero_count = 0
    for chunk in chunks:
        zero_count = 0 if chunk.any() else zero_count + len(chunk)
        yield chunk
        if zero_count >= _ZEROS_SECONDS * SPEECH_RATE:
            on_warning(_ZEROS_MESSAGE)
            yield from chunks


class _Backlog:
    """Hands audio from the sound system's thread, which must never wait, to the caller's."""

    def __init__(self, stop: Event) -> None:
        self._waiting: queue.SimpleQueue[tuple[Floats, bool] | None] = queue.SimpleQueue()
        self._stop = stop
        self._has_overflowed = False

    def receive(self, samples: Floats, _frames: int, _time: object, status: Any) -> None:
        if self._stop.is_set():
            self._waiting.put(None)
        elif self._waiting.qsize() * _CHUNK_SECONDS >= _BACKLOG_SECONDS:
            self._has_overflowed = True
        elif not self._has_overflowed:
            # The sound system reuses its buffer.
            self._waiting.put((samples.copy(), status.input_overflow))

    def __iter__(self) -> Iterator[tuple[Floats, bool]]:
        while not (self._has_overflowed and self._waiting.empty()):
            try:
                received = self._waiting.get(timeout=_STALL_SECONDS)
            except queue.Empty:
                if self._stop.is_set():
                    return
                raise DysarthricError(
                    "the microphone stopped delivering sound; check that it is plugged in"
                ) from None
            if received is None:
                return
            yield received
        raise DysarthricError(
            f"fell {_BACKLOG_SECONDS // 60} minutes behind the microphone; use a faster model"
        )


def _import_sounddevice() -> ModuleType:
    try:
        return extras.require("microphone")
    except OSError as error:
        raise DysarthricError(
            "the microphone needs PortAudio; on Debian or Ubuntu: sudo apt install libportaudio2"
        ) from error


def _open(sounddevice: ModuleType, device: int | str | None, receive: Callable[..., None]) -> Any:
    """A stream at 16 kHz, or else at the device's own rate."""
    try:
        own_rate = sounddevice.query_devices(device, "input")["default_samplerate"]
    except (ValueError, OverflowError, sounddevice.PortAudioError) as error:
        raise _not_found(sounddevice, device) from error

    def open_at(rate: float) -> Any:
        return sounddevice.InputStream(
            device=device,
            samplerate=rate,
            blocksize=round(rate * _CHUNK_SECONDS),
            channels=1,
            dtype="float32",
            callback=receive,
        )

    try:
        return open_at(SPEECH_RATE)
    except sounddevice.PortAudioError:
        try:
            return open_at(own_rate)
        except sounddevice.PortAudioError as error:
            raise _refusal("cannot open the microphone", error) from error


def _not_found(sounddevice: ModuleType, device: int | str | None) -> DysarthricError:
    inputs = ", ".join(
        f"{number} ({each['name']})"
        for number, each in enumerate(sounddevice.query_devices())
        if each["max_input_channels"]
    )
    if not inputs:
        return DysarthricError("no microphone was found; check that one is plugged in")
    problem = "no microphone is the default"
    if device is not None:
        problem = f"{device!r} does not name exactly one microphone"
    return _refusal(problem, f"choose from {inputs}")


def _refusal(problem: str, detail: object) -> DysarthricError:
    return DysarthricError(" ".join(f"{problem}: {detail}".split()))
