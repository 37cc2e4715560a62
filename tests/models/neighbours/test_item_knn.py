from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import consistent_core as cc
from naive_neighbours import best_sums, correlations, largest
from neighbourly import NeighbourContract, assert_predicts, rmse
from samples import awkward_stars, stars


class TestContract(NeighbourContract):
    build = partial(cc.ItemKNN, k=3, stored=10)


def naive(table, asking, model):
    def shrunk(rest, axis, shrinkage):
        counts = np.isfinite(rest).sum(axis, keepdims=True)
        return np.nansum(rest, axis, keepdims=True) / (counts + shrinkage)

    mean, row = np.nanmean(table), 0
    for _ in range(3):
        col = shrunk(table - mean - row, 0, 5)
        row = shrunk(table - mean - col, 1, 3)
    weights = correlations((table - mean - row - col).T, shrinkage=model.shrinkage)
    offsets = mean + shrunk(asking - mean - col, 1, 3) + col
    weighted, total = best_sums(largest(weights, model.stored), (asking - offsets).T, model.k)
    return offsets + (weighted / np.where(total > 0, total + model.damping, 1)).T


@pytest.mark.parametrize(
    "model",
    [cc.ItemKNN(), cc.ItemKNN(1, 0, 0), cc.ItemKNN(2, stored=6), cc.ItemKNN(10**30, stored=10**30)],
)
@pytest.mark.parametrize("table", [awkward_stars(), stars(200, 300, 0.01)], ids=["full", "sparse"])
def test_it_follows_its_formula_for_users_old_and_new(table, model):
    assert_predicts(model.fit(table), naive(table, table, model))
    new = np.where(np.isnan(table).all(axis=0), np.nan, stars(9, table.shape[1], seed=1))
    assert_predicts(model.fold_in(new), naive(table, new, model))


def test_beyond_their_reach_a_user_links_items_to_the_most_rated_only():
    table = np.full((3, 50), np.nan)
    table[0], table[1:, 45:] = stars(1, 50, 1), stars(2, 5, 1)
    links = cc.ItemKNN(reach=5).fit(table).state.links.to_sparse().toarray()
    exact = cc.ItemKNN().fit(table).state.links.to_sparse().toarray()
    assert exact[:, :45].any()
    assert not links[:, :45].any()
    assert links[:, 45:].tolist() == exact[:, 45:].tolist()


def test_links_of_the_wrong_shape_cannot_reach_a_kernel():
    model = cc.ItemKNN().fit(stars())
    with pytest.raises(ValueError, match="not square"):
        replace(model.state, links=model.ratings)


@pytest.mark.parametrize("name", ["k", "shrinkage", "damping", "stored", "reach"])
def test_bad_settings_are_refused(name):
    with pytest.raises(cc.InputError, match=name):
        cc.ItemKNN(**{name: -1})


@pytest.mark.parametrize(("name", "low", "high"), [("ml-100k", 0.91, 0.93), ("ml-1m", 0.83, 0.85)])
def test_accuracy(published_split, name, low, high):
    train, test = published_split(name)
    assert low < rmse(cc.ItemKNN().fit(train), test) < high
