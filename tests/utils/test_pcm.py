import numpy as np
import pytest
import soundfile

import dysarthric as dy
from dysarthric import Signal, audio, augmentation, features
from dysarthric.audio.blocks import Blocks

RATE = 16_000
PCM16 = np.rint(dy.datasets.demo.load()[0].load().data[:RATE] * 2**15).astype(np.int16)
EXPECTED = PCM16 / np.float32(2**15)
WIDE = PCM16.astype(np.int64)
STREAMABLE = {
    "int8": (PCM16 >> 8).astype(np.int8),
    "uint8": ((PCM16 >> 8) + 128).astype(np.uint8),
    "int16": PCM16,
    "big-endian int16": PCM16.astype(">i2"),
    "uint16": (WIDE + 2**15).astype(np.uint16),
    "int32": (WIDE << 16).astype(np.int32),
    "uint32": ((WIDE << 16) + 2**31).astype(np.uint32),
    "16 bits in int32": PCM16.astype(np.int32),
    "16 bits in int64": WIDE,
    "16 bits in float32": PCM16.astype(np.float32),
    "32 bits in float64": (WIDE << 16).astype(np.float64),
    "stereo int16": np.stack([PCM16, PCM16], axis=1),
}
ENCODINGS = STREAMABLE | {
    "list": PCM16.tolist(),
    "int64": WIDE << 48,
    "24 bits in int32": ((WIDE << 8) + 1).astype(np.int32),
    "24 bits in float32": EXPECTED * 2**23,
    "unsigned 16 bits in float32": (WIDE + 2**15).astype(np.float32),
    "scaled by 32767": EXPECTED * 32767,
    "stereo float": np.stack([PCM16, PCM16], axis=1).astype(np.float32),
}


def assert_expected_samples(samples, name):
    np.testing.assert_allclose(samples, EXPECTED, atol=2**-7 if "int8" in name else 2**-15)


@pytest.mark.parametrize("name", ENCODINGS)
def test_conform_scales_every_encoding(name):
    assert_expected_samples(audio.conform(Signal(ENCODINGS[name], RATE)).data, name)


@pytest.mark.parametrize("name", STREAMABLE)
@pytest.mark.parametrize("rate", [RATE, 48_000])
def test_blocks_scale_every_encoding_for_any_chunk_size(name, rate):
    def convert_stream(samples, chunk_count):
        blocks = Blocks(rate, 320)
        converted = [b for c in np.array_split(samples, chunk_count) for b in blocks.feed(c)]
        return np.concatenate([*converted, *blocks.flush()])

    actual = convert_stream(STREAMABLE[name], 1)
    assert np.array_equal(actual, convert_stream(STREAMABLE[name], 401))
    tolerance = 2**-6 if "int8" in name else 2**-15
    np.testing.assert_allclose(actual, convert_stream(EXPECTED, 1), atol=tolerance)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize(
    "transform",
    [
        features.mfcc,
        lambda clip: augmentation.change_tempo(clip, 1.5),
        lambda clip: augmentation.change_speed(clip, 1.5),
        lambda clip: augmentation.change_volume(clip, -20),
        dy.enhancement.METHODS["wiener"],
    ],
)
def test_transforms_ignore_sample_encoding(transform, dtype):
    actual = transform(Signal(PCM16.astype(dtype), RATE))
    assert np.array_equal(actual.data, transform(Signal(EXPECTED, RATE)).data)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32])
@pytest.mark.parametrize(("shape", "rate"), [((240,), 100), ((40, 6), 1250), ((4, 6, 10), 25)])
def test_signal_keeps_values_of_features_and_tracks(dtype, shape, rate):
    values = np.arange(240).reshape(shape).astype(dtype)
    assert np.array_equal(Signal(values, rate).data, values)


def test_conform_keeps_level_of_loud_quiet_and_spiked_floats():
    for samples in (EXPECTED * 30, EXPECTED / 1000, np.append(EXPECTED, np.float32(9000))):
        assert np.array_equal(audio.conform(Signal(samples, RATE)).data, samples)


def test_signal_keeps_level_of_quiet_int32():
    samples = (PCM16 // 1000).astype(np.int32) << 16
    assert np.array_equal(Signal(samples, RATE).data, samples / 2**31)


def test_read_applies_one_scale_to_whole_float_file(tmp_path):
    samples = np.concatenate([np.resize([0, 1, -1], 2**20), PCM16]).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", samples, RATE, subtype="FLOAT")
    assert np.array_equal(audio.read(tmp_path / "a.wav").data, samples / 2**15)
