"""The thesis's experiment 5: fine-tuning on dysarthric speech."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any

from dysarthric.adaptation.recipe import Recipe
from dysarthric.choices import require_known
from dysarthric.corpus import CONTROL, Corpus, classify_severity
from dysarthric.datasets import splits, torgo
from dysarthric.datasets.splits import Split
from dysarthric.defaults import DEFAULT_MODEL, PROTOCOL_PRESET
from dysarthric.errors import DysarthricError
from dysarthric.experiments import outcome, targets, thesis
from dysarthric.experiments.breakdown import DYSARTHRIC, OVERALL, is_control
from dysarthric.experiments.comparison import Comparison, Contrast
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import lock_output
from dysarthric.experiments.outcome import DIFFERENCE_COLUMNS, RATE_COLUMNS, Outcome, Run
from dysarthric.experiments.protocol import Protocol
from dysarthric.experiments.runs import START, Runs, System, folder_names
from dysarthric.experiments.transcribing import Progress, plan
from dysarthric.reports import Curves, Table
from dysarthric.reports.paths import last_part
from dysarthric.reports.table import counts
from dysarthric.text import normalize

THESIS_RECIPE = Recipe(
    method="layers",
    new_vocabulary=True,
    epochs=30,
    batch_size=8,
    learning_rate=1e-4,
    weight_decay=0.005,
    trim=False,
    patience=None,
)
"""Table 3.1 of the thesis."""

TUNED = "fine-tuned"
_NOVELTY, _SEEN, _NEW = "prompt novelty", "seen", "new"
_PROTOCOLS = {
    "takes": "A fifth of each speaker's takes is tested.",
    "speakers": "Each tested dysarthric speaker is left out of one model's training. A fifth of "
    "the controls' takes is left out of all, and shared out among the models for testing.",
    "prompts": "Whole prompts are tested, about a fifth of the recordings.",
}
_THESIS_RESULT = (
    "The thesis reports that its WER never fell from 100%: the model wrote only the token that "
    "begins a sentence (section 4.2)."
)


class Finetuning(Outcome):
    """The result of ``finetune``. It prints as its tables, notices and departures.

    Attributes:
        evaluations: ``"start"``, unless that model has no output layer, and ``"fine-tuned"``,
            unless every training failed.
        runs: Each training, by the speaker left out or else as ``"fine-tuned"``.
        departures: Each way in which the run differs from the thesis's.
    """

    kind, title = "finetune experiment", "Fine-tuning on dysarthric speech"

    def __init__(
        self,
        start: Evaluation | None,
        runs: Mapping[str, Run],
        departures: Collection[str],
        data: Protocol,
        facts: Mapping[str, str],
    ) -> None:
        tuned = [run.evaluation for run in runs.values() if run.evaluation]
        self.evaluations = {START: start} if start else {}
        self.evaluations |= {TUNED: outcome.pooled(tuned)} if tuned else {}
        self.runs, self.departures = dict(runs), list(departures)
        super().__init__(next((each.protocol for each in self.evaluations.values()), data), facts)

    @cached_property
    def contrasts(self) -> dict[str, dict[str, Contrast]]:
        """For ``"dysarthric"`` and ``"control"``, on ``"all"``, ``"seen"`` and ``"new"`` prompts.

        A group without test recordings is left out.
        """
        found: dict[str, dict[str, Contrast]] = {}
        for group in (DYSARTHRIC, CONTROL):
            for prompts in (OVERALL, _SEEN, _NEW):
                rows = {
                    name: [
                        row
                        for row in each.rows
                        if (classify_severity(row.severity) or DYSARTHRIC) == group
                        and prompts in (OVERALL, row.extra.get(_NOVELTY))
                    ]
                    for name, each in self.evaluations.items()
                }
                if rows and all(rows.values()):
                    systems = {name: Evaluation(own) for name, own in rows.items()}
                    found.setdefault(group, {})[prompts] = Comparison(systems).overall
        return found

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        start = self.evaluations.get(START)
        notices = start.notices if start else ["The starting model has no output layer to score."]
        notices += outcome.gathered(
            line for name, run in self.runs.items() for line in run.notices(name)
        )
        if TUNED in self.evaluations and any(run.failure for run in self.runs.values()):
            notices.append("The figures leave out the test takes of the trainings that failed.")
        return notices + [f"Departure from the thesis. {each}" for each in self.departures]

    def tables(self) -> list[Table]:
        """Each speaker, then each group on all, seen and new prompts."""
        columns = ["Takes", "Words"]
        for name in (START, TUNED):
            columns += [f"{RATE_COLUMNS[0]}, {name}", *RATE_COLUMNS[1:]]
        columns += DIFFERENCE_COLUMNS
        speakers = Comparison(self.evaluations).by("speaker") if self.evaluations else {}
        blank = [*counts(0, 0), *outcome.rate_cells(None) * 2, *outcome.difference_cells(None)]
        rows = [
            [group, prompts, *(_cells(own[prompts]) if prompts in own else blank)]
            for group, own in self.contrasts.items()
            for prompts in (OVERALL, _SEEN, _NEW)
        ]
        note = (
            "A prompt is seen if its normalised text is among the recordings given to fine-tuning. "
            "Differences are in points of WER; below 0 is better than the starting model."
        )
        each = [[name, *_cells(contrast)] for name, contrast in speakers.items()]
        return [
            Table("By speaker", ["Speaker", *columns], each),
            Table("Before and after fine-tuning", ["Group", "Prompts", *columns], rows, note),
        ]

    def curves(self) -> dict[str, Curves]:
        """The losses of each training that gave a model."""
        from dysarthric.adaptation.report import loss_curves
        from dysarthric.training import History

        return {
            f"Loss: {name}": loss_curves(History.from_dict(history))
            for name, run in self.runs.items()
            if (history := run.training.get("history"))
        }

    def _figures(self) -> dict[str, Any]:
        speakers = Comparison(self.evaluations).by("speaker") if self.evaluations else {}
        return {
            "groups": {
                group: {prompts: each.to_dict() for prompts, each in own.items()}
                for group, own in self.contrasts.items()
            },
            "speakers": {name: each.to_dict() for name, each in speakers.items()},
            "runs": {name: run.to_dict() for name, run in self.runs.items()},
            "departures": self.departures,
        }


@lock_output
def finetune(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    model: str | PathLike[str] = DEFAULT_MODEL,
    recipe: Recipe | None = None,
    train_on_controls: bool | None = None,
    protocol: str = "takes",
    speakers: Collection[str] = (),
    split: Split | None = None,
    preset: str = PROTOCOL_PRESET,
    language: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Finetuning:
    """Fine-tune, and score dysarthric and control speakers before and after.

    The same call resumes an interrupted run. A training that collapses is part of the result.

    Args:
        corpus: The recordings and their texts. Without severity labels, all count as dysarthric.
        out: A folder for ``results.json``, ``report.html`` and ``runs``.
        model: A hub name or a model folder to start from.
        recipe: By default ``THESIS_RECIPE``. Its seed also draws the split.
        train_on_controls: Train on the controls' part of the split too. By default only if a
            ``recipe`` is given.
        protocol: ``takes``, 80:20; ``speakers``, leaving one dysarthric speaker out at a time;
            or ``prompts``, 80:20 with no prompt on both sides.
        speakers: Under ``speakers``, whom to leave out. By default each in turn.
        split: Use this instead of dividing ``corpus`` by a protocol.
        preset: For every evaluation.
        language: The one spoken, such as ``"en"``. By default the one that the model names.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The corpus, the options or the folder cannot be used.
    """
    with_controls = recipe is not None if train_on_controls is None else train_on_controls
    recipe, system = recipe or THESIS_RECIPE, System(model, preset, language, device)
    folds = {
        name: _prepared(fold, with_controls)
        for name, fold in _folds(corpus, protocol, speakers, split, recipe.seed).items()
    }
    system.check([recipe])
    can_transcribe = _can_transcribe(model)
    runs = Runs(
        out,
        system,
        {"the fine-tuning": recipe},
        (side for fold in folds.values() for side in fold),
        count=can_transcribe + len(folds),
        overwrite=overwrite,
        progress=progress,
    )

    tests = [fold.test for fold in folds.values()]
    test = tests[0].containing(u for each in tests for u in each)
    start = runs.start(test) if can_transcribe else None
    if protocol == "speakers":
        folders = folder_names(list(folds))
        done = {
            name: runs.finetune(f"{TUNED}/{folders[name]}", *fold, recipe, keep=False)
            for name, fold in folds.items()
        }
    else:
        done = {TUNED: runs.finetune(TUNED, *folds[TUNED], recipe, keep=True)}

    departures = _departures(test, system, recipe, with_controls, can_transcribe)
    if split or protocol != "takes":
        departures.append("Split: the thesis divided its dysarthric clips 80:20.")
    facts = {
        "Thesis": f"{thesis.CITATION} {_THESIS_RESULT}",
        "Split": "Given by the caller." if split else _PROTOCOLS[protocol],
        "Trained on": f"Dysarthric speakers {'and controls' if with_controls else 'only'}.",
        "Recipe": outcome.listed(asdict(recipe)),
    }
    result = Finetuning(start, done, departures, Protocol(test.name, test.terms), facts)
    pooled = result.evaluations.get(TUNED)
    runs.finish(result, {TUNED: pooled} if pooled and protocol == "speakers" else {})
    return result


def _folds(
    corpus: Corpus, protocol: str, speakers: Collection[str], split: Split | None, seed: int
) -> dict[str, Split]:
    require_known("protocol", protocol, _PROTOCOLS)
    if speakers and protocol != "speakers":
        raise DysarthricError("speakers can be chosen only with --protocol speakers")
    if split:
        if protocol != "takes":
            raise DysarthricError("give a split or a protocol, not both")
        targets.check_split(split)
        return {TUNED: split}
    if protocol != "speakers":
        divide = splits.by_take if protocol == "takes" else splits.by_prompt
        return {TUNED: divide(corpus, targets.TEST_SHARE, seed=seed)}

    folds = dict(splits.leave_one_speaker_out(targets.dysarthric(corpus), speakers or None))
    controls = corpus.filter(lambda utterance: is_control(utterance.severity))
    if not controls:
        return folds
    known, held_out = splits.by_take(controls, targets.TEST_SHARE, seed=seed)
    # Each take goes to one model, since pooling would otherwise count it several times.
    takes = plan(held_out, None)
    return {
        name: Split(
            corpus.containing([*train, *known]),
            corpus.containing([*test, *(u for take in takes[at :: len(folds)] for u in take)]),
        )
        for at, (name, (train, test)) in enumerate(folds.items())
    }


def _prepared(fold: Split, with_controls: bool) -> Split:
    """What is given to fine-tuning, and the test recordings labelled as seen or new."""
    if not all(map(targets.dysarthric, fold)):
        raise DysarthricError("both sides of the split need recordings of dysarthric speakers")
    train = fold.train if with_controls else targets.dysarthric(fold.train)
    if len(plan(train, None)) < 2:
        raise DysarthricError("too few recordings are left to train and to validate on")
    seen = targets.prompts(train)
    labelled = (
        replace(u, extra={**u.extra, _NOVELTY: _SEEN if normalize(u.text) in seen else _NEW})
        for u in fold.test
    )
    return Split(train, fold.test.containing(labelled))


def _can_transcribe(model: str | PathLike[str]) -> bool:
    from dysarthric.adaptation.learners.ctc import has_output_layer
    from dysarthric.models.checkpoint import Checkpoint
    from dysarthric.models.whisper import is_whisper

    checkpoint = Checkpoint.find(fspath(model))
    return is_whisper(checkpoint) or has_output_layer(checkpoint)


def _departures(
    test: Corpus, system: System, recipe: Recipe, with_controls: bool, was_fine_tuned: bool
) -> list[str]:
    theirs = asdict(THESIS_RECIPE)
    changed = ", ".join(
        f"{name} is {value}, not {theirs[name]}"
        for name, value in asdict(recipe).items()
        if value != theirs[name] and name not in ("seed", "augment", "precision")
    )
    model = last_part(fspath(system.model))
    applies = {
        "Corpus: the thesis used TORGO and this is not.": test.terms != torgo.TERMS,
        "Model: the thesis starts from a wav2vec 2.0 base model that was only pre-trained "
        f"(facebook/wav2vec2-base). {model} had already been trained to transcribe, and the "
        "letters that it writes start from their old weights, which makes the task "
        "easier.": was_fine_tuned,
        f"Recipe: {changed}.": bool(changed),
        "Speakers: the thesis trained on dysarthric speakers only.": with_controls,
        "Recordings: the thesis used head-microphone clips that its author had listened to. "
        "Here every usable recording of a training take is trained on.": True,
        "Validation: a part of the training recordings is set aside to choose the checkpoint. "
        "The thesis names no such part.": True,
        "Augmentation: recordings are varied and masked in training. The thesis describes "
        "none for this experiment.": recipe.augment,
        "Schedule: the learning rate warms up and decays, and a new output layer has a schedule "
        "of its own. The thesis gives one rate and no schedule.": True,
        f"Preset: {system.preset}, not {PROTOCOL_PRESET}.": system.preset != PROTOCOL_PRESET,
    }
    return [text for text, does in applies.items() if does]


def _cells(contrast: Contrast) -> list[str]:
    first, *_ = contrast.summaries.values()
    return [
        *counts(first.takes, first.counts.words),
        *outcome.rate_cells(contrast.summaries.get(START)),
        *outcome.rate_cells(contrast.summaries.get(TUNED)),
        *outcome.difference_cells(contrast.differences.get(TUNED)),
    ]
