from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu

import consistent_core as cc
from naive_neighbours import centred, item_effects
from neighbourly import NeighbourContract, assert_predicts, rmse
from samples import predict_all, stars


class TestContract(NeighbourContract):
    build = partial(cc.SignedLinks, rank=4)


def terms(table, asking, rank, basis=None):
    """The users' means, the terms b, -a and P, and V."""

    def signs(part):
        degrees = np.isfinite(part).sum(axis=1, keepdims=True), np.isfinite(table).sum(axis=0)
        edges = np.nan_to_num(np.sign(centred(part)[1].round(9)))
        return edges / np.sqrt((degrees[0] + 20) * (degrees[1] + 20))

    basis = np.linalg.svd(signs(table))[2][:rank].T if basis is None else basis
    paths = signs(asking) @ basis @ basis.T @ signs(table).T @ signs(table)
    effects = item_effects(table)
    choices = centred(np.where(np.isnan(asking), np.nan, effects))[0]
    return centred(asking)[0], np.stack(np.broadcast_arrays(effects, -choices, paths), -1), basis


@pytest.mark.parametrize("rank", [3, 30])
def test_it_follows_its_formula_for_users_old_and_new(rank):
    table, new = stars(120), stars(9, seed=1)
    cells = np.flatnonzero(np.isfinite(table))
    held_out = cells[np.random.default_rng(0).choice(cells.size, cells.size // 10, replace=False)]
    rest = table.copy()
    rest.flat[held_out] = np.nan
    means, found, basis = terms(rest, rest, rank)
    spread = np.sqrt(np.nanmean((rest - means) ** 2))
    units = np.array([spread, spread, np.sqrt(np.mean(found[np.isfinite(rest), 2] ** 2))])
    design = np.vstack([found.reshape(-1, 3)[held_out] / units, 5**0.5 * np.eye(3)])
    targets = np.append((table - means).flat[held_out] / spread, 5**0.5 * np.array([1, 1, 0]))
    weights = np.linalg.lstsq(design, targets, rcond=None)[0] * spread / units

    model = cc.SignedLinks(rank).fit(table)
    for served, asking in ((model, table), (model.fold_in(new), new)):
        means, found, _ = terms(table, asking, rank, basis)
        assert_predicts(served, means + found @ weights)


def test_the_enemy_of_an_enemy_is_a_friend():
    """Two camps disagree on everything, so that only paths can tell an edge's sign."""
    rng = np.random.default_rng(0)
    signs = np.outer(np.arange(200) % 2 * 2 - 1, np.arange(80) % 2 * 2 - 1)
    hidden = rng.random(signs.shape) < 0.6
    predictions = predict_all(
        cc.SignedLinks().fit(np.where(hidden, np.nan, 3 + signs)), signs.shape
    )
    assert_allclose(np.sign(predictions - 3)[hidden], signs[hidden])
    assert np.abs(predictions - 3)[hidden].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("damping", [0, 1e300])
def test_any_damping_leaves_paths_to_count(damping):
    assert cc.SignedLinks(3, damping).fit(stars(120)).state.factors.scale > 0


@pytest.mark.parametrize("name", ["rank", "damping", "seed"])
def test_bad_settings_are_refused(name):
    with pytest.raises(cc.InputError, match=name):
        cc.SignedLinks(**{name: -1})


@pytest.mark.parametrize("name", ["ml-100k", "douban"])
def test_it_tells_likes_from_dislikes_better_than_item_means(published_split, name):
    train, test = published_split(name)
    model, (users, items, values) = cc.SignedLinks().fit(train), test.to_triples()
    rows, columns = train.pair_positions(users, items)
    levels = train.user_moments[rows, 0]
    signed = (rows >= 0) & (columns >= 0) & ~np.isclose(values, levels)
    likes = (values > levels)[signed]

    def accuracy_and_auc(scores):
        area = mannwhitneyu(scores[likes], scores[~likes]).statistic / likes.sum() / (~likes).sum()
        return np.array([np.mean((scores > 0) == likes), area])

    ours = accuracy_and_auc((model.predict(users, items) - levels)[signed])
    baseline = accuracy_and_auc(model.scorer.training.item_effects[columns][signed])
    assert (baseline + 0.005 < ours).all()
    assert (ours < baseline + 0.06).all()
    assert rmse(model, test) < 0.96


@pytest.mark.parametrize("kind", [np.int8, np.uint64])
def test_the_rank_may_be_any_numpy_integer(kind):
    models = (cc.SignedLinks(rank) for rank in (3, kind(3)))
    assert_allclose(*(predict_all(model.fit(stars()), (40, 30)) for model in models))
