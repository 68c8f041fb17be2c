"""Processor time and peak memory of indexing, evaluating and scoring a large manifest.

The recordings are generated, a tenth of a second each, and the recogniser is a stand-in that costs
almost nothing, so what is measured is everything around a model. Each job is a fresh process.

    pytest benchmarks/test_scale.py -s

Each row has a file of its own, since parts of a few files would measure seeking instead. A disk
may take minutes to delete them all; ``--basetemp=/dev/shm/scale`` keeps them in 1 GB of memory.
"""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import wave
from functools import cache
from pathlib import Path

import dysarthric as dy

SIZES = (20_000, 200_000)
TAKES_A_SPEAKER = 200
SEVERITIES = ("control", "mild", "moderate", "severe")
JOBS = ("index", "evaluate", "score")


@cache
def vocabulary():
    rng = random.Random(0)
    return ["".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 9))) for _ in range(20_000)]


def texts(number):
    """Recording ``number``'s own sentence, what is heard in it, and a confidence."""
    rng, words = random.Random(number), vocabulary()
    said = rng.choices(words, k=rng.randint(1, 14))
    heard = [word if rng.random() < 0.7 else rng.choice(words) for word in said]
    return " ".join(said), " ".join(heard[: rng.choice((-1, 99, 99))]), round(rng.random(), 6)


class StandIn(dy.Recognizer):
    """Reads the recording's number from its first two samples."""

    settings = {"model": "stand-in", "preset": "custom"}  # noqa: RUF012

    def recognize(self, clips):
        halves = ([round(float(sample) * 2**15) for sample in clip.data[:2]] for clip in clips)
        return [dy.Transcript(*texts(high * 1000 + low)[1:]) for high, low in halves]


def generate(folder, sizes):
    """The recordings, and for each size a manifest and a table of transcripts."""
    with wave.open(silence := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(3200))
    head, tail = silence.getvalue()[:44], silence.getvalue()[48:]
    manifest, table = ["audio,speaker,severity,text"], ["id,speaker,severity,ref,hyp,confidence"]
    for number in range(max(sizes)):
        speaker = number // TAKES_A_SPEAKER
        (folder / f"S{speaker}").mkdir(exist_ok=True)
        mark = b"".join(half.to_bytes(2, "little") for half in divmod(number, 1000))
        (folder / f"S{speaker}/{number}.wav").write_bytes(head + mark + tail)
        said, heard, confidence = texts(number)
        labels = f"S{speaker},{SEVERITIES[speaker % 4]},{said}"
        manifest.append(f"S{speaker}/{number}.wav,{labels}")
        table.append(f"{number},{labels},{heard},{confidence}")
    for size in sizes:
        (folder / f"manifest-{size}.csv").write_text("\n".join(manifest[: size + 1]))
        (folder / f"table-{size}.csv").write_text("\n".join(table[: size + 1]))


def run(job, interface, folder, size):
    """One job, in this process."""
    source = f"{folder}/{'table' if job == 'score' else 'manifest'}-{size}.csv"
    out = f"{folder}/{job}-{interface}-{size}"
    if interface == "cli":
        from dysarthric.cli import main

        dy.load_recognizer = lambda **_: StandIn()
        assert not main(["inspect", source] if job == "index" else [job, source, "--out", out])
    elif job == "index":
        assert len(dy.load_corpus(source)) == int(size)
    elif job == "evaluate":
        dy.evaluate(StandIn(), dy.load_corpus(source), out=out)
    else:
        dy.score(source, out=out)


def measure(*arguments):
    """The processor seconds and peak megabytes of ``run`` in a new process."""
    command = [sys.executable, __file__, *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    run(*sys.argv[1:])
    # Unlike getrusage's figure, this does not start from the parent's.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([sum(os.times()[:2]), int(status["VmHWM"].split()[0]) * 1024 / 1e6]))
    sys.exit()

import pytest  # noqa: E402 (not part of what is measured)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    generate(made := tmp_path_factory.mktemp("scale"), SIZES)
    yield made
    shutil.rmtree(made)


@pytest.mark.parametrize("interface", ["python", "cli"])
@pytest.mark.parametrize("job", JOBS)
def test_time_and_memory_grow_no_faster_than_the_rows(folder, job, interface):
    small, large = (measure(job, interface, folder, size) for size in SIZES)
    for size, (seconds, megabytes) in zip(SIZES, (small, large), strict=True):
        print(f"\n{job:<9}{interface:<7}{size:>8,} rows {seconds:6.1f} s {megabytes:5.0f} MB")
    rows = SIZES[1] - SIZES[0]
    assert large[0] < 1.3 * small[0] * SIZES[1] / SIZES[0]
    assert (large[1] - small[1]) * 1e6 / rows < 3000
    if job == "index":
        return
    out = folder / f"{job}-{interface}-{SIZES[1]}"
    sizes = {name: (out / name).stat().st_size / 1e6 for name in ("report.html", "results.json")}
    print(", ".join(f"{name} {size:.2f} MB" for name, size in sizes.items()))
    assert max(sizes.values()) < 2
    overall = json.loads((out / "results.json").read_text())["overall"]
    assert overall["recordings"] == SIZES[1]
    assert 0.3 < overall["wer"] < 0.36  # Three words in ten are replaced, and a few are dropped.
