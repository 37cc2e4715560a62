"""Refusing, before it starts, a job that cannot fit in memory."""

import sys

import proclimits

from consistent_core.errors import TooLargeError

_ALWAYS_FITS = 64 << 20
_UNKNOWN = 1 << 40


def require_memory(needed: float, job: str) -> None:
    """Raise TooLargeError if `job`, which takes `needed` bytes, exceeds the process's limit."""
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{job} would need {needed / 1e9:,.1f} GB of memory, "
            f"and this process may use {limit / 1e9:,.1f} GB"
        )


def memory_limit() -> float:
    """The least of physical memory, any container's or job's limit and the process's, in bytes."""
    budget = proclimits.get_memory_budget()
    limits = [proclimits.get_machine_memory_bytes(), budget.limit if budget else None]
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return float(min((limit for limit in limits if limit and limit > 0), default=_UNKNOWN))
