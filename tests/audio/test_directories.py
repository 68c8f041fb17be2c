from pathlib import Path

import pytest

from dysarthric.cli.each import expand_directories
from dysarthric.errors import FileError


def test_expand_directories_lists_recordings_recursively(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips/day 2").mkdir(parents=True)
    with pytest.raises(FileError, match="no audio or video file"):
        expand_directories(["clips"])
    for name in ("b.WAV", "b.txt", "._b.wav", "day 2/a.m4a"):
        Path("clips", name).touch()
    actual = expand_directories(["absent.wav", "clips"])
    assert list(map(Path, actual)) == [
        *map(Path, ["absent.wav", "clips/b.WAV", "clips/day 2/a.m4a"])
    ]
