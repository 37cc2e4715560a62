"""Exact variances of item offsets, from a dense factor of the solver's matrix S."""

import numpy as np
import scipy.linalg
import scipy.sparse

from consistent_core.data.blocks import LocalBlocks
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

_DENSE_SHARE = 0.04  # of the cells: above it, BLAS beats a sparse product
_ROWS_PER_PRODUCT = 1024


def centred_variances(cells: LocalBlocks, groups: Array, shrinkage: float) -> Array:
    """For noise of variance 1, that of each `col` less the rating-weighted mean in its group.

    `groups` numbers the linked groups of items from 0, and every item has ratings. With
    shrinkage these are posterior variances. The cost is cubic in the largest group.
    """
    counts, variances = cells.column_counts, np.zeros(groups.size)
    weights = np.repeat(1 / np.sqrt(np.maximum(cells.row_counts, 1)), cells.row_counts)
    pattern = scipy.sparse.csr_array((weights, cells.indices, cells.indptr), shape=cells.shape)
    users = np.flatnonzero(cells.row_counts)
    user_groups = groups[cells.indices[cells.indptr[users]]]
    for rows, items in zip(_members(user_groups), _members(groups), strict=True):
        if items.size > 1:
            variances[items] = _in_group(pattern[users[rows]][:, items], counts[items], shrinkage)
    return variances


def _members(groups: Array) -> list[Array]:
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def _in_group(pattern: scipy.sparse.csr_array, counts: Array, shrinkage: float) -> Array:
    """The diagonal of Q inverse(S) Q', where Q takes the weighted mean from a vector."""
    size = counts.size
    require_memory(20 * size**2, f"standard errors for {size:,} entries")
    system = _gram(pattern)
    # S is singular along the constant vector, which Q removes: adding 1 1' changes nothing else.
    np.subtract(counts.mean() / size, system, out=system)
    system[np.diag_indices(size)] += counts + shrinkage
    factor = scipy.linalg.cholesky(system, lower=True, overwrite_a=True, check_finite=False)
    root = scipy.linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    root -= (root @ (counts / counts.sum()))[:, None]
    return np.einsum("ij,ij->j", root, root)


def _gram(matrix: scipy.sparse.csr_array) -> Array:
    """At least the lower triangle of matrix' matrix, in the order that LAPACK overwrites."""
    height, width = matrix.shape
    if matrix.nnz < _DENSE_SHARE * height * width:
        return (matrix.T @ matrix).toarray(order="F")
    gram = np.zeros((width, width), order="F")
    for first in range(0, height, _ROWS_PER_PRODUCT):
        rows = matrix[first : first + _ROWS_PER_PRODUCT].toarray()
        gram = scipy.linalg.blas.dsyrk(1.0, rows.T, 1.0, gram, lower=True, overwrite_c=True)
    return gram
