import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--rehearse", action="store_true", help="run the cuda tests on the CPU")


def pytest_configure():
    from dysarthric import hub

    # Reference implementations download through transformers, bypassing hub.downloading.
    hub.clamp_timeouts()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not item.config.getoption("rehearse"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    """The device of a test that is marked ``cuda``: the CPU in a rehearsal."""
    return "cpu" if pytestconfig.getoption("rehearse") else "cuda"


@pytest.fixture
def device(request, gpu):
    """For a parameter that is marked ``indirect``, so that a rehearsal can replace ``cuda``."""
    return gpu if request.param == "cuda" else request.param


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which their terms keep out of the repository."""
    default = Path(__file__).parents[1] / "shared" / "data"
    folder = Path(os.environ.get("DYSARTHRIC_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"no real recordings at {folder}; set DYSARTHRIC_DATA")
    return folder
