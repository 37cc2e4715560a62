import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.models.neighbours.correlations import Correlations
from naive_neighbours import best_sums, correlations, largest
from samples import all_pairs, awkward_stars, stars

TABLES = {
    "awkward": awkward_stars(),
    "sparse": stars(400, 300, 0.006),
    "dense": stars(90, 8, 0.9),
}


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


def rows_of(table):
    return cc.Ratings.from_dense(table).by_user


def dense_weights(similarity):
    def unpack(part, neighbours):
        block = np.zeros(neighbours.shape)
        block[neighbours.row_positions(), neighbours.indices] = neighbours.values
        return block

    rows = np.arange(similarity.queries.shape[0])
    return sum(sign * np.vstack(similarity.ranked(rows, unpack, sign)) for sign in (1, -1))


@pytest.mark.parametrize(("least", "shrinkage"), [(1, 0), (2, 0), (1, 10)])
def test_weights_are_pearson_correlations_of_whole_rows(table, least, shrinkage, threads):
    threads(3)
    found = dense_weights(Correlations(rows_of(table), least, shrinkage))
    assert_allclose(found, correlations(table, None, least, shrinkage), atol=1e-7)


def test_new_rows_and_pools(table):
    similarity, pool = Correlations(rows_of(table)), np.arange(1, len(table), 3)
    new = table[::2] + 1
    assert_array_equal(dense_weights(similarity.among(pool)), correlations(table)[:, pool])
    assert_array_equal(
        dense_weights(similarity.for_new_rows(rows_of(new))), correlations(table, new)
    )


def test_neighbours_run_from_the_nearest_down_with_ties_by_position(table):
    expected = correlations(table)[0]
    order = np.argsort(-expected, kind="stable")
    [found] = Correlations(rows_of(table)).ranked(np.array([0]), lambda part, found: found)
    assert_array_equal(found.indices, order[expected[order] > 0])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("k", [1, 5, 10**12])
def test_both_routes_sum_over_the_k_best(table, k, sign, threads):
    threads(2)
    table = np.vstack([table, table[:20], 2 * table[:20]])  # for ties
    similarity, everyone = Correlations(rows_of(table)), np.arange(len(table))
    expected = best_sums(sign * correlations(table), table, k)
    rows, columns = (axis[::-1] for axis in all_pairs(table.shape))
    pairs = similarity.pair_sums(rows, columns, similarity.columns, k, sign)
    assert_allclose(pairs, expected[:, rows, columns], atol=1e-12)
    assert_allclose(similarity.column_sums(everyone, rows_of(table), k, sign), expected)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("k", [1, 4, 10**12])
def test_dense_tables_give_the_same_sums(table, k, sign, threads, monkeypatch):
    table = np.vstack([table, table[:20], 2 * table[:20]])
    whole, pool = Correlations(rows_of(table), 2, 3.0), np.arange(1, len(table), 2)
    similarities = whole, whole.among(pool), whole.masked(pool), whole.for_new_rows(rows_of(-table))
    rows = np.arange(len(table))[::-1]

    def sums():
        return [each.column_sums(rows, each.candidates, k, sign) for each in similarities]

    expected, module = sums(), "consistent_core.models.neighbours.correlations"
    threads(3)
    monkeypatch.setattr(f"{module}.dense_steps", lambda *_: (-np.inf, 0))
    monkeypatch.delattr(f"{module}.kernels.sum_best_members")
    monkeypatch.delattr(f"{module}.kernels.sum_first_in_columns")
    assert_allclose(sums(), expected, atol=1e-12)


def test_a_large_full_table_is_not_walked_cell_by_cell(monkeypatch):
    model, users = cc.UserKNN().fit(stars(3000, 60, 0.8)), np.arange(3000)
    expected = model.predict(users[:50], users[:50] % 60)
    monkeypatch.delattr("consistent_core.kernels.correlations.sum_best_members")
    assert_allclose(model.predict(users, users % 60)[:50], expected)


@pytest.mark.parametrize("build", [cc.UserKNN, cc.GraphConvolution, cc.PageRank])
def test_a_job_that_would_take_too_long_is_refused(build, monkeypatch):
    monkeypatch.setattr("consistent_core.runtime.effort._STEPS_PER_THREAD", 1)
    with pytest.raises(cc.TooLargeError, match=r"billion steps.*factor model"):
        build().fit(stars()).predict(*all_pairs((40, 30)))


def test_rounding_errors_move_no_weight():
    table = np.array(
        [[1, -1, 0, 0], [1, 0, -1, 0], [0, 0, 1, -1], [2, -2, 0, 0], [0, 0, 0, 0], [3, 3, 3, 3]]
    )
    exact = dense_weights(Correlations(rows_of(table)))
    assert exact[0].tolist() == [0, 0.5, 0, 1, 0, 0]
    for noise in np.random.default_rng(0).normal(0, 1e-13, (20, *table.shape)):
        assert_array_equal(dense_weights(Correlations(rows_of(table + noise), noise=1e-9)), exact)


def test_a_mask_gives_the_weights_of_its_pool(table):
    is_in_pool = np.arange(len(table)) % 3 == 1
    masked = Correlations(rows_of(table)).masked(np.flatnonzero(is_in_pool))
    assert_array_equal(dense_weights(masked), correlations(table) * is_in_pool)


@pytest.mark.parametrize("most", [1, 3, 10**12])
def test_nearest_keeps_the_largest_weights_with_ties_by_position(table, most, threads):
    threads(2)
    table = np.vstack([table, table[::-1], 2 * table])
    nearest = Correlations(rows_of(table)).nearest(most)
    expected = largest(correlations(table), most)
    assert_array_equal((nearest.row_positions(), nearest.indices), expected.nonzero())
    assert_array_equal(nearest.values, expected[expected > 0])


@pytest.mark.parametrize("build", [cc.UserKNN, cc.ItemKNN, cc.ClusteredKNN])
def test_a_bad_k_set_after_the_fit_reaches_no_kernel(build):
    model = build().fit(stars())
    lists, predictions = model.recommend().item, model.predict(*all_pairs((40, 30)))
    model.k = -1
    assert_array_equal(model.recommend().item, lists)
    assert_array_equal(model.predict(*all_pairs((40, 30))), predictions)
    with pytest.raises(cc.InputError, match="k must"):
        model.fit(stars())
