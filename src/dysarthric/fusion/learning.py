"""Training the four systems, which all go on from one audio-only model."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dysarthric import frame_ctc, storage, training, vad
from dysarthric.augmentation.interpolation import interpolated
from dysarthric.augmentation.masking import spec_augment
from dysarthric.choices import require_known
from dysarthric.corpus import Corpus, Utterance, require_some
from dysarthric.datasets import fingerprints
from dysarthric.decoding.alignment import timed_words
from dysarthric.decoding.lexicon import Lexicon
from dysarthric.emissions import Emissions, Vocabulary
from dysarthric.errors import DysarthricError
from dysarthric.frame_ctc.learning import Trained
from dysarthric.fusion import inputs, spoiling
from dysarthric.fusion.inputs import Clip
from dysarthric.fusion.model import FusionModel, build_network
from dysarthric.fusion.recipe import LIPS, RECORD, SYSTEMS, WEIGHTS, Recipe
from dysarthric.learned.lips import LipFeatures, train_lip_features
from dysarthric.models.small_ctc import FrameNetwork
from dysarthric.reports.paths import credit
from dysarthric.signal import Signal
from dysarthric.text import normalize

CHECKPOINTS = "fusion-checkpoints"

# For layers of 500 units. Wider ones take smaller steps.
_LEARNING_RATE, _USUAL_WIDTH = 2e-3, 500
_MOST_STRETCH = 0.12
_SILENT_SECONDS = 0.15


class Trainer:
    """Reads a corpus once, and trains systems that differ only in how they fuse.

    Args:
        corpus: The recordings and their texts. All are held in memory.
        recipe: By default the paper's speaker-dependent network.
        folder: Gets checkpoints, from which the same calls resume until ``finish``.
        overwrite: Start afresh if they are of other recordings or another recipe.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        systems: How many will be trained, for ``progress``.
        progress: Called with the percentage done, and 100.

    Attributes:
        recipe: With its stream and language settled.
        skipped: The recordings that cannot be used. No system trains on them.
        layout: The channels that every system takes; ``None`` unless the stream is tracks.
        faces: How many frames had no face; ``None`` unless the stream is lips.
        seconds: The time in the training loop, for the shared ``start`` and for each system.

    Raises:
        DysarthricError: No recording is usable, or no video shows a face.
    """

    def __init__(
        self,
        corpus: Corpus,
        recipe: Recipe | None = None,
        *,
        folder: Path | None = None,
        overwrite: bool = False,
        device: str | None = None,
        systems: int = 1,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.recipe = recipe = (recipe or Recipe()).settled(corpus)
        training.training_device(device)
        self._folder, self._device = folder and folder / CHECKPOINTS, device
        self._progress, self._stages, self._stage = progress, 2 + systems, 0
        self._overwrite = overwrite
        read, self.skipped = inputs.read_all(corpus, recipe, self._tell)
        self.layout = inputs.Layout.usual(read.values())
        self.skipped += inputs.arrange_all(read, self.layout)
        require_some(read, self.skipped)
        self.faces = inputs.Faces.of(read.values()) if recipe.stream == LIPS else None
        if self.faces and self.faces.faceless_videos == len(read):
            raise DysarthricError("no face was found in any video; film the whole face, from ahead")
        self._clips = {replace(u, text=written(u.text, recipe)): clip for u, clip in read.items()}
        self._spans = {u: inputs.speech_span(clip.audio) for u, clip in self._clips.items()}
        self._corpus = corpus.containing(self._clips)
        beside = [each for u in read for each in inputs.stream_fingerprints(u, recipe.stream)]
        self._known = frozenset(each for u in read for each in fingerprints.every(u)).union(beside)
        self.seconds: dict[str, float] = {}

    def train(self, system: str) -> FusionModel:
        """One of ``SYSTEMS``. Each meets the same batches with the same noise."""
        require_known("system", system, SYSTEMS)
        start = self._start
        lips = self._lips if system != "audio" and self.faces else None
        features = inputs.acoustic if system == "audio" else partial(inputs.fused, lips=lips)
        trained = self._fit(system, system, features, start.model.network)
        return FusionModel(
            *(system, self.recipe, replace(trained.model, learned=self._known), lips),
            sorted(u.text for u in self._corpus if u.text),
            credit(self._corpus),
            (*self.skipped, *trained.skipped),
            self.faces,
            self.layout.names if self.layout else (),
        )

    def finish(self) -> None:
        """Remove the checkpoints, once the results are saved."""
        if not (self._folder and training.is_main_process()):
            return
        # A system that was not trained here holds the checkpoint of another run.
        for name in {*self.seconds, LIPS, *(SYSTEMS if self._overwrite else ())}:
            shutil.rmtree(self._folder / name, ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    @cached_property
    def _start(self) -> Trained:
        return self._fit("start", "audio", inputs.acoustic, None)

    @cached_property
    def _lips(self) -> LipFeatures:
        pictures, classes = [], []
        for utterance, clip in self._clips.items():
            if utterance.text and clip.other is not None and clip.bridged < len(clip.other):
                span = _without_margins(self._spans[utterance], clip.audio)
                heard = inputs.emissions_within(self._start.model, inputs.acoustic(clip), span)
                pictures.append(clip.other)
                classes.append(aligned_classes(heard, utterance.text, clip.other))
        folder = self._folder and self._folder / LIPS
        return train_lip_features(
            pictures, classes, seed=self.recipe.seed, folder=folder, overwrite=self._overwrite
        )

    def _fit(
        self, name: str, system: str, features: Callable[[Clip], Signal], start: FrameNetwork | None
    ) -> Trained:
        recipe, clips, everyone = self.recipe, self._clips, list(self._clips.values())

        def network(values: int, rate: float, tokens: int) -> FrameNetwork:
            built = build_network(system, recipe, values, tokens)
            built.load_state_dict(start.state_dict() if start else {}, strict=False)
            return built

        def redraw(utterance: Utterance, rng: np.random.Generator) -> Signal:
            clip = clips[utterance]._replace(other=None) if system == "audio" else clips[utterance]
            for_streams, for_frames = rng.spawn(2)
            frames = features(spoiling.varied(clip, everyone, for_streams))
            return _masked(frames, self._spans[utterance], for_frames)

        self._stage += 1
        trained = frame_ctc.train(
            self._corpus,
            lambda utterance: features(clips[utterance]),
            network=network,
            language=recipe.language,
            schedule=training.Schedule(recipe.epochs, seed=recipe.seed + bool(start)),
            learning_rate=_LEARNING_RATE * min(1, _USUAL_WIDTH / recipe.width),
            redraw=redraw,
            # A shut gate must leave a recogniser that is as good as the audio-only one.
            essential=None if system == "audio" else inputs.ACOUSTIC,
            # A few clean takes cannot tell which checkpoint is best in noise.
            validate=False,
            folder=self._folder and self._folder / name,
            overwrite=self._overwrite,
            device=self._device,
            progress=self._tell,
        )
        self.seconds[name] = trained.history.seconds
        return trained

    def _tell(self, done: int, total: int) -> None:
        if self._progress:
            self._progress(int(100 * (self._stage + done / max(total, 1)) / self._stages), 100)


def train(
    corpus: Corpus,
    recipe: Recipe | None = None,
    *,
    system: str = "gated",
    out: str | PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> FusionModel:
    """Train a recogniser from nothing on a corpus's audio and one other stream.

    Args:
        corpus: The recordings and their texts.
        recipe: By default the paper's speaker-dependent network, on the stream that is there.
        system: ``audio``, ``concatenated``, ``gated`` or ``bayesian``.
        out: A folder to save it in. With one, the same call resumes a run that was stopped.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        overwrite: Replace an earlier model, or an unfinished run with other settings.
        progress: Called with the percentage done, and 100.

    Raises:
        DysarthricError: The recordings or the folder cannot be used.
    """
    require_known("system", system, SYSTEMS)
    folder = None if out is None else storage.expand_home(out)
    if folder:
        training.training_device(device)
        training.from_main(lambda: storage.claim(folder, [RECORD, WEIGHTS], overwrite=overwrite))
    trainer = Trainer(
        corpus, recipe, folder=folder, overwrite=overwrite, device=device, progress=progress
    )
    model = trainer.train(system)
    if folder:
        training.from_main(lambda: model.save(folder, overwrite=overwrite))
    trainer.finish()
    return model


def written(text: str, recipe: Recipe) -> str:
    """A text as the network learns to write it."""
    normal = normalize(text, language=recipe.language)
    return normal.replace(" ", "") if recipe.is_by_character else normal


def aligned_classes(emissions: Emissions, text: str, clock: Signal) -> NDArray[np.int64]:
    """For each step of the clock, a number for the nearest character and the one before; or 0.

    The characters are timed by forced alignment, as words of one letter with nothing between.
    """
    letters = text.replace(" ", "")
    tokens = tuple(map(str.strip, emissions.vocabulary.tokens))
    lexicon = Lexicon(Vocabulary(tokens, emissions.vocabulary.blank))
    timed = timed_words(emissions, lexicon, letters, [1.0] * len(letters))
    middles = np.array([(letter.start + letter.end) / 2 for letter in timed])
    steps = (np.arange(len(clock)) + 0.5) / clock.rate
    nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, steps)
    pairs = [ord(now) << 21 | ord(then) for then, now in pairwise(f" {text}") if now != " "]
    return np.where(np.abs(middles[nearest] - steps) < _SILENT_SECONDS, np.take(pairs, nearest), 0)


def _without_margins(span: tuple[float, float], sound: Signal) -> tuple[float, float]:
    """The speech alone: a network writes its first and last letters at its input's very ends."""
    start, end = span
    margin = min(vad.MARGIN_SECONDS, (end - start) / 4)
    return start + margin * (start > 0), end - margin * (end < sound.duration)


def _masked(frames: Signal, span: tuple[float, float], rng: np.random.Generator) -> Signal:
    """Stretched in time, with some acoustic values hidden, and cut down to the speech."""
    start, end = np.multiply(span, frames.rate)
    places = np.arange(start, end, 1 + rng.uniform(-_MOST_STRETCH, _MOST_STRETCH))
    data = interpolated(frames.data, places)
    heard = Signal(data[:, : inputs.ACOUSTIC], frames.rate)
    masked = spec_augment(heard, rng, time_share=0.04, frequency_share=0.08, warp=0)
    data[:, : inputs.ACOUSTIC] = masked.data
    return Signal(data, frames.rate)
