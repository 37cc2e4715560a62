"""Progress reports, from whichever loop is running to whoever asked for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, int, int | None], object]
"""Called with a stage's name, the steps done, and the total if it is known."""

_listener: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reporting_to(progress: Progress | None) -> Iterator[None]:
    """Send this thread's reports to `progress`; None keeps the current listener."""
    token = _listener.set(progress or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int, total: int | None = None) -> None:
    """Tell the listener, if there is one, how far `stage` has come."""
    if (listener := _listener.get()) is not None:
        listener(stage, done, total)
