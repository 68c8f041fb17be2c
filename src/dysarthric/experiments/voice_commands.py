"""How well voice commands work: accuracy, false wakes and latency."""

from collections.abc import Collection, Sequence
from itertools import count
from os import PathLike, fspath

import numpy as np

from dysarthric import audio, storage
from dysarthric.corpus import Corpus
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.errors import DysarthricError
from dysarthric.experiments import command_trials
from dysarthric.experiments.command_result import CommandResult
from dysarthric.experiments.command_scores import WakeScores
from dysarthric.experiments.command_trials import MOST_EXAMPLES, Trial, takes_of
from dysarthric.experiments.files import SUMMARY_FILES, lock_output, summary_files
from dysarthric.experiments.protocol import Protocol, installed
from dysarthric.experiments.staging import Stage
from dysarthric.experiments.transcribing import Progress
from dysarthric.reports.paths import last_part
from dysarthric.reports.skips import skip_notices
from dysarthric.reports.table import plural
from dysarthric.signal import Signal
from dysarthric.text import normalize


@lock_output
def commands(
    corpus: Corpus,
    *,
    out: str | PathLike[str],
    model: str | PathLike[str] = DEFAULT_MODEL,
    examples: int | None = None,
    trials: str | PathLike[str] | None = None,
    wake: Collection[str] = (),
    background: Corpus | None = None,
    noise: str | PathLike[str] | None = None,
    snr_db: float | None = None,
    language: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> CommandResult:
    """Enrol each speaker's repeated phrases as commands, and test them on other takes.

    Args:
        corpus: The recordings and their texts.
        out: A folder for ``results.json`` and ``report.html``. The same call resumes there.
        model: A CTC model's hub name or folder, or a personal profile.
        examples: Takes to enrol of each phrase, from 0 (text alone) to 5. By default 3, or the
            most that leaves a take to test.
        trials: A table of fixed trials to run instead, with the columns ``audio`` and
            ``examples``.
        wake: Texts in the corpus to test as wake phrases too.
        background: Other speech and noise, in which any wake is false. It needs no texts.
        noise: An audio file to mix into the tests and the background.
        snr_db: How far that lies below each recording's active speech. By default 10.
        language: That of the texts. By default the model's own.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace earlier results.
        progress: Called with the number of recordings done, and their total.

    Raises:
        DysarthricError: The corpus, the options or the folder cannot be used.
    """
    wake = [wake] if isinstance(wake, str) else list(wake)
    if examples is not None and not 0 <= examples <= MOST_EXAMPLES:
        raise DysarthricError(f"examples must be from 0 to {MOST_EXAMPLES}, not {examples}")
    if examples is not None and trials is not None and not wake:
        raise DysarthricError("a table of trials names its own examples; leave out --examples")
    if bool(wake) != (background is not None):
        raise DysarthricError("--wake and --background need each other")
    stage = _stage(noise, snr_db)
    folder = storage.claim(storage.expand_home(out), SUMMARY_FILES, overwrite=overwrite)

    from dysarthric.commands import Ear
    from dysarthric.commands.wake import WAKE_ODDS
    from dysarthric.experiments.command_bench import Bench
    from dysarthric.experiments.command_steps import ResumableBench

    ear = Ear(model, language=language, device=device)
    spoken = ear.language or "en"
    takes = takes_of(corpus, spoken).filter(lambda take: bool(take.text))
    if trials is None:
        planned, design = _drawn(takes, examples)
    else:
        planned = command_trials.read_trials(trials, corpus, spoken)
        design = f"{plural(len(planned), 'fixed trial')} from {last_part(fspath(trials))}."
    facts = {"Commands": design}
    phrases = dict.fromkeys(normalize(phrase, language=spoken) for phrase in wake)
    woken = [t for phrase in phrases for t in command_trials.draw_wake(takes, phrase, examples)]
    others = Corpus(())
    if background is not None:
        others = command_trials.unrelated(takes_of(background, spoken), woken)
        if not others:
            raise DysarthricError("every recording of the background holds a wake phrase")
        facts |= _wake_facts(woken, background, others)
    if noise is not None:
        facts["Noise"] = f"{last_part(fspath(noise))} at an SNR of {stage.snr_db:g} dB."

    total, done = sum(len(t.tests) for t in (*planned, *woken)) + len(others), count(1)
    bench = Bench(ear, stage, lambda: progress and progress(next(done), total))
    versions = installed("torch")
    steps = ResumableBench(bench, folder, (ear.digest, ear.language, ear.lineage, device, versions))

    def check(is_tested: object, what: str) -> None:
        if not is_tested:
            raise DysarthricError(" ".join([f"{what}.", *skip_notices(bench.skipped)[:1]]))

    profiles, scores = [], dict.fromkeys(phrases, WakeScores())
    for trial in woken:
        if profile := bench.enroll(trial, as_wake=True):
            profiles.append(profile)
            scores[trial.phrases[0]] += steps.score_wakes(trial, profile)
    for phrase, own in scores.items():
        check(own.tests, f"no take of {phrase!r} could be tested")
    decisions = [each for trial in planned for each in steps.decide(trial)]
    check(decisions or scores, "no take could be tested")
    false_wakes = steps.score_false_wakes(woken, profiles, others)
    for profile, heard in zip(profiles, false_wakes, strict=True):
        check(heard.seconds, "no recording of the background could be read")
        scores[profile.profile.wake] += heard

    result = CommandResult(
        Protocol(corpus.name, corpus.terms, {"model": ear.name}, versions=versions),
        facts,
        decisions=decisions,
        delays=bench.delays(planned),
        wake=scores,
        wake_odds=WAKE_ODDS,
        skipped=list(dict.fromkeys([*corpus.skipped, *others.skipped, *bench.skipped])),
    )
    files = summary_files(result.page(), result.to_dict())
    storage.write_files(folder, files, overwrite=overwrite)
    steps.remove_steps(include_other_runs=overwrite)
    return result


def _stage(noise: str | PathLike[str] | None, snr_db: float | None) -> Stage:
    if noise is None:
        if snr_db is not None:
            raise DysarthricError("--snr needs --noise")
        return Stage()
    stage = Stage(audio.read(noise), Stage.snr_db if snr_db is None else snr_db)
    stage(Signal(np.zeros(0), audio.SPEECH_RATE))  # Refuses silent noise or a bad ratio now.
    return stage


def _drawn(takes: Corpus, examples: int | None) -> tuple[list[Trial], str]:
    """The trials, and their description."""
    from dysarthric.commands.enrolment import MOST_PHRASES

    if not takes:
        raise DysarthricError("no recording in the corpus has a text")
    examples = command_trials.most_examples(takes) if examples is None else examples
    trials = command_trials.draw(takes, examples)
    if not trials:
        raise DysarthricError(f"no speaker has over {examples} takes of a phrase; lower --examples")
    sizes = [len(trial.phrases) for trial in trials]
    if max(sizes) > MOST_PHRASES:
        raise DysarthricError(
            f"a speaker has {max(sizes):,} phrases, and a profile holds {MOST_PHRASES}; "
            "raise --examples, or use a part of the corpus"
        )
    design = (
        f"{plural(examples, 'example')} of each phrase. Speakers with enough takes: {len(trials)} "
        f"of {len(takes.speakers)}, with {min(sizes)} to {max(sizes)} phrases each."
    )
    return [each for trial in trials for each in (trial, *command_trials.halves(trial))], design


def _wake_facts(trials: Sequence[Trial], background: Corpus, kept: Corpus) -> dict[str, str]:
    sizes = [(trial.phrases[0], len(trial.examples)) for trial in trials]
    profiles = (
        f"{phrase!r}: {plural(sizes.count((phrase, size)), 'profile')} of {plural(size, 'example')}"
        for phrase, size in dict.fromkeys(sizes)
    )
    return {
        "Wake phrases": f"{'; '.join(profiles)}. Each profile hears the whole background.",
        "Background": f"{len(kept):,} of the {plural(len(background), 'recording')} in "
        f"{last_part(background.name)}: one of each take that holds no wake phrase.",
    }
