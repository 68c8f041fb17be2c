import csv
import signal

import pytest
from hypothesis import settings

import dysarthric

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def torgo_reference(data):
    """Each usable TORGO clip's prompt and its transcript by transformers."""
    with (data / "torgo_reference.csv").open(newline="") as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="session")
def fast():
    """The default model under the default preset."""
    return dysarthric.load_recognizer(device="cpu")


@pytest.fixture(scope="session")
def exact():
    """The default model under ``exact``."""
    return dysarthric.load_recognizer(preset="exact", device="cpu")
