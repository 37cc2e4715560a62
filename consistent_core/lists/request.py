"""Top-N lists for the caller's ids: candidates, exclusions, unknown users and batches."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.assembly import group_by_row
from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.data.ids import id_array
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count, check_number
from consistent_core.lists.pattern import ItemSide
from consistent_core.lists.ranking import ListTerms, Ranker, index_of_scores, select_by_scores
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import report

_ENTRIES_PER_BATCH = 1 << 17
_SCORES_PER_BATCH = 1 << 20  # for models without factors, which score every item
_FEWEST_USERS = 32
_BYTES_PER_ENTRY = 64  # four columns of a list, twice while batches are joined


class ListSource(Protocol):
    """What lists ask of a fit. Users and items are positions, and -1 is unknown."""

    @property
    def ratings(self) -> Ratings: ...

    @property
    def training(self) -> TrainingStatistics: ...

    @property
    def lists(self) -> ItemSide: ...

    @property
    def predicts_ratings(self) -> bool: ...

    def list_terms(self, familiarity: float) -> ListTerms: ...

    def known(self, rows: Array, columns: Array) -> tuple[Array, Array]: ...

    def predict(self, rows: Array, columns: Array) -> Array: ...


class ListRequest:
    """One checked call of `recommend`."""

    def __init__(
        self, source: ListSource, users: Any, n: int, items: Any, exclude: Any, familiarity: float
    ) -> None:
        familiarity = check_number("familiarity", familiarity) * source.predicts_ratings
        self.source, self.ratings, self.terms = (
            source,
            source.ratings,
            source.list_terms(familiarity),
        )
        ratings = self.ratings
        self.user_ids = ratings.user_ids if users is None else id_array(users, "user")
        rows = (
            np.arange(ratings.shape[0]) if users is None else ratings.users.positions(self.user_ids)
        )
        self.rows = source.known(rows, rows[:0])[0]
        self.allowed, self.ignored_items = np.full(ratings.shape[1], items is None), 0
        if items is not None:
            columns = ratings.items.positions(items)
            self.allowed[columns[columns >= 0]] = True
            self.ignored_items = int(np.count_nonzero(columns < 0))
        self.n = max(1, min(check_count("n", n), int(np.count_nonzero(self.allowed))))
        self.excluded = None if exclude is None else _excluded_pairs(exclude, ratings)
        self.ranker = self._ranker(familiarity, items is None)

    def table(self) -> Table:
        """All the lists at once."""
        entries = self.rows.size * self.n
        require_memory(_BYTES_PER_ENTRY * entries, f"lists with {entries:,} entries in all")
        return Table.concatenate(list(self.batches()))

    def batches(self) -> Iterator[Table]:
        """The lists in tables of bounded size; at least one, and no list is split."""
        step = _ENTRIES_PER_BATCH // self.n
        if self.terms.factors is None:
            step = min(step, _SCORES_PER_BATCH // self.allowed.size)
        step, total = max(step, _FEWEST_USERS), self.rows.size
        unknown = int(np.count_nonzero(self.rows < 0))
        for first in range(0, max(total, 1), step):
            ids, rows = self.user_ids[first : first + step], self.rows[first : first + step]
            columns, scores = self._lists(ids, rows)
            listed = columns >= 0
            users, ranks = listed.nonzero()
            items = self.ratings.item_ids[columns[listed]]
            table = {"user": ids[users], "rank": ranks + 1, "item": items, "score": scores[listed]}
            report("lists", first + rows.size, total)
            yield Table(table, ignored_items=self.ignored_items, unknown_users=unknown)

    def _ranker(self, familiarity: float, all_items: bool) -> Ranker:
        source = self.source
        if all_items and familiarity in (0, 1):
            kept = _full_ranker if familiarity else _prediction_ranker
            return kept(source.training, self.terms, source.lists, self.allowed)
        return Ranker(self.terms, source.lists, familiarity, self.allowed)

    def _lists(self, ids: Array, rows: Array) -> tuple[Array, Array]:
        """Item positions (-1 pads) and predictions, a row for each user."""
        columns, scores = np.empty((rows.size, self.n), np.int64), np.empty((rows.size, self.n))
        if (known := rows >= 0).any():
            columns[known], scores[known] = self._for_known(ids[known], rows[known])
        if not known.all():
            columns[~known] = self._for_unknown(ids[~known])
            scores[~known] = self._predict(rows[~known], columns[~known])
        return columns, scores

    def _for_known(self, ids: Array, rows: Array) -> tuple[Array, Array]:
        terms, history = self.terms, self.ratings.blocks.take(rows)
        rated, barred = (history.indptr, history.indices), self._barred(ids, history)
        if terms.factors is not None:
            index, vectors = self.ranker.by_factors(terms, rows, rated)
            columns = index.select(vectors, *barred, self.n)
            return columns, self._predict(rows, columns)
        scores = terms.score_users(rows)
        unrated = self.source.training.counts == 0
        if self.source.predicts_ratings:
            ranking = self.ranker.by_scores(terms, rows, rated, scores)
        else:
            ranking = scores.astype(np.float32)
            ranking[:, unrated] = 0
        columns = select_by_scores(ranking, *barred, self.allowed, self.n)
        users, items = rows.repeat(self.n), np.maximum(columns, 0).ravel()
        winners = np.take_along_axis(scores, columns, axis=1).ravel().astype(np.float64)
        predictions = terms.restore(users, items, winners)
        if (cold := unrated[items]).any():
            predictions[cold] = self.source.predict(users[cold], items[cold])
        return columns, predictions.reshape(columns.shape)

    def _for_unknown(self, ids: Array) -> Array:
        if self.source.predicts_ratings:
            index = self.ranker.for_newcomers(self.terms)
        else:
            index = index_of_scores(self.source.training.popularity, self.allowed)
        # A user who rated only unknown items is unknown too, and is not offered those.
        rows = self.ratings.users.positions(ids)
        lengths = np.where(rows >= 0, self.ratings.blocks.row_counts[rows], 0)
        cells = self.ratings.blocks.take(rows[lengths > 0])
        history = LocalBlocks(pointers(lengths), cells.indices, cells.values, self.allowed.size)
        return index.select(np.empty((ids.size, 0)), *self._barred(ids, history), self.n)

    def _barred(self, ids: Array, history: LocalBlocks) -> tuple[Array, Array]:
        """For each user, the items they rated and those that the caller excluded."""
        if self.excluded is not None:
            positions = self.excluded.users.positions(ids)
            users = np.flatnonzero(positions >= 0).astype(np.uint32)
            extra = self.excluded.blocks.take(positions[users])
            rows = np.concatenate([history.row_positions(), users.repeat(extra.row_counts)])
            columns = np.concatenate([history.indices, extra.indices])
            history = group_by_row(rows, columns, np.zeros(rows.size), history.shape)
        return history.indptr, history.indices

    def _predict(self, rows: Array, columns: Array) -> Array:
        scores = self.source.predict(rows.repeat(self.n), columns.ravel())
        return scores.reshape(columns.shape)


@per_fit
def _full_ranker(_: TrainingStatistics, terms: ListTerms, lists: ItemSide, all: Array) -> Ranker:
    return Ranker(terms, lists, 1.0, all)


@per_fit
def _prediction_ranker(
    _: TrainingStatistics, terms: ListTerms, lists: ItemSide, all: Array
) -> Ranker:
    return Ranker(terms, lists, 0.0, all)


def _excluded_pairs(exclude: Any, ratings: Ratings) -> Ratings | None:
    """The pairs as a pattern with its own users and the model's items; None if there are none."""
    users, items = _pair_columns(exclude)
    if len(users) == len(items) == 0:
        return None
    pairs = Ratings.from_triples(users, items, np.zeros(len(users)), duplicates="last")
    ratings.users.positions(pairs.user_ids[:1])  # refuses ids of the wrong type
    return pairs.on_items(ratings.items)


def _pair_columns(pairs: Any) -> tuple[Any, Any]:
    if isinstance(pairs, Ratings) or scipy.sparse.issparse(pairs):
        return as_ratings(pairs).to_triples()[:2] if pairs.nnz else ([], [])
    if isinstance(pairs, Table):
        return pairs.user, pairs.item
    if frames.is_frame(pairs):
        user, item = frames.role_columns(pairs, ("user", "item"))
        return pairs[user], pairs[item]
    try:
        if isinstance(pairs, np.ndarray) and pairs.size:
            users, items = pairs.T
        elif isinstance(pairs, tuple) and len(pairs) == 2 and not isinstance(pairs[0], tuple):
            users, items = pairs
        else:
            pairs = list(pairs)
            if pairs and isinstance(pairs[0], str):  # or "12" would be user "1" and item "2"
                raise TypeError
            users, items = list(zip(*pairs, strict=True)) or ([], [])
        return id_array(users, "user"), id_array(items, "item")
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            "exclude must be (user, item) pairs in a list, a tuple (users, items), "
            "a frame or Ratings"
        ) from None
