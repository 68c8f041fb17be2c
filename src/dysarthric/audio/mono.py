"""Mixing and resampling, a block at a time."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from dysarthric._utils import pcm
from dysarthric.audio.source import BLOCK_SAMPLES, Source, UnusableAudioError
from dysarthric.errors import DysarthricError
from dysarthric.signal import Floats, Signal

SPEECH_RATE = 16_000
"""The sample rate that speech models expect, in Hz."""

MAX_CHANNELS = 64
_MAX_SAMPLE = 2.0**32  # Admits unscaled integers, and keeps sums of squares finite in float32.
_DEAD_POWER = 0.01  # Relative to the loudest channel: 20 dB down.
_OPPOSED_CORRELATION = -0.3


def conform(signal: Signal, rate: int = SPEECH_RATE) -> Signal:
    """Turn audio of shape (samples,) or (samples, channels) into mono at ``rate`` Hz.

    Channels are averaged, except that a dead one does not lower the level, and one of opposite
    polarity is inverted first, so that it does not cancel the speech. Floats that hold
    unscaled PCM values, such as ±32768, are scaled to ±1.

    Raises:
        DysarthricError: The shape is wrong, or a sample is NaN or infinite.
    """
    data = signal.data
    if data.ndim == 1 and signal.rate == rate:
        scale = pcm.infer_scale(data, *get_sample_range(data))
        return signal if scale == pcm.UNIT_SCALE else Signal(scale.normalize_samples(data), rate)
    columns = data[:, None] if data.ndim == 1 else data
    if columns.ndim != 2 or not 0 < columns.shape[1] <= MAX_CHANNELS:
        raise DysarthricError(
            f"audio must have shape (samples,) or (samples, channels) with 1 to {MAX_CHANNELS} "
            f"channels, but got {data.shape}; transpose it if channels come first"
        )
    step = BLOCK_SAMPLES // columns.shape[1]
    blocks = [columns[start : start + step] for start in range(0, len(columns), step)]
    return to_mono(Source(signal.rate, signal.duration, lambda: iter(blocks)), rate)


def to_mono(source: Source, rate: float) -> Signal:
    """Mix and resample a source, in little more memory than the result takes."""
    # One mix and one scale serve the whole recording. The first block nearly always predicts them,
    # which saves decoding twice.
    mixer = _Mixer()
    samples = _join(_resample(map(mixer, source.blocks()), source.rate, rate))
    if (corrected := mixer.build_corrected_mixer()) is not None:
        del samples
        samples = _join(_resample(map(corrected, source.blocks()), source.rate, rate))
    return Signal(samples, rate)


def get_sample_range(samples: Floats) -> tuple[float, float]:
    """Return the minimum and the maximum, which are 0 for no samples.

    Raises:
        UnusableAudioError: A sample is NaN, infinite or beyond ±2**32.
    """
    low, high = (float(samples.min()), float(samples.max())) if samples.size else (0.0, 0.0)
    # NaN fails both comparisons, and unlike isfinite they need no second array.
    if not (low >= -_MAX_SAMPLE and high <= _MAX_SAMPLE):
        raise UnusableAudioError("the audio has NaN, infinite or absurdly large samples")
    return low, high


class _Mixer:
    """Scales and mixes blocks, by default as suits the first, and measures what suits them all."""

    def __init__(self, weights: Floats | None = None, scale: pcm.SampleScale | None = None) -> None:
        self._weights, self._scale = weights, scale
        self._scatter: NDArray[np.float64] = np.zeros(())
        self._widest_scale = pcm.UNIT_SCALE

    def __call__(self, block: Floats) -> Floats:
        scale = pcm.infer_scale(block, *get_sample_range(block))
        self._widest_scale = max(self._widest_scale, scale)
        self._scale = self._scale or scale
        block = self._scale.normalize_samples(block)
        if block.shape[1] == 1:
            return block[:, 0]
        channels = block.T.copy()
        centred = channels - channels.mean(axis=1, keepdims=True)
        self._scatter = self._scatter + np.einsum("it,jt->ij", centred, centred)
        if self._weights is None:
            self._weights = _channel_weights(self._scatter)
        mixed: Floats = np.einsum("i,it->t", self._weights, channels)
        return mixed

    def build_corrected_mixer(self) -> "_Mixer | None":
        """Return the mixer that suits all blocks so far, or ``None`` if this one does."""
        weights = None if self._weights is None else _channel_weights(self._scatter)
        has_same_weights = weights is None or np.array_equal(weights, np.asarray(self._weights))
        if has_same_weights and self._scale in (None, self._widest_scale):
            return None
        return _Mixer(weights, self._widest_scale)


def _channel_weights(scatter: NDArray[np.float64]) -> Floats:
    power = scatter.diagonal()
    live = power >= _DEAD_POWER * power.max()
    first = live.argmax()
    opposed = live & (scatter[first] < _OPPOSED_CORRELATION * np.sqrt(power * power[first]))
    # A dead channel stays in the sum, in case it is a second speaker who says little.
    weights: Floats = (np.where(opposed, -1, 1) / live.sum()).astype(np.float32)
    return weights


def _resample(blocks: Iterator[Floats], source_rate: float, rate: float) -> Iterator[Floats]:
    if source_rate == rate:
        yield from blocks
        return
    import soxr

    head = list(islice(blocks, 2))
    if len(head) == 1:  # Unlike a stream, this lets other threads run while it designs its filter.
        yield soxr.resample(head[0], source_rate, rate)
        return
    stream = soxr.ResampleStream(source_rate, rate, num_channels=1)
    yield from map(stream.resample_chunk, chain(head, blocks))
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


def _join(blocks: Iterator[Floats]) -> Floats:
    first, second = next(blocks, np.empty(0, np.float32)), next(blocks, None)
    if second is None:
        return first
    joined = bytearray()  # It grows in place, where concatenating would need twice the memory.
    for block in chain((first, second), blocks):
        joined += np.ascontiguousarray(block).data
    return np.frombuffer(joined, np.float32)
