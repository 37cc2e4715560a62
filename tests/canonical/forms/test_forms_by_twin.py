import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from samples import awkward_stars, stars


def dense_offsets(users, items, values, shape, shrinkage):
    """The fitted row[u] + col[i] of each rating, and col, by dense least squares."""
    design = np.hstack([np.eye(shape[0])[users], np.eye(shape[1])[items]])
    penalty = np.sqrt(shrinkage) * np.eye(sum(shape))[shape[0] :]
    target = np.append(values, np.zeros(shape[1]))
    solution = np.linalg.lstsq(np.vstack([design, penalty]), target, rcond=None)[0]
    return design @ solution, solution[shape[0] :]


@pytest.mark.parametrize("shrinkage", [0, 0.01, 5])
@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
def test_forms_match_dense_least_squares(kind, shrinkage):
    table = awkward_stars() + 1
    form = cc.canonicalize(table, kind, item_shrinkage=shrinkage)
    users, items, canonical = form.ratings.to_triples()
    values = np.log(table[users, items]) if kind == "unit" else table[users, items]
    if kind == "affine":
        rows = table[users]
        spreads = np.nanstd(rows, axis=1)
        values = (values - np.nanmean(rows, axis=1)) / np.where(spreads > 0, spreads, 1)
    fitted, col = dense_offsets(users, items, values, table.shape, shrinkage)
    undo = np.exp if kind == "unit" else np.asarray
    assert_allclose(canonical, undo(values - fitted), atol=1e-8)
    assert_allclose(form.restore(users, items, canonical), table[users, items], atol=1e-9)
    if shrinkage:
        assert_allclose(form.col, undo(col), atol=1e-7)


def chain(length, rng):
    users = np.arange(length).repeat(2)
    return users, rng.permutation(length + 1)[users + np.tile([0, 1], length)]


def band(length, rng):
    users = np.arange(4 * length).repeat(6)
    return users, rng.permutation(length + 20)[users // 4 + rng.integers(0, 20, users.size)]


def band_with_a_heavy_user(length, rng):
    users, items = band(length, rng)
    return np.append(users, np.full(length // 2, -1)), np.append(items, np.arange(length // 2))


def long_tail(length, rng):
    return rng.integers(0, 3 * length, 4 * length), (length * rng.random(4 * length) ** 3).astype(
        int
    )


@pytest.mark.parametrize("pattern", [chain, band, band_with_a_heavy_user, long_tail])
@pytest.mark.parametrize("transposed", [False, True])
def test_hard_patterns_converge(pattern, transposed):
    rng = np.random.default_rng(0)
    ids = pattern(5000, rng)[:: -1 if transposed else 1]
    ratings = cc.Ratings.from_triples(*ids, rng.normal(size=ids[0].size), duplicates="last")
    *positions, canonical = cc.canonicalize(ratings).ratings.with_position_ids().to_triples()
    for axis in positions:
        assert np.abs(np.bincount(axis, canonical) / np.bincount(axis)).max() < 1e-9


def test_a_huge_shift_costs_no_accuracy():
    table = stars(60, 200)
    forms = [cc.canonicalize(table + shift * np.arange(60)[:, None]) for shift in (0, 1e12)]
    assert_allclose(*(form.ratings.to_triples()[2] for form in forms), atol=1e-12, rtol=0)


@pytest.mark.parametrize("pattern", [chain, band, long_tail])
def test_ratings_that_offsets_explain_leave_nothing(pattern):
    users, items = pattern(30_000, np.random.default_rng(0))
    ratings = cc.Ratings.from_triples(users, items, np.sin(users) + np.cos(items), "last")
    assert np.abs(cc.canonicalize(ratings, tol=1e-12).ratings.to_triples()[2]).max() < 1e-9


def test_each_component_is_centred_by_itself():
    table = np.full((80, 60), np.nan)
    table[:40, :30], table[40:, 30:] = stars(), 100 + stars(seed=1)
    weighted = cc.canonicalize(table).col * np.isfinite(table).sum(axis=0)
    assert_allclose(weighted.reshape(2, 30).sum(axis=1), 0, atol=1e-8)


def test_zeros_under_unit_stay_zero_and_warn():
    table = np.array([[0, 0, np.nan], [2, 0, 8], [1, np.nan, 4]])
    with pytest.warns(UserWarning, match="'shift'"):
        form = cc.canonicalize(table, "unit")
    assert (form.row[0], form.col[1]) == (0, 0)
    assert_allclose(form.ratings.to_triples()[2], [0, 0, 1, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "unit"}, "negative.*user 1 gave item 0 -2"),
        ({"kind": "scale"}, "kind must be"),
        ({"item_shrinkage": -1}, "item_shrinkage"),
        ({"tol": 0}, "tol"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(cc.InputError, match=message):
        cc.canonicalize([[1, 2], [-2, 3]], **options)


def test_a_solver_that_stops_short_raises(monkeypatch):
    monkeypatch.setattr("consistent_core.canonical.conjugate_gradients.MOST_STEPS", 2)
    with pytest.raises(cc.ConvergenceError, match="did not converge"):
        cc.canonicalize(stars())


@pytest.mark.parametrize("trend", [0, 400])
@pytest.mark.parametrize("shrinkage", [0, 1e-6])
def test_a_tree_of_ratings_takes_few_steps(shrinkage, trend):
    users = np.arange(20_000)
    values = np.random.default_rng(0).integers(1, 6, 2 * users.size)
    values[: users.size] += trend
    tree = cc.Ratings.from_triples(np.tile(users, 2), np.r_[users + 1, users // 2], values)
    steps = []
    model = cc.Consistent(cc.Fill(), item_shrinkage=shrinkage)
    model.fit(tree, progress=lambda stage, done, total: steps.append(done))
    assert max(steps) < 150  # the counts alone would take thousands
    sums = model.form.ratings.to_sparse().sum(axis=0)
    assert_allclose(sums, shrinkage * model.form.col, atol=1e-8)
