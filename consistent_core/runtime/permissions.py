"""Who may read a file that we write: as before if it replaces one, and never too many."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_sources: ContextVar[tuple[str, ...]] = ContextVar("sources", default=())


@contextmanager
def as_private_as(*sources: str | os.PathLike[str]) -> Iterator[None]:
    """Close each file written inside to whoever cannot read all these files or folders.

    "-" is standard input.
    """
    token = _sources.set((*_sources.get(), *(os.fspath(source) for source in sources)))
    try:
        yield
    finally:
        _sources.reset(token)


def set_permissions(draft: Path, target: Path, new_mode: int) -> None:
    """Give the private `draft` the access that `target` has, or `new_mode` if there is none."""
    if sys.platform == "win32":  # a file takes its folder's access list
        return
    mode = new_mode
    if target.exists():
        old = target.stat()
        mode = stat.S_IMODE(old.st_mode)
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # either may take a privilege
                os.chown(draft, owner, group)
        if draft.stat().st_gid != old.st_gid:  # another group gets only what everybody has
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    for source in _sources.get():
        mode &= _allowed_by(source, draft)
    with suppress(PermissionError):  # some file systems have no permissions
        if target.exists() and mode == stat.S_IMODE(target.stat().st_mode):
            shutil.copystat(target, draft)  # for its access list
            os.utime(draft)
        draft.chmod(mode)


def _allowed_by(source: str, draft: Path) -> int:
    """A mask without the classes of users that may hold somebody who cannot read `source`."""
    allowed, group = 0o7777, draft.stat().st_gid
    try:
        for place, needed in _gates(source, draft):
            status = os.stat(place)
            for_group, for_others = status.st_mode >> 3 & needed, status.st_mode & needed
            if not (for_group and for_others):
                allowed &= ~stat.S_IRWXO
            if not (for_group and (for_others or status.st_gid == group)):
                allowed &= ~stat.S_IRWXG
            if _has_access_list(place):  # then the mode does not tell who may read
                allowed &= stat.S_IRWXU
    except OSError:
        return stat.S_IRWXU
    return allowed


def _gates(source: str, draft: Path) -> Iterator[tuple[Path | int, int]]:
    """What a reader of `source` must pass and a reader of `draft` need not, and with what right."""
    if source == "-" or not (os.path.isfile(source) or os.path.isdir(source)):
        yield (0 if source == "-" else Path(source)), stat.S_IROTH
        return
    path = Path(os.path.realpath(source))
    for place in (*path.parents, path, *(path.rglob("*") if path.is_dir() else ())):
        if place not in draft.parents:
            yield place, stat.S_IXOTH if place.is_dir() else stat.S_IROTH


def _has_access_list(place: Path | int) -> bool:
    with suppress(AttributeError, OSError):  # only Linux, and not every file system
        return "system.posix_acl_access" in os.listxattr(place)
    return False
