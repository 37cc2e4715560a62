"""New ratings together with those that are stored for the same users."""

import numpy as np

from consistent_core.data.assembly import group_by_row, sort_and_merge
from consistent_core.data.blocks import take_runs
from consistent_core.data.ids import union
from consistent_core.data.ratings import Ratings
from consistent_core.data.times import EPOCH
from consistent_core.errors import InputError
from consistent_core.runtime.arrays import Array

_OTHER_UNIT = 100  # seconds beside milliseconds would make the newest ratings the oldest


def with_history(new: Ratings, stored: Ratings, found: Array | None = None) -> Ratings:
    """The users of `new`, with their ratings from `stored` too, on the items of either.

    A new rating replaces a stored one, but adds to a stored count of events. If only one side
    has times, the new ratings count as the latest. The work does not grow with the other users.
    `found` is each new user's position in `stored`, or -1; by default their ids say.
    """
    found = stored.users.find(new.user_ids) if found is None else found
    matched = np.flatnonzero(found >= 0).astype(np.uint32)
    fresh, past = new.by_user, stored.blocks.take(found[matched])
    if new.are_events and not stored.are_events and (past.values != 1).any():
        raise InputError(
            "the new events have no values, so they cannot join the user's stored ratings, which "
            "have: give each a value on the same scale"
        )
    stored.items.positions(new.item_ids[:1])  # refuses ids of the other type
    used, past_columns = np.unique(past.indices, return_inverse=True)
    items, codes = union([stored.item_ids[used], new.item_ids], "item")
    rows = np.concatenate([matched.repeat(past.row_counts), fresh.row_positions()])
    columns = np.concatenate([codes[past_columns], codes[used.size :][fresh.indices]])
    shape = len(new.users), len(items)
    grouped = group_by_row(rows, columns, np.concatenate([past.values, fresh.values]), shape)
    times = None
    if new.times is not None or stored.times is not None:
        past_times = stored.times
        if past_times is not None:
            past_times = take_runs(past_times, stored.by_user.indptr[found[matched]], past.indptr)
        new_times = new.times
        if new_times is None:  # after everybody's, whoever else is among the new users
            new_times = np.full(new.nnz, _beyond(stored.time_range, 1))
        times = _joined_times(past_times, past.nnz, new_times)
        times = group_by_row(rows, columns, times, shape).values
    merged = sort_and_merge(grouped, "sum" if stored.are_events else "last", times)
    are_events = stored.are_events if past.nnz else new.are_events
    return Ratings(new.users, items, merged.rows, None, merged.times, are_events)


def _joined_times(past: Array | None, count: int, new: Array) -> Array:
    """The stored times and then the new ones; stored ratings without times get an earlier one."""
    if past is None:
        past = np.full(count, _beyond(new, -1))
    if past.size and new.size and past.min() > max(EPOCH, _OTHER_UNIT * float(new.max())):
        raise InputError(
            f"the new times, such as {new[0]}, are not in the unit of the stored ones, such as "
            f"{past[0]} (dates are kept as nanoseconds): give them as the stored ones were given"
        )
    return np.concatenate([past, new])


def _beyond(times: Array | None, side: int) -> np.generic:
    """A time just after all of `times` (side 1), or just before (side -1)."""
    if times is None or not times.size:
        return np.int64(0)
    edge = times.max() if side > 0 else times.min()
    return np.nextafter(edge, side * np.inf) if times.dtype.kind == "f" else edge + side
