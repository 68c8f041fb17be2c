"""Finding a transformers checkpoint, on disk or on the model hub, and the base model it needs."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

from torch import Tensor

from dysarthric.defaults import FUSION_RECORD
from dysarthric.errors import FileError
from dysarthric.models.checkpoint import download, files
from dysarthric.models.checkpoint.contents import PROFILE_CHANGES, CheckpointContents
from dysarthric.models.checkpoint.files import weight_files
from dysarthric.models.checkpoint.language_adapter import select_language
from dysarthric.models.checkpoint.peft_adapter import PeftAdapter, read_adapter_config
from dysarthric.models.checkpoint.provenance import (
    compute_directory_digest,
    compute_profile_digest,
    read_lineage,
    read_record,
)
from dysarthric.models.lineage import MODEL_RECORD, PROFILE_RECORD, Lineage
from dysarthric.storage import expand_home, file_errors, read_together

__all__ = ["PROFILE_CHANGES", "Checkpoint", "weight_files"]


class Checkpoint(CheckpointContents):
    """A model, a PEFT adapter or a profile, opened by ``find``."""

    @classmethod
    def find(
        cls, model: "str | PathLike[str] | Checkpoint", *, defer_weights: bool = False
    ) -> "Checkpoint":
        """Open a folder, a profile or a hub name. Only a model that is not cached is downloaded.

        Args:
            model: A hub name may end in ``@revision``.
            defer_weights: Download the weights only when ``weights`` is called, so that the
                caller can first refuse the model by its settings.
        """
        if isinstance(model, Checkpoint):
            return model
        folder = expand_home(model)
        with file_errors(model, "read"):
            is_local = folder.is_dir()
            is_profile = (folder / PROFILE_RECORD).is_file() and not files.has_model(folder)
        if is_profile:
            return read_together(folder / PROFILE_RECORD, lambda: cls._profile(str(model), folder))
        if is_local:
            return read_together(folder / MODEL_RECORD, lambda: cls._open_model(model))
        checkpoint = cls._open_model(model)
        if not defer_weights:
            checkpoint._prepare_weights()
        return checkpoint

    @classmethod
    def _open_model(cls, model: str | PathLike[str]) -> "Checkpoint":
        return cls._open_directory(model)._with_peft_adapter()

    @classmethod
    def _open_directory(cls, model: str | PathLike[str]) -> "Checkpoint":
        """One directory or hub revision as it is stored: a model, a PEFT adapter, or both."""
        name, folder = str(model), expand_home(model)
        if not folder.is_dir():
            if folder.exists() or not isinstance(model, str):
                raise FileError(name, "not a model folder")
            snapshot = download.open_snapshot(name)
            assert snapshot.directory
            folder = snapshot.directory
            return cls(name, folder, folder.name[:12], read_lineage(folder), snapshot=snapshot)
        if (folder / FUSION_RECORD).is_file():
            raise FileError(name, "a fused model can only transcribe; use fusion.load_recognizer")
        lineage = read_lineage(folder)
        if not (files.has_model(folder) or (folder / files.ADAPTER_CONFIG).is_file()):
            expected = files.describe_expected_weights([path.name for path in folder.iterdir()])
            raise FileError(name, f"not a model folder: {expected}")
        if missing := [path.name for path in weight_files(folder) if not path.is_file()]:
            raise FileError(name, f"it lacks {missing[0]}, which its shard index lists")
        return cls(
            name, folder, compute_directory_digest(folder), lineage, record=read_record(folder)
        )

    def _with_peft_adapter(self) -> "Checkpoint":
        if not (self.folder / files.ADAPTER_CONFIG).is_file():
            return self
        config = read_adapter_config(self.name, self.folder)
        base = self._open_adapter_base(config)
        if (path := self.find_file(files.ADAPTER_WEIGHTS)) is None:
            raise FileError(self.name, f"its PEFT adapter lacks {files.ADAPTER_WEIGHTS[0]}")
        adapter = PeftAdapter(self.name, config, path)
        adapted = replace(
            base,
            name=self.name,
            revision=f"{base.revision}+{self.revision}",
            adapter=adapter,
            adapter_source=self,
        )
        untied = {"tie_word_embeddings": False} if adapter.unties_embeddings else {}
        return adapted.override_settings(files.CONFIG, untied).with_output_layer(
            adapter.replacements
        )

    def _open_adapter_base(self, config: Mapping[str, Any]) -> "Checkpoint":
        """As in transformers, weights beside an adapter come first only in a local directory."""
        name = str(config.get("base_model_name_or_path") or "")
        if not self.snapshot and files.has_model(self.folder):
            return self
        if not name:
            if (self.folder / files.CONFIG).is_file() and self.snapshot:
                return self
            raise FileError(self.name, f"its {files.ADAPTER_CONFIG} has no base_model_name_or_path")
        if self.snapshot and name == self.name.partition("@")[0]:
            return self
        is_pinned = config.get("revision") and not expand_home(name).is_dir()
        try:
            base = self._open_directory(f"{name}@{config['revision']}" if is_pinned else name)
            if not (base.snapshot or files.has_model(base.folder)):
                raise FileError(name, "it has only another adapter")
        except FileError as error:
            reason = f"its PEFT adapter needs the base model {name} ({error.cause})"
            advice = f"set base_model_name_or_path in {files.ADAPTER_CONFIG}"
            raise FileError(self.name, f"{reason}; {advice}") from error
        return base

    @classmethod
    def _profile(cls, name: str, folder: Path) -> "Checkpoint":
        lineage = Lineage.read(folder / PROFILE_RECORD)
        base: str | Path = lineage.base_model
        # After a move, the base is searched for by name. Its digest is checked below.
        if PureWindowsPath(base).root and not Path(base).is_dir():
            parents = (*folder.absolute().parents, Path.cwd())
            candidates = [parent / PureWindowsPath(base).name for parent in parents]
            base = next(filter(_has_config, candidates), candidates[0])
        elif (folder / base).is_dir():
            base = folder / base
        advice = f"put it beside the profile, or set base_model in {PROFILE_RECORD}"
        try:
            base_checkpoint = cls.find_by_digest(base, lineage.language, lineage.base_weights)
        except FileError as error:
            cause = f"it needs its base model, {lineage.base_model} ({error.cause}); {advice}"
            raise FileError(name, cause) from error
        if base_checkpoint is None:
            cause = f"it was made for other weights than {base} has now"
            raise FileError(name, f"{cause}; set base_model in {PROFILE_RECORD} to the original")
        stored = files.read_weights(folder / PROFILE_CHANGES)
        lineage = replace(
            lineage, recordings={**base_checkpoint.lineage.recordings, **lineage.recordings}
        )
        revision = compute_profile_digest(lineage, stored)
        # An update stores the location at which the base model was found.
        lineage = replace(lineage, base_model=base_checkpoint.lasting_name)
        return replace(
            base_checkpoint, name=name, revision=revision, lineage=lineage, changes=stored
        )

    @classmethod
    def find_by_digest(
        cls, model: str | PathLike[str], language: str, weights_digest: str
    ) -> "Checkpoint | None":
        """Open a model as a profile used it; ``None`` if its weights have another digest now."""
        stored, adapter_error = cls._open_directory(model), None
        try:
            adapted = stored._with_peft_adapter().with_language(language, required=False)
            if adapted.compute_weights_digest() == weights_digest:
                return adapted
        except FileError as error:
            adapter_error = error
        # Version 0.1.0 ignored a model's adapters.
        is_model = (stored.folder / files.CONFIG).is_file()
        with suppress(FileError):
            if is_model and stored.compute_weights_digest() == weights_digest:
                return stored
        if adapter_error:
            raise adapter_error
        return None

    def with_profile(self, lineage: Lineage, tuned: Mapping[str, Tensor]) -> "Checkpoint":
        """This one's base model under a profile that is not saved yet."""
        name = f"a profile of {PureWindowsPath(self.lasting_name).name}"
        revision = compute_profile_digest(lineage, tuned)
        return replace(self, name=name, revision=revision, lineage=lineage, changes=tuned)

    def with_language(self, language: str, *, required: bool = True) -> "Checkpoint":
        """An MMS model with the adapter and vocabulary for ``language``; any other unchanged.

        Args:
            language: A tag such as ``it``, or one of the model's own codes. Empty for its default.
            required: Raise ``FileError`` if it lacks the language, instead of using its default.
        """
        return select_language(self, language, required=required)

    def own_lineage(self) -> Lineage:
        """A profile's lineage, less the recordings that its base model lists itself."""
        inherited = read_lineage(self.folder).recordings
        recordings = {
            key: use for key, use in self.lineage.recordings.items() if inherited.get(key) != use
        }
        return replace(self.lineage, recordings=recordings)

    @property
    def is_adapted(self) -> bool:
        """Whether this library trained its weights."""
        return bool(self.changes) or "trained" in read_lineage(self.folder).recordings.values()


def _has_config(directory: Path) -> bool:
    # Unlike Path.is_file, this is false for a directory that may not be read.
    names = (files.CONFIG, files.ADAPTER_CONFIG)
    return any(os.path.isfile(directory / name) for name in names)  # noqa: PTH113
