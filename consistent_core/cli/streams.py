"""The standard streams, which the caller may have closed or pointed at a full disk."""

import errno
import io
import os
import sys
from typing import Any


class _StandardOutput(io.FileIO):
    """Names itself in its errors, as a file does."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise OSError(error.errno, cause, "standard output") from None


def prepare() -> None:
    """Fill the place of each closed stream, which the next file opened would otherwise take."""
    if sys.stdin is None:
        sys.stdin = open(_point_nowhere(0, os.O_RDONLY))  # noqa: SIM115
    if sys.stdout is None:
        # Only a command that writes there should fail.
        sys.stdout = open(_point_nowhere(1, os.O_RDONLY), "w", closefd=False)  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(_point_nowhere(2, os.O_WRONLY), "w")  # noqa: SIM115
    if getattr(sys.stdout, "name", None) in (1, "<stdout>") and not sys.stdout.isatty():
        named = io.BufferedWriter(_StandardOutput(1, "w", closefd=False))
        sys.stdout = io.TextIOWrapper(named, sys.stdout.encoding, sys.stdout.errors)


def drop_unwritable() -> None:
    """Discard what cannot be written, since Python would complain of it again as it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            _point_nowhere(stream.fileno(), os.O_WRONLY)


def _point_nowhere(descriptor: int, access: int) -> int:
    if (opened := os.open(os.devnull, access)) != descriptor:
        os.dup2(opened, descriptor)
        os.close(opened)
    return descriptor
