import numpy as np
import pytest
from numpy.testing import assert_allclose

from consistent_core.linalg.running_mean import RunningMean


def averaged(terms, rank):
    mean = RunningMean((len(terms[0][0]), len(terms[0][1])), terms[0][0].shape[1], rank)
    for term in terms:
        mean.add(*term)
    return mean.factors(), np.mean([left @ right.T for left, right in terms], axis=0)


@pytest.mark.parametrize("count", [1, 5, 23])
def test_a_mean_within_the_rank_is_exact(count):
    rng = np.random.default_rng(0)
    span = rng.normal(size=(30, 4))
    terms = [(rng.normal(size=(50, 2)), span @ rng.normal(size=(4, 2))) for _ in range(count)]
    (left, right), expected = averaged(terms, rank=6)
    assert_allclose(left @ right.T, expected, atol=1e-3)
    assert_allclose(np.mean(left[:, :2] ** 2, axis=0), 1, atol=1e-4)


def test_noisy_terms_lose_little_more_than_the_best_truncation():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(80, 3)), rng.normal(size=(60, 3))
    terms = [tuple(part + rng.normal(size=part.shape) for part in signal) for _ in range(100)]
    (left, right), mean = averaged(terms, rank=6)
    least = np.linalg.norm(np.linalg.svd(mean, compute_uv=False)[6:])
    assert least <= np.linalg.norm(left @ right.T - mean) <= 1.15 * least


def test_zeros_stay_zeros():
    (left, right), _ = averaged([(np.zeros((4, 2)), np.zeros((3, 2)))] * 7, rank=3)
    assert not left.any()
    assert not right.any()
