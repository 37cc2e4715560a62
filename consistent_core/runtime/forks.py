"""Keeping a fork safe. The child inherits every lock as it was, but no thread to release it."""

import logging  # noqa: F401  (first, so that a fork takes its lock only after our wait)
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property
from types import FrameType
from typing import Any

_OURS = "consistent_core", "consistent_bindings"
# These hold locks that we can neither take nor renew: of a module, of the loader and of LLVM.
_LOCKING = "importlib._bootstrap", "threadpoolctl", "llvmlite.binding"
_PAUSE, _PATIENCE = 0.005, 30  # seconds; an import may itself be waiting for the forking thread

_awaited: list[Any] = []
_held = threading.local()


def await_before_fork(lock: Any) -> None:
    """Let no fork happen while another thread holds this reentrant lock."""
    _awaited.append(lock)


def in_forked_child(renew: Callable[[], None]) -> None:
    """Call `renew` in the child after each fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)


def _take_locks() -> None:
    _held.locks, deadline = [], time.monotonic() + _PATIENCE
    while True:
        for lock in _awaited:
            lock.acquire()
            _held.locks.append(lock)
        frames = sys._current_frames()
        del frames[threading.get_ident()]
        if time.monotonic() > deadline or not any(map(_is_locking_for_us, frames.values())):
            return
        _release_locks()  # an import may need them to finish
        time.sleep(_PAUSE)


def _release_locks() -> None:
    while getattr(_held, "locks", None):
        _held.locks.pop().release()


def _is_locking_for_us(frame: FrameType | None) -> bool:
    """Whether a thread is inside one of `_LOCKING`, in a call that came from this project."""
    locking = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if locking and module.startswith(_OURS):
            return True
        locking = locking or module.startswith(_LOCKING)
        frame = frame.f_back
    return False


def _renew_property_locks() -> None:
    """In Python 3.11 a cached_property holds one lock for all objects while it computes."""
    modules = (module for name, module in list(sys.modules.items()) if name.startswith(_OURS))
    kinds = {v for module in modules for v in vars(module).values() if isinstance(v, type)}
    for member in (member for kind in kinds for member in vars(kind).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
if sys.version_info < (3, 12):
    in_forked_child(_renew_property_locks)
