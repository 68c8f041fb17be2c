"""``dysarthric experiment``: the protocols of Cullen (2022)."""

from dataclasses import fields, replace
from typing import Annotated, Literal

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.conversion_options import with_conversion_options
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.recipe_options import with_recipe_options
from dysarthric.cli.sharing import option
from dysarthric.defaults import DEFAULT_MODEL, PROTOCOL_PRESET


def baseline(
    corpus: options.Corpus,
    out: options.Out,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            show_default=DEFAULT_MODEL,
            help="A hub name or a model folder. Repeat it to compare models.",
        ),
    ] = None,
    preset: options.Preset = PROTOCOL_PRESET,
    device: options.Device = None,
    include_audio: options.IncludeAudio = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Stock models on dysarthric and control speakers.

    This is Table 4.1 of Cullen (2022). The report sets the thesis's figures beside this run's and
    lists each departure. After an interruption, the same command resumes.
    """
    with resumable(), Progress("Transcribing", "takes") as progress:
        result = dy.experiments.baseline(
            dy.load_corpus(corpus),
            models or (),
            out=out,
            preset=preset,
            device=device,
            overwrite=overwrite,
            include_audio=include_audio,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)


@with_recipe_options
def finetune(
    context: typer.Context,
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.Recipe",
    base: Annotated[
        Literal["thesis", "default"],
        typer.Option(
            "--recipe",
            help="The thesis's, on dysarthric speakers only, or the library's, on controls too. "
            "The training options change single settings of it, and name the library's defaults.",
        ),
    ] = "thesis",
    protocol: Annotated[
        Literal["takes", "speakers", "prompts"],
        typer.Option(
            help="What is kept from training: a fifth of the takes, one dysarthric "
            "speaker at a time, or whole prompts."
        ),
    ] = "takes",
    speakers: Annotated[
        list[str] | None, options.speakers("With --protocol speakers, leave out only this one.")
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    preset: options.Preset = PROTOCOL_PRESET,
    language: options.Language = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fine-tune on dysarthric speech, and score before and after.

    This is experiment 5 of Cullen (2022), with controls, and with seen and new prompts apart.
    After an interruption, the same command resumes.
    """
    if base == "thesis":
        given = [each.name for each in fields(recipe) if context.params.get(each.name) is not None]
        recipe = replace(dy.experiments.THESIS_RECIPE, **{n: getattr(recipe, n) for n in given})
    with resumable(), Progress("Running", "percent") as progress:
        result = dy.experiments.finetune(
            dy.load_corpus(corpus),
            out=out,
            model=model,
            recipe=recipe,
            train_on_controls=base == "default",
            protocol=protocol,
            speakers=speakers or (),
            preset=preset,
            language=language,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)


@with_conversion_options
def voice_conversion(
    corpus: options.Corpus,
    out: options.Out,
    conversion: "dy.conversion.ConversionRecipe",
    speaker: Annotated[
        str | None, option("NAME", "Whom to test; by default the most severe.")
    ] = None,
    control: Annotated[str | None, option("NAME", "The typical voice; by default a match.")] = None,
    finetune: Annotated[
        bool, typer.Option(help="Also fine-tune with and without converted speech.")
    ] = True,
    epochs: Annotated[
        int | None, option("N", "Each fine-tuning's passes over its recordings.")
    ] = None,
    finetune_minutes: Annotated[
        float | None, option("M", "Each fine-tuning's time budget.")
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    preset: options.Preset = PROTOCOL_PRESET,
    language: options.Language = None,
    device: options.Device = None,
    include_audio: Annotated[
        bool,
        typer.Option(
            "--include-audio",
            help="Add players to the report, and keep the synthetic speech. Both are health data.",
        ),
    ] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Voice conversion before recognition, and as training data.

    This is experiment 6 of Cullen (2022), on one dysarthric speaker and one control, beside time
    stretching and other plain baselines. After an interruption, the same command resumes.
    """
    recipe = dy.Recipe(epochs=epochs, minutes=finetune_minutes, seed=conversion.seed)
    with resumable(), Progress("Running", "percent") as progress:
        result = dy.experiments.conversion(
            dy.load_corpus(corpus),
            out=out,
            model=model,
            speaker=speaker,
            control=control,
            converter_recipe=conversion,
            finetune=finetune,
            recipe=recipe,
            preset=preset,
            language=language,
            device=device,
            include_audio=include_audio,
            overwrite=overwrite,
            progress=progress,
            notify=progress.tell,
        )
    terminal.show(result, out, as_json=as_json)
