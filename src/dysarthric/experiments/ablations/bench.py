"""Training and scoring an ablation's variants, each piece of work once."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dysarthric import adaptation, choices, training
from dysarthric.augmentation.choice import one_of
from dysarthric.corpus import Corpus
from dysarthric.datasets import locales
from dysarthric.datasets.splits import Split
from dysarthric.emissions import Vocabulary
from dysarthric.errors import DysarthricError, FileError
from dysarthric.experiments import outcome, runs
from dysarthric.experiments.ablations import small_model
from dysarthric.experiments.ablations.cache import EVALUATIONS, MODELS, Cache
from dysarthric.experiments.ablations.plan import DECODER_FILES, Variant
from dysarthric.experiments.errors import about
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.transcribing import Progress, evaluate
from dysarthric.frame_ctc import FrameRecognizer
from dysarthric.learned import catalogue
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.recognition import Recognizer, load_recognizer
from dysarthric.recognition.presets import check_language
from dysarthric.signal import Signal
from dysarthric.text import normalize

_TRAINING_SHARE = 0.8


class _Job(NamedTuple):
    """One variant on one split, with the places of its model and its evaluation."""

    name: str
    variant: Variant
    split: Split
    model: Path
    scores: Path


class Bench:
    """Runs variants on folds. Making it checks them, and starts no work.

    Raises:
        DysarthricError: A variant's model, files or options cannot be used.
    """

    def __init__(
        self,
        variants: Mapping[str, Variant],
        folds: list[Split],
        cache: Cache,
        language: str | None,
        device: str | None,
    ) -> None:
        self._cache, self._language, self._device = cache, language, device
        check_language(language)
        training.training_device(device)
        self._jobs: list[_Job] = []
        self._checked: set[str] = set()
        for name, variant in variants.items():
            with about(f"variant {name}"):
                self._jobs += [self._job(name, variant, part) for part in _parts(variant, folds)]
                self._check(variant, folds)

    def run(self, progress: Progress | None) -> dict[str, Evaluation | str]:
        """Each variant's transcripts of all the folds, or why its training failed."""
        by_model: dict[Path, list[_Job]] = {}
        for job in self._jobs:
            by_model.setdefault(job.model, []).append(job)

        def report(behind: int, begun: float, share: float, done: int, total: int) -> None:
            if progress:
                within = begun + share * done / max(total, 1)
                progress(int(100 * (behind + within) / len(by_model)), 100)

        found: dict[str, list[Evaluation]] = {job.name: [] for job in self._jobs}
        failures: dict[str, str] = {}
        for behind, jobs in enumerate(by_model.values()):
            try:
                for job, evaluation in self._score(jobs, partial(report, behind)):
                    found[job.name].append(evaluation)
            except training.TrainingError as error:
                failures |= {job.name: str(error) for job in jobs}
            self._cache.remove(jobs[0].model)
            gc.collect()  # Networks hold reference cycles.
        report(len(by_model), 0, 0, 0, 1)
        return {name: failures.get(name) or outcome.pooled(each) for name, each in found.items()}

    def _job(self, name: str, variant: Variant, split: Split) -> _Job:
        cache, start = self._cache, None if variant.features else Checkpoint.find(variant.model)
        model = cache.place(
            MODELS,
            *(start and start.revision, self._language, self._device, variant.adaptation),
            *(variant.features, variant.enhancement, variant.augmentation),
            sorted(variant.recipe.items()),
            variant.features and variant.decoder.get("trim", True),
            variant.sources(),
            variant.is_trained and cache.identify(split.train),
        )
        decoder = [
            (key, Path(value).read_bytes() if key in DECODER_FILES else value)
            for key, value in sorted(variant.decoder.items())
        ]
        scores = cache.place(EVALUATIONS, model.name, decoder, cache.identify(split.test))
        return _Job(name, variant, split, model, scores)

    def _check(self, variant: Variant, folds: list[Split]) -> None:
        """Try on a moment of noise whatever would otherwise fail only after earlier variants."""
        rng = np.random.default_rng(0)
        clip = Signal(0.1 * rng.standard_normal(8_000), 16_000)
        catalogue.enhancement_transform(variant.audio_enhancement)(clip)
        frames = catalogue.feature_transform(variant.features or ["fbank"])(clip)
        for line in variant.augmenting(features=True):
            one_of([line])(frames, rng)
        catalogue.enlarge(Corpus(()), spoken=variant.spoken)
        if variant.is_trained and not all(fold.train for fold in folds):
            raise DysarthricError("the protocol leaves nothing to train on")
        scored = [u for fold in folds for u in fold.test]
        if variant.features:
            locales.check(scored, self._spoken_language)
            for fold in folds:
                texts = (normalize(u.text, language=self._spoken_language) for u in fold.train)
                letters = sorted({letter for text in texts for letter in text} - {" "})
                vocabulary = Vocabulary(("", " ", *letters), blank=0)
                small_model.decoder(variant, vocabulary, self._spoken_language)
            return
        settings = ascii((variant.model, variant.decoder, variant.recipe))
        if settings not in self._checked:
            self._checked.add(settings)
            origin = self._load(variant.model, variant).origin
            locales.check(scored, origin.language if origin else "")
            system = runs.System(variant.model, "", self._language, self._device)
            system.check([variant.training_recipe()] if variant.is_trained else [])

    @property
    def _spoken_language(self) -> str:
        return self._language or "en"

    def _score(
        self, jobs: list[_Job], report: Callable[[float, float, int, int], None]
    ) -> Iterator[tuple[_Job, Evaluation]]:
        """Train the jobs' one model, if any of them has not been scored yet."""
        make, training_share = None, _TRAINING_SHARE * jobs[0].variant.is_trained
        share = (1 - training_share) / len(jobs)
        for number, job in enumerate(jobs):
            with suppress(FileError):
                yield job, Evaluation.load(job.scores).rescore()
                continue
            with about(f"variant {job.name}", passing=training.TrainingError):
                make = make or self._train(job, partial(report, 0, training_share))
                test = self._enhanced(job.split.test, job.variant)
                tick = partial(report, training_share + number * share, share)
                evaluation = evaluate(
                    make(job.variant), test, out=job.scores, overwrite=True, progress=tick
                )
            yield job, evaluation

    def _train(self, job: _Job, progress: Progress) -> Callable[[Variant], Recognizer]:
        variant, folder, language = job.variant, job.model, self._spoken_language
        if not variant.is_trained:
            return partial(self._load, variant.model)
        train = self._enhanced(catalogue.enlarge(job.split.train, spoken=variant.spoken), variant)
        if variant.features:
            small = small_model.train(
                *(variant, train, self._cache, folder),
                language=language,
                device=self._device,
                progress=progress,
            )

            def with_decoder(own: Variant) -> FrameRecognizer:
                small.decoder = small_model.decoder(own, small.model.vocabulary, language)
                return small

            return with_decoder
        if not runs.is_saved(folder):
            fit = (
                partial(adaptation.personalize, self._load(variant.model, Variant()))
                if variant.adaptation == "personalize"
                else partial(
                    adaptation.finetune,
                    model=variant.model,
                    language=self._language,
                    device=self._device,
                )
            )
            recipe = variant.training_recipe()
            fit(train, out=folder, recipe=recipe, overwrite=True, progress=progress)
        return partial(self._load, folder)

    def _load(self, model: str | Path, variant: Variant) -> Recognizer:
        # Otherwise a clip that the enhancement has sped up might be sped up again.
        has_rate = "rate" in map(choices.name_in, variant.enhancement)
        options = {**({"match_tempo": False} if has_rate else {}), **variant.decoder}
        return load_recognizer(model, language=self._language, device=self._device, **options)

    def _enhanced(self, corpus: Corpus, variant: Variant) -> Corpus:
        if not (lines := variant.audio_enhancement):
            return corpus
        return self._cache.transformed(corpus, catalogue.enhancement_transform(lines), lines)


def _parts(variant: Variant, folds: list[Split]) -> list[Split]:
    """The folds or, for profiles, each scored speaker's part of them."""
    if variant.adaptation != "personalize":
        return folds
    parts = []
    for train, test in folds:
        for speaker, own in test.grouped("speaker").items():
            parts.append(Split(train.grouped("speaker").get(speaker, train[:0]), own))
            with about(f"speaker {speaker}"):
                adaptation.check_enrolment(parts[-1].train)
    return parts
