"""The stored examples must always open, and a newer version of any format is refused.

Never change a folder in ``formats``: a new version gets a new folder.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import dysarthric as dy
from dysarthric import storage
from dysarthric.commands.profile import Profile
from dysarthric.datasets import fetching
from dysarthric.experiments.journal import Journal
from dysarthric.learned.denoising import Denoiser
from dysarthric.training.checkpoint import Checkpoint

FORMATS = Path(__file__).parent / "formats"
NEWER = "format version 2 is newer than this release's 1; upgrade dysarthric$"


def stored(folder, name="expected.json"):
    return json.loads((folder / name).read_bytes())


def check_recognizer(folder):
    recognizer, expected = dy.load_recognizer(folder, preset="exact"), stored(folder)
    sweep = dy.Signal(np.sin(np.arange(4000) ** 2 / 9000), 16_000)
    (heard,) = getattr(recognizer, "_recognizer", recognizer).emissions([sweep])
    np.testing.assert_allclose(heard.log_probs, expected["log_probs"], atol=2e-3)
    lineage = recognizer.origin.checkpoint.lineage
    assert [lineage.tempo, len(lineage.phrases), len(lineage.recordings)] == expected["lineage"]


def check_converter(folder):
    converter = dy.conversion.Converter.load(folder, device="cpu")
    cepstra = converter.analyze(dy.datasets.demo.load()[0].load()).cepstra
    assert cepstra[40:200:40, :4] == pytest.approx(np.array(stored(folder)["cepstra"]), abs=0.005)


def check_evaluation(folder):
    result, expected = dy.Evaluation.load(folder), stored(folder, "results.json")
    assert result.wer == expected["overall"]["wer"] > 0
    assert result.protocol.settings == expected["protocol"]["settings"] != {}
    assert len(result.unreadable) == len(result.skipped) == 1


# What the last four compute is checked with the other tests of their features.
EXAMPLES = {
    "model-1": ("training.json", check_recognizer),
    "profile-1": ("profile.json", check_recognizer),
    "converter-1": ("converter.json", check_converter),
    "evaluation-1": ("results.json", check_evaluation),
    "commands-1": ("commands.json", Profile.read),
    "denoiser-1": ("denoiser.json", Denoiser.load),
    "fusion-1": ("fusion.json", dy.fusion.load_recognizer),
    "inverter-1": ("inverter.json", dy.inversion.Inverter.load),
}


@pytest.mark.parametrize("name", sorted(path.name for path in FORMATS.glob("*-*")))
def test_an_example_opens_and_a_newer_version_is_refused(name, tmp_path):
    record, check = EXAMPLES[name]
    folder = shutil.copytree(FORMATS, tmp_path / "formats") / name
    check(folder)
    (folder / record).write_text(json.dumps(stored(folder, record) | {"format_version": 2}))
    with pytest.raises(dy.FileError, match=NEWER):
        check(folder)


def save_checkpoint(folder):
    with (checkpoint := Checkpoint(folder)).locked():
        checkpoint.save({}, {"weight": torch.ones(1)})


journal = partial(Journal, settings={}, overwrite=False)
URL = "http://127.0.0.1/F.tar.bz2"
WORKING_FILES = {
    "checkpoint": (save_checkpoint, lambda folder: Checkpoint(folder).record()),
    "journal": (journal, journal),
    "export": (
        lambda folder: dy.datasets.export(dy.datasets.demo.load()[:1], folder, "nemo"),
        dy.load_corpus,
    ),
    "partial download": (
        lambda folder: fetching._write_note(folder / "F", URL, None, 0),
        lambda folder: fetching._read_note(folder / "F", URL),
    ),
}


@pytest.mark.parametrize("name", WORKING_FILES)
def test_a_newer_working_file_is_refused(name, tmp_path, monkeypatch):
    write, read = WORKING_FILES[name]
    stamped = storage.stamped
    with monkeypatch.context() as patch:
        for module in (storage, storage.documents):
            patch.setattr(module, "stamped", lambda kind, _, content: stamped(kind, 2, content))
        write(tmp_path / "out")
    with pytest.raises(dy.FileError, match=NEWER):
        read(tmp_path / "out")


def test_a_model_that_is_replaced_after_it_was_found_is_refused(tmp_path):
    from dysarthric.models.checkpoint import Checkpoint

    files = {path.name: path.read_bytes() for path in (FORMATS / "model-1").iterdir()}
    storage.write_files(tmp_path, files)
    found = Checkpoint.find(tmp_path)
    storage.write_files(tmp_path, files, overwrite=True)
    assert found.weights()
    storage.write_files(tmp_path, {"training.json": files["training.json"] + b" "}, overwrite=True)
    with pytest.raises(dy.DysarthricError, match="replaced while"):
        found.weights()
