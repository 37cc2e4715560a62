"""What the neighbourhood and link models must do beyond the contract of all models."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from contract import ModelContract
from samples import predict_all, stars


def rmse(model, test):
    users, items, values = test.to_triples()
    return np.sqrt(np.mean((model.predict(users, items, clip=True) - values) ** 2))


def assert_predicts(model, expected):
    """Pairs and whole rows are worked out by different routes, and both must agree."""
    rows = np.flatnonzero(model.ratings.blocks.row_counts)
    known = np.ix_(rows, model.scorer.training.counts > 0)
    assert_allclose(predict_all(model, expected.shape)[known], expected[known], atol=1e-5)
    assert_allclose(model.scorer.score_users(rows)[:, known[1][0]], expected[known], atol=1e-5)


class NeighbourContract(ModelContract):
    def default(self):
        """The model with its default settings; `build` has smaller ones, for small tables."""
        return type(type(self).build())()

    @pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
    @pytest.mark.parametrize("density", [0.03, 0.6])
    def test_rounding_breaks_no_tie(self, kind, density):
        """Two levels, copied users and lone ratings make ties, zeros and flat rows common."""
        rng = np.random.default_rng(2)
        table = np.tile(2 + 2 * np.sign(stars(60, 40, density) // 4), (3, 1))
        stretch = 1 if kind == "shift" else rng.uniform(0.1, 10, (len(table), 1))
        shift = 0 if kind == "unit" else rng.uniform(0, 100, (len(table), 1))
        before, after = (
            predict_all(cc.Consistent(type(self).build(), kind).fit(given), table.shape)
            for given in (table, stretch * table + shift)
        )
        rated = np.isfinite(table).any(axis=1)
        assert_allclose(((after - shift) / stretch)[rated], before[rated], atol=1e-5)

    def test_no_square_matrix_is_held(self):
        size, rng = 15_000, np.random.default_rng(0)
        users, items = np.arange(size).repeat(4), rng.integers(size, size=4 * size)
        ratings = cc.Ratings.from_triples(users, items, rng.random(users.size), "last")
        self.default().fit(stars()).predict(0, 0)  # tracing would slow the compiler
        tracemalloc.start()
        try:
            self.default().fit(ratings).predict(users, items[::-1])
            assert tracemalloc.get_traced_memory()[1] < size * size / 2
        finally:
            tracemalloc.stop()

    def test_folded_in_users_are_served_nearly_as_well_as_by_a_refit(self, published_split):
        train, test = published_split("ml-100k")
        is_new, is_tested = (part.to_triples()[0] % 10 == 0 for part in (train, test))
        refitted = self.default().fit(train)
        served = self.default().fit(train.subset(~is_new)).fold_in(train.subset(is_new))
        assert rmse(served, test.subset(is_tested)) < 1.015 * rmse(refitted, test.subset(is_tested))
