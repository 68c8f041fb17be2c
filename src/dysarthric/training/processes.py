"""The processes of a run under ``accelerate launch``. A lone process never loads Accelerate.

``Accelerator`` fixes one precision and one device for the life of a process, so this uses the
layer below it: ``PartialState`` and the collective operations. Importing this module does not load
torch, since evaluating may not need it.
"""

import atexit
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from dysarthric.errors import DysarthricError

if TYPE_CHECKING:
    import torch
    from torch import Tensor

Result = TypeVar("Result")

_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_LONGEST_WAIT = timedelta(hours=6)
"""The others wait while the main process reads a corpus or evaluates a model."""


def training_device(name: str | None = None) -> "torch.device":
    """The named or best device, or under a launcher this process's own."""
    import torch

    from dysarthric.models.hardware import choose_device

    device = choose_device(name)
    if not is_launched():
        return device
    if device.index is not None:
        raise DysarthricError(
            f"each launched process takes its own GPU, not {name}; choose them with --gpu_ids"
        )
    own: torch.device = _state(cpu=device.type == "cpu").device
    return own if own.type == device.type == "cuda" else torch.device("cpu")


def is_launched() -> bool:
    """Whether a launcher started this process as one of several. Asking does not connect them."""
    return any(os.environ.get(name, "") not in ("", "1") for name in _SIZE_VARIABLES)


def count() -> int:
    """How many processes train together."""
    return int(_state().num_processes) if is_launched() else 1


def index() -> int:
    """This process's place among them, from 0."""
    return int(_state().process_index) if is_launched() else 0


def is_main_process() -> bool:
    """Whether this is the one process that writes files and reports."""
    return index() == 0


def from_main(function: Callable[[], Result]) -> Result:
    """Run a function on the main process alone. Every process must make this call.

    Returns:
        Its result, which must be picklable, on every process.

    Raises:
        DysarthricError: The function's own, on every process.
    """
    if not is_launched():
        return function()
    from accelerate.utils import broadcast_object_list

    result, failure = None, None
    if is_main_process():
        try:
            result = function()
        except DysarthricError as error:
            failure = error
    shared, failure = broadcast_object_list([result, failure])
    if failure is not None:
        raise failure
    return cast(Result, shared)


def gather(value: Result) -> list[Result]:
    """Every process's picklable value, in their order."""
    if count() == 1:
        return [value]
    from accelerate.utils import gather_object

    return list(gather_object([value]))


class Team:
    """The processes that run one ``with`` block together, and that fail together.

    An error anywhere in the block leaves it as a ``DysarthricError`` on every process, so none is
    left waiting. Inside, they communicate only through this object.

    Args:
        shared: If false, or without a launcher, the team is this process alone.
    """

    def __init__(self, *, shared: bool) -> None:
        self._is_shared = shared and is_launched()
        self._has_failed = False

    @property
    def count(self) -> int:
        """How many processes it has."""
        return count() if self._is_shared else 1

    @property
    def index(self) -> int:
        """This process's place among them. The main one has 0."""
        return index() if self._is_shared else 0

    def gather(self, value: Result) -> list[Result]:
        """Every process's picklable value, in their order."""
        return self._meet(value, None) if self._is_shared else [value]

    def from_main(self, function: Callable[[], Result]) -> Result:
        """The picklable result of a function that only the main process runs."""
        return cast(Result, self.gather(None if self.index else function())[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        # A launcher passes an interruption on to every process itself.
        if self._is_shared and not self._has_failed and isinstance(error, Exception | None):
            self._meet(None, None if error is None else self._shareable(error))

    def _shareable(self, error: Exception) -> DysarthricError:
        if not isinstance(error, DysarthricError):
            cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
            return DysarthricError(f"process {self.index}: {cause}")
        return DysarthricError(f"process {self.index}: {error}") if self.index else error

    def _meet(self, value: Result, failure: DysarthricError | None) -> list[Result]:
        # All meetings are alike, so a failing process can join whichever one the others reach next.
        self._has_failed = True
        try:
            values, failures = zip(*gather((value, failure)), strict=True)
        except RuntimeError as error:
            raise failure or DysarthricError("lost contact with another process") from error
        if first := next(filter(None, failures), None):
            raise first
        self._has_failed = False
        return list(values)


def copy_from_main(tensors: Iterable["Tensor"]) -> None:
    """Give each tensor the main process's values, in place."""
    if count() > 1:
        from accelerate.utils import broadcast

        _exchange(tensors, broadcast)


def average(tensors: Iterable["Tensor"]) -> None:
    """Give each tensor its mean over the processes, in place."""
    if count() > 1:
        from accelerate.utils import reduce

        _exchange(tensors, lambda tensor: reduce(tensor, "sum") / count())


def _exchange(tensors: Iterable["Tensor"], operation: Callable[["Tensor"], "Tensor"]) -> None:
    device = _state().device
    for tensor in (each.detach() for each in tensors):
        tensor.copy_(operation(tensor.to(device).contiguous()))


def _state(*, cpu: bool = False) -> Any:
    """Accelerate's view of the processes. The first call connects them."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env

    if torch.distributed.is_initialized():
        return PartialState()
    cpu = cpu or parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.cuda.is_available()
    state = PartialState(cpu=cpu, timeout=_LONGEST_WAIT)
    atexit.register(state.destroy_process_group)
    return state
