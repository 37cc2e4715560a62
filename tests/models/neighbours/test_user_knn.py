from functools import partial

import numpy as np
import pytest

import consistent_core as cc
from naive_neighbours import user_knn
from neighbourly import NeighbourContract, assert_predicts, rmse
from samples import awkward_stars, stars


class TestContract(NeighbourContract):
    build = partial(cc.UserKNN, k=4)


@pytest.mark.parametrize(("k", "damping"), [(1, 0), (5, 0.5), (10**30, 0)])
@pytest.mark.parametrize("table", [awkward_stars(), stars(300, 200, 0.01)], ids=["full", "sparse"])
def test_it_follows_its_formula_for_users_old_and_new(table, k, damping):
    model = cc.UserKNN(k, damping).fit(table)
    assert_predicts(model, user_knn(table, None, k, damping))
    new = np.where(np.isnan(table).all(axis=0), np.nan, stars(9, table.shape[1], seed=1))
    assert_predicts(model.fold_in(new), user_knn(table, new, k, damping))


def test_the_nearest_rater_decides_and_an_opposite_one_never_does():
    table = [[1, 5, 3, np.nan], [1, 5, 2, 4], [2, 3, 3, 1], [5, 1, 3, 5]]
    assert cc.UserKNN(k=1, damping=0).fit(table).predict(0, 3) == pytest.approx(3 + (4 - 3))
    without_opposite = cc.UserKNN(damping=0).fit(table[:3]).predict(0, 3)
    assert cc.UserKNN(damping=0).fit(table).predict(0, 3) == pytest.approx(without_opposite)


@pytest.mark.parametrize("setting", [{"k": 0}, {"k": 2.5}, {"damping": -1}, {"damping": np.nan}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(cc.InputError, match=next(iter(setting))):
        cc.UserKNN(**setting)


@pytest.mark.parametrize(("name", "low", "high"), [("ml-100k", 0.94, 0.96), ("ml-1m", 0.88, 0.9)])
def test_accuracy(published_split, name, low, high):
    train, test = published_split(name)
    assert low < rmse(cc.UserKNN().fit(train), test) < high
