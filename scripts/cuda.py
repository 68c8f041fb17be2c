"""Run the tests and benchmarks that are marked ``cuda``, in under ten minutes.

It needs no network, no recordings and no installation: it imports the library from ``src``.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# With what they depend on, these are all the packages that the marked code imports.
NEEDS = (
    *("torch", "transformers", "numpy", "scipy", "numba", "lazy-loader"),
    *("pytest", "pytest-benchmark", "hypothesis"),
    *("accelerate", "beautifulsoup4", "jiwer", "peft", "soundfile", "soxr"),
    *("langcodes", "silero-vad"),
)
SECONDS = 560
SECONDS_KEPT_FOR_EACH_LATER_STAGE = 90
SECONDS_TO_STOP = 10


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", type=Path, default="cuda-results", help="for the results")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, at a tiny size")
    options, deadline = parser.parse_args(arguments), time.monotonic() + SECONDS

    versions = {name: installed_version(name) for name in NEEDS}
    if lacking := [name for name, version in versions.items() if not version]:
        print(f"Whatever needs these will fail: pip install {' '.join(lacking)}", file=sys.stderr)
    if not versions["torch"]:
        sys.exit("no CUDA device: PyTorch is not installed")
    device = device_name(options.rehearse)
    print(device, flush=True)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    stages = {"tests": marked("tests")}
    stages |= {file.stem.removeprefix("test_"): [file] for file in marked("benchmarks")}
    summary = {"device": device, "versions": versions, "stages": {}}
    with (out / "log.txt").open("w") as log:
        for number, (name, files) in enumerate(stages.items(), start=1):
            kept = SECONDS_KEPT_FOR_EACH_LATER_STAGE * (len(stages) - number)
            figures = out / f"{name}.json"
            figures.unlink(missing_ok=True)
            flags = ["--rehearse"] * options.rehearse
            flags += [f"--benchmark-json={figures}"] * (name != "tests")
            started = time.monotonic()
            outcome = run([*files, *flags], log, deadline - kept - started)
            seconds = round(time.monotonic() - started)
            summary["stages"][name] = {"outcome": outcome, "seconds": seconds}
            (out / "summary.json").write_text(json.dumps(summary, indent=2))
            print(f"{name}: {outcome} after {seconds} s", flush=True)
    print(f"The figures and any failures are in {out / 'log.txt'}")
    return int(any(stage["outcome"] != "passed" for stage in summary["stages"].values()))


def installed_version(name):
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def device_name(is_rehearsal):
    if is_rehearsal:
        return "A rehearsal on the CPU, whose figures mean nothing"
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"no CUDA device for PyTorch {torch.__version__}; --rehearse runs on the CPU")
    return f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"


def marked(folder):
    """The files that use the marker. Collecting the others would need their packages too."""
    files = sorted((ROOT / folder).rglob("test_*.py"))
    return [file for file in files if b"mark.cuda" in file.read_bytes()]


def run(arguments, log, seconds):
    """Each stage has its own process, since a CUDA error spoils every later call in one."""
    paths = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    flags = ["-m", "cuda", "-q", "--durations=5", "--continue-on-collection-errors"]
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "pytest", *flags, *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1"},
        stdout=log,
        stderr=log,
    ) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            # After Ctrl-C, pytest still reports what it has finished.
            process.send_signal(signal.SIGINT)
            try:
                process.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                process.kill()
            return "ran out of time"


if __name__ == "__main__":
    sys.exit(main())
