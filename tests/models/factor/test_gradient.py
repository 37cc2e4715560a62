import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import consistent_core as cc
from consistent_core.models.factor.funk import FunkSVD
from consistent_core.models.factor.nmf import NMF
from consistent_core.models.factor.tiles import Tiles
from contract import ModelContract
from samples import predict_all, stars

both = pytest.mark.parametrize("kind", [FunkSVD, NMF])


class TestFunkSVD(ModelContract):
    def build():
        return FunkSVD(rank=4)


class TestNMF(ModelContract):
    def build():
        return NMF(rank=4)


@pytest.mark.parametrize("shape", [(1, 150_000), (150_000, 1), (900, 700)])
def test_tiles_hold_every_cell_once_and_a_diagonal_shares_no_row_or_column(shape):
    table = np.random.default_rng(0).random(shape, np.float32)
    cells = cc.Ratings.from_dense(table).by_user
    tiles = Tiles(cells.with_values(table.ravel()), np.random.default_rng(0))
    total = np.zeros(shape)
    assert len(tiles._diagonals) > 1
    for diagonal in tiles._diagonals:
        for axis in (0, 1):
            used = np.concatenate([np.unique(pairs[:, axis]) for pairs, _ in diagonal])
            assert used.size == np.unique(used).size
        for pairs, targets in diagonal:
            np.add.at(total, tuple(pairs.T), targets)
    assert_array_equal(total, table)


@both
def test_threads_change_nothing_and_the_seed_does(kind, threads):
    table, fits = stars(900, 700, density=0.8), []
    for count, seed in [(1, 0), (3, 0), (3, 1)]:
        threads(count)
        fits.append(kind(rank=20, sweeps=3, seed=seed).fit(table).state.item)
    assert_array_equal(fits[0], fits[1])
    assert not np.allclose(fits[0], fits[2])


@both
def test_rounding_in_the_ratings_stays_rounding(kind):
    table = stars(300, 200)
    blurred = table * (1 + 1e-7 * np.random.default_rng(0).standard_normal(table.shape))
    one, other = (predict_all(kind().fit(t), table.shape) for t in (table, blurred))
    assert 0 < np.abs(one - other).max() < 2e-5 * np.nanstd(table)


@both
@pytest.mark.parametrize(("rank", "error"), [(3, 0.07), (20, 0.03)])
def test_a_planted_matrix_is_recovered_from_its_observed_cells(kind, rank, error):
    rng = np.random.default_rng(0)
    truth = rng.gamma(2, size=(200, 3)) @ rng.gamma(2, size=(3, 150))
    hidden = rng.random(truth.shape) < 0.6
    model = kind(rank, sweeps=200).fit(np.where(hidden, np.nan, truth))
    assert np.std((predict_all(model, truth.shape) - truth)[hidden]) < error * truth.std()


def test_funk_fold_in_is_ridge_regression():
    model, new = FunkSVD(rank=5).fit(stars()), stars(8, seed=1)
    state, mean = model.state, model.scorer.training.mean
    design = np.column_stack([state.item, np.ones(30)])
    for row, found in zip(new, predict_all(model.fold_in(new), new.shape), strict=True):
        rated = ~np.isnan(row)
        penalty = np.diag([state.penalty * rated.sum() ** 0.5] * 5 + [3])
        x, y = design[rated], (row - mean - state.col)[rated]
        best = np.linalg.solve(x.T @ x + penalty, x.T @ y)
        assert_allclose(found, mean + state.col + design @ best, atol=1e-4)


def test_nmf_fold_in_is_non_negative_ridge_regression():
    model, new = NMF(rank=5, regularization=0.1).fit(stars()), stars(20, seed=1) - 1
    state, found = model.state, model.fold_in(new).state.user
    centre = np.sqrt(model.scorer.training.mean / state.scale / 5)
    for row, factors in zip(new, found, strict=True):
        rated = ~np.isnan(row)
        root = np.sqrt(state.penalty * rated.sum() ** 0.5)
        design = np.vstack([state.item[rated], root * np.eye(5)])
        best, _ = nnls(design, np.append(row[rated] / state.scale, [root * centre] * 5))
        assert_allclose(factors, best, atol=1e-5)
    assert (found == 0).any()


@both
def test_a_long_fit_ends_at_the_minimum_that_fold_in_finds(kind):
    table = stars()
    model = kind(rank=3, sweeps=3000).fit(table)
    assert_allclose(model.fold_in(table).complete(), model.complete(), atol=0.01)


@pytest.mark.parametrize("sweeps", [1, 40])
def test_nmf_factors_are_never_negative(sweeps):
    table = np.maximum(stars() - 4, 0)
    table[3], table[:, 5] = np.nan, np.nan
    state = NMF(sweeps=sweeps).fit(table).state
    assert min(state.user.min(), state.item.min()) >= 0
    assert not state.row.any()
    assert not state.col.any()


def test_nmf_refuses_negative_values_and_points_to_unit():
    with pytest.raises(cc.InputError, match=r"negative rating -2 \(user 1, item 0\).*'unit'"):
        NMF().fit([[1, 2], [-2, 3]])
    with pytest.raises(cc.InputError, match=r"negative canonical value.*'unit'"):
        cc.Consistent(NMF(), "shift").fit(stars())
    with pytest.raises(cc.InputError, match="negative rating"):
        NMF().fit(stars()).fold_in([[-1.0, 2.0]])


@both
@pytest.mark.parametrize(
    "change",
    [lambda t: t + 50, lambda t: t + 1e9, lambda t: np.exp(3 * t), lambda t: 1.0 * (t > 4) + 0 * t],
    ids=["high", "very high", "skewed", "mostly zero"],
)
def test_the_defaults_suit_any_scale(kind, change):
    table = change(stars(100, 80))
    errors = predict_all(kind().fit(table), table.shape) - table
    assert np.nanmean(errors**2) < 0.6 * np.nanvar(table)


@both
def test_canonical_values_that_are_only_rounding(kind):
    table = np.outer(np.linspace(1, 3, 300), np.linspace(1, 2, 200))
    model = cc.Consistent(kind(), "unit", 0).fit(table)
    assert_allclose(predict_all(model, table.shape), table, rtol=1e-8)


@both
def test_one_wild_rating_does_not_make_it_diverge(kind):
    table = stars(100, 80)
    table[0, 0] = 1e9
    assert np.isfinite(kind().fit(table).complete()).all()


@both
@pytest.mark.parametrize("rate", [5, 1e300])
def test_divergence_raises_with_a_remedy(kind, rate):
    with pytest.raises(cc.ConvergenceError, match=r"diverged.*learning_rate below"):
        kind(learning_rate=rate).fit(stars())


@both
def test_progress_counts_the_sweeps(kind):
    heard = []
    kind(sweeps=3).fit(stars(), progress=lambda *step: heard.append(step))
    assert heard == [("sweeps", done, 3) for done in (1, 2, 3)]


@both
@pytest.mark.parametrize(
    "setting", [{"rank": 0}, {"sweeps": 1.5}, {"learning_rate": 0}, {"regularization": -1}]
)
def test_bad_settings(kind, setting):
    with pytest.raises(cc.InputError, match=next(iter(setting))):
        kind(**setting)


@both
def test_a_huge_rank_is_refused(kind):
    with pytest.raises(cc.TooLargeError, match="rank"):
        kind(rank=10**6).fit(stars())


@pytest.mark.parametrize(
    ("name", "model", "expected"),
    [
        ("ml-100k", FunkSVD(), 0.9166),
        ("ml-100k", cc.Consistent(FunkSVD(), "shift", 5), 0.9163),
        ("ml-100k", NMF(), 0.9202),
        ("ml-100k", cc.Consistent(NMF(), "unit", 5), 0.9296),
        ("ml-1m", FunkSVD(), 0.8415),
        ("ml-1m", NMF(), 0.8477),
    ],
)
def test_errors_on_movielens(published_split, name, model, expected):
    train, test = published_split(name)
    assert cc.evaluate(model.fit(train), test).rmse == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("model", [cc.Consistent(FunkSVD()), cc.Consistent(NMF(), "unit")])
def test_wrapped_it_passes_the_audit_on_movielens(published_split, model):
    found = cc.audit(model, published_split("ml-100k")[0])
    assert max(getattr(found, claim) for claim in model.claims) < 2e-5


@both
@pytest.mark.parametrize("regularization", [0, 1e300])
def test_fold_in_at_the_extremes_of_regularization(kind, regularization):
    served = kind(regularization=regularization).fit(stars()).fold_in(stars(5, seed=1))
    assert np.abs(served.complete()).max() < 50


@both
def test_one_outlier_does_not_slow_the_fit(kind):
    table = stars(300, 200)
    spoilt, rated = table.copy(), np.argwhere(~np.isnan(table))
    spoilt[tuple(rated[0])] = 55
    clean, found = (
        np.nanmean((predict_all(kind().fit(given), table.shape) - table) ** 2)
        for given in (table, spoilt)
    )
    assert found < 1.1 * clean
