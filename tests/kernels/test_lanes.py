"""Each vector operation beside its plain NumPy twin."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from consistent_core.kernels import lanes
from consistent_core.kernels.lanes import LANES


@numba.njit
def every_operation(rows, scalar, out):
    a, b, c = lanes.load(rows, 1), lanes.load(rows, 1 + LANES), lanes.load(rows, 1 + 2 * LANES)
    results = (
        lanes.zero_lanes(rows),
        lanes.multiply(scalar, a),
        lanes.multiply(a, b),
        lanes.multiply_add(scalar, a, b),
        lanes.multiply_add(a, b, c),
        lanes.multiply_subtract(a, b, c),
        lanes.maximum(a, scalar),
        lanes.maximum(a, b),
        lanes.inverse_root(lanes.multiply(a, a), lanes.multiply(b, b)),
    )
    for k, result in enumerate(results):
        lanes.store(out, k * LANES, result)
    reached = lanes.at_least(a, scalar)
    return lanes.lanes_sum(a), reached, lanes.lowest_bit(reached)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_match_numpy_on_unaligned_arrays(dtype):
    rows = np.random.default_rng(0).normal(size=1 + 3 * LANES).astype(dtype)
    (a, b, c), out = rows[1:].reshape(3, LANES), np.empty((9, LANES), dtype)
    scalar = a[5]
    total, reached, first = every_operation(rows, scalar, out)
    products = [0 * a, scalar * a, a * b, scalar * a + b, a * b + c, c - a * b]
    others = [np.maximum(a, scalar), np.maximum(a, b), np.where(a * a > b * b, 1 / abs(a), 0)]
    assert_allclose(out, products + others, atol=1e-5, rtol=1e-5)
    assert total == pytest.approx(a.sum(), abs=1e-5)
    assert reached == sum(1 << int(k) for k in np.flatnonzero(a >= scalar))
    assert first == np.argmax(a >= scalar)


@numba.njit
def transposed(source, out):
    lanes.prefetch(source, 3)
    lanes.transpose(source, 2, 7, out, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transpose_matches_numpy(dtype):
    source, out = np.arange(7 * LANES, dtype=dtype), np.zeros(1 + 4 * LANES, dtype)
    transposed(source, out)
    assert_allclose(out[1:].reshape(4, LANES), source.reshape(LANES, 7)[:, 2:6].T)
