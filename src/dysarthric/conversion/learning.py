"""Training a converter on two speakers' recordings, which need not share any text."""

import shutil
import time
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch

from dysarthric import storage, training
from dysarthric.audio import conform
from dysarthric.conversion.converter import RECORD, WEIGHTS, Converter
from dysarthric.conversion.objective import CycleObjective
from dysarthric.conversion.recipe import STRENGTHS, ConversionRecipe
from dysarthric.conversion.report import ConversionReport
from dysarthric.conversion.voice import Voice, level_of, speech_frames
from dysarthric.corpus import Corpus, Skipped
from dysarthric.datasets import files
from dysarthric.defaults import REPORT
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.features import world
from dysarthric.models.cyclegan_vc2 import CROP, SIZES, CycleGAN, Generator
from dysarthric.reports.paths import credit
from dysarthric.signal import Floats

_CACHE = ".analyses"
_SILENT = 2.0**-15
_TIMED_SECONDS = 3.0
_UNTIMED_STEPS = 5
"""The first steps of a process also compile kernels."""


class _Speech(NamedTuple):
    """One speaker's recordings, ready to train on."""

    voice: Voice
    standard: Floats
    recordings: int
    skipped: list[Skipped]


def train(
    source: Corpus,
    target: Corpus,
    out: str | PathLike[str],
    *,
    recipe: ConversionRecipe | None = None,
    cache: str | PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    notify: Callable[[str], None] | None = None,
) -> ConversionReport:
    """Train a converter between two voices, for ``Converter.load``. The same call resumes.

    Args:
        source: Recordings of the voice to convert from. Texts are not used.
        target: Recordings of the voice to convert to.
        out: The folder for the converter and its ``report.html``.
        recipe: The size, the length of the run and the rest.
        cache: A folder that keeps the recordings' analyses for other runs. By default they are
            kept in ``out`` only until the run is over.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier converter, or an unfinished run with other settings.
        progress: Called with the number of steps done and an estimate of the number in all.
        notify: Called with a line that names the size, and one that says how long it will take.

    Raises:
        DysarthricError: The recordings or the folder cannot be used, or the run diverged.
    """
    chosen, folder = training.training_device(device), storage.expand_home(out)
    recipe = (recipe or ConversionRecipe()).filled(chosen.type)
    schedule = recipe.schedule()
    assert recipe.size
    _require_two_voices(source, target)
    tell = notify if notify and training.is_main_process() else lambda _: None
    names = [RECORD, WEIGHTS, REPORT]
    training.from_main(lambda: storage.claim(folder, names, overwrite=overwrite))
    tell(f"Training the {recipe.size} size on {chosen} for {recipe.steps:,} steps.")

    corpora, kept = {"source": source, "target": target}, cache or folder / _CACHE
    sides = training.from_main(
        lambda: [
            _prepare(side, corpus, recipe.coefficients, kept) for side, corpus in corpora.items()
        ]
    )
    with training.seeded(recipe.seed, torch.device("cpu")):
        networks = CycleGAN(recipe.coefficients, SIZES[recipe.size], masking=recipe.masking)
    dtype = training.compute_dtype(schedule, chosen)
    history = training.fit(
        CycleObjective(networks.to(chosen), [side.standard for side in sides], recipe, dtype),
        schedule,
        device=chosen,
        folder=folder,
        overwrite=overwrite,
        progress=_Forecast(tell, progress),
    )
    report = ConversionReport(
        settings={
            **vars(recipe),
            "precision": str(dtype).removeprefix("torch."),
            "device": chosen.type,
        },
        amounts={
            name: (side.recordings, len(side.standard) / world.FRAME_RATE)
            for name, side in zip(corpora, sides, strict=True)
        },
        skipped=list(dict.fromkeys(item for side in sides for item in side.skipped)),
        history=history,
    )
    credits = [credit(c) for c in corpora.values()]
    generators = cast(Sequence[Generator], tuple(networks.generators))
    converter = Converter(
        sides[0].voice, sides[1].voice, generators, credits, STRENGTHS[recipe.size]
    )
    training.from_main(lambda: _save(converter, report, folder, overwrite))
    return report


def _require_two_voices(source: Corpus, target: Corpus) -> None:
    theirs = {files.identity(u.path) if u.path else u for u in target}
    for utterance in source:
        if (files.identity(utterance.path) if utterance.path else utterance) in theirs:
            name = utterance.path or utterance.id
            raise DysarthricError(f"{name} is in both the source and the target; name two voices")


def _save(converter: Converter, report: ConversionReport, folder: Path, overwrite: bool) -> None:
    stored = report.redact()
    contents = {**converter.files(stored.to_dict()), REPORT: stored.page()}
    storage.write_files(folder, contents, overwrite=overwrite)
    training.discard(folder)
    shutil.rmtree(folder / _CACHE, ignore_errors=True)


def _prepare(side: str, corpus: Corpus, coefficients: int, cache: str | PathLike[str]) -> _Speech:
    analyses = world.analyze_corpus(
        [u.load for u in corpus], coefficients=coefficients, cache=cache
    )
    cepstra, contours, skipped = [], [], list(corpus.skipped)
    for utterance, analysis in zip(corpus, analyses, strict=True):
        item = str(utterance.path or utterance.id)
        if isinstance(analysis, AudioError):
            skipped.append(Skipped(item, analysis.cause))
        elif np.abs((audio := conform(utterance.load())).data).max(initial=0) < _SILENT:
            skipped.append(Skipped(item, "silent"))
        else:
            speech = speech_frames(audio)
            cepstra.append(analysis.cepstra[speech] - level_of(analysis.cepstra[speech]))
            contours.append(analysis.f0[speech])
    _require_speech(side, cepstra, skipped)
    joined = np.concatenate(cepstra)
    voice = Voice.of(joined, contours)
    return _Speech(voice, voice.standardize(joined), len(cepstra), skipped)


def _require_speech(side: str, cepstra: Sequence[Floats], skipped: Sequence[Skipped]) -> None:
    if (frames := sum(map(len, cepstra))) < CROP:
        example = f" ({skipped[-1].item}: {skipped[-1].reason})" if skipped else ""
        raise DysarthricError(
            f"the {side} has {frames / world.FRAME_RATE:.2f} s of usable speech{example}; "
            "record a few minutes of each voice"
        )


class _Forecast:
    """Passes progress on, and says once how long the run will take."""

    def __init__(
        self, tell: Callable[[str], None], progress: Callable[[int, int], None] | None
    ) -> None:
        self._tell, self._progress = tell, progress
        self._calls, self._since, self._has_told = 0, 0.0, False

    def __call__(self, done: int, total: int) -> None:
        self._calls += 1
        timed, seconds = self._calls - _UNTIMED_STEPS, time.monotonic() - self._since
        if timed <= 0:
            self._since = time.monotonic()
        elif seconds >= _TIMED_SECONDS and not self._has_told:
            self._has_told, minutes = True, (total - done) * seconds / timed / 60
            span = f"{minutes:.0f} min" if minutes < 100 else f"{minutes / 60:.1f} hours"
            self._tell(f"It will take {f'about {span}' if minutes >= 1 else 'under a minute'}.")
        if self._progress:
            self._progress(done, total)
