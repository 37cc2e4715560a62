import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.linalg import svd
from consistent_core.linalg.symmetric import largest_eigenpairs


def with_spectrum(values, shape):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(side, len(values))))[0] for side in shape)
    return left * values @ right.T


def assert_leading_triplets(triplets, dense, tol):
    u, s, vt = (part.astype(np.float64) for part in triplets)
    exact = np.linalg.svd(dense.astype(np.float64), compute_uv=False)
    rounding = exact[0] * (1e-6 if triplets[1].dtype == np.float32 else 1e-12)
    assert_allclose(s, exact[: s.size], rtol=tol, atol=rounding)
    for vectors in (u.T, vt):
        assert_allclose(vectors @ vectors.T, np.eye(s.size), atol=1e-3)
    assert_allclose(u.T @ dense @ vt.T, np.diag(s), atol=1e-3 * s[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(900, 500), (500, 900), (50, 21)])
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, np.array])
def test_flat_spectra_match_lapack(dtype, shape, layout):
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=shape) * (rng.random(shape) < 0.1)).astype(dtype)
    triplets = cc.truncated_svd(layout(dense), 20)
    assert {part.dtype for part in triplets} == {np.dtype(dtype)}
    assert_leading_triplets(triplets, dense, 1e-3)
    assert_array_equal(cc.truncated_svd(layout(dense), 20)[2], triplets[2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "values",
    [
        0.6 ** np.arange(60),
        np.r_[np.full(40, 2.0), np.linspace(1, 0.5, 200)],
        np.array([3.0, 2, 1]),
        np.zeros(1),
        1e-20 / np.arange(1, 100),
        1e20 / np.arange(1, 100),
    ],
    ids=["steep", "repeated", "low rank", "zero", "tiny", "huge"],
)
def test_awkward_spectra(values, dtype):
    dense = with_spectrum(values, (700, 600)).astype(dtype)
    assert_leading_triplets(cc.truncated_svd(scipy.sparse.csr_array(dense), 45), dense, 1e-3)


def test_a_tight_tolerance_is_met():
    dense = with_spectrum(np.linspace(2, 1, 400), (600, 500))
    assert_leading_triplets(cc.truncated_svd(dense, 5, tol=1e-10), dense, 1e-10)


@pytest.mark.parametrize(
    ("matrix", "rank", "message"),
    [
        (np.eye(3), 4, "rank 4 is impossible for a 3 x 3"),
        (np.eye(3), 0, "rank"),
        (np.full((3, 3), np.nan), 1, "nan"),
        (np.empty((0, 3)), 1, "empty"),
        (np.eye(3) * 1j, 1, "real numbers"),
        (scipy.sparse.eye_array(10**6), 10**6, "GB"),
    ],
)
def test_bad_input(matrix, rank, message):
    with pytest.raises(cc.InputError, match=message):
        cc.truncated_svd(matrix, rank)


def above_the_rest(*top, size=1500):
    top = np.concatenate(top)
    return np.r_[top, np.linspace(0.9, 0, size - top.size)]


def ring(size):
    return np.cos(np.arange(size) // 2 * np.pi / size)


def diagonal(values):
    return scipy.sparse.diags_array(values.astype(np.float32))


@pytest.mark.parametrize("rank", [1, 10, 32])
@pytest.mark.parametrize(
    "values",
    [
        np.linspace(2, 1, 1500),
        above_the_rest(np.linspace(1.01, 1, 40)),
        above_the_rest(np.linspace(1.02, 1, 100)),
        above_the_rest([1.003], np.ones(1000)),
        above_the_rest(np.linspace(3, 2, 8), np.linspace(1.004, 1, 50)),
    ],
    ids=["no gaps", "cluster", "wide cluster", "one above many", "cluster below"],
)
def test_the_tolerance_is_met_on_nearly_tied_values(values, rank, monkeypatch):
    monkeypatch.setattr(svd, "_FEW_COLUMNS", 0)
    assert_allclose(cc.truncated_svd(diagonal(values), rank)[1], values[:rank], rtol=1e-3)


def test_a_small_matrix_too_crowded_to_iterate_on_goes_to_lapack(monkeypatch):
    monkeypatch.setattr(svd, "_FEWEST_STEPS", 0)
    values = np.linspace(1, 0, 400) ** 0.01
    assert_allclose(cc.truncated_svd(diagonal(values), 26, 1e-6)[1], values[:26], rtol=1e-6)


def test_crowded_values_raise_but_still_serve_a_model(monkeypatch):
    monkeypatch.setattr(svd, "_MOST_STEPS", 30)
    matrix = diagonal(ring(5000))
    with pytest.raises(cc.ConvergenceError, match="nearly tied"):
        cc.truncated_svd(matrix, 4, 1e-5)
    assert svd.leading_right_vectors(svd._checked(matrix)[0], 4, 1e-3, 0)[0].size


def test_float32_input_meets_a_tight_tolerance():
    dense = with_spectrum(0.9 ** np.arange(60), (500, 400)).astype(np.float32)
    exact = np.linalg.svd(dense.astype(np.float64), compute_uv=False)
    for part in (dense, scipy.sparse.csr_array(dense)):
        assert_allclose(cc.truncated_svd(part, 40, 2e-7)[1], exact[:40], rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "values",
    [np.linspace(2, 1, 90), np.repeat([3.0, 2, 1], [7, 30, 53]), np.zeros(90), ring(90) + 1],
    ids=["apart", "repeated", "zero", "pairs"],
)
def test_largest_eigenpairs_of_a_symmetric_matrix(values, dtype):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(90, 90)))[0]
    matrix, rounding = (axes * values @ axes.T).astype(dtype), 200 * np.finfo(dtype).eps
    found, vectors = largest_eigenpairs(np.triu(matrix), 12)
    assert_allclose(found, values, atol=rounding)
    assert_allclose(matrix @ vectors, vectors * values[:12], atol=rounding)
    assert_allclose(vectors.T @ vectors, np.eye(12), atol=rounding)
