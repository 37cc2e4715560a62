import os
from types import SimpleNamespace

import proclimits
import pytest

from consistent_core.errors import TooLargeError
from consistent_core.runtime import threads
from consistent_core.runtime.memory import require_memory


@pytest.mark.parametrize(("quota", "expected"), [(0.2, 1), (2.5, 3), (100, 64), (None, 64)])
def test_threads_stay_within_a_cpu_quota(monkeypatch, request, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
    threads._cpu_quota.cache_clear()
    request.addfinalizer(threads._cpu_quota.cache_clear)
    assert threads.thread_count() == expected


def test_a_job_past_the_containers_memory_is_refused(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=2e8))
    require_memory(1.9e8, "this")
    with pytest.raises(TooLargeError, match=r"may use 0\.2 GB"):
        require_memory(3e8, "this")
