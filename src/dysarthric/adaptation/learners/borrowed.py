"""What the learners that train transformers' own networks share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from torch import Tensor, nn

from dysarthric.adaptation.learners.learner import merged_state
from dysarthric.errors import FileError
from dysarthric.models.adapters import Frozen


class Borrowed(nn.Module):
    """Holds one of transformers' networks, which stays in evaluation mode even in training.

    Its training mode draws from NumPy's global generator, so a run could not resume exactly. It
    also masks much of a short clip, and moves batch norms' statistics.

    Args:
        model: With its adapters in place.
        stored: The weights that it started from, as the checkpoint names them.
        name: The checkpoint's.
    """

    def __init__(self, model: nn.Module, stored: Mapping[str, Tensor], name: str) -> None:
        super().__init__()
        self.model, self._stored = model.eval(), stored
        adapters = [path for path, module in model.named_modules() if isinstance(module, Frozen)]
        self._trained = {
            next((f"{path}.weight" for path in adapters if own.startswith(f"{path}.")), own)
            for own, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        if renamed := self._trained - set(stored):
            cause = f"it stores {min(renamed)} under another name; save it again with transformers"
            raise FileError(name, cause)

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def weights(self) -> dict[str, Tensor]:
        """The stored weights, with a float32 copy in place of each that is trained."""
        state, weights, addresses = merged_state(self.model), {}, set()
        for name, stored in self._stored.items():
            if name in self._trained:
                weights[name] = state[name].clone()
            else:
                # Tied weights share their memory in a .bin file, which safetensors refuses.
                weights[name] = stored.clone() if stored.data_ptr() in addresses else stored
                addresses.add(stored.data_ptr())
        return {name: weight.contiguous() for name, weight in weights.items()}


@contextmanager
def outputs_of(layer: nn.Module) -> Iterator[list[Tensor]]:
    """Collect the (frames, width) that an encoder layer gives for each batch of one clip."""
    outputs: list[Tensor] = []

    def keep(module: nn.Module, inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
        outputs.append((output if isinstance(output, Tensor) else output[0])[0])

    with layer.register_forward_hook(keep):
        yield outputs
