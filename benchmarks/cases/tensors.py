"""Tensors with three terms."""

import numpy as np

import consistent_core as cc
from benchmarks.harness import Entrant, case


@case("tensor", ["small", "1m", "20m", "tail", "band"])
def three_terms(data, most=5_000_000, days=1_000):
    """Users, items and a day, on at most five million of the ratings."""
    users, items, values = (column[:most] for column in data.triples)
    rng = np.random.default_rng(data.seed)
    day = rng.integers(days, size=values.size)
    values = values + rng.normal(0, 0.2, days)[day]
    axes = [np.unique(axis, return_inverse=True)[1] for axis in (users, items, day)]
    codes = np.asfortranarray(np.column_stack(axes), np.uint32)

    def largest_mean(residuals):
        means = (np.bincount(axis, residuals) / np.bincount(axis) for axis in axes)
        return f"largest mean {max(np.abs(part).max() for part in means):.0e}"

    yield Entrant("fit_tensor", lambda: cc.fit_tensor(codes, values).canonical, largest_mean)
    import within

    options = within.LsmrOptions(tol=1e-10, maxiter=5000)
    yield Entrant(
        "within-py", lambda: within.solve(codes, values, options=options).demeaned, largest_mean
    )
