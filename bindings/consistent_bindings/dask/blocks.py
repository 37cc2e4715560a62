"""Row blocks that are the results of Dask tasks.

Nothing is scattered, so the scheduler can work out any lost block again from the source frame.
"""

import copy
import functools
import operator
import pickle
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from distributed import Client, Future
from numpy.typing import DTypeLike

from consistent_bindings.dask.packing import pack
from consistent_core.data.blocks import Block, Blocks, ByRow, pointers
from consistent_core.kernels.jit import Kernel
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import serial_blas, this_thread_only

FAN_IN = 8  # the most results that one task, or the client, combines

_Transformed = tuple[Array, Any]  # a block's new values, and what the kernel returned


class ClusterBlocks(Blocks):
    """Each call is one task for each block, which the scheduler runs where the block is."""

    def __init__(self, client: Client, blocks: list[Future], width: int) -> None:
        futures = submit_each(client, _row_counts, blocks)
        counts = [future.result() for future in futures]  # in order, so the first error is raised
        super().__init__(np.concatenate(counts), width)
        ends = pointers(np.array([part.size for part in counts])).tolist()
        self._client, self._blocks = client, blocks
        self._rows = [slice(*pair) for pair in pairwise(ends)]
        self._values: Sequence[Future | None] = [None] * len(blocks)  # None: the block's own

    def collect(self, kernel: Kernel, *shared: Any) -> list[Any]:
        return self._client.gather(self._submit(kernel, shared))

    def reduce(self, kernel: Kernel, *shared: Any, combine: Kernel = operator.iadd) -> Any:
        merge = functools.partial(_combine, pack(combine))
        results = merge_on_workers(self._client, merge, self._submit(kernel, shared), FAN_IN)
        return merge(self._client.gather(results))

    def transform(
        self, kernel: Kernel, *shared: Any, dtype: DTypeLike = np.float64
    ) -> tuple["ClusterBlocks", list[Any]]:
        values = self._submit(kernel, shared, np.dtype(dtype).str)
        twin = object.__new__(ClusterBlocks)
        vars(twin).update(vars(self), _values=values)
        return twin, self._client.gather(submit_each(self._client, _returned, values))

    def restructure(self, kernel: Kernel, *shared: Any) -> "ClusterBlocks":
        return ClusterBlocks(self._client, self._submit(kernel, shared), self.shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.local,)  # which refuses

    def _submit(
        self, kernel: Kernel, shared: Sequence[Any], dtype: str | None = None
    ) -> list[Future]:
        count = len(self._blocks)
        by_row = {k: value.array for k, value in enumerate(shared) if isinstance(value, ByRow)}
        own = [pack({k: array[rows] for k, array in by_row.items()}) for rows in self._rows]
        # One object in every task, which the graph's pickle therefore holds once.
        common: Any = pack((kernel, [None if k in by_row else v for k, v in enumerate(shared)]))
        if count > FAN_IN:  # worth one more hop: workers pass it on, and the scheduler need not
            (common,) = submit_each(self._client, bytes, [common])
        arguments = self._blocks, self._values, [common] * count, own, [dtype] * count
        return submit_each(self._client, _run, *arguments, key=getattr(kernel, "__name__", None))


def submit_each(
    client: Client, function: Callable[..., Any], *arguments: Sequence[Any], key: str | None = None
) -> list[Future]:
    """`client.map` without hashing the arguments, or a warning that they are large."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.map(function, *arguments, key=key, pure=False)


def merge_on_workers(
    client: Client, merge: Callable[[list[Any]], Any], futures: list[Future], until: int
) -> list[Future]:
    """Merge neighbours, level by level, until at most `until` futures are left."""
    while len(futures) > until:
        groups = [futures[first : first + FAN_IN] for first in range(0, len(futures), FAN_IN)]
        futures = submit_each(client, merge, groups)
    return futures


def _run(
    block: Block, changed: _Transformed | None, common: bytes, own: bytes, dtype: str | None
) -> Any:
    indptr, indices, values = block if changed is None else (*block[:2], changed[0])
    kernel, arguments = pickle.loads(common)
    for position, array in pickle.loads(own).items():
        arguments[position] = array
    with this_thread_only(), serial_blas():
        if dtype is None:
            return kernel(indptr, indices, values, *arguments)
        out = np.empty(indices.size, dtype)
        return out, kernel(indptr, indices, values, *arguments, out)


def _combine(combine: bytes, results: list[Any]) -> Any:
    # It may work in place, and a task must not change its inputs: it may be run again.
    return functools.reduce(pickle.loads(combine), results[1:], copy.copy(results[0]))


def _returned(transformed: _Transformed) -> Any:
    return transformed[1]


def _row_counts(block: Block) -> Array:
    return np.diff(block[0])
