"""The decorators that compile kernels."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from downsift._errors import InputError
from downsift._kernels.cache import KernelCache

# Without reference counting, passing a tuple of arrays costs no atomic operations.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:12]


def _raise_jit_disabled(*arguments: Any) -> None:
    raise InputError(
        "downsift's search and file reader need Numba's JIT compiler, which NUMBA_DISABLE_JIT "
        "has disabled. Unset NUMBA_DISABLE_JIT."
    )


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    if numba.config.DISABLE_JIT:
        return _raise_jit_disabled
    # Numba invalidates its cache only when the function's file changes, not its callees' files.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache directory
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)
