"""WER against the minutes of recording that a speaker enrols."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import accumulate, count, takewhile
from os import PathLike
from typing import Any

import numpy as np

from dysarthric.adaptation.recipe import Recipe
from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets.splits import Split
from dysarthric.defaults import DEFAULT_MODEL, DEFAULT_PRESET
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.experiments import outcome, targets
from dysarthric.experiments.breakdown import WER_AXIS
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import lock_output
from dysarthric.experiments.outcome import DIFFERENCE_COLUMNS, RATE_COLUMNS, Outcome, Run
from dysarthric.experiments.runs import START, Runs, System, folder_names
from dysarthric.experiments.transcribing import Progress, plan
from dysarthric.metrics import Difference, Summary
from dysarthric.reports import Curves, Table
from dysarthric.reports.table import counts

_FIRST_MINUTES = 0.5


@dataclass(frozen=True)
class Point:
    """One enrolment of one speaker.

    Attributes:
        minutes: Of recording given to ``personalize``, counting each take once.
        takes: How many takes those are.
        summary: On the speaker's test set; ``None`` if no profile could be made.
        difference: From the starting model.
        run: ``None`` for the starting model itself.
    """

    minutes: float
    takes: int
    summary: Summary | None
    difference: Difference | None = None
    run: Run | None = None

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            "minutes": self.minutes,
            "takes": self.takes,
            "summary": self.summary and self.summary.to_dict(),
            "difference": self.difference and asdict(self.difference),
            "run": self.run and self.run.to_dict(),
        }


class EnrolmentCurve(Outcome):
    """The result of ``adaptation``. It prints as its table and notices.

    Attributes:
        start: The starting model on all the test recordings.
        points: Each speaker's, in rising order from 0 minutes.
    """

    kind, title = "adaptation experiment", "WER against minutes of enrolment"

    def __init__(
        self, start: Evaluation, points: Mapping[str, Sequence[Point]], facts: Mapping[str, str]
    ) -> None:
        super().__init__(start.protocol, facts)
        self.start, self.points = start, dict(points)

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        return self.start.notices + outcome.gathered(
            line
            for speaker, own in self.points.items()
            for point in own
            if point.run
            for line in point.run.notices(f"{speaker} at {point.minutes:.2f} min")
        )

    def tables(self) -> list[Table]:
        """Every point of every speaker."""
        rows = [
            [
                *(speaker, f"{point.minutes:.2f}"),
                *counts(point.takes, own[0].summary.takes if own[0].summary else 0),
                *outcome.rate_cells(point.summary),
                *outcome.difference_cells(point.difference),
            ]
            for speaker, own in self.points.items()
            for point in own
        ]
        columns = ["Speaker", "Minutes", "Takes", "Test takes", *RATE_COLUMNS, *DIFFERENCE_COLUMNS]
        note = "0 minutes is the starting model, and differences from it are in points of WER."
        return [Table("By speaker", columns, rows, f"{note} {self._facts['Prompts']}")]

    def curves(self) -> dict[str, Curves]:
        """A line for each speaker."""
        series = {
            speaker: [
                (p.minutes, p.summary.wer) for p in own if p.summary and p.summary.wer is not None
            ]
            for speaker, own in self.points.items()
        }
        return {"Curves": Curves("Minutes of enrolment", WER_AXIS, series, percent=True)}

    def _figures(self) -> dict[str, Any]:
        return {"speakers": {name: [p.to_dict() for p in own] for name, own in self.points.items()}}


@lock_output
def adaptation(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    model: str | PathLike[str] = DEFAULT_MODEL,
    speakers: Collection[str] = (),
    enrolment: Collection[float] = (),
    recipe: Recipe | None = None,
    split: Split | None = None,
    preset: str = DEFAULT_PRESET,
    language: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> EnrolmentCurve:
    """Personalise on nested sets of each speaker's recordings, and score each on one test set.

    The same call resumes an interrupted run.

    Args:
        corpus: The recordings and their texts.
        out: A folder for ``results.json``, ``report.html`` and ``runs``.
        model: A hub name or a model folder to start from.
        speakers: Whom to test. By default every dysarthric speaker.
        enrolment: The most minutes in each set. By default they double from 0.5, and the last
            set is all that the speaker has.
        recipe: For ``personalize``. Its seed also draws the test set and orders the takes.
        split: Enrol from its ``train`` and score its ``test``, instead of dividing ``corpus``.
        preset: For every evaluation.
        language: The one spoken, such as ``"en"``. By default the one that the model names.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The corpus, the options or the folder cannot be used.
    """
    from dysarthric.adaptation.personalization import FEWEST_TAKES

    recipe, system = recipe or Recipe(), System(model, preset, language, device)
    if not all(0 <= minutes < math.inf for minutes in enrolment):
        raise DysarthricError("minutes of enrolment must be finite, and 0 or more")
    targets.check_personal(recipe)
    names = targets.chosen(split.test if split else corpus, speakers)
    parts = targets.enrolments(corpus, names, split, recipe.seed)
    sets = {name: _nested(part.train, enrolment, recipe.seed) for name, part in parts.items()}
    if all(takes < FEWEST_TAKES for own in sets.values() for takes in own):
        raise DysarthricError(
            f"no enrolment has the {FEWEST_TAKES} recordings that a profile needs; "
            "give more minutes or more recordings"
        )
    system.check([recipe])
    enrolled = [recordings for own in sets.values() for _, recordings in own.values()]
    runs = Runs(
        out,
        system,
        {"the profiles": recipe},
        [*(part.test for part in parts.values()), *enrolled],
        count=len(parts) + len(enrolled),
        overwrite=overwrite,
        progress=progress,
    )

    folders, points = folder_names(names), {}
    starts = {name: runs.start(part.test, folders[name]) for name, part in parts.items()}
    for name, start in starts.items():
        points[name] = [Point(0.0, 0, start.overall)]
        for takes, (minutes, recordings) in sets[name].items():
            place = f"{folders[name]}/{takes}-takes"
            run = runs.personalize(place, recordings, parts[name].test, recipe)
            summary = difference = None
            if run.evaluation:
                summary = run.evaluation.overall
                difference = outcome.difference(start, run.evaluation)
            points[name].append(Point(minutes, takes, summary, difference, run))

    facts = {
        "Enrolment": "Each set holds the smaller ones. Its minutes are all that personalize was "
        "given, pauses included, of which it holds some out.",
        "Prompts": targets.describe(parts.values()),
    }
    result = EnrolmentCurve(outcome.pooled(list(starts.values())), points, facts)
    runs.finish(result, {START: result.start})
    return result


def _nested(pool: Corpus, wanted: Collection[float], seed: int) -> dict[int, tuple[float, Corpus]]:
    """Each set's minutes and recordings, by its number of takes."""
    takes = plan(pool, None) if pool else []
    takes = [takes[at] for at in np.random.default_rng(seed).permutation(len(takes))]
    ends = [0.0, *accumulate(map(_minutes, takes))]
    doubling = takewhile(lambda each: each < ends[-1], (_FIRST_MINUTES * 2**n for n in count()))
    limits = [minutes for minutes in wanted if minutes] if wanted else [*doubling, math.inf]
    return {
        size: (ends[size], pool.containing(u for take in takes[:size] for u in take))
        for size in sorted({bisect_right(ends, limit) - 1 for limit in limits})
    }


def _minutes(take: Sequence[Utterance]) -> float:
    for utterance in take:
        with suppress(AudioError):
            return utterance.load().duration / 60
    return 0.0
