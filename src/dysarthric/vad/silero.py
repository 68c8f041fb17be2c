"""Speech probabilities from Silero VAD (MIT licence), evaluated with NumPy."""

from collections.abc import Iterator
from functools import cache
from importlib import metadata

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from dysarthric.signal import Floats

FRAME_SAMPLES = 512
"""Samples per output frame at 16 kHz."""

_CONTEXT_SAMPLES, _FFT_SIZE, _FFT_HOP = 64, 256, 128
_CONVOLUTION_STRIDES = (1, 2, 2, 1)
# Frames encoded per batch. A small batch bounds memory and lets the caller stop early.
_BATCH_FRAMES = 16


def iterate_speech_probabilities(samples: Floats) -> Iterator[float]:
    """Lazily yield the speech probability of each frame of 16 kHz audio, shape (samples,)."""
    from scipy.special import expit

    if not len(samples):
        return
    weights = _load_weights()
    padded = np.pad(samples, (_CONTEXT_SAMPLES, -len(samples) % FRAME_SAMPLES))
    frames = sliding_window_view(padded, _CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
    recurrent, output = weights["lstm_cell.weight_hh"], weights["final_conv.weight"].ravel()
    hidden = cell = np.zeros(len(output), np.float32)
    for start in range(0, len(frames), _BATCH_FRAMES):
        for projected in _encode_frames(frames[start : start + _BATCH_FRAMES]):
            gates = (projected + recurrent @ hidden).reshape(4, -1)
            input_gate, forget_gate, _, output_gate = expit(gates)
            cell = forget_gate * cell + input_gate * np.tanh(gates[2])
            hidden = output_gate * np.tanh(cell)
            yield float(expit(np.maximum(hidden, 0) @ output + weights["final_conv.bias"][0]))


def _encode_frames(frames: Floats) -> Floats:
    """Map samples (frames, 576) to the input terms of the LSTM's gates (frames, 512)."""
    weights = _load_weights()
    padded = np.concatenate([frames, frames[:, -2 : -2 - _CONTEXT_SAMPLES : -1]], axis=1)
    windows = sliding_window_view(padded, _FFT_SIZE, axis=1)[:, ::_FFT_HOP]
    # The basis is a windowed DFT, so its row for 0 Hz is the window.
    features = np.abs(np.fft.rfft(windows * weights["stft_conv.weight"][0, 0]))
    for layer, stride in enumerate(_CONVOLUTION_STRIDES, start=1):
        kernel, bias = weights[f"conv{layer}.weight"], weights[f"conv{layer}.bias"]
        zeros = np.zeros_like(features[:, :1])
        patches = sliding_window_view(np.hstack([zeros, features, zeros]), 3, axis=1)[:, ::stride]
        outputs = patches.reshape(-1, kernel[0].size) @ kernel.reshape(len(kernel), -1).T
        features = np.maximum(outputs + bias, 0).reshape(len(frames), -1, len(kernel))
    projected: Floats = features[:, 0] @ weights["lstm_cell.weight_ih"].T
    return projected + weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]


@cache
def _load_weights() -> dict[str, Floats]:
    # Importing silero_vad would call torch.set_num_threads(1) for the whole process.
    package = metadata.distribution("silero-vad")
    return load_file(str(package.locate_file("silero_vad/data/silero_vad_16k.safetensors")))
