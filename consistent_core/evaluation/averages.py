"""Averages kept user by user, so that folds can be pooled and models paired."""

import math
from dataclasses import dataclass

import numpy as np

from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class Average:
    """sum(totals) / sum(counts), or its square root. Entry k of each array is one user's."""

    totals: Array
    counts: Array
    root: bool = False

    def __add__(self, other: "Average") -> "Average":
        return Average(self.totals + other.totals, self.counts + other.counts, self.root)

    @property
    def value(self) -> float | None:
        """None if there is nothing to average."""
        if not self.counts.any():
            return None
        return math.sqrt(self._mean) if self.root else self._mean

    def paired_error(self, other: "Average") -> float | None:
        """The standard error of the difference from `other`, an average over the same cases.

        Users are the independent units, since one user's errors go together. None for one user.
        """
        users = int(np.count_nonzero(self.counts))
        if users < 2:
            return None
        differences = self._influences() - other._influences()
        return math.sqrt(np.square(differences).sum() * users / (users - 1))

    @property
    def _mean(self) -> float:
        return float(self.totals.sum() / self.counts.sum())

    def _influences(self) -> Array:
        """Each user's share of the value's sampling error, to first order."""
        shares = (self.totals - self._mean * self.counts) / self.counts.sum()
        return shares / (2 * math.sqrt(self._mean)) if self.root and self._mean else shares
