from types import SimpleNamespace

import pytest

from consistent_core.models.bayes.posterior import _default_rank, _default_sweeps, _pattern_count


@pytest.mark.parametrize(
    ("shape", "count", "sweeps", "vectors"),
    [
        ((138_000, 27_000), 18_000_000, 50, 78),
        ((70_000, 10_000), 9_000_000, 100, 78),
        ((27_000, 138_000), 18_000_000, 100, 78),
        ((5_000_000, 27_000), 18_000_000, 100, 30),
    ],
)
def test_only_ample_data_gets_a_short_chain_and_keeps_its_pattern(shape, count, sweeps, vectors):
    cells = SimpleNamespace(shape=shape, nnz=count)
    assert _default_sweeps(cells) == sweeps
    assert _pattern_count(cells, _default_rank(cells) * sweeps) == vectors
