"""The adaptation methods, side by side on the same speakers and test recordings."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from statistics import fmean
from typing import Any

from dysarthric import adaptation
from dysarthric.adaptation.recipe import Recipe
from dysarthric.choices import require_known
from dysarthric.corpus import Corpus
from dysarthric.datasets.splits import Split
from dysarthric.defaults import DEFAULT_MODEL, DEFAULT_PRESET
from dysarthric.errors import DysarthricError
from dysarthric.experiments import outcome, targets
from dysarthric.experiments.breakdown import severity_rank
from dysarthric.experiments.comparison import Comparison
from dysarthric.experiments.errors import about
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import lock_output
from dysarthric.experiments.outcome import RATE_COLUMNS, Outcome, Run
from dysarthric.experiments.runs import START, Runs, System, folder_names
from dysarthric.experiments.transcribing import Progress, plan
from dysarthric.metrics import Difference
from dysarthric.reports import Table
from dysarthric.reports.table import MISSING, percent, plural, points, probability
from dysarthric.text import normalize

_NO_WEIGHTS = {"method": "none", "expect_phrases": False}
_PERSONAL: dict[str, dict[str, Any]] = {
    "lora": {"method": "lora"},
    "layers": {"method": "layers"},
    "lhuc": {"method": "lhuc"},
    "lexicon": {**_NO_WEIGHTS, "pronunciations": True, "match_tempo": False},
    "tempo": {**_NO_WEIGHTS, "pronunciations": False, "match_tempo": True},
}
_FIRST_STEPS: dict[str, dict[str, Any]] = {
    "two-step": {},
    "reptile": {"reptile": True},
    "adversarial": {"adversarial": 0.1},
    "rebalanced": {"rebalance": True},
}
ROWS = (*_PERSONAL, *_FIRST_STEPS)


@dataclass(frozen=True)
class Row:
    """One method.

    Attributes:
        runs: Each target speaker's profile; empty if the first step failed.
        first_step: The shared fine-tuning, for the methods that have one.
    """

    runs: Mapping[str, Run]
    first_step: Run | None = None

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """The speakers pooled; ``None`` unless every one of them got a profile."""
        scored = [run.evaluation for run in self.runs.values() if run.evaluation]
        return outcome.pooled(scored) if scored and len(scored) == len(self.runs) else None


class MethodTable(Outcome):
    """The result of ``methods``. It prints as its tables and notices.

    Attributes:
        start: The unadapted model on the targets' test recordings.
        rows: By the method's name.
    """

    kind, title = "methods experiment", "Adaptation methods compared"

    def __init__(
        self, start: Evaluation, rows: Mapping[str, Row], facts: Mapping[str, str]
    ) -> None:
        super().__init__(start.protocol, facts)
        self.start, self.rows = start, dict(rows)

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        lines = []
        for name, row in self.rows.items():
            lines += row.first_step.notices(f"{name}, first step") if row.first_step else []
            for speaker, run in row.runs.items():
                lines += run.notices(f"{name}, {speaker}")
        if "lexicon" in self.rows and self.start.protocol.settings.get("preset") == "exact":
            lines.append("lexicon: the exact preset is greedy, and so uses no pronunciations.")
        return self.start.notices + outcome.gathered(lines)

    def tables(self) -> list[Table]:
        """Each speaker's WER under each method, then the pooled figures."""
        speakers = self.start.by("speaker")
        scored = {"unadapted": self.start} | {n: row.evaluation for n, row in self.rows.items()}
        each = [
            [name, *(percent(found.by("speaker")[s].wer) for s in speakers)]
            for name, found in scored.items()
            if found
        ]
        columns = ["Method", *RATE_COLUMNS, "Relative change", "p", "Seconds", "Profile, MB"]
        first_columns = ["First step alone", "First step, seconds"]
        unadapted = ["unadapted", *outcome.rate_cells(self.start.overall), *[""] * 6]
        overall = self.start.overall
        table = Table(
            "Methods",
            [*columns, *first_columns],
            [unadapted, *([name, *self._cells(row)] for name, row in self.rows.items())],
            f"{plural(overall.takes, 'take')} with {plural(overall.counts.words, 'word')} of "
            f"{', '.join(speakers)}. Changes and p are against the unadapted model; p is not "
            "corrected for the number of methods. Seconds of training and sizes are means over "
            f"the speakers. {self._facts['Prompts']}",
        )
        if not any(row.first_step for row in self.rows.values()):
            table = table.without(*first_columns)
        return [Table("WER by speaker", ["Method", *speakers], each), table]

    def _change(self, evaluation: Evaluation) -> tuple[Difference, float | None]:
        both = Comparison({START: self.start, "adapted": evaluation}).overall
        difference, before = both.differences["adapted"], both.summaries[START].wer
        return difference, (difference.wer or 0) / before if before else None

    def _cells(self, row: Row) -> list[str]:
        cells = [MISSING] * 6
        if row.evaluation:
            difference, relative = self._change(row.evaluation)
            cells = [
                *outcome.rate_cells(row.evaluation.overall),
                MISSING if relative is None else f"{points(relative, signed=True)}%",
                probability(difference.p_value),
                f"{fmean(run.seconds for run in row.runs.values()):,.0f}",
                f"{fmean(run.profile_bytes or 0 for run in row.runs.values()) / 1e6:.2f}",
            ]
        if row.first_step and (alone := row.first_step.evaluation):
            return [*cells, percent(alone.wer), f"{row.first_step.seconds:,.0f}"]
        return [*cells, *[MISSING if row.first_step else ""] * 2]

    def _scored(self, evaluation: Evaluation | None) -> dict[str, Any]:
        if evaluation is None:
            return dict.fromkeys(("summary", "by_speaker", "difference", "relative_change"))
        difference, relative = self._change(evaluation)
        return {
            "summary": evaluation.overall.to_dict(),
            "by_speaker": evaluation.by("speaker").to_dict(),
            "difference": asdict(difference),
            "relative_change": relative,
        }

    def _figures(self) -> dict[str, Any]:
        rows = {
            name: {
                **self._scored(row.evaluation),
                "runs": {speaker: run.to_dict() for speaker, run in row.runs.items()},
                "first_step": row.first_step
                and {**self._scored(row.first_step.evaluation), **row.first_step.to_dict()},
            }
            for name, row in self.rows.items()
        }
        return {"unadapted": self._scored(self.start), "rows": rows}


@lock_output
def methods(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    model: str | PathLike[str] = DEFAULT_MODEL,
    speakers: Collection[str] = (),
    only: Collection[str] = (),
    recipe: Recipe | None = None,
    first_recipe: Recipe | None = None,
    split: Split | None = None,
    preset: str = DEFAULT_PRESET,
    language: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> MethodTable:
    """Adapt to each target speaker by each method, and pool the speakers' test results.

    The same call resumes an interrupted run.

    Args:
        corpus: The targets' recordings and, for the methods with a first step, other speakers'.
        out: A folder for ``results.json``, ``report.html`` and ``runs``.
        model: A hub name or a model folder to start from.
        speakers: The targets. By default a third of the dysarthric speakers, the most severe.
        only: Which of ``lora``, ``layers``, ``lhuc``, ``lexicon``, ``tempo``, ``two-step``,
            ``reptile``, ``adversarial`` and ``rebalanced`` to run. By default all.
        recipe: What each method's ``personalize`` departs from. Its seed draws the test sets.
        first_recipe: What each first step's ``finetune`` departs from.
        split: Train on its ``train`` and score the targets in its ``test``, instead of dividing
            ``corpus``.
        preset: For every evaluation.
        language: The one spoken, such as ``"en"``. By default the one that the model names.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The corpus, the options or the folder cannot be used.
    """
    # The tempo is one of the methods, so the unadapted row goes without it.
    recipe, system = recipe or Recipe(), System(model, preset, language, device, match_tempo=False)
    wanted = {only} if isinstance(only, str) else set(only or ROWS)
    for name in sorted(wanted):
        require_known("method", name, ROWS)
    if recipe.method:
        raise DysarthricError("each row has its own method; choose rows with --only instead")
    targets.check_personal(recipe)
    tested = split.test if split else corpus
    names = targets.chosen(tested, speakers or _most_severe(tested))
    parts = targets.enrolments(corpus, names, split, recipe.seed)
    for name, part in parts.items():
        with about(f"speaker {name}"):
            adaptation.check_enrolment(part.train)
    test = tested.containing(u for part in parts.values() for u in part.test)
    barred = targets.prompts(test)
    others = (split.train if split else corpus).filter(
        lambda u: u.speaker not in parts and normalize(u.text) not in barred
    )
    first_steps = {
        name: replace(first_recipe or Recipe(), **changes)
        for name, changes in _FIRST_STEPS.items()
        if name in wanted
    }
    _check_others(others, first_steps)
    personal = {name: replace(recipe, **_PERSONAL.get(name, {})) for name in ROWS if name in wanted}
    if "layers" in personal and recipe.layers is None:
        personal["layers"] = replace(personal["layers"], layers=_lower_layers(model))
    recipes = personal | {f"{name}'s first step": each for name, each in first_steps.items()}
    system.check(recipes.values())
    runs = Runs(
        out,
        system,
        recipes,
        [others, *(side for part in parts.values() for side in part)],
        count=1 + len(first_steps) + len(personal) * len(parts),
        overwrite=overwrite,
        progress=progress,
    )

    start, folders, rows = runs.start(test), folder_names(names), {}
    for name, own in personal.items():
        first, after = None, ""
        if name in first_steps:
            after = f"{name}/first-step"
            first = runs.finetune(after, others, test, first_steps[name], keep=True)
        profiles = {
            speaker: runs.personalize(f"{name}/{folders[speaker]}", *part, own, after=after)
            for speaker, part in parts.items()
            if not (first and first.failure)
        }
        rows[name] = Row(profiles, first)
        if first:
            runs.discard(after)

    facts = {"Targets": ", ".join(names), "Prompts": targets.describe(parts.values())}
    if first_steps:
        facts["First step"] = (
            f"One fine-tuning for all targets, on {plural(len(others), 'recording')} of "
            f"{', '.join(others.speakers)}, without any test prompt."
        )
    result = MethodTable(start, rows, facts)
    runs.finish(result, {name: row.evaluation for name, row in rows.items() if row.evaluation})
    return result


def _most_severe(corpus: Corpus) -> list[str]:
    ranks = {u.speaker: severity_rank(u.severity) for u in targets.dysarthric(corpus)}
    return sorted(ranks, key=lambda name: (-ranks[name], name))[: math.ceil(len(ranks) / 3)]


def _check_others(others: Corpus, first_steps: Mapping[str, Recipe]) -> None:
    for name, recipe in first_steps.items():
        needed = 2 if recipe.reptile or recipe.adversarial else 1
        if len(others.speakers) < needed or len(plan(others, None)) < 2:
            raise DysarthricError(
                f"{name} needs recordings of {plural(needed, 'speaker')} besides the targets, "
                "with other prompts than the test's; choose fewer targets, or rows with --only"
            )


def _lower_layers(model: str | PathLike[str]) -> list[int]:
    from dysarthric.models.checkpoint import Checkpoint

    config = Checkpoint.find(fspath(model)).settings("config.json")
    layers = config.get("encoder_layers") or config.get("num_hidden_layers", 1)
    return list(range(max(1, 2 * layers // 3)))
