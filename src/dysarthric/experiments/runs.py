"""An experiment's trainings and evaluations, each done once however often it is interrupted.

Training loads torch, so that is imported only once an experiment starts.
"""

import gc
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dysarthric import adaptation, storage, training
from dysarthric.adaptation.recipe import Recipe
from dysarthric.corpus import Corpus
from dysarthric.datasets import fingerprints
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import (
    FORMAT_VERSION,
    REPORT,
    SUMMARY_FILES,
    summary_files,
)
from dysarthric.experiments.journal import JOURNAL
from dysarthric.experiments.outcome import Outcome, Run
from dysarthric.experiments.sources import distinct
from dysarthric.experiments.transcribing import Progress, evaluate
from dysarthric.recognition import Recognizer, load_recognizer

FINISHED, UNFINISHED, MODEL = "runs", "runs.unfinished", "model"
START = "start"

_SETTINGS, _RECORD, _TRAINING_REPORT = "settings.json", "run.json", "training.html"
_REPLACEABLE = ".replaceable.json"
_TRAINING_SHARE = 0.9


@dataclass(frozen=True)
class System:
    """The starting model, and how it and every model made from it are run."""

    model: str | PathLike[str]
    preset: str
    language: str | None
    device: str | None
    match_tempo: bool = True

    def load(self, model: Path | None = None) -> Recognizer:
        """The starting model, or another under the same options."""
        return load_recognizer(
            model or fspath(self.model),
            preset=self.preset,
            language=self.language,
            device=self.device,
            match_tempo=self.match_tempo,
        )

    def check(self, recipes: Iterable[Recipe]) -> None:
        """Raise now what training by any of these recipes would raise of this model."""
        from dysarthric.adaptation.learners import open_learner
        from dysarthric.models.checkpoint import Checkpoint
        from dysarthric.recognition.presets import spoken_language
        from dysarthric.training import processes

        device = training.training_device(self.device)
        if processes.count() > 1:
            raise DysarthricError("an experiment runs in one process; start it without a launcher")
        checkpoint = Checkpoint.find(fspath(self.model))
        language = spoken_language(checkpoint, self.language)
        for recipe in recipes:
            open_learner(checkpoint, recipe, language, device, ["a"])


class Runs:
    """A subfolder for each run, under one record of all that decides their results.

    Args:
        out: The experiment's folder.
        system: What the runs start from.
        recipes: Each that will be used, by name.
        recordings: Each set that will be trained on or scored.
        count: How many runs there will be, with that of the starting model.
        overwrite: Replace finished results, or unfinished work with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        FileError: The folder holds such results or work, or cannot be written to.
    """

    def __init__(
        self,
        out: str | PathLike[str],
        system: System,
        recipes: Mapping[str, Recipe],
        recordings: Iterable[Corpus],
        *,
        count: int,
        overwrite: bool,
        progress: Progress | None,
    ) -> None:
        self._out, self._system = storage.expand_home(out), system
        self._work = self._out / UNFINISHED
        self._count, self._done, self._progress = count, 0, progress
        has_begun = (self._work / _SETTINGS).is_file()
        self._overwrite = overwrite
        self._check_outputs()
        settings = _settings(system, recipes, recordings)
        if has_begun and (changed := self._changes(settings)):
            if not overwrite and any(path.is_dir() for path in self._work.iterdir()):
                raise FileError(
                    self._work,
                    f"an unfinished experiment with other settings ({changed}); "
                    "repeat that one, choose another folder, or use --overwrite",
                )
            # The old settings stay until the last run that was made under them is gone.
            for path in filter(Path.is_dir, list(self._work.iterdir())):
                storage.remove_folder(path)
        _write(self._work / _SETTINGS, "experiment settings", settings)
        if overwrite:
            self._record_replaceable(self._hash_outputs().values())

    def start(self, test: Corpus, part: str = "") -> Evaluation:
        """Score the starting model."""
        evaluation = self._evaluate(self._work / START / part, None, test, 0.0)
        self._advance()
        return evaluation

    def finetune(
        self, name: str, train: Corpus, test: Corpus, recipe: Recipe, *, keep: bool, **more: Any
    ) -> Run:
        """Fine-tune the starting model and score it. With ``keep``, it stays until ``discard``."""
        system = self._system
        fit = partial(
            adaptation.finetune,
            train,
            model=fspath(system.model),
            recipe=recipe,
            language=system.language,
            device=system.device,
            **more,
        )
        return self._run(name, fit, test, training.TrainingError, keep=keep)

    def personalize(
        self, name: str, train: Corpus, test: Corpus, recipe: Recipe, *, after: str = ""
    ) -> Run:
        """Make a profile of the starting model, or of a kept run's, and score it."""

        def fit(**options: Any) -> None:
            recognizer = self._system.load(self._work / after / MODEL if after else None)
            adaptation.personalize(recognizer, train, recipe=recipe, **options)

        # One speaker's unusable recordings should not cost the results of the others.
        return self._run(name, fit, test, DysarthricError, keep=False)

    def discard(self, name: str) -> None:
        """Remove a run's model."""
        storage.remove_folder(self._work / name / MODEL)

    def finish(self, outcome: Outcome, pooled: Mapping[str, Evaluation]) -> None:
        """Write the results, with these evaluations among the runs, and end the experiment."""
        for name, evaluation in pooled.items():
            evaluation.save(self._work / name, overwrite=True)
        files = summary_files(outcome.page(), outcome.to_dict())
        self._check_outputs()  # Another command may have written here in the meantime.
        self._record_replaceable(map(_hash_bytes, files.values()))
        storage.write_files(self._out, files, overwrite=True)
        storage.remove_folder(self._out / FINISHED)
        with storage.file_errors(self._work, "rename"):
            self._work.rename(self._out / FINISHED)
        with suppress(OSError):
            (self._out / FINISHED / _REPLACEABLE).unlink()
        self._report(self._count, 1, 0, 1)

    def _check_outputs(self) -> None:
        """Refuse results that this experiment neither wrote nor was allowed to replace."""
        storage.claim(self._out, SUMMARY_FILES, overwrite=True)
        replaceable = self._read_replaceable()
        for name, digest in self._hash_outputs().items():
            if not self._overwrite and digest not in replaceable:
                raise FileError(self._out / Path(name).parts[0], storage.EXISTS)
        model = storage.expand_home(self._system.model).resolve()
        for folder in (self._out / FINISHED, self._work):
            if model.is_relative_to(folder.resolve()):
                raise FileError(folder, "it holds the starting model; choose another folder")
            is_ours = (folder / _SETTINGS).is_file()
            is_taken = not is_ours and any(folder.glob("[!.]*"))
            if is_taken or folder.is_symlink() or folder.is_file():
                raise FileError(folder, "this is in the way of the runs; choose another folder")

    def _hash_outputs(self) -> dict[str, str]:
        """Return a digest of each existing file that identifies a finished result."""
        with storage.file_errors(self._out, "read"):
            return {
                name: _hash_bytes(path.read_bytes() if path.is_file() else b"")
                for name in (*SUMMARY_FILES, f"{FINISHED}/{_SETTINGS}")
                if os.path.lexists(path := self._out / name)
            }

    def _read_replaceable(self) -> list[str]:
        with suppress(FileError):
            return list(_read(self._work / _REPLACEABLE, "replaceable files"))
        return []

    def _record_replaceable(self, digests: Iterable[str]) -> None:
        """Allow a resumed run to replace files with these digests."""
        replaceable = dict.fromkeys([*self._read_replaceable(), *digests], True)
        _write(self._work / _REPLACEABLE, "replaceable files", replaceable)

    def _changes(self, settings: Mapping[str, str]) -> str:
        try:
            before = _read(self._work / _SETTINGS, "experiment settings")
        except FileError as error:
            return error.cause
        names = [name for name in {**before, **settings} if before.get(name) != settings.get(name)]
        return ", ".join(f"{n} was {before.get(n)}, is {settings.get(n)}" for n in names[:3])

    def _run(
        self,
        name: str,
        fit: Callable[..., object],
        test: Corpus,
        failure: type[DysarthricError],
        *,
        keep: bool,
    ) -> Run:
        folder = self._work / name
        if not (folder / _RECORD).is_file():
            _write(folder / _RECORD, "experiment run", self._train(folder, fit, failure))
        run = Run(**_read(folder / _RECORD, "experiment run"))
        if not run.failure:
            run.evaluation = self._evaluate(folder, folder / MODEL, test, _TRAINING_SHARE)
        if run.failure or not keep:
            self.discard(name)
        training.discard(folder / MODEL)
        self._advance()
        return run

    def _train(
        self, folder: Path, fit: Callable[..., object], failure: type[DysarthricError]
    ) -> dict[str, Any]:
        from dysarthric.models.checkpoint import PROFILE_CHANGES
        from dysarthric.models.lineage import MODEL_RECORD, PROFILE_RECORD

        model = folder / MODEL
        try:
            if not is_saved(model):
                progress = partial(self._report, self._done, _TRAINING_SHARE)
                fit(out=model, overwrite=True, progress=progress)
        except FileError:
            raise
        except failure as error:
            return {"failure": str(error)}
        profile = [model / name for name in (PROFILE_RECORD, PROFILE_CHANGES)]
        is_profile = profile[0].exists()
        with storage.file_errors(model, "read"):
            record = json.loads((profile[0] if is_profile else model / MODEL_RECORD).read_bytes())
            size = sum(path.stat().st_size for path in profile) if is_profile else None
            storage.write_atomic(folder / _TRAINING_REPORT, (model / REPORT).read_bytes())
        return {"training": record["run"], "profile_bytes": size}

    def _evaluate(self, folder: Path, model: Path | None, test: Corpus, begun: float) -> Evaluation:
        with suppress(FileError):
            evaluation = Evaluation.load(folder).rescore()
            (folder / JOURNAL).unlink(missing_ok=True)
            return evaluation
        progress = partial(self._report, self._done + begun, 1 - begun)
        return evaluate(
            self._system.load(model), test, out=folder, overwrite=True, progress=progress
        )

    def _advance(self) -> None:
        # Networks hold reference cycles, and two large ones may not fit in memory together.
        gc.collect()
        self._done += 1
        self._report(self._done, 1, 0, 1)

    def _report(self, behind: float, share: float, done: int, total: int) -> None:
        if self._progress:
            self._progress(int(100 * (behind + share * done / max(total, 1)) / self._count), 100)


def folder_names(names: Sequence[str], kind: str = "speaker") -> dict[str, str]:
    """For each name a folder's that is safe on any file system, and no other's."""
    plain = (re.sub(r"[^\w-]+", "-", name)[:40] for name in names)
    return dict(zip(names, distinct(f"{kind}-{name}" for name in plain), strict=True))


def _settings(
    system: System, recipes: Mapping[str, Recipe], recordings: Iterable[Corpus]
) -> dict[str, str]:
    from dysarthric.models.checkpoint import Checkpoint

    identify = cache(fingerprints.every)
    sets = [[(u.id, u.text, u.severity, identify(u)) for u in part] for part in recordings]
    settings = {
        **asdict(system),
        "model": Checkpoint.find(fspath(system.model)).revision,
        **{
            f"{field} of {name}": value
            for name, recipe in recipes.items()
            for field, value in recipe.described().items()
        },
        "the choice of recordings": hashlib.sha256(ascii(sets).encode()).hexdigest()[:12],
    }
    if not system.match_tempo or system.preset == "exact":
        del settings["match_tempo"]
    return {name: str(value) for name, value in settings.items()}


def is_saved(model: Path) -> bool:
    """Whether a model or a profile was written in full."""
    from dysarthric.models.lineage import MODEL_RECORD, PROFILE_RECORD, Lineage

    for name in (MODEL_RECORD, PROFILE_RECORD):
        with suppress(FileError):
            return bool(Lineage.read(model / name))
    return False


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _write(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    document = storage.stamped(kind, FORMAT_VERSION, {"content": content})
    storage.write_atomic(path, storage.encode_json(document))


def _read(path: Path, kind: str) -> dict[str, Any]:
    return dict(storage.read_json(path, kind, FORMAT_VERSION).get("content", {}))
