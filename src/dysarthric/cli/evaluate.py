"""``dysarthric evaluate``."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import typer

import dysarthric as dy
from dysarthric.cli import options, terminal
from dysarthric.cli.progress import Progress, resumable
from dysarthric.cli.recognizer_options import Load, with_recognizer_options
from dysarthric.cli.scoring_options import Normalizer
from dysarthric.defaults import NORMALIZER
from dysarthric.errors import DysarthricError
from dysarthric.training import processes


@with_recognizer_options
def evaluate(
    corpus: options.Corpus,
    load: Load,
    out: options.OptionalOut = None,
    normalizer: Normalizer = NORMALIZER,
    microphone: options.Microphone = None,
    include_audio: options.IncludeAudio = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Transcribe a corpus and score it.

    With --out, DIR gets hypotheses.csv, results.json and report.html, and the same command resumes
    after an interruption. Under accelerate launch, the processes share the work.
    """
    options.check_audio_has_report(include_audio, out)
    with _one_error_line():
        if processes.is_launched():
            with processes.Team(shared=True):
                load = partial(load, device=str(processes.training_device(load.keywords["device"])))
        with resumable() if out and processes.is_main_process() else nullcontext():
            with processes.Team(shared=True):
                recordings = dy.load_corpus(corpus)
            result = run_evaluation(
                recordings,
                out,
                load,
                overwrite=overwrite,
                microphone=microphone,
                include_audio=include_audio,
                sharded=True,
                normalizer=normalizer,
            )
    if processes.is_main_process():
        terminal.show(result, out, as_json=as_json)


def run_evaluation(
    corpus: "dy.Corpus",
    out: Path | None,
    load: Load,
    *,
    overwrite: bool,
    microphone: str | None = None,
    include_audio: bool = False,
    sharded: bool = False,
    normalizer: str = NORMALIZER,
) -> "dy.Evaluation":
    """Evaluate with progress shown, refusing what can be refused before the model loads."""
    dy.metrics.normalizers.check_normalizer(normalizer)
    with processes.Team(shared=sharded) as team:
        team.from_main(
            lambda: dy.experiments.check(corpus, out, overwrite=overwrite, microphone=microphone)
        )
        recognizer = load()
    with Progress("Transcribing", "takes") as progress:
        return dy.evaluate(
            recognizer,
            corpus,
            out=out,
            overwrite=overwrite,
            microphone=microphone,
            include_audio=include_audio,
            progress=progress,
            sharded=sharded,
            normalizer=normalizer,
        )


@contextmanager
def _one_error_line() -> Iterator[None]:
    """Of launched processes that have failed together, only the main one says why."""
    try:
        yield
    except DysarthricError as error:
        if not processes.is_launched():
            raise
        # The launcher ends every process once one has exited, so none exits before this is said.
        with suppress(DysarthricError), processes.Team(shared=True) as team:
            if not team.index:
                terminal.error(error)
        raise typer.Exit(1) from error
