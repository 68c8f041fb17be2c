"""The protocol of Maharana et al. (2021): inversion with and without a background corpus."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from dysarthric import inversion as models
from dysarthric import storage
from dysarthric.choices import require_known
from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets import splits
from dysarthric.datasets.manifest import UNKNOWN_SPEAKER
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments.breakdown import is_control
from dysarthric.experiments.files import FORMAT_VERSION, SUMMARY_FILES, lock_output, summary_files
from dysarthric.experiments.inversion_result import InversionComparison, Tested
from dysarthric.experiments.inversion_scores import (
    ChannelScore,
    Score,
    Trace,
    evaluate_inversion,
)
from dysarthric.inversion.recipe import PAPER_RECIPE, SYSTEMS, InversionRecipe
from dysarthric.limits import Limits
from dysarthric.reports.paths import last_part
from dysarthric.reports.summary import facts_of

if TYPE_CHECKING:
    from dysarthric.inversion.pairs import Pair, Reader

FOLDS = 5
_WORK, _KIND = ".runs", "inversion fold"


@lock_output
def inversion(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    background: Corpus | None = None,
    systems: Sequence[str] = (),
    recipe: InversionRecipe = PAPER_RECIPE,
    folds: int = FOLDS,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> InversionComparison:
    """Cross-validate the systems on seen and on unseen speakers. The same call resumes.

    Args:
        corpus: The target corpus, with ``ema`` streams. Severities tell controls from patients.
        out: A folder for ``results.json`` and ``report.html``.
        background: The cross-corpus. All of it is used in every fold.
        systems: By default all that the corpora allow.
        recipe: For every training. Its ``system`` is ignored.
        folds: Of each speaker's takes, and of the speakers if there are as many.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results.
        progress: Called with the number of trainings done and the number in all.

    Raises:
        DysarthricError: The corpora, the settings or the folder cannot be used.
    """
    from dysarthric.inversion.pairs import Reader

    Limits("folds", 2, 100, whole=True).check(folds)
    possible = [n for n, s in SYSTEMS.items() if background is not None or not s.needs_background]
    for name in systems:
        require_known("system" if background else "system without --background", name, possible)
    folder = storage.claim(storage.expand_home(out), SUMMARY_FILES, overwrite=overwrite)
    reader, left_out = Reader(recipe.tolerance), {}
    target = _Usable.of(corpus, reader)
    other = None if background is None else _Usable.of(background, reader)
    corpus, background = target.corpus, other.corpus if other else None
    if other and not target.prints.isdisjoint(other.prints):
        raise DysarthricError("the background corpus holds recordings of the target corpus")
    if other and target.names.isdisjoint(other.names):
        left_out["GBM"] = "the corpora share no channel's name"
    designs = {"seen": _take_folds(corpus, folds, recipe.seed)}
    if len(corpus.speakers) > 1 and UNKNOWN_SPEAKER not in corpus.speakers:
        designs["unseen"] = _speaker_folds(corpus, folds)
    else:
        left_out["Unseen speakers"] = "that takes two speakers or more, all named"
    fewest = min(len(split.train.speakers) for own in designs.values() for split in own)
    if background is None and not recipe.xvector and fewest < 2:
        left_out["xSC"] = "a fold would have one speaker to train the speaker vectors on"
    chosen = [n for n in possible if n in (systems or possible) and n not in left_out]
    refusals = [f"{name}: left out, because {reason}." for name, reason in left_out.items()]
    if not chosen:
        raise DysarthricError(" ".join(refusals))

    identity = _digest(repr((recipe, folds, target.digest, other and other.digest)).encode())
    unfinished = {path.relative_to(folder / _WORK).parts[0] for path in folder.glob(f"{_WORK}/*/*")}
    if unfinished and identity not in unfinished and not overwrite:
        raise FileError(
            folder,
            "holds an unfinished experiment with other settings or recordings; "
            "repeat that one, choose another directory, or use --overwrite",
        )
    bench = _Bench(background, recipe, folder / _WORK / identity, device)
    runs = [(c, s, at) for c in designs for s in chosen for at in range(len(designs[c]))]
    results: dict[str, dict[str, Tested]] = {condition: {} for condition in designs}
    notices = [*reader.notices, *refusals]
    if background and (both := set(corpus.speakers) & set(background.speakers) - {UNKNOWN_SPEAKER}):
        notices.append(
            f"Both corpora name the speakers {', '.join(sorted(both))}. "
            "If they are the same people, only RI has unseen speakers."
        )
    for done, (condition, system, at) in enumerate(runs):
        if progress:
            progress(done, len(runs))
        tested = bench.tested(f"{condition}-{system}-{at}", system, designs[condition][at])
        pooled = results[condition].setdefault(system, Tested([], [], []))
        pooled.scores.extend(tested.scores)
        traced = {trace.group for trace in pooled.traces}
        pooled.traces.extend(trace for trace in tested.traces if trace.group not in traced)
        notices += [f"{system}: {line}" for line in tested.notices]

    settings = {k: v for k, v in vars(recipe).items() if v is not None and k != "system"}
    corpora = {"Corpus": corpus, "Background corpus": background}
    facts = {
        **{k: f"{last_part(c.name)}. {c.terms}".strip(". ") for k, c in corpora.items() if c},
        **{f"Folds, {name} speakers": str(len(own)) for name, own in designs.items()},
        **{name: last_part(value) for name, value in facts_of(settings).items()},
    }
    result = InversionComparison(results, list(dict.fromkeys(notices)), facts)
    contents = summary_files(result.page(), result.to_dict())
    storage.write_files(folder, contents, overwrite=overwrite)
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    return result


class _Usable(NamedTuple):
    """A corpus's usable recordings, their channels, their fingerprints, and a digest."""

    corpus: Corpus
    names: set[str]
    prints: set[str]
    digest: str

    @classmethod
    def of(cls, corpus: Corpus, reader: "Reader") -> Self:
        def noted(pair: "Pair") -> tuple[Utterance, str, tuple[str, ...], set[str], str]:
            u, prints = pair.utterance, pair.prints()
            labels = ascii((u.id, u.take, u.speaker, u.severity, pair.names, sorted(prints)))
            return u, pair.take, pair.names, prints, labels

        utterances, tracks, names, prints, labels = zip(*reader.each(corpus, noted), strict=True)
        # Microphones that share their tracks must share a fold, even if no label says so.
        takes: dict[str, str] = {}
        joined = tuple(
            replace(u, take=takes.setdefault(own, u.take))
            for u, own in zip(utterances, tracks, strict=True)
        )
        usable = replace(corpus, utterances=joined, skipped=())
        return cls(
            usable, set().union(*names), set().union(*prints), _digest(repr(labels).encode())
        )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _take_folds(corpus: Corpus, folds: int, seed: int) -> list[splits.Split]:
    """Each fold tests an equal share of every speaker's takes."""
    if (takes := len(corpus.grouped("take"))) < folds:
        raise DysarthricError(f"{folds} folds need as many takes; the corpus has {takes}")
    rest, parts = corpus, []
    for left in range(folds, 1, -1):
        rest, part = splits.by_take(rest, 1 / left, seed=seed)
        parts.append(part)
    return [_testing(corpus, "take", {u.take for u in part}) for part in (*parts, rest)]


def _speaker_folds(corpus: Corpus, folds: int) -> list[splits.Split]:
    """Speakers are dealt out in turn, so that each fold tests controls and patients alike."""
    speakers = corpus.grouped("speaker")
    order = sorted(speakers, key=lambda name: (is_control(speakers[name][0].severity), name))
    return [_testing(corpus, "speaker", set(order[at::folds])) for at in range(folds) if order[at:]]


def _testing(corpus: Corpus, label: str, values: set[str]) -> splits.Split:
    return splits.Split(
        corpus.filter(lambda u: u.label(label) not in values),
        corpus.filter(lambda u: u.label(label) in values),
    )


@dataclass(frozen=True)
class _Bench:
    """Trains and scores one system on one fold, unless an earlier attempt did."""

    background: Corpus | None
    recipe: InversionRecipe
    work: Path
    device: str | None

    def tested(self, name: str, system: str, split: splits.Split) -> Tested:
        path = self.work / f"{name}.json"
        if not path.exists():
            inverter, notices = self._trained(name, system, split.train)
            result = evaluate_inversion(inverter, split.test, tolerance=self.recipe.tolerance)
            if any(score.was_learned for score in result.scores):
                notices.append("Some test recordings are copies of training recordings.")
            content = {"scores": result.scores, "traces": result.traces, "notices": notices}
            record = storage.stamped(_KIND, FORMAT_VERSION, content)
            storage.write_atomic(path, storage.encode_json(record))
            shutil.rmtree(self.work / name, ignore_errors=True)
        stored = storage.read_json(path, _KIND, FORMAT_VERSION)
        scores = [
            Score._make([*labels, {n: ChannelScore(*own) for n, own in channels.items()}])
            for *labels, channels in stored["scores"]
        ]
        return Tested(scores, [Trace(*each) for each in stored["traces"]], stored["notices"])

    @cached_property
    def _general(self) -> "models.Inverter":
        """The background model, which every fold shares."""
        from dysarthric.inversion.inverter import RECORD

        assert self.background is not None
        if not (self.work / "GBM" / RECORD).exists():
            self._train("GBM", "RI", self.background, None)
        return models.Inverter.load(self.work / "GBM", device=self.device)

    def _trained(
        self, name: str, system: str, corpus: Corpus
    ) -> tuple["models.Inverter", list[str]]:
        from dysarthric.inversion.report import run_notices

        if system == "GBM":
            return self._general, []
        pooled = self.background if SYSTEMS[system].pools else None
        report = self._train(name, system, corpus, self._general if system == "GBM-FT" else pooled)
        return report.inverter, run_notices(report.history)

    def _train(
        self, name: str, system: str, corpus: Corpus, background: "Corpus | models.Inverter | None"
    ) -> "models.InversionReport":
        xvector = self.recipe.xvector if SYSTEMS[system].hears_speakers else None
        recipe = replace(self.recipe, system=system, xvector=xvector)
        return models.train(
            corpus,
            self.work / name,
            background=background,
            recipe=recipe,
            device=self.device,
            overwrite=True,
        )
