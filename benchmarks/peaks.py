"""Each inner pass beside the memory bandwidth and arithmetic peak: python -m benchmarks.peaks"""

import numpy as np

from benchmarks.data import Data
from benchmarks.harness import Entrant, measure
from consistent_core.kernels import offsets
from consistent_core.kernels.lanes import LANES
from consistent_core.linalg.matrices import Sparse, tall_times
from consistent_core.lists.top_n_index import TopNIndex
from consistent_core.models.factor.half_sweep import Side, blank_table, standardised
from consistent_core.runtime.threads import run_slices, serial_blas


def seconds(run):
    return measure(Entrant("", run), budget=1, warm_up=True).seconds


def passes(rng):
    """(name, bytes streamed, floating-point operations, function), on the 20m shape."""
    cells = Data("20m").ratings.by_user
    (height, width), count = cells.shape, cells.nnz
    col, block = rng.random(width), rng.random((width, LANES), np.float32)
    yield "form: a step", 4 * count, 2 * count, lambda: cells.reduce(offsets.spread_row_means, col)
    yield "form: writing C", 20 * count, 4 * count, lambda: cells.map(offsets.remove_offsets, col)
    matrix = Sparse(cells, np.float32)
    yield "SVD: a step", 8 * count, 4 * LANES * count, lambda: matrix.gram_times(block)

    users, items = (rng.normal(size=(n, 32)).astype(np.float32) for n in (20_000, width))
    items /= np.linalg.norm(items, axis=1, keepdims=True)  # so that no item can be skipped
    index = TopNIndex(items, np.zeros(width), np.ones(width, bool), users)
    unbarred = np.zeros(len(users) + 1, np.int64), np.empty(0, np.uint32)
    yield "top-10", 0, 2 * users.size * width, lambda: index.select(users, *unbarred, 10)

    rank = 30
    side, table = Side(standardised(cells, np.zeros(height), 1.0), rank), blank_table(width, rank)
    table[:, :rank] = rng.normal(size=(width, rank))
    triangle = (rank + 2) * (rank + 3)
    yield "sampler: the row solve", 8 * count, triangle * count, lambda: side.ridge(table, 1.0, 1.0)


def main():
    rng = np.random.default_rng(0)
    large, square = np.ones(1 << 27, np.int64), rng.random((3000, 3000), np.float32)
    bandwidth = large.nbytes / seconds(lambda: run_slices(lambda k: large[k].max(), large.size))
    with serial_blas():
        arithmetic = 2 * len(square) ** 3 / seconds(lambda: tall_times(square, square))
    print(
        f"Reading memory: {bandwidth / 1e9:.0f} GB/s. Float32 BLAS: {arithmetic / 1e9:.0f} GFLOP/s."
    )
    print("\n| pass | ms | of bandwidth | of arithmetic |\n|---|--:|--:|--:|")
    for name, streamed, operations, run in passes(rng):
        time = seconds(run)
        shares = streamed / time / bandwidth, operations / time / arithmetic
        print(f"| {name} | {1e3 * time:.0f} | {shares[0]:.0%} | {shares[1]:.0%} |")


if __name__ == "__main__":
    main()
