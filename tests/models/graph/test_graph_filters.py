import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.kernels.filters import descend
from consistent_core.models.graph.filters import draw_worse
from samples import awkward_stars

RNG = np.random.default_rng(0)
FEATURES, RIVALS = RNG.normal(size=(2, 50, 5))
TARGETS, THETA, PENALTIES = RNG.normal(size=50), RNG.normal(size=(3, 7)), RNG.random(7)


def output(theta, features, leak):
    hidden = features[:, :2] @ theta[:, :2].T, features[:, 2:] @ theta[:, 2:5].T
    return sum(np.where(x > 0, x, leak * x) @ theta[:, 5 + k] for k, x in enumerate(hidden))


def numerical_gradient(theta, batch, leak, ranking):
    def loss(theta):
        own = output(theta, FEATURES[batch], leak)
        lead = own - output(theta, RIVALS[batch], leak)
        losses = np.logaddexp(0, -lead) if ranking else (own - TARGETS[batch]) ** 2 / 2
        return losses.mean() + np.sum(PENALTIES * theta**2) / 2

    nudges = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    return np.reshape([(loss(theta + h) - loss(theta - h)) / 2e-6 for h in nudges], theta.shape)


@pytest.mark.parametrize("ranking", [False, True])
@pytest.mark.parametrize("leak", [1.0, 0.01])
def test_a_plain_step_is_the_numerical_gradient(ranking, leak):
    theta, examples = THETA.copy(), (FEATURES, TARGETS, RIVALS if ranking else RIVALS[:0])
    plain = np.empty((0, 3, 7))
    descend(examples, np.arange(50), 50, theta, 2, leak, PENALTIES, np.ones(7), plain, 0)
    assert_allclose(THETA - theta, numerical_gradient(THETA, slice(50), leak, ranking), atol=1e-7)


def test_adam_in_batches_and_across_calls():
    theta, moments, steps = THETA.copy(), np.zeros((2, 3, 7)), 0
    expected, mean, square, order = THETA.copy(), 0, 0, np.random.default_rng(1).permutation(50)
    for part in (order[:32], order[32:]):
        settings = 16, theta, 2, 0.01, PENALTIES, np.full(7, 0.1), moments
        steps = descend((FEATURES, TARGETS, RIVALS[:0]), part, *settings, steps)
    for t, batch in enumerate(np.split(order, [16, 32, 48]), 1):
        gradient = numerical_gradient(expected, batch, 0.01, False)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    assert_allclose(theta, expected, atol=1e-6)


def test_every_worse_item_is_drawn_and_no_other():
    table = awkward_stars()[:12] - 3
    rounded = table + np.random.default_rng(0).normal(0, 1e-15, table.shape)
    rated = cc.Ratings.from_dense(rounded).by_user
    better, items, cells = draw_worse(rated, 500, 1e-9, np.random.default_rng(0))
    users, rivals = rated.row_positions(), np.nan_to_num(table, nan=-9)
    drawn = np.zeros((rated.nnz, 30), bool)
    drawn[better, items] = True
    is_worse = rivals[users] < table[users, rated.indices][:, None]
    assert (drawn == (is_worse & (rated.column_counts > 0))).all()
    found = np.where(cells < 0, -9, rated.values[cells])
    assert_allclose(found, rivals[users[better], items], atol=1e-9)
