"""What is known of a user or item apart from the values of their ratings, as regressors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.columns import roles_by_name
from consistent_core.data.ids import Ids, factorize
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError
from consistent_core.linalg.matrices import Sparse, panels, rows_times
from consistent_core.linalg.pattern_svd import pattern_svd
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_DEGREE_PADDING = 10  # without it every small component has a leading singular vector
_PATTERN_TOL = 1e-2
_MOST_GIVEN = 64  # more columns than this give way to their leading singular vectors


def pattern_parts(cells: LocalBlocks, count: int) -> tuple[Array, Array]:
    """The items' singular vectors, and their parts in the users'; both have a mean square of 1.

    They are those of the pattern over the roots of both padded degrees, but for the first, which
    only restates the degrees.
    """
    height, width = cells.shape
    if count < 1:
        return np.empty((width, 0), np.float32), np.empty((width, 0), np.float32)
    row, col = _degree_weights(cells.row_counts), _degree_weights(cells.column_counts)
    values, vectors = pattern_svd(cells, row, col, count + 1, _PATTERN_TOL)
    vectors = vectors[:, 1:].astype(np.float32)
    gains = (height**0.5 / values[1:]).astype(np.float32)
    return vectors * width**0.5, vectors * gains * col[:, None]


def _degree_weights(counts: Array) -> Array:
    return ((counts + _DEGREE_PADDING) ** -0.5).astype(np.float32)


class PatternProjection:
    """Turns the items that users rated into their left singular vectors, given `item_parts`."""

    def __init__(self, item_parts: Array) -> None:
        self._panels, self._count = panels(item_parts, np.float32), item_parts.shape[1]

    def __call__(self, cells: LocalBlocks) -> Array:
        weights = _degree_weights(cells.row_counts).repeat(cells.row_counts)
        return cells.with_values(weights).gather(rows_times, self._panels)[:, : self._count]


def regressors(counts: Array, span: Array, pattern: Array, given: Array) -> Array:
    """A float32 row (1, log count, pattern, given) for each entity, with columns of about size 1.

    The log count is held within `span`, so a newcomer's is not extrapolated. `pattern` has rows
    of singular vectors, which are pulled halfway, on a log scale, to one length.
    """
    out = np.empty((counts.size, 2 + pattern.shape[1] + given.shape[1]), np.float32)
    lengths = np.einsum("ij,ij->i", pattern, pattern) / max(pattern.shape[1], 1)
    out[:, 0], out[:, 1] = 1, np.log(counts.clip(*span) / np.sqrt(span[0] * span[1]))
    np.multiply(pattern, (lengths[:, None] + 1e-4) ** -0.25, out=out[:, 2 : 2 + pattern.shape[1]])
    out[:, 2 + pattern.shape[1] :] = given
    return out


def count_span(counts: Array) -> Array:
    return np.array([counts.min(), counts.max()], np.float64)


def grouped_regressors(counts: Array, pattern: Array, given: Array) -> tuple[Array, Array]:
    """The regressors, and a group for each: singular vectors share a prior by half octaves."""
    octaves = (2 * np.log2(1 + np.arange(pattern.shape[1]))).astype(int)
    labels = np.concatenate([[-2, -1], octaves, 100 + np.arange(given.shape[1])])
    groups = np.unique(labels, return_inverse=True)[1]
    return regressors(counts, count_span(counts), pattern, given), groups


@dataclass(frozen=True, eq=False)
class Encoding:
    """How the caller's features become standardised regressors.

    One more column says whether an id has features at all; without them, it counts as average.
    """

    weights: Annotated[Array, Axes("given", "encoded")]
    centre: Annotated[Array, Axes("encoded")]

    @classmethod
    def fit(cls, features: Ratings, ids: Array, name: str) -> "Encoding":
        rows = features.users.find(ids)
        if not (rows >= 0).any():
            raise InputError(
                f"{name} and the ratings have no id in common: the first has "
                f"{features.user_ids.item(0)!r}, the second {ids.item(0)!r}"
            )
        cells = features.by_user.take(rows[rows >= 0])
        sizes = np.zeros(cells.shape[1])
        np.maximum.at(sizes, cells.indices, np.abs(cells.values))
        scales = 1 / np.where(sizes > 0, sizes, np.inf)
        if scales.size > _MOST_GIVEN:
            scaled = Sparse(cells.with_values(cells.values * scales[cells.indices]), np.float64)
            weights = scales[:, None] * leading_right_vectors(scaled, _MOST_GIVEN, 1e-4, 0)[1]
        else:
            weights = np.diag(scales)
        encoded = Sparse(cells, np.float64).times(weights) if weights.size else np.empty((1, 0))
        deviations = encoded.std(axis=0)
        gains = 1 / np.where(deviations > 1e-9, deviations, np.inf)
        return cls(weights * gains, encoded.mean(axis=0) * gains)

    def __call__(self, features: Ratings | None, ids: Array) -> Array:
        out = np.zeros((ids.size, self.centre.size + 1), np.float32)
        if features is None:
            out[:, -1] = 1
            return out
        if features.shape[1] != len(self.weights):
            raise InputError("the features have other columns than those of the fit: fit again")
        rows = features.users.find(ids)
        encoded = features.by_user.take(rows[rows >= 0]).gather(rows_times, self._panels)
        out[rows >= 0, :-1], out[:, -1] = encoded[:, : self.centre.size] - self.centre, rows < 0
        return out

    @cached_property
    def _panels(self) -> list[Array]:
        return panels(self.weights, np.float64)


def encode(features: Ratings | None, ids: Array, name: str) -> tuple[Encoding | None, Array]:
    """An encoding that suits these ids, and their regressors by it."""
    if features is None:
        return None, np.empty((ids.size, 0))
    encoding = Encoding.fit(features, ids, name)
    return encoding, encoding(features, ids)


def features_of(features: Ratings | None, ids: Ids) -> Ratings | None:
    """The rows of these ids alone, or None if they have none."""
    if features is None or not (rows := np.flatnonzero(ids.find(features.user_ids) >= 0)).size:
        return None
    return Ratings(
        Ids(features.user_ids[rows], "user"), features.items, features.by_user.take(rows)
    )


def as_features(given: Any, name: str) -> Ratings | None:
    """The caller's features as a sparse matrix with ids for its rows; see `BayesianFactors`."""
    if given is None or isinstance(given, Ratings):
        return given
    axis = name.partition("_")[0]
    ids, table = _ids_and_table(frames.collected(given), axis)
    try:
        if not scipy.sparse.issparse(table):
            table = np.asarray(table, np.float64)
            table = table[:, None] if table.ndim == 1 else table
        cells = scipy.sparse.coo_array(table, dtype=np.float64)
        height, width = cells.shape
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"{name} must hold numbers, a row for each id and categories as 0/1 columns: {error}"
        ) from None
    known, codes = factorize(np.arange(height) if ids is None else ids, axis)
    if not len(known) == codes.size == height:
        raise InputError(f"{name} has {height} rows for {len(known)} distinct ids")
    if not (fine := np.abs(cells.data) < 1e100).all():
        at = fine.argmin()
        raise InputError(
            f"{name} holds {cells.data[at]} for {known.name(int(codes[cells.row[at]]))}: "
            "fill it in, or leave that id out"
        )
    if not cells.nnz:
        raise InputError(f"{name} holds nothing but zeros")
    cells.sum_duplicates()
    columns = Ids(np.arange(width), "item"), cells.col.astype(np.uint32)
    return Ratings.from_codes(known, codes[cells.row], *columns, cells.data, "raise")


def _ids_and_table(given: Any, axis: str) -> tuple[Any, Any]:
    if isinstance(given, Mapping):
        return list(given), list(given.values())
    if isinstance(given, tuple) and len(given) == 2:
        return given
    if not frames.is_frame(given):
        return None, given
    names, index = frames.column_names(given), getattr(given, "index", None)
    at = roles_by_name(names).get(axis)
    if at is None and index is not None and (index.name or type(index).__name__ != "RangeIndex"):
        return index, given
    columns = [np.asarray(frames.column(given, name)) for name in names]
    ids: Any = columns.pop(at or 0) if columns else []
    return ids, np.transpose(columns)
