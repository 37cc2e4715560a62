"""Least squares for values ~ a sum of offsets, one from each of several terms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, pairwise
from operator import iadd

import numpy as np

from consistent_core.canonical.conjugate_gradients import (
    NormalEquations,
    Operator,
    conjugate_gradients,
)
from consistent_core.canonical.laplacian import Laplacian
from consistent_core.canonical.links import item_components, user_components
from consistent_core.canonical.preconditioner import approximate_inverse
from consistent_core.canonical.solver import solve_offsets
from consistent_core.data.assembly import group_by_row
from consistent_core.data.blocks import LocalBlocks, balanced_slices
from consistent_core.kernels.assembly import count_codes
from consistent_core.kernels.hashing import renumber
from consistent_core.kernels.leaves import LONGEST_GROUPED
from consistent_core.kernels.offsets import centred_column_sums, column_sums, subtract_columns
from consistent_core.kernels.terms import find_parents, spread_centred_sums
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices, run_tasks, threads_for

_FEW_LEVELS = 16  # a term so small adds too few slow directions to deserve a factor
_NO_ROWS = np.zeros(1, np.int64)  # for kernels that read cells and ignore rows


@dataclass(frozen=True, eq=False)
class Term:
    """Each observation's level, as uint32 below `size`. A level has one offset."""

    codes: Array
    size: int

    @cached_property
    def counts(self) -> Array:
        counts = np.zeros(self.size, np.int64)
        count_codes(self.codes, counts)
        return counts

    def remove_means(self, values: Array) -> Array:
        """Take each level's mean from its values, and return the means; 0 for an empty level."""
        sums = run_slices(
            lambda part: column_sums(_NO_ROWS, self.codes[part], values[part], self.size),
            values.size,
        )
        means = reduce(iadd, sums) / np.maximum(self.counts, 1)
        self.subtract(means, values)
        return means

    def subtract(self, offsets: Array, values: Array) -> None:
        """values -= offsets[codes]"""
        run_slices(
            lambda part: subtract_columns(
                _NO_ROWS, self.codes[part], values[part], offsets, 1.0, values[part]
            ),
            values.size,
        )


def solve_terms(terms: Sequence[Term], values: Array, tol: float) -> tuple[list[Array], Array]:
    """Each term's offsets, and the residuals.

    Where the data leave a choice, the first term holds the overall level, and a term that is
    nested in another (films in genres) holds only its differences from that one.
    """
    crossed, nested = _split_nested(terms)
    residuals = values.copy()
    solved = _remove_crossed([terms[k] for k in crossed], residuals, tol)
    offsets = dict(zip(crossed, solved, strict=True))
    for coarse, (fine, parents) in reversed(nested.items()):
        offsets[coarse] = _take_means(offsets[fine], terms[fine], parents, terms[coarse].size)
    return [offsets[k] for k in range(len(terms))], residuals


def _split_nested(terms: Sequence[Term]) -> tuple[list[int], dict[int, tuple[int, Array]]]:
    """The terms that need solving; and for each other, one that determines it, and how."""
    crossed: list[int] = []
    nested: dict[int, tuple[int, Array]] = {}
    for k in sorted(range(len(terms)), key=lambda k: -terms[k].size):
        for fine in crossed:
            parents = np.full(terms[fine].size, -1)
            if find_parents(terms[fine].codes, terms[k].codes, parents):
                nested[k] = fine, np.maximum(parents, 0)
                break
        else:
            crossed.append(k)
    first = nested[0][0] if 0 in nested else 0
    return sorted(crossed, key=lambda k: k != first), nested


def _take_means(offsets: Array, term: Term, groups: Array, size: int) -> Array:
    """Remove from `offsets`, and return, their observation-weighted mean in each group."""
    totals = np.bincount(groups, term.counts, size)
    means = np.bincount(groups, term.counts * offsets, size) / np.maximum(totals, 1)
    offsets -= means[groups]
    return means


def _remove_crossed(terms: list[Term], values: Array, tol: float) -> list[Array]:
    """The offsets, which are also taken from `values`."""
    if len(terms) == 1:
        return [terms[0].remove_means(values)]
    if len(terms) == 2:
        rows, columns = terms
        matrix = group_by_row(rows.codes, columns.codes, values, (rows.size, columns.size))
        row, col, _ = solve_offsets(matrix, 0.0, tol)
        rows.subtract(row, values)
        columns.subtract(col, values)
        return [row, col]
    largest = max(terms, key=lambda term: term.size)
    others = [term for term in terms if term is not largest]
    system = _Eliminated(largest, others, values)
    offsets = dict(zip(others, system.solve(tol), strict=True))
    for term, matrix in zip(others, system.matrices, strict=True):
        _take_means(offsets[term], term, item_components(matrix), term.size)
        term.subtract(offsets[term], values)
    offsets[largest] = largest.remove_means(values)
    if largest is not terms[0]:
        labels = item_components(system.matrices[0])
        groups = np.maximum(user_components(system.matrices[0], labels), 0)[system.rows]
        offsets[terms[0]] += _take_means(offsets[largest], largest, groups, labels.size)[labels]
    return [offsets[term] for term in terms]


class _Eliminated:
    """The normal equations of `terms`, with the observations in a row for each level of `largest`.

    A step of conjugate gradients is one pass over the codes, and reads no values.
    """

    def __init__(self, largest: Term, terms: list[Term], values: Array) -> None:
        # Short rows of one length go together, so that loop exits can be predicted.
        lengths = np.minimum(largest.counts, LONGEST_GROUPED).astype(np.uint8)
        self.rows = np.empty(largest.size, np.uint32)
        self.rows[np.argsort(lengths, kind="stable")] = np.arange(largest.size)
        origins = np.arange(values.size, dtype=np.uint32)
        rows = _looked_up(self.rows, largest.codes, np.empty_like(origins))
        grouped = group_by_row(rows, origins, values, (largest.size, values.size))
        self.codes = np.empty((len(terms), values.size), np.uint32)
        self.matrices = [
            LocalBlocks(
                grouped.indptr,
                _looked_up(term.codes, grouped.indices, codes),
                grouped.values,
                term.size,
            )
            for term, codes in zip(terms, self.codes, strict=True)
        ]
        bounds = np.cumsum([0, *(term.size for term in terms)])
        self.firsts = tuple(bounds[:-1].astype(np.uint64))
        self.spans = [slice(*ends) for ends in pairwise(bounds)]
        self.weights = np.maximum(np.concatenate([term.counts for term in terms]), 1.0)
        indptr = grouped.indptr[np.count_nonzero(lengths < 2) :]  # a single cell fits exactly
        cuts = balanced_slices(indptr - indptr[0], threads_for(values.size))
        self.indptrs = [indptr[cut.start : cut.stop + 1] for cut in cuts]

    def solve(self, tol: float) -> list[Array]:
        sums = [matrix.reduce(centred_column_sums, matrix.shape[1]) for matrix in self.matrices]
        rhs, observations = np.concatenate([part[:-1] for part in sums]), self.codes.shape[1]
        squares = sums[0][-1]
        scale = math.sqrt(squares / observations)
        system = NormalEquations(self._times, rhs, self.weights, squares, observations, scale)
        x, _ = conjugate_gradients(system, tol, self._preconditioners())
        return [x[span] for span in self.spans]

    def _times(self, x: Array) -> Array:
        parts = run_tasks(
            lambda indptr: spread_centred_sums(indptr, self.codes, self.firsts, x), self.indptrs
        )
        return reduce(iadd, parts)

    def _preconditioners(self) -> Iterator[Operator]:
        """One: the sum of approximate solutions for each pair of terms alone (additive Schwarz)."""
        large = [k for k, matrix in enumerate(self.matrices) if matrix.shape[1] > _FEW_LEVELS]
        with_rows = [
            (self.spans[k], approximate_inverse(Laplacian(self.matrices[k]))) for k in large
        ]
        between = [
            (self.spans[j], self.spans[k], approximate_inverse(Laplacian(self._edges(j, k))))
            for j, k in combinations(large, 2)
        ]

        def solve(residual: Array) -> Array:
            x = residual / self.weights
            for span, inverse in with_rows:
                x[span] = inverse(residual[span])
            for first, second, inverse in between:
                # With one term's sign turned, a pair's matrix is twice that of its edges.
                y = inverse(np.concatenate([residual[first], -residual[second]])) / 2
                x[first] += y[: first.stop - first.start]
                x[second] -= y[first.stop - first.start :]
            return x

        yield solve

    def _edges(self, j: int, k: int) -> LocalBlocks:
        """A row for each observation, which holds its levels of two terms."""
        left, right = self.matrices[j], self.matrices[k]
        ends = np.column_stack([left.indices, right.indices + np.uint32(left.shape[1])]).ravel()
        indptr, width = np.arange(0, ends.size + 1, 2), left.shape[1] + right.shape[1]
        return LocalBlocks(indptr, ends, np.empty(0), width)


def _looked_up(table: Array, keys: Array, out: Array) -> Array:
    """out[:] = table[keys], all uint32."""
    out[:] = keys
    run_slices(lambda part: renumber(out[part], table), keys.size)
    return out
