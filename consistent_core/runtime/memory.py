"""Refusing, before it starts, a job that cannot fit in memory."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from consistent_core.errors import TooLargeError

_ALWAYS_FITS = 64 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(needed: float, job: str) -> None:
    """Raise TooLargeError if `job`, which takes `needed` bytes, exceeds the process's limit."""
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{job} would need {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {limit / 1e9:,.1f} GB"
        )


def memory_limit() -> float:
    """The least of physical memory, the container's limit and the process's own, in bytes."""
    if sys.platform == "win32":
        return float(1 << 40)  # Windows does not overcommit: a smaller excess fails by itself
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return float(min(limit for limit in limits if limit > 0))
