"""A CTC acoustic model and a decoder, joined into a recogniser."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dysarthric import vad
from dysarthric.augmentation import change_tempo
from dysarthric.decoding import Decoder, greedy
from dysarthric.emissions import Emissions
from dysarthric.enhancement.rate import fitting_tempo
from dysarthric.errors import DysarthricError
from dysarthric.recognition.non_speech import remove_non_speech
from dysarthric.recognition.recognizer import Recognizer
from dysarthric.recognition.tempo_fallback import Excerpt, find_excerpts, merge_excerpt
from dysarthric.recognition.windows import windows
from dysarthric.signal import Floats, Signal
from dysarthric.transcript import Transcript

if TYPE_CHECKING:
    from dysarthric.models import CTCModel

# A few seconds of work each. A GPU also needs that many clips to find some of equal length.
_GROUP_SECONDS = {"int8": 600.0, "float32": 60.0, "float16": 3600.0}
_SHORTEST_SECONDS = 0.05
_PADDED_SECONDS, _MOST_PADDING_SECONDS = 1.0, 0.1


class CTCRecognizer(Recognizer):
    """Trims pauses, runs a CTC model over windows of bounded length, and decodes.

    Args:
        model: The acoustic model.
        decoder: Turns its emissions into a transcript.
        trim: Whether to shorten pauses first, to put a little silence around a short clip, and to
            remove words decoded from non-speech. Word times refer to the original audio either way.
        whole_seconds: Clips up to this long are heard whole, longer ones in overlapping windows.
        tempo: How much to speed the audio up first, at the same pitch. ``None`` suits it to each
            clip, as ``enhancement.normalize_rate`` does.
        labels: The first entries of ``settings``, such as the model's name.
    """

    def __init__(
        self,
        model: "CTCModel",
        decoder: Decoder = greedy,
        *,
        trim: bool = True,
        whole_seconds: float = 36.0,
        tempo: float | None = 1.0,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self.model, self.decoder = model, decoder
        self.trim, self.whole_seconds, self.tempo = trim, whole_seconds, tempo
        self.sample_rate = model.sample_rate
        self.group_seconds = _GROUP_SECONDS[model.precision]
        self._labels = {"model": "unnamed", "preset": "custom", **(labels or {})}

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        lexicon = getattr(self.decoder, "lexicon", None)
        tempo = "slow clips sped up" if self.tempo is None else f"{self.tempo:g} times as fast"
        return {
            **self._labels,
            "device": self.model.device.type,
            "precision": self.model.precision,
            "pauses": f"trimmed to {vad.MARGIN_SECONDS} s around speech" if self.trim else "kept",
            **({"non-speech": "removed by Silero VAD"} if self.trim else {}),
            **({"tempo": tempo} if self.tempo != 1 else {}),
            "long clips": f"in overlapping windows above {self.whole_seconds:g} s",
            "decoder": getattr(self.decoder, "__name__", str(self.decoder)),
            **({"lexicon": lexicon.name} if lexicon and lexicon.name else {}),
        }

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The text that the user gave the decoder."""
        return getattr(self.decoder, "supplied_text", {})

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""
        transcripts = {
            index: self._decode(emissions, clips[index])
            for index, emissions in self._as_finished(clips)
        }
        return [transcripts[index] for index in range(len(clips))]

    def _decode(self, emissions: Emissions, clip: Signal) -> Transcript:
        transcript = self.decoder(emissions)
        return remove_non_speech(transcript, clip) if self.trim else transcript

    def emissions(self, clips: Sequence[Signal]) -> list[Emissions]:
        """The model's output for mono clips of shape (samples,) at ``sample_rate``."""
        emissions = dict(self._as_finished(clips))
        return [emissions[index] for index in range(len(clips))]

    def _as_finished(self, clips: Sequence[Signal]) -> Iterator[tuple[int, Emissions]]:
        """Yield each clip once it is done, so that decoding overlaps with the model."""
        pending: dict[int, Emissions] = {}
        excerpts: list[tuple[int, Excerpt]] = []
        for index, emissions, tempo in self._run_model(clips, self.tempo):
            if tempo > 1 and (clip_excerpts := find_excerpts(clips[index], emissions)):
                pending[index] = emissions
                excerpts += [(index, excerpt) for excerpt in clip_excerpts]
            else:
                yield index, emissions
        if not excerpts:
            return
        outputs = self._run_model([excerpt.audio for _, excerpt in excerpts], 1.0)
        fallbacks = {number: emissions for number, emissions, _ in outputs}
        for number, (index, excerpt) in enumerate(excerpts):
            pending[index] = merge_excerpt(pending[index], excerpt, fallbacks[number])
        yield from pending.items()

    def _run_model(
        self, clips: Sequence[Signal], tempo: float | None
    ) -> Iterator[tuple[int, Emissions, float]]:
        """Yield each clip's index, emissions and applied tempo once its windows are done."""
        pieces: list[Floats] = []
        places: list[tuple[int, int, slice]] = []
        origins: dict[int, NDArray[np.int64]] = {}
        tempos: dict[int, float] = {}
        parts: dict[int, list[Floats | None]] = {}
        for index, clip in enumerate(clips):
            if len(clip) < self.model.shortest or clip.duration < _SHORTEST_SECONDS:
                nothing = np.empty((0, len(self.model.vocabulary.tokens)), np.float32)
                yield index, self._emissions(nothing, np.arange(0)), 1.0
                continue
            heard, origins[index], tempos[index] = _prepare_input(
                clip, self.model.hop, self.trim, tempo
            )
            cuts = windows(heard, self.model.hop, self.whole_seconds)
            parts[index] = [None] * len(cuts)
            pieces += [heard.data[cut.samples] for cut in cuts]
            places += [(index, number, cut.frames) for number, cut in enumerate(cuts)]
        for piece, log_probs in self.model.log_probs(pieces):
            index, number, frames = places[piece]
            parts[index][number] = log_probs[frames]
            done = [part for part in parts[index] if part is not None]
            if len(done) == len(parts[index]):
                yield index, self._emissions(np.concatenate(done), origins[index]), tempos[index]

    def _emissions(self, log_probs: Floats, origins: NDArray[np.int64]) -> Emissions:
        if np.isnan(log_probs).any():
            raise DysarthricError(
                f"{self._labels['model']} gave NaN in {self.model.precision}; if it does so under "
                "the exact preset too, its weights are damaged"
            )
        seconds = self.model.hop / self.sample_rate
        # Models that pad their input give a frame more than the audio has.
        times = origins.take(np.arange(len(log_probs)), mode="clip").astype(np.float64) * seconds
        return Emissions(log_probs, self.model.vocabulary, times, seconds)


def prepared(
    clip: Signal, hop: int, *, trim: bool, tempo: float | None
) -> tuple[Signal, NDArray[np.int64]]:
    """The audio that a model hears, and the original number of each of its frames.

    Args:
        clip: Shape (samples,).
        hop: Samples a frame.
        trim: Whether to shorten pauses, and to put a little silence around a short clip.
        tempo: How much to speed it up; ``None`` for as much as it is slow.
    """
    return _prepare_input(clip, hop, trim, tempo)[:2]


def _prepare_input(
    clip: Signal, hop: int, trim: bool, tempo: float | None
) -> tuple[Signal, NDArray[np.int64], float]:
    """The results of ``prepared``, and the tempo that it selected."""
    origins = np.arange(-(-len(clip) // hop))
    if trim and not (kept := vad.speech_frames(clip, hop)).all():
        clip, origins = (
            Signal(clip.data[np.repeat(kept, hop)[: len(clip)]], clip.rate),
            origins[kept],
        )
    tempo = fitting_tempo(clip) if tempo is None else tempo
    if tempo != 1 and clip.duration > _SHORTEST_SECONDS * tempo:
        clip = change_tempo(clip, tempo)
        origins = origins.take((np.arange(-(-len(clip) // hop)) * tempo).astype(int), mode="clip")
    # The model often writes nothing for a short word that starts or ends with its clip.
    lacking = min(_MOST_PADDING_SECONDS, (_PADDED_SECONDS - clip.duration) / 2)
    if trim and (frames := max(0, int(lacking * clip.rate / hop))):
        clip = Signal(np.pad(clip.data, frames * hop, "mean"), clip.rate)
        origins = np.pad(origins, frames, "edge")
    return clip, origins, tempo
