"""Which files of a model directory transformers reads, and how to read them."""

import json
import pickle
from pathlib import Path, PureWindowsPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from dysarthric.errors import FileError

CONFIG, ADAPTER_CONFIG, MODEL_CARD = "config.json", "adapter_config.json", "README.md"
VOCABULARY_FILES = ("vocab.json", "tokenizer.json")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("merges.txt", "normalizer.json"),
)
EXTRACTOR_FILES = ("preprocessor_config.json", "processor_config.json")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# In transformers' order of preference. Variants such as model.fp32.safetensors are never read.
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)


def read_settings(path: Path) -> dict[str, Any]:
    """The content of a JSON file; empty if it does not exist."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, TypeError, ValueError) as error:
        raise FileError(path, f"damaged model file: {error}") from error


def read_weights(path: Path, *, memory_map: bool = False) -> dict[str, Tensor]:
    """The tensors of one file. A ``.bin`` file may hold nothing but tensors.

    Only a file that is never overwritten may use ``memory_map``: Windows cannot replace a mapped
    file, and elsewhere a write in place corrupts the loaded model.
    """
    try:
        if path.suffix != ".safetensors":
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        mapped = safetensors.torch.load_file(path)
        return mapped if memory_map else {name: tensor.clone() for name, tensor in mapped.items()}
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        EOFError,
        OSError,
        RuntimeError,
    ) as error:
        raise FileError(path, "damaged weights: copy or download them again") from error


def list_weight_candidates(directory: Path) -> list[str]:
    """The names of the weight files and shard indexes to look for, in order of preference."""
    explicit_name = read_settings(directory / CONFIG).get("transformers_weights")
    return [_check_filename(explicit_name, directory / CONFIG)] if explicit_name else [*_WEIGHTS]


def list_shards(path: Path) -> list[str]:
    """The filenames in a shard index, or the name of a weight file that is not an index."""
    if path.suffix != ".json":
        return [path.name]
    weight_map = read_settings(path).get("weight_map")
    if not (weight_map and isinstance(weight_map, dict)):
        raise FileError(path, "damaged model file: expected a non-empty weight_map")
    return sorted({_check_filename(name, path) for name in weight_map.values()})


def find_weight_files(directory: Path) -> list[Path]:
    """The files of the model's weights, without adapters. A listed shard may not exist."""
    for name in list_weight_candidates(directory):
        if (directory / name).is_file():
            return [directory / shard for shard in list_shards(directory / name)]
    return []


def find_adapter_weights(directory: Path) -> Path | None:
    """The file of a PEFT adapter's weights."""
    return next((path for name in ADAPTER_WEIGHTS if (path := directory / name).is_file()), None)


def weight_files(folder: Path) -> list[Path]:
    """The files that a folder's weights are read from, a PEFT adapter's included."""
    has_adapter = (folder / ADAPTER_CONFIG).is_file()
    adapter_path = find_adapter_weights(folder) if has_adapter else None
    return [*find_weight_files(folder), *([adapter_path] if adapter_path else [])]


def has_model(directory: Path) -> bool:
    """Whether the directory has a configuration, and weights or a shard index."""
    return (directory / CONFIG).is_file() and bool(find_weight_files(directory))


def describe_expected_weights(filenames: list[str]) -> str:
    """The end of an error message, for a model with ``filenames`` but no loadable weights."""
    expected = f"it needs {CONFIG}, and {_WEIGHTS[0]}, {_WEIGHTS[2]} or a shard index of either"
    others = sorted(name for name in filenames if name.endswith((".safetensors", ".bin")))
    return f"{expected}; it has {', '.join(others[:3])}" if others else expected


def _check_filename(name: object, source: Path) -> str:
    if not isinstance(name, str) or PureWindowsPath(name).anchor or ".." in name:
        raise FileError(source, f"damaged model file: {name!r} is not a file of the model")
    return name
