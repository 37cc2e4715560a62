"""The items that a fit can be asked about, and their positions."""

from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.data.ids import Ids, id_array, union
from consistent_core.runtime.arrays import Array


class Catalogue:
    """The columns of the matrix, and after them any further items that the model describes.

    A new item has no ratings, but is `described` by features, so the model has scores for it.
    """

    def __init__(self, columns: Ids, counts: Array, described: Array | None = None) -> None:
        self.columns, self.width = columns, len(columns)
        described = columns.values[:0] if described is None else described
        found = columns.positions(described)
        self.further = Ids(described[found < 0], "item")
        self.counts = self.padded(counts, 0)
        self.is_new = self.padded(np.zeros(self.width, bool), True)
        self.is_new[found[found >= 0]] = counts[found[found >= 0]] == 0
        self.is_scored, self.has_new = self.is_new | (self.counts > 0), bool(self.is_new.any())

    def __len__(self) -> int:
        return self.counts.size

    @cached_property
    def in_order(self) -> tuple[Ids, Array]:
        """All the ids, sorted, and the position of each."""
        if not len(self.further):
            return self.columns, np.arange(self.width)
        ids, codes = union([self.columns.values, self.further.values], "item")
        return ids, np.argsort(codes)

    @cached_property
    def ids(self) -> Array:
        """The id at each position."""
        ids, positions = self.in_order
        return ids.values[np.argsort(positions)] if len(self.further) else ids.values

    def positions(self, ids: Any) -> Array:
        """The position of each id, or -1."""
        ids = id_array(ids, "item") if len(self.further) else ids
        positions = self.columns.positions(ids)
        if len(self.further) and (absent := positions < 0).any():
            found = self.further.positions(ids[absent])
            positions[absent] = np.where(found < 0, -1, self.width + found)
        return positions

    def in_matrix(self, positions: Array) -> Array:
        """The positions, with -1 for the further items."""
        return np.where(positions < self.width, positions, -1) if len(self.further) else positions

    def padded(self, by_column: Any, value: float) -> Any:
        """An array over the columns with `value` for the further items. A number stays as it is."""
        if not len(self.further) or not np.ndim(by_column):
            return by_column
        return np.pad(by_column, (0, len(self.further)), constant_values=value)
