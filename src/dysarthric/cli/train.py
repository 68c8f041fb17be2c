"""``dysarthric finetune`` and ``dysarthric personalize``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.recipe_options import with_recipe_options
from dysarthric.cli.recognizer_options import Load, with_recognizer_options
from dysarthric.defaults import DEFAULT_MODEL


@with_recipe_options
def finetune(
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.Recipe",
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    new_vocabulary: Annotated[
        bool,
        typer.Option("--new-vocabulary", help="Train a new output layer on the corpus's letters."),
    ] = False,
    rebalance: Annotated[
        bool, typer.Option("--rebalance", help="Draw every speaker equally often.")
    ] = False,
    adversarial: Annotated[
        float, typer.Option(metavar="WEIGHT", help="Domain-adversarial training, such as 0.1.")
    ] = 0.0,
    reptile: Annotated[
        bool, typer.Option("--reptile", help="Learn a starting point for personalize.")
    ] = False,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a CTC model or Whisper on a corpus.

    DIR gets a model that --model and plain transformers accept, and a report with the loss curves.
    After an interruption, the same command resumes.
    """
    recipe = replace(
        recipe,
        new_vocabulary=new_vocabulary,
        rebalance=rebalance,
        adversarial=adversarial,
        reptile=reptile,
    )
    recordings, told = dy.load_corpus(corpus), _Notices()
    with resumable(), Progress("Training", "steps") as progress:
        report = dy.finetune(
            recordings,
            out,
            model=model,
            recipe=recipe,
            language=language,
            device=device,
            overwrite=overwrite,
            progress=progress,
            notify=told.tell,
        )
    _show(report, out, told, as_json)


@with_recipe_options
@with_recognizer_options
def personalize(
    corpus: options.Corpus,
    out: options.Out,
    load: Load,
    recipe: "dy.Recipe",
    speaker: options.Speaker = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make one speaker's own recogniser, by default within 5 minutes.

    DIR gets a small profile that --model accepts. To update a profile, give it as --model, with
    the earlier recordings and the new or corrected ones. After an interruption, the same command
    resumes.
    """
    recordings, told = dy.load_corpus(corpus), _Notices()
    if speaker is not None:
        recordings = dy.datasets.pairs.of_speaker(recordings, speaker)
    with resumable(), Progress("Training", "steps") as progress:
        dy.adaptation.check_enrolment(recordings, out, overwrite=overwrite)
        personal = dy.personalize(
            load(),
            recordings,
            recipe=replace(recipe, match_tempo=load.keywords["match_tempo"]),
            out=out,
            overwrite=overwrite,
            progress=progress,
            notify=told.tell,
        )
    _show(personal.report, out, told, as_json)


class _Notices(set[str]):
    """What was said before training, so that it is not said again afterwards."""

    def tell(self, text: str) -> None:
        terminal.notice(text)
        self.add(text)


def _show(report: "dy.adaptation.TrainingReport", out: Path, told: _Notices, as_json: bool) -> None:
    if dy.training.is_main_process():
        terminal.show(report, out, as_json=as_json, told=told)
