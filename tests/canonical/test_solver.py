"""The solver gives the same answer in about as many steps, whichever side is the users."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.canonical import conjugate_gradients, preconditioner, solver


def reviews(rng, users=300):
    """Most items have one rating, and a few users have most of those."""
    shared = rng.integers(users, size=6 * users), rng.integers(2 * users, size=6 * users)
    owners = (users * rng.random(40 * users) ** 8).astype(int)
    return np.r_[shared[0], owners], np.r_[shared[1], 2 * users + np.arange(owners.size)]


def collectors(rng, users=300):
    """Pairs of users on a ring share many items that nobody else has rated."""
    owners = (users * rng.random(20 * users) ** 4).astype(int)
    owners = np.r_[owners, np.arange(users)]
    return np.r_[owners, (owners + 1) % users], np.tile(np.arange(owners.size), 2)


def band(rng, users=1500):
    items = np.arange(4 * users).repeat(5)
    return items // 4 + rng.integers(0, 10, items.size), items


def stars_apart(rng, users=20):
    """No item is shared."""
    return rng.integers(users, size=30 * users), np.arange(30 * users)


def matrix_of(pattern, transposed, **options):
    rng = np.random.default_rng(0)
    ids = pattern(rng, **options)[:: -1 if transposed else 1]
    return cc.Ratings.from_triples(*ids, rng.uniform(1, 5, ids[0].size), "last").to_sparse()


@pytest.fixture(params=["local", "by blocks"])
def backend(request, monkeypatch):
    if request.param == "by blocks":  # as on a cluster, which does not transpose
        monkeypatch.setattr(solver, "LocalBlocks", type("Nothing", (), {}))


@pytest.fixture
def steps_of(monkeypatch):
    def count(matrix, **options):
        steps = []
        monkeypatch.setattr(conjugate_gradients, "report", lambda stage, step: steps.append(step))
        form = cc.canonicalize(matrix, **options)
        if form.kind == "shift":
            residuals, shrinkage = form.ratings.to_sparse(), options.get("item_shrinkage", 0)
            counts = np.maximum(form.ratings.blocks.column_counts, 1)
            assert_allclose((residuals.sum(axis=0) - shrinkage * form.col) / counts, 0, atol=1e-8)
        return len(steps)

    return count


@pytest.mark.parametrize("shrinkage", [0, 1e-3, 5])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("pattern", [reviews, collectors, band, stars_apart])
def test_offsets_match_dense_least_squares(pattern, transposed, shrinkage, backend):
    matrix = matrix_of(pattern, transposed, users=12)
    matrix.resize(matrix.shape[0] + 1, matrix.shape[1] + 1)  # an empty row and column
    cells, (height, width) = matrix.tocoo(), matrix.shape
    design = np.hstack([np.eye(height)[cells.row], np.eye(width)[cells.col]])
    penalty = np.sqrt(shrinkage) * np.eye(height + width)[height:]
    targets = np.r_[cells.data, np.zeros(width)]
    exact = np.linalg.lstsq(np.vstack([design, penalty]), targets, rcond=None)[0]
    form = cc.canonicalize(matrix, item_shrinkage=shrinkage)
    assert_allclose(form.ratings.to_triples()[2], cells.data - design @ exact, atol=1e-8)
    if shrinkage:
        assert_allclose(form.col, exact[height:], atol=1e-6)


@pytest.mark.parametrize("shrinkage", [0, 1e-3, 0.3, 5])
@pytest.mark.parametrize("pattern", [reviews, collectors, band])
def test_steps_are_few_on_either_side(pattern, shrinkage, backend, steps_of):
    for transposed in (False, True):
        assert steps_of(matrix_of(pattern, transposed), item_shrinkage=shrinkage) < 150


@pytest.mark.parametrize("kind", ["unit", "affine", "order"])
def test_every_kind_takes_few_steps_on_reviews(kind, steps_of):
    assert steps_of(matrix_of(reviews, False), kind=kind) < 60


@pytest.mark.parametrize("pattern", [reviews, collectors, band])
def test_a_huge_shift_of_users_costs_no_accuracy(pattern, backend):
    matrix = matrix_of(pattern, False)
    matrix.data = matrix.data.round()
    shifted = matrix.copy()
    shifted.data += 1e12 * matrix.tocoo().row
    assert_allclose(*(cc.canonicalize(m).ratings.to_triples()[2] for m in (matrix, shifted)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("pattern", [reviews, collectors, band, stars_apart])
def test_ratings_that_offsets_explain_leave_zeros(pattern, transposed, backend):
    cells = matrix_of(pattern, transposed).tocoo()
    values = 5 + np.sin(cells.row) + np.cos(cells.col)
    form = cc.canonicalize(scipy.sparse.csr_array((values, (cells.row, cells.col))), tol=1e-12)
    assert np.abs(form.ratings.to_triples()[2]).max() < 1e-10


@pytest.mark.parametrize("shrinkage", [0, 1e-4])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_band_is_solved_by_groups_of_items(transposed, shrinkage, steps_of, monkeypatch):
    sizes, factorise = [], preconditioner._factorise
    monkeypatch.setattr(
        preconditioner, "_factorise", lambda graph: sizes.append(graph.shape[0]) or factorise(graph)
    )
    assert steps_of(matrix_of(band, transposed), item_shrinkage=shrinkage) < 90
    assert 0 < max(sizes) < 300


def test_a_band_with_a_chain_attached_takes_few_steps(steps_of):
    def band_with_a_long_tail(rng):
        users, items = band(rng, 6000)
        links = np.arange(400)
        chain = 5999 + np.r_[links, links + 1], 24_000 + np.tile(links, 2)
        return np.r_[users, chain[0]], np.r_[items, chain[1]]

    assert steps_of(matrix_of(band_with_a_long_tail, False)) < 150


@pytest.mark.parametrize("transposed", [False, True])
def test_the_rounding_of_long_sums_does_not_stop_an_exact_fit(transposed):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        ids = np.nonzero(rng.random((25_000, 3)) < rng.uniform(0.3, 1))[:: -1 if transposed else 1]
        ratings = cc.Ratings.from_triples(*ids, np.sin(ids[0]) + np.cos(ids[1]))
        assert not cc.canonicalize(ratings).ratings.to_triples()[2].any()
