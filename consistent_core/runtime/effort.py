"""Refusing, before it starts, a job that would seem never to end."""

from consistent_core.errors import TooLargeError
from consistent_core.runtime.threads import thread_count

_STEPS_PER_THREAD = 1e11  # a few minutes


def require_time(steps: float, job: str, alternative: str) -> None:
    """Raise TooLargeError if `job` takes too many `steps`, which last about a nanosecond each."""
    if steps > _STEPS_PER_THREAD and steps > (limit := _STEPS_PER_THREAD * thread_count()):
        raise TooLargeError(
            f"{job} would take {steps / 1e9:,.0f} billion steps, and the limit with "
            f"{thread_count()} thread(s) is {limit / 1e9:,.0f} billion: {alternative}"
        )
