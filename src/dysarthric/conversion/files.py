"""Reading a voice from a folder, and converting files."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from dysarthric.audio import SPEECH_RATE, encode_wav
from dysarthric.corpus import Corpus
from dysarthric.datasets import batch
from dysarthric.errors import AudioError, FileError
from dysarthric.signal import Signal, Transform
from dysarthric.storage import expand_home


def load_voice(path: str | PathLike[str], speaker: str | None = None) -> Corpus:
    """One speaker's recordings, from any corpus, a folder of audio without texts, or one file.

    Raises:
        DysarthricError: There are none, or there are several speakers and none is named.
    """
    corpus = batch.load_recordings(path, speaker)
    if len(corpus.speakers) > 1:
        raise FileError(
            path, f"holds several speakers ({', '.join(corpus.speakers[:20])}); name one"
        )
    return corpus


def convert_files(
    converter: Transform,
    paths: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    speaker: str | None = None,
    overwrite: bool = False,
) -> tuple[list[Path], Iterator[Path | AudioError]]:
    """As ``datasets.transform_files``, but a corpus of several speakers needs ``speaker``.

    ``out`` may not be inside an input directory, where it would be read as that speaker's speech.
    """
    from dysarthric.conversion.converter import Converter
    from dysarthric.models.scheduling import run_on_cores

    output_parents = expand_home(out).resolve().parents
    for path in paths:
        if expand_home(path).resolve() in output_parents:
            reason = f"it is inside the input {path}, so synthetic speech would be read as real"
            raise FileError(out, f"{reason}; choose another directory")
    if isinstance(converter, Converter):
        # Without the vocoder, this fails before anything is written.
        converter.analyze(Signal(np.zeros(0, np.float32), SPEECH_RATE))

    def make(clip: Signal) -> bytes:
        return encode_wav(converter(clip))

    load = partial(load_voice, speaker=speaker)
    return batch.write_each(
        make, paths, out, "wav", overwrite=overwrite, load=load, run=run_on_cores
    )
