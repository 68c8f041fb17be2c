"""From chunks of any size, rate and sample type to equal blocks of 16 kHz mono."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dysarthric._utils import pcm
from dysarthric.audio.mono import MAX_CHANNELS, SPEECH_RATE, get_sample_range
from dysarthric.errors import DysarthricError
from dysarthric.limits import Limits
from dysarthric.signal import Floats

Chunk: TypeAlias = NDArray[Any] | bytes | bytearray | memoryview
"""Floats or integers of any width, shape (samples,) or (samples, channels); or mono
little-endian 16-bit PCM."""

RATES = Limits("the rate in Hz", pcm.MIN_AUDIO_RATE, 768_000)
_RESAMPLED_SECONDS = 0.02


class Blocks:
    """Converts a stream so that the result does not depend on how it was divided.

    Args:
        rate: The stream's, in Hz.
        size: Samples in each block at 16 kHz.
    """

    def __init__(self, rate: float, size: int) -> None:
        RATES.check(rate)
        self._half_sample = b""
        self._input = _Divider(round(rate * _RESAMPLED_SECONDS))
        self._output = _Divider(size)
        self._scale = pcm.UNIT_SCALE
        self._is_int32 = self._has_fractions = self._exceeds_int16 = False
        self._resampler = None
        if rate != SPEECH_RATE:
            import soxr

            self._resampler = soxr.ResampleStream(rate, SPEECH_RATE, num_channels=1)

    def feed(self, chunk: Chunk) -> Iterator[Floats]:
        """The blocks that this chunk completes. A chunk that is refused changes nothing."""
        samples = self._mono(chunk)
        if self._resampler is None:
            yield from map(self._normalize_block, self._output.feed(samples))
            return
        for piece in self._input.feed(samples):
            yield from self._output.feed(
                self._resampler.resample_chunk(self._normalize_block(piece))
            )

    def flush(self) -> Iterator[Floats]:
        """The remaining blocks, the last of which may be short."""
        self._half_sample = b""
        if self._resampler is None:
            rest = self._normalize_block(self._output.rest())
        else:
            last_piece = self._normalize_block(self._input.rest())
            yield from self._output.feed(self._resampler.resample_chunk(last_piece, True))
            self._resampler.clear()
            rest = self._output.rest()
        if len(rest):
            yield rest

    def _normalize_block(self, samples: Floats) -> Floats:
        """Scale by the widest format so far. Blocks are fixed, so chunk sizes play no part."""
        low, high = get_sample_range(samples)
        peak = max(-low, high)
        if self._is_int32 and not self._exceeds_int16 and peak:
            # Quiet 32-bit audio would pass for 24-bit audio, so only 16-bit values are detected.
            if peak <= 2**-16 and not pcm.is_integral(samples * np.float32(2**23)):
                return samples * np.float32(2**16)
            self._exceeds_int16 = True
        self._scale = max(self._scale, pcm.infer_scale(samples, low, high))
        if self._scale == pcm.UNIT_SCALE and not self._has_fractions:
            self._has_fractions = not pcm.is_integral(samples)
            if not self._has_fractions:  # 16-bit dither, before the first sound shows the scale.
                return pcm.INT16_SCALE.normalize_samples(samples)
        return self._scale.normalize_samples(samples)

    def _mono(self, chunk: Chunk) -> Floats:
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = self._half_sample + bytes(chunk)
            chunk = np.frombuffer(data, "<i2", len(data) // 2)
            self._half_sample = data[chunk.nbytes :]
        array = np.asarray(chunk)
        if array.dtype.kind not in "iuf":
            given = array.dtype if isinstance(chunk, np.ndarray) else type(chunk).__name__
            raise DysarthricError(
                f"a chunk must be an array of floats or integers, or PCM16 bytes, not {given}"
            )
        if array.ndim != 1 and not (array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS):
            raise DysarthricError(
                f"a chunk must have shape (samples,) or (samples, channels), but got {array.shape}"
            )
        # 64-bit integers are the default type and imply no scale, so they are treated as floats.
        has_pcm_dtype = array.dtype.kind != "f" and array.itemsize <= 4
        scale = pcm.get_dtype_scale(array.dtype) if has_pcm_dtype else pcm.UNIT_SCALE
        samples = scale.normalize_samples(array)
        if samples.ndim == 2:
            # Channel by channel, since the order in which mean() adds depends on the shape.
            samples = sum(samples.T[1:], samples.T[0]) / samples.shape[1]
        get_sample_range(samples)
        self._is_int32 = scale == pcm.INT32_SCALE
        return samples


class _Divider:
    """Divides samples into pieces of one size. It keeps no view of the caller's buffer."""

    def __init__(self, size: int) -> None:
        self._piece = np.empty(size, np.float32)
        self._filled = 0

    def feed(self, samples: Floats) -> Iterator[Floats]:
        while len(samples):
            taken = samples[: len(self._piece) - self._filled]
            self._piece[self._filled : self._filled + len(taken)] = taken
            self._filled += len(taken)
            samples = samples[len(taken) :]
            if self._filled == len(self._piece):
                yield self.rest()

    def rest(self) -> Floats:
        filled, self._filled = self._filled, 0
        return self._piece[:filled].copy()
