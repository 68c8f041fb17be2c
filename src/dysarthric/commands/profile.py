"""What is stored about one speaker's commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from dysarthric import storage
from dysarthric.commands.examples import Example
from dysarthric.commands.hearing import Sound
from dysarthric.errors import FileError
from dysarthric.vad import Calibration

RECORD, FRAMES = "commands.json", "examples.safetensors"
_FORMAT = storage.Bundle("command profile", 1, RECORD, FRAMES)


@dataclass(frozen=True, eq=False)
class Profile:
    """A speaker's commands and examples. It holds no audio.

    Attributes:
        model: The acoustic model's hub name or folder.
        model_digest: Of its weights.
        language: That of the texts; empty if unknown.
        lines: The commands, as the lines of a word list.
        wake: The wake phrase; empty if commands need none.
        confirm: The commands that wait for a yes.
        calibration: The voice detector's.
        examples: Of the commands and of the wake phrase.
        recordings: Fingerprints of the examples' takes, so that an evaluation can tell them.
        corpus: The ``name`` and ``terms`` of what was enrolled.
    """

    model: str
    model_digest: str
    language: str
    lines: Sequence[str]
    wake: str
    confirm: Sequence[str]
    calibration: Calibration
    examples: Sequence[Example]
    recordings: Sequence[str]
    corpus: Mapping[str, str]

    def save(self, folder: Path, *, overwrite: bool) -> None:
        """Write its two files."""
        examples = [{**vars(each), "sounds": len(each.sounds)} for each in self.examples]
        record = {**vars(self), "calibration": self.calibration.to_dict(), "examples": examples}
        record["model"] = storage.encode_model_reference(self.model, folder)
        record["corpus"] = storage.redact_corpus(self.corpus)
        arrays = {
            f"{index}/{version}/{name}": array.astype(np.float16)
            for index, example in enumerate(self.examples)
            for version, sound in enumerate(example.sounds)
            for name, array in vars(sound).items()
        }
        files = _FORMAT.files(record, safetensors.numpy.save(arrays))
        storage.write_files(folder, files, overwrite=overwrite)

    @classmethod
    def read(cls, folder: str | PathLike[str]) -> Self:
        """The inverse of ``save``."""
        if not (storage.expand_home(folder) / RECORD).exists():
            raise FileError(folder, f"not a command profile: it has no {RECORD}")
        with _FORMAT.opened(folder) as (stored, content):
            arrays = {n: a.astype(np.float32) for n, a in safetensors.numpy.load(content).items()}
            examples = [
                Example(
                    str(each["text"]),
                    [
                        Sound(arrays[f"{index}/{n}/frames"], arrays[f"{index}/{n}/weights"])
                        for n in range(max(1, each["sounds"]))
                    ],
                    float(each["text_odds"]),
                    bool(each["has_pitch"]),
                    bool(each["is_distinct"]),
                    str(each.get("hypothesis", "")),
                )
                for index, each in enumerate(stored["examples"])
            ]
            return cls(
                model=storage.decode_model_reference(
                    str(stored["model"]), storage.expand_home(folder)
                ),
                **{key: str(stored[key]) for key in ("model_digest", "language", "wake")},
                lines=list(map(str, stored["lines"])),
                confirm=list(map(str, stored["confirm"])),
                calibration=Calibration.from_dict(stored["calibration"]),
                examples=examples,
                recordings=list(map(str, stored["recordings"])),
                corpus={key: str(text) for key, text in stored["corpus"].items()},
            )
