import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc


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


@pytest.mark.parametrize("rank", [10, 32])
def test_the_tolerance_is_met_on_a_spectrum_without_gaps(rank):
    values = np.linspace(2, 1, 12_000)
    found = cc.truncated_svd(scipy.sparse.diags_array(values.astype(np.float32)), rank)[1]
    assert_allclose(found, values[:rank], rtol=1e-3)


def test_crowded_values_do_not_exhaust_the_steps():
    values = np.cos(np.arange(20_000) // 2 * np.pi / 20_000)  # those of a ring
    found = cc.truncated_svd(scipy.sparse.diags_array(values.astype(np.float32)), 26, 1e-6)[1]
    assert_allclose(found, values[:26], rtol=5e-5)
