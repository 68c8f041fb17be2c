"""``dysarthric experiment adaptation`` and ``methods``, which compare personal recognisers."""

from typing import Annotated, Any

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.recipe_options import with_recipe_options
from dysarthric.cli.sharing import option
from dysarthric.defaults import DEFAULT_MODEL, DEFAULT_PRESET


def _minutes(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter("write minutes with commas between, such as 0.5,1,2") from None


@with_recipe_options
def adaptation(
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.Recipe",
    speakers: Annotated[
        list[str] | None, options.speakers("Whom to test; by default all dysarthric speakers.")
    ] = None,
    enrolment: Annotated[
        Any,
        typer.Option(
            metavar="1,2,5",
            parser=_minutes,
            help="Minutes in each set. By default they double from 0.5, up to all.",
        ),
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    preset: options.Preset = DEFAULT_PRESET,
    language: options.Language = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """WER against minutes of enrolment, by speaker.

    Each point is one run of personalize, scored on prompts that it was not given. After an
    interruption, the same command resumes.
    """
    with resumable(), Progress("Running", "percent") as progress:
        result = dy.experiments.adaptation(
            dy.load_corpus(corpus),
            out=out,
            model=model,
            speakers=speakers or (),
            enrolment=enrolment or (),
            recipe=recipe,
            preset=preset,
            language=language,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)


@with_recipe_options
def methods(
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.Recipe",
    speakers: Annotated[
        list[str] | None, options.speakers("A target; by default the most severe third.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run only this row: lora, layers, lhuc, lexicon, tempo, two-step, reptile, "
            "adversarial or rebalanced. Repeat it for several.",
        ),
    ] = None,
    first_epochs: Annotated[
        int | None, option("N", "Passes over the other speakers' recordings.")
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    preset: options.Preset = DEFAULT_PRESET,
    language: options.Language = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """The adaptation methods in one table.

    The training options apply to each speaker's profile. After an interruption, the same command
    resumes.
    """
    first_recipe = dy.Recipe(epochs=first_epochs, seed=recipe.seed, precision=recipe.precision)
    with resumable(), Progress("Running", "percent") as progress:
        result = dy.experiments.methods(
            dy.load_corpus(corpus),
            out=out,
            model=model,
            speakers=speakers or (),
            only=only or (),
            recipe=recipe,
            first_recipe=first_recipe,
            preset=preset,
            language=language,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)
