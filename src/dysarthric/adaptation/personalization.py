"""A recogniser of one's own, from a few minutes of recordings."""

import gc
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from dysarthric import storage, training
from dysarthric.adaptation.examples import Checked, check
from dysarthric.adaptation.holdout import Holdout, Quota, count_takes
from dysarthric.adaptation.learners import Learner, open_learner
from dysarthric.adaptation.pace import affordable_passes, typical_tempo
from dysarthric.adaptation.personal import Personal, claim_profile
from dysarthric.adaptation.recipe import Recipe
from dysarthric.adaptation.report import Gain
from dysarthric.adaptation.run import Notify, Progress, Run
from dysarthric.corpus import Corpus, Utterance
from dysarthric.datasets import fingerprints, locales
from dysarthric.defaults import PERSONAL_MINUTES
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.metrics import Tally, wer_wrr
from dysarthric.models import changes
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.models.lineage import Lineage
from dysarthric.recognition import Recognizer
from dysarthric.text import normalize

FEWEST_TAKES = 5

_EPOCHS, _MEMBERS, _VALIDATIONS = 8, 5, 4
_TEST, _VALIDATION, _TRAINED_SHARE = Quota(0.10, 1, 60), Quota(0.05, 2, 40), 0.85
# What the time budget keeps back for starting the program and for building the profile.
_RESERVE_SECONDS, _LEAST_SECONDS = 20.0, 5.0


def personalize(
    recognizer: Recognizer,
    corpus: Corpus,
    *,
    recipe: Recipe | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    notify: Notify | None = None,
) -> Personal:
    """Adapt a recogniser to one speaker, by default within five minutes.

    Args:
        recognizer: From ``load_recognizer``. Its preset and options carry over. To update a
            profile, load that, and give the earlier recordings with the new and corrected ones.
        corpus: The speaker's recordings and what they say.
        recipe: What to train, and how. Its ``minutes`` covers the whole call.
        out: A folder for the profile. With one, the same call resumes an interrupted run.
        overwrite: Replace a profile in ``out``, or an unfinished run with other settings.
        progress: Called with the number of steps done and an estimate of the number in all.
        notify: Called, before training starts, with each line about recordings left out.

    Raises:
        DysarthricError: The recordings or the folder cannot be used, or the run failed.
    """
    started, recipe = time.monotonic(), recipe or Recipe()
    minutes = recipe.minutes or PERSONAL_MINUTES
    if recipe.new_vocabulary:
        raise DysarthricError("a profile keeps its model's vocabulary; fine-tune for a new one")
    if recognizer.origin is None:
        raise DysarthricError("only a recogniser from load_recognizer can be personalised")
    locales.check(corpus, recognizer.origin.language)
    start, reload = recognizer.origin.checkpoint, recognizer.origin.reload
    device = training.training_device(recognizer.origin.device)
    folder = None if out is None else storage.expand_home(out)
    training.from_main(lambda: check_enrolment(corpus, out, overwrite=overwrite))

    passes = affordable_passes(start, corpus, minutes, device) / _TRAINED_SHARE
    recipe = replace(recipe.filling(passes, epochs=_EPOCHS, most_members=_MEMBERS), minutes=minutes)
    learner = open_learner(start, recipe, recognizer.origin.language, device, ())
    checked, holdout = check(corpus, learner), Holdout(start.lineage, recipe.seed)
    check_enrolment(checked.corpus)
    missing_notices = _missing_earlier(start, corpus, holdout)
    if missing_notices and folder and folder.resolve() == storage.expand_home(start.name).resolve():
        raise DysarthricError(
            f"{folder}: most of this profile's earlier recordings are missing, so replacing it "
            "would lose what it learned from them; give them too, or save to another directory"
        )
    train, validation, test = _divide(checked.corpus, holdout)
    run = Run(learner, checked, train, validation, _tempo(learner, checked, train))

    began_testing = time.monotonic()
    before = _transcripts(recognizer, test)
    # The test is transcribed once more at the end.
    spent = 2 * time.monotonic() - began_testing - started + _RESERVE_SECONDS
    seconds = max(60 * minutes - spent, _LEAST_SECONDS)
    schedule = recipe.schedule(epochs=_EPOCHS, validations=_VALIDATIONS)
    schedule = replace(schedule, minutes=training.from_main(lambda: seconds / 60))
    report = run.train(
        schedule, folder=folder, overwrite=overwrite, progress=progress, notify=notify
    )

    lineage = run.lineage(holdout, report, test)
    profile = _profile(run, lineage, kept_start=report.kept_start)
    del run, learner
    gc.collect()  # The network refers to its learner, and holds most of the memory.
    personal = reload(profile)
    gain = _gain(before, _transcripts(personal, test), train, lineage.language or "en")
    remarks = [] if gain else ["No recording could be held out, so the gain was not measured."]
    remarks += missing_notices
    result = Personal(personal, replace(report, gain=gain, remarks=remarks))
    if folder:
        training.from_main(lambda: result.save(folder, overwrite=overwrite))
        # Without training, a checkpoint there belongs to another run.
        if report.history:
            training.from_main(lambda: training.discard(folder))
    return result


def check_enrolment(
    corpus: Corpus, out: str | PathLike[str] | None = None, *, overwrite: bool = False
) -> None:
    """Raise what ``personalize`` would raise of these arguments, before a model is loaded."""
    if len(corpus.speakers) > 1:
        names = ", ".join(corpus.speakers[:20])
        raise DysarthricError(f"a profile is for one speaker; choose one of {names} with --speaker")
    if (takes := count_takes(corpus)) < FEWEST_TAKES:
        raise DysarthricError(
            f"a profile needs at least {FEWEST_TAKES} recordings, not {takes}, and 100 are a good "
            "start; to update one, give the earlier recordings too"
        )
    if out is not None:
        claim_profile(storage.expand_home(out), overwrite)


def _divide(corpus: Corpus, holdout: Holdout) -> tuple[Corpus, Corpus, Corpus]:
    """The recordings for training, for validation and for the test."""
    rest, test = holdout.split(corpus, _TEST, "tested", barred=["trained", "validated"])
    train, validation = holdout.split(rest, _VALIDATION, "validated", barred=["trained"])
    if not train or not validation:
        raise DysarthricError(
            "the model was already trained on these recordings, so none can tell whether it "
            "improves; give all of the speaker's recordings, with any new ones"
        )
    return train, validation, test


def _tempo(learner: Learner, checked: Checked, train: Corpus) -> float:
    """A profile keeps the tempo that its weights were trained at."""
    if learner.checkpoint.changes or not (learner.hop and learner.recipe.match_tempo):
        return learner.checkpoint.lineage.tempo
    return typical_tempo([checked.examples[u] for u in train], learner.sample_rate)


def _profile(run: Run, lineage: Lineage, *, kept_start: bool) -> Checkpoint:
    learner, start = run.learner, run.learner.checkpoint
    base = replace(start, changes=None).weights()
    said = {
        fingerprints.of_audio(e.utterance): normalize(e.utterance.text, language=learner.language)
        for e in (*run.objective.train, *run.objective.validation)
    }
    phrases = {**start.lineage.phrases, **said} if learner.recipe.expect_phrases else {}
    lineage = replace(lineage, phrases=phrases)
    if kept_start and not start.changes:
        lineage = replace(start.lineage, language=learner.language)
    lineage = replace(lineage, base_model=start.lasting_name, base_weights=changes.digest(base))
    # An update that gained nothing keeps its weights, but takes up the new and corrected texts.
    tuned = (start.changes or {}) if kept_start else changes.between(base, learner.weights())
    return start.with_profile(lineage, tuned)


def _missing_earlier(start: Checkpoint, corpus: Corpus, holdout: Holdout) -> list[str]:
    earlier = len(start.lineage.phrases)
    found = sum(start.lineage.role_of(holdout.fingerprints(u)) is not None for u in corpus)
    if 2 * found >= earlier:
        return []
    return [
        f"Only {found:,} of the profile's {earlier:,} earlier recordings were found. It may forget "
        "the others; and if they are here under other names and in another format, the result "
        "is flattering."
    ]


def _transcripts(recognizer: Recognizer, test: Corpus) -> dict[Utterance, str]:
    """The text of each take's first readable recording."""
    heard: dict[str, tuple[Utterance, str]] = {}
    for utterance, outcome in zip(test, recognizer.transcribe_each(test), strict=True):
        if not isinstance(outcome, AudioError):
            heard.setdefault(utterance.take, (utterance, outcome.text))
    return dict(heard.values())


def _gain(
    before: Mapping[Utterance, str],
    after: Mapping[Utterance, str],
    train: Sequence[Utterance],
    language: str,
) -> Gain | None:
    tested = [u for u in before if u in after and normalize(u.text)]
    if not tested:
        return None
    tallies = []
    for heard in (before, after):
        pairs = wer_wrr.normalized_pairs(
            [u.text for u in tested], [heard[u] for u in tested], language
        )
        counts = wer_wrr.word_counts(pairs), wer_wrr.character_counts(pairs)
        tallies.append(Tally(*counts, np.zeros(len(tested), np.int64), np.arange(len(tested))))
    trained = {normalize(utterance.text) for utterance in train}
    return Gain(
        tallies[0].summary(),
        tallies[1].summary(),
        tallies[1].difference_from(tallies[0]),
        sum(normalize(utterance.text) in trained for utterance in tested),
        [str(utterance.path or utterance.id) for utterance in tested],
    )
