"""Spectrograms as small images inside a page."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dysarthric import audio
from dysarthric.reports.ticks import linear_ticks
from dysarthric.signal import Signal

_RANGE_DB = 60

_WINDOW, _SHORTEST_HOP, _MOST_COLUMNS = 256, 32, 400
_SHADES = 32


class Panel(NamedTuple):
    """One clip, with its PNG image and its WAV file in base 64. The latter may be empty."""

    label: str
    seconds: float
    image: str
    audio: str


@dataclass(frozen=True)
class Spectrograms:
    """Versions of one recording, from 0 to 8 kHz on a common time axis.

    Attributes:
        title: What was said.
        panels: In the order of showing.
        ticks: The time axis, in seconds.
    """

    title: str
    panels: list[Panel]
    ticks: list[float]

    @classmethod
    def of(cls, title: str, clips: Mapping[str, Signal], *, include_audio: bool = False) -> Self:
        """From audio by its label. With ``include_audio``, each can be played."""
        panels = []
        for label, given in clips.items():
            clip = audio.conform(given)
            files = _png(shades(clip)), audio.encode_wav(clip) if include_audio else b""
            panels.append(Panel(label, clip.duration, *(b64encode(f).decode() for f in files)))
        return cls(title, panels, linear_ticks(0, max(0.1, *(each.seconds for each in panels))))


def shades(clip: Signal) -> NDArray[np.uint8]:
    """From 16 kHz audio to (frequencies, times), with 8 kHz first and 0 for the loudest point."""
    hop = max(_SHORTEST_HOP, -(-len(clip) // _MOST_COLUMNS))
    padded = np.pad(clip.data, _WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::hop]
    amplitude = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))).T[::-1]
    below = -20 * np.log10((amplitude / max(amplitude.max(), 1e-9)).clip(min=1e-9))
    # Few shades compress well.
    steps = np.rint((below / _RANGE_DB).clip(0, 1) * (_SHADES - 1))
    return np.ascontiguousarray(steps * 255 / (_SHADES - 1), np.uint8)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    import av

    codec = av.CodecContext.create("png", "w")
    assert isinstance(codec, av.VideoCodecContext)
    codec.height, codec.width = pixels.shape
    codec.pix_fmt = "gray"
    packets = [*codec.encode(av.VideoFrame.from_ndarray(pixels, "gray")), *codec.encode(None)]
    return b"".join(map(bytes, packets))
