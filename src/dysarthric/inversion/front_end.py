"""From audio to the frames that an inversion network hears."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dysarthric import streams
from dysarthric.features import mfcc
from dysarthric.features.framing import FRAME_RATE, HOP
from dysarthric.inversion.recipe import MFCC_ONLY
from dysarthric.learned import HiddenLayer
from dysarthric.recognition.windows import Window, windows
from dysarthric.signal import Floats, Signal

_WINDOW_MS = 20
_WHOLE_SECONDS = 21.0


@dataclass(frozen=True)
class FrontEnd:
    """39 MFCCs, ``stride`` frames side by side, and perhaps a speech model's hidden layer."""

    stride: int
    encoder: str
    layer: int
    hidden: HiddenLayer | None = field(compare=False, repr=False)

    @classmethod
    def open(cls, stride: int, encoder: str, layer: int, device: str | None) -> Self:
        """Load the encoder, if there is one."""
        hidden = None if encoder == MFCC_ONLY else HiddenLayer(encoder, layer, device)
        return cls(stride, encoder, layer, hidden)

    def windows(self, audio: Signal) -> list[Window]:
        """The stretches of 16 kHz audio to hear one at a time, in training and in use alike."""
        return windows(audio, HOP * self.stride, _WHOLE_SECONDS)

    def __call__(self, audio: Signal) -> Floats:
        """Shape (frames, values) at 100 / ``stride`` Hz, from 5 ms of audio or more."""
        cepstra = mfcc(audio, window_ms=_WINDOW_MS).data
        # The mean of the louder frames, so that it does not depend on the length of the pauses.
        level = cepstra[:, 0]
        cepstra = cepstra - cepstra[level >= np.percentile(level, [5, 99]).mean()].mean(axis=0)
        whole = np.pad(cepstra, ((0, -len(cepstra) % self.stride), (0, 0)), "edge")
        stacked = Signal(whole.reshape(len(whole) // self.stride, -1), FRAME_RATE / self.stride)
        if self.hidden is None:
            return stacked.data
        return streams.joined({"MFCCs": stacked, "the encoder": self.hidden(audio)}, np.inf).data
