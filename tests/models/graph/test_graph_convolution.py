import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.models.graph.convolution import GraphConvolution
from contract import ModelContract
from samples import predict_all, stars

FEW = {"similar_neighbours": 4, "dissimilar_neighbours": 3}
VARIANTS = ["UU", "UI", "IU", "II"]


class TestDefault(ModelContract):
    build = GraphConvolution


class TestNetworkOfHigherOrder(ModelContract):
    def build():
        return GraphConvolution("IU", 0.4, "network", similar_order=3, dissimilar_order=2, **FEW)


class TestRanking(ModelContract):
    def build():
        return GraphConvolution("UI", objective="bpr", **FEW)


def correlations(rows, others, least_shared):
    shared = (rows == rows).astype(int) @ (others == others).T
    every = np.corrcoef(np.nan_to_num(rows), np.nan_to_num(others))[: len(rows), len(rows) :]
    return np.where(shared >= least_shared, every.round(7), 0)


def shift_matrix(weights, members, n):
    """Rows that average over the n members with the largest positive weights."""
    candidates = np.where(members & (weights > 0), weights, 0)
    kept = candidates * (np.argsort(-candidates, kind="stable").argsort() < n)
    return kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-99)


def centred(table):
    return table - np.nanmean(table, axis=1, keepdims=True)


def naive_shifts(table, model, held_out=False, new=None):
    """[user, item, shift] for each graph, for the users of `table` or else those of `new`."""
    served, results = table if new is None else new, []
    for letter, sign, n, order in [
        (model.variant[0], 1, model.similar_neighbours, model.similar_order),
        (model.variant[1], -1, model.dissimilar_neighbours, model.dissimilar_order),
    ]:
        nodes, signal = (table, centred(table)) if letter == "U" else (table.T, centred(served).T)
        inner = outer = sign * correlations(nodes, nodes, model.least_shared)
        np.fill_diagonal(inner, 0)
        if letter == "U" and new is not None:
            outer = sign * correlations(new, table, model.least_shared)
        shifted = np.empty((len(outer), signal.shape[1], order))
        for group, z in enumerate(signal.T):
            first, later = (shift_matrix(weights, z == z, n) for weights in (outer, inner))
            for k in range(order):
                power = first @ np.linalg.matrix_power(later, k)
                if held_out:
                    np.fill_diagonal(power, 0)
                shifted[:, group, k] = power @ np.nan_to_num(z)
        results.append(shifted if letter == "U" else shifted.transpose(1, 0, 2))
    return results


def outputs(theta, shifts, leak):
    """The two filters' outputs."""
    taps = np.split(theta[:, :-2], [shifts[0].shape[-1]], axis=1)
    hidden = [f @ h.T for f, h in zip(shifts, taps, strict=True)]
    return [np.maximum(x, leak * x) @ c for x, c in zip(hidden, theta[:, -2:].T, strict=True)]


def naive_scores(table, model, new=None):
    similar, dissimilar = outputs(
        model.state.theta, naive_shifts(table, model, new=new), model.state.leak
    )
    blend = (1 - model.alpha) * similar + model.alpha * dissimilar
    if model.objective == "bpr":
        return blend / np.nanstd(centred(table))
    return np.nanmean(table if new is None else new, axis=1, keepdims=True) + blend


def training_shifts(table, model):
    spread = np.nanstd(centred(table))
    return [f / spread for f in naive_shifts(table, model, held_out=True)], centred(table) / spread


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"similar_order": 3, "dissimilar_order": 2, "least_shared": 5, **FEW},
        {"architecture": "network", "hidden_features": 3, "dissimilar_order": 2, **FEW},
        {"architecture": "network", "objective": "bpr", "similar_order": 2, **FEW},
    ],
)
def test_scores_follow_the_formulas_for_users_old_and_new(variant, settings):
    table, new = stars(), stars(5, seed=1)
    model = GraphConvolution(variant, 0.3, **settings).fit(table)
    for served, expected in [
        (model, naive_scores(table, model)),
        (model.fold_in(new), naive_scores(table, model, new)),
    ]:
        assert_allclose(predict_all(served, expected.shape), expected, atol=1e-5)
        top = served.recommend([4, 1, 4], n=30)
        assert_allclose(top.score, expected[top.user, top.item], atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("orders", [(1, 1), (2, 4)])
def test_the_ridge_solution_never_sees_its_own_target(variant, orders, threads):
    threads(3)
    table = stars(70, 45, 0.5)
    table[50:60] = table[:10]  # so that neighbours tie
    table[50:60, 0], table[:10, 0], table[:10, 1], table[50:60, 1] = 1, 5, 1, 5
    model = GraphConvolution(variant, 0.2, "linear", "rating", *orders, mu=20, **FEW).fit(table)
    shifts, signal = training_shifts(table, model)
    features, targets = np.concatenate(shifts, axis=2)[table == table], signal[table == table]
    penalty = np.diag(np.repeat([20 / 0.8, 20 / 0.2], orders))
    taps = np.linalg.solve(features.T @ features + penalty, features.T @ targets)
    assert_allclose(model.state.similar_taps[0], taps[: orders[0]], atol=1e-5)
    assert_allclose(model.state.dissimilar_taps[0], taps[orders[0] :], atol=1e-5)


@pytest.mark.parametrize(
    ("architecture", "objective"), [("network", "rating"), ("linear", "bpr"), ("network", "bpr")]
)
def test_training_reaches_a_minimum_of_the_stated_objective(architecture, objective):
    table, mu, alpha = stars(), {"rating": 10, "bpr": 0.01}[objective], 0.3
    model = GraphConvolution("UI", alpha, architecture, objective, mu=mu, negatives=40)
    model.epochs, model.batch_size, model.learning_rate = {
        ("network", "rating"): (3000, 1000, 0.003),
        ("linear", "bpr"): (30, 500, 0.2),
        ("network", "bpr"): (40, 500, 0.003),
    }[architecture, objective]
    state, rated = model.fit(table).state, table == table
    shifts, signal = training_shifts(table, model)
    beats = table[:, :, None] > np.nan_to_num(table)[:, None]
    chances = beats / np.maximum(beats.sum(axis=2, keepdims=True), 1) / rated.sum()
    learned = slice(None) if architecture == "network" else slice(2)

    def loss(parameters):
        theta = state.theta.copy()
        theta[:, learned] = parameters.reshape(len(theta), -1)
        total = sum(outputs(theta, shifts, state.leak))
        a, b = (np.sum(theta[:, learned][:, first::2] ** 2) for first in (0, 1))
        if objective == "rating":
            return np.nansum((total - signal) ** 2) / 2 + mu * (a / (1 - alpha) + b / alpha) / 2
        leads = total[:, :, None] - total[:, None]
        return np.sum(chances * np.logaddexp(0, -leads)) + mu * (alpha * a + (1 - alpha) * b)

    found = state.theta[:, learned].ravel()
    best = scipy.optimize.minimize(loss, found).fun
    assert loss(found) - best < 0.02 * (loss(0 * found) - best)


def test_the_seed_decides_the_result():
    first, again, other = (
        GraphConvolution(objective="bpr", seed=seed).fit(stars()).state.theta for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


def test_nothing_is_as_large_as_users_by_items():
    size, rng = 6000, np.random.default_rng(0)
    ratings = scipy.sparse.random_array((size, size), density=0.001, random_state=rng)
    model = GraphConvolution("UI", similar_order=2, least_shared=1)
    model.fit(stars()).recommend()  # compiles
    tracemalloc.start()
    model.fit(ratings).predict(rng.integers(size, size=1000), rng.integers(size, size=1000))
    model.recommend(range(20), familiarity=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * size


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("variant", "uu"),
        ("alpha", 0),
        ("alpha", 1),
        ("architecture", "deep"),
        ("objective", "mse"),
        ("similar_order", 0),
        ("dissimilar_order", 10**6),
        ("similar_neighbours", 0),
        ("least_shared", 0),
        ("mu", -1),
        ("epochs", 0),
        ("learning_rate", 0),
        ("batch_size", 1.5),
        ("negatives", None),
        ("hidden_features", None),
    ],
)
def test_impossible_settings(name, value):
    with pytest.raises(cc.InputError, match=name):
        GraphConvolution(**{name: value})


@pytest.mark.parametrize("name", ["negatives", "hidden_features"])
def test_settings_past_memory_are_refused(name):
    with pytest.raises(cc.TooLargeError):
        GraphConvolution(architecture="network", objective="bpr", **{name: 10**12}).fit(stars())


def test_extreme_settings_that_have_a_meaning():
    huge = dict.fromkeys(["similar_neighbours", "dissimilar_neighbours", "batch_size"], 10**30)
    for settings in (huge, {"mu": 0}, {"mu": 1e300, "alpha": 1e-300}):
        for architecture in ("linear", "network"):
            model = GraphConvolution(architecture=architecture, similar_order=2, **settings)
            assert np.isfinite(model.fit(stars()).complete()).all()


def test_divergence_is_an_error():
    with pytest.raises(cc.ConvergenceError, match="learning_rate"):
        GraphConvolution(objective="bpr", learning_rate=1e4).fit(stars())


@pytest.fixture(scope="module")
def movielens(published_split):
    """The first split of MovieLens 100K, with the 32 items that only its test part rates."""
    train, test = published_split("ml-100k")
    users, items, values = train.to_triples()
    return cc.Ratings.from_sparse(scipy.sparse.coo_array((values, (users, items)))), test


@pytest.mark.parametrize(
    ("variant", "alpha", "taps", "rmse", "listed", "distance"),
    [
        ("UU", 0.1, (0.8931, -0.0427), 0.9575, 190, 0.0273),
        ("UU", 0.5, (0.8931, -0.0427), 0.9860, 201, 0.0253),
        ("UU", 0.9, (0.8927, -0.0427), 1.0454, 611, 0.0380),
        ("II", 0.1, (1.0950, -0.0182), 0.9776, 1078, 0.0253),
        ("II", 0.5, (1.0949, -0.0182), 1.0011, 1084, 0.0259),
        ("II", 0.9, (1.0938, -0.0184), 1.0462, 1281, 0.0331),
    ],
)
def test_it_matches_an_independent_implementation(
    movielens, variant, alpha, taps, rmse, listed, distance
):
    model = GraphConvolution(variant, alpha).fit(movielens[0])
    found = cc.evaluate(model, movielens[1], n=20, familiarity=0, all_users=True)
    assert_allclose(model.state.theta[0, :2], taps, atol=2e-4)
    assert found.rmse == pytest.approx(rmse, abs=1e-4)
    assert found.aggregate_diversity * 1682 == pytest.approx(listed, abs=3.1)
    assert found.individual_diversity == pytest.approx(distance, abs=2e-4)


@pytest.mark.parametrize(
    ("settings", "rmse"),
    [
        ({"variant": "UU", "similar_order": 2, "dissimilar_order": 2}, 0.9589),
        ({"variant": "II", "similar_order": 2, "dissimilar_order": 2}, 0.9592),
        ({"architecture": "network"}, 0.958),
    ],
)
def test_errors_of_other_filters_on_movielens(movielens, settings, rmse):
    model = GraphConvolution(**settings).fit(movielens[0])
    assert cc.evaluate(model, movielens[1]).rmse == pytest.approx(rmse, abs=0.002)
