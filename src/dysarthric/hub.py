"""Downloading from the Hugging Face hub, and finding what its cache already has."""

import glob
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from dysarthric.errors import FileError

# The HTTP client passes timeouts to poll(), which overflows at 2**31 ms (24.8 days).
_MAX_TIMEOUT_SECONDS = 86_400
_MODEL_NAME = re.compile(r"([\w.-]+(?:/[\w.-]+)?)(?:@(\w[\w.+-]*(?:/\w[\w.+-]*)*))?")
_NOT_FOUND = "no such model folder, and no such model on the hub"


class Snapshot:
    """One revision of a hub repository, of which the cache may have any subset of files.

    Args:
        name: ``owner/name``, or ``owner/name@revision`` with a branch, a tag or a commit.

    Attributes:
        directory: In the cache; ``None`` until a file of this revision is cached.
    """

    def __init__(self, name: str) -> None:
        if not (match := _MODEL_NAME.fullmatch(name)):
            raise FileError(name, _NOT_FOUND)
        self.name, self._repository, self._revision = name, match[1], match[2] or "main"
        self.directory: Path | None = None
        self._remote_files: frozenset[str] | None = None

    def find_cached(self, *filenames: str) -> Path | None:
        """Set and return ``directory`` if the cache has one of ``filenames``. Makes no request."""
        for filename in filenames:
            with suppress(HFValidationError):
                path = huggingface_hub.try_to_load_from_cache(
                    self._repository, filename, revision=self._revision
                )
                if isinstance(path, str):
                    self.directory = Path(path).parent
        return self.directory

    def list_files(self) -> frozenset[str]:
        """The repository's file paths, requested once."""
        if self._remote_files is None:
            with downloading(self.name, self._repository):
                self._remote_files = frozenset(
                    huggingface_hub.list_repo_files(self._repository, revision=self._get_revision())
                )
        return self._remote_files

    def download(self, filenames: Collection[str]) -> None:
        """Download those of ``filenames`` that the repository has and the cache lacks."""
        missing = [name for name in filenames if not self._is_cached(name)]
        if not (missing := [name for name in missing if name in self.list_files()]):
            return
        with downloading(self.name, self._repository):
            self.directory = Path(
                huggingface_hub.snapshot_download(
                    self._repository,
                    revision=self._get_revision(),
                    allow_patterns=[glob.escape(name) for name in missing],
                )
            )
            # After a connection error, the client returns whatever is cached.
            if missing := [name for name in missing if not self._is_cached(name)]:
                raise ConnectionError(f"{missing[0]} was not received")

    def is_resolved(self, filename: str) -> bool:
        """Whether the file is cached, or is known not to exist in this revision."""
        if self._remote_files is not None and filename not in self._remote_files:
            return True
        return self._is_cached(filename) or self._get_absence_marker(filename).exists()

    def resolve(self, filename: str) -> None:
        """Download the file, or record that it does not exist, so that no request is repeated."""
        self.download([filename])
        if not self._is_cached(filename):
            with suppress(OSError):  # The cache may be read-only.
                marker = self._get_absence_marker(filename)
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def _get_revision(self) -> str:
        """The cached commit if there is one, so that files of two commits are never mixed."""
        return self.directory.name if self.directory else self._revision

    def _is_cached(self, filename: str) -> bool:
        return self.directory is not None and (self.directory / filename).is_file()

    def _get_absence_marker(self, filename: str) -> Path:
        """``.no_exist`` is part of the hub client's documented cache layout."""
        assert self.directory
        return self.directory.parents[1] / ".no_exist" / self.directory.name / filename


def clamp_timeouts() -> None:
    """Limit ``HF_HUB_ETAG_TIMEOUT`` and ``HF_HUB_DOWNLOAD_TIMEOUT`` to a day, process-wide."""
    # hf_hub_download prefers these constants to its arguments, so no argument can do this.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), _MAX_TIMEOUT_SECONDS))


@contextmanager
def downloading(name: str, repository: str) -> Iterator[None]:
    """Check that the hub answers, and turn a failure in the block into one line on ``name``."""
    clamp_timeouts()
    try:
        # With no network, the client's own downloads retry aloud, or wait without a time limit.
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        # Any answer will do: a mirror may serve the files alone.
        with suppress(HfHubHTTPError):
            huggingface_hub.model_info(repository, revision="main", timeout=timeout)
        yield
    # The hub client passes on the errors of whichever HTTP library it is built on.
    except Exception as error:
        raise FileError(name, _describe_error(error, repository)) from error


def _describe_error(error: BaseException, repository: str) -> str:
    while isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, GatedRepoError):
        url = f"{constants.ENDPOINT}/{repository}"
        return f"the repository is gated; accept the terms at {url}, then run `hf auth login`"
    if isinstance(error, RevisionNotFoundError):
        return f"no such revision: {repository} has no branch, tag or commit of that name"
    if isinstance(error, HFValidationError):
        return _NOT_FOUND
    if isinstance(error, RepositoryNotFoundError):
        return f"{_NOT_FOUND}; if it is private, run `hf auth login`"
    alternative = "or give the path of a copy"
    if isinstance(error, OfflineModeIsEnabled):
        reason = "HF_HUB_OFFLINE forbids the download"
        return f"not cached, and {reason}; run once without it, {alternative}"
    reason = f"{type(error).__name__}: {error}".removesuffix(": ")
    if "Timeout" in type(error).__name__:
        reason += "; HF_HUB_ETAG_TIMEOUT sets how many seconds to wait"
    advice = f"check the name and connect once, {alternative}"
    return f"not cached, and the download failed ({reason}); {advice}"
