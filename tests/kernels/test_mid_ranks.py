import numpy as np
import pytest
from scipy.stats import rankdata

from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.kernels.mid_ranks import mid_ranks

DRAWS = {
    "stars": lambda rng, n: rng.integers(1, 11, n) / 2,
    "percent": lambda rng, n: rng.integers(0, 101, n) * 1.0,
    "normal": lambda rng, n: rng.normal(size=n),
    "plays": lambda rng, n: np.ceil(rng.pareto(0.7, n)),
    "wild": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
    "neighbouring floats": lambda rng, n: 1 + rng.integers(0, 90, n) * 2.0**-52,
    "signed zeros": lambda rng, n: rng.choice([-1.0, 1.0], n) * rng.integers(0, 30, n),
    "flat": lambda rng, n: np.full(n, 3.0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("draw", DRAWS)
def test_shares_are_those_of_scipy(draw, dtype):
    rng = np.random.default_rng(0)
    lengths = np.array([0, 1, 2, 5, 0, 31, 32, 33, 34, 100, 9000, 3, 700, 0])
    rows = [DRAWS[draw](rng, n) for n in lengths]
    blocks = LocalBlocks(
        pointers(lengths), np.zeros(lengths.sum(), np.uint32), np.concatenate(rows), 1
    )
    expected = np.concatenate([(rankdata(row) - 0.5) / row.size for row in rows])
    assert np.array_equal(blocks.map(mid_ranks, dtype=dtype).values, expected.astype(dtype))
