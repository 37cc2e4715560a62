"""Samples of the pairs that guarantees are about: unobserved, but linked by a chain of ratings."""

from typing import Any

import numpy as np

from consistent_core.canonical.links import item_components, user_components
from consistent_core.data.blocks import Blocks, pointers
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.models.base import Model
from consistent_core.runtime.arrays import Array

MOST_PAIRS = 100_000
_HELD_OUT = 0.1


def probe_pairs(
    model: Model[Any], ratings: Ratings, rng: np.random.Generator
) -> tuple[Ratings, Array, Array]:
    """Ratings to fit, and rows and columns to predict. If no pair is open, cells are held out."""
    rows, columns = linked_pairs(ratings, model.links(ratings.blocks), MOST_PAIRS, rng)
    if not rows.size:
        ratings = _with_holes(ratings, model.links(ratings.blocks), rng)
        rows, columns = linked_pairs(ratings, model.links(ratings.blocks), MOST_PAIRS, rng)
    if not rows.size:
        raise InputError(
            "these ratings leave nothing to predict: that takes two users who rated the same "
            "item, one of whom rated another"
        )
    return ratings, rows, columns


def linked_pairs(
    ratings: Ratings, links: Blocks, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A uniform sample of the unobserved pairs that `links` join, or all if there are few.

    The linked pairs are numbered, user by user, so time and memory follow the ratings.
    """
    cells, item_labels = ratings.by_user, item_components(links)
    user_labels = user_components(links, item_labels)
    grouped = np.argsort(item_labels, kind="stable")
    sizes = np.bincount(item_labels)
    firsts = pointers(sizes)
    places = np.empty(grouped.size, np.int64)  # of each item within its component
    places[grouped] = np.arange(grouped.size) - firsts[item_labels[grouped]]
    starts = pointers(np.where(user_labels >= 0, sizes[user_labels], 0))
    inside = user_labels.repeat(cells.row_counts) == item_labels[cells.indices]
    observed = (starts[:-1].repeat(cells.row_counts) + places[cells.indices])[inside]
    unobserved = int(starts[-1]) - observed.size
    drawn = np.sort(rng.choice(unobserved, min(most, unobserved), replace=False))
    observed -= np.arange(observed.size)  # now how many unobserved pairs come before each
    numbers = drawn + observed.searchsorted(drawn, side="right")
    rows = starts.searchsorted(numbers, side="right") - 1
    return rows, grouped[firsts[user_labels[rows]] + numbers - starts[rows]]


def _with_holes(ratings: Ratings, links: Blocks, rng: np.random.Generator) -> Ratings:
    """Without a tenth of the cells. Each row and each column keeps its first link."""
    cells = ratings.by_user
    spare = np.ones(cells.nnz, bool) if links.nnz == cells.nnz else cells.values != 0
    linking = np.flatnonzero(spare)
    for axis in (cells.row_positions(), cells.indices):
        spare[linking[np.unique(axis[linking], return_index=True)[1]]] = False
    choices, keep = np.flatnonzero(spare), np.ones(cells.nnz, bool)
    keep[rng.choice(choices, int(np.ceil(_HELD_OUT * choices.size)), replace=False)] = False
    return ratings.subset(keep)
