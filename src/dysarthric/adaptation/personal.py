"""A personal recogniser, and the profile that it is saved as."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path

import safetensors.torch

from dysarthric import storage
from dysarthric.adaptation.report import TrainingReport
from dysarthric.defaults import REPORT
from dysarthric.errors import FileError
from dysarthric.models.checkpoint import PROFILE_CHANGES
from dysarthric.models.lineage import PROFILE_RECORD
from dysarthric.recognition import Recognizer
from dysarthric.signal import Signal
from dysarthric.transcript import Transcript


class Personal(Recognizer):
    """What ``personalize`` returns: a recogniser that can be saved.

    Attributes:
        report: The word error rate before and after, and how the run went.
    """

    def __init__(self, recognizer: Recognizer, report: TrainingReport) -> None:
        self._recognizer, self.report, self.origin = recognizer, report, recognizer.origin
        self.sample_rate, self.group_seconds = recognizer.sample_rate, recognizer.group_seconds

    @property
    def settings(self) -> Mapping[str, str]:
        """Everything that decides the transcripts."""
        return self._recognizer.settings

    @property
    def supplied_text(self) -> Mapping[str, Collection[str]]:
        """The speaker's own phrases, and any text that the user gave the decoder."""
        return self._recognizer.supplied_text

    def recognize(self, clips: Sequence[Signal]) -> list[Transcript]:
        """Transcribe mono clips of shape (samples,) at ``sample_rate``."""
        return self._recognizer.recognize(clips)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a profile that ``load_recognizer`` and ``--model`` accept.

        Raises:
            FileError: The folder holds a profile or a model, or cannot be written to.
        """
        assert self.origin
        profile, place = self.origin.checkpoint, storage.expand_home(folder)
        claim_profile(place, overwrite)
        stored = self.report.redact()
        files = {
            PROFILE_RECORD: profile.own_lineage().encode(place / PROFILE_RECORD, stored.to_dict()),
            PROFILE_CHANGES: safetensors.torch.save(dict(profile.changes or {})),
            REPORT: stored.page("Personal recogniser"),
        }
        storage.write_files(place, files, overwrite=overwrite)


def claim_profile(folder: Path, overwrite: bool) -> None:
    """Make sure, before long work starts, that a profile can be written here."""
    if (folder / "config.json").exists():
        raise FileError(folder, "this is a model's folder; choose another for the profile")
    storage.claim(folder, [PROFILE_RECORD, PROFILE_CHANGES, REPORT], overwrite=overwrite)
