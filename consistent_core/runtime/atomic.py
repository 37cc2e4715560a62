"""Writing a file so that a failed or killed run leaves the old one as it was."""

import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from consistent_core.runtime.permissions import set_permissions

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_MOST_LINKS = 40


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty, private file, which takes the place of `path` on success.

    It also takes the old file's owner, group and permissions, within `as_private_as`. A link is
    followed. A pipe or a device has nothing to lose, and is yielded itself. A name for an open
    file, such as /dev/stdout, is written where that file stands, so a log is appended to.
    """
    descriptor = own_descriptor(path)
    with naming(path):
        if descriptor is not None and not Path(path).is_fifo():
            with _sent_to(descriptor, path) as draft:
                yield draft
        elif os.path.exists(path) and not os.path.isfile(path):
            yield Path(path)
        else:
            with _moved_to(path) as draft:
                yield draft


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name `path` in the error of a full disk, which comes without a name."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = os.fspath(path)
        raise


def own_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The descriptor of this process that `path` stands for, as /dev/stdout does for 1."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def _sent_to(descriptor: int, path: str | os.PathLike[str]) -> Iterator[Path]:
    # Opening such a name again would empty the file behind it.
    with tempfile.TemporaryDirectory(prefix="output-") as folder:
        (draft := Path(folder, "part")).touch()
        with naming(draft):
            yield draft
        if sys.stdout:
            sys.stdout.flush()
        with (
            _blaming(path),
            draft.open("rb") as written,
            open(descriptor, "wb", closefd=False) as stream,
        ):
            shutil.copyfileobj(written, stream)


@contextmanager
def _moved_to(path: str | os.PathLike[str]) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(8)}.part")
    try:
        with _blaming(path):
            # A trial shows what the umask and the folder allow. Somebody may have opened it.
            draft.touch(0o666, exist_ok=False)
            new_mode = stat.S_IMODE(draft.stat().st_mode)
            draft.unlink()
            draft.touch(0o600, exist_ok=False)
        yield draft
        with _blaming(path):
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            set_permissions(draft, target, new_mode)
            draft.replace(target)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report any failure by the name that the caller gave."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
