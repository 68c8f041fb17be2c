from importlib import metadata

import numpy as np
import onnxruntime
import pytest

import dysarthric as dy
from dysarthric.vad.silero import FRAME_SAMPLES, iterate_speech_probabilities


@pytest.mark.parametrize("sample_count", [0, 1, 512, 20_000])
def test_probabilities_match_the_published_onnx_model(sample_count):
    samples = dy.datasets.demo.load()[0].load().data[:sample_count]
    path = metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    session = onnxruntime.InferenceSession(str(path))
    padded = np.pad(samples, (64, -sample_count % FRAME_SAMPLES))
    state, expected = np.zeros((2, 1, 128), np.float32), []
    for start in range(0, sample_count, FRAME_SAMPLES):
        frame = padded[None, start : start + 64 + FRAME_SAMPLES]
        output, state = session.run(None, {"input": frame, "state": state, "sr": np.array(16_000)})
        expected.append(output.item())
    np.testing.assert_allclose(list(iterate_speech_probabilities(samples)), expected, atol=1e-4)
