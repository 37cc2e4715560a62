"""Pickling of kernels and their arguments, for the way to the workers."""

import io
import pkgutil
import sys
from typing import Any

import cloudpickle
import numpy as np

from consistent_core.data.statistics import TrainingStatistics
from consistent_core.kernels.lanes import LANES
from consistent_core.models.facts import Facts, KeptStatistics
from consistent_core.runtime.arrays import Array, aligned_zeros


def pack(value: Any) -> bytes:
    """A pickle in which kernels are names, panels stay aligned and statistics have no ratings."""
    with io.BytesIO() as stream:
        _Pickler(stream, protocol=5).dump(value)
        return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, TrainingStatistics):
            return KeptStatistics, (Facts.of(value),)
        if type(value) is np.ndarray and value.shape[1:] == (LANES,) and value.dtype.kind == "f":
            return _aligned, (value.tobytes(), value.dtype)
        if _is_kernel(value):  # Numba would send the code, and each worker would compile it anew
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__name__}",)
        return super().reducer_override(value)


def _is_kernel(value: Any) -> bool:
    """Whether its module has it under its name, though not under its qualified name."""
    if not callable(value) or not hasattr(value, "__qualname__"):
        return False
    module = sys.modules.get(getattr(value, "__module__", ""))
    return value.__qualname__ != value.__name__ and getattr(module, value.__name__, None) is value


def _aligned(data: bytes, dtype: Any) -> Array:
    given = np.frombuffer(data, dtype).reshape(-1, LANES)
    panel = aligned_zeros(given.shape, dtype)
    panel[:] = given
    return panel
