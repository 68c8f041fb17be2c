"""The conversion experiment's converter and synthetic speech, each made once."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dysarthric import audio, conversion, storage
from dysarthric.corpus import Corpus, Stream, Utterance, transformed
from dysarthric.errors import FileError
from dysarthric.experiments.runs import Runs
from dysarthric.experiments.voice_pair import VoicePair
from dysarthric.signal import Transform

if TYPE_CHECKING:
    from dysarthric.conversion import ConversionRecipe, Converter

CONVERTER, SYNTHETIC = "converter", "synthetic"


class ConversionRuns(Runs):
    """``Runs`` that also keep a converter, and until the end the speech that it makes."""

    def converter(
        self, pair: VoicePair, recipe: "ConversionRecipe", notify: Callable[[str], None] | None
    ) -> tuple["Converter", dict[str, Any]]:
        """From the speaker's voice to the control's, with the record of its training."""
        from dysarthric.conversion.converter import RECORD

        folder, device = self._work / CONVERTER, self._system.device
        trained = None
        with suppress(FileError):
            trained = conversion.Converter.load(folder, device=device)
        if trained is None:
            conversion.train(
                pair.train,
                pair.control_train,
                folder,
                recipe=recipe,
                device=device,
                overwrite=True,
                progress=partial(self._report, self._done, 1),
                notify=notify,
            )
            trained = conversion.Converter.load(folder, device=device)
        self._advance()
        with storage.file_errors(folder, "read"):
            return trained, json.loads((folder / RECORD).read_bytes())["run"]

    def synthesize(self, name: str, corpus: Corpus, transform: Transform) -> Corpus:
        """The same takes through a transform, labelled as synthetic and read from the disk."""
        from dysarthric.models.scheduling import run_on_cores

        def make(utterance: Utterance) -> Utterance:
            plain = re.sub(r"[^\w-]+", "-", utterance.id)[-40:]
            digest = hashlib.sha256(ascii(utterance.id).encode()).hexdigest()[:12]
            path = self._work / SYNTHETIC / name / f"{plain}-{digest}.wav"
            copy = transformed(utterance, transform)
            if not path.is_file():
                storage.write_atomic(path, audio.encode_wav(copy.load()))
            # Not an AudioFile, or the results would name files that are gone by the end.
            streams: dict[str, Stream] = {**copy.streams, "audio": partial(audio.read, path)}
            return replace(copy, streams=streams, extra={**copy.extra, SYNTHETIC: name})

        made = []
        for utterance in run_on_cores(make, corpus):
            made.append(utterance)
            self._report(self._done, 1, len(made), len(corpus))
        self._advance()
        return corpus.containing(made)

    def discard_speech(self) -> None:
        """Remove all that ``synthesize`` wrote."""
        with storage.file_errors(self._work / SYNTHETIC, "remove"):
            shutil.rmtree(self._work / SYNTHETIC)
