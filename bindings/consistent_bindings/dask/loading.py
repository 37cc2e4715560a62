"""From a Dask frame in any order to checked row blocks on the workers."""

import operator
import zlib
from typing import Any, NamedTuple

import dask
import dask.dataframe
import numpy as np
from distributed import Client, Future, get_client

from consistent_bindings.dask.blocks import ClusterBlocks, merge_on_workers, submit_each
from consistent_core.data import frames
from consistent_core.data.assembly import group_by_row, sort_and_merge
from consistent_core.data.blocks import Block, LocalBlocks, balanced_slices, pointers
from consistent_core.data.checks import RepeatedPairError, check_shape, check_values, duplicate_rule
from consistent_core.data.columns import ROLES
from consistent_core.data.conversion import as_numbers
from consistent_core.data.ids import Ids, union
from consistent_core.data.layouts import named_roles, rating_columns
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError, check_count
from consistent_core.kernels.assembly import count_codes, place_in_rows
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import this_thread_only

_LARGEST_BLOCK = 1 << 26  # ratings: 0.8 GB

_Triples = tuple[Array, Array, Array]  # rows, columns and values


class _Census(NamedTuple):
    """What the client needs to know about some partitions."""

    users: Ids
    items: Ids
    counts: Array  # of each user's ratings
    extremes: list[tuple[float, str]]  # each partition's NaN or largest rating, and whose it is

    def digest(self) -> tuple[int, int, int]:
        return len(self.users), len(self.items), zlib.crc32(self.counts.data)


def from_dask(
    frame: Any,
    user: Any = None,
    item: Any = None,
    rating: Any = ...,
    duplicates: str | None = None,
    blocks: int | None = None,
    client: Client | None = None,
    time: Any = None,
) -> Ratings:
    """Like `Ratings.from_frame`, for a Dask frame; the ratings stay on the client's workers.

    Users are cut into `blocks` ranges with equal numbers of ratings: by default one for each
    worker thread, or more if they would be large. The frame is read again if a worker is lost.
    Events work as they do locally; a `time` is refused.

    Parameters
    ----------
    frame : Dask DataFrame
    user, item, rating : column names, optional
        Found by their usual names. `rating=None` reads events.
    duplicates : str, default=None
        As in `Ratings.from_triples`.
    blocks : int, default=None
    client : distributed.Client, default=None
        The current one by default. It must stay open while the ratings are used.
    time : None
    """
    if not isinstance(frame, dask.dataframe.DataFrame):
        raise InputTypeError(f"expected a Dask DataFrame, not {type(frame).__name__}")
    if time is not None:
        raise InputError(
            "ratings on a cluster cannot carry times: leave time= out, or bring the frame into "
            "one process with Ratings.from_frame(frame.compute(), time=...)"
        )
    blocks = None if blocks is None else check_count("blocks", blocks)
    found, guessed = frames.find_columns(frame, *named_roles(user, item, rating, None))
    rule = duplicate_rule(duplicates, has_values="rating" in found)
    client = client or _current_client()
    if guessed:  # checked on the first rows
        first = client.compute(frame.head(1000, compute=False)).result()
        rating_columns(first, user, item, rating, None)
    names = [found[role] for role in ROLES if role in found]
    names = names[:2] if rule == "count" else names
    partitions = frame[list(dict.fromkeys(names))].to_delayed()
    coded = client.compute([dask.delayed(_code)(partition, *names) for partition in partitions])
    (whole,) = merge_on_workers(client, _merge, submit_each(client, _census_of, coded), until=1)
    census = _checked(whole.result())
    homes = [
        worker for worker, threads in sorted(client.nthreads().items()) for _ in range(threads)
    ]
    indptr, lanes = pointers(census.counts), max(len(homes), 1)
    blocks = blocks or lanes * -(-int(indptr[-1]) // (lanes * _LARGEST_BLOCK))
    cuts = balanced_slices(indptr, min(blocks, len(census.users)))
    cuts = [rows for rows in cuts if rows.start < rows.stop]
    pieces = _exchange(client, coded, whole, census, cuts)
    built = [
        client.submit(
            _assemble,
            *(pieces.pop(0), whole, rows.start, rows.stop, rule),
            workers=homes[k % lanes :][:1],
            allow_other_workers=True,
            pure=False,
        )
        for k, rows in enumerate(cuts)
    ]
    del coded  # so that the workers free each stage as soon as the next has used it
    spread = ClusterBlocks(client, built, len(census.items))
    return Ratings(census.users, census.items, spread, are_events=len(names) == 2)


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise InputError("from_dask needs a cluster: start a distributed.Client first") from None


def _checked(census: _Census) -> _Census:
    if not census.extremes:
        raise InputError("there are no ratings: the frame is empty")
    values, cells = zip(*census.extremes, strict=True)
    check_values(np.array(values), cells.__getitem__)
    check_shape((len(census.users), len(census.items)))
    return census


def _exchange(
    client: Client, coded: list[Future], whole: Future, census: _Census, cuts: list[slice]
) -> list[list[Future]]:
    """For each block, its triples from every partition, in the frame's order."""
    firsts, count = np.array([rows.start for rows in cuts]), len(coded)
    split = submit_each(
        client, _split, coded, *([v] * count for v in (whole, firsts, census.digest()))
    )
    return [submit_each(client, operator.getitem, split, [k] * count) for k in range(len(cuts))]


def _code(partition: Any, user: Any, item: Any, rating: Any = None) -> tuple[_Census, _Triples]:
    """A partition's own ids, and its triples as positions among them."""
    values = np.ones(len(partition)) if rating is None else as_numbers(partition[rating])
    with this_thread_only():
        users, rows = frames.factorize_column(partition[user], "user")
        items, columns = frames.factorize_column(partition[item], "item")
    counts = np.zeros(len(users), np.int64)
    count_codes(rows, counts)
    extremes = [
        (values[at], f"{users.name(rows[at])}, {items.name(columns[at])}")
        for at in ([np.abs(values).argmax()] if values.size else [])
    ]
    return _Census(users, items, counts, extremes), (rows, columns, values)


def _census_of(coded: tuple[_Census, _Triples]) -> _Census:
    return coded[0]


def _merge(parts: list[_Census]) -> _Census:
    parts = [part for part in parts if part.extremes] or parts
    users, rows = _union([part.users for part in parts])
    counts = np.bincount(rows, np.concatenate([part.counts for part in parts])).astype(np.int64)
    extremes = [extreme for part in parts for extreme in part.extremes]
    return _Census(users, _union([part.items for part in parts])[0], counts, extremes)


def _union(parts: list[Ids]) -> tuple[Ids, Array]:
    with this_thread_only():
        return union([part.values for part in parts], parts[0].axis)


def _split(
    coded: tuple[_Census, _Triples], whole: _Census, firsts: Array, digest: tuple[int, int, int]
) -> list[_Triples]:
    """A partition's triples for each block, as positions in that block."""
    if whole.digest() != digest:
        raise InputError("the frame has changed since from_dask read it, so a lost block is gone")
    own, (rows, columns, values) = coded
    with this_thread_only():
        users, items = (
            whole.users.positions(own.users.values),
            whole.items.positions(own.items.values),
        )
        owners = firsts.searchsorted(users, side="right") - 1
        origins = np.arange(rows.size, dtype=np.uint32)
        grouped = group_by_row(owners.astype(np.uint32)[rows], origins, values, (firsts.size, 0))
    users, items = (users - firsts[owners]).astype(np.uint32), items.astype(np.uint32)
    return [
        (users[rows[taken]], items[columns[taken]], given.copy())
        for taken, given in zip(
            *(np.split(cells, grouped.indptr[1:-1]) for cells in (grouped.indices, grouped.values)),
            strict=True,
        )
    ]


def _assemble(pieces: list[_Triples], whole: _Census, start: int, stop: int, rule: str) -> Block:
    indptr = pointers(whole.counts[start:stop])
    indices, values, cursors = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]), indptr.copy()
    for piece in pieces:
        place_in_rows(*piece, cursors, indices, values)
    with this_thread_only():
        unsorted = LocalBlocks(indptr, indices, values, len(whole.items))
        rows, repeated, _ = sort_and_merge(unsorted, rule)
    if repeated and rule == "raise":
        user, item = whole.users.name(start + repeated[0]), whole.items.name(repeated[1])
        raise RepeatedPairError(f"{user} rated {item}")
    if repeated and rule == "sum":
        check_values(rows.values, lambda _: "a sum of repeats")
    return rows.arrays
