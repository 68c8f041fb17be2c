"""Whisper checkpoints of any size, on a forward pass that skips transformers."""

from os import PathLike

from dysarthric.errors import FileError
from dysarthric.models import hardware
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.whisper.decoder import Hearing
from dysarthric.models.whisper.language import read_default_language
from dysarthric.models.whisper.model import Whisper

__all__ = ["Hearing", "Whisper", "is_whisper", "load", "read_default_language"]


def is_whisper(checkpoint: Checkpoint) -> bool:
    """Whether ``load`` is the loader for this checkpoint."""
    return checkpoint.settings("config.json").get("model_type") == "whisper"


def load(
    model: str | PathLike[str] | Checkpoint,
    *,
    exact: bool = False,
    device: str | None = None,
    language: str | None = None,
) -> Whisper:
    """Load a Whisper model.

    Args:
        model: A hub name or a folder.
        exact: Run in float32, one clip at a time, instead of as fast as the device can.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        language: The code of the language spoken, such as ``en`` or ``nl``. By default the
            checkpoint's own, or English if it names none.
    """
    chosen = hardware.choose_device(device)
    checkpoint = Checkpoint.find(model, defer_weights=True)
    if not is_whisper(checkpoint):
        raise FileError(checkpoint.name, "not a Whisper model")
    precision = "float32" if exact else hardware.fastest_precision(chosen)
    return Whisper(checkpoint, chosen, precision, language or read_default_language(checkpoint))
