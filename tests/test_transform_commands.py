import shutil
import subprocess
import sys

import numpy as np
import pytest

import dysarthric as dy
from dysarthric.cli import main
from dysarthric.datasets import batch


@pytest.fixture
def folder(tmp_path, data):
    (tmp_path / "in" / "day").mkdir(parents=True)
    for name, path in zip(["a", "day/b"], sorted((data / "digits").glob("*_0.*")), strict=False):
        shutil.copy(path, tmp_path / "in" / f"{name}{path.suffix}")
    return tmp_path / "in"


@pytest.mark.parametrize("kind", ["npy", "csv"])
def test_features_of_a_folder_are_those_of_the_library(folder, tmp_path, kind):
    methods = ["--method", "fbank bands=40", "--method", "pitch", "--format", kind]
    assert main(["features", str(folder), "--out", str(tmp_path / "out"), *methods]) == 0
    clip, path = dy.audio.read(next(folder.glob("day/b.*"))), tmp_path / "out" / "day" / f"b.{kind}"
    expected = np.hstack(
        [dy.features.log_filterbank(clip, bands=40).data, dy.features.METHODS["pitch"](clip).data]
    )
    written = np.load(path) if kind == "npy" else np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(written, expected, rtol=1e-6)


def test_enhance_names_a_bad_file_and_does_the_rest(folder, tmp_path, capsys):
    (bad := tmp_path / "bad.wav").write_text("not audio")
    good, out = next(folder.glob("a.*")), tmp_path / "out"
    command = ["enhance", str(bad), str(good), "--out", str(out), "--method", "wiener"]
    assert main(command) == 1
    assert "bad.wav" in capsys.readouterr().err
    expected = dy.enhancement.wiener(dy.audio.read(good)).data
    np.testing.assert_allclose(dy.audio.read(out / "a.wav").data, expected, atol=1e-4)
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err


def test_an_input_is_never_replaced(folder, capsys):
    assert main(["enhance", str(folder), "--out", str(folder), "--overwrite"]) == 1
    assert "holds an input" in capsys.readouterr().err


def test_naming_methods_loads_nothing_that_they_do_not_need():
    code = (
        "import sys, dysarthric as dy; dy.learned.feature_transform(['mfcc']);"
        "dy.learned.enhancement_transform(['rate']); dy.augmentation.METHODS;"
        "print(*{'scipy.signal', 'scipy.ndimage', 'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_another_method_adds_nothing_to_an_interrupted_run(folder, tmp_path):
    out = tmp_path / "out"
    _, first = batch.write_each(lambda _: b"a", [folder], out, "npy", overwrite=False, run=map)
    next(first)
    left = set(out.rglob("*"))
    with pytest.raises(dy.FileError, match="already exists"):
        list(batch.write_each(lambda _: b"b", [folder], out, "npy", overwrite=False)[1])
    assert set(out.rglob("*")) == left
