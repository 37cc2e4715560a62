"""Finding two panels that only a few marks join."""

from typing import NamedTuple

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.offsets import spread_row_means
from consistent_core.runtime.arrays import Array

_STEPS = 80
_SMALLEST_SIDE = 0.05  # of the entries
_FEW = 0.05  # of the smaller side's marks
_HANDFUL, _HANDFUL_SHARE = 3, 0.125  # so few marks are few in a small contest too


class WeakLink(NamedTuple):
    side: Array  # the positions of the smaller side's entries
    marks: int  # those that a judge of one side gave on the other


def weakest_link(cells: LocalBlocks, members: Array) -> WeakLink | None:
    """The best split of `members`, the entries of one group, if only a few marks cross it.

    Averaging random numbers over shared judges evens them out within a panel long before it does
    between panels. The splits that are tried follow the order of what is left.
    """
    counts, size = cells.column_counts, members.size
    least = max(2, int(_SMALLEST_SIDE * size))
    if size < 2 * least:
        return None
    shares, heat = counts[members] / counts[members].sum(), np.zeros(counts.size)
    heat[members] = np.random.default_rng(0).standard_normal(size)
    for _ in range(_STEPS):
        heat[members] -= shares @ heat[members]
        heat = cells.reduce(spread_row_means, heat / (np.abs(heat).max() or 1)) / counts
    order = members[np.argsort(heat[members], kind="stable")]
    crossing, below = _crossing_marks(cells, order), counts[order].cumsum()
    smaller = np.maximum(np.minimum(below, below[-1] - below), 1)
    allowed = np.maximum(_FEW * smaller, np.minimum(_HANDFUL, _HANDFUL_SHARE * smaller))
    last = least - 1 + int(np.argmin((crossing / allowed)[least - 1 : size - least]))
    if crossing[last] > allowed[last]:
        return None
    return WeakLink(min(order[: last + 1], order[last + 1 :], key=len), int(crossing[last]))


def _crossing_marks(cells: LocalBlocks, order: Array) -> Array:
    """For a split after each entry of `order`, the marks on the side where a judge has fewer."""
    width, counts = order.size + 1, cells.row_counts
    places = np.full(cells.shape[1], order.size)
    places[order] = np.arange(order.size)
    keys = cells.row_positions().astype(np.int64) * width + places[cells.indices]
    keys.sort()
    # The first half of a judge's marks each add one as the split passes, and the rest take one off.
    middles = (2 * cells.indptr[:-1] + counts - 1).repeat(counts)
    changes = np.sign(middles - 2 * np.arange(cells.nnz))
    return np.bincount(keys % width, changes, width)[:-1].cumsum()
