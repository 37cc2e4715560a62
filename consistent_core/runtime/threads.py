"""The thread pool. Kernels are serial and release the GIL; this runs several at once."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from consistent_core.errors import check_count

Task = TypeVar("Task")
Result = TypeVar("Result")

_WORTH_A_THREAD = 100_000  # simple operations that take about as long as waking a thread
_MOST_THREADS = 256
_requested: int | None = None
_alone = ContextVar("alone", default=False)


def set_threads(n: int | None) -> None:
    """Use at most `n` threads from now on; None means every core this process may use."""
    global _requested
    _requested = None if n is None else min(check_count("the thread count", n), _MOST_THREADS)


@contextmanager
def this_thread_only() -> Iterator[None]:
    """Run jobs without helper threads, for a caller that already has a task on each core."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def thread_count() -> int:
    """How many threads a large job uses."""
    if _alone.get():
        return 1
    if _requested is not None:
        return _requested
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(work: int) -> int:
    """How many threads a job of `work` simple operations deserves."""
    return 1 if work < 2 * _WORTH_A_THREAD else min(thread_count(), work // _WORTH_A_THREAD)


def even_slices(size: int, parts: int) -> list[slice]:
    """Cut range(size) into `parts` nearly equal slices."""
    return [slice(size * k // parts, size * (k + 1) // parts) for k in range(parts)]


def run_tasks(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return [function(task) for task in tasks], computed on up to `thread_count()` threads.

    The caller works too, so nested and concurrent calls cannot starve each other. An error or
    Ctrl-C lets the running tasks finish and starts no more.
    """
    if len(tasks) <= 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = list(reversed(range(len(tasks))))

    def work() -> None:
        try:
            while True:
                try:
                    k = waiting.pop()
                except IndexError:
                    return
                results[k] = function(tasks[k])
        finally:
            waiting.clear()

    helpers = [_shared.pool.submit(work) for _ in range(min(thread_count(), len(tasks)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def run_slices(function: Callable[[slice], Result], size: int, cost: int = 1) -> list[Result]:
    """Run `function` over even slices of range(size), where an element takes `cost` operations."""
    return run_tasks(function, even_slices(size, threads_for(size * cost)))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, whose idle workers would otherwise spin on our cores."""
    shared = _shared
    with shared.lock:
        if shared.blas_holders == 0:
            shared.blas_limit = _blas().limit(limits=1)
        shared.blas_holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_holders -= 1
            if shared.blas_holders == 0:
                shared.blas_limit.restore_original_limits()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _ProcessState:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, "consistent-core")  # starts them on demand
        self.lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit: Any = None


def _start_afresh() -> None:
    """A forked child inherits the pool and the lock, but none of the threads behind them."""
    global _shared
    _shared = _ProcessState()


_shared = _ProcessState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
