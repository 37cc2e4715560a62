"""What the command line says on standard error: notes, warnings and progress bars."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from numba.core import event

from consistent_core.runtime.progress import reporting_to

_DELAY = 0.3  # seconds of work before a bar appears


class _Voice(event.Listener):
    """Shows one bar at a time, and says once that Numba is compiling."""

    def __init__(self, quiet: bool) -> None:
        self.quiet, self.summaries, self.notes = quiet, list[str](), list[str]()
        self._said_compiling = False
        self._bars: dict[str, Any] = {}

    def progress(self, stage: str, done: int, total: int | None) -> None:
        from tqdm import tqdm

        # Stages nest, so one that reports again has outlived those that began after it.
        while stage in self._bars and next(reversed(self._bars)) != stage:
            self._bars.popitem()[1].close()
        for uncounted in [name for name, bar in self._bars.items() if bar.total is None]:
            if uncounted != stage:
                self._bars.pop(uncounted).close()
        if stage not in self._bars:
            self._bars[stage] = tqdm(desc=stage, total=total, unit="", delay=_DELAY, leave=False)
        self._bars[stage].update(done - self._bars[stage].n)
        if done == total:
            self._bars.pop(stage).close()

    def close(self) -> None:
        while self._bars:
            self._bars.popitem()[1].close()

    def on_start(self, compiling: Any) -> None:
        ours = compiling.data["dispatcher"].py_func.__module__.startswith("consistent_core")
        if ours and not self._said_compiling and not self.quiet:
            self._said_compiling = True
            print("Compiling for this machine; later runs are faster.", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


_voice: ContextVar[_Voice] = ContextVar("voice")


def summary(text: str) -> None:
    """Say what was read. It comes ahead of the warnings and the notes."""
    _voice.get().summaries.append(text)


def note(text: str) -> None:
    """Tell the user something about the result, once the command has succeeded."""
    _voice.get().notes.append(text)


def note_count(count: int, text: str) -> None:
    """Note how many things of a kind there were, if any."""
    if count:
        note(f"{text}: {count:,}")


@contextmanager
def talking(quiet: bool) -> Iterator[None]:
    """Report on the work inside. Notes come after it, so that an error is all a failure prints."""
    voice = _Voice(quiet)
    _voice.set(voice)
    with ExitStack() as stack:
        stack.callback(voice.close)
        stack.enter_context(event.install_listener("numba:compile", voice))
        if sys.stderr.isatty() and not quiet:
            stack.enter_context(reporting_to(voice.progress))
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        yield
    sys.stdout.flush()
    lines = [f"warning: {warning.message}" for warning in caught]
    if not quiet:
        lines = [*voice.summaries, *lines, *(f"note: {text}" for text in voice.notes)]
    for line in dict.fromkeys(lines):
        print(line, file=sys.stderr)
