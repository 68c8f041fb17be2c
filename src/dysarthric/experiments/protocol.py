"""How a result was obtained."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from typing import Any

from dysarthric.metrics import resampling
from dysarthric.metrics.normalizers import (
    DEFAULT_NORMALIZER,
    DESCRIPTIONS,
    LEGACY_NORMALIZER,
    check_normalizer,
)
from dysarthric.reports.paths import last_part

ALL_MICROPHONES = "all"


def describe_normalizer(name: str) -> str:
    """Return the normalizer's name and rules, for ``results.json`` and reports."""
    return f"{name}. {DESCRIPTIONS[name]}"


METHODS = {
    "metrics": (
        "With N reference words and S substitutions, D deletions and I insertions, WER is "
        "(S + D + I) / N and WRR is (N - S - D - I) / N, pooled over a group. CER is the same "
        "over characters, spaces included. The speaker mean weights each speaker's WER equally. "
        "Homophones count as errors."
    ),
    "normaliser": describe_normalizer(DEFAULT_NORMALIZER),
    "intervals": resampling.INTERVALS,
}


def installed(*packages: str) -> dict[str, str]:
    """The versions of the scoring code and of these packages, without importing any."""
    versions = {}
    for package in ("dysarthric", "jiwer", "rapidfuzz", "numpy", *packages):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


@dataclass(frozen=True)
class Protocol:
    """How an evaluation was made.

    Attributes:
        corpus: The name of the corpus, or of the scored table.
        terms: The corpus's makers and terms of use, where known.
        settings: The recogniser's; empty for a scored table.
        microphone: A name, ``"all"``, or ``None`` for each take's first readable recording.
        unused_recordings: How many were passed over for being from another microphone.
        versions: Of the packages that decide the figures.
        normalizer: The name of the text normalizer. Figures under different names do not compare.
    """

    corpus: str = ""
    terms: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)
    microphone: str | None = None
    unused_recordings: int = 0
    versions: Mapping[str, str] = field(default_factory=installed)
    normalizer: str = DEFAULT_NORMALIZER

    def __post_init__(self) -> None:
        check_normalizer(self.normalizer)

    @property
    def methods(self) -> dict[str, str]:
        """``METHODS``, with this protocol's normalizer."""
        return METHODS | {"normaliser": describe_normalizer(self.normalizer)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Protocol":
        """The protocol in a ``results.json``."""
        settings, versions = (
            {name: str(value) for name, value in stored[key].items()}
            for key in ("settings", "versions")
        )
        corpus, terms, unused = stored["corpus"], stored["terms"], stored["unused_recordings"]
        microphone, normalizer = stored["microphone"], stored.get("normalizer", LEGACY_NORMALIZER)
        return cls(
            str(corpus), str(terms), settings, microphone, int(unused), versions, str(normalizer)
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the protocol for a ``results.json``, with only the last part of each path."""
        settings = {name: last_part(value) for name, value in self.settings.items()}
        return asdict(self) | {"corpus": last_part(self.corpus), "settings": settings}

    @property
    def system(self) -> str:
        """The model's name, without its place on the disk; empty for a scored table."""
        return last_part(self.settings.get("model", ""))

    def describe_data(self) -> dict[str, str]:
        """The corpus, and which of its recordings were scored, for a report."""
        if self.microphone == ALL_MICROPHONES:
            rule = "Every recording is scored; those of one take are resampled together."
        elif self.microphone:
            rule = f"Each take is scored once, from the {self.microphone} microphone."
        else:
            rule = "Each take is scored once, from its first usable recording."
        if self.unused_recordings:
            rule += f" Other recordings, not scored: {self.unused_recordings:,}."
        return {"Corpus": last_part(self.corpus), "Terms": self.terms, "Recordings": rule}

    def describe_system(self) -> str:
        """The recogniser's settings, for a report."""
        listed = "; ".join(f"{name}: {last_part(value)}" for name, value in self.settings.items())
        return listed or "Not recorded: the transcripts came from a table."

    def describe_methods(self) -> dict[str, str]:
        """The metrics, the normaliser, the intervals and the versions, for a report."""
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return {name.capitalize(): value for name, value in self.methods.items()} | {
            "Versions": versions
        }
