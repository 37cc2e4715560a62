"""Arrays in, arrays out: the core's jobs for authors of other libraries.

Users and items are positions. The functions check their arguments once, never change them, and
do their work on threads without the GIL. The three kernels at the end are for the caller's own
`@njit` code, and trust their arguments as such code does.
"""

from typing import Any, NamedTuple

import numpy as np

from consistent_bindings import array_checks as checks
from consistent_core.canonical import form as forms
from consistent_core.data.assembly import sort_and_merge
from consistent_core.data.blocks import LocalBlocks, pointers, rows_ascend
from consistent_core.data.checks import check_values, position_ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError, check_count
from consistent_core.kernels.products import pair_products
from consistent_core.kernels.restoring import AFFINE, SHIFT, UNIT, Scales, restore_pairs
from consistent_core.kernels.selection import select_best
from consistent_core.lists.top_n_index import TopNIndex
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_slices

__all__ = [
    "Lists",
    "Scales",
    "canonicalize",
    "restore",
    "restore_kernel",
    "score",
    "score_kernel",
    "select_kernel",
    "top_n",
]

_LARGEST_FACTOR = 1e15  # sums of products must stay within float32
_BYTES_PER_ENTRY = 48
_SAMPLE_USERS = 1000


class Lists(NamedTuple):
    """User u's list, best first, is items[indptr[u] : indptr[u + 1]]."""

    indptr: Array
    items: Array
    scores: Array


def canonicalize(
    indptr: Any,
    indices: Any,
    values: Any,
    n_items: int,
    kind: str = "shift",
    item_shrinkage: float = 0.0,
    tol: float = 1e-10,
) -> tuple[Array, Scales]:
    """The canonical values of a CSR matrix, in the order of `values`, and the way back.

    The settings are those of `consistent_core.canonicalize`. A repeated cell is an error.

    Parameters
    ----------
    indptr, indices, values : arrays
        The CSR matrix, with a row for each user.
    n_items : int
        Its number of columns.
    kind : str, default="shift"
    item_shrinkage : float, default=0.0
    tol : float, default=1e-10
    """
    ids = position_ids((max(np.size(indptr) - 1, 0), check_count("n_items", n_items)))
    values = checks.floats("values", values, (np.size(indices),), np.float64)
    indptr, indices = checks.pattern(indptr, indices, (len(ids[0]), n_items))
    if indices.size == 0:
        raise InputError("there are no ratings: the matrix is empty")
    ratings = Ratings(*ids, LocalBlocks(indptr, indices, values[: indices.size], n_items))
    check_values(ratings.by_user.values, ratings.describe_cell)
    if rows_ascend(indptr, indices):
        form = forms.canonicalize(ratings, kind, item_shrinkage, tol)
        return form.ratings.by_user.values, form.scales
    in_order, origins = _sorted_copy(ratings)
    form = forms.canonicalize(in_order, kind, item_shrinkage, tol)
    canonical = np.empty(origins.size)
    canonical[origins] = form.ratings.by_user.values
    return canonical, form.scales


def restore(scales: Scales, users: Any, items: Any, values: Any) -> Array:
    """Canonical `values` of these pairs, back on the caller's scale, as float64.

    Parameters
    ----------
    scales : Scales
        From `canonicalize`.
    users, items : integer arrays
        The positions of the pairs.
    values : array
        One for each pair.
    """
    scales, (users, items) = _checked_scales(scales), checks.pairs(users, items)
    values, out = checks.floats("values", values, users.shape), np.empty(users.size)
    if not forms.restore_into(scales, users, items, values, out):
        checks.require_below("user", users, scales.row.size)
        checks.require_below("item", items, scales.col.size)
    checks.require_size("restored values", out)
    return out


def score(user_factors: Any, item_factors: Any, users: Any, items: Any) -> Array:
    """user_factors[users[k]] . item_factors[items[k]] for each k, summed in float64.

    Parameters
    ----------
    user_factors, item_factors : 2-D arrays
        A row for each user, and for each item.
    users, items : integer arrays
        The positions of the pairs.
    """
    left, right = _checked_factors(user_factors, item_factors)
    users, items = checks.pairs(users, items)
    out = np.empty(users.size)

    def score_part(part: slice) -> None:
        checks.require_below("user", users[part], len(left))
        checks.require_below("item", items[part], len(right))
        pair_products(left, right, users[part], items[part], out[part])

    run_slices(score_part, out.size, cost=4 + left.shape[1] // 4)
    checks.require_size("scores", out)
    return out


def top_n(
    user_factors: Any,
    item_factors: Any,
    n: int = 10,
    indptr: Any = None,
    indices: Any = None,
    item_offsets: Any = None,
) -> Lists:
    """Each user's best n items by item_offsets[i] + user_factors[u] . item_factors[i].

    The CSR pattern `indptr`, `indices` names items to leave out, such as those already rated.
    Scores are compared in float32, and a tie goes to the lower position.

    Parameters
    ----------
    user_factors, item_factors : 2-D arrays
        A row for each user, and for each item.
    n : int, default=10
    indptr, indices : integer arrays, default=None
    item_offsets : array, default=None
        None is all zeros.
    """
    left, right = _checked_factors(user_factors, item_factors)
    height, width = len(left), len(right)
    n = min(check_count("n", n), width)
    require_memory(_BYTES_PER_ENTRY * height * n, f"lists with {height * n:,} entries in all")
    offsets = np.zeros(width) if item_offsets is None else item_offsets
    offsets = checks.floats("item_offsets", offsets, (width,), np.float64)
    checks.require_size("user_factors", left, _LARGEST_FACTOR)
    checks.require_size("item_factors", right, _LARGEST_FACTOR)
    checks.require_size("item_offsets", offsets, _LARGEST_FACTOR**2)
    if (indptr is None) != (indices is None):
        raise InputError("indptr and indices go together: give both or neither")
    if indptr is None:
        indptr, indices = np.zeros(height + 1, np.int64), np.empty(0, np.uint32)
    barred = checks.pattern(indptr, indices, (height, width))
    best = np.empty((height, 0), np.int64)
    if n:
        index = TopNIndex(
            right, offsets, np.full(width, True), left[:: 1 + height // _SAMPLE_USERS]
        )
        best = index.select(left, *barred, n)
    listed = best >= 0
    lengths, items = listed.sum(axis=1), best[listed]
    products = score(left, right, np.arange(height).repeat(lengths), items)
    return Lists(pointers(lengths), items, offsets[items] + products)


restore_kernel = restore_pairs
score_kernel = pair_products
select_kernel = select_best


def _sorted_copy(ratings: Ratings) -> tuple[Ratings, Array]:
    """The ratings with each row in order, and where each cell came from."""
    given = ratings.by_user
    numbers = np.arange(given.nnz, dtype=np.float64)
    cells, repeated, _ = sort_and_merge(
        LocalBlocks(given.indptr, given.indices.copy(), numbers, given.shape[1])
    )
    if repeated:
        raise InputError(f"repeated pair: user {repeated[0]} rated item {repeated[1]} twice")
    origins = cells.values.astype(np.int64)
    return Ratings(ratings.users, ratings.items, cells.with_values(given.values[origins])), origins


def _checked_scales(scales: Scales) -> Scales:
    if not isinstance(scales, Scales) or scales.kind not in (SHIFT, UNIT, AFFINE):
        raise InputTypeError("scales must come from canonicalize, or be a form's `scales`")
    row = checks.floats("row", scales.row, (None,), np.float64)
    col = checks.floats("col", scales.col, (None,), np.float64)
    spreads = row.size if scales.kind == AFFINE else None
    spread = checks.floats("spread", scales.spread, (spreads,), np.float64)
    return Scales(int(scales.kind), row, col, spread)


def _checked_factors(user_factors: Any, item_factors: Any) -> tuple[Array, Array]:
    left = checks.floats("user_factors", user_factors, (None, None))
    return left, checks.floats("item_factors", item_factors, (None, left.shape[1]))
