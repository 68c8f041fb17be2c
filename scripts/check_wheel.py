"""Install the wheel away from the checkout, and use it from another folder as the README says.

This is a new user's first run: the newest dependencies, no development packages, and an empty model
cache. The environment starts with links to the installed dependencies, so that pip downloads only
those with a newer release, and PyTorch is not unpacked twice.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import av
from packaging.requirements import Requirement

import dysarthric as dy

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip"]
IS_INSTALLED_COPY = """
import pathlib, sys, dysarthric
assert pathlib.Path(dysarthric.__file__).is_relative_to(sys.prefix), dysarthric.__file__
"""


def main():
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        run(*PIP, "wheel", "--quiet", "--no-deps", "--wheel-dir", home, ROOT)
        (wheel,) = home.glob("*.whl")
        check_contents(wheel)
        programs = install(wheel, home / "environment")
        work = write_inputs(home / "work")
        os.environ |= {"HF_HOME": str(home / "models"), "HF_HUB_CACHE": str(home / "models/hub")}
        run(programs / "dysarthric", "demo", cwd=work)
        example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        run(programs / "python", "-c", IS_INSTALLED_COPY + example, cwd=work)
        for result in ("demo-results/report.html", "results/report.html", "mine/profile.json"):
            if not (work / result).is_file():
                sys.exit(f"{result} was not written")
    print(f"{wheel.name} runs the demo and the README's example")


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True)


def check_contents(wheel):
    """It holds every file of the package, and nothing else but its metadata."""
    files = (path for path in (ROOT / "src" / "dysarthric").rglob("*") if path.is_file())
    wanted = {f.relative_to(ROOT / "src").as_posix() for f in files if "__pycache__" not in f.parts}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    if held != wanted:
        sys.exit(f"the wheel lacks {sorted(wanted - held)} and adds {sorted(held - wanted)}")


def install(wheel, directory):
    """Install with the newest dependencies, and return the environment's script directory."""
    venv.create(directory, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": directory, "platbase": directory})
    for distribution in find_runtime_dependencies():
        link_distribution(distribution, Path(paths["purelib"]))
    programs = Path(paths["scripts"])
    upgrade = ("--upgrade", "--upgrade-strategy", "eager")
    run(*PIP, "--python", programs / "python", "install", *upgrade, wheel)
    return programs


def find_runtime_dependencies():
    """Return the installed distributions that the package needs without extras, recursively."""
    pending, visited, distributions = [("dysarthric", "")], set(), {}
    while pending:
        name, extra = pending.pop()
        distribution = metadata.distribution(name)
        if (distribution.name, extra) in visited:
            continue
        visited.add((distribution.name, extra))
        distributions[distribution.name] = distribution
        for requirement in map(Requirement, distribution.requires or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                pending += [(requirement.name, each) for each in ("", *requirement.extras)]
    del distributions["dysarthric"]
    return distributions.values()


def link_distribution(distribution, site_packages):
    """Hard-link its files. An upgrade by pip then removes the links, and leaves the originals."""
    for file in distribution.files:
        source, target = Path(file.locate()), site_packages / file
        if ".." in file.parts or target.exists() or not source.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(source)
        except OSError:  # The temporary directory is on another file system.
            shutil.copy2(source, target)


def write_inputs(folder):
    """The files that the example names, made from the demo's synthetic clips."""
    clips = dy.datasets.demo.load().where(speaker="synthetic-unaltered")
    for name, chosen in (("TORGO", clips[:2]), ("recordings", clips)):
        (folder / name).mkdir(parents=True)
        for clip in chosen:
            Path(shutil.copy(clip.path, folder / name)).with_suffix(".txt").write_text(clip.text)
    with av.open(clips[0].path) as source, av.open(folder / "hello.m4a", "w") as target:
        stream = target.add_stream("aac", rate=44_100)
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return folder


if __name__ == "__main__":
    main()
