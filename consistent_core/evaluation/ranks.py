"""The error of an SVD at every rank up to its own, from the one decomposition."""

from typing import Any

import numpy as np

from consistent_core.data.ratings import as_ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputTypeError
from consistent_core.models.base import Model
from consistent_core.models.svd.projection import Projection
from consistent_core.models.wrappers.consistent import Wrapped


def error_by_rank(model: Model[Any], test: Any) -> Table:
    """A table of rank, rmse and mae: what `evaluate` would give had the SVD been fitted at each.

    Nothing is fitted again. A rank that would cut through tied singular values has no row.

    Parameters
    ----------
    model : a fitted `SVD`, plain or in `Consistent`
    test : Ratings, or anything that `fit` takes
    """
    scorer = model.scorer if isinstance(model, Model) else None
    state = scorer and scorer.state
    form, svd = (state.form, state.inner) if isinstance(state, Wrapped) else (None, scorer)
    if scorer is None or svd is None or not isinstance(svd.state, Projection):
        raise InputTypeError(f"error_by_rank needs a fitted SVD, plain or wrapped, not {model!r}")
    users, items, actual = as_ratings(test).to_triples()
    pairs = scorer.locate(users, items)
    sums = svd.state.error_sums(pairs, actual, form, svd.training.mean, scorer.training.extremes)
    ranks = svd.state.ranks()
    squares, sizes = sums[:, ranks - 1] / actual.size
    return Table({"rank": ranks, "rmse": np.sqrt(squares), "mae": sizes})
