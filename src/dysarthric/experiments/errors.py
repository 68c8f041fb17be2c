"""Saying which speaker, variant or setting an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from dysarthric.errors import DysarthricError


@contextmanager
def about(subject: str, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Name the subject in any error but those of the ``passing`` kind."""
    try:
        yield
    except passing:
        raise
    except DysarthricError as error:
        raise DysarthricError(f"{subject}: {error}") from error
