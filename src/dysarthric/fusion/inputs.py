"""From an utterance's streams to a network's input frames."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dysarthric import audio, ema, features, streams, vad, video
from dysarthric.cores import map_on_cores
from dysarthric.corpus import Skipped, Utterance, original
from dysarthric.datasets import fingerprints
from dysarthric.emissions import Emissions
from dysarthric.errors import AudioError
from dysarthric.frame_ctc.recognizer import FrameModel
from dysarthric.fusion.recipe import LIPS, PITCH, Recipe, source_of
from dysarthric.learned.lips import LipFeatures, shrunk
from dysarthric.signal import Signal
from dysarthric.vad.bands import HOP

BANDS = 40
ACOUSTIC = 2 * BANDS


class Clip(NamedTuple):
    """One recording, in memory.

    Attributes:
        audio: Mono, at 16 kHz.
        other: Pictures of the mouth (frames, 32, 32), or tracks (frames, channels). ``None`` for
            pitch, which is taken from the audio after any noise is added.
        bridged: How many of the pictures had no face.
        channels: The tracks' names, if their file gives them.
    """

    audio: Signal
    other: Signal | None = None
    bridged: int = 0
    channels: tuple[str, ...] = ()


class Layout(NamedTuple):
    """The channels that a model takes: how many, and their names if those are known."""

    width: int
    names: tuple[str, ...] = ()

    @classmethod
    def usual(cls, clips: Iterable[Clip]) -> "Layout | None":
        """The commonest among clips of tracks; ``None`` for other streams."""
        found = Counter(cls(width, clip.channels) for clip in clips if (width := _width(clip)))
        return max(found, key=found.__getitem__, default=None)

    def arranged(self, clip: Clip, utterance: Utterance) -> Clip:
        """With these channels in this order.

        Raises:
            AudioError: The clip lacks one of them.
        """
        if clip.other is None or not (self.names and clip.channels):
            if _width(clip) in (0, self.width):
                return clip
            raise AudioError(_name(utterance), f"it has {_width(clip)} channels, not {self.width}")
        if missing := [name for name in self.names if name not in clip.channels]:
            raise AudioError(_name(utterance), f"its tracks lack the channel {missing[0]!r}")
        data = clip.other.data.take([clip.channels.index(name) for name in self.names], axis=1)
        return clip._replace(other=Signal(data, clip.other.rate), channels=self.names)


class Faces(NamedTuple):
    """How many video frames there were, how many had no face, and how many videos had none."""

    frames: int
    bridged: int
    faceless_videos: int

    @classmethod
    def of(cls, clips: Collection[Clip]) -> "Faces":
        """Count them in clips of lips."""
        lengths = [(len(clip.other), clip.bridged) for clip in clips if clip.other is not None]
        frames, bridged = sum(n for n, _ in lengths), sum(n for _, n in lengths)
        return cls(frames, bridged, sum(n == bridged for n, bridged in lengths))

    def __str__(self) -> str:
        none = f" Videos with no face at all: {self.faceless_videos:,}." * bool(
            self.faceless_videos
        )
        return f"{self.bridged:,} of {self.frames:,} frames had no face and were bridged.{none}"


def read(utterance: Utterance, recipe: Recipe) -> Clip:
    """Load the audio and the recipe's stream.

    Raises:
        AudioError: Either is missing or unreadable, or their durations disagree.
    """
    name, where = recipe.stream, _name(utterance)
    sound, source = audio.conform(utterance.load()), source_of(utterance, name)
    if name == PITCH and source is None:
        return Clip(sound)
    if source is None:
        raise AudioError(where, f"it has no {name} stream")
    if isinstance(source, video.MouthFile):
        track = video.track_mouth(source.path, source.span)
        other = Signal(np.stack([shrunk(crop) / 255 for crop in track.crops()]), track.rate)
        clip = Clip(sound, other, int(track.bridged.sum()))
    elif isinstance(source, ema.TrackFile):
        tracks = source.tracks()
        clip = Clip(sound, other := tracks.signal, channels=tracks.names)
    else:
        other = source()
        if not len(other) or not np.isfinite(other.data).all():
            raise AudioError(where, f"its {name} stream is empty or has missing values")
        data = shrunk(other.data) if name == LIPS else other.data.reshape(len(other), -1)
        clip = Clip(sound, Signal(data, other.rate))
    if abs(other.duration - sound.duration) > recipe.tolerance:
        raise AudioError(
            where,
            f"its audio and {name} differ in length by over {recipe.tolerance:g} s "
            f"({sound.duration:.2f} s and {other.duration:.2f} s)",
        )
    return clip


def read_all(
    utterances: Sequence[Utterance], recipe: Recipe, progress: Callable[[int, int], None] | None
) -> tuple[dict[Utterance, Clip], list[Skipped]]:
    """The usable recordings, and why the others are not."""

    def attempt(utterance: Utterance) -> Clip | Skipped:
        try:
            return read(utterance, recipe)
        except AudioError as error:
            # A segment is known by its id, since others share its file.
            return Skipped(str(error.path if utterance.path else utterance.id), error.cause)

    found = map_on_cores(attempt, utterances, progress)
    clips = {u: each for u, each in zip(utterances, found, strict=True) if isinstance(each, Clip)}
    return clips, [each for each in found if isinstance(each, Skipped)]


def arrange_all(clips: dict[Utterance, Clip], layout: Layout | None) -> list[Skipped]:
    """Give the clips this layout in place, and take out those that cannot have it."""
    skipped = []
    for utterance, clip in list(clips.items()):
        try:
            clips[utterance] = layout.arranged(clip, utterance) if layout else clip
        except AudioError as error:
            del clips[utterance]
            skipped.append(Skipped(str(error.path), error.cause))
    return skipped


def stream_fingerprints(utterance: Utterance, stream: str) -> tuple[str, ...]:
    """The same for every microphone beside one video or track file; none without such a file."""
    source = original(utterance).streams.get(stream)
    if not isinstance(source, video.MouthFile | ema.TrackFile):
        return ()
    name = f"{utterance.day}/{source.path.parent.name}/{source.path.stem} {source.span.start:.2f}"
    return (fingerprints.of_take(replace(utterance, take=name)),)


def speech_span(sound: Signal) -> tuple[float, float]:
    """When speech starts and ends, with a margin, in seconds."""
    kept = np.flatnonzero(vad.speech_frames(sound, HOP)) * HOP / sound.rate
    return (kept[0], kept[-1] + HOP / sound.rate) if len(kept) else (0, sound.duration)


def emissions_within(model: FrameModel, frames: Signal, span: tuple[float, float]) -> Emissions:
    """The output for the frames between two times in seconds, on the whole recording's clock."""
    first, last = (round(seconds * frames.rate) for seconds in span)
    heard = model.emissions(Signal(frames.data[first:last], frames.rate))
    return replace(heard, times=heard.times + first / frames.rate)


def acoustic(clip: Clip) -> Signal:
    """40 log filter bank energies less their means, and their deltas: (frames, 80) at 100 Hz."""
    return _with_deltas(features.log_filterbank(clip.audio, bands=BANDS))


def fused(clip: Clip, lips: LipFeatures | None) -> Signal:
    """``acoustic``, then 25 values of the lips, 6 of the pitch, or tracks and their deltas."""
    if clip.other is None:
        other = features.add_deltas(features.pitch_features(clip.audio), order=1)
    else:
        other = lips(clip.other) if lips else _with_deltas(clip.other)
    # `read` has held the durations to the recipe's tolerance.
    return streams.joined({"audio": acoustic(clip), "other": other}, np.inf)


def _name(utterance: Utterance) -> str:
    return str(utterance.path or utterance.id or "the recording")


def _width(clip: Clip) -> int:
    """How many tracks; 0 for pictures or pitch."""
    return clip.other.data.shape[1] if clip.other is not None and clip.other.data.ndim == 2 else 0


def _with_deltas(frames: Signal) -> Signal:
    mean = frames.data.sum(axis=0) / max(len(frames), 1)
    return features.add_deltas(Signal(frames.data - mean, frames.rate), order=1)
