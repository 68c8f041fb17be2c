import io
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from dysarthric import AudioError, audio
from dysarthric.audio.segments import AudioSegment, Span
from dysarthric.datasets import export, files, load_corpus

RATE = 16_000
SAMPLES = np.random.default_rng(0).integers(-9000, 9000, RATE + 1).astype(np.int16)
LIST_CHUNK = b"LIST" + struct.pack("<I", 18) + b"INFOINAM" + struct.pack("<I", 6) + b"title\0"
TRAILERS = [
    b"",
    LIST_CHUNK,
    LIST_CHUNK + b"id3 " + struct.pack("<I", 3) + b"\xff\x01\x02\0",
    b"TAG" + b"\xe9" * 125,
    b"ID3\3\0\0\0\0\1\0" + b"\xff" * 128,
]


def encode_wav(samples=SAMPLES, rate=RATE, **options):
    soundfile.write(buffer := io.BytesIO(), samples, rate, **{"format": "WAV", **options})
    return buffer.getvalue()


def set_sizes(content, data_size=None, riff_size=None):
    content, position = bytearray(content), content.index(b"data") + 4
    if data_size is not None:
        content[position : position + 4] = struct.pack("<I", data_size)
        riff_size = (position - 4 + data_size) % 2**32 if riff_size is None else riff_size
    content[4:8] = struct.pack("<I", riff_size)
    return bytes(content)


def decode_reference(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


@pytest.fixture(scope="module")
def read_bytes(tmp_path_factory):
    def write_and_read(content):
        path = tmp_path_factory.mktemp("riff") / "a.wav"
        path.write_bytes(content)
        return audio.read(path).data

    return write_and_read


@given(
    st.lists(
        st.tuples(
            st.integers(0, 15_000) | st.sampled_from([0, 0x7FFFF000, 0xFFFFFFFF, None]),
            st.sampled_from(TRAILERS),
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from(["PCM_16", "PCM_24", "PCM_32", "FLOAT"]),
)
def test_read_returns_all_audio_and_no_metadata(read_bytes, parts, subtype):
    content = encode_wav(SAMPLES[:RATE] / 2**15, subtype=subtype)
    joined = b"".join(
        (content if size is None else set_sizes(content, size)) + trailer for size, trailer in parts
    )
    assert np.array_equal(read_bytes(joined), np.tile(decode_reference(content), len(parts)))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "ULAW"])
@pytest.mark.parametrize(
    "trailer",
    [*TRAILERS, bytes(999), LIST_CHUNK[:-5], b"abcd" + struct.pack("<I", 2) + b"\xff\xff"],
    ids=range(8),
)
def test_read_ignores_trailer_after_correct_size(read_bytes, subtype, trailer):
    content = encode_wav(subtype=subtype)
    assert np.array_equal(read_bytes(content + trailer), decode_reference(content))


@pytest.mark.parametrize("riff_size", [0, 36, 1000, 50_000, 10**7])
def test_read_ignores_wrong_riff_size(read_bytes, riff_size):
    assert np.array_equal(read_bytes(set_sizes(encode_wav(), riff_size=riff_size)), SAMPLES / 2**15)


def test_read_ignores_overstated_data_size_if_riff_size_is_correct(read_bytes):
    content = encode_wav() + LIST_CHUNK
    assert np.array_equal(read_bytes(set_sizes(content, 10**5, len(content) - 8)), SAMPLES / 2**15)


def test_read_ignores_header_appended_by_streaming_writer(read_bytes):
    content = encode_wav()
    assert np.array_equal(read_bytes(set_sizes(content, 0) + content[:44]), SAMPLES / 2**15)


@pytest.mark.parametrize("options", [{"format": "RF64"}, {"format": "WAVEX"}, {"endian": "BIG"}])
def test_read_joins_wav_variants(read_bytes, options):
    assert np.array_equal(read_bytes(encode_wav(**options) * 2), np.tile(SAMPLES / 2**15, 2))


def test_read_joins_files_of_different_formats(read_bytes):
    tones = [np.sin(2 * np.pi * 200 * np.arange(rate) / rate) / 2 for rate in (RATE, 44_100)]
    content = encode_wav(tones[0]) + encode_wav(np.outer(tones[1], (1, 1)), 44_100, subtype="FLOAT")
    np.testing.assert_allclose(read_bytes(content)[50:-50], np.tile(tones[0], 2)[50:-50], atol=0.02)


@pytest.mark.parametrize("file_format", ["WAV", "AIFF", "AU", "W64"])
def test_read_accepts_file_short_by_milliseconds(read_bytes, file_format):
    content = encode_wav(format=file_format)
    assert np.array_equal(read_bytes(content[:-600])[:15_000], SAMPLES[:15_000] / 2**15)


@pytest.mark.parametrize(
    "content",
    [
        encode_wav()[:-4000],
        encode_wav() + encode_wav()[:9000],
        encode_wav()[:9000] + encode_wav(),
        encode_wav() + encode_wav()[:30],
    ],
    ids=range(4),
)
def test_read_reports_truncated_file(read_bytes, content):
    with pytest.raises(AudioError, match="cut off"):
        read_bytes(content)


def test_segment_reads_past_understated_size_and_across_files(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(set_sizes(encode_wav(), 100) + encode_wav())
    expected = np.tile(SAMPLES / 2**15, 2)[8000:24_000]
    assert np.array_equal(AudioSegment(path, Span(0.5, 1.5))().data, expected)
    with pytest.raises(AudioError, match="past the end"):
        AudioSegment(path, Span(1.5, 3))()


def test_corpus_keeps_small_streamed_file_and_exports_correct_header(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(set_sizes(encode_wav(SAMPLES[:8000]), 100))
    (tmp_path / "a.txt").write_text("fig")
    assert files.usable_copy([path], []) == path
    export(load_corpus(tmp_path), tmp_path / "exported", "nemo")
    assert soundfile.info(load_corpus(tmp_path / "exported")[0].path).frames == 8000


@pytest.mark.parametrize("container", ["FLAC", "AIFF", "AU", "W64", "NIST"])
def test_other_containers_are_read_whole_when_concatenated(tmp_path, container):
    parts = [SAMPLES[:4000], SAMPLES[4000:9000], SAMPLES[9000:RATE]]
    path = tmp_path / "joined"
    path.write_bytes(b"".join(encode_wav(part, format=container) for part in parts))
    assert np.array_equal(audio.read(path).data, SAMPLES[:RATE] / 2**15)
    segment = AudioSegment(path, Span(0.125, 0.75))()
    assert np.array_equal(segment.data, SAMPLES[2000:12_000] / 2**15)
