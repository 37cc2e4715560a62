"""The thread pool. Kernels are serial and release the GIL; this runs several at once."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import proclimits

from consistent_core.errors import check_count
from consistent_core.runtime.forks import in_forked_child

Task = TypeVar("Task")
Result = TypeVar("Result")

_WORTH_A_THREAD = 100_000  # simple operations that take about as long as waking a thread
_MOST_THREADS = 256
_requested: int | None = None
_alone = ContextVar("alone", default=False)


def set_threads(n: int | None) -> None:
    """Use at most `n` threads from now on; None means every core this process may use.

    Parameters
    ----------
    n : int or None
    """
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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cpu_quota())


@cache
def _cpu_quota() -> int:
    """The cores' worth of time that a container or a batch job allows."""
    return min(math.ceil(proclimits.get_cpu_limit() or _MOST_THREADS), _MOST_THREADS)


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

    helpers = _shared.pool.submit(work, min(thread_count(), len(tasks)) - 1)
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
            shared.blas_threads = [library.num_threads for library in _blas()]
            _set_blas_threads([1] * len(shared.blas_threads))
        shared.blas_holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_holders -= 1
            if shared.blas_holders == 0:
                _set_blas_threads(shared.blas_threads)


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        # Recent threadpoolctl ignores every thread but the one that last set OpenBLAS's count.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=False)


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Pool:
    """Helper threads, started on demand. ThreadPoolExecutor's stop when the main thread ends."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._size = 0

    def submit(self, work: Callable[[], None], copies: int) -> list[Future[None]]:
        """Offer `work` to `copies` threads, or to as many as the system lets us start."""
        with suppress(RuntimeError):
            while self._size < copies:
                threading.Thread(target=self._serve, name="consistent-core", daemon=True).start()
                self._size += 1
        futures = [Future[None]() for _ in range(min(copies, self._size))]
        for future in futures:
            self._jobs.put((work, future))
        return futures

    def _serve(self) -> None:
        while True:
            self._run(*self._jobs.get())  # in a call, so that an idle thread keeps no arrays alive

    @staticmethod
    def _run(work: Callable[[], None], future: Future[None]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                work()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(None)


class _ProcessState:
    def __init__(self) -> None:
        self.pool = _Pool()
        self.lock = threading.Lock()
        self.blas_holders = 0
        self.blas_threads: list[int] = []


def _start_afresh() -> None:
    """A forked child inherits the pool, the lock and the hold on BLAS, but not their threads."""
    global _shared
    inherited, _shared = _shared, _ProcessState()
    _cpu_quota.cache_clear()
    if inherited.blas_holders:
        _set_blas_threads(inherited.blas_threads)


_shared = _ProcessState()
in_forked_child(_start_afresh)
