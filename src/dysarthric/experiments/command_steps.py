"""Saving each step of a command experiment, so that an interrupted run resumes."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple
from functools import cache, partial
from pathlib import Path
from typing import Any

from dysarthric import storage
from dysarthric.commands import Commands
from dysarthric.corpus import Skipped, Utterance
from dysarthric.errors import FileError
from dysarthric.experiments.command_bench import Bench
from dysarthric.experiments.command_scores import Decision, WakeScores
from dysarthric.experiments.command_trials import Trial
from dysarthric.experiments.files import FORMAT_VERSION
from dysarthric.experiments.journal import input_digest

STEPS_DIRECTORY = ".command-steps"
_KIND = "command experiment step"


class ResumableBench:
    """Runs the steps of a ``Bench``. Each result is stored under a digest of all its inputs.

    Args:
        bench: Computes the steps that are not stored.
        output_directory: The experiment's.
        settings: Everything but the audio and the trials that affects a result.
    """

    def __init__(self, bench: Bench, output_directory: Path, settings: object) -> None:
        self._bench, self._directory = bench, output_directory / STEPS_DIRECTORY
        noise = bench.stage.noise
        noise_digest = noise and hashlib.sha256(noise.data.tobytes()).hexdigest()
        self._settings = repr((settings, noise_digest, bench.stage.snr_db))
        self._hash_audio = cache(partial(input_digest, {}))
        self._paths: list[Path] = []

    def decide(self, trial: Trial) -> list[Decision]:
        """As ``Bench.decide``."""
        rows = self._run_step("decide", [trial], trial.tests, lambda: self._bench.decide(trial))
        return [Decision(*row) for row in rows]

    def score_wakes(self, trial: Trial, profile: Commands) -> WakeScores:
        """As ``Bench.wakes``, for the ``profile`` that was enrolled from ``trial``."""

        def compute() -> list[float | None]:
            scores = self._bench.wakes(profile, trial.tests).tests
            return [None if odds == -math.inf else float(odds) for odds in scores]

        scores = self._run_step("wakes", [trial], trial.tests, compute)
        return WakeScores([-math.inf if odds is None else odds for odds in scores])

    def score_false_wakes(
        self, trials: Sequence[Trial], profiles: Sequence[Commands], background: Sequence[Utterance]
    ) -> list[WakeScores]:
        """As ``Bench.false_wakes``. The background is one stream, and so one step."""

        def compute() -> list[dict[str, Any]]:
            return [asdict(scores) for scores in self._bench.false_wakes(profiles, background)]

        rows = self._run_step("false wakes", trials, background, compute) if profiles else []
        return [WakeScores(**row) for row in rows]

    def remove_steps(self, *, include_other_runs: bool) -> None:
        """Delete the stored steps, once the results are saved."""
        with suppress(OSError):
            for path in list(self._directory.iterdir()) if include_other_runs else self._paths:
                path.unlink(missing_ok=True)
            self._directory.rmdir()

    def _run_step(
        self,
        name: str,
        trials: Sequence[Trial],
        tests: Sequence[Utterance],
        compute: Callable[[], Sequence[Any]],
    ) -> Sequence[Any]:
        enrolments = [(list(trial.phrases), self._describe(trial.examples)) for trial in trials]
        key = ascii((name, self._settings, enrolments, self._describe(tests)))
        path = self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
        self._paths.append(path)
        bench = self._bench
        with suppress(FileError, KeyError, TypeError):  # A missing or damaged step is run again.
            stored = storage.read_json(path, _KIND, FORMAT_VERSION)
            rows, skipped = list(stored["rows"]), [Skipped(*row) for row in stored["skipped"]]
            bench.skipped += skipped
            for _ in tests:
                bench.advance()
            return rows
        skipped_count = len(bench.skipped)
        rows = list(compute())
        content = {"rows": rows, "skipped": list(map(astuple, bench.skipped[skipped_count:]))}
        storage.write_atomic(
            path, storage.encode_json(storage.stamped(_KIND, FORMAT_VERSION, content))
        )
        return rows

    def _describe(self, utterances: Iterable[Utterance]) -> list[tuple[str, ...]]:
        return [(u.id, u.speaker, u.severity, u.text, self._hash_audio(u)) for u in utterances]
