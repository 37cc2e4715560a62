"""Item-to-item regression: EASE (Steck, 2019), with each item's neighbours for regressors.

With X the 0/1 pattern and G = X' diag(w) X, item j's weights on its neighbours N solve
(G[N, N] + diag(penalties)) b = G[N, j]. G is never stored: its rows are worked out once to find the
neighbours, and again to fill the blocks G[N, N], a batch at a time.
"""

import numpy as np

from consistent_core.data.assembly import group_by_row
from consistent_core.data.blocks import LocalBlocks, balanced_slices, pointers
from consistent_core.kernels.item_regression import fill_blocks, solve_blocks
from consistent_core.kernels.lanes import LANES
from consistent_core.lists.runs import runs
from consistent_core.lists.signals.links import Links
from consistent_core.lists.sparse_top import best_columns
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_tasks, threads_for

_NEIGHBOURS = 64
_NEIGHBOURS_PER_RATING = 6  # an item with few ratings has little to learn from
_LONGEST_HISTORY = 1000  # a longer one is split into several, which bounds the cost of a rating
_USER_POWER = -0.3  # of the length of a history, which gives its weight w
_SHRINKAGE = 2  # added to a count before dividing by it
_PENALTIES = (10.0, 0.1), (100.0, 1.0)  # a constant, and a multiple of the neighbour's count
_BLOCK_FLOATS = 1 << 24, 1 << 26  # small batches reuse their memory, and large ones their rows of G
_ITEMS_PER_TASK = 256
_MOST_TASKS = 512  # each clears an entry for every item, so more would take quadratic time


def regression_links(pattern: LocalBlocks) -> Links:
    """Links whose weights are both regressions, the share of the source's raters who also rated
    the target, and the cosine of the two."""
    gram = _Gram(_with_long_rows_split(pattern))
    lengths, sources, shared = gram.neighbours()
    counts = gram.counts[sources]
    weights = np.empty((sources.size, 4), np.float32)
    weights[:, 2] = shared / (counts + _SHRINKAGE)
    weights[:, 3] = shared / np.sqrt(
        (counts + _SHRINKAGE) * (gram.counts + _SHRINKAGE).repeat(lengths)
    )
    links = Links(lengths, sources, weights)
    # Systems of one size go together, since sixteen are solved at once.
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    floats = pointers(lengths[order] * (lengths[order] + 1) // 2)
    most = int(np.clip(gram.steps[-1] // 4, *_BLOCK_FLOATS))
    batches = balanced_slices(floats, 1 + int(floats[-1]) // most) if order.size else []
    room = np.empty(max((floats[b.stop] - floats[b.start] for b in batches), default=0), np.float32)
    for done, batch in enumerate(batches):
        report("item regression", done, len(batches))
        indptr = pointers(lengths[order[batch]])
        cells = runs(links.indptr[order[batch]], lengths[order[batch]])
        places = floats[batch.start : batch.stop] - floats[batch.start]
        gram.fill(indptr, sources[cells], places, room)
        penalties = [base + rate * counts[cells] for base, rate in _PENALTIES]
        sides = np.stack([shared[cells], *penalties], axis=1)
        weights[cells, :2] = _solutions(indptr, places, room, sides)
    report("item regression", len(batches), len(batches))
    return links


class _Gram:
    """The rows of G, on demand."""

    def __init__(self, pattern: LocalBlocks) -> None:
        self.pattern, lengths = pattern, pattern.row_counts
        weights = np.maximum(lengths, 1) ** _USER_POWER
        weights *= pattern.nnz / max((weights * lengths).sum(), 1e-30)
        numbered = np.arange(pattern.nnz, dtype=np.float64)
        by_item = group_by_row(
            pattern.indices, pattern.row_positions(), numbered, pattern.shape[::-1]
        )
        self.raters = by_item.with_values(weights.astype(np.float32)[by_item.indices])
        # For each rater of an item, the range of their cells from that item on.
        self.tails = np.empty((pattern.nnz, 2), np.int32)
        self.tails[:, 0], self.tails[:, 1] = by_item.values, pattern.indptr[1:][by_item.indices]
        self.counts = by_item.row_counts.astype(np.float32)
        # The work of G's rows, as a running total.
        self.steps = pointers(lengths[by_item.indices])[by_item.indptr]

    def neighbours(self) -> tuple[Array, Array, Array]:
        """How many neighbours each item has, their sorted positions, and their entries of G."""
        raters, pattern, width = self.raters, self.pattern, self.counts.size
        right = pattern.indptr, pattern.indices, np.ones(pattern.nnz, np.float32)
        gains = (self.counts + _SHRINKAGE) ** np.float32(-0.5)
        columns = gains, np.zeros(width, np.float32), np.empty(0, np.uint32)
        itself = np.arange(width + 1), np.arange(width, dtype=np.uint32)
        step = max(_ITEMS_PER_TASK, width // _MOST_TASKS)

        def find(first: int) -> tuple[Array, Array, Array]:
            report("neighbours", first, width)
            items = slice(first, first + step + 1)
            left = raters.indptr[items], raters.indices, raters.values
            barred = itself[0][items], itself[1]
            found, scores = best_columns(left, right, columns, barred, _NEIGHBOURS)
            most = _NEIGHBOURS_PER_RATING * np.diff(left[0])
            kept = (found >= 0) & (scores > 0) & (np.arange(_NEIGHBOURS) < most[:, None])
            # A neighbour and its score as one number, so that one sort orders both.
            pairs = np.where(kept, found, width) << 32 | scores.view(np.uint32)
            pairs.sort(axis=1)
            sources, scores = (pairs[kept] >> 32), pairs[kept].astype(np.uint32).view(np.float32)
            return kept.sum(axis=1), sources.astype(np.uint32), scores / gains[sources]

        parts = run_tasks(find, range(0, width, step))
        report("neighbours", width, width)
        lengths, sources, shared = map(np.concatenate, zip(*parts, strict=True))
        return lengths, sources, shared

    def fill(self, indptr: Array, neighbours: Array, places: Array, blocks: Array) -> None:
        """Write each neighbourhood's upper triangle, by rows, at its place in `blocks`."""
        raters, width = self.raters, self.counts.size
        numbered = np.arange(neighbours.size, dtype=np.float64)
        owners = np.arange(places.size, dtype=np.uint32).repeat(np.diff(indptr))
        needs = group_by_row(neighbours, owners, numbered, (width, places.size))
        # A row of a triangle: its range of `neighbours`, and its place in `blocks`.
        uses = np.empty((neighbours.size, 3), np.int64)
        uses[:, 0], uses[:, 1] = needs.values, indptr[1:][needs.indices]
        sizes, left = np.diff(indptr), uses[:, 1] - uses[:, 0]
        uses[:, 2] = (places + sizes * (sizes + 1) // 2)[needs.indices] - left * (left + 1) // 2
        tails = raters.indptr, self.tails, raters.values, self.pattern.indices
        load = self.steps + _NEIGHBOURS * needs.indptr

        def fill(items: slice) -> None:
            wanted = needs.indptr[items.start : items.stop + 1], uses
            fill_blocks(items.start, wanted, tails, neighbours, np.zeros(width, np.float32), blocks)

        # One task for one thread, and eight for each further one, to even out their loads.
        run_tasks(fill, balanced_slices(load, 8 * threads_for(int(load[-1])) - 7))


def _solutions(indptr: Array, places: Array, blocks: Array, sides: Array) -> Array:
    """The regression weights, for systems in order of falling size."""
    out = np.empty((indptr[-1], len(_PENALTIES)), np.float32)

    def solve(start: int) -> None:
        size = 0
        for first in range(start, min(start + _ITEMS_PER_TASK, places.size), LANES):
            if size != indptr[first + 1] - indptr[first]:
                size = int(indptr[first + 1] - indptr[first])
                work = _work_space(size)
            solve_blocks(
                indptr[first : first + LANES + 1], places[first:], blocks, sides, work, out
            )

    run_tasks(solve, range(0, places.size, _ITEMS_PER_TASK))
    return out


def _work_space(size: int) -> tuple[Array, ...]:
    stride = (size + 4) | 1  # odd strides spread a column over the cache's sets
    shapes = (size + 1, stride, LANES), (size + 4, stride, LANES), (size, size), (3, LANES)
    grams, lower, prior, scales = (aligned_zeros(shape, np.float32) for shape in shapes)
    scales[0] = 1
    return grams, lower, prior, scales, aligned_zeros((size, LANES), np.float32)


def _with_long_rows_split(pattern: LocalBlocks) -> LocalBlocks:
    """The pattern with each very long row split at random into rows of a bounded length."""
    pieces = np.maximum(-(-pattern.row_counts // _LONGEST_HISTORY), 1)
    if pieces.max(initial=1) == 1:
        return pattern
    firsts = pointers(pieces).astype(np.uint32)
    rows = firsts[:-1].repeat(pattern.row_counts)
    long = (pieces > 1).repeat(pattern.row_counts)
    choices = pieces[pieces > 1].repeat(pattern.row_counts[pieces > 1])
    rows[long] += np.random.default_rng(0).integers(choices).astype(np.uint32)
    return group_by_row(rows, pattern.indices, pattern.values, (int(firsts[-1]), pattern.shape[1]))
