"""Features from a speech model: a hidden layer, or the probability of each token."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from dysarthric.audio import conform
from dysarthric.defaults import DEFAULT_MODEL
from dysarthric.errors import DysarthricError
from dysarthric.recognition.windows import windows
from dysarthric.signal import Floats, Signal

if TYPE_CHECKING:
    from dysarthric.models import CTCModel

_WHOLE_SECONDS = 36.0


class HiddenLayer:
    """A ``Transform`` from audio to one layer of wav2vec2, HuBERT or WavLM.

    Args:
        model: A hub name, a folder or a profile. It may be only pre-trained.
        layer: An index into transformers' ``hidden_states``: 0 is the transformer's input, and
            -1 its output. By default the middle layer.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        exact: Run in float32, instead of as fast as the device can.
    """

    def __init__(
        self,
        model: str | PathLike[str] = DEFAULT_MODEL,
        layer: int | None = None,
        device: str | None = None,
        *,
        exact: bool = False,
    ) -> None:
        from dysarthric.models.wav2vec2_ctc.hidden import load_layer

        self._model, self._depth = load_layer(model, layer, exact=exact, device=device)

    def __call__(self, signal: Signal) -> Signal:
        """Shape (frames, width) at the model's frame rate, from audio at any rate."""
        return _in_windows(signal, self._model, self._run)

    def _run(self, clips: Sequence[Floats]) -> Iterable[tuple[int, Floats]]:
        return ((index, hidden) for index, _, hidden in self._model.encode(clips, self._depth))


class Posteriorgram:
    """A ``Transform`` from audio to a CTC model's probabilities. A phone model's are phonetic.

    Args:
        model: A CTC model's hub name or folder, or a profile.
        device: ``cpu``, ``cuda`` or ``cuda:N``. The default is CUDA if there is one.
        exact: Run in float32, instead of as fast as the device can.

    Attributes:
        vocabulary: What the columns mean.
    """

    def __init__(
        self,
        model: str | PathLike[str] = DEFAULT_MODEL,
        device: str | None = None,
        *,
        exact: bool = False,
    ) -> None:
        from dysarthric.models import wav2vec2_ctc

        self._model = wav2vec2_ctc.load(model, exact=exact, device=device)
        self.vocabulary = self._model.vocabulary

    def __call__(self, signal: Signal) -> Signal:
        """Shape (frames, tokens) at the model's frame rate. Each frame sums to 1."""
        log_probs = _in_windows(signal, self._model, self._model.log_probs)
        return Signal(np.exp(log_probs.data), log_probs.rate)


def _in_windows(
    signal: Signal,
    model: "CTCModel",
    run: Callable[[Sequence[Floats]], Iterable[tuple[int, Floats]]],
) -> Signal:
    """Every frame of the audio, pauses included, heard a bounded stretch at a time."""
    audio, rate = conform(signal, model.sample_rate), model.sample_rate / model.hop
    if len(audio) < model.shortest:
        ((_, frames),) = run([np.zeros(model.shortest, np.float32)])  # Only to learn the width.
        return Signal(frames[:0], rate)
    cuts = windows(audio, model.hop, _WHOLE_SECONDS)
    parts = dict(run([audio.data[cut.samples] for cut in cuts]))
    frames = np.concatenate([parts.pop(index)[cut.frames] for index, cut in enumerate(cuts)])
    if np.isnan(frames).any():
        raise DysarthricError(
            f"the model gave NaN in {model.precision}; its weights may be damaged"
        )
    return Signal(frames, rate)
