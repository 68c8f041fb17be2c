import io
import os
import socket
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate, resample_poly

from dysarthric import AudioError, DysarthricError, Signal, audio

RATE = 16_000
SOUNDFILE_FORMATS = ["wav", "flac", "aiff", "au", "w64", "rf64", "nist", "caf", "ogg", "mp3"]
FFMPEG_FORMATS = {
    "voice.m4a": ("aac", 44_100, {}),
    "indexed_first.m4a": ("aac", 44_100, {"movflags": "faststart"}),
    "fragmented.mp4": ("aac", 48_000, {"movflags": "empty_moov", "frag_duration": "2000000"}),
    "voice.3gp": ("aac", 16_000, {}),
    "voice.aac": ("aac", 44_100, {}),
    "voice.webm": ("libopus", 48_000, {}),
    "voice.opus": ("libopus", 48_000, {}),
    "voice.mp3": ("libmp3lame", 44_100, {}),
    "mp3_inside.wav": ("libmp3lame", 44_100, {}),
    "voice.avi": ("libmp3lame", 44_100, {}),
}


def voice(seconds=3.0, rate=RATE):
    """A synthetic gliding vowel, the same at every rate."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * (150 * time + 6 * np.sin(2 * time))
    tone = sum(np.sin(k * phase) / k for k in range(1, 9))
    return (0.2 * tone * np.sin(np.pi * time / 1.5) ** 2).astype(np.float32)


def write(path, samples, rate=RATE, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, codec, rate, options, *, seconds=3.0, video_seconds=0):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout="mono") if codec else None
        if video_seconds:
            video = container.add_stream("mpeg4", rate=5, width=32, height=32)
            picture = np.zeros((32, 32, 3), np.uint8)
            for _ in range(5 * video_seconds):
                container.mux(video.encode(av.VideoFrame.from_ndarray(picture)))
            container.mux(video.encode(None))
        if stream:
            frame = av.AudioFrame.from_ndarray(voice(seconds, rate)[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, 0
            container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return path


def patch(path, offset, replacement):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(replacement)] = replacement
    path.write_bytes(content)


def cause(path):
    with pytest.raises(AudioError) as caught:
        audio.read(path)
    assert str(caught.value).startswith(f"{path}: ")
    return caught.value.cause


def assert_sounds_like(signal, expected):
    assert signal.rate == RATE
    assert signal.duration == pytest.approx(len(expected) / RATE, abs=0.1)
    # The best lag, since some containers do not record their codec's delay.
    assert correlate(signal.data, expected).max() / (expected @ expected) == pytest.approx(1, 0.1)
    assert np.linalg.norm(signal.data) == pytest.approx(np.linalg.norm(expected), 0.1)


def test_real_torgo_clips_give_exactly_soundfiles_samples(data, torgo_reference):
    for row in torgo_reference:
        expected, _ = soundfile.read(data / row["audio"], dtype="float32")
        assert np.array_equal(audio.read(data / row["audio"]).data, expected), row["audio"]


def test_real_mp3_and_video_files(data):
    for path in sorted((data / "cantonese" / "clips").glob("*.mp3"))[:5]:
        samples, rate = soundfile.read(path, dtype="float32")
        assert_sounds_like(audio.read(path), resample_poly(samples, RATE, rate))
    for path in sorted((data / "grid").rglob("*.mp4"))[:5]:
        assert audio.read(path).duration == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
def test_every_sample_type_gives_exactly_soundfiles_samples(tmp_path, subtype):
    path = write(tmp_path / "a.wav", voice(), subtype=subtype)
    assert np.array_equal(audio.read(path).data, soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000, 96_000])
def test_any_rate(tmp_path, rate):
    path = write(tmp_path / "a.wav", voice(rate=rate), rate)
    np.testing.assert_allclose(audio.read(path).data, voice(), atol=1e-3)
    assert audio.read(path, rate=None).rate == rate


def test_very_quiet_audio_keeps_its_detail(tmp_path):
    path = write(tmp_path / "a.wav", voice(rate=48_000) / 1000, 48_000, subtype="PCM_24")
    np.testing.assert_allclose(audio.read(path).data * 1000, voice(), atol=1e-3)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 1, -1, 0, 0, 1, 0, 0)])
def test_dead_and_inverted_channels_give_the_clean_audio(tmp_path, gains):
    channels = np.outer(voice(), gains)
    np.testing.assert_allclose(audio.conform(Signal(channels, RATE)).data, voice(), atol=1e-6)
    path = write(tmp_path / "a.wav", channels)
    np.testing.assert_allclose(audio.read(path).data, voice(), atol=1e-4)
    path = write(tmp_path / "a.caf", channels)
    np.testing.assert_allclose(audio.read(path).data, voice(), atol=1e-4)


@pytest.mark.parametrize("name", ["a.flac", "a.caf"])
def test_polarity_is_judged_on_the_whole_recording(tmp_path, name):
    late = np.concatenate([np.zeros(40 * RATE), voice()])
    path = write(tmp_path / name, np.outer(late, (1, -1)))
    np.testing.assert_allclose(audio.read(path).data, late, atol=1e-4)


def test_a_speaker_on_a_nearly_dead_channel_is_kept():
    channels = np.zeros((6 * RATE, 2))
    channels[: 3 * RATE, 0], channels[3 * RATE :, 1] = voice(), voice() / 50
    mixed = audio.conform(Signal(channels, RATE)).data
    np.testing.assert_allclose(mixed[3 * RATE :], voice() / 50, atol=1e-6)


@pytest.mark.parametrize("extension", SOUNDFILE_FORMATS)
def test_formats_that_soundfile_writes_whole_and_cut_off(tmp_path, extension):
    path = write(tmp_path / f"a.{extension}", voice())
    assert_sounds_like(audio.read(path), voice())
    os.truncate(path, path.stat().st_size * 7 // 10)
    assert "cut off" in cause(path)


@pytest.mark.parametrize("name", FFMPEG_FORMATS)
def test_phone_formats_whole_and_cut_off(tmp_path, name):
    path = encode(tmp_path / name, *FFMPEG_FORMATS[name])
    assert_sounds_like(audio.read(path), voice())
    os.truncate(path, path.stat().st_size * 7 // 10)
    assert "cut off" in cause(path)


def test_an_m4a_file_cut_between_packets(tmp_path):
    path = encode(tmp_path / "a.m4a", *FFMPEG_FORMATS["indexed_first.m4a"])
    with av.open(path) as container:
        boundary = [packet.pos for packet in container.demux()][60]
    os.truncate(path, boundary)
    assert "cut off" in cause(path)


def test_amr(tmp_path):
    path = tmp_path / "call.amr"
    path.write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 100)  # Frames of 20 ms.
    assert audio.read(path).duration == 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
def test_video_that_outlasts_its_sound(tmp_path, name):
    path = encode(tmp_path / name, "aac", 48_000, {}, video_seconds=5)
    assert_sounds_like(audio.read(path), voice())


def test_video_without_sound(tmp_path):
    assert "no audio" in cause(encode(tmp_path / "a.mp4", None, 0, {}, video_seconds=1))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.webm", "libopus", {"live": "1"}), ("a.mp3", "libmp3lame", {"write_xing": "0"})],
)
def test_streamed_files_that_state_no_length(tmp_path, name, codec, options):
    assert_sounds_like(audio.read(encode(tmp_path / name, codec, 48_000, options)), voice())


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_streamed_wav_with_a_placeholder_length(tmp_path, size):
    path = write(tmp_path / "a.wav", voice())
    expected, _ = soundfile.read(path, dtype="float32")
    patch(path, 4, struct.pack("<I", size))
    patch(path, 40, struct.pack("<I", size))
    assert np.array_equal(audio.read(path).data, expected)


def set_flac_length(path, samples):
    fields = int.from_bytes(path.read_bytes()[21:26]) >> 36 << 36
    patch(path, 21, (fields | samples).to_bytes(5))


def test_streamed_flac_without_a_length(tmp_path):
    path = write(tmp_path / "a.flac", voice())
    expected, _ = soundfile.read(path, dtype="float32")
    set_flac_length(path, 0)
    assert np.array_equal(audio.read(path).data, expected)


@pytest.mark.parametrize(
    ("name", "codec", "second_rate"),
    [("a.mp3", "libmp3lame", 24_000), ("a.opus", "libopus", 48_000)],
)
def test_files_joined_end_to_end_are_read_in_full(tmp_path, name, codec, second_rate):
    path = tmp_path / name
    parts = [encode(path, codec, rate, {}).read_bytes() for rate in (48_000, second_rate)]
    path.write_bytes(b"".join(parts))
    assert audio.read(path).duration == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("trailer", [b"TAG" + b"a" * 125, b"LYRICSBEGIN" + b"a" * 900, bytes(999)])
def test_tags_after_the_last_mp3_frame(tmp_path, trailer):
    path = encode(tmp_path / "a.mp3", *FFMPEG_FORMATS["voice.mp3"])
    path.write_bytes(path.read_bytes() + trailer)
    assert_sounds_like(audio.read(path), voice())


@pytest.mark.parametrize("name", ["voice.m4a", "voice.avi"])
def test_tags_that_are_not_utf8(tmp_path, name):
    path = encode(tmp_path / name, *FFMPEG_FORMATS[name])
    patch(path, path.read_bytes().index(b"Lavf"), "José".encode("cp1252"))
    assert audio.read(path).duration == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("name", ["A.WAV", "a.mp3", "a.raw", "a.m3u8", "a", "día 1 %d.wav"])
def test_the_content_decides_the_format(tmp_path, name):
    wav = write(tmp_path / "a.wav", voice())
    assert_sounds_like(audio.read(wav.rename(tmp_path / name)), voice())
    m4a = encode(tmp_path / "a.m4a", *FFMPEG_FORMATS["voice.m4a"])
    assert_sounds_like(audio.read(m4a.replace(tmp_path / name)), voice())


def test_unusable_files_name_their_cause(tmp_path):
    path = tmp_path / "a.wav"
    assert "no such file" in cause(path)
    assert "folder" in cause(tmp_path)
    assert "file name" in cause("a\0.wav")
    path.touch()
    assert "empty" in cause(path)
    path.write_text("These are notes.\n" * 100)
    assert "not audio" in cause(path)
    assert "no audio" in cause(write(path, np.zeros(0)))
    os.truncate(write(path, voice()), 44)
    assert "cut off" in cause(path)
    for bad in (np.nan, np.inf, -1e30):
        assert "NaN" in cause(write(path, np.append(voice(), bad), subtype="FLOAT"))


@pytest.fixture(scope="module")
def short_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    for extension in ("wav", "flac", "ogg", "mp3"):
        write(folder / f"a.{extension}", voice(1))
    encode(folder / "a.m4a", *FFMPEG_FORMATS["indexed_first.m4a"], seconds=1)
    encode(folder / "a.webm", *FFMPEG_FORMATS["voice.webm"], seconds=1)
    return sorted(folder.iterdir())


@given(st.integers(0, 400), st.binary(min_size=1, max_size=4), st.none() | st.integers(0, 2000))
def test_damage_gives_audio_or_an_audio_error(short_files, offset, junk, length):
    for original in short_files:
        path = original.with_name("damaged")
        path.write_bytes(original.read_bytes())
        patch(path, offset, junk)
        path.write_bytes(path.read_bytes()[:length])
        try:
            signal = audio.read(path, rate=None)
        except AudioError as error:
            assert error.path == path
        else:
            assert len(signal)
            assert np.isfinite(signal.data).all()


def test_playlists_and_url_like_names_open_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.aac", "aac", RATE, {})
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.aac"
        for target in ("other.aac", url):
            Path("a.m3u8").write_text(
                f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n"
            )
            Path("a.m4a").write_text(f"ffconcat version 1.0\nfile '{target}'\n")
            assert "not audio" in cause("a.m3u8")
            assert "not audio" in cause("a.m4a")
        for name in (url, "file:other.aac", "concat:other.aac|other.aac"):
            assert "no such file" in cause(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_header_past_the_limit_is_refused_before_decoding(tmp_path):
    path = write(tmp_path / "a.flac", voice())
    set_flac_length(path, audio.MAX_SECONDS * RATE + 1)
    assert "4 hours" in cause(path)


def test_the_limit_holds_without_a_stated_length(tmp_path):
    path = write(tmp_path / "a.flac", np.zeros(audio.MAX_SECONDS * 10 + 1), 10)
    set_flac_length(path, 0)
    with pytest.raises(AudioError, match="4 hours"):
        audio.read(path, rate=None)


@pytest.mark.parametrize("name", ["a.wav", "a.caf"])
def test_long_files_are_seamless_and_take_little_more_memory_than_the_result(tmp_path, name):
    samples = np.tile(voice(rate=48_000), 100)
    path = write(tmp_path / name, np.stack([samples, samples], axis=1), 48_000)
    tracemalloc.start()
    signal = audio.read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < signal.data.nbytes + 25e6  # Decoded whole, it would take 115 MB.
    assert np.abs(signal.data - soxr.resample(samples, 48_000, RATE)).max() < 1e-4


@pytest.mark.parametrize("shape", [(0,), (0, 2), (1,), (3, 1), (399, 2)])
def test_conform_takes_very_short_audio(shape):
    signal = audio.conform(Signal(np.zeros(shape), 8000))
    assert signal.data.shape == (2 * shape[0],)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((2, RATE)), "transpose"),
        (np.zeros((1, RATE)), "transpose"),
        (np.zeros((RATE, 2, 2)), "shape"),
        ([0, np.nan], "NaN"),
        ([[0, 0], [0, -np.inf]], "infinite"),
    ],
)
def test_conform_explains_bad_arrays(samples, message):
    with pytest.raises(DysarthricError, match=message):
        audio.conform(Signal(samples, RATE))


def test_encode_wav_round_trips_16_bit_audio_and_clips_the_rest():
    steps = np.arange(-(2**15), 2**15) / 2**15
    encoded = audio.encode_wav(Signal([*steps, 3, -3], 22_050))
    decoded, rate = soundfile.read(io.BytesIO(encoded))
    assert rate == 22_050
    assert np.array_equal(decoded, [*steps, steps[-1], -1])


def test_imports_no_decoder_until_one_is_needed():
    code = "import sys, dysarthric.audio; print({'av', 'soundfile', 'soxr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
