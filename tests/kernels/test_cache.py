"""Nothing that happens to the cache on disk changes a result."""

import errno
import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

SOURCE = """
from consistent_core.kernels.jit import c_function, kernel
@kernel
def times(x):
    return FACTOR * x
@c_function("int64(int64)")
def c_times(x):
    return FACTOR * x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A function that imports the kernels afresh, and returns their results and cache hits."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def results(factor=2):
        path, source = tmp_path / "cached.py", f"FACTOR = {factor}\n{SOURCE}"
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        sys.modules.pop("cached", None)
        module = importlib.import_module("cached")
        found = module.times(3), module.c_times.ctypes(3)
        return *found, module.times.stats.cache_hits.total() + module.c_times.cache_hits

    return results


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + bytes(len(data) // 2) + data[100 + len(data) // 2 :],
    ],
)
def test_a_damaged_file_is_compiled_again_and_mended(start, tmp_path, suffix, damage):
    start()
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert (start(), start()) == ((6, 6, 0), (6, 6, 2))


@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_full_disk_neither_fails_nor_revives_old_code(start, monkeypatch, step):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    start()
    monkeypatch.setattr(IndexDataCacheFile, step, full)
    assert start(factor=10) == start(factor=10) == (30, 30, 0)
