"""A trained converter, and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import nn

from dysarthric import storage
from dysarthric.audio import conform
from dysarthric.conversion.voice import Voice, level_of, speech_frames
from dysarthric.errors import DysarthricError, FileError
from dysarthric.features import world
from dysarthric.limits import Limits
from dysarthric.models import hardware
from dysarthric.models.cyclegan_vc2 import CROP, Generator, Size
from dysarthric.signal import Floats, Signal

RECORD, WEIGHTS = "converter.json", "generators.safetensors"
_BUNDLE = storage.Bundle("converter", 1, RECORD, WEIGHTS)
_BLOCKS = Limits("the number of blocks", 0, 100, whole=True)
_WINDOWS_A_PASS = 8


@dataclass(frozen=True, eq=False)
class Converter:
    """A ``Transform`` from one voice to another: audio in, 16 kHz audio of the same length out.

    Attributes:
        source: The voice that it expects.
        target: The voice that it gives.
        generators: Into the source's voice and into the target's. With none, it only matches each
            coefficient's mean and variance.
        corpora: The ``name`` and ``terms`` of what it was trained on.
        strength: The share, from 0 to 1, of the generator's change that is applied.
    """

    source: Voice
    target: Voice
    generators: Sequence[Generator] = field(default=(), repr=False)
    corpora: Sequence[Mapping[str, str]] = ()
    strength: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 1:
            raise DysarthricError(f"the strength must be from 0 to 1, not {self.strength}")

    def __call__(self, audio: Signal) -> Signal:
        return world.synthesize(self.analyze(audio))

    def analyze(self, audio: Signal) -> world.Analysis:
        """The converted speech before synthesis. The frames of long pauses stay as they are."""
        audio = conform(audio)
        analysis = world.analyze(audio, len(self.source.mean))
        if not len(audio):
            return analysis
        cepstra, f0, speech = analysis.cepstra.copy(), analysis.f0, speech_frames(audio)
        level = level_of(cepstra[speech])
        standard = self.source.standardize(cepstra[speech] - level)
        change = self.strength * (self._generate(standard) - standard)
        cepstra[speech] = level + self.target.restore(standard + change)
        if self.source.pitch and self.target.pitch:
            f0 = world.convert_pitch(f0, self.source.pitch, self.target.pitch)
        return replace(analysis, f0=f0, cepstra=cepstra)

    def reversed(self) -> Self:
        """From the target's voice to the source's. Training learns both directions."""
        return replace(
            self, source=self.target, target=self.source, generators=self.generators[::-1]
        )

    def statistics_only(self) -> Self:
        """Without the networks: the plain baseline that they have to beat."""
        return replace(self, generators=())

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: str | None = None) -> Self:
        """Open a folder that ``train`` wrote, on ``cpu``, ``cuda``, ``cuda:N`` or the fastest."""
        home, chosen = storage.expand_home(folder), hardware.choose_device(device)
        if not (home / RECORD).exists():
            raise FileError(folder, f"not a finished converter: it has no {RECORD}")
        with _BUNDLE.opened(folder) as (stored, weights):
            source, target = (Voice.from_dict(stored[side]) for side in ("source", "target"))
            size = Size(**stored["size"])
            _BLOCKS.check(size.blocks)
            with torch.device("meta"):
                generators = nn.ModuleList(
                    Generator(len(voice.mean), size, masking=stored["masking"])
                    for voice in (source, target)
                )
            generators.load_state_dict(safetensors.torch.load(weights), assign=True)
            corpora = [dict(corpus) for corpus in stored["corpora"]]
            strength = Limits("the strength", 0, 1).check(float(stored["strength"]))
        generators.to(chosen, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(source, target, tuple(generators), corpora, strength)  # type: ignore[arg-type]

    def files(self, run: Mapping[str, Any]) -> dict[str, bytes]:
        """The contents of its folder, with the record of the run that made it."""
        record = {
            "source": self.source.to_dict(),
            "target": self.target.to_dict(),
            "size": asdict(self.generators[0].size),
            "masking": self.generators[0].masking,
            "corpora": list(map(storage.redact_corpus, self.corpora)),
            "strength": self.strength,
            "run": run,
        }
        weights = nn.ModuleList(self.generators).state_dict()
        arrays = safetensors.torch.save({name: w.contiguous() for name, w in weights.items()})
        return _BUNDLE.files(record, arrays)

    @torch.inference_mode()
    def _generate(self, standard: Floats) -> Floats:
        """Cross-fade windows as long as the training crops, whose statistics it has learned."""
        if not self.generators:
            return standard
        generator, frames, hop = self.generators[1], len(standard), CROP // 2
        device = next(generator.parameters()).device
        starts = np.minimum(np.arange(0, max(1, frames - hop), hop), max(0, frames - CROP))
        fade = np.hanning(CROP + 2)[1:-1, None].astype(np.float32)
        # A short word is repeated, as it is followed by more speech in training.
        heard = np.resize(standard, (max(frames, CROP), standard.shape[1]))
        total, weight = np.zeros_like(heard), np.zeros_like(heard[:, :1])
        for first in range(0, len(starts), _WINDOWS_A_PASS):
            group = starts[first : first + _WINDOWS_A_PASS]
            windows = torch.from_numpy(heard[group[:, None] + np.arange(CROP)]).to(device)
            for start, window in zip(group, generator(windows).cpu().numpy(), strict=True):
                total[start : start + CROP] += fade * window
                weight[start : start + CROP] += fade
        return (total / weight)[:frames]
