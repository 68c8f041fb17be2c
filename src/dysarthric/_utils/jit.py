"""The project's one Numba decorator. Importing this module loads Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit  # noqa: TID251

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compile_kernel(*, cache: bool = True, **options: Any) -> Callable[[_Function], _Function]:
    """Return a decorator that compiles a function on its first call, to run without the GIL.

    Args:
        cache: Keep the machine code on disk if Numba finds a writable directory. Otherwise each
            process compiles it again. A function that only other kernels call needs no cache.
        **options: Passed to ``numba.njit``.
    """

    def decorate(function: _Function) -> _Function:
        if cache:
            # Raised if neither __pycache__, NUMBA_CACHE_DIR nor the user's cache is writable.
            with suppress(RuntimeError):
                return cast(_Function, njit(cache=True, nogil=True, **options)(function))
        return cast(_Function, njit(nogil=True, **options)(function))

    return decorate
