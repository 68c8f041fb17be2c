"""A model directory's training record, and the digests that identify a model or a profile."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from dysarthric.models import changes
from dysarthric.models.checkpoint.files import weight_files
from dysarthric.models.lineage import MODEL_RECORD, Lineage


def read_record(folder: Path) -> bytes:
    """The content of ``training.json`` if this library wrote it; otherwise empty."""
    path = folder / MODEL_RECORD
    written = path.read_bytes() if path.is_file() else b""
    # Other tools also write files of this name.
    return written if b'"dysarthric model"' in written else b""


def read_lineage(folder: Path) -> Lineage:
    """The lineage in the training record; empty for a model that has none."""
    return Lineage.read(folder / MODEL_RECORD) if read_record(folder) else Lineage()


def compute_directory_digest(folder: Path) -> str:
    """Tells one saved model from the next without reading gigabytes of weights."""
    paths = [*sorted(folder.glob("*.json")), *weight_files(folder)]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def compute_profile_digest(lineage: Lineage, tuned: Mapping[str, Tensor]) -> str:
    """A digest of a profile's record and weight deltas."""
    content = json.dumps([asdict(lineage), changes.digest(tuned)], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:12]
