"""A front end, a small network and a decoder, joined into a recogniser."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from dysarthric.audio import AudioFile
from dysarthric.corpus import Utterance
from dysarthric.datasets import fingerprints
from dysarthric.decoding import Decoder, greedy
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.errors import AudioError
from dysarthric.models.small_ctc import FrameNetwork
from dysarthric.recognition.recognizer import Recognizer, Recording
from dysarthric.signal import Floats, Signal
from dysarthric.transcript import Transcript

FrontEnd: TypeAlias = Callable[[Utterance], Signal]
"""Features (frames, values) from any of an utterance's streams."""

# oneDNN compiles a kernel for every shape, so batches get only a few different lengths.
_FRAME_STEP = 8


@dataclass(frozen=True, eq=False)
class FrameModel:
    """A trained network, with what its inputs and outputs mean.

    Attributes:
        network: On its device.
        vocabulary: The blank, the space and the training texts' characters.
        mean: Of each input in training, shape (values,).
        deviation: Likewise.
        learned: The fingerprints of the takes that it was trained or validated on.
    """

    network: FrameNetwork
    vocabulary: Vocabulary
    mean: Floats
    deviation: Floats
    learned: frozenset[str] = frozenset()

    def standardized(self, features: Signal) -> Signal:
        """Features (frames, values) on the scale that the network takes."""
        return Signal((features.data - self.mean) / self.deviation, features.rate)

    def log_probs(self, clips: Sequence[Floats]) -> tuple[Tensor, list[int]]:
        """From standardised clips, to (clips, frames, tokens) and each clip's number of frames."""
        stride, device = self.network.stride, next(self.network.parameters()).device
        lengths = [-(-len(clip) // stride) for clip in clips]
        longest = (max(lengths) // _FRAME_STEP + 1) * _FRAME_STEP
        padded = np.zeros((len(clips), longest * stride, len(self.mean)), np.float32)
        for row, clip in zip(padded, clips, strict=True):
            row[: len(clip)] = clip
        mask = torch.arange(longest)[:, None] < torch.tensor(lengths)[:, None, None]
        logits = self.network(torch.from_numpy(padded).to(device), mask.to(device))
        return logits.float().log_softmax(-1), lengths

    def emissions(self, features: Signal) -> Emissions:
        """The output for one recording's features (frames, values)."""
        self.network.eval()
        with torch.no_grad():
            log_probs, (length,) = self.log_probs([self.standardized(features).data])
        seconds = self.network.stride / features.rate
        times = np.arange(length, dtype=np.float64) * seconds
        return Emissions(log_probs[0, :length].cpu().numpy(), self.vocabulary, times, seconds)


class FrameRecognizer(Recognizer):
    """Recognises an ``Utterance`` from any of its streams, or other recordings from their audio.

    Args:
        front_end: The one that the model was trained with.
        model: From ``train``.
        decoder: Turns its emissions into a transcript.
        labels: The first entries of ``settings``, such as the model's name.
    """

    def __init__(
        self,
        front_end: FrontEnd,
        model: FrameModel,
        decoder: Decoder = greedy,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self.front_end, self.model, self.decoder = front_end, model, decoder
        self._labels = {"model": type(model.network).__name__, "preset": "custom", **(labels or {})}

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        return {**self._labels, "decoder": getattr(self.decoder, "__name__", str(self.decoder))}

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The text that the user gave the decoder."""
        return getattr(self.decoder, "supplied_text", {})

    def has_learned_from(self, utterance: Utterance) -> bool:
        """Whether the model was trained or validated on this take."""
        return not self.model.learned.isdisjoint(fingerprints.every(utterance))

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""
        return self.transcribe(clips)

    def transcribe_each(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AudioError]:
        """Yield, in order, each transcript or why its recording is unusable."""
        for recording in recordings:
            try:
                heard = self.emissions(self._utterance(recording))
            except AudioError as error:
                yield error
            else:
                yield self.decoder(heard)

    def emissions(self, utterance: Utterance) -> Emissions:
        """The network's output for one recording."""
        return self.model.emissions(self.front_end(utterance))

    def _utterance(self, recording: Recording) -> Utterance:
        if isinstance(recording, Utterance):
            return recording
        if isinstance(recording, str | PathLike):
            return Utterance("", "", "", "", {"audio": AudioFile(Path(recording))})
        return Utterance("", "", "", "", {"audio": lambda: self._load(recording)})
