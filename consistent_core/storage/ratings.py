"""Ratings as the plain arrays of a saved model, and the checks that let kernels trust them."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from consistent_core.data.blocks import LocalBlocks, rows_ascend
from consistent_core.data.checks import checked_pattern
from consistent_core.data.ids import Ids, id_array
from consistent_core.data.ratings import Canonical, Ratings
from consistent_core.runtime.arrays import Array


def describe_ratings(ratings: Ratings) -> dict[str, Any]:
    rows = ratings.by_user
    return {
        "users": ratings.user_ids,
        "items": ratings.item_ids,
        "indptr": rows.indptr,
        "indices": rows.indices,
        "values": rows.values,
        "canonical": ratings.canonical,
        "times": ratings.times,
        "are_events": ratings.are_events,
    }


class RatingsReader:
    """Undoes `describe_ratings`. What was shared before is checked once and shared again."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Any] = {}

    def ratings(self, node: dict[str, Any]) -> Ratings:
        users = self._once(_ids, node["users"], "user")
        items = self._once(_ids, node["items"], "item")
        pattern = self._once(_pattern, users, items, node["indptr"], node["indices"])
        rows = self._once(_with_values, pattern, node["values"])
        canonical = node["canonical"] and self._once(_canonical, *node["canonical"])
        times = self._once(_times, pattern, node.get("times"))  # older files have neither
        are_events = bool(node.get("are_events"))
        return self._once(Ratings, users, items, rows, canonical, times, are_events)

    def _once(self, make: Any, *parts: Any) -> Any:
        key = (make, *(part if isinstance(part, float | str) else id(part) for part in parts))
        if key not in self._made:
            self._made[key] = make(*parts)
        return self._made[key]


def _canonical(kind: str, neutral: float) -> Canonical:
    if not isinstance(kind, str) or neutral not in (0, 1):
        raise ValueError(f"a missing cell of {kind!r} cannot stand for {neutral!r}")
    return Canonical(kind, neutral)


def _ids(values: Array, axis: str) -> Ids:
    values = id_array(values, axis)
    if not values.size or not (values[:-1] < values[1:]).all():
        raise ValueError(f"its {axis} ids are not sorted and distinct")
    return Ids(values, axis)


def _pattern(users: Ids, items: Ids, indptr: Array, indices: Array) -> LocalBlocks:
    if (indptr.dtype, indices.dtype, indptr.ndim, indices.ndim) != (np.int64, np.uint32, 1, 1):
        raise ValueError("its pattern has the wrong type")
    shape = len(users), len(items)
    matrix = SimpleNamespace(indptr=indptr, indices=indices, data=indices, shape=shape)
    indptr, indices = checked_pattern(matrix)
    if not rows_ascend(indptr, indices):
        raise ValueError("a user's items are not sorted and distinct")
    return LocalBlocks(indptr, indices, np.empty(0), len(items))


def _with_values(pattern: LocalBlocks, values: Array) -> LocalBlocks:
    if (values.dtype, values.shape) != (np.float64, (pattern.nnz,)):
        raise ValueError("its ratings do not match their pattern")
    if not np.isfinite(values).all():
        raise ValueError("its ratings are not finite")
    return pattern.with_values(values)


def _times(pattern: LocalBlocks, times: Array | None) -> Array | None:
    if times is None:
        return None
    if times.dtype not in (np.int64, np.float64) or times.shape != (pattern.nnz,):
        raise ValueError("its times do not match its ratings")
    if not np.isfinite(times).all():
        raise ValueError("its times are not finite")
    return times
