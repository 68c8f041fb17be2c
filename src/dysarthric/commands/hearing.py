"""What the acoustic model makes of a short clip: letters for texts, and frames for examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

from dysarthric import audio, decoding
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.emissions import Emissions
from dysarthric.errors import DysarthricError
from dysarthric.models import wav2vec2_ctc
from dysarthric.models.checkpoint import Checkpoint
from dysarthric.recognition.ctc import prepared
from dysarthric.recognition.presets import spoken_language
from dysarthric.signal import Floats, Signal
from dysarthric.storage import expand_home

# Lower layers tell speakers apart, and higher ones forget the sounds that they cannot spell.
_DEPTH = 5 / 12
_SHORTEST_SECONDS = 0.05
_SILENT_DB = -100.0
# The edges of a sound: this far below its peak, or this far above the background if that is less.
_RANGE_DB, _LEAST_RANGE_DB, _ABOVE_BACKGROUND_DB = 35.0, 12.0, 6.0
_EDGE_FRAMES = 2
# A frame counts in full down to the first of these below the peak, and fades over the second.
_FULL_DB, _FADE_DB, _LEAST_WEIGHT = 10.0, 25.0, 0.15


@dataclass(frozen=True, eq=False)
class Sound:
    """Frames to compare.

    Attributes:
        frames: Unit vectors, shape (frames, width).
        weights: How much each counts, shape (frames,). Quiet ones count less.
    """

    frames: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Heard:
    """One clip, with its pauses trimmed.

    Attributes:
        emissions: The model's output. Its times refer to the clip.
        frames: A middle layer's output as unit vectors, shape (frames, width).
        levels: Each frame's power in dB, shape (frames,).
    """

    emissions: Emissions
    frames: Floats
    levels: Floats

    def sound(self, *, cropped: bool = True) -> Sound:
        """The frames, by default without the quiet at both ends."""
        levels, peak, span = self.levels, self.levels.max(), slice(None)
        if cropped:
            background = np.percentile(levels[levels >= min(peak, _SILENT_DB)], 10)
            depth = np.clip(peak - background - _ABOVE_BACKGROUND_DB, _LEAST_RANGE_DB, _RANGE_DB)
            loud = np.flatnonzero(levels > peak - depth)
            span = slice(max(0, loud[0] - _EDGE_FRAMES), loud[-1] + 1 + _EDGE_FRAMES)
        weights = (1 + (levels[span] - peak + _FULL_DB) / _FADE_DB).clip(_LEAST_WEIGHT, 1)
        return Sound(self.frames[span], weights)


class Ear:
    """An acoustic model for commands. Load it once to enrol or open several profiles.

    Args:
        model: A CTC model's hub name or folder, or a personal profile.
        language: The language of the commands' texts. By default the model's own.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        expected_digest: A command profile's ``model_digest``. It selects the adapters that the
            profile was enrolled with.

    Attributes:
        name: By which the model is found again.
        digest: Of its weights. Examples mean nothing to any other model.
        language: Empty if unknown.
        lineage: What this library trained it on.
        lexicon: Spells words in its tokens.
        frame_seconds: How much of the speech as it was spoken a frame covers.
    """

    def __init__(
        self,
        model: str | PathLike[str] = DEFAULT_MODEL,
        *,
        language: str | None = None,
        device: str | None = None,
        expected_digest: str = "",
    ) -> None:
        checkpoint = Checkpoint.find(model, defer_weights=True)
        self.language, self.lineage = spoken_language(checkpoint, language), checkpoint.lineage
        is_personal = checkpoint.changes is not None
        self.name = str(expand_home(model).resolve()) if is_personal else checkpoint.lasting_name
        enrolled = None
        if expected_digest and not is_personal:
            enrolled = Checkpoint.find_by_digest(model, self.language, expected_digest)
        checkpoint = enrolled or checkpoint.with_language(self.language)
        self._model = wav2vec2_ctc.load(checkpoint, device=device)
        self.digest = checkpoint.compute_weights_digest()
        self.frame_seconds = self._model.hop / self._model.sample_rate * self.lineage.tempo
        lexicon = decoding.build_lexicon(self._model.vocabulary, self.language)
        self.lexicon = lexicon.with_variants(self.lineage.pronunciations)

    def hear(self, clips: Sequence[Signal]) -> list[Heard | None]:
        """``None`` for a clip that is too short to hold a sound, or is digital silence."""
        model, inputs = self._model, {}
        for index, clip in enumerate(audio.conform(clip, model.sample_rate) for clip in clips):
            is_long_enough = len(clip) >= model.shortest and clip.duration >= _SHORTEST_SECONDS
            if is_long_enough and np.ptp(clip.data) > 10 ** (_SILENT_DB / 20):
                inputs[index] = prepared(clip, model.hop, trim=True, tempo=self.lineage.tempo)
        heard: list[Heard | None] = [None] * len(clips)
        indices, seconds = list(inputs), model.hop / model.sample_rate
        for at, log_probs, hidden in model.encode([c.data for c, _ in inputs.values()], _DEPTH):
            if np.isnan(log_probs).any():
                raise DysarthricError(f"{self.name} gave NaN; its weights may be damaged")
            (clip, origins), count = inputs[indices[at]], len(log_probs)
            times = origins.take(np.arange(count), mode="clip") * np.float64(seconds)
            power = np.resize(clip.data, (count, model.hop)).var(axis=1)
            heard[indices[at]] = Heard(
                Emissions(log_probs, model.vocabulary, times, seconds),
                unit_rows(hidden),
                10 * np.log10(power + np.float32(1e-12)),
            )
        return heard


def unit_rows(rows: Floats) -> Floats:
    """Each row scaled to a length of 1."""
    scaled: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return scaled
