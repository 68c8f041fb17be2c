"""A trained inversion model, and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import safetensors.torch
import torch
from scipy.ndimage import gaussian_filter1d
from torch import nn

from dysarthric import storage
from dysarthric.audio import conform
from dysarthric.errors import DysarthricError
from dysarthric.features.framing import FRAME_RATE, frame_count
from dysarthric.inversion.front_end import FrontEnd
from dysarthric.limits import Limits
from dysarthric.models import hardware
from dysarthric.models.blstm_aai import BLSTMInversion, Shape
from dysarthric.models.scheduling import run_on_cores
from dysarthric.models.xvector import PretrainedXVector, XVector
from dysarthric.recognition.windows import Window
from dysarthric.signal import Floats, Signal

RECORD, WEIGHTS = "inverter.json", "inverter.safetensors"
_FORMAT = storage.Bundle("inverter", 1, RECORD, WEIGHTS)
_LAYERS = Limits("the number of layers", 0, 1000, whole=True)
_SMOOTHING_FRAMES = 0.8
"""A Gaussian's deviation. It halves the power at 17 Hz, above the articulators' movements."""

Speakers: TypeAlias = XVector | PretrainedXVector | None


def speaker_vector(speakers: Speakers, audio: Signal) -> Floats:
    """Its values have a mean square of 1, as the features do. It is empty without a network."""
    vector = speakers.embed(audio) if speakers else np.empty(0, np.float32)
    return vector * np.float32(len(vector) ** 0.5)


@dataclass(frozen=True, eq=False)
class Inverter:
    """A ``Transform`` from audio at any rate to tracks of shape (frames, channels) at 100 Hz.

    The tracks are in the training corpus's units, placed and scaled as in its average recording.

    Attributes:
        channels: That recording's mean and deviation, by the name of each channel, in order.
        network: Gives standardised tracks.
        front_end: Gives its features.
        speakers: Gives its speaker vectors, if it takes any.
        corpora: The ``name`` and ``terms`` of what it was trained on.
        learned: Fingerprints of the recordings that training used.
    """

    channels: Mapping[str, tuple[float, float]]
    network: BLSTMInversion = field(repr=False)
    front_end: FrontEnd
    speakers: Speakers = field(default=None, repr=False)
    corpora: Sequence[Mapping[str, str]] = ()
    learned: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the channels."""
        return tuple(self.channels)

    def __call__(self, signal: Signal) -> Signal:
        audio = conform(signal)
        if not (frames := frame_count(audio.data)):
            return Signal(np.empty((0, len(self.channels))), FRAME_RATE)
        parts = run_on_cores(lambda cut: self._hear(audio, cut), self.front_end.windows(audio))
        tracks = gaussian_filter1d(np.concatenate(list(parts))[:frames], _SMOOTHING_FRAMES, axis=0)
        mean, deviation = np.array(list(self.channels.values()), np.float32).T
        return Signal(mean + deviation * tracks, FRAME_RATE)

    @torch.inference_mode()
    def _hear(self, audio: Signal, window: Window) -> Floats:
        clip, shape = Signal(audio.data[window.samples], audio.rate), self.network.shape
        features, vector = self.front_end(clip), speaker_vector(self.speakers, clip)
        if (features.shape[1], len(vector)) != (shape.inputs, shape.speaker_inputs):
            raise DysarthricError("the encoder or x-vector model is not the one used in training")
        inputs = (
            torch.tensor(a[None], device=self.network.mean.device) for a in (features, vector)
        )
        tracks = self.network.eval()(*inputs)[0].unflatten(0, (-1, shape.stride))
        kept: Floats = tracks[window.frames].flatten(0, 1).cpu().numpy()
        return kept

    def files(self, run: Mapping[str, Any], directory: Path | None = None) -> dict[str, bytes]:
        """The contents of a folder for ``load``, with the record of its training.

        Given the ``directory`` that they are for, paths of local models are relative to it.
        """

        def encode_reference(model: str) -> str:
            return storage.encode_model_reference(model, directory) if directory else model

        xvector = self.speakers.name if isinstance(self.speakers, PretrainedXVector) else None
        record = {
            "channels": dict(self.channels),
            "network": self.network.shape._asdict(),
            "encoder": encode_reference(self.front_end.encoder),
            "layer": self.front_end.layer,
            "xvector": xvector and encode_reference(xvector),
            "corpora": list(map(storage.redact_corpus, self.corpora)),
            "run": run,
            "learned": sorted(self.learned),
        }
        weights = _stored(self.network, self.speakers).state_dict()
        return _FORMAT.files(record, safetensors.torch.save(weights))

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: str | None = None) -> Self:
        """Open a trained model on ``cpu``, ``cuda``, ``cuda:N`` or the fastest."""
        chosen = hardware.choose_device(device)
        with _FORMAT.opened(folder) as (stored, weights):
            shape, encoder, layer = Shape(**stored["network"]), stored["encoder"], stored["layer"]
            xvector, corpora = stored["xvector"], [dict(each) for each in stored["corpora"]]
            _LAYERS.check(shape.layers)
            encoder, xvector = (
                storage.decode_model_reference(str(name or ""), storage.expand_home(folder))
                for name in (encoder, xvector)
            )
            layer = int(layer)
            with torch.device("meta"):
                network = BLSTMInversion(shape)
                own = XVector() if shape.speaker_inputs and not xvector else None
            modules = _stored(network, own)
            modules.load_state_dict(safetensors.torch.load(weights), assign=True)
            moments = np.array(list(stored["channels"].values()), float).reshape(shape.channels, 2)
            channels = dict(zip(stored["channels"], map(tuple, moments.tolist()), strict=True))
            learned = frozenset(stored["learned"])
        modules.to(chosen)
        speakers = PretrainedXVector(xvector, chosen) if xvector else own
        front_end = FrontEnd.open(shape.stride, encoder, layer, device)
        return cls(channels, network, front_end, speakers, corpora, learned)


def _stored(network: BLSTMInversion, speakers: Speakers) -> nn.Module:
    own = {"xvector": speakers} if isinstance(speakers, XVector) else {}
    return nn.ModuleDict({"network": network, **own})
