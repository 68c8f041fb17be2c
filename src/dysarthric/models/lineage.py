"""Where a fine-tuned model or a profile came from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from dysarthric import storage
from dysarthric.limits import Limits

MODEL_RECORD, PROFILE_RECORD = "training.json", "profile.json"
_KINDS = {MODEL_RECORD: "model", PROFILE_RECORD: "profile"}
_FORMAT_VERSION = 1
_TEMPO = Limits("the tempo", 0.1, 10)

Role: TypeAlias = Literal["trained", "validated", "tested"]
_ROLES: tuple[Role, ...] = ("trained", "validated", "tested")


@dataclass(frozen=True)
class Lineage:
    """What a model was made from, through all its rounds of training.

    Attributes:
        base_model: A hub name, or the directory that a profile needs in order to run. A
            fine-tuned model does not record a directory.
        base_weights: A digest of that model's weights.
        language: The one spoken; empty if unknown.
        corpora: The ``name`` and ``terms`` of each corpus that was trained on.
        recordings: What each recording was used for, by ``datasets.fingerprints``.
        tempo: How much faster than they were spoken the model hears recordings.
        phrases: Normalised texts for the decoder to expect, by their audio's fingerprint.
        pronunciations: Other ways in which the speaker says words, in the model's tokens.
    """

    base_model: str = ""
    base_weights: str = ""
    language: str = ""
    corpora: Sequence[Mapping[str, str]] = ()
    recordings: Mapping[str, Role] = field(default_factory=dict)
    tempo: float = 1.0
    phrases: Mapping[str, str] = field(default_factory=dict)
    pronunciations: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a ``training.json`` or a ``profile.json``."""
        stored = storage.read_json(path, _KINDS[path.name], _FORMAT_VERSION)
        with storage.damage_errors(path, "record"):
            return cls(
                base_model=storage.decode_model_reference(str(stored["base_model"]), path.parent),
                base_weights=str(stored["base_weights"]),
                language=str(stored["language"]),
                corpora=[_texts(corpus) for corpus in stored["corpora"]],
                recordings={
                    key: _ROLES[_ROLES.index(r)] for key, r in stored["recordings"].items()
                },
                tempo=_TEMPO.check(float(stored["tempo"])),
                phrases=_texts(stored["phrases"]),
                pronunciations={
                    word: [list(map(str, way)) for way in ways]
                    for word, ways in stored["pronunciations"].items()
                },
            )

    def encode(self, path: Path, run: Mapping[str, Any]) -> bytes:
        """Return the content of such a file at ``path``, with the record of the latest run."""
        content = asdict(self) | {
            "base_model": storage.encode_model_reference(self.base_model, path.parent),
            "corpora": list(map(storage.redact_corpus, self.corpora)),
            "run": run,
        }
        return storage.encode_json(storage.stamped(_KINDS[path.name], _FORMAT_VERSION, content))

    def has_learned(self, fingerprints: Sequence[str]) -> bool:
        """Whether a recording was trained or validated on."""
        return self.role_of(fingerprints) in ("trained", "validated")

    def role_of(self, fingerprints: Sequence[str]) -> Role | None:
        """The most telling use that was made of a recording."""
        roles = {self.recordings.get(each) for each in fingerprints}
        return next((role for role in _ROLES if role in roles), None)


def _texts(stored: Mapping[str, object]) -> dict[str, str]:
    return {key: str(text) for key, text in stored.items()}
