"""Timing one program as a whole process."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

# A child's peak memory starts at its parent's, so a small process starts and times the program.
_MEASURE = """
import json, resource, signal, subprocess, sys, time
start = time.perf_counter()
program = subprocess.Popen(sys.argv[2:])
signal.signal(signal.SIGALRM, lambda *_: (program.kill(), sys.exit("stopped after 15 minutes")))
signal.alarm(15 * 60)
status = program.wait()
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
with open(sys.argv[1], "w") as file:
    json.dump({"seconds": seconds, "cpu": usage.ru_utime + usage.ru_stime, "mb": megabytes}, file)
sys.exit(status)
"""
PYTHON, COMMAND = "Python", "command line"


class Bench:
    """Runs programs in ``folder``, where Numba's cache and the peers' converted models stay."""

    def __init__(self, folder):
        self.scratch, self.converted = folder / "scratch", folder / "converted"
        self.compiled = Path(os.environ.get("NUMBA_CACHE_DIR", folder / "numba"))
        self.converted.mkdir(parents=True, exist_ok=True)

    def measure(self, job, route, names):
        """Wall and processor seconds, and peak MB, of the fastest of the job's rounds."""
        peer = next((each for each in job.peers if each.name == route), None)
        names = names | {"out": str(self.scratch / "out"), "converted": str(self.converted)}
        rounds = []
        for _ in range(job.rounds):
            before = self._cached()
            printed, figures = self._run(job, route, peer, names)
            if self._cached() != before:  # That run compiled or converted, and does not count.
                printed, figures = self._run(job, route, peer, names)
            check = (peer and peer.check) or job.check
            check(SimpleNamespace(**names, printed=printed))
            rounds.append(figures)
        return min(rounds, key=lambda figures: figures["seconds"])

    def _cached(self):
        files = (*self.compiled.rglob("*.nbc"), *self.converted.rglob("*"))
        return {path: path.stat().st_mtime_ns for path in files if path.is_file()}

    def _run(self, job, route, peer, names):
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        figures, log = self.scratch / "figures.json", self.scratch / "errors.txt"
        command = [sys.executable, "-c", _MEASURE, figures, *self._program(job, route, peer, names)]
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=self._environment(job, peer),
                start_new_session=True,
            ) as process,
        ):
            try:
                if job.client and (line := process.stdout.readline()):
                    job.client(line.strip(), SimpleNamespace(**names))
                printed = process.stdout.read()
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            said = log.read_text(errors="replace").strip().splitlines()
            raise ChildProcessError(said[-1] if said else f"exit status {process.returncode}")
        return printed, json.loads(figures.read_text())

    def _program(self, job, route, peer, names):
        if route == COMMAND:
            words = []
            for word in job.command.split():
                value = names[word[1:-1]] if word.startswith("{") else word
                words += value if isinstance(value, list) else [str(value)]
            return [sys.executable, "-m", "dysarthric", *words]
        if peer:
            lines = ["from types import SimpleNamespace", "from timed import rivals"]
            lines.append(f"rivals.{peer.program.__name__}(SimpleNamespace(**{names!r}))")
        else:
            lines = [f"{name} = {value!r}" for name, value in names.items()]
            lines += ["import dysarthric as dy", job.python]
        (script := self.scratch / "program.py").write_text("\n".join(lines), encoding="utf-8")
        return [sys.executable, script]

    def _environment(self, job, peer):
        compiled = self.scratch / "numba" if job.empties_cache else self.compiled
        # Models are cached by now, and transformers would still ask the hub about them.
        changes = {"NUMBA_CACHE_DIR": str(compiled), "HF_HUB_OFFLINE": "1"}
        if peer:
            folders = (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH"))
            changes["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        return os.environ | changes
