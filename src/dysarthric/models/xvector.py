"""Speaker vectors: a small x-vector network (Snyder et al., 2018), or transformers' own."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.audio import SPEECH_RATE, conform
from dysarthric.features import mfcc
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.signal import Floats, Signal

_COEFFICIENTS, _BANDS = 24, 30
_WIDTH, _SIZE = 64, 32
_CONTEXTS = ((5, 1), (3, 2), (3, 3), (1, 1))
"""Each frame layer's kernel and dilation."""
_LEAST_SECONDS = 1.0


class XVector(nn.Module):
    """Time-delay layers, the mean and deviation over time, and a linear embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.frames = nn.Sequential(nn.BatchNorm1d(_COEFFICIENTS - 1, affine=False))
        for depth, (kernel, dilation) in enumerate(_CONTEXTS):
            inputs = _WIDTH if depth else _COEFFICIENTS - 1
            delay = nn.Conv1d(inputs, _WIDTH, kernel, dilation=dilation)
            self.frames.extend([delay, nn.ReLU(), nn.BatchNorm1d(_WIDTH)])
        self.embedding = nn.Linear(2 * _WIDTH, _SIZE)

    @staticmethod
    def features(audio: Signal) -> Floats:
        """Shape (frames, values), for a second or more. The level is left out."""
        return mfcc(_filled(audio), coefficients=_COEFFICIENTS, bands=_BANDS, order=0).data[:, 1:]

    def forward(self, features: Tensor) -> Tensor:
        """From (clips, frames, values) to (clips, size)."""
        variance, mean = torch.var_mean(self.frames(features.mT), dim=2)
        vectors: Tensor = self.embedding(torch.cat([mean, (variance + 1e-5).sqrt()], dim=1))
        return vectors

    @torch.inference_mode()
    def embed(self, audio: Signal) -> Floats:
        """The speaker of audio (samples,), as a unit vector of shape (values,)."""
        features = torch.tensor(self.features(audio), device=self.embedding.weight.device)
        return _unit(self.eval()(features[None]))


class PretrainedXVector:
    """Any checkpoint that transformers' ``AutoModelForAudioXVector`` opens.

    Attributes:
        name: Its hub name or folder.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        import transformers

        from dysarthric.models import pretrained

        checkpoint, classes = Checkpoint.find(name), transformers.MODEL_FOR_AUDIO_XVECTOR_MAPPING
        self.name, self._device = name, device
        self._network = pretrained.load_network(checkpoint, classes, checkpoint.weights())
        self._network.to(device)
        self._extract = pretrained.load_extractor(checkpoint)

    @torch.inference_mode()
    def embed(self, audio: Signal) -> Floats:
        """The speaker of audio (samples,), as a unit vector of shape (values,)."""
        rate = self._extract.sampling_rate
        samples = conform(_filled(audio), rate).data
        inputs = self._extract(samples, sampling_rate=rate, return_tensors="pt")
        return _unit(self._network(**inputs.to(self._device)).embeddings)


def _filled(audio: Signal) -> Signal:
    """At 16 kHz, and repeated if it is too short for the time-delay layers."""
    samples = conform(audio).data
    length = max(len(samples), round(_LEAST_SECONDS * SPEECH_RATE))
    return Signal(np.resize(samples, length), SPEECH_RATE)


def _unit(vectors: Tensor) -> Floats:
    return functional.normalize(vectors.float())[0].cpu().numpy()
