"""Numba's cache on disk, made harmless: whatever is wrong with it, the kernel is compiled again."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


def enable_caching(compiled: Any, function: Callable[..., Any]) -> None:
    """Keep the machine code of `compiled`, which was made from `function`, between processes."""
    with suppress(RuntimeError):  # nowhere to write: compile in every process instead
        compiled._cache = _Cache(function)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


class _CheckedFiles(IndexDataCacheFile):
    """Each entry carries a checksum, and says what it was compiled from.

    Numba writes the index first. After a failed write, or two at once, the index can therefore
    point to the code of another signature or of an older source.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = self._dump((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                stamp, saved_key, data = pickle.loads(entry)
                if (stamp, saved_key) == (self._source_stamp, key):
                    return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}
