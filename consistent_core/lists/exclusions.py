"""The (user, item) pairs that a caller bars from lists."""

from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.ids import id_array
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError


def excluded_pairs(exclude: Any, ratings: Ratings) -> Ratings | None:
    """The pairs as a pattern with its own users and the model's items; None if there are none."""
    users, items = _pair_columns(exclude)
    if len(users) == len(items) == 0:
        return None
    pairs = Ratings.from_triples(users, items, np.zeros(len(users)), duplicates="last")
    ratings.users.positions(pairs.user_ids[:1])  # refuses ids of the wrong type
    return pairs.on_items(ratings.items)


def _pair_columns(pairs: Any) -> tuple[Any, Any]:
    pairs = frames.collected(pairs)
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
