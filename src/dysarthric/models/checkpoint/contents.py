"""Reading a checkpoint's settings and weights, with its adapters and weight deltas applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from dysarthric.errors import FileError
from dysarthric.hub import Snapshot
from dysarthric.models import changes
from dysarthric.models.checkpoint import download, files
from dysarthric.models.checkpoint.peft_adapter import OUTPUT_LAYERS, PeftAdapter
from dysarthric.models.checkpoint.provenance import read_record
from dysarthric.models.lineage import MODEL_RECORD, Lineage
from dysarthric.storage import encode_json, expand_home, read_together

PROFILE_CHANGES = "profile.safetensors"
_SETTINGS_PATTERNS = ("*.json", "*.model", "merges.txt")


@dataclass(frozen=True)
class CheckpointContents:
    """A model's folder, with its adapters and a profile's changes if it has any.

    Attributes:
        name: The hub name or the folder, as the user gave it.
        folder: Where its weights are. For a profile or a PEFT adapter, the base model's.
        revision: The hub's commit, or a digest of the folder's files; then those of any adapters.
        lineage: What this library trained it from; empty for any other model.
        changes: A profile's changes to the weights; ``None`` for a whole model.
        record: The folder's own record when it was found, if this library trained it.
        snapshot: The hub revision that ``folder`` caches; ``None`` for a local directory.
        adapter: A PEFT adapter to merge into the weights.
        adapter_source: The directory or hub revision that has ``adapter``.
        language_weights: The tensors of an MMS language adapter, which replace the stored ones.
        overrides: Settings that replace the stored ones, by filename.
    """

    name: str
    folder: Path
    revision: str
    lineage: Lineage = field(default_factory=Lineage, compare=False, repr=False)
    changes: Mapping[str, Tensor] | None = field(default=None, compare=False, repr=False)
    record: bytes = field(default=b"", compare=False, repr=False)
    snapshot: Snapshot | None = field(default=None, compare=False, repr=False)
    adapter: PeftAdapter | None = field(default=None, compare=False, repr=False)
    adapter_source: Self | None = field(default=None, compare=False, repr=False)
    language_weights: Mapping[str, Tensor] = field(default_factory=dict, compare=False, repr=False)
    overrides: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict, compare=False, repr=False
    )

    @property
    def lasting_name(self) -> str:
        """What finds the whole model again from any working directory."""
        if self.changes is not None:
            return self.lineage.base_model
        if self.adapter_source:
            return self.adapter_source.lasting_name
        return str(self.folder.resolve()) if expand_home(self.name) == self.folder else self.name

    def with_output_layer(self, weights: Mapping[str, Tensor]) -> Self:
        """Make the configuration describe the output layer in ``weights``, if they have one."""
        output_layer = next((weights[name] for name in OUTPUT_LAYERS if name in weights), None)
        if output_layer is None:
            return self
        config = self.settings(files.CONFIG)
        overrides: dict[str, Any] = {"vocab_size": len(output_layer)}
        if config.get("model_type") != "whisper":
            architecture = (config.get("architectures") or ["Wav2Vec2Model"])[0]
            family = architecture.partition("For")[0].removesuffix("Model")
            overrides["architectures"] = [f"{family}ForCTC"]
            tokenizer, token_ids = self.read_tokenizer_settings(), self.settings("vocab.json")
            token_ids = token_ids.get(tokenizer.get("target_lang") or "", token_ids)
            if (pad_token := tokenizer.get("pad_token", "<pad>")) in token_ids:
                overrides["pad_token_id"] = token_ids[pad_token]
        return self.override_settings(files.CONFIG, overrides)

    def override_settings(self, filename: str, settings: Mapping[str, Any]) -> Self:
        """Return a copy in which ``settings`` replace the stored values in ``filename``."""
        merged = {**self.overrides.get(filename, {}), **settings}
        return replace(self, overrides={**self.overrides, filename: merged}) if merged else self

    def find_file(self, filenames: Sequence[str]) -> Path | None:
        """The first of ``filenames`` that exists. If none is cached, one is downloaded."""
        path = next((path for name in filenames if (path := self.folder / name).is_file()), None)
        if path is None and self.snapshot:
            return download.download_first(self.snapshot, filenames)
        return path

    def get_settings_directory(self, filename: str) -> Path:
        """Where a settings file is read from: beside a PEFT adapter, or else in ``folder``."""
        if self.adapter_source and filename != files.CONFIG:
            directory = self.adapter_source.folder
            # All the files of a tokenizer, or of a feature extractor, come from one directory.
            markers = files.EXTRACTOR_FILES if filename in files.EXTRACTOR_FILES else (filename,)
            markers = files.VOCABULARY_FILES if filename in files.TOKENIZER_FILES else markers
            if any((directory / marker).is_file() for marker in markers):
                return directory
        return self.folder

    def settings(self, file: str) -> dict[str, Any]:
        """The content of one of the JSON files; empty if the checkpoint lacks it."""
        stored = files.read_settings(self.get_settings_directory(file) / file)
        return {**stored, **self.overrides.get(file, {})}

    def read_tokenizer_settings(self) -> dict[str, Any]:
        """The tokenizer's configuration, with each special token as a string."""
        settings = self.settings("special_tokens_map.json") | self.settings("tokenizer_config.json")
        return {
            key: value.get("content")
            if key.endswith("_token") and isinstance(value, dict)
            else value
            for key, value in settings.items()
        }

    def setting_files(self) -> dict[str, bytes]:
        """The configuration, tokenizer and feature extractor to save beside ``weights()``."""
        directories = [self.folder, *([self.adapter_source.folder] if self.adapter_source else [])]
        names = {
            path.name
            for directory in directories
            for pattern in _SETTINGS_PATTERNS
            for path in directory.glob(pattern)
            if path.name not in (MODEL_RECORD, files.ADAPTER_CONFIG) and ".index." not in path.name
        }
        contents = {
            name: path.read_bytes()
            for name in sorted(names)
            if (path := self.get_settings_directory(name) / name).is_file()
        }
        contents |= {name: encode_json(self.settings(name)) for name in self.overrides}
        if (config := self.settings(files.CONFIG)).pop("transformers_weights", None):
            contents[files.CONFIG] = encode_json(config)
        return contents

    def weights(self) -> dict[str, Tensor]:
        """Every tensor, with adapters merged. Only files in the hub's cache stay memory-mapped."""
        return self._read_weights(memory_map=self.snapshot is not None)

    def compute_weights_digest(self) -> str:
        """``changes.digest`` of ``weights()``, without copying the weights."""
        return changes.digest(self._read_weights(memory_map=True))

    def _prepare_weights(self) -> None:
        config = self.settings(files.CONFIG)
        if config.get("quantization_config"):
            reason = "quantized weights (quantization_config in config.json) are not supported"
            raise FileError(self.name, f"{reason}; use the unquantized model")
        if self.snapshot:
            download.download_weights(self.snapshot)

    def _read_weights(self, *, memory_map: bool) -> dict[str, Tensor]:
        def read_shards() -> dict[str, Tensor]:
            if self.record and read_record(self.folder) != self.record:
                raise FileError(self.folder, "replaced while it was in use; open it again")
            weights: dict[str, Tensor] = {}
            for path in files.find_weight_files(self.folder):
                weights |= files.read_weights(path, memory_map=memory_map)
            return weights

        self._prepare_weights()
        weights = read_together(self.folder / MODEL_RECORD, read_shards)
        if unexpected := [name for name in self.language_weights if name not in weights]:
            raise FileError(self.name, f"its language adapter has an unexpected {unexpected[0]}")
        weights |= self.language_weights
        if self.adapter:
            weights = self.adapter.merge(weights)
        try:
            return changes.apply(weights, self.changes or {})
        except (KeyError, RuntimeError) as error:
            raise FileError(self.name, f"its {PROFILE_CHANGES} is another profile's") from error
