"""Training a whole model on a corpus."""

import json
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

import safetensors.torch
import yaml

from dysarthric import storage, training
from dysarthric.adaptation.examples import check
from dysarthric.adaptation.holdout import Holdout, Quota
from dysarthric.adaptation.learners import open_learner
from dysarthric.adaptation.learners.ctc import has_output_layer
from dysarthric.adaptation.pace import affordable_passes
from dysarthric.adaptation.recipe import Recipe
from dysarthric.adaptation.report import TrainingReport
from dysarthric.adaptation.run import Notify, Progress, Run
from dysarthric.corpus import Corpus
from dysarthric.datasets import locales
from dysarthric.defaults import DEFAULT_MODEL, REPORT
from dysarthric.errors import DysarthricError, FileError
from dysarthric.models import changes
from dysarthric.models.checkpoint import Checkpoint, weight_files
from dysarthric.models.lineage import MODEL_RECORD, PROFILE_RECORD, Lineage
from dysarthric.models.wav2vec2_ctc.vocabulary import read_vocabulary
from dysarthric.recognition.presets import spoken_language
from dysarthric.text import normalize

_WEIGHTS, _CARD = "model.safetensors", "README.md"
_EPOCHS, _NEW_VOCABULARY_EPOCHS = 5, 30
# Further members are added only while a run stays about this short.
_MEMBERS, _USUAL_MINUTES = 3, 30.0
_VALIDATION = Quota(0.05, 2, 400)
_USELESS_CER = 0.9
_OPTIONAL_SETTINGS = (
    *("processor_config.json", "generation_config.json", "added_tokens.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json"),
)
_PATH_SETTINGS = {"_name_or_path", "name_or_path", "special_tokens_map_file", "tokenizer_file"}


def finetune(
    corpus: Corpus,
    out: str | PathLike[str],
    *,
    model: str | PathLike[str] = DEFAULT_MODEL,
    recipe: Recipe | None = None,
    validate_on: Collection[str] = (),
    language: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    notify: Notify | None = None,
) -> TrainingReport:
    """Fine-tune a CTC model or Whisper, and save a folder that plain transformers also opens.

    A twentieth of the corpus, with prompts of its own, chooses the checkpoint. After an
    interruption the same call resumes.

    Args:
        corpus: The recordings and their texts.
        out: The folder for the model, ``training.json`` and ``report.html``.
        model: A hub name or a model folder to start from.
        recipe: What to train, and how.
        validate_on: Draw the validation recordings from these speakers alone. They are then the
            same whoever else is in the corpus.
        language: The one spoken, such as ``"en"``. By default the one that the model names.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier model, or an unfinished run with other settings.
        progress: Called with the number of steps done and an estimate of the number in all.
        notify: Called, before training starts, with each line about recordings left out.

    Raises:
        DysarthricError: The corpus or the folder cannot be used, or the run failed.
    """
    recipe, folder = recipe or Recipe(), storage.expand_home(out)
    chosen = training.training_device(device)
    training.from_main(lambda: _claim(folder, None, overwrite))
    checkpoint = Checkpoint.find(model, defer_weights=True)
    if checkpoint.changes is not None:
        raise FileError(model, "this is a profile; update it with personalize")
    if checkpoint.folder.resolve() == folder.resolve():
        raise FileError(folder, "profiles may need the starting model; choose another folder")
    _check_language(checkpoint, corpus, recipe, language)
    language = spoken_language(checkpoint, language)
    checkpoint = checkpoint.with_language(language, required=not recipe.new_vocabulary)
    locales.check(corpus, language)

    passes = affordable_passes(checkpoint, corpus, recipe.minutes or _USUAL_MINUTES, chosen)
    recipe = recipe.filling(passes, epochs=_EPOCHS, most_members=_MEMBERS)
    if recipe.augment and recipe.augmentations is None:
        recipe = replace(recipe, augmentations=["tempo"])
    learner = open_learner(checkpoint, recipe, language, chosen, (u.text for u in corpus))
    files = learner.files()
    training.from_main(lambda: _claim(folder, files, overwrite))
    checked, holdout = check(corpus, learner), Holdout(checkpoint.lineage, recipe.seed)
    pool = checked.corpus.where(speaker=validate_on) if validate_on else checked.corpus
    train, validation = holdout.split(
        pool, _VALIDATION, "validated", barred=["trained"], by_prompt=True
    )
    # Prompts that were set aside whole stay out of the other speakers' recordings too.
    aside = {normalize(u.text) for u in validation} - {normalize(u.text) for u in train}
    drawn = set(pool)
    others = (u for u in checked.corpus if u not in drawn and normalize(u.text) not in aside)
    train = train.containing([*train, *others])
    if not train or not validation:
        raise DysarthricError(
            "too few recordings: some must be set aside for validation, and the model must not "
            "have been trained on those before"
        )
    run = Run(learner, checked, train, validation)
    schedule = recipe.schedule(epochs=_EPOCHS)
    if learner.has_new_vocabulary:
        # Its loss stands still for a long while before it falls.
        schedule = replace(recipe.schedule(epochs=_NEW_VOCABULARY_EPOCHS), patience=None)
    report = run.train(
        schedule, folder=folder, overwrite=overwrite, progress=progress, notify=notify
    )
    if learner.has_new_vocabulary:
        _require_words(report, folder)
    lineage = replace(
        checkpoint.lineage if report.kept_start else run.lineage(holdout, report),
        base_model=storage.redact_model(checkpoint.lasting_name),
        base_weights=changes.digest(checkpoint.weights()),
        language=language,
    )

    def save() -> None:
        stored = report.redact()
        written = {
            # First, so that a folder whose writing was cut short is never taken for a whole one.
            MODEL_RECORD: lineage.encode(folder / MODEL_RECORD, stored.to_dict()),
            **{name: _remove_path_settings(name, data) for name, data in files.items()},
            _WEIGHTS: safetensors.torch.save(learner.weights(), {"format": "pt"}),
            _CARD: _card(lineage).encode(errors="backslashreplace"),
            REPORT: stored.page("Fine-tuning"),
        }
        storage.write_files(folder, written, overwrite=overwrite)
        if report.history:  # Without training, a checkpoint there belongs to another run.
            training.discard(folder)

    training.from_main(save)
    return report


def _claim(folder: Path, settings: Collection[str] | None, overwrite: bool) -> None:
    """Refuse a folder that is in use. The model's ``settings`` files are not known at first."""
    names = [MODEL_RECORD, _WEIGHTS, _CARD, REPORT, *(settings or ())]
    storage.claim(folder, names, overwrite=overwrite)
    read = [PROFILE_RECORD, *(path.name for path in weight_files(folder))]
    read += _OPTIONAL_SETTINGS if settings else ()
    for path in (folder / name for name in read if name not in names):
        if path.exists():
            raise FileError(
                path, "this would be taken for part of the model; choose another folder"
            )


def _check_language(
    checkpoint: Checkpoint, corpus: Corpus, recipe: Recipe, stated: str | None
) -> None:
    """Letters that a model lacks suggest another language, which must not inherit its tag."""
    if recipe.new_vocabulary and not stated and has_output_layer(checkpoint):
        known = {*"".join(read_vocabulary(checkpoint).tokens), " "}
        if 100 * sum(not known.issuperset(normalize(u.text)) for u in corpus) > len(corpus):
            raise DysarthricError("these texts have new letters; give their --language")


def _require_words(report: TrainingReport, folder: Path) -> None:
    assert report.history
    kept = next(p for p in report.history.validations if p.step == report.history.kept_step)
    if report.kept_start or kept.figures.get("cer", 1) >= _USELESS_CER:
        training.from_main(lambda: training.discard(folder))
        raise training.TrainingError(
            "the new output layer learned to write nothing useful; it needs more steps (more "
            "epochs or recordings), or a lower learning rate"
        )


def _remove_path_settings(file_name: str, data: bytes) -> bytes:
    """Drop the paths that earlier releases of transformers wrote into a model's configuration."""
    if file_name in ("config.json", "tokenizer_config.json"):
        settings = json.loads(data)
        if _PATH_SETTINGS & settings.keys():
            retained = {key: value for key, value in settings.items() if key not in _PATH_SETTINGS}
            return json.dumps(retained, indent=2).encode()
    return data


def _card(lineage: Lineage) -> str:
    """A model card, which keeps the corpus's terms with the model if it is passed on."""
    header = {"pipeline_tag": "automatic-speech-recognition", "library_name": "transformers"}
    header |= {"language": lineage.language} if lineage.language else {}
    corpora = map(storage.redact_corpus, lineage.corpora)
    facts = {
        "base model": lineage.base_model or "a local model",
        "trained on": [corpus if corpus["name"] else "private recordings" for corpus in corpora],
    }
    return (
        f"---\n{yaml.safe_dump(header)}---\n\n# A model fine-tuned with dysarthric\n\n"
        f"```yaml\n{yaml.safe_dump(facts, allow_unicode=True)}```\n\n"
        "The terms of the base model and of each corpus apply. The weights were learned from\n"
        f"recordings that may be health data. `{MODEL_RECORD}` has the settings and the history.\n"
    )
