"""Merging a LoRA adapter that PEFT saved into its base model's weights, without importing PEFT."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.models.checkpoint import files

WHISPER_INPUT, WHISPER_OUTPUT = "model.decoder.embed_tokens.weight", "proj_out.weight"
OUTPUT_LAYERS = ("lm_head.weight", "ctc_head.weight", WHISPER_OUTPUT)

_FACTOR = re.compile(r"(.+)\.lora_(A|B|E|embedding_A|embedding_B|magnitude_vector)(?:\.weight)?")
_MERGE_ADVICE = "merge it with PEFT's merge_and_unload() and save the model"
# PEFT names the option of each new LoRA variant use_* or *_config.
_VARIANT_OPTION = re.compile(
    r"use_(?!rslora|dora).*|(?!eva_).*_config|layer_replication|target_parameters"
    r"|trainable_token_indices|alora_invocation_tokens"
)
# The other initializations change the base weights when the adapter is loaded.
_PLAIN_INITIALIZATIONS = (True, False, "gaussian", "eva", "orthogonal")
_LEGACY_WEIGHT_NORM_NAMES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def read_adapter_config(name: str, directory: Path) -> dict[str, Any]:
    """``adapter_config.json``. Raises ``FileError`` for a method that cannot be merged here."""
    config = files.read_settings(directory / files.ADAPTER_CONFIG)
    unsupported = [key for key, value in config.items() if value and _VARIANT_OPTION.fullmatch(key)]
    if config.get("init_lora_weights", True) not in _PLAIN_INITIALIZATIONS:
        unsupported.insert(0, "init_lora_weights")
    if config.get("peft_type") not in ("LORA", "ADALORA"):
        unsupported.insert(0, "peft_type")
    if unsupported:
        option = f"{unsupported[0]}={config.get(unsupported[0])!r}"
        raise FileError(name, f"a PEFT adapter with {option} is not supported; {_MERGE_ADVICE}")
    return config


class PeftAdapter:
    """LoRA, rsLoRA, DoRA or AdaLoRA factors, and the tensors that replace the base model's.

    Args:
        name: For error messages.
        config: From ``read_adapter_config``.
        path: The adapter's weights.

    Attributes:
        replacements: ``modules_to_save``, trained biases and saved embeddings.
    """

    def __init__(self, name: str, config: Mapping[str, Any], path: Path) -> None:
        self._name, self._config = name, config
        self.replacements: dict[str, Tensor] = {}
        self._factors: dict[str, dict[str, Tensor]] = {}
        for stored_key, tensor in files.read_weights(path).items():
            key = stored_key.removeprefix("base_model.model.").replace(".base_layer.", ".")
            # With bias="all", PEFT stores the biases of modules_to_save under two more names.
            if ".original_module." in key or ".modules_to_save." in key:
                continue
            if key.endswith(".lora_B.bias"):
                self._factors.setdefault(key.removesuffix(".lora_B.bias"), {})["bias"] = tensor
            elif match := _FACTOR.fullmatch(key):
                self._factors.setdefault(match[1], {})[match[2]] = tensor
            elif "lora_" in key:
                raise self._make_error(key)
            else:
                self.replacements[key] = tensor

    @property
    def unties_embeddings(self) -> bool:
        """Whether it changes Whisper's token embeddings or the output layer that shares them."""
        names = {*self.replacements, *(f"{module}.weight" for module in self._factors)}
        return not names.isdisjoint((WHISPER_INPUT, WHISPER_OUTPUT))

    def merge(self, base_weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """All the weights, those with LoRA factors in float32."""
        weights = dict(base_weights)
        if self.unties_embeddings and WHISPER_INPUT in weights:
            weights.setdefault(WHISPER_OUTPUT, weights[WHISPER_INPUT])
        for name, tensor in self.replacements.items():
            # A model that was only pre-trained has no output layer.
            is_optional = name.startswith("lm_head.") or name.endswith("masked_spec_embed")
            key = name if is_optional else self._find_key(name, weights)
            # Only the vocabulary may change its size.
            axis = int(name.startswith(("lm_head.", "ctc_head.", WHISPER_INPUT, WHISPER_OUTPUT)))
            if weights.get(key, tensor).shape[axis:] != tensor.shape[axis:]:
                raise self._make_error(name)
            weights[key] = tensor
        for module, factors in self._factors.items():
            key = self._find_key(f"{module}.weight", weights)
            try:
                scale = self._compute_scale(module, factors)
                weights[key] = _merge_factors(weights[key], factors, scale)
                if "bias" in factors:
                    bias_key = self._find_key(f"{module}.bias", weights)
                    weights[bias_key] = weights[bias_key].float() + scale * factors["bias"].float()
            except (KeyError, RuntimeError, TypeError, ValueError, re.error) as error:
                raise self._make_error(module) from error
        return weights

    def _compute_scale(self, module: str, factors: Mapping[str, Tensor]) -> float:
        config = self._config
        patterns = config.get("alpha_pattern") or {}
        pattern = next((key for key in patterns if re.fullmatch(rf"(.*\.)?({key})", module)), None)
        alpha = float(patterns[pattern] if pattern else config["lora_alpha"])
        if config["peft_type"] == "ADALORA":
            return alpha / (float(config["init_r"]) + 1e-5)
        rank = len(factors["A"] if "A" in factors else factors["embedding_A"])
        return alpha / float(rank**0.5 if config.get("use_rslora") else rank)

    def _find_key(self, name: str, weights: Mapping[str, Tensor]) -> str:
        """The base model may lack the encoder's prefix, or use the old names of weight norm."""
        legacy_name = name
        for current, legacy in _LEGACY_WEIGHT_NORM_NAMES.items():
            legacy_name = legacy_name.replace(current, legacy)
        for key in (name, legacy_name, name.partition(".")[2], legacy_name.partition(".")[2]):
            if key in weights:
                return key
        raise self._make_error(name)

    def _make_error(self, key: str) -> FileError:
        reason = f"its PEFT adapter's {key} does not match the base model"
        return FileError(self._name, f"{reason}; check base_model_name_or_path, or {_MERGE_ADVICE}")


def _merge_factors(weight: Tensor, factors: Mapping[str, Tensor], scale: float) -> Tensor:
    """``weight`` of a linear, convolutional or embedding layer with its update, in float32."""
    # In float64, so that the result, and the digest in a profile of it, is the same on every CPU.
    is_embedding = "embedding_A" in factors
    prefix = "embedding_" if is_embedding else ""
    down, up = (factors[prefix + name].double().flatten(1) for name in "AB")
    if "E" in factors:
        down = down * factors["E"].double()
    matrix = weight.double().T if is_embedding else weight.double().flatten(1)
    if matrix.shape != (len(up), down.shape[1]):
        raise RuntimeError(f"expected factors of a matrix of shape {tuple(matrix.shape)}")
    matrix = torch.addmm(matrix, up, down, alpha=scale)
    if "magnitude_vector" in factors:
        magnitude = factors["magnitude_vector"].double().reshape(-1, 1)
        matrix *= magnitude / torch.linalg.vector_norm(matrix, dim=1, keepdim=True)
    return (matrix.T if is_embedding else matrix).float().reshape(weight.shape).contiguous()
