"""What adaptation needs from a speech model, whatever its architecture."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from dysarthric.adaptation.recipe import Method, Recipe
from dysarthric.decoding import Lexicon
from dysarthric.errors import DysarthricError
from dysarthric.models import hardware
from dysarthric.models.adapters import Arithmetic, Frozen, LowRank, UnitGains
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.signal import Floats
from dysarthric.training import compute_dtype

Labels: TypeAlias = tuple[int, ...]


class Spelled(NamedTuple):
    """A text in a model's tokens.

    Attributes:
        labels: Empty if the model cannot write the text.
        lacking: Characters, or words for a phoneme model, that the model does not have. If there
            are labels too, they use the nearest that it has.
    """

    labels: Labels
    lacking: frozenset[str] = frozenset()


class Heard(NamedTuple):
    """A batch's forward pass.

    Attributes:
        losses: Each clip's negative log-likelihood in nats, float32, shape (clips,).
        summaries: The mean frame of the last adapted encoder layer, shape (clips, width).
        texts: Each clip's greedy transcript; empty in training mode.
    """

    losses: Tensor
    summaries: Tensor
    texts: list[str]


class Learner(ABC):
    """A checkpoint, set up for training by a recipe. Its trained parameters are the network's.

    Args:
        checkpoint: The model to start from.
        recipe: What to train.
        language: The one spoken; empty if unknown.
        device: Where to train.

    Attributes:
        network: In training mode it augments, if the recipe says so.
        sample_rate: Of the audio, in Hz.
        width: Of the encoder's frames.
        hop: Samples a frame, if pauses may be trimmed and the tempo changed; otherwise 0.
        longest_seconds: The longest clip that it can train on.
        least_seconds: What any shorter clip costs to train on.
        has_new_vocabulary: Whether the output layer starts from nothing.
        lexicon: How a CTC model spells words.
    """

    learning_rates: ClassVar[dict[Method, float]]
    """The default for each method. LoRA's is for rank 16."""

    network: nn.Module
    sample_rate: int
    width: int
    hop: int = 0
    longest_seconds: float = 120.0
    least_seconds: float = 0.0
    has_new_vocabulary: bool = False
    lexicon: Lexicon | None = None

    def __init__(
        self, checkpoint: Checkpoint, recipe: Recipe, language: str, device: torch.device
    ) -> None:
        self.checkpoint, self.recipe = checkpoint, recipe
        self.language, self.device = language, device
        int8 = recipe.precision == "auto" and hardware.fastest_precision(device) == "int8"
        self.arithmetic = Arithmetic(compute_dtype(recipe.schedule(epochs=1), device), int8)

    @property
    def method(self) -> Method:
        """The recipe's, or the default."""
        return self.recipe.method or ("layers" if self.has_new_vocabulary else "lora")

    @property
    def members(self) -> int:
        """How many sets of adapters are trained apart. Nothing else may be shared among them."""
        is_possible = (
            self.method == "lora" and not self.has_new_vocabulary and not self.recipe.reptile
        )
        return (self.recipe.members or 1) if is_possible else 1

    def select(self, member: int | None) -> None:
        """Train one set of adapters or, with ``None``, evaluate the average of all."""
        if self.network.training != (member is not None):
            self.network.train(member is not None)
        for layer in self._low_rank:
            layer.member = member

    @cached_property
    def _low_rank(self) -> list[LowRank]:
        return [layer for layer in self.network.modules() if isinstance(layer, LowRank)]

    @abstractmethod
    def spell(self, text: str) -> Spelled:
        """The labels for a text as the corpus writes it."""

    @abstractmethod
    def written(self, labels: Labels) -> str:
        """The transcript that a perfect model would give."""

    @abstractmethod
    def can_align(self, samples: int, labels: Labels) -> bool:
        """Whether a clip of this length could be transcribed as these labels."""

    @abstractmethod
    def inputs(self, clips: Sequence[Floats]) -> list[Tensor]:
        """What the frozen front end makes of clips of shape (samples,), on the device."""

    @abstractmethod
    def hear(self, inputs: Sequence[Tensor], labels: Sequence[Labels]) -> Heard:
        """One forward pass, inside autocast. Random draws come from PyTorch's generators."""

    @abstractmethod
    def weights(self) -> dict[str, Tensor]:
        """The whole model as plain transformers stores it, on the CPU, adapters merged."""

    def files(self) -> dict[str, bytes]:
        """The files of the model's folder, but for its weights and its card."""
        return self.checkpoint.setting_files()

    def chosen_layers(self, count: int) -> list[int]:
        """Which of so many encoder layers to adapt."""
        if self.recipe.layers is None:
            return list(range(count))
        if max(self.recipe.layers) >= count:
            raise DysarthricError(
                f"there is no layer {max(self.recipe.layers)}; the model has 0 to {count - 1}"
            )
        return sorted(set(self.recipe.layers))

    def adapt(self, block: nn.Module, method: Method, gained: Iterable[str] = ()) -> None:
        """Make a frozen block trainable by a method, or fast to pass through if that is ``none``.

        Args:
            block: Its linear layers are swapped in place.
            method: How.
            gained: The last part of the names of the linear layers whose inputs LHUC scales.
        """
        if method == "layers":
            for parameter in block.parameters():
                # A checkpoint's tensors are mapped from its file, and shared with its other users.
                parameter.data = parameter.data.clone()
                parameter.requires_grad_()
            return
        for name, layer in list(block.named_modules()):
            if not isinstance(layer, nn.Linear):
                continue
            if method == "lora":
                block.set_submodule(
                    name, LowRank(layer, self.arithmetic, self.recipe.rank, self.members)
                )
            elif method == "lhuc" and name.rpartition(".")[2] in gained:
                block.set_submodule(name, UnitGains(layer, self.arithmetic))
            else:
                block.set_submodule(name, Frozen(layer, self.arithmetic))


def merged_state(network: nn.Module) -> dict[str, Tensor]:
    """The state dict that the network would have with plain layers for its adapters, on the CPU."""
    state = network.state_dict()
    for name, layer in network.named_modules():
        if isinstance(layer, Frozen):
            for own, _ in layer.named_parameters():
                if own != "bias":
                    del state[f"{name}.{own}"]
            with torch.no_grad():
                state[f"{name}.weight"] = layer.weight
    return {name: tensor.cpu() for name, tensor in state.items()}
