"""Combining several systems' results by voting on each word."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike

from dysarthric.corpus import Skipped
from dysarthric.decoding import voting
from dysarthric.errors import DysarthricError
from dysarthric.experiments import leaks
from dysarthric.experiments.evaluation import Evaluation, select_normalizer
from dysarthric.experiments.files import EVALUATION_FILES
from dysarthric.experiments.hypotheses import CONFIDENCE_DIGITS, Hypothesis
from dysarthric.experiments.matching import shared_rows
from dysarthric.experiments.protocol import installed
from dysarthric.experiments.sources import Source, open_results
from dysarthric.metrics.normalizers import DEFAULT_NORMALIZER, LEGACY_NORMALIZER
from dysarthric.metrics.wer_wrr import normalized_pairs
from dysarthric.transcript import Transcript

_UNKNOWN_CONFIDENCE = 0.5


def vote(
    results: Iterable[Source] | Mapping[str, Source],
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Score the transcripts that several systems elect (ROVER), on the takes that all scored.

    Args:
        results: Two or more evaluations or their folders, as for ``compare``. Ties go to the
            earlier, and labels come from the first.
        out: A folder for ``hypotheses.csv``, ``results.json`` and ``report.html``.
        overwrite: Replace earlier results.

    Raises:
        DysarthricError: They share no take, give one take different references, or have
            confidences outside 0 to 1.
    """
    systems = open_results(results, "vote on", out, EVALUATION_FILES, overwrite=overwrite)
    shared = shared_rows(systems)
    first = next(iter(systems.values()))
    voters = [[each.rows[at] for at in shared[name]] for name, each in systems.items()]
    for name, rows in zip(systems, voters, strict=True):
        if odd := next((row for row in rows if not 0 <= (row.confidence or 0) <= 1), None):
            raise DysarthricError(
                f"{name}: {odd.id!r} has the confidence {odd.confidence}; a vote needs 0 to 1"
            )
    unmatched = dict.fromkeys(
        Skipped(system.rows[at].id, "not scored by every system")
        for name, system in systems.items()
        for at in sorted(set(range(len(system.rows))) - set(shared[name]))
    )
    settings = {"model": f"vote of {', '.join(systems)}", "preset": "ROVER"} | {
        f"system {name}": each.protocol.describe_system() for name, each in systems.items()
    }
    ballots = list(zip(*voters, strict=True))
    learned = (any(map(leaks.is_learned, rows)) for rows in ballots)
    if (normalizer := select_normalizer(systems.values())) == LEGACY_NORMALIZER:
        normalizer = DEFAULT_NORMALIZER
    evaluation = Evaluation(
        leaks.marked(list(map(_elected, ballots)), learned),
        replace(first.protocol, settings=settings, versions=installed(), normalizer=normalizer),
        (*first.skipped, *unmatched),
        first.unreadable,
        {
            f"{label} of {name}": found
            for name, each in systems.items()
            for label, found in each.overlaps.items()
        },
    )
    if out is not None:
        evaluation.save(out, overwrite=overwrite)
    return evaluation


def _elected(rows: Sequence[Hypothesis]) -> Hypothesis:
    confidences = (_UNKNOWN_CONFIDENCE if r.confidence is None else r.confidence for r in rows)
    language = rows[0].language
    # Each written form votes in the reading that it is scored in.
    pairs = normalized_pairs([r.reference for r in rows], [r.hypothesis for r in rows], language)
    transcripts = list(map(Transcript, (hypothesis for _, hypothesis in pairs), confidences))
    won = voting.vote(transcripts, language=language)
    confidence = round(won.confidence, CONFIDENCE_DIGITS)
    return replace(rows[0], hypothesis=won.text, confidence=confidence)
