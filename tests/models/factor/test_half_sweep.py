import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.models.factor.half_sweep import SamplingNoise, Side, packed_table, standardised

ITEMS = 700


def problem(rank, counts, seed=0):
    rng = np.random.default_rng(seed)
    indices = np.concatenate([rng.permutation(ITEMS)[:n] for n in counts]).astype(np.uint32)
    values = rng.standard_normal(indices.size, np.float32)
    table = packed_table(rng.normal(0, 0.4, (ITEMS, rank)), rng.normal(size=ITEMS))
    roots = rng.uniform(0.5, 1.5, ITEMS).astype(np.float32)
    mix = rng.normal(size=(rank + 1, 3 * rank + 3))
    prior = (mix @ mix.T / rank).astype(np.float32)
    return LocalBlocks(pointers(np.array(counts)), indices, values, ITEMS), (table, roots), prior


def design(cells, row, other, rank):
    stored = slice(*cells.indptr[row : row + 2])
    table, roots = (part[cells.indices[stored]].astype(float) for part in other)
    x = np.column_stack([table[:, :rank], np.ones(len(table))]) * roots[:, None]
    return x, (cells.values[stored] - table[:, rank]) * roots


@pytest.mark.parametrize("rank", [1, 4, 14, 15, 16, 30, 33, 70])
def test_each_row_gets_its_weighted_regression(rank):
    counts = [0, 1, 2, 3, 63, 64, 65, 127, 128, 129, 256, 257, 700, *range(5, 27)]
    cells, other, prior = problem(rank, counts)
    rng, side = np.random.default_rng(1), Side(cells, rank)
    side.weights[:] = rng.uniform(0.5, 2, len(counts))
    prior_rhs = rng.standard_normal(side.means.shape, np.float32)
    side.solve(slice(0, len(counts)), other, prior, prior_rhs)
    for row, weight in enumerate(side.weights):
        x, y = design(cells, row, other, rank)
        expected = np.linalg.solve(weight * x.T @ x + prior, weight * x.T @ y + prior_rhs[row])
        assert_allclose(side.means[row], expected, atol=1e-4)
        assert side.errors[row] == pytest.approx(np.sum((y - x @ expected) ** 2), 1e-3, 1e-3)
    assert_array_equal(side.table[:, : rank + 1], side.means)


@pytest.mark.parametrize("carry", [0.0, -0.7])
def test_draws_keep_the_rows_posterior(carry):
    one, other, prior = problem(3, [6])
    cells = one.take(np.zeros(20_000, int))
    deviates = np.random.default_rng(0).standard_normal(512)
    deviates = np.concatenate([deviates, -deviates])
    deviates = (deviates * np.sqrt(1 - carry**2) / deviates.std()).astype(np.float32)
    side = Side(cells, 3)
    for sweep in range(20):
        side.solve(
            slice(0, 20_000), other, prior, None, SamplingNoise(deviates, sweep << 40, carry)
        )
    x, y = design(one, 0, other, 3)
    root = np.linalg.cholesky(x.T @ x + prior)
    whitened = (side.table[:, :4] - side.means) @ root
    assert_allclose(whitened.mean(axis=0), 0, atol=0.03)
    assert_allclose(np.cov(whitened.T), np.eye(4), atol=0.04)
    assert_allclose(side.errors, np.sum((y - side.table[:, :4] @ x.T) ** 2, axis=1), 1e-3)


def test_a_draw_does_not_depend_on_how_the_rows_are_cut():
    cells, other, prior = problem(5, range(1, 50))
    sampling = SamplingNoise(np.linspace(-1, 1, 64, dtype=np.float32), 7)
    whole, cut = Side(cells, 5), Side(cells, 5)
    whole.solve(slice(0, 49), other, prior, None, sampling)
    for rows in (slice(21, 49), slice(0, 3), slice(3, 21)):
        cut.solve(rows, other, prior, None, sampling)
    assert_array_equal(cut.table, whole.table)


def test_a_singular_row_gets_one_of_its_exact_fits():
    cells, (table, _), _ = problem(6, [0, 1, 2])
    side = Side(cells, 6)
    side.ridge(table, 0.0, 0.0)
    assert_array_equal(side.means[0], 0)
    assert np.isfinite(side.means).all()
    assert_allclose(side.errors, 0, atol=1e-2)


def test_rounding_errors_in_the_ratings_are_snapped_away():
    cells = problem(1, [500] * 20)[0]
    values, shifts = cells.values.astype(float), np.random.default_rng(0).uniform(0, 9, 20)
    plain = standardised(cells.with_values(values), np.zeros(20), 0.7)
    shifted = standardised(cells.with_values(values + shifts.repeat(500)), shifts, 0.7)
    assert_array_equal(shifted.values, plain.values)
    assert_allclose(plain.values, values / 0.7, atol=4e-5)


@pytest.mark.parametrize("rank", [1, 14, 15, 16, 33, 70])
def test_steps_lower_each_row_s_cost_until_it_is_the_regression_s(rank):
    counts = [0, 1, 2, 3, 4, 5, 7, 8, 9, 700, 130, 0, 1]
    cells, (table, _), _ = problem(rank, counts)
    penalties, other = np.sqrt(counts), (table, np.ones(ITEMS))
    exact, side = Side(cells, rank), Side(cells, rank)
    exact.ridge(table, penalties, 2.0)
    side.table[:, : rank + 1] = side.means[:] = 1

    def cost(row):
        (x, y), t = design(cells, row, other, rank), side.means[row]
        return np.sum((y - x @ t) ** 2) + penalties[row] * t[:-1] @ t[:-1] + 2 * t[-1] ** 2

    before = [cost(row) for row in range(len(counts))]
    side.descend(table, penalties, 2.0, steps=1)
    assert all(cost(row) < old for row, old in enumerate(before))
    for _ in range(2):  # the second time, from the solution
        side.descend(table, penalties, 2.0, steps=25)
        assert_allclose(side.means, exact.means, atol=1e-4)
    assert_allclose(side.table, exact.table, atol=1e-4)
