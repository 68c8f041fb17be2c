"""Compiling the searches with Numba, and keeping the machine code on disk.

The first transcript waits for the compiler, so kernels hold only loops and arithmetic. Their
callers allocate, since each use of NumPy in a kernel compiles a library function of its own. Arrays
of records serve for several arrays, each of which would add to the code of every call.
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from dysarthric._utils.jit import compile_kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))
# A term this far below another changes their sum by less than float32 resolves.
_NEGLIGIBLE = 20.0
# Without Numba's runtime nothing can be allocated, and no references to arrays are counted.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba compiles a function again for each width of integer that is passed to it, and for each plain
# constant. These casts prevent both.
int32, int64 = cast(type[int], np.int32), cast(type[int], np.int64)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls.

    Numba notices a change only in the function's own file, and would go on running old code from
    the others after an upgrade. It files its cache by name, so the name covers them all.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    return compile_kernel(**_OPTIONS)(function)


def inner_kernel(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return compile_kernel(cache=False, no_cpython_wrapper=True, **_OPTIONS)(function)


@inner_kernel
def log_add(a: float, b: float) -> float:
    """``log(exp(a) + exp(b))``."""
    high, low = (a, b) if a > b else (b, a)
    return high + math.log1p(math.exp(low - high)) if low > high - _NEGLIGIBLE else high
