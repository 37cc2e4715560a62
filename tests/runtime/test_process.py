"""Life in a real process: forks, concurrent callers, Ctrl-C and a read-only install."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import consistent_core as cc
from consistent_core.runtime.threads import run_tasks, serial_blas
from samples import stars


def lists(seed):
    return cc.Consistent(cc.SVD(rank=4)).fit(stars(400, 300, seed=seed)).recommend().item


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_fork_fit(threads):
    threads(3)
    expected = lists(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(lists, [0]).get(timeout=120), expected)


def test_concurrent_callers_agree_and_leave_blas_as_it_was(threads):
    threads(3)
    expected, before = [lists(seed) for seed in range(6)], threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(lists, range(6))), expected)
    assert threadpool_info() == before


def test_any_thread_can_hold_blas_to_one_thread():
    @serial_blas()
    def counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    counts()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = threadpool_info()
        assert pool.submit(counts).result() <= {1}
        assert threadpool_info() == before


def test_threads_can_serve_new_users_from_one_model():
    table = stars(400, 300)

    def serve(model, user):
        return model.fold_in(table[user : user + 1]).recommend(familiarity=user % 2).item

    alone, shared = (cc.Consistent(cc.SVD()).fit(table) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        served = list(pool.map(serve, [shared] * 64, range(64)))
    assert_array_equal(served, [serve(alone, user) for user in range(64)])


def test_ctrl_c_keeps_the_last_fit(request):
    # A background job inherits a handler that ignores it.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    model = cc.Consistent(cc.SVD(rank=4)).fit(stars())
    before = model.complete()
    with pytest.raises(KeyboardInterrupt):
        model.fit(stars(400, 300), progress=lambda *_: signal.raise_signal(signal.SIGINT))
    assert_array_equal(model.complete(), before)


def test_an_error_on_a_thread_reaches_the_caller(threads):
    threads(3)
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda k: 1 / k, [3, 2, 1, 0, 4])


def test_it_runs_with_nowhere_to_cache():
    program = """
from numba.core import caching
def refuse(locator):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import consistent_core as cc
from consistent_core.kernels.assembly import sort_rows
print(cc.Ratings.from_dense([[1, 2]]).nnz, sort_rows.stats.cache_path)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.stdout.split(), run.stderr) == (["2", "None"], "")


def test_the_global_random_state_is_left_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    lists(0)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
