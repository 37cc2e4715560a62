"""The one place that sets compile options and the cache policy."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.sigutils import normalize_signature

from consistent_core.kernels.cache import enable_caching
from consistent_core.runtime.forks import await_before_fork

Kernel = Callable[..., Any]

# Nothing takes a kernel's address, so its wrapper for C would only add to the time to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

await_before_fork(global_compiler_lock)


def kernel(function: Kernel) -> Kernel:
    """Compile on first use, without the GIL, with IEEE arithmetic."""
    return _compile(function)


def reordering_kernel(function: Kernel) -> Kernel:
    """Like `kernel`, but sums may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Kernel) -> Kernel:
    """A helper pasted into its callers: a real call would count references to each array."""
    return numba.njit(inline="always", error_model="numpy")(function)


def small(function: Kernel) -> Kernel:
    """A helper of a few instructions that LLVM inlines, which compiles faster than `inlined`."""
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def intrinsic(typer: Kernel) -> Kernel:
    """An operation written in LLVM. Kernels call it without the typer's first argument."""
    return numba.extending.intrinsic(typer)


def c_function(signature: Any) -> Callable[[Kernel], Any]:
    """Compile at once, to a function that C can call without the GIL."""

    def compile_now(function: Kernel) -> Any:
        function.__qualname__ += "_" + _source_digest(function.__module__)
        compiled = CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"})
        enable_caching(compiled, function)
        compiled.compile()
        return compiled

    return compile_now


def _compile(function: Kernel, **options: Any) -> Kernel:
    # Numba names a cache entry after the function and sees edits to that function's file only.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    if compiled is not function:
        enable_caching(compiled, function)
    return compiled


@cache
def _source_digest(module_name: str) -> str:
    """A digest of the kernel modules that this one imports from, directly or not."""
    origins = {
        getattr(value, "__module__", "") for value in vars(sys.modules[module_name]).values()
    }
    digest = hashlib.sha256()
    for origin in sorted(filter(None, origins - {module_name})):
        if origin.startswith(__package__):
            digest.update(Path(str(sys.modules[origin].__file__)).read_bytes())
            digest.update(_source_digest(origin).encode())
    return digest.hexdigest()[:8]
