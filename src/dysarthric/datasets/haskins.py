"""Folders of Haskins ``.mat`` files, each of which holds a sentence, its audio and its tracks."""

import re
from os import PathLike

from dysarthric import ema
from dysarthric.corpus import Corpus, Skipped, Stream, Utterance
from dysarthric.datasets import files
from dysarthric.ema.files import EmbeddedAudio, read_sentence

_NAME = re.compile(r"([FM]\d\d)_B\d\d_S\d\d_R\d\d_(\w+)\.mat", re.IGNORECASE)


def load(path: str | PathLike[str]) -> Corpus:
    """Read the files named as in the Haskins Production Rate Comparison database.

    ``F01_B01_S01_R01_N.mat`` has the speaker ``F01``, and ``N`` as ``extra["pace"]``.

    Raises:
        FileError: The folder holds no usable file.
    """
    skipped: list[Skipped] = []
    utterances: dict[str, Utterance] = {}
    for folder in files.walk(path, skipped):
        for name in filter(None, map(_NAME.fullmatch, folder.files)):
            file = folder.path / name[0]
            try:
                text = read_sentence(file)
            except ema.TrackError as error:
                skipped.append(Skipped(str(file), error.cause))
                continue
            if not text or file.stem in utterances:
                skipped.append(Skipped(str(file), "copy of another file" if text else "no text"))
                continue
            streams: dict[str, Stream] = {
                "audio": EmbeddedAudio(file),
                "ema": ema.TrackFile(file),
            }
            utterances[file.stem] = Utterance(
                file.stem, name[1].upper(), text, file.stem, streams, extra={"pace": name[2]}
            )
    corpus = Corpus(tuple(utterances.values()), tuple(skipped), "Haskins")
    return files.require_utterances(corpus, path)


def holds_recordings(folder: files.Folder) -> bool:
    """Whether this folder holds a file with such a name."""
    return any(map(_NAME.fullmatch, folder.files))
