import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.models.factor import als
from contract import ModelContract
from samples import predict_all, stars

TABLE = stars(60, 45)


class TestALS(ModelContract):
    def build():
        return cc.ALS(rank=3, sweeps=4)


class TestALSByConjugateGradients(ModelContract):
    def build():
        return cc.ALS(rank=32, sweeps=4)


def gradients(model, table):
    """Of the documented objective: for the users' and the items' (factors, offset)."""
    state, seen = model.state, ~np.isnan(table)
    errors = np.where(seen, predict_all(model, table.shape) - table, 0) / np.nanstd(TABLE)
    users = state.user, (state.row - np.nanmean(TABLE)) / np.nanstd(TABLE)
    items = state.item, state.col / np.nanstd(TABLE)
    for (own, offsets), (other, _), error, rated in (
        (users, items, errors, seen),
        (items, users, errors.T, seen.T),
    ):
        penalty = model.regularization * np.sqrt(rated.sum(axis=1, keepdims=True))
        for_offsets = error.sum(axis=1) + model.offset_regularization * offsets
        yield np.column_stack([error @ other + penalty * own, for_offsets])


@pytest.mark.parametrize("rank", [3, 40])
def test_it_converges_to_where_the_gradient_vanishes(rank):
    model = cc.ALS(rank, sweeps=300, regularization=0.4, offset_regularization=2).fit(TABLE)
    assert np.abs(model.state.user).max() > 0.3
    for gradient in gradients(model, TABLE):
        assert_allclose(gradient, 0, atol=2e-3)


@pytest.mark.parametrize("rank", [3, 40])
def test_fold_in_minimises_the_same_objective_whatever_the_batch(rank):
    model, others = cc.ALS(rank, regularization=0.4).fit(TABLE), stars(20, 45, seed=5)
    served = model.fold_in(others)
    assert_allclose(next(gradients(served, others)), 0, atol=2e-3)
    assert_array_equal(
        model.fold_in(others[7:8]).predict(0, range(45)), served.predict(7, range(45))
    )


@pytest.mark.parametrize("rank", [8, 64])
def test_the_seed_decides_the_start_and_threads_nothing(threads, rank):
    table = stars(400, 300)
    threads(1)
    first, other = (cc.ALS(rank, 2, seed=seed).fit(table).state.user for seed in (0, 1))
    threads(3)
    assert_array_equal(cc.ALS(rank, 2).fit(table).state.user, first)
    assert not np.allclose(other, first)


@pytest.mark.parametrize("regularization", [1e-30, 1e-3, 50, 1e60])
@pytest.mark.parametrize("offset_regularization", [0, 1e60])
def test_steps_fit_as_exact_solves_do_at_any_penalty(
    monkeypatch, regularization, offset_regularization
):
    table = TABLE.copy()
    table[3], table[:, 5] = np.nan, np.nan

    def error():
        model = cc.ALS(40, 10, regularization, offset_regularization).fit(table)
        assert not model.state.item[5].any()
        return np.sqrt(np.nanmean((predict_all(model, table.shape) - table) ** 2))

    by_steps = error()
    monkeypatch.setattr(als, "MOST_EXACT", 40)
    assert by_steps <= error() + 0.01


def test_users_scales_leave_a_wrapped_high_rank_model_alone():
    rng = np.random.default_rng(0)
    gains, shifts = rng.uniform(0.2, 5, (60, 1)), rng.normal(0, 3, (60, 1))
    plain, moved = (
        predict_all(cc.Consistent(cc.ALS(40), "affine").fit(table), TABLE.shape)
        for table in (TABLE, gains * TABLE + shifts)
    )
    assert_allclose((moved - shifts) / gains, plain, atol=1e-4)


def test_each_sweep_is_reported():
    heard = []
    cc.ALS(2, 3).fit(TABLE, progress=lambda *step: heard.append(step))
    assert heard == [("sweeps", done, 3) for done in (1, 2, 3)]


@pytest.mark.parametrize(
    "setting", [{"rank": 0}, {"sweeps": 1.5}, {"regularization": 0}, {"offset_regularization": -1}]
)
def test_impossible_settings(setting):
    with pytest.raises(cc.InputError, match=next(iter(setting))):
        cc.ALS(**setting)


def test_a_rank_is_lowered_to_the_matrix_s_or_refused():
    assert cc.ALS(rank=200).fit(TABLE).state.item.shape == (45, 45)
    with pytest.raises(cc.TooLargeError, match="rank 1,000,000"):
        cc.ALS(rank=10**6).fit(TABLE)


@pytest.mark.parametrize(("name", "expected"), [("ml-100k", 0.92), ("ml-1m", 0.846)])
def test_errors_on_movielens(published_split, name, expected):
    train, test = published_split(name)
    assert cc.evaluate(cc.ALS().fit(train), test).rmse == pytest.approx(expected, abs=0.003)


def test_a_high_rank_on_movielens_is_as_accurate_as_exact_solves(published_split):
    train, test = published_split("ml-100k")
    assert cc.evaluate(cc.ALS(100).fit(train), test).rmse < 0.9205
