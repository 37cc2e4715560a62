"""Forks while another thread is busy, and threads that outlive the main one."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import consistent_core as cc
import consistent_core.runtime.forks

started = threading.Event()

def linger():
    if not started.is_set():
        started.set()
        time.sleep(0.5)

def fork_during(job, in_child=None):
    threading.Thread(target=job).start()
    started.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        (in_child or job)()
        os._exit(0)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
BUSY = {
    "compiling": """
import numba.extending
from consistent_core.kernels.jit import kernel
def slow(): pass
numba.extending.overload(slow)(lambda: linger() or (lambda: 1))
fork_during(kernel(lambda: slow()))
""",
    "importing": """
from consistent_core.runtime.lazy import LazyTable
open("slow.py", "w").write("import __main__; __main__.linger(); value = 1")
sys.path.insert(0, ".")
fork_during(lambda: LazyTable({"name": "slow:value"})["name"])
""",
    "importing the package": """
class Slow:
    def find_spec(name, *_):
        if name == "consistent_core.api":
            linger()
import logging
sys.meta_path.insert(0, Slow)
fork_during(lambda: cc.SVD)
""",
    "in a cached property": """
from consistent_core.data.statistics import TrainingStatistics
class Slow:
    def __getattr__(self, name):
        linger()
        return self
fork_during(lambda: TrainingStatistics.counts.__get__(type("Any", (), {"ratings": Slow()})()))
""",
    "holding BLAS": """
import scipy.linalg, threadpoolctl
from consistent_core.runtime.threads import serial_blas
threadpoolctl.threadpool_limits(2)
before = threadpoolctl.threadpool_info()
fork_during(serial_blas()(linger), lambda: os._exit(threadpoolctl.threadpool_info() != before))
""",
    "in a Surprise algorithm": """
import surprise
from consistent_bindings.surprise import wrap
fork_during(lambda: wrap(surprise.NormalPredictor()).seeded()(linger)())
""",
}


def run(program, folder):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + program]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=600)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("state", BUSY)
def test_a_child_works_whatever_another_thread_was_doing(state, tmp_path):
    done = run(BUSY[state], tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_thread_that_outlives_the_main_one_can_import_and_fit(tmp_path):
    program = """
def late():
    threading.main_thread().join()
    cc.set_threads(3)
    sys.modules["consistent_core.runtime.threads"]._WORTH_A_THREAD = 1
    print(cc.SVD(rank=2).fit(np.random.default_rng(0).random((40, 30))).complete().shape)
threading.Thread(target=late).start()
"""
    done = run(program, tmp_path)
    assert (done.stdout, done.stderr) == ("(40, 30)\n", "")


def test_tasks_run_where_no_thread_can_start(tmp_path):
    program = """
from consistent_core.runtime.threads import run_tasks, set_threads
def refuse(thread):
    raise RuntimeError("can't start new thread")
threading.Thread.start = refuse
set_threads(3)
print(run_tasks(abs, [-1, -2, -3]))
"""
    assert run(program, tmp_path).stdout == "[1, 2, 3]\n"
