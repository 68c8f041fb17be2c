import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy import ndimage

import dysarthric as dy
from dysarthric import video
from dysarthric.audio.segments import Span
from dysarthric.errors import AudioError
from dysarthric.fusion import inputs
from dysarthric.learned.lips import shrunk
from dysarthric.video import reading

pytest.importorskip("cv2")


@pytest.fixture(scope="module")
def pictures(data):
    with av.open(min((data / "grid" / "s1").iterdir())) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)][20:45]


def film(path, pictures, milliseconds=None, rotation=0, sound_from=None):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, bit_rate=4_000_000)
        stream.cctx.height, stream.cctx.width = pictures[0].shape
        stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        if sound_from is not None:
            sound = container.add_stream("pcm_s16le", 16_000, layout="mono")
            block = av.AudioFrame.from_ndarray(np.ones((1, 16_000), np.int16), "s16", "mono")
            block.sample_rate, block.pts = 16_000, 16 * sound_from
            container.mux(sound.encode(block))
        for at, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray")
            frame.pts = 40 * at if milliseconds is None else milliseconds[at]
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def plain(pictures, tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "plain.mp4", pictures)


def test_crops_have_the_line_between_the_lips_in_their_middle(plain):
    crops = video.MouthFile(plain)()
    assert (crops.data.shape, crops.rate) == ((25, 128, 128), 25)
    darkest_row = 24 + crops.data[:, 24:104, 40:88].mean(axis=(0, 2)).argmin()
    assert abs(darkest_row - 64) < 14


def test_a_phone_video_is_turned_upright(pictures, plain, tmp_path):
    sideways = film(tmp_path / "a.mp4", [np.rot90(each) for each in pictures], rotation=-90)
    assert np.abs(video.track_mouth(sideways).poses - video.track_mouth(plain).poses).max() < 4


def test_a_leaning_and_jerking_head_is_followed_and_levelled(pictures, plain, tmp_path):
    shifts = np.rint(15 * np.sin(np.arange(25) * 0.8)).astype(int)
    leaning = [
        ndimage.rotate(each, 25, reshape=False, order=1, mode="nearest") for each in pictures
    ]
    shaken = [np.roll(each, by, axis=1) for each, by in zip(leaning, shifts, strict=True)]
    track = video.track_mouth(film(tmp_path / "a.mp4", shaken))
    middle, turn = complex(*pictures[0].shape[::-1]) / 2, np.exp(-1j * np.radians(25))
    centres, edges = video.track_mouth(plain).poses.T
    assert np.abs(track.poses[:, 0] - ((centres - middle) * turn + middle + shifts)).max() < 8
    assert np.abs(np.angle(track.poses[:, 1] / (edges * turn), deg=True)).max() < 5


def test_frames_without_a_face_are_bridged_and_counted(pictures, tmp_path):
    dark = [each * (not 10 <= at < 15) for at, each in enumerate(pictures)]
    track = video.track_mouth(film(tmp_path / "a.mp4", dark))
    assert np.flatnonzero(track.bridged).tolist() == [10, 11, 12, 13, 14]
    assert np.abs(track.poses[12] - track.poses[9]).max() < 5
    faceless = film(tmp_path / "b.mp4", [np.full((64, 64), 90, np.uint8)] * 5)
    assert video.track_mouth(faceless).bridged.all()
    assert not video.MouthFile(faceless)().data.any()


@pytest.mark.parametrize(("sound_from", "shown"), [(0, [0, 0, 0, 1, 2, 2, 3]), (120, [1, 2, 2, 3])])
def test_uneven_pictures_go_on_the_clock_of_the_sound(tmp_path, sound_from, shown):
    blank = [np.zeros((32, 32), np.uint8)] * 6
    path = film(tmp_path / "a.mkv", blank, [80, 120, 160, 250, 290, 330], sound_from=sound_from)
    track = video.track_mouth(path)
    assert (track.rate, track.pictures[: len(shown)].tolist()) == (25, shown)


def test_what_is_no_video_is_named(tmp_path, plain):
    (tmp_path / "cut.mp4").write_bytes(plain.read_bytes()[:2000])
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile '{plain}'\n")
    for name in ("cut.mp4", "list.mp4", "missing.mp4"):
        assert not video.is_video(tmp_path / name)
        with pytest.raises(AudioError, match=name):
            video.track_mouth(tmp_path / name)
    long = film(tmp_path / "long.mkv", [np.zeros((32, 32), np.uint8)] * 2, [0, 700_000])
    with pytest.raises(AudioError, match="10 minutes"):
        video.track_mouth(long)


def test_importing_is_cheap():
    code = "import sys, dysarthric.video; sys.exit(bool({'av', 'cv2', 'torch'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "mpeg2video")],
)
def test_reordered_pictures_keep_their_times_in_a_file_and_in_its_spans(tmp_path, name, codec):
    with av.open(tmp_path / name, "w") as container:
        regular = {"x264-params": "b-adapt=0:scenecut=0"} if codec == "libx264" else {}
        options = {"g": "40", "bf": "3", **regular}
        stream = container.add_stream(codec, 25, options, width=32, height=32)
        for shade in range(250):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32), shade, np.uint8), "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    times, whole = zip(*reading.pictures(tmp_path / name), strict=True)
    np.testing.assert_allclose(times, np.arange(250) / 25, atol=1e-6)
    for first in (10, 79, 121, 225):
        span = Span(first / 25, first / 25 + 1)
        part = [picture for _, picture in reading.pictures(tmp_path / name, span)]
        shown = [part[at] for at in video.track_mouth(tmp_path / name, span).pictures]
        assert np.array_equal(shown, whole[first : first + 25])
    with pytest.raises(AudioError, match="past the video's end"):
        video.track_mouth(tmp_path / name, Span(11, 12))


def test_the_limit_is_on_the_span_and_not_on_its_file(tmp_path):
    times = [0, *range(700_000, 700_400, 40)]
    long = film(tmp_path / "long.mkv", [np.zeros((32, 32), np.uint8)] * len(times), times)
    assert video.is_video(str(long))
    assert len(video.MouthFile(long, Span(700, 700.2))()) == 5


@pytest.mark.parametrize("columns", ["audio", "audio,video", "audio,Video path"])
def test_a_manifests_offset_cuts_the_lips(pictures, tmp_path, columns):
    path = film(tmp_path / "a.mkv", pictures, sound_from=0)
    (tmp_path / "a.wav").write_bytes(dy.audio.encode_wav(dy.audio.read(path)))
    files = "a.mkv" if columns == "audio" else "a.wav,a.mkv"
    (tmp_path / "a.csv").write_text(f"{columns},text,offset,duration\n{files},x,0.4,0.4\n")
    corpus = dy.load_corpus(tmp_path / "a.csv")
    clip = inputs.read(corpus[0], dy.fusion.Recipe().settled(corpus))
    whole = shrunk(video.MouthFile(path)().data)
    moves = [each - each.mean(axis=0) for each in (whole[at : at + 10] for at in range(16))]
    found = clip.other.data - clip.other.data.mean(axis=0)
    assert np.argmin([np.abs(each - found).mean() for each in moves]) == 10
