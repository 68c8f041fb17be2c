"""Running a recogniser over a corpus."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import NamedTuple, TypeAlias

from dysarthric import storage
from dysarthric.corpus import Corpus, Skipped, Utterance
from dysarthric.datasets import locales
from dysarthric.errors import AudioError, DysarthricError
from dysarthric.experiments import leaks, sharding
from dysarthric.experiments.evaluation import Evaluation
from dysarthric.experiments.files import EVALUATION_FILES
from dysarthric.experiments.hypotheses import Hypothesis, apply_language
from dysarthric.experiments.journal import Journal, input_digest
from dysarthric.experiments.protocol import ALL_MICROPHONES, Protocol, installed
from dysarthric.metrics import Overlap, overlap
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, check_normalizer
from dysarthric.recognition import Recognizer
from dysarthric.text import is_english, normalize
from dysarthric.training.processes import Team
from dysarthric.transcript import Transcript

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of takes done and the number in all."""

_ALONE = Team(shared=False)
_RECALLED_AT_ONCE = 1024


class _Heard(NamedTuple):
    outcome: Transcript | AudioError
    is_learned: bool
    digest: str = ""


def evaluate(
    recognizer: Recognizer,
    corpus: Corpus,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    microphone: str | None = None,
    include_audio: bool = False,
    progress: Progress | None = None,
    sharded: bool = False,
    normalizer: str = DEFAULT_NORMALIZER,
) -> Evaluation:
    """Transcribe a corpus and score it. Unreadable files are named in the result, not scored.

    Takes that this library trained or validated the model on are counted and shown apart.

    Args:
        recognizer: The system.
        corpus: The recordings and their references.
        out: A folder for ``hypotheses.csv``, ``results.json`` and ``report.html``. Transcripts are
            kept there as they are made, and the same call resumes an interrupted run.
        overwrite: Replace earlier results, or an unfinished run with other settings.
        microphone: By default a take is scored once, from its first readable recording. A name
            uses only that microphone, and ``"all"`` scores every recording.
        include_audio: Put the misrecognised recordings in the report. They are health data.
        progress: Called with the number of takes done and the number in all.
        sharded: Under ``accelerate launch``, divide the work among the processes. Each must make
            this call, and each gets the result or the error. Only the main one touches ``out``
            and calls ``progress``.
        normalizer: ``"standard-2"``, ``"whisper"`` or ``"standard-1"``.

    Raises:
        DysarthricError: Nothing can be scored, an English recogniser meets another language, or
            ``out`` holds results or cannot be written to.
    """
    check_normalizer(normalizer)
    with Team(shared=sharded) as team:
        takes = plan(corpus, microphone)
        sharding.check_agreement(team, recognizer, takes)
        journal = None
        if team.index:
            progress = None
        elif out is not None:
            folder = storage.claim(out, EVALUATION_FILES, overwrite=overwrite)
            journal = Journal(folder, recognizer.settings, overwrite=overwrite)
        evaluation = transcribe_takes(
            recognizer, corpus, takes, microphone, journal, progress, team, normalizer
        )
        if journal:
            evaluation.save(folder, overwrite=overwrite, include_audio=include_audio)
            journal.discard()
    return evaluation


def check(
    corpus: Corpus, out: str | PathLike[str] | None, *, overwrite: bool, microphone: str | None
) -> None:
    """Raise what ``evaluate`` would raise of these arguments, before a model has to be loaded."""
    plan(corpus, microphone)
    if out is not None:
        storage.claim(out, EVALUATION_FILES, overwrite=overwrite)


def plan(corpus: Corpus, microphone: str | None) -> list[list[Utterance]]:
    """For each transcript to be scored, the recordings that could give it, best first."""
    if not corpus:
        raise DysarthricError("the corpus has no recordings to score")
    if microphone == ALL_MICROPHONES:
        return [[utterance] for utterance in corpus]
    takes: dict[tuple[str, str], list[Utterance]] = {}
    for utterance in corpus.where(microphone=microphone) if microphone else corpus:
        takes.setdefault((utterance.speaker, utterance.take or utterance.id), []).append(utterance)
    return list(takes.values())


def transcribe_takes(
    recognizer: Recognizer,
    corpus: Corpus,
    takes: Sequence[Sequence[Utterance]],
    microphone: str | None,
    journal: Journal | None,
    progress: Progress | None,
    team: Team = _ALONE,
    normalizer: str = DEFAULT_NORMALIZER,
) -> Evaluation:
    """Carry out a ``plan``, reusing and adding to the journal, which only a main process has."""
    language = recognizer.origin.language if recognizer.origin else ""
    locales.check(corpus, language)
    rows: dict[int, Hypothesis] = {}
    learned: set[int] = set()
    unreadable: dict[tuple[int, int], Skipped] = {}
    done = 0
    if progress:
        progress(done, len(takes))
    for choice in range(max(map(len, takes))):
        waiting = {
            at: t[choice] for at, t in enumerate(takes) if at not in rows and choice < len(t)
        }
        for at, (outcome, is_learned, _) in _outcomes(recognizer, waiting, journal, team):
            utterance = waiting[at]
            if isinstance(outcome, AudioError):
                unreadable[at, choice] = Skipped.of(utterance, outcome.cause)
            else:
                rows[at] = Hypothesis.of(utterance, outcome)
                if is_learned:
                    learned.add(at)
            done += at in rows or choice + 1 == len(takes[at])
            if progress:
                progress(done, len(takes))

    failures = [unreadable[key] for key in sorted(unreadable)]
    if not rows:
        raise DysarthricError(
            f"none of the recordings can be read ({len(failures):,} tried); "
            f"{failures[0].item}: {failures[0].reason}"
        )
    protocol = Protocol(
        corpus.name,
        corpus.terms,
        {name: str(value) for name, value in recognizer.settings.items()},
        microphone,
        len(corpus) - len(rows) - len(failures),
        installed("torch", "transformers"),
        normalizer,
    )
    scored = leaks.marked([rows[at] for at in sorted(rows)], (at in learned for at in sorted(rows)))
    if (tag := locales.parse_language(language)) and not is_english(tag):
        scored = apply_language(scored, tag)
    return Evaluation(scored, protocol, corpus.skipped, failures, _overlaps(recognizer, scored))


def _overlaps(recognizer: Recognizer, rows: Sequence[Hypothesis]) -> dict[str, Overlap]:
    supplied = recognizer.supplied_text
    written = {(row.reference, row.language) for row in rows} if supplied else ()
    prompts = [normalize(text, language=tag) for text, tag in written]
    return {label: overlap(prompts, lines) for label, lines in supplied.items()}


def _outcomes(
    recognizer: Recognizer, waiting: dict[int, Utterance], journal: Journal | None, team: Team
) -> Iterator[tuple[int, _Heard]]:
    """Each key with its utterance's transcript or failure, those from the journal first."""

    def recall(keys: Sequence[int]) -> dict[int, _Heard]:
        return {
            at: _Heard(heard, recognizer.has_learned_from(waiting[at]))
            for at in keys
            if journal and (heard := journal.recall(waiting[at])) is not None
        }

    fresh, keys = [], list(waiting)
    for start in range(0, len(keys), _RECALLED_AT_ONCE):
        part = keys[start : start + _RECALLED_AT_ONCE]
        recalled = team.from_main(partial(recall, part))
        yield from recalled.items()
        fresh += [at for at in part if at not in recalled]
    if not fresh:
        return

    hear = partial(_hear, recognizer, is_kept=team.from_main(lambda: journal is not None))
    outcomes = sharding.in_turns(team, recognizer, [waiting[at] for at in fresh], hear)
    for at, heard in zip(fresh, outcomes, strict=True):
        if journal and not isinstance(heard.outcome, AudioError):
            journal.record(waiting[at], heard.digest, heard.outcome)
        yield at, heard


def _hear(
    recognizer: Recognizer, utterances: Sequence[Utterance], *, is_kept: bool
) -> Iterator[_Heard]:
    digests: deque[str] = deque()
    settings = recognizer.settings

    def recordings() -> Iterator[Utterance]:
        # Digesting each file just before it is decoded means that it comes off the disk once.
        for utterance in utterances:
            digests.append(input_digest(settings, utterance) if is_kept else "")
            yield utterance

    for utterance, heard in zip(utterances, recognizer.transcribe_each(recordings()), strict=True):
        digest = digests.popleft()
        if isinstance(heard, AudioError):
            yield _Heard(heard, is_learned=False)
        else:
            kept = Transcript(heard.text, heard.confidence)
            yield _Heard(kept, recognizer.has_learned_from(utterance), digest)
