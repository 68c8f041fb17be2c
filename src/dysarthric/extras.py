"""The optional packages, and the one message that says how to install each."""

from importlib import import_module
from types import ModuleType

from dysarthric.errors import DysarthricError

# For each extra in pyproject.toml: what needs it, and the module that it brings.
EXTRAS = {
    "conversion": ("voice conversion", "pyworld"),
    "microphone": ("the microphone", "sounddevice"),
    "parquet": ("reading Parquet files", "pyarrow.parquet"),
    "synthesis": ("speech synthesis", "onnxruntime"),
    "video": ("lip reading", "cv2"),
}


def require(extra: str) -> ModuleType:
    """Import an extra's module, or raise the error that names the install command."""
    try:
        return import_module(EXTRAS[extra][1])
    except ImportError as error:
        raise missing(extra, str(error)) from error


def missing(extra: str, cause: str) -> DysarthricError:
    """The error for an extra that is absent or unusable."""
    purpose, cause = EXTRAS[extra][0], " ".join(cause.split())
    return DysarthricError(f'{purpose} needs an extra ({cause}): pip install "dysarthric[{extra}]"')
