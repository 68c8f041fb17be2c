"""A fused model as a ``Recognizer``."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

from dysarthric import audio
from dysarthric.corpus import Utterance
from dysarthric.decoding.supplied import Lines
from dysarthric.emissions import Emissions
from dysarthric.errors import AudioError
from dysarthric.frame_ctc import FrameRecognizer
from dysarthric.fusion import inputs
from dysarthric.fusion.decoders import build_decoder
from dysarthric.fusion.model import FusionModel
from dysarthric.recognition.recognizer import Recording
from dysarthric.signal import Signal
from dysarthric.transcript import Transcript


class FusionRecognizer(FrameRecognizer):
    """Recognises an ``Utterance`` from its streams. For lips, a video's path will also do.

    Args:
        model: From ``train`` or ``FusionModel.load``.
        words: A word list or grammar, as a path or as lines.
        min_confidence: With ``words``, reject what is less sure than this, from 0 to 1.
        forced_choice: With ``words``, always return the likeliest entry, as the paper does.
        lm: An ARPA file, to use instead of the 4-gram model of the training texts.
        lm_text: Sentences whose 4-gram model is mixed with that one.
        name: For reports. By default the system's.
        notify: Gets a line for each video that has frames without a face.

    Attributes:
        read: Loads an utterance's streams.
    """

    def __init__(
        self,
        model: FusionModel,
        *,
        words: Lines | None = None,
        min_confidence: float | None = None,
        forced_choice: bool = False,
        lm: str | PathLike[str] | None = None,
        lm_text: Lines | None = None,
        name: str = "",
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self._fusion, self._notify, recipe = model, notify, model.recipe
        decoder = build_decoder(
            *(model.frames.vocabulary, recipe, model.texts),
            words=words,
            min_confidence=min_confidence,
            forced_choice=forced_choice,
            lm=lm,
            lm_text=lm_text,
        )
        stream = "" if model.system == "audio" else f", with {recipe.stream}"
        labels = {
            "model": name or model.system,
            "system": f"{model.system}{stream}, {recipe.layers} x {recipe.width}",
            "revision": model.revision,
            "language": recipe.language,
        }
        super().__init__(self._features, model.frames, decoder, labels)
        self.read: Callable[[Utterance], inputs.Clip] = self._read

    def transcribe_each(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AudioError]:
        """Yield, in order, each transcript or why its recording is unusable."""
        for heard in super().transcribe_each(recordings):
            if isinstance(heard, Transcript) and self._fusion.recipe.is_by_character:
                others = (replace(a, text=a.text.replace(" ", "")) for a in heard.alternatives)
                heard = replace(heard, text=heard.text.replace(" ", ""), alternatives=tuple(others))
            yield heard

    def has_learned_from(self, utterance: Utterance) -> bool:
        """Whether the model was trained on this take, or on its video or tracks."""
        beside = inputs.stream_fingerprints(utterance, self._fusion.recipe.stream)
        return super().has_learned_from(utterance) or not self.model.learned.isdisjoint(beside)

    def emissions(self, utterance: Utterance) -> Emissions:
        """The network's output from where speech starts to where it ends, as in training."""
        clip = self.read(utterance)
        if clip.bridged and self._notify:
            self._notify(f"{utterance.path or utterance.id}: {inputs.Faces.of([clip])}")
        frames = self._fusion.features(clip)
        return inputs.emissions_within(self.model, frames, inputs.speech_span(clip.audio))

    def _read(self, utterance: Utterance) -> inputs.Clip:
        if self._fusion.system == "audio":
            return inputs.Clip(audio.conform(utterance.load()))
        return self._fusion.layout.arranged(inputs.read(utterance, self._fusion.recipe), utterance)

    def _features(self, utterance: Utterance) -> Signal:
        return self._fusion.features(self.read(utterance))


def load_recognizer(
    model: str | PathLike[str], *, device: str | None = None, **options: Any
) -> FusionRecognizer:
    """Open a folder that ``train`` wrote. The options are those of ``FusionRecognizer``."""
    return FusionRecognizer(FusionModel.load(model, device=device), name=str(model), **options)
