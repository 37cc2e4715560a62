"""What users can gain by changing their scale, and what fake accounts can still gain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ids import Ids, id_array
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count
from consistent_core.evaluation.audit import unit_of
from consistent_core.evaluation.pairs import probe_pairs
from consistent_core.models.base import unfitted_copy
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import Progress, report, reporting_to

# Each maps ratings, and the lowest and highest of all, to ratings in the same order.
_CHANGES: dict[str, Callable[[Array, float, float], Array]] = {
    "inflate": lambda values, low, high: values + (high - low) / 4,
    "deflate": lambda values, low, high: values / 2,
    "stretch": lambda values, low, high: low + 2 * (values - low),
    "bend": lambda values, low, high: low + (values - low) ** 2 / (high - low),
}
_GROUP = 0.1
_BYTES_PER_RATING = 64


def gaming_experiment(
    model: Any,
    ratings: Any,
    users: Any = None,
    *,
    item: Any = None,
    accounts: int = 10,
    n: int = 10,
    familiarity: float = 1.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> Table:
    """Refit copies of `model` after each manipulation, and measure how far other people move.

    `users` inflate their ratings by a quarter of the range, deflate them to half, stretch their
    distance from the lowest rating to double, or bend them along a parabola. Then, for "push", new
    users give `item` the highest rating, and rate the most rated items at those items' means.

    A row has the largest and the mean move of other people's predictions, in standard deviations
    of the ratings; the share of their top-n lists that changed at all; the share of listed items
    that were replaced; and the share of lists that hold `item`. The first row is a plain refit.

    Parameters
    ----------
    model : one of this package's, or any object with fit(ratings) and predict(users, items)
    ratings : Ratings, or anything that `fit` takes
    users : ids, default=None
        Who changes their scale; None is a random tenth.
    item : id, default=None
        The item to push; None is a little-rated one.
    accounts : int, default=10
        How many new users push it.
    n : int, default=10
        The length of the lists.
    familiarity : float, default=1.0
        As in `recommend`.
    seed : int, default=0
        Chooses the users and the pairs.
    progress : callable, default=None
        Called as progress(stage, done, total).
    """
    model, given = unfitted_copy(as_model(model, show_ids=True)), as_ratings(ratings)
    accounts = check_count("accounts", accounts)
    rng = np.random.default_rng(check_count("seed", seed, least=0))
    low, high = given.extremes
    if low == high:
        raise InputError(f"every rating is {low:g}, so there is no scale to play with")
    ratings, rows, columns = probe_pairs(model, given, rng)
    players, target = _players(ratings, users, rng), _target(ratings, item)
    others = np.flatnonzero(~players & (ratings.blocks.row_counts > 0))
    pairs = rows[~players[rows]], columns[~players[rows]]
    if not pairs[0].size:
        raise InputError("nobody outside `users` has anything left to predict")
    pushed = _with_pushers(ratings, target, accounts)
    values, theirs = ratings.by_user.values, players.repeat(ratings.blocks.row_counts)
    names = ["none", *_CHANGES, "push"]
    moves: list[dict[str, float]] = []

    def observe(changed: Ratings) -> _Outcome:
        fitted = unfitted_copy(model).fit(changed)
        top = fitted.recommend(ratings.user_ids[others], n, familiarity=familiarity)
        listed = ratings.users.positions(top.user), ratings.items.positions(top.item)
        return _Outcome(fitted.scorer.predict(*pairs), *listed)

    with reporting_to(progress):
        before = observe(ratings)
        unit = unit_of(values if model.predicts_ratings else before.predictions)
        for name in names:
            report("gaming", len(moves), len(names))
            changed = pushed if name == "push" else ratings
            if name in _CHANGES:
                played = _CHANGES[name](values, low, high)
                changed = ratings.with_values(np.where(theirs, played, values))
            moves.append(observe(changed).moves_from(before, unit, target))
        report("gaming", len(names), len(names))
    table = {
        "change": np.array(names, object),
        "users": np.array([0, *[players.sum()] * len(_CHANGES), accounts]),
        **{column: np.array([move[column] for move in moves]) for column in moves[0]},
    }
    return Table(table, item=ratings.item_ids.item(target))


@dataclass(frozen=True)
class _Outcome:
    """What the other users get: predictions of fixed pairs, and the entries of their lists."""

    predictions: Array
    rows: Array
    columns: Array

    def moves_from(self, before: "_Outcome", unit: float, target: int) -> dict[str, float]:
        gaps = np.abs(self.predictions - before.predictions) / unit
        lists = np.unique(self.rows).size
        new, old = (outcome.rows << 32 | outcome.columns for outcome in (self, before))
        return {
            "largest_move": gaps.max(),
            "mean_move": gaps.mean(),
            "lists_changed": np.unique(self.rows[self.columns != before.columns]).size / lists,
            "items_replaced": 1 - np.isin(new, old, assume_unique=True).mean(),
            "lists_with_item": np.count_nonzero(self.columns == target) / lists,
        }


def _players(ratings: Ratings, users: Any, rng: np.random.Generator) -> Array:
    """For each user, whether they change their ratings."""
    counts = ratings.blocks.row_counts
    if users is None:
        rated = np.flatnonzero(counts)
        rows = rng.choice(rated, max(1, round(_GROUP * rated.size)), replace=False)
    else:
        rows = _rated_positions(ratings.users, counts, users)
    players = np.zeros(counts.size, bool)
    players[rows] = True
    return players


def _target(ratings: Ratings, item: Any) -> int:
    """The position of the item to push: by default at the lower quartile of popularity."""
    counts = ratings.blocks.column_counts
    if item is not None:
        return int(_rated_positions(ratings.items, counts, [item])[0])
    rated = np.flatnonzero(counts)
    return int(rated[np.argsort(counts[rated], kind="stable")[rated.size // 4]])


def _rated_positions(axis: Ids, counts: Array, ids: Any) -> Array:
    wanted = id_array(ids, axis.axis)
    if not wanted.size:
        raise InputError(f"give at least one {axis.axis}")
    positions = axis.positions(wanted)
    if (unknown := (positions < 0) | (counts[positions] == 0)).any():
        raise InputError(f"{axis.axis} {wanted.item(unknown.argmax())!r} has no ratings")
    return positions


def _with_pushers(ratings: Ratings, target: int, accounts: int) -> Ratings:
    """The ratings with new users at the end, who are as active as the median user."""
    cells, counts = ratings.by_user, ratings.blocks.column_counts
    activity = int(np.median(cells.row_counts[cells.row_counts > 0]))
    columns = np.union1d(np.argsort(-counts, kind="stable")[: max(activity, 2)], [target])
    require_memory(_BYTES_PER_RATING * accounts * columns.size, f"{accounts:,} fake accounts")
    values = np.bincount(cells.indices, cells.values)[columns] / counts[columns]
    values[columns == target] = ratings.extremes[1]
    fake = (
        np.arange(accounts + 1) * columns.size,
        np.tile(columns.astype(np.uint32), accounts),
        np.tile(values, accounts),
    )
    joined = LocalBlocks.stack([cells.arrays, fake], counts.size)
    return Ratings(_with_more(ratings.users, accounts), ratings.items, joined)


def _with_more(users: Ids, count: int) -> Ids:
    """The ids, and `count` new ones that sort after them."""
    last, numbers = users.values.item(-1), range(1, count + 1)
    new = [f"{last}+{k:010}" if users.are_text else last + k for k in numbers]
    return Ids(id_array([*users.values.tolist(), *new], "user"), "user")
