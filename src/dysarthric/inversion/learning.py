"""Training any of the systems on a corpus, and perhaps a background corpus."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import torch

from dysarthric import storage, training
from dysarthric.corpus import Corpus
from dysarthric.defaults import REPORT
from dysarthric.errors import DysarthricError
from dysarthric.inversion.examples import Example, Material, divided, gather
from dysarthric.inversion.front_end import FrontEnd
from dysarthric.inversion.inverter import RECORD, WEIGHTS, Inverter, Speakers, speaker_vector
from dysarthric.inversion.objective import InversionObjective, Source
from dysarthric.inversion.pairs import Reader
from dysarthric.inversion.recipe import MFCC_ONLY, SYSTEMS, InversionRecipe
from dysarthric.inversion.report import InversionReport, run_notices
from dysarthric.inversion.speakers import TIME_SHARE, train_xvector
from dysarthric.models.blstm_aai import BLSTMInversion, Shape
from dysarthric.models.xvector import PretrainedXVector, XVector
from dysarthric.reports.paths import credit
from dysarthric.signal import moments

_PRETRAINING, _SPEAKERS = ".background", ".speakers"
_LEAST_SHARE = 0.25
"""Of the crops that come from the target corpus, however large the background corpus is."""
_FINE_TUNING_SHARE = 0.25
"""Of the steps. A longer run on a small corpus forgets the background."""
_VALIDATIONS = 20


def train(
    corpus: Corpus,
    out: str | PathLike[str] | None = None,
    *,
    background: Corpus | Inverter | None = None,
    recipe: InversionRecipe | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> InversionReport:
    """Learn to predict a corpus's ``ema`` streams from its audio. Texts are not used.

    Args:
        corpus: The target corpus. All its features are held in memory.
        out: A folder for ``Inverter.load``, with a ``report.html``. With one, the same call
            resumes a run that was stopped.
        background: Another corpus, whose channels may differ. GBM-FT also takes a trained model,
            and keeps its features and size.
        recipe: The system, its size and the length of the run.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier model, or an unfinished run with other settings.
        progress: Called with the number of steps done and an estimate of the number in all.

    Raises:
        DysarthricError: The recordings, the settings or the folder cannot be used.
    """
    recipe = _completed(recipe or InversionRecipe(), corpus, background)
    chosen = training.training_device(device)
    folder = None if out is None else storage.expand_home(out)
    if folder:
        names = [RECORD, WEIGHTS, REPORT]
        training.from_main(lambda: storage.claim(folder, names, overwrite=overwrite))
    run = _Run(recipe, Reader(recipe.tolerance), chosen, overwrite, progress)
    if isinstance(background, Inverter):
        report = run.learn([corpus], folder, background)
    elif background is None or SYSTEMS[str(recipe.system)].pools:
        report = run.learn([corpus] if background is None else [corpus, background], folder)
    elif recipe.system == "GBM":
        report = run.learn([background], folder)
    else:
        half = replace(run, recipe=replace(recipe, minutes=recipe.minutes and recipe.minutes / 2))
        start = half.learn([background], folder and folder / _PRETRAINING).inverter
        report = half.learn([corpus], folder, start)

    def finish(folder: Path) -> None:
        stored = report.redact()
        contents = {**report.inverter.files(stored.to_dict(), folder), REPORT: stored.page()}
        storage.write_files(folder, contents, overwrite=overwrite)
        training.discard(folder)
        # A stage that this run lacks holds the checkpoint of another run.
        is_pretrained = recipe.system == "GBM-FT" and isinstance(background, Corpus)
        has_xvector = isinstance(report.inverter.speakers, XVector)
        for stage, is_used in ((_PRETRAINING, is_pretrained), (_SPEAKERS, has_xvector)):
            if is_used or overwrite:
                shutil.rmtree(folder / stage, ignore_errors=True)

    if folder:
        training.from_main(lambda: finish(folder))
    return report


def _default_system(recipe: InversionRecipe, corpus: Corpus, background: object) -> str:
    """With speaker vectors where they can be had: each speaker's sensors move in their own way."""
    if background is not None:
        return "GBM-FT" if isinstance(background, Inverter) else "xMC"
    speakers = Reader(recipe.tolerance).each(corpus, lambda pair: pair.utterance.speaker)
    has_several = len(corpus.speakers) > 1 and len(set(speakers)) > 1
    return "xSC" if recipe.xvector or has_several else "RI"


def _completed(
    recipe: InversionRecipe, corpus: Corpus, background: Corpus | Inverter | None
) -> InversionRecipe:
    """With its system filled in, and with folders named so that they are found from anywhere."""
    is_model = isinstance(background, Inverter)
    name = recipe.system or _default_system(recipe, corpus, background)
    if background is None and SYSTEMS[name].needs_background:
        raise DysarthricError(f"{name} needs a background corpus; name one with --background")
    if background is not None and name == "RI":
        raise DysarthricError("RI uses no background corpus; leave it out, or choose a system")
    if is_model and name != "GBM-FT":
        raise DysarthricError(f"only GBM-FT starts from a trained model; give {name} a corpus")
    if recipe.xvector and not SYSTEMS[name].hears_speakers:
        raise DysarthricError(f"{name} uses no speaker vectors; choose the system xSC or xMC")
    if isinstance(background, Inverter):
        heard, shape = background.front_end, background.network.shape
        recipe = replace(recipe, encoder=heard.encoder, layer=heard.layer, stride=heard.stride)
        recipe = replace(recipe, units=shape.units, layers=shape.layers)
    encoder = recipe.encoder if recipe.encoder == MFCC_ONLY else _anchored(recipe.encoder)
    xvector = recipe.xvector and _anchored(recipe.xvector)
    return replace(recipe, system=name, encoder=encoder, xvector=xvector)


def _anchored(model: str) -> str:
    folder = storage.expand_home(model)
    return str(folder.resolve()) if folder.is_dir() else model


@dataclass(frozen=True)
class _Run:
    recipe: InversionRecipe
    reader: Reader
    device: torch.device
    overwrite: bool
    progress: Callable[[int, int], None] | None

    def learn(
        self, corpora: Sequence[Corpus], folder: Path | None, start: Inverter | None = None
    ) -> InversionReport:
        """Train one network on the corpora together. The model gives the first one's channels."""
        recipe, minutes = self.recipe, self.recipe.minutes
        ears = (start.front_end, start.speakers) if start else self._ears(corpora, folder)
        front_end, speakers = ears
        if minutes and not start and isinstance(speakers, XVector):
            minutes *= 1 - TIME_SHARE
        embed = partial(speaker_vector, speakers)
        target, *others = (gather(corpus, self.reader, front_end, embed) for corpus in corpora)
        learned, validated = divided(target.examples, recipe.seed)
        columns = {name: at for at, name in enumerate(target.channels)}
        sources, width = [Source(learned, columns, 1.0)], len(columns)
        for other in others:
            shared = {} if SYSTEMS[str(recipe.system)].separates_corpora else columns
            new = [name for name in other.channels if name not in shared]
            theirs = shared | {name: width + at for at, name in enumerate(new)}
            share = min(_frames(other.examples) / _frames(learned), 1 / _LEAST_SHARE - 1)
            sources.append(Source(other.examples, theirs, share))
            width += len(new)

        steps = recipe.steps
        if start:
            rows = [start.names.index(name) if name in start.names else None for name in columns]
            network = start.network.with_channels(rows).to(self.device)
            steps = math.ceil(_FINE_TUNING_SHARE * steps)
        else:
            network = self._fresh([each for own in sources for each in own.examples], width)
        history = training.fit(
            InversionObjective(network, sources, validated, replace(recipe, steps=steps)),
            training.Schedule(1, minutes, 0.05, 0.8, validations=_VALIDATIONS, seed=recipe.seed),
            device=self.device,
            folder=folder,
            overwrite=self.overwrite,
            progress=self.progress,
        )

        used = {example.utterance for own in (target, *others) for example in own.examples}
        known = target.prints.union(*(other.prints for other in others))
        credits = [credit(each) for each in corpora]
        inverter = Inverter(
            target.channels,
            network.with_channels(range(len(columns))),
            front_end,
            speakers,
            [*credits, *(start.corpora if start else ())],
            known | start.learned if start else known,
        )
        notices = [*self.reader.notices, *_channel_notices(target), *run_notices(history)]
        skipped = list(self.reader.skipped)
        return InversionReport(inverter, vars(recipe), len(used), history, notices, skipped)

    def _ears(self, corpora: Sequence[Corpus], folder: Path | None) -> tuple[FrontEnd, Speakers]:
        recipe, speakers = self.recipe, None
        front_end = FrontEnd.open(recipe.stride, recipe.encoder, recipe.layer, str(self.device))
        if recipe.xvector:
            return front_end, PretrainedXVector(recipe.xvector, self.device)
        if SYSTEMS[str(recipe.system)].hears_speakers:
            stage = folder and folder / _SPEAKERS
            speakers = train_xvector(corpora, recipe, self.device, stage, overwrite=self.overwrite)
        return front_end, speakers

    def _fresh(self, examples: Sequence[Example], channels: int) -> BLSTMInversion:
        recipe, first = self.recipe, examples[0]
        sizes = (recipe.units, recipe.layers, recipe.stride, len(first.speaker))
        with training.seeded(recipe.seed, torch.device("cpu")):
            network = BLSTMInversion(Shape(first.features.shape[1], channels, *sizes))
        mean, variance = moments([each.features for each in examples])
        network.mean.copy_(torch.tensor(mean))
        network.scale.copy_(torch.tensor(variance).sqrt().clamp(min=1e-3))
        return network.to(self.device)


def _channel_notices(material: Material) -> list[str]:
    notices, layouts = [], dict.fromkeys(example.names for example in material.examples)
    if len(set(map(frozenset, layouts))) > 1:
        notices.append(
            "The recordings differ in their channels. "
            "They were matched by name, and unnamed ones by position."
        )
    names = dict.fromkeys(name for own in layouts for name in own)
    if dead := [name for name in names if name not in material.channels]:
        notices.append(f"Not predicted, because no recording measured them: {', '.join(dead)}.")
    return notices


def _frames(examples: Sequence[Example]) -> int:
    return sum(len(example.features) for example in examples)
