"""Top-N lists for the caller's ids: candidates, exclusions, unknown users and batches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit

from consistent_core.data.assembly import group_by_row
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ids import id_array
from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count, check_number
from consistent_core.kernels.lanes import LANES
from consistent_core.lists.by_prediction import Barred, PredictionOrder, order_of_all_items
from consistent_core.lists.by_ranker import (
    best_of,
    histories_of,
    in_steps,
    new_item_score,
    prediction_parts,
    scored_candidates,
    with_predictions,
    without_repeats,
)
from consistent_core.lists.candidates import Allowed, candidate_count
from consistent_core.lists.exclusions import excluded_pairs
from consistent_core.lists.histories import Histories
from consistent_core.lists.reasons import strongest_sources
from consistent_core.lists.source import ListSource
from consistent_core.lists.top_n_index import TopNIndex
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import report

_ENTRIES_PER_BATCH = 1 << 17
_CANDIDATES_PER_BATCH = 1 << 19
_SCORES_PER_BATCH = 1 << 20  # for models without factors, which score every item
_FEWEST_USERS = 32
_BYTES_PER_ENTRY = 64  # four columns of a list, twice while batches are joined


class _Lists(NamedTuple):
    """A row for each user."""

    columns: Array  # -1 pads
    predictions: Array
    scores: Array  # what ordered them
    sources: Array | int = -1  # of the history


class ListRequest:
    """One checked call of `recommend`."""

    def __init__(
        self,
        source: ListSource,
        users: Any,
        n: int,
        items: Any,
        exclude: Any,
        familiarity: float,
        reasons: bool,
    ) -> None:
        self.source, self.terms, ratings = source, source.list_terms(), source.ratings
        self.familiarity, self.reasons = check_number("familiarity", familiarity), reasons
        if not isinstance(reasons, bool | np.bool_):
            raise InputError(f"reasons must be True or False, not {reasons!r}")
        if not source.predicts_ratings:
            self.familiarity = float(source.uses_learned_lists)
        self.user_ids = ratings.user_ids if users is None else id_array(users, "user")
        self.rows = (
            np.arange(ratings.shape[0]) if users is None else ratings.users.positions(self.user_ids)
        )
        self.is_known = source.known(self.rows, self.rows[:0])[0] >= 0
        self.all_items = items is None
        self.catalogue = catalogue = source.catalogue
        self.allowed, self.ignored_items = np.full(len(catalogue), self.all_items), 0
        if items is not None:
            columns = catalogue.positions(items)
            self.allowed[columns[columns >= 0]] = True
            self.ignored_items = int(np.count_nonzero(columns < 0))
        available = int(np.count_nonzero(self.allowed))
        self.n = max(1, min(check_count("n", n), available))
        self.candidates = candidate_count(ratings.shape[1], self.n, available)
        barring = (pairs for pairs in (exclude, source.set_aside) if pairs is not None)
        self.excluded = [pairs for pairs in map(self._pairs, barring) if pairs is not None]

    def table(self) -> Table:
        """All the lists at once."""
        entries = self.rows.size * self.n
        require_memory(_BYTES_PER_ENTRY * entries, f"lists with {entries:,} entries in all")
        return Table.concatenate(list(self.batches()))

    def batches(self) -> Iterator[Table]:
        """The lists in tables of bounded size; at least one, and no list is split."""
        step = _ENTRIES_PER_BATCH // self.n
        if self.familiarity:
            step = min(step, _CANDIDATES_PER_BATCH // self.candidates)
        if self.familiarity < 1 and self.terms.factors is None:
            step = min(step, _SCORES_PER_BATCH // self.allowed.size)
        step, total = max(step, _FEWEST_USERS), self.rows.size
        unknown = total - int(np.count_nonzero(self.is_known))
        for first in range(0, max(total, 1), step):
            table = self._columns(slice(first, first + step))
            report("lists", min(first + step, total), total)
            yield Table(table, ignored_items=self.ignored_items, unknown_users=unknown)

    def _columns(self, part: slice) -> dict[str, Array]:
        ids, rows, known = self.user_ids[part], self.rows[part], self.is_known[part]
        lists = _Lists(*(np.empty((rows.size, self.n), kind) for kind in "qddq"))
        for chosen, serve in ((known, self._for_known), (~known, self._for_unknown)):
            if chosen.any():
                for whole, served in zip(lists, serve(ids[chosen], rows[chosen]), strict=True):
                    cast(Array, whole)[chosen] = served
        item_ids, listed = self.catalogue.ids, lists.columns >= 0
        users, ranks = listed.nonzero()
        table = {"user": ids[users], "rank": ranks + 1, "item": item_ids[lists.columns[listed]]}
        table["score"] = lists.predictions[listed]
        if self.reasons:
            sources = cast(Array, lists.sources)[listed]
            table["because"] = item_ids[sources].astype(object)
            table["because"][sources < 0] = None
            table["list_score"] = lists.scores[listed]
        return table

    def _for_known(self, ids: Array, rows: Array) -> _Lists:
        source, terms = self.source, self.terms
        if not self.familiarity:
            barred = self._barred(ids, source.ratings.blocks.take(rows))
            columns, predictions = self._by_prediction.select(source, terms, rows, barred, self.n)
            return _Lists(columns, predictions, predictions)
        learned, histories = source.lists.learned, histories_of(source, rows)
        candidates, scores = self._candidates(ids, rows, histories)
        if source.predicts_ratings:
            parts = prediction_parts(source, terms, rows, candidates)
            columns, scores = best_of(
                candidates, with_predictions(scores, parts, self.familiarity), self.n
            )
            predictions = self._predict(rows, columns)
        else:
            columns, scores = best_of(candidates, scores, self.n)
            predictions = expit(scores.astype(np.float64)) * (source.training.counts[columns] > 0)
        if not self.reasons:
            return _Lists(columns, predictions, scores)
        linked = np.where(self.catalogue.is_new[columns], -1, columns)
        return _Lists(columns, predictions, scores, strongest_sources(learned, histories, linked))

    def _candidates(self, ids: Array, rows: Array, histories: Histories) -> tuple[Array, Array]:
        """The candidates and the ranker's scores of them."""
        source, catalogue, count = self.source, self.catalogue, self.candidates
        learned, lengths = source.lists.learned, source.ratings.blocks.row_counts[rows]
        with_best = self.familiarity < 1 or self._may_run_out(lengths)
        is_whole = histories.cells.nnz == lengths.sum()
        if self.all_items and is_whole and not (with_best or self.excluded):
            return scored_candidates(learned, histories, count)
        history = source.ratings.blocks.take(rows)
        limits = self._retrievable, self._barred(ids, history, catalogue.width)
        if not with_best:
            return scored_candidates(learned, histories, count, limits)
        barred = self._barred(ids, history) if len(catalogue.further) else limits[1]
        best = self._by_prediction.select(source, self.terms, rows, barred, count)[0]
        if self.familiarity >= 1:
            best = np.where(catalogue.is_new[best], best, -1)
        found, scores = scored_candidates(
            learned, histories, count, limits, catalogue.in_matrix(best)
        )
        if catalogue.has_new:
            found[:, -count:] = best
            is_new = catalogue.is_new[found] & (found >= 0)
            is_new[:, :LANES] = False  # the anchors do not compete
            scores[is_new] = new_item_score(self.familiarity)
        without_repeats(found, scores)
        return found, scores

    def _may_run_out(self, lengths: Array) -> bool:
        """Whether a list may reach the new items, which only their predictions can order."""
        if not self.catalogue.has_new:
            return False
        barred = lengths.max() + sum(pairs.blocks.row_counts.max() for pairs in self.excluded)
        return bool(np.count_nonzero(self.catalogue.counts[self.allowed]) - barred < self.n)

    def _for_unknown(self, ids: Array, rows: Array) -> _Lists:
        # A user who rated only unknown items is unknown too, and is not offered those.
        barred = self._barred(ids, Histories.of(self.source.ratings, rows).cells)
        scores, index = self._newcomer_order
        columns = index.select(np.empty((ids.size, 0)), *barred, self.n)
        predictions = self._predict(np.full(ids.size, -1), columns)
        return _Lists(columns, predictions, scores[columns] if self.familiarity else predictions)

    @cached_property
    def _newcomer_order(self) -> tuple[Array, TopNIndex]:
        source, terms = self.source, self.terms
        if self.familiarity:
            scores = source.lists.learned.newcomer_scores
            catalogue = self.catalogue
            if self.familiarity < 1 or catalogue.has_new:
                parts = in_steps(source.training, terms, terms.newcomer())
                scores = catalogue.padded(scores, 0)
                scores = np.where(catalogue.is_new, new_item_score(self.familiarity), scores)
                counted = catalogue.is_new | (self.familiarity < 1)
                scores = with_predictions(scores, counted * parts, self.familiarity)
        elif source.predicts_ratings:
            scores = self._by_prediction.newcomer_scores(terms)
        else:
            items = np.arange(self.allowed.size)
            scores = source.predict(np.full(items.size, -1), items)
        return scores, TopNIndex(np.empty((scores.size, 0)), scores, self.allowed, np.empty((0, 0)))

    @cached_property
    def _by_prediction(self) -> PredictionOrder:
        if self.all_items:
            return order_of_all_items(self.source.training, self.source, self.terms)
        return PredictionOrder(self.source, self.terms, self.allowed)

    @cached_property
    def _retrievable(self) -> Allowed:
        retriever = self.source.lists.learned.retriever
        columns = self.allowed[: self.catalogue.width]
        return retriever.everything if self.all_items else retriever.among(columns)

    def _barred(self, ids: Array, history: LocalBlocks, width: int | None = None) -> Barred:
        """For each user, the items they rated and those excluded, among the first `width`."""
        width = width or len(self.catalogue)
        for pairs in self.excluded:
            positions = pairs.users.positions(ids)
            users = np.flatnonzero(positions >= 0).astype(np.uint32)
            extra = pairs.blocks.take(positions[users])
            items = self.catalogue.in_order[1][extra.indices]
            kept = items < width
            rows = np.concatenate([history.row_positions(), users.repeat(extra.row_counts)[kept]])
            columns = np.concatenate([history.indices, items[kept].astype(np.uint32)])
            history = group_by_row(rows, columns, np.zeros(rows.size), (ids.size, width))
        return history.indptr, history.indices

    def _pairs(self, given: Any) -> Ratings | None:
        """Excluded pairs, with the catalogue's items in order for columns."""
        return excluded_pairs(given, replace(self.source.ratings, items=self.catalogue.in_order[0]))

    def _predict(self, rows: Array, columns: Array) -> Array:
        return self.source.predict(rows.repeat(self.n), columns.ravel()).reshape(columns.shape)
