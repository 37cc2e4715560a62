"""Which item of a history counted most for a listed item."""

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.products import pair_products
from consistent_core.lists.histories import Histories
from consistent_core.lists.learned import LearnedLists
from consistent_core.runtime.arrays import Array

_PAIRS_AT_ONCE = 1 << 20


def strongest_sources(learned: LearnedLists, histories: Histories, columns: Array) -> Array:
    """For each listed item, the history's item with the strongest link to it or, where none has
    a link, the nearest in the low-rank filter. It is -1 for padding and for an empty history."""
    rows, places = ((columns >= 0) & (histories.lengths > 0)[:, None]).nonzero()
    cells, retriever = histories.cells, learned.retriever
    weights, sources = retriever.weights(histories), np.full(columns.shape, -1)
    loads = (histories.lengths[rows] + learned.signals.most_links).cumsum() // _PAIRS_AT_ONCE
    for part in np.split(np.arange(rows.size), np.flatnonzero(np.diff(loads)) + 1):
        if part.size:
            users, items = rows[part], columns[rows[part], places[part]]
            own = [cells.with_values(by_cell).take(users) for by_cell in weights]
            linked = sum(
                history.values * _weights_on(history, table.take(items))
                for history, table in zip(own, retriever.tables, strict=True)
            )
            best = _best(own[0], np.asarray(linked), learned.signals.low_rank.vectors, items)
            sources[users, places[part]] = own[0].indices[best]
    return sources


def _weights_on(history: LocalBlocks, links: LocalBlocks) -> Array:
    """For each cell of `history`, its weight in the same row of `links`, or 0."""
    weights, found = np.zeros(history.nnz), history.find(links.row_positions(), links.indices)
    weights[found[found >= 0]] = links.values[found >= 0]
    return weights


def _best(history: LocalBlocks, linked: Array, vectors: Array, items: Array) -> Array:
    rows, starts, near = history.row_positions(), history.indptr[:-1], np.empty(history.nnz)
    pair_products(vectors, vectors, items[rows], history.indices.astype(np.int64), near)
    strengths = np.where((np.maximum.reduceat(linked, starts) > 0)[rows], linked, near)
    winners = np.flatnonzero(strengths == np.maximum.reduceat(strengths, starts)[rows])
    return winners[winners.searchsorted(starts)]
