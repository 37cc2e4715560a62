import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.data.splits import split
from consistent_core.evaluation.ranks import error_by_rank
from contract import ModelContract
from samples import awkward_stars, stars

KINDS = [None, "shift", "unit", "affine", "order"]


class TestAutomaticRank(ModelContract):
    def build():
        return cc.SVD(rank="auto", max_rank=6)


class TestRankByEnergy(ModelContract):
    def build():
        return cc.SVD(rank="auto", energy=0.5)


def fit(kind, ratings, **settings):
    model = cc.SVD(**settings)
    return (cc.Consistent(model, kind) if kind else model).fit(ratings)


def chosen(kind, ratings, **settings):
    model = fit(kind, ratings, rank="auto", **settings)
    return (model.inner if kind else model).chosen_rank


def planted(sizes, shape=(150, 120), missing=0.2):
    rng = np.random.default_rng(0)
    table = (
        rng.normal(size=(shape[0], len(sizes))) * sizes @ rng.normal(size=(len(sizes), shape[1]))
    )
    return np.where(rng.random(shape) < missing, np.nan, table + rng.normal(0, 0.3, shape))


@pytest.mark.parametrize("kind", KINDS)
def test_the_curve_is_what_a_fit_at_each_rank_gives(kind):
    train, test = awkward_stars(), stars(42, 31, seed=1)  # with unknown users and items
    curve = error_by_rank(fit(kind, train, rank=6), test)
    separate = [cc.evaluate(fit(kind, train, rank=rank), test) for rank in range(1, 7)]
    assert curve.rank.tolist() == [1, 2, 3, 4, 5, 6]
    assert_allclose(curve.rmse, [each.rmse for each in separate], atol=1e-6)
    assert_allclose(curve.mae, [each.mae for each in separate], atol=1e-6)


def test_the_curve_skips_ranks_that_cut_a_tie_and_needs_an_svd():
    table = np.diag([5.0, 2, 2, 1])
    assert error_by_rank(cc.SVD(rank=4).fit(table), table).rank.tolist() == [1, 3, 4]
    with pytest.raises(cc.InputError, match="needs a fitted SVD"):
        error_by_rank(cc.Consistent(cc.Fill()).fit(table), table)


@pytest.mark.parametrize("kind", ["shift", "affine", "order"])
def test_validation_finds_a_planted_rank(kind):
    assert chosen(kind, planted([1] * 5)) == 5


def test_the_search_goes_on_while_the_error_still_falls():
    table = planted([1] * 55, (900, 700), missing=0)
    assert chosen("shift", table) == 55
    assert chosen("shift", table, max_rank=20) == 20


def test_the_smallest_rank_that_meets_an_error():
    table = planted([2, 1.5, 1, 0.7])
    train, test = split(table, test=0.1)
    errors = error_by_rank(fit("shift", train, rank=4), test).rmse
    assert chosen("shift", table, target_rmse=errors[1:3].mean()) == 3
    assert chosen("shift", table, target_rmse=100) == 1
    with pytest.raises(cc.InputError, match=r"target_rmse=0.1: the least .* at rank 4"):
        chosen("shift", table, target_rmse=0.1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.3, 0.9, 1])
def test_the_smallest_rank_that_keeps_a_share_of_the_energy(kind, share):
    table = stars(90, 70)
    model = fit(kind, table, rank="auto", energy=share)
    svd = model.inner if kind else model
    fill = np.tile(svd.scorer.training.fill, (90, 1))
    filled = np.where(np.isnan(table), fill, svd.ratings.to_sparse().toarray())
    squares = np.linalg.svd(filled, compute_uv=False) ** 2
    lost = (squares.sum() - squares.cumsum()) / ((filled - fill) ** 2).sum()
    assert svd.chosen_rank == 1 + np.argmax(lost <= 1 - share + 1e-5)
    assert_allclose(model.complete(), fit(kind, table, rank=svd.chosen_rank).complete(), atol=1e-4)


def test_energy_beyond_the_largest_rank_is_refused():
    with pytest.raises(cc.InputError, match=r"max_rank=2 keeps .* raise max_rank"):
        chosen("shift", stars(), energy=0.99, max_rank=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"energy": 0.5}, "needs rank='auto'"),
        ({"rank": "auto", "energy": 90}, "at most 1"),
        ({"rank": "auto", "target_rmse": -1}, "target_rmse"),
        ({"rank": "auto", "energy": 0.5, "target_rmse": 1}, "not both"),
        ({"max_rank": 0}, "max_rank"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(cc.InputError, match=message):
        cc.SVD(**settings)


@pytest.mark.parametrize("kind", KINDS)
def test_on_movielens_the_choice_is_nearly_the_best(published_split, kind):
    train, test = published_split("ml-100k")
    errors = error_by_rank(fit(kind, train, rank=60), test).rmse
    assert errors[chosen(kind, train) - 1] < errors.min() + 0.003


def test_the_published_order_holds_at_every_rank(published_split):
    train, test = published_split("ml-100k")
    plain, shift, unit = (error_by_rank(fit(kind, train, rank=50), test) for kind in KINDS[:3])
    for metric in ("rmse", "mae"):
        assert (shift[metric] < unit[metric]).all()
        assert (unit[metric] < plain[metric]).all()


def test_the_curve_agrees_with_evaluate_where_unit_meets_its_floor():
    rng = np.random.default_rng(0)
    plays = np.where(rng.random((80, 60)) < 0.4, rng.lognormal(3, 1.5, (80, 60)), np.nan)
    train, test = cc.split(plays)
    model = fit("unit", train, rank=8)
    assert model.predict(*test.to_triples()[:2]).min() == 0
    assert error_by_rank(model, test).rmse[-1] == pytest.approx(cc.evaluate(model, test).rmse)
