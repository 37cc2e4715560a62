"""The entry point: it runs one command, and turns what goes wrong into an exit status."""

import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from consistent_core.cli import streams
from consistent_core.cli.arguments import parse
from consistent_core.errors import ConvergenceError, InputError

_MISTAKE = 2
_REPEAT_AFTER = 0.01  # seconds
# What users, terminals and batch systems send to stop a job.
_STOPS = "SIGTERM", "SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGBREAK"


class _Stop:
    """Makes a polite kill act as Ctrl-C, which removes unfinished files, and loses neither."""

    number: int = signal.SIGINT

    def listen(self) -> None:
        for number in (getattr(signal, name) for name in _STOPS if hasattr(signal, name)):
            if signal.getsignal(number) == signal.SIG_DFL:  # not, for one, under nohup
                signal.signal(number, self.terminate)
        sys.unraisablehook = self.repeat_if_lost

    def terminate(self, number: int, frame: object) -> None:
        self.number = number
        if not isinstance(sys.exception(), KeyboardInterrupt):  # let the cleaning up finish
            raise KeyboardInterrupt

    def repeat_if_lost(self, ignored: Any) -> None:
        """Python ignores what is raised in a finaliser or a callback, as during any import."""
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(_REPEAT_AFTER, signal.raise_signal, [self.number]).start()
        else:
            sys.__unraisablehook__(ignored)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or in the process's arguments, and return its exit status."""
    stop = _Stop()
    if argv is None:
        stop.listen()
        streams.prepare()
    try:
        _run(argv)
    except BrokenPipeError:
        pass
    except KeyboardInterrupt:
        return 128 + stop.number
    except (InputError, ConvergenceError, OSError, MemoryError) as error:
        with suppress(OSError):
            print(f"consistent-core: error: {_one_line(error)}", file=sys.stderr)
        return _MISTAKE
    finally:
        streams.drop_unwritable()
    return 0


def _run(argv: Sequence[str] | None) -> None:
    options = parse(argv)
    from consistent_core.cli.messages import talking  # only now, so that --help is quick
    from consistent_core.runtime.threads import set_threads

    module, name = options.run.split(".")
    set_threads(options.threads)
    with talking(options.quiet):
        getattr(import_module(f"{__package__}.{module}"), name)(options)
    sys.stdout.flush()


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError) and not isinstance(error, InputError):
        text = f"out of memory. {error}"
    else:
        text = "; ".join([str(error), *getattr(error, "__notes__", [])])
    return " ".join(text.splitlines())
