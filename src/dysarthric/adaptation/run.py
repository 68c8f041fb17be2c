"""One round of adaptation, from a checkpoint and recordings to new weights."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeAlias

import torch

from dysarthric import choices, storage, training
from dysarthric.adaptation import pronunciations
from dysarthric.adaptation.examples import Checked, Example
from dysarthric.adaptation.holdout import Holdout
from dysarthric.adaptation.learners import Learner
from dysarthric.adaptation.objective import SpeechObjective
from dysarthric.adaptation.report import TrainingReport, data_notices
from dysarthric.corpus import Corpus, Utterance
from dysarthric.errors import DysarthricError
from dysarthric.models.lineage import Lineage
from dysarthric.reports.paths import credit
from dysarthric.reports.skips import MAX_NOTIFIED_NAMES
from dysarthric.text import normalize
from dysarthric.training.precision import mixed_precision

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of steps done and an estimate of the number in all."""

Notify: TypeAlias = Callable[[str], None]
"""Called before training starts with each line about recordings that are left out."""


class Run:
    """Trains a learner, and says what came of it.

    Args:
        learner: The model, set up by its recipe.
        checked: The whole corpus.
        train: The part to learn from.
        validation: The part that chooses the checkpoint.
        tempo: How much faster than they were spoken the model hears them.
    """

    def __init__(
        self,
        learner: Learner,
        checked: Checked,
        train: Corpus,
        validation: Corpus,
        tempo: float = 1.0,
    ) -> None:
        self.learner, self.checked, self.corpus, self.tempo = learner, checked, train, tempo
        if learner.recipe.reptile and len(train.speakers) == 1:
            raise DysarthricError("Reptile needs recordings of several speakers")
        examples, checks = (
            [checked.examples[utterance].at_tempo(learner, tempo) for utterance in part]
            for part in (train, validation)
        )
        self.objective = SpeechObjective(learner, examples, checks)

    def train(
        self,
        schedule: training.Schedule,
        *,
        folder: Path | None,
        overwrite: bool,
        progress: Progress | None,
        notify: Notify | None,
    ) -> TrainingReport:
        """Leave the learner at its best validated weights."""
        learner, history = self.learner, None
        skipped, lacking = self.corpus.skipped, self.checked.lacking
        if notify and training.is_main_process():
            for line in data_notices(skipped, lacking, MAX_NOTIFIED_NAMES):
                notify(line)
        if learner.method != "none":
            history = training.fit(
                self.objective,
                schedule,
                device=learner.device,
                folder=folder,
                overwrite=overwrite,
                progress=progress,
            )
        learner.select(None)
        settings = {
            "model": storage.redact_model(learner.checkpoint.lasting_name) or "a local model",
            "corpus": storage.redact_corpus(credit(self.corpus))["name"],
            "terms": self.corpus.terms,
            "language": learner.language,
            **asdict(learner.recipe),
            "augmentations": list(map(choices.redact_paths, learner.recipe.augmentations or ())),
            "method": learner.method,
            "members": learner.members,
            "new_vocabulary": learner.has_new_vocabulary,
            "learning_rate": history and self.objective.learning_rate,
            "epochs": schedule.epochs,
            "tempo": self.tempo,
            "device": learner.device.type,
            "precision": _describe(learner),
        }
        settings["layers"] = settings["layers"] and list(settings["layers"])
        parts = {"training": self.objective.train, "validation": self.objective.validation}
        amounts = {name: (len(part), self._seconds(part)) for name, part in parts.items()}
        return TrainingReport(settings, amounts, skipped, lacking, history)

    def lineage(
        self, holdout: Holdout, report: TrainingReport, tested: Sequence[Utterance] = ()
    ) -> Lineage:
        """The starting model's lineage, continued by this run."""
        learner, earlier = self.learner, self.learner.checkpoint.lineage
        source = credit(self.corpus)
        trained, validated = (
            [example.utterance for example in part]
            for part in (self.objective.train, self.objective.validation)
        )
        if report.kept_start or not report.history:
            # The weights learned nothing from them, but the decoder may have.
            trained, validated = [], trained + validated
        roles = holdout.roles({"trained": trained, "validated": validated, "tested": tested})
        lineage = replace(
            earlier,
            language=learner.language,
            corpora=[*(corpus for corpus in earlier.corpora if corpus != source), source],
            recordings=roles,
            tempo=self.tempo,
        )
        if learner.recipe.pronunciations:
            return replace(lineage, pronunciations=self._pronunciations())
        return replace(lineage, pronunciations={}) if learner.has_new_vocabulary else lineage

    def _pronunciations(self) -> dict[str, list[pronunciations.Symbols]]:
        learner = self.learner
        assert learner.lexicon
        examples = [*self.objective.train, *self.objective.validation]
        with mixed_precision(learner.arithmetic.dtype, learner.device):
            pairs = [
                (learner.written(example.labels), text)
                for group, heard in self.objective.listen(examples)
                for example, text in zip(group, heard.texts, strict=True)
            ]
        texts = (normalize(e.utterance.text, language=learner.language) for e in examples)
        words = [word for text in texts for word in text.split()]
        return pronunciations.learn(pairs, words, learner.lexicon, learner.language)

    def _seconds(self, examples: Sequence[Example]) -> float:
        return sum(example.samples for example in examples) / self.learner.sample_rate


def _describe(learner: Learner) -> str:
    name = str(learner.arithmetic.dtype).removeprefix(f"{torch.__name__}.")
    return f"{name}, frozen layers in int8" if learner.arithmetic.int8 else name
