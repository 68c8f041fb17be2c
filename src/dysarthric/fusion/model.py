"""A trained system, and its folder."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from dysarthric import storage
from dysarthric.corpus import Skipped
from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.features.framing import FRAME_RATE
from dysarthric.frame_ctc import FrameModel
from dysarthric.fusion import inputs
from dysarthric.fusion.recipe import LIPS, RECORD, SYSTEMS, WEIGHTS, Recipe
from dysarthric.learned.lips import LipFeatures
from dysarthric.models import hardware
from dysarthric.models.gated import GatedNetwork
from dysarthric.signal import Signal

_FORMAT = storage.Bundle("fusion model", 1, RECORD, WEIGHTS)


def build_network(system: str, recipe: Recipe, values: int, tokens: int) -> GatedNetwork:
    """An untrained network for frames of this many values."""
    size = {"layers": recipe.layers, "width": recipe.width}
    return GatedNetwork(values, FRAME_RATE, tokens, acoustic=inputs.ACOUSTIC, system=system, **size)


@dataclass(frozen=True, eq=False)
class FusionModel:
    """The result of ``train``.

    Attributes:
        system: One of ``SYSTEMS``.
        recipe: With its stream and language settled.
        frames: The network, with its vocabulary.
        lips: The visual front end, if the system reads lips.
        texts: The training texts, normalised, for the 4-gram model.
        corpus: The ``name`` and ``terms`` of what it was trained on.
        skipped: The recordings that training left out. They are not saved.
        faces: How many training frames had no face, for lips. It is not saved.
        channels: The names of the tracks that it takes, if their files gave them.
    """

    system: str
    recipe: Recipe
    frames: FrameModel = field(repr=False)
    lips: LipFeatures | None = field(repr=False)
    texts: Sequence[str] = field(repr=False)
    corpus: Mapping[str, str]
    skipped: Sequence[Skipped] = field(default=(), repr=False)
    faces: inputs.Faces | None = None
    channels: tuple[str, ...] = ()

    @property
    def layout(self) -> inputs.Layout:
        """The channels that a clip of tracks must have."""
        return inputs.Layout((len(self.frames.mean) - inputs.ACOUSTIC) // 2, self.channels)

    def features(self, clip: inputs.Clip) -> Signal:
        """The network's input, shape (frames, values) at 100 Hz."""
        made = inputs.acoustic(clip) if self.system == "audio" else inputs.fused(clip, self.lips)
        if (found := made.data.shape[1]) != (expected := len(self.frames.mean)):
            raise DysarthricError(f"the model takes {expected} values a frame, but got {found}")
        return made

    @cached_property
    def revision(self) -> str:
        """A digest of the weights."""
        return hashlib.sha256(self._weights()).hexdigest()[:12]

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder for ``load``. It holds the training texts, but no sound or picture."""
        storage.write_files(storage.expand_home(folder), self.files(), overwrite=overwrite)

    def files(self) -> dict[str, bytes]:
        """What ``save`` writes, by file name."""
        content = {
            "system": self.system,
            "recipe": asdict(self.recipe),
            "corpus": storage.redact_corpus(self.corpus),
            "tokens": self.frames.vocabulary.tokens,
            "channels": self.channels,
            "texts": list(self.texts),
            "learned": sorted(self.frames.learned),
        }
        return _FORMAT.files(content, self._weights())

    @classmethod
    def load(cls, folder: str | PathLike[str], *, device: str | None = None) -> Self:
        """Open a saved model on ``cpu``, ``cuda``, ``cuda:N`` or the fastest."""
        chosen = hardware.choose_device(device)
        with _FORMAT.opened(folder) as (stored, weights):
            system, recipe = SYSTEMS[SYSTEMS.index(stored["system"])], Recipe(**stored["recipe"])
            recipe = replace(recipe, stream=str(recipe.stream), language=str(recipe.language))
            tensors, tokens = safetensors.torch.load(weights), tuple(map(str, stored["tokens"]))
            mean, deviation = (tensors.pop(name).numpy() for name in ("mean", "deviation"))
            with torch.device("meta"):
                network = build_network(system, recipe, len(mean), len(tokens))
                lips = LipFeatures() if recipe.stream == LIPS and system != "audio" else None
            _together(network, lips).load_state_dict(tensors, assign=True)
            learned, texts = frozenset(stored["learned"]), list(map(str, stored["texts"]))
            corpus, channels = dict(stored["corpus"]), tuple(map(str, stored.get("channels", ())))
        frames = FrameModel(network.to(chosen), Vocabulary(tokens, 0), mean, deviation, learned)
        return cls(system, recipe, frames, lips, texts, corpus, channels=channels)

    def _weights(self) -> bytes:
        tensors: dict[str, Tensor] = _together(self.frames.network, self.lips).state_dict()
        tensors["mean"] = torch.tensor(self.frames.mean)
        tensors["deviation"] = torch.tensor(self.frames.deviation)
        return safetensors.torch.save({name: t.contiguous() for name, t in tensors.items()})


def _together(network: nn.Module, lips: LipFeatures | None) -> nn.Module:
    return nn.ModuleDict({"network": network, **({"lips": lips} if lips else {})})
