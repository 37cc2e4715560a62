import tracemalloc

import numpy as np
import pandas
import polars
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from benchmarks.fold_in import measure
from contract import ModelContract
from samples import all_pairs, awkward_stars, precision_at_10, predict_all, stars


class TestBayesianFactors(ModelContract):
    def build():
        return cc.BayesianFactors(rank=3, sweeps=16)


class TestWithPoolingAndFeatures(ModelContract):
    def build():
        rng = np.random.default_rng(0)
        return cc.BayesianFactors(3, 8, True, rng.random((25, 2)), rng.random((30, 3)))

    test_text_ids_in_any_order_give_the_same_model = None  # the features have integer ids


class Planted:
    """Ratings drawn from the model itself, with their means, and the cells that were not shown."""

    def __init__(self, users=300, items=200, density=0.2, noise=0.5, levels=0.5):
        rng = np.random.default_rng(0)
        self.user, self.item = rng.normal(size=(users, 3)), rng.normal(0, 0.5, (items, 3))
        offsets = rng.normal(3, levels, (users, 1)) + rng.normal(0, 0.5, items)
        self.means = offsets + self.user @ self.item.T
        self.full = self.means + noise * rng.normal(size=self.means.shape)
        self.hidden = rng.random(self.means.shape) > density
        self.table = np.where(self.hidden, np.nan, self.full)

    def error(self, model):
        return np.sqrt(np.mean((model.complete() - self.means)[self.hidden] ** 2))

    def held(self, model, level=0.9):
        bounds = model.predict_interval(*all_pairs(self.full.shape), level)
        low, high = (bound.reshape(self.full.shape) for bound in bounds)
        return np.ma.array((low <= self.full) & (self.full <= high), mask=~self.hidden)


def shifts(table, size=3):
    return np.random.default_rng(1).uniform(0, size, (len(table), 1))


@pytest.mark.parametrize(("noise", "most"), [(0.0, 0.04), (0.5, 0.24)])
@pytest.mark.parametrize("rank", [3, 12])
def test_it_finds_a_planted_matrix_and_spare_factors_do_no_harm(rank, noise, most):
    data = Planted(noise=noise)
    assert data.error(cc.BayesianFactors(rank, 80).fit(data.table)) < most


@pytest.mark.parametrize("size", [3, 1e5])
def test_a_users_shift_moves_their_own_predictions_and_intervals_only(size):
    table, pairs = awkward_stars(), all_pairs((40, 30))
    known, shift = pairs[0] != 3, shifts(table, size)
    fitted = [cc.BayesianFactors().fit(given) for given in (table, table + shift)]
    folded = [fitted[0].fold_in(given) for given in (table, table + shift)]
    for before, after in (fitted, folded):
        assert before.claims == {"user_shift"}
        moved = np.subtract(after.predict_interval(*pairs), before.predict_interval(*pairs))
        assert_allclose((moved - shift[pairs[0], 0])[:, known], 0, atol=1e-6)
        assert_array_equal(after.recommend().item, before.recommend().item)


@pytest.mark.parametrize("kind", [None, "shift", "unit", "affine"])
def test_the_audit_finds_every_claim_true(kind):
    model = cc.BayesianFactors(6, 60)
    model = cc.Consistent(model, kind) if kind else model
    found = cc.audit(model, stars(200, 150, 0.15))
    assert max(getattr(found, claim) for claim in model.claims) < 1e-4


def test_the_chain_does_not_amplify_a_small_change():
    table = stars(200, 150, 0.15)
    nudged = table + np.random.default_rng(0).normal(0, 1e-6, table.shape)
    before, after = (cc.BayesianFactors().fit(given).complete() for given in (table, nudged))
    assert 1e-5 < np.abs(after - before).max() < 1e-3


def test_seeds_differ_by_little():
    data = Planted()
    first, second = (cc.BayesianFactors(4, 80, seed=k).fit(data.table).complete() for k in (0, 1))
    assert 0 < np.std(first - second) < 0.03


def test_who_rated_what_tells_tastes_that_the_values_hardly_show():
    rng = np.random.default_rng(0)
    camps, kinds = np.arange(600) % 2, np.arange(60) % 3  # the third kind is rated by both camps
    means = np.where(kinds == 2, np.outer(2 * camps - 1, rng.choice([-1, 1], 60)), 0)
    chance = np.where(kinds == 2, 0.1, 0.4 * (camps[:, None] == kinds))
    chance[:100, kinds == 2] = 0
    table = np.where(rng.random(means.shape) < chance, rng.normal(means, 0.5), np.nan)
    model = cc.BayesianFactors(3, 80).fit(table[50:])
    for served in (model, model.fold_in(table[50:100]), model.fold_in(table[:50])):
        predictions = predict_all(served, (50, 60))[:, kinds == 2]
        assert np.mean(np.sign(predictions) == means[:50, kinds == 2]) > 0.95


def test_a_users_only_rating_is_their_level_and_sways_nobody():
    table = awkward_stars()
    changed = table.copy()
    changed[7, 0] = 1
    before, after = (cc.BayesianFactors(3, 20).fit(given) for given in (table, changed))
    assert before.predict(7, 0) == pytest.approx(4, abs=1e-5)
    assert_allclose(np.delete(after.complete() - before.complete(), [3, 7], 0), 0, atol=1e-9)


def test_pooling_helps_short_rows_by_one_constant_each_and_leaves_lists_alone():
    data = Planted(600, 60, density=0.07, noise=1, levels=0.3)
    plain, pooled, shifted = (
        cc.BayesianFactors(4, 60, pool_levels=pool).fit(data.table + shift)
        for pool, shift in ((False, 0), (True, 0), (True, shifts(data.table)))
    )
    assert not pooled.claims
    assert data.error(pooled) < 0.92 * data.error(plain)
    assert data.error(pooled.fold_in(data.table)) < 0.92 * data.error(plain)
    lifts = predict_all(pooled, (600, 60)) - predict_all(plain, (600, 60))
    assert np.ptp(lifts[~data.hidden.all(axis=1)], axis=1).max() < 1e-9
    for options in ({}, {"familiarity": 0}, {"users": [-1]}):
        for model in (pooled, shifted):
            assert_array_equal(model.recommend(**options).item, plain.recommend(**options).item)


def test_with_pooling_single_ratings_inform_unknown_users():
    rng = np.random.default_rng(0)
    quality, items = rng.normal(3, 1, 20), np.arange(2000) % 20
    ratings = cc.Ratings.from_triples(np.arange(2000), items, rng.normal(quality[items], 1))
    model = cc.BayesianFactors(2, 8, pool_levels=True).fit(ratings)
    assert_allclose(model.predict(-1, range(20)), quality, atol=0.3)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("density", [0.08, 0.3])
def test_intervals_hold_their_share(density, level):
    data = Planted(density=density)
    model = cc.BayesianFactors(5, 100).fit(data.table)
    for served in (model, model.fold_in(data.table)):
        assert data.held(served, level).mean() == pytest.approx(level, abs=0.04)


def test_noisy_users_and_unknown_ids_get_wider_intervals():
    data = Planted(density=0.3, noise=np.where(np.arange(300) < 100, 1.0, 0.4)[:, None])
    model = cc.BayesianFactors(4, 80).fit(data.table)
    for served in (model, model.fold_in(data.table)):
        held = data.held(served)
        assert [held[:100].mean(), held[100:].mean()] == pytest.approx([0.9, 0.9], abs=0.04)
    low, high = model.predict_interval([200, 200, -1], [0, -1, -1])
    assert (np.diff(high - low) > 0).all()
    assert model.predict_interval([], [])[0].shape == (0,)


@pytest.mark.parametrize("level", [0, 1, 90, "0.9"])
def test_impossible_levels(level):
    with pytest.raises(cc.InputError, match="level"):
        cc.BayesianFactors(2, 4).fit(stars()).predict_interval(0, 0, level)


def test_true_features_help_and_useless_ones_cost_little():
    data = Planted(density=0.04)
    useless = np.random.default_rng(5).normal(size=(300, 3))
    plain, with_useless, with_users, with_items = (
        data.error(cc.BayesianFactors(4, 80, **features).fit(data.table))
        for features in (
            {},
            {"user_features": useless},
            {"user_features": 1e6 + 100 * data.user},
            {"item_features": data.item},
        )
    )
    assert with_useless == pytest.approx(plain, rel=0.05)
    assert max(with_users, with_items) < 0.85 * plain


def test_a_new_users_features_are_used():
    data = Planted()
    model = cc.BayesianFactors(4, 60, user_features=data.user).fit(data.table[:250])
    served = model.fold_in(cc.Ratings.from_triples(range(250, 300), [0] * 50, [3] * 50))
    tastes = [served.predict(user, range(200)) - served.state.col for user in range(250, 300)]
    truth = data.user[250:] @ data.item.T
    assert np.corrcoef(np.diff(tastes).ravel(), np.diff(truth).ravel())[0, 1] > 0.9


def test_many_sparse_features_are_reduced_to_their_leading_directions():
    data = Planted(density=0.04)
    rng = np.random.default_rng(2)
    tags = scipy.sparse.csr_array(data.item @ rng.normal(size=(3, 500)) > 1)
    plain, tagged = (cc.BayesianFactors(4, 80, item_features=given) for given in (None, tags))
    assert data.error(tagged.fit(data.table)) < 0.9 * data.error(plain.fit(data.table))


def test_every_form_of_features_gives_the_same_model():
    rng = np.random.default_rng(0)
    rows, ids = rng.random((30, 2)), rng.permutation(30)
    forms = [
        rows,
        scipy.sparse.coo_matrix(rows),
        (ids, rows[ids]),
        {**{int(k): list(rows[k]) for k in ids}, 99: [5, 5]},
        pandas.DataFrame(rows[ids], index=ids),
        pandas.DataFrame({"code": ids, "a": rows[ids, 0], "b": rows[ids, 1]}),
        pandas.DataFrame({"a": rows[ids, 0], "movieId": ids, "b": rows[ids, 1]}).sort_values("a"),
        polars.DataFrame({"item": ids, "a": rows[ids, 0], "b": rows[ids, 1]}),
    ]
    first, *others = (cc.BayesianFactors(2, 8, item_features=f).fit(stars()) for f in forms)
    for other in others:
        assert_array_equal(other.complete(), first.complete())


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({0: [1, np.nan]}, "nan for item 0"),
        ({0: ["comedy"]}, "must hold numbers"),
        ({0: [1], 1: [1, 2]}, "must hold numbers"),
        (([0, 0], [[1], [2]]), "2 rows for 1 distinct ids"),
        (np.zeros((30, 2)), "nothing but zeros"),
        ({}, "item_features"),
        ({500: [1]}, "no id in common"),
        ({"0": [1]}, "no id in common"),
    ],
)
def test_unusable_features(features, message):
    with pytest.raises(cc.InputError, match=message):
        cc.BayesianFactors(2, 4, item_features=features).fit(stars())


@pytest.mark.parametrize("setting", [{"rank": 0}, {"sweeps": 2.5}, {"pool_levels": "no"}])
def test_impossible_settings(setting):
    with pytest.raises(cc.InputError, match=next(iter(setting))):
        cc.BayesianFactors(**setting)


def test_an_enormous_rank_is_refused():
    with pytest.raises(cc.TooLargeError, match="rank 1,000,000"):
        cc.BayesianFactors(rank=10**6).fit(stars())


def test_fold_in_does_not_depend_on_the_batch():
    table = stars(100, 60)
    model = cc.BayesianFactors(5, 10, pool_levels=True).fit(table[:60])
    together, alone = model.fold_in(table[60:]), model.fold_in(table[83:84])
    assert_array_equal(alone.predict(0, range(60)), together.predict(23, range(60)))


def test_sweeps_are_reported_and_take_no_memory():
    table, peaks, heard = stars(300, 200), [], []
    cc.BayesianFactors(8, 3).fit(table, progress=lambda *step: heard.append(step))
    assert heard[-3:] == [("sweeps", done, 3) for done in (1, 2, 3)]
    for sweeps in (10, 100):
        tracemalloc.start()
        cc.BayesianFactors(8, sweeps).fit(table)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(
    ("name", "pool", "error", "precision"),
    [
        ("ml-100k", False, 0.878, 0.34),
        ("ml-1m", False, 0.816, 0.15),
        ("douban", False, 0.715, 0),
        ("flixster", True, 0.862, 0),
    ],
)
def test_defaults_on_the_published_splits(published_split, name, pool, error, precision):
    train, test = published_split(name)
    model = cc.BayesianFactors(pool_levels=pool).fit(train)
    assert cc.evaluate(model, test).rmse == pytest.approx(error, abs=0.002)
    users, items, values = test.to_triples()
    low, high = model.predict_interval(users, items)
    assert 0.88 <= np.mean((low <= values) & (values <= high)) <= 0.92
    assert precision <= precision_at_10(model, test) <= precision + 0.08
    counts = np.bincount(train.to_triples()[1])
    rare = counts < 5
    assert rare[model.recommend().item].mean() < max(0.01, counts[rare].sum() / train.nnz)


def test_fold_in_is_close_to_a_refit_on_movielens(published_split):
    train, _ = published_split("ml-100k")
    refit, folded, precision, popular = measure(cc.BayesianFactors(sweeps=80), train, tenths=2)
    assert 0.995 < folded / refit < 1.015
    assert precision > popular
