"""Whether a program really did its job. Each check takes the job's names, with ``printed``."""

import json
import math
from pathlib import Path

import jiwer
import numpy as np
import soundfile

# Stock models get about a third of these speakers' letters wrong, and silence would get all.
_WORST_CER = 0.8


def says(text):
    def check(run):
        wanted = text.format(**vars(run))
        assert wanted in run.printed.lower(), f"did not print {wanted!r}"

    return check


def lines(run):
    found = len(run.printed.splitlines())
    assert found == len(run.files), f"{found} lines for {len(run.files)} files"


def heard(run):
    texts = [line.rpartition("\t")[2].lower() for line in run.printed.splitlines()]
    if len(texts) == len(run.texts):
        errors = jiwer.cer(run.texts, texts)
    else:
        errors = jiwer.cer(" ".join(run.texts), " ".join(texts))
    assert errors < _WORST_CER, f"{errors:.0%} of letters are wrong"


def each_heard(run):
    lines(run)
    heard(run)


def spotted(run):
    said = set(run.texts) & set(run.phrases)
    assert any(phrase in run.printed for phrase in said), "no command was heard"


def enrolled(run):
    stored("commands.json", "examples.safetensors")(run)
    record = Path(run.out, "commands.json").read_text()
    assert all(f'"{text}"' in record for text in run.texts), "a phrase is missing"


def stored(*names):
    def check(run):
        for path in (Path(run.out, name) for name in names):
            assert path.is_file() and path.stat().st_size > 100, f"no {path.name}"
            if path.suffix == ".json":
                json.loads(path.read_bytes())

    return check


reported = stored("results.json", "report.html")


def scored(run):
    reported(run)
    overall = json.loads(Path(run.out, "results.json").read_bytes())["overall"]
    assert overall["takes"] == run.count, f"{overall['takes']} of {run.count} takes were scored"
    assert overall["cer"] < _WORST_CER, f"{overall['cer']:.0%} of letters are wrong"


def printed_number(run):
    assert math.isfinite(float(run.printed.splitlines()[-1])), "the last line is not finite"


def written(suffix, each=1):
    """So many files for each input, of which the first holds varying, finite values."""
    read = {
        "wav": lambda path: soundfile.read(path)[0],
        "npy": np.load,
        "csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:],
    }[suffix]

    def check(run):
        paths = sorted(Path(run.out).rglob(f"*.{suffix}"))
        assert len(paths) == each * run.count, f"{len(paths)} files for {run.count} inputs"
        values = read(paths[0])
        assert np.isfinite(values).all() and np.ptp(values), f"{paths[0].name} holds nothing"

    return check


def listed(name):
    def check(run):
        found = len(Path(run.out, name).read_text().splitlines())
        assert found == run.count, f"{name} lists {found} of {run.count}"

    return check
