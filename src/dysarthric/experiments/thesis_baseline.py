"""The thesis's experiments 1 to 4: stock models on control and dysarthric speakers."""

import gc
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dysarthric import recognition, reports, storage
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import torgo
from dysarthric.defaults import PROTOCOL_PRESET
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.experiments import breakdown, evaluation_report, thesis
from dysarthric.experiments.comparison import Comparison
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import (
    EVALUATION_FILES,
    FORMAT_VERSION,
    SUMMARY_FILES,
    lock_output,
    summary_files,
)
from dysarthric.experiments.journal import Journal
from dysarthric.experiments.sources import distinct
from dysarthric.experiments.transcribing import Progress, plan, transcribe_takes
from dysarthric.metrics import resampling
from dysarthric.recognition import Recognizer
from dysarthric.reports.plot import Estimate, Plot
from dysarthric.reports.result import Printable
from dysarthric.reports.table import MISSING, Table, counts, interval_cells, percent

Model = Recognizer | str | PathLike[str]


class Baseline(Printable):
    """The result of ``baseline``. It prints as its tables and departures.

    Attributes:
        evaluations: Each model's, by the name of its folder.
        departures: Each way in which the run differs from the thesis's.
        published: The thesis's two WERs for each speaker, as fractions; empty unless on TORGO.
    """

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self.evaluations = dict(evaluations)
        self.departures = thesis.departures(self.evaluations)
        self._first = next(iter(self.evaluations.values()))
        figures = thesis.TABLE_4_1 if thesis.is_torgo(self._first) else {}
        self.published = {
            speaker: [round(rate / 100, 4) for rate in rates] for speaker, rates in figures.items()
        }

    @cached_property
    def comparison(self) -> Comparison | None:
        """Each later model against the first; ``None`` for one model."""
        return Comparison(self.evaluations) if len(self.evaluations) > 1 else None

    @property
    def notices(self) -> list[str]:
        """What a reader of the figures should be warned of, one line each."""
        departures = (f"Departure from the thesis. {each}" for each in self.departures)
        return [*self._warnings, *departures]

    @property
    def _warnings(self) -> list[str]:
        _, *later = self.evaluations.items()
        leaked = (f"{name}: {line}" for name, each in later for line in each.leak_notices)
        return [*self._first.notices, *leaked]

    def tables(self) -> list[Table]:
        """Table 4.1, then dysarthric and control speakers under each model."""
        return [self._speakers()[0], self._section("group")[0]]

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        published = {
            speaker: dict(zip(("english", "multilingual"), rates, strict=True))
            for speaker, rates in self.published.items()
        }
        content = {
            "models": {name: each.to_dict() for name, each in self.evaluations.items()},
            "comparison": self.comparison.to_dict() if self.comparison else None,
            "thesis": {"citation": thesis.CITATION, "wer": published},
            "departures": self.departures,
        }
        return storage.stamped("baseline", FORMAT_VERSION, content)

    def save(
        self, folder: str | PathLike[str], *, overwrite: bool = False, include_audio: bool = False
    ) -> None:
        """Write ``results.json``, ``report.html``, and each model's evaluation in a subfolder."""
        files = {
            f"{name}/{file}": data
            for name, evaluation in self.evaluations.items()
            for file, data in evaluation.files(include_audio=include_audio).items()
        }
        files |= summary_files(self._page(), self.to_dict())
        storage.write_files(folder, files, overwrite=overwrite)

    def _speakers(self) -> tuple[Table, Plot]:
        ours = {name: each.by("speaker") for name, each in self.evaluations.items()}
        first = self._first.by("speaker")
        severities = {row.speaker: row.severity for row in self._first.rows}
        drawn = breakdown.rate_plot(ours).rows
        theirs = thesis.MODELS if self.published else ()
        rows, estimates = [], {}
        for speaker in dict.fromkeys([*(s for s in self.published if s in first), *first]):
            cells = [speaker, severities[speaker], *counts(first[speaker].takes)]
            for rate, interval in drawn[speaker]:
                cells += [percent(rate), interval_cells(interval)[0]]
            rates = self.published.get(speaker, [])
            rows.append(cells + ([f"{rate:.2%}" for rate in rates] or [MISSING] * len(theirs)))
            estimates[speaker] = [*drawn[speaker], *map(Estimate, rates)]
        columns = [heading for name in ours for heading in (name, "95% interval")]
        table = Table(
            "Table 4.1: WER by speaker" if self.published else "WER by speaker",
            ["Speaker", "Severity", "Takes", *columns, *theirs],
            rows,
            "Intervals resample each speaker's takes."
            + " The thesis's figures are quoted from its Table 4.1, not measured here."
            * bool(theirs),
        )
        return table, Plot(breakdown.WER_AXIS, [*ours, *theirs], estimates)

    def _section(self, label: str) -> tuple[Table, Plot]:
        breakdowns = {name: each.by(label) for name, each in self.evaluations.items()}
        tables = {name: each.table for name, each in breakdowns.items()}
        table = next(iter(tables.values()))
        if len(tables) > 1:
            rows = [[row[0], name, *row[1:]] for name, each in tables.items() for row in each.rows]
            order = {row[0]: at for at, row in enumerate(table.rows)}
            rows.sort(key=lambda row: order.get(row[0], len(order)))
            table = Table(table.title, [table.columns[0], "Model", *table.columns[1:]], rows)
        return table, breakdown.rate_plot(breakdowns)

    def _page(self) -> bytes:
        protocol = self._first.protocol
        data = protocol.describe_data()
        sections = [self._section(label) for label in ("group", "severity", "kind")]
        return reports.render(
            "baseline.html",
            title="Baseline recognition of dysarthric speech",
            subtitle=f"The protocol of Cullen (2022), experiments 1 to 4, on {data['Corpus']}",
            headlines=[
                {
                    f"{name}, {group} speakers": summary
                    for group, summary in each.by("group").items()
                }
                for name, each in self.evaluations.items()
            ],
            notices=self._warnings,
            main=self._speakers(),
            departures=self.departures,
            sections=sections + (self.comparison.sections()[:1] if self.comparison else []),
            left_out=evaluation_report.left_out(self._first),
            protocol={
                "Thesis": thesis.CITATION,
                **data,
                **{
                    name: each.protocol.describe_system() for name, each in self.evaluations.items()
                },
                "Errors": "Each model's folder has its own report, with confusions and alignments.",
                "Test": resampling.TEST if self.comparison else "",
                **protocol.describe_methods(),
            },
        )


@lock_output
def baseline(
    corpus: Corpus,
    models: Model | Iterable[Model] = (),
    *,
    out: str | PathLike[str],
    preset: str = PROTOCOL_PRESET,
    device: str | None = None,
    overwrite: bool = False,
    include_audio: bool = False,
    progress: Progress | None = None,
) -> Baseline:
    """Evaluate models as the thesis did: head microphone, and no clip over two minutes.

    The same call resumes an interrupted run.

    Args:
        corpus: TORGO, whose reader leaves out the picture prompts, or any other corpus.
        models: Recognisers, or names and folders, which are loaded one at a time. If there are
            none, the default model.
        out: A folder for ``results.json``, ``report.html`` and each model's evaluation.
        preset: For the models given by name.
        device: For the models given by name.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        include_audio: Put the misrecognised recordings in each model's report.
        progress: Called with the number of takes done and the number in all, over all models.

    Raises:
        DysarthricError: Nothing can be scored, or ``out`` holds results or cannot be written to.
    """
    listed = [models] if isinstance(models, Recognizer | str | PathLike) else list(models)
    listed = listed or [recognition.DEFAULT_MODEL]
    names = distinct(map(_folder_name, listed))
    files = [*SUMMARY_FILES, *(f"{name}/{file}" for name in names for file in EVALUATION_FILES)]
    folder = storage.claim(out, files, overwrite=overwrite)

    has_head = any(utterance.microphone == thesis.MICROPHONE for utterance in corpus)
    microphone = thesis.MICROPHONE if has_head else None
    corpus = _without_overlong(corpus, microphone)
    takes = plan(corpus, microphone)
    # A multilingual model needs to be told, or its phonemes would not become words.
    language = "en" if corpus.terms == torgo.TERMS else None

    def report_progress(finished_models: int, done: int, total: int) -> None:
        if progress:
            progress(finished_models * total + done, len(names) * total)

    evaluations: dict[str, Evaluation] = {}
    journals = []
    for name, model in zip(names, listed, strict=True):
        if not isinstance(model, Recognizer):
            model = recognition.load_recognizer(
                fspath(model), preset=preset, device=device, language=language
            )
        journal = Journal(folder / name, model.settings, overwrite=overwrite)
        journals.append(journal)
        tick = partial(report_progress, len(evaluations))
        evaluations[name] = transcribe_takes(model, corpus, takes, microphone, journal, tick)
        # Networks hold reference cycles, and two large ones may not fit in memory together.
        del model
        gc.collect()

    result = Baseline(evaluations)
    result.save(folder, overwrite=overwrite, include_audio=include_audio)
    for journal in journals:
        journal.discard()
    return result


def _folder_name(model: Model) -> str:
    name = model.settings.get("model", "") if isinstance(model, Recognizer) else model
    return re.sub(r"[^\w.-]+", "-", Path(name).name).strip(".-") or "model"


def _without_overlong(corpus: Corpus, microphone: str | None) -> Corpus:
    overlong = {u.id: u for u in corpus if microphone in (None, u.microphone) and _is_overlong(u)}
    reason = f"longer than {thesis.MAX_SECONDS} s"
    if len(overlong) == len(corpus) > 0:
        raise DysarthricError(f"every recording is {reason}, the thesis's limit")
    skipped = (Skipped.of(u, reason) for u in overlong.values())
    kept = corpus.filter(lambda utterance: utterance.id not in overlong)
    return replace(kept, skipped=(*corpus.skipped, *skipped))


def _is_overlong(utterance: Utterance) -> bool:
    try:
        return utterance.load().duration > thesis.MAX_SECONDS
    except AudioError:
        return False  # The evaluation will name it as unreadable.
