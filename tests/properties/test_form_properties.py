import numpy as np
import pytest
from hard_cases import (
    KINDS,
    UNDONE,
    as_ratings,
    bends,
    changes,
    generators,
    linked,
    links_of,
    size_of,
    sizes,
    tables,
    tables_for,
)
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, rankdata

import consistent_core as cc
from samples import predict_all

pytestmark = pytest.mark.filterwarnings("ignore:.*of the ratings are 0")
every_kind = pytest.mark.parametrize("kind", KINDS)
shrinkages = st.sampled_from([0, 0.01, 5])


def canonical(table, kind, shrinkage=0):
    return dense(cc.canonicalize(as_ratings(table), kind, shrinkage).ratings)


def dense(ratings):
    table = np.full(ratings.shape, np.nan)
    users, items, values = ratings.to_triples()
    table[users, items] = values
    return table


def assert_same_form(actual, expected, table, kind):
    """Only the shift form has the ratings' units."""
    atol = 0 if kind == "unit" else 1e-8 * (size_of(table) if kind == "shift" else 1)
    assert_allclose(actual, expected, rtol=1e-8, atol=atol)


def normal_scores(values):
    return norm.ppf((rankdata(values) - 0.5) / values.size)


def by_dense_least_squares(table, kind, shrinkage):
    (height, width), links = table.shape, links_of(table, kind)
    users, items = links.nonzero()
    values = np.log(table[links]) if kind == "unit" else table[links]
    if kind in ("affine", "order"):
        for user in set(users):
            own = values[users == user]
            own = normal_scores(own) if kind == "order" else own
            values[users == user] = (own - own.mean()) / own.std() if np.ptp(own) else 0
    design = np.hstack([np.eye(height)[users], np.eye(width)[items]])
    penalty = np.sqrt(shrinkage) * np.eye(height + width)[height:]
    offsets = np.linalg.lstsq(np.vstack([design, penalty]), np.r_[values, np.zeros(width)], 1e-10)
    expected, residuals = table.copy(), values - design @ offsets[0]
    expected[links] = np.exp(residuals) if kind == "unit" else residuals
    return expected


@every_kind
@given(data=st.data(), shrinkage=shrinkages)
def test_the_form_is_the_residual_of_dense_least_squares(kind, data, shrinkage):
    table = data.draw(tables_for(kind))
    expected = by_dense_least_squares(table, kind, shrinkage)
    assert_same_form(canonical(table, kind, shrinkage), expected, table, kind)


@every_kind
@given(data=st.data(), shrinkage=shrinkages)
def test_the_form_is_unique(kind, data, shrinkage):
    table = data.draw(tables_for(kind))
    undone = {name for name in UNDONE[kind] if not shrinkage or name.startswith("user")}
    changed = data.draw(changes(table, undone)).apply(table)
    forms = (canonical(ratings, kind, shrinkage) for ratings in (changed, table))
    assert_same_form(*forms, table, kind)


@pytest.mark.parametrize("kind", ["shift", "unit"])  # "affine" would standardise C once more
@given(data=st.data())
def test_the_form_is_idempotent(kind, data):
    table = data.draw(tables_for(kind))
    once = canonical(table, kind)
    assert_same_form(canonical(once, kind), once, table, kind)


@given(data=st.data(), shrinkage=shrinkages)
def test_no_bend_alters_the_order_form(data, shrinkage):
    table = data.draw(tables_for("order"))
    _, bent = data.draw(bends(table))
    assert_array_equal(*(canonical(ratings, "order", shrinkage) for ratings in (table, bent)))


@given(data=st.data(), shrinkage=shrinkages)
def test_the_order_form_restores_each_users_least_squares_line(data, shrinkage):
    table = data.draw(tables_for("order"))
    form = cc.canonicalize(as_ratings(table), "order", shrinkage)
    users, items, values = form.ratings.to_triples()
    restored = form.restore(users, items, values)
    for user in set(users):
        own = table[user, items[users == user]]
        design = np.column_stack([np.ones(own.size), normal_scores(own)])
        line = design @ np.linalg.lstsq(design, own)[0]
        assert_allclose(restored[users == user], line, atol=1e-9 * size_of(table))
        assert (form.spread[user] > 0) == (np.ptp(own) > 0)


@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
@given(data=st.data(), shrinkage=shrinkages)
def test_restoring_gives_the_ratings_back(kind, data, shrinkage):
    table = data.draw(tables_for(kind))
    change = data.draw(changes(table, UNDONE[kind]))
    form = cc.canonicalize(as_ratings(change.apply(table)), kind, shrinkage)
    users, items, values = form.ratings.to_triples()
    restored = np.full(table.shape, np.nan)
    restored[users, items] = form.restore(users, items, values)
    assert_allclose(change.undo(restored), table, atol=1e-9 * size_of(table))


@every_kind
@given(data=st.data(), shrinkage=shrinkages, rng=generators)
def test_input_order_does_not_matter(kind, data, shrinkage, rng):
    table = data.draw(tables_for(kind))
    triples = cc.Ratings.from_dense(table).to_triples()
    order = rng.permutation(triples[0].size)
    both = triples, [column[order] for column in triples]
    forms = [cc.canonicalize(cc.Ratings.from_triples(*t), kind, shrinkage) for t in both]
    assert_array_equal(*(form.ratings.to_triples()[2] for form in forms))
    moved = np.ix_(*map(rng.permutation, table.shape))  # as other ids would
    expected = canonical(table, kind, shrinkage)[moved]
    assert_same_form(canonical(table[moved], kind, shrinkage), expected, table, kind)


@every_kind
@given(data=st.data(), shrinkage=shrinkages, count=st.integers(2, 7))
def test_the_thread_count_does_not_matter(threads, kind, data, shrinkage, count):
    table = data.draw(tables_for(kind))
    threads(1)
    expected = canonical(table, kind, shrinkage)
    threads(count)
    assert_same_form(canonical(table, kind, shrinkage), expected, table, kind)


@given(st.integers(2, 60), sizes, generators)
def test_triangular_patterns_have_finite_scales(length, size, rng):
    table = np.where(np.tri(length), size * rng.lognormal(0, 1, (length, length)), np.nan)
    form = cc.canonicalize(as_ratings(table), "unit")
    assert np.isfinite(np.log([form.row, form.col])).all()
    for axis in (0, 1):
        assert_allclose(np.nanprod(dense(form.ratings), axis), 1, rtol=1e-7)


@given(st.integers(200, 3000), st.sampled_from([0, 1e-4, 0.01]), sizes, generators)
def test_long_chains_converge(length, shrinkage, size, rng):
    users = np.arange(length).repeat(3)
    items = rng.permutation(length + 2)[users + np.tile([0, 1, 2], length)]
    ratings = cc.Ratings.from_triples(users, items, size * rng.integers(0, 6, users.size))
    form = cc.canonicalize(ratings, "shift", shrinkage)
    users, items, values = form.ratings.to_triples()
    assert_allclose(np.bincount(users, values), 0, atol=1e-8 * size)
    assert_allclose(np.bincount(items, values), shrinkage * form.col, atol=1e-8 * size)


@pytest.mark.parametrize("kind", ["shift", "unit"])
@given(data=st.data(), rng=generators)
def test_fill_keeps_the_order_that_all_raters_agree_on(kind, data, rng):
    table = data.draw(tables_for(kind))
    raters = links_of(table, kind)[:, 0]
    assume(raters.any())
    table[~raters, 0] = np.nan
    better = table[:, 0] + size_of(table) * rng.uniform(0.001, 1, len(table))
    table = np.column_stack([table, better])
    predictions = predict_all(cc.Consistent(cc.Fill(), kind, 0).fit(as_ratings(table)), table.shape)
    has_a_scale = np.isnan(table).all(axis=1) | links_of(table, kind).any(axis=1)
    assume(links_of(table, kind).any(axis=1).sum() > (~has_a_scale).sum())  # the median user too
    assert (predictions[has_a_scale, -1] > predictions[has_a_scale, 0]).all()


@pytest.mark.parametrize("kind", ["shift", "unit"])
@given(data=st.data(), size=sizes, rng=generators)
def test_fill_recovers_ratings_that_the_scales_explain(kind, data, size, rng):
    pattern = data.draw(tables(zeros=False))
    combine = np.multiply if kind == "unit" else np.add
    truth = size * combine.outer(*(rng.uniform(1, 3, length) for length in pattern.shape))
    model = cc.Consistent(cc.Fill(), kind, 0).fit(
        as_ratings(np.where(np.isnan(pattern), np.nan, truth))
    )
    pairs = linked(pattern, kind)
    assert_allclose(model.complete()[pairs], truth[pairs], rtol=1e-8)


@given(generators)
def test_an_exact_fit_leaves_no_rounding_beside_zeros(rng):
    """Lists are weighed by the spread of C, so rounding must not pass for one."""
    table = np.outer(rng.lognormal(size=4), rng.lognormal(size=5))
    table[0] = 0
    assert_array_equal(canonical(table, "unit"), table > 0)
