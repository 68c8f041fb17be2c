"""How closely an inversion model follows measured tracks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dysarthric import storage
from dysarthric.corpus import CONTROL, Corpus, Skipped, classify_severity
from dysarthric.errors import DysarthricError
from dysarthric.experiments.breakdown import DYSARTHRIC, UNLABELLED
from dysarthric.experiments.files import FORMAT_VERSION, SUMMARY_FILES, summary_files
from dysarthric.features.framing import FRAME_RATE
from dysarthric.inversion.recipe import TOLERANCE, TOLERANCE_SECONDS
from dysarthric.reports import Curves, Table, summary_page
from dysarthric.reports.paths import credit
from dysarthric.reports.result import Printable
from dysarthric.reports.skips import describe_skips, skip_tables
from dysarthric.reports.table import MISSING, plural
from dysarthric.signal import Floats

if TYPE_CHECKING:
    from dysarthric.inversion import Inverter
    from dysarthric.inversion.pairs import Pair

METHODS = {
    "Correlation": "Pearson's, for each channel of each recording over its measured frames; "
    "then the mean over channels, and over recordings",
    "Cut-off": "The frequency below which 98% of a track's energy lies, without its mean",
}

_ENERGY_SHARE, _LEAST_FFT = 0.98, 1024
_PLOTTED_FRAMES, _PLOTTED_CHANNELS = 400, 16


class ChannelScore(NamedTuple):
    """One channel of one recording. Cut-off frequencies are in Hz."""

    correlation: float
    measured_cutoff: float
    predicted_cutoff: float


class Score(NamedTuple):
    """One recording.

    Attributes:
        id: The utterance's.
        speaker: Who spoke.
        group: ``control``, ``dysarthric``, or ``unlabelled`` for any other severity label.
        was_learned: Whether training used it.
        channels: By name, those that were both measured and predicted.
    """

    id: str
    speaker: str
    group: str
    was_learned: bool
    channels: Mapping[str, ChannelScore]


class Trace(NamedTuple):
    """The start of one channel of one recording, standardised. ``None`` was not measured."""

    group: str
    id: str
    channel: str
    measured: Sequence[float | None]
    predicted: Sequence[float | None]


def mean_of(
    scores: Iterable[Score], channel: str | None = None, figure: str = "correlation"
) -> float | None:
    """The mean over recordings of one channel's figure, or of its mean over all channels."""
    rows = (
        [getattr(each, figure) for name, each in score.channels.items() if channel in (None, name)]
        for score in scores
    )
    means = [fmean(row) for row in rows if row]
    return fmean(means) if means else None


def channel_means(scores: Sequence[Score]) -> dict[str, dict[str, float | None]]:
    """Each of ``ChannelScore``'s figures, by channel."""
    names = dict.fromkeys(name for score in scores for name in score.channels)
    return {n: {f: mean_of(scores, n, f) for f in ChannelScore._fields} for n in names}


def grouped(scores: Iterable[Score], label: str) -> dict[str, list[Score]]:
    """By ``speaker`` or ``group``, sorted."""
    groups: dict[str, list[Score]] = {}
    for score in scores:
        groups.setdefault(getattr(score, label), []).append(score)
    return dict(sorted(groups.items()))


def cell(value: float | None, figure: str = "correlation") -> str:
    """One of ``ChannelScore``'s figures as text."""
    return MISSING if value is None else format(value, "z.3f" if figure == "correlation" else ".1f")


def trajectory_plots(systems: Mapping[str, Sequence[Trace]]) -> dict[str, Curves]:
    """A plot for each traced channel, with what was measured and what each system predicts."""
    plots: dict[str, dict[str, Sequence[tuple[float, float]]]] = {}
    for system, traces in systems.items():
        for trace in traces:
            lines = plots.setdefault(f"{trace.channel} in {trace.id} ({trace.group})", {})
            for name, values in {"measured": trace.measured, system: trace.predicted}.items():
                lines[name] = [(at / FRAME_RATE, v) for at, v in enumerate(np.array(values, float))]
    return {title: Curves("Seconds", "Standardised position", own) for title, own in plots.items()}


def cutoff_frequency(track: Floats | NDArray[np.float64]) -> float:
    """In Hz, below which lies 98% of the energy of a 100 Hz track (frames,). NaN is bridged."""
    known = np.flatnonzero(np.isfinite(track))
    bridged = np.interp(np.arange(known[0], known[-1] + 1), known, track[known])
    size = max(len(bridged), _LEAST_FFT)
    energy = np.abs(np.fft.rfft(bridged - bridged.mean(), size)) ** 2
    below = np.cumsum(energy)
    return float(np.searchsorted(below, _ENERGY_SHARE * below[-1]) * FRAME_RATE / size)


@dataclass(frozen=True)
class InversionEvaluation(Printable):
    """The result of ``evaluate_inversion``. It prints as its tables and notices.

    Attributes:
        scores: Of each recording.
        traces: Of the first recording of each group.
        notices: What a reader of the figures should be warned of.
        skipped: What was left out.
        corpus: Its ``name`` and ``terms``.
    """

    scores: Sequence[Score]
    traces: Sequence[Trace]
    notices: Sequence[str]
    skipped: Sequence[Skipped]
    corpus: Mapping[str, str]

    @property
    def correlation(self) -> float:
        """The mean over channels, and then over recordings."""
        return mean_of(self.scores) or 0.0

    def tables(self) -> list[Table]:
        """By speaker and group, and by channel."""
        parts = [*grouped(self.scores, "speaker").items()]
        if len(groups := grouped(self.scores, "group")) > 1:
            parts += [(f"all {name}", own) for name, own in groups.items()]
        rows = [
            [n, f"{len(own):,}", cell(mean_of(own))] for n, own in [*parts, ("all", self.scores)]
        ]
        channels = [
            [name, *(cell(value, figure) for figure, value in figures.items())]
            for name, figures in channel_means(self.scores).items()
        ]
        columns = ["Channel", "Correlation", "Measured cut-off (Hz)", "Predicted cut-off (Hz)"]
        return [
            Table("Correlation by speaker", ["Speaker", "Recordings", "Correlation"], rows),
            Table("Channels", columns, channels),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``results.json``."""
        content = {
            "correlation": self.correlation,
            "held_out_correlation": mean_of(s for s in self.scores if not s.was_learned),
            **{
                f"{label}s": {n: mean_of(own) for n, own in grouped(self.scores, label).items()}
                for label in ("speaker", "group")
            },
            "channels": channel_means(self.scores),
            "notices": list(self.notices),
            "skipped": describe_skips(self.skipped),
            "corpus": dict(self.corpus),
            "recordings": [
                {**s._asdict(), "channels": {n: c._asdict() for n, c in s.channels.items()}}
                for s in self.scores
            ],
        }
        return storage.stamped("inversion evaluation", FORMAT_VERSION, content)

    def page(self) -> bytes:
        """The contents of ``report.html``."""
        return summary_page(
            "Articulatory inversion",
            notices=self.notices,
            tables=[*self.tables(), *skip_tables(self.skipped)],
            curves=trajectory_plots({"predicted": self.traces}),
            facts={"Corpus": self.corpus["name"], "Terms": self.corpus["terms"], **METHODS},
        )


def evaluate_inversion(
    inverter: "Inverter",
    corpus: Corpus,
    *,
    out: str | PathLike[str] | None = None,
    tolerance: float = TOLERANCE_SECONDS,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> InversionEvaluation:
    """Score a model against a corpus's ``ema`` streams. Channels are matched by name.

    Args:
        inverter: The model.
        corpus: Recordings that training used are scored too, and flagged.
        out: A folder for ``results.json`` and ``report.html``.
        tolerance: Seconds by which the durations of audio and tracks may differ.
        overwrite: Replace earlier results.
        progress: Called with the number of recordings done and the number in all.

    Raises:
        DysarthricError: No recording has a usable channel that the model predicts.
    """
    from dysarthric.inversion.pairs import Reader

    reader = Reader(TOLERANCE.check(tolerance))
    folder = out and storage.claim(storage.expand_home(out), SUMMARY_FILES, overwrite=overwrite)
    scores, unknown = [], set[str]()
    traces: dict[str, list[Trace]] = {}
    outcomes = reader.each(corpus, lambda pair: (pair.names, *_scored(inverter, pair)))
    for done, (names, score, own) in enumerate(outcomes, start=1):
        unknown |= set(names) - set(inverter.names)
        if score.channels:
            scores.append(score)
            traces.setdefault(score.group, own)
        else:
            reader.skipped.append(Skipped(score.id, "none of its channels is one of the model's"))
        if progress:
            progress(done, len(corpus))
    theirs = ", ".join(sorted(unknown)[:_PLOTTED_CHANNELS])
    if not scores:
        ours = ", ".join(inverter.names[:_PLOTTED_CHANNELS])
        raise DysarthricError(
            f"the model predicts the channels {ours}, but the corpus has {theirs}"
        )
    notices = reader.notices
    if unknown:
        notices.append(f"Not scored, because the model does not predict them: {theirs}.")
    if learned := sum(score.was_learned for score in scores):
        notices.insert(
            0,
            f"The model was trained on {learned:,} of these {plural(len(scores), 'recording')}, "
            "so the correlation overstates it.",
        )
    shown = [trace for own in traces.values() for trace in own]
    result = InversionEvaluation(scores, shown, notices, reader.skipped, credit(corpus))
    if folder:
        contents = summary_files(result.page(), result.to_dict())
        storage.write_files(folder, contents, overwrite=overwrite)
    return result


def _scored(inverter: "Inverter", pair: "Pair") -> tuple[Score, list[Trace]]:
    utterance, channels, traces = pair.utterance, {}, []
    severity = classify_severity(utterance.severity)
    group = severity if severity in (CONTROL, DYSARTHRIC) else UNLABELLED
    predictions = dict(zip(inverter.names, inverter(pair.audio).data.T, strict=True))
    for name, track in zip(pair.names, pair.tracks.T, strict=True):
        if name not in predictions or not (is_known := np.isfinite(track)).any():
            continue
        both = np.where(is_known, [track, predictions[name]], np.nan).astype(np.float64)
        both -= np.nanmean(both, axis=1, keepdims=True)
        # A prediction that never moves stays 0, and so scores 0.
        both /= np.maximum(np.nanstd(both, axis=1, keepdims=True), 1e-12)
        correlation = float(np.nanmean(both[0] * both[1]))
        channels[name] = ChannelScore(correlation, *map(cutoff_frequency, both))
        start = both[:, :_PLOTTED_FRAMES].round(2)
        lines = np.where(np.isnan(start), None, start).tolist()  # type: ignore[call-overload]
        traces.append(Trace(group, utterance.id, name, *lines))
    was_learned = not inverter.learned.isdisjoint(pair.prints())
    score = Score(utterance.id, utterance.speaker, group, was_learned, channels)
    return score, traces[:_PLOTTED_CHANNELS]
