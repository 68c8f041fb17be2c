from math import inf

import av
import numpy as np
import pytest
import soundfile

from dysarthric import audio
from dysarthric.audio import segments
from dysarthric.audio.segments import AudioSegment, Span
from dysarthric.errors import AudioError

RATE = 16_000


def glide(seconds, rate):
    """A synthetic rising tone, so that no two stretches are alike."""
    time = np.arange(seconds * rate) / rate
    return (0.3 * np.sin(2 * np.pi * (100 + 20 * time) * time)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.wav", "WAV"), ("a.flac", "FLAC"), ("a.sph", "NIST")]
)
@pytest.mark.parametrize(
    ("start", "end"), [(0, 1), (0.25, 0.5), (7.3125, 8.5), (9, inf), (9, 10.2)]
)
def test_lossless_segments_are_exact(tmp_path, name, kind, start, end):
    soundfile.write(path := tmp_path / name, glide(10, RATE), RATE, "PCM_16", format=kind)
    expected = soundfile.read(path, dtype="float32")[0][
        int(start * RATE) : int(min(end, 10) * RATE)
    ]
    np.testing.assert_array_equal(AudioSegment(path, Span(start, end))().data, expected)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.mp3", "libmp3lame", 44_100), ("a.m4a", "aac", 16_000), ("a.opus", "libopus", 48_000)],
)
def test_compressed_segments_line_up_with_the_whole_file(tmp_path, name, codec, rate):
    with av.open(path := tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(glide(5, rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    whole = audio.read(path).data
    for start in (0, 0.51, 3.25):
        part = AudioSegment(path, Span(start, start + 1))().data
        expected = whole[round(start * RATE) :][:RATE]
        assert len(part) == RATE
        np.testing.assert_allclose(part[100:-100], expected[100:-100], atol=0.01)


def test_a_segment_reads_little_of_a_long_file(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "long.wav", np.zeros(600 * RATE, np.int16), RATE)
    sizes = []

    class Counting(segments.FileIO):
        def read(self, size):
            sizes.append(len(data := super().read(size)))
            return data

    monkeypatch.setattr("dysarthric.audio.ffmpeg.FileIO", Counting)
    assert AudioSegment(path, Span(590, 591))().duration == 1
    assert 0 < sum(sizes) < path.stat().st_size / 20


@pytest.mark.parametrize(
    ("span", "cause"),
    [
        (Span(2.2, 2.4), "past the end"),
        (Span(60, 61), "past the end"),
        (Span(1, 3), "past the end"),
        (Span(0, 1, 1), "channel"),
    ],
)
def test_a_segment_that_the_file_lacks_is_refused(tmp_path, span, cause):
    soundfile.write(path := tmp_path / "a.wav", glide(2, RATE), RATE)
    with pytest.raises(AudioError, match=cause):
        AudioSegment(path, span)()
