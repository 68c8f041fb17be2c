"""The TORGO database of dysarthric speech."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from dysarthric import ema
from dysarthric.audio import AudioFile
from dysarthric.corpus import CONTROL, Corpus, Skipped, Stream, Utterance
from dysarthric.datasets import files
from dysarthric.errors import DysarthricError, FileError
from dysarthric.tables import read_text

TERMS = (
    "The TORGO database is the work of Rudzicz, Namasivayam and Wolff (2012). "
    "It is free for academic, non-profit use and may not be redistributed."
)

SEVERITIES: Mapping[str, str] = MappingProxyType(
    {
        **dict.fromkeys(["F01", "M01", "M02", "M04"], "severe"),
        "M05": "moderate to severe",
        "F03": "moderate",
        **dict.fromkeys(["F04", "M03"], "very mild"),
        **dict.fromkeys(["FC01", "FC02", "FC03", "MC01", "MC02", "MC03", "MC04"], CONTROL),
    }
)
"""Each speaker's default label. Authors disagree about F03, F04 and M03."""

# In order of preference: the head microphone picks up less of the room.
_MICROPHONES = {"wav_headmic": "head", "wav_arraymic": "array"}
_SPEAKER = r"(?P<speaker>[FM]C?\d\d)"
_DAY = r"(?P<day>\d+(?:_\d+)?)"
_MICROPHONE = r"(?P<microphone>head|array)Mic"
_SPEAKER_FOLDER = re.compile(_SPEAKER + r"(?!\d)", re.IGNORECASE)
_SESSION_FOLDER = re.compile(r"Session[ _-]?" + _DAY, re.IGNORECASE)
_CLIP_NAMES = [
    re.compile(rf"(?<![a-z0-9]){layout}(?P<number>\d+)[^/]*$", re.IGNORECASE)
    for layout in (
        rf"{_SPEAKER}[/_-]Session{_DAY}[/_-](?:wav_)?{_MICROPHONE}[/_-]",  # original, or flattened
        rf"{_SPEAKER}_{_DAY}_{_MICROPHONE}_",  # the Hugging Face copy
        rf"wav_{_MICROPHONE}_{_SPEAKER}(?:S0(?P<day>\d))?_",  # the Kaggle copy
    )
]

_CURSOR_KEY = re.compile(r"\x1b\[[0-9;]*[A-Za-z~]")
_BRACKETED = re.compile(r"\[([^\]]*)\]?")
_PICTURE = re.compile(r"input[/\\]images|\.(jpe?g|png)\b", re.IGNORECASE)
_DISCARDED = re.compile(r"\bxxx+\b", re.IGNORECASE)
_XRAY = re.compile(r"\b(x)(ray)", re.IGNORECASE)


class Prompt(NamedTuple):
    """A prompt's words and its hint on saying them, or else why its clips are skipped."""

    text: str = ""
    hint: str = ""
    fault: str = ""

    @classmethod
    def of(cls, written: str) -> "Prompt":
        """Clean what was shown to the speaker."""
        # Cursor keys go first, because their codes contain a bracket.
        shown = _CURSOR_KEY.sub("", written)
        if _PICTURE.search(shown):
            return cls(fault="picture description, not transcribed")
        if _DISCARDED.search(shown):
            return cls(fault="take discarded by the corpus's makers")
        hint = " ".join(" ".join(_BRACKETED.findall(shown)).split())
        text = " ".join(_BRACKETED.sub(" ", shown).split())
        if not any(character.isalnum() for character in text):
            return cls(fault="instruction, not words" if hint else "empty prompt")
        return cls(_XRAY.sub(r"\1-\2", text), hint)


class Clip(NamedTuple):
    """What identifies one of TORGO's audio files, wherever it is stored."""

    speaker: str
    day: str
    number: str
    microphone: str

    @property
    def take(self) -> str:
        """The name that both microphones share, such as ``F01-1-0009``."""
        return f"{self.speaker}-{self.day}-{self.number}"

    @property
    def id(self) -> str:
        """The utterance's id, such as ``F01-1-0009-head``."""
        return f"{self.take}-{self.microphone}"

    def utterance(self, prompt: Prompt, audio: Stream, severities: Mapping[str, str]) -> Utterance:
        """This clip with all its labels."""
        return Utterance(
            id=self.id,
            speaker=self.speaker,
            text=prompt.text,
            take=self.take,
            streams={"audio": audio},
            severity=severities.get(self.speaker, CONTROL if "C" in self.speaker else ""),
            day=self.day,
            microphone=self.microphone,
            extra={"hint": prompt.hint},
        )


def load(path: str | PathLike[str], *, severities: Mapping[str, str] | None = None) -> Corpus:
    """Index TORGO, or part of it, with both microphones. No audio is decoded.

    Args:
        path: The corpus's root, a folder above it, or a group, speaker or ``Session`` folder.
        severities: Labels by speaker that replace those in ``SEVERITIES``.

    Returns:
        Utterances in order of speaker, day and number. Where a prompt told the speaker how to
        pronounce a word, ``text`` is the word and ``extra["hint"]`` is the hint. A head
        microphone's utterance with a ``pos`` file has the stream ``"ema"``.

    Raises:
        FileError: The folder holds no usable TORGO recordings.
    """
    labels = with_overrides(severities or {})
    skipped: list[Skipped] = []
    sessions = [folder.prune() for folder in files.walk(path, skipped) if is_session(folder)]
    if not sessions:
        raise FileError(path, "no TORGO folders such as F01/Session1/wav_headMic in it")

    utterances = (u for session in sessions for u in _read_session(session, labels, skipped))
    return assemble(utterances, skipped, path)


def assemble(
    utterances: Iterable[Utterance], skipped: list[Skipped], path: str | PathLike[str]
) -> Corpus:
    """The corpus of these clips, each once and in order, or an error that names ``path``."""
    return files.assemble(
        utterances, skipped, path, "TORGO", TERMS, lambda u: (u.take, u.microphone != "head")
    )


def identify(path: str) -> Clip | None:
    """The clip that a path names, in the original layout or a known copy's; otherwise ``None``."""
    if "mic" not in path.lower():
        return None
    for pattern in _CLIP_NAMES:
        if match := pattern.search(path.replace("\\", "/")):
            speaker, day = match["speaker"].upper(), match["day"] or "1"
            # The copies shorten the name of M01's Session2_3.
            day = "2_3" if (speaker, day) == ("M01", "2") else day
            return Clip(speaker, day, match["number"], match["microphone"].lower())
    return None


def is_session(folder: files.Folder) -> bool:
    """Whether this is a ``Session`` folder with prompts or audio."""
    named = _SESSION_FOLDER.match(folder.path.name) is not None
    return named and any(name.lower() in (*_MICROPHONES, "prompts") for name in folder.folders)


def with_overrides(severities: Mapping[str, str]) -> dict[str, str]:
    """``SEVERITIES``, with some speakers' labels replaced."""
    overrides = {speaker.upper(): label for speaker, label in severities.items()}
    if unknown := overrides.keys() - SEVERITIES.keys():
        choices = ", ".join(sorted(SEVERITIES))
        raise DysarthricError(f"TORGO has no speaker {min(unknown)!r}; choose from {choices}")
    return {**SEVERITIES, **overrides}


def _read_session(
    session: files.Folder, severities: Mapping[str, str], skipped: list[Skipped]
) -> Iterator[Utterance]:
    named = _SPEAKER_FOLDER.match(session.path.parent.name) or _SPEAKER_FOLDER.match(
        session.path.resolve().parent.name
    )
    numbered = _SESSION_FOLDER.match(session.path.name)
    if not named or not numbered:
        skipped.append(Skipped(str(session.path), "not inside a speaker's folder such as F01"))
        return
    speaker, day = named["speaker"].upper(), numbered["day"]

    prompt_files = _files_in(session, "prompts", (".txt",), skipped)
    prompts = {number: _read_prompt(paths[0]) for number, paths in prompt_files.items()}
    # Work on audio alone has no use for the news that the tracks are unreadable.
    tracks = _files_in(session, "pos", (".pos",), [])
    for name, microphone in _MICROPHONES.items():
        for number, copies in _files_in(session, name, files.AUDIO_SUFFIXES, skipped).items():
            prompt_files.pop(number, None)
            if not (audio := files.usable_copy(copies, skipped)):
                continue
            prompt = prompts.get(number, Prompt(fault="audio without a prompt"))
            if prompt.fault:
                skipped.append(Skipped(str(audio), prompt.fault))
                continue
            clip = Clip(speaker, day, number, microphone)
            utterance = clip.utterance(prompt, AudioFile(audio), severities)
            if microphone == "head" and number in tracks:
                stream = ema.TrackFile(tracks[number][0], sensors=ema.TORGO)
                utterance = replace(utterance, streams={**utterance.streams, "ema": stream})
            yield utterance
    skipped.extend(
        Skipped(str(paths[0]), "prompt without audio") for paths in prompt_files.values()
    )


def _files_in(
    session: files.Folder, name: str, suffixes: tuple[str, ...], skipped: list[Skipped]
) -> dict[str, list[Path]]:
    for folder in session.folders:
        if folder.lower() == name:
            try:
                return files.by_stem(files.list_folder(session.path / folder), suffixes)
            except FileError as error:
                skipped.append(Skipped(str(error.path), "unreadable folder"))
    return {}


def _read_prompt(path: Path) -> Prompt:
    try:
        return Prompt.of(read_text(path))
    except FileError:
        return Prompt(fault="unreadable prompt")
