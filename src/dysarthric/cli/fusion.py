"""``dysarthric fusion`` and ``dysarthric experiment fusion``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.sharing import given, option, path_option, shared_options

app = typer.Typer(help="Recognisers that also read lips, pitch or articulators.")


def _declarations(
    stream: Annotated[
        str | None,
        option("lips|pitch|ema", "By default the first of lips, ema and pitch there is."),
    ] = None,
    size: Annotated[
        Literal["dependent", "independent"],
        typer.Option(help="The paper's 5 x 500 units for one speaker, or its 6 x 2000 for many."),
    ] = "dependent",
    layers: Annotated[int | None, option("N", "Hidden layers, instead of the size's.")] = None,
    width: Annotated[int | None, option("N", "Units a layer, instead of the size's.")] = None,
    epochs: Annotated[int | None, option("N", "Passes in each of the two stages.")] = None,
    language: Annotated[str | None, option("TAG", "By default the corpus's, or en.")] = None,
    tolerance: Annotated[
        float | None, option("SECONDS", "How far the streams' lengths may differ.")
    ] = None,
    seed: options.Seed = None,
) -> None:
    """Each parameter but ``size`` is one of ``fusion.Recipe``'s."""


def _recipe(size: str, **chosen: Any) -> "dy.fusion.Recipe":
    layers, width = dy.fusion.SIZES[size]
    return dy.fusion.Recipe(**{"layers": layers, "width": width, **given(chosen)})


_with_recipe = shared_options("recipe", _declarations, _recipe)


_Speakers = Annotated[
    list[str] | None, option("NAME", "Use only this speaker. Repeat it for several.")
]


def _chosen(corpus: Path, speakers: list[str] | None) -> "dy.Corpus":
    return dy.load_corpus(corpus).where(**given({"speaker": speakers or None}))


@app.command()
@_with_recipe
def train(
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.fusion.Recipe",
    system: Annotated[
        Literal["audio", "concatenated", "gated", "bayesian"],
        typer.Option(help="How the second stream joins the audio."),
    ] = "gated",
    speaker: _Speakers = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a recogniser from nothing on audio and one other stream.

    Use it with transcribe or evaluate, as --model DIR. After an interruption, the same command
    resumes.
    """
    chosen = _chosen(corpus, speaker)
    with resumable(), Progress("Training", "percent") as progress:
        model = dy.fusion.train(
            chosen,
            recipe,
            system=system,
            out=out,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    for item in (*chosen.skipped, *model.skipped):
        terminal.notice(f"Left out {item.item}: {item.reason}.")
    if model.faces:
        terminal.notice(str(model.faces))
    if system != "audio":
        terminal.notice(f"The second stream is {model.recipe.stream}.")
    terminal.result(f"Model: {out}")


@_with_recipe
def experiment(
    corpus: options.Corpus,
    out: options.Out,
    recipe: "dy.fusion.Recipe",
    split: Annotated[
        str,
        typer.Option(
            metavar="RULE",
            help="What is held out: prompts, takes, days, or a label's values, as in block=B2.",
        ),
    ] = "prompts",
    speaker: _Speakers = None,
    words: Annotated[
        Path | None, path_option("FILE", "Decode with this word list or grammar.")
    ] = None,
    lm: Annotated[Path | None, path_option("FILE", "Decode with this ARPA file.")] = None,
    noise: Annotated[
        Path | None, path_option("FILE", "A recording to add, instead of babble.")
    ] = None,
    snr: Annotated[float, typer.Option(metavar="DB", help="How far noise is below speech.")] = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Audio alone against concatenated, gated and Bayesian gated fusion.

    Each system is tested on clean recordings, in noise and with its second stream spoiled. DIR gets
    the models, and each one's evaluations for compare. After an interruption, the same command
    resumes.
    """
    label, has_values, values = split.partition("=")
    with resumable(), Progress("Training", "percent") as progress:
        result = dy.experiments.fusion(
            _chosen(corpus, speaker),
            recipe,
            out=out,
            split={label: [each.strip() for each in values.split(",")]} if has_values else split,
            words=words,
            lm=lm,
            noise=noise,
            snr_db=snr,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    terminal.show(result, out, as_json=as_json)
