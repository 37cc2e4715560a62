import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from contract import ModelContract
from samples import precision_at_10, predict_all, stars


class TestSVD(ModelContract):
    def build():
        return cc.SVD(rank=4)


def best_approximation(filled, rank):
    u, s, vt = np.linalg.svd(filled, full_matrices=False)
    return u[:, :rank] * s[:rank] @ vt[:rank]


@pytest.mark.parametrize("shape", [(40, 30), (30, 40), (500, 400), (400, 500)])
@pytest.mark.parametrize("level", [0, 1e4])
def test_it_approximates_the_table_filled_with_item_means(shape, level):
    table = stars(*shape) + level
    expected = best_approximation(np.where(np.isnan(table), np.nanmean(table, axis=0), table), 3)
    assert_allclose(predict_all(cc.SVD(rank=3).fit(table), shape), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("shape", [(40, 30), (500, 400), (400, 500)])
@pytest.mark.parametrize("kind", ["shift", "unit"])
def test_on_canonical_ratings_it_fills_with_the_neutral_value(shape, kind):
    form = cc.canonicalize(stars(*shape), kind)
    filled = np.full(shape, form.neutral)
    users, items, values = form.ratings.to_triples()
    filled[users, items] = values
    model = cc.SVD(rank=8, tol=1e-12, dtype="float64").fit(form.ratings)
    assert_allclose(predict_all(model, shape), best_approximation(filled, 8), atol=1e-5)


def test_folding_in_a_training_user_gives_their_own_predictions():
    table = stars()
    model = cc.Consistent(cc.SVD(rank=5), "affine").fit(table)
    assert_allclose(model.fold_in(table).complete(), model.complete(), atol=1e-6)


def test_a_tied_group_that_the_rank_would_cut_is_dropped():
    model = cc.SVD(rank=2).fit(np.diag([5.0, 2, 2, 1]))
    assert_allclose(predict_all(model, (4, 4)), np.diag([5.0, 0, 0, 0]), atol=1e-6)


@pytest.mark.parametrize("rank", [0, -1, 2.5, "many", True, None])
def test_impossible_ranks(rank):
    with pytest.raises(cc.InputError, match="rank"):
        cc.SVD(rank=rank)


@pytest.mark.parametrize(
    ("name", "model", "expected"),
    [
        ("ml-100k", cc.Fill(), {"shift": 0.9549, "unit": 0.9785}),
        ("ml-100k", cc.SVD(), {None: 0.9955, "shift": 0.9399, "unit": 0.9558, "affine": 0.9391}),
        ("ml-1m", cc.Fill(), {"shift": 0.9079, "unit": 0.9337}),
        ("ml-1m", cc.SVD(), {None: 0.9153, "shift": 0.8773, "unit": 0.8908, "affine": 0.8761}),
    ],
)
def test_errors_on_movielens(published_split, name, model, expected):
    train, test = published_split(name)
    models = {kind: cc.Consistent(model, kind, 0) if kind else model for kind in expected}
    errors = {kind: cc.evaluate(m.fit(train), test).rmse for kind, m in models.items()}
    assert errors == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(("name", "least"), [("ml-100k", 0.39), ("ml-1m", 0.19)])
def test_lists_on_movielens(published_split, name, least):
    train, test = published_split(name)
    model = cc.Consistent(cc.SVD(), "shift").fit(train)
    assert least <= precision_at_10(model, test) <= least + 0.05
    counts = np.bincount(train.to_triples()[1])
    assert np.mean(counts[model.recommend().item] < 5) < 0.01
