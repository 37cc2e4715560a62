"""Small, sparse sets in which most ratings are five stars."""

import numpy as np
import pytest

import consistent_core as cc

SHAPE = 1400, 900


def reviews(user_spread, item_spread, seed):
    """8,000 ratings to train on, two thirds of them five stars, and more to test on."""
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(np.prod(SHAPE), 40_000, replace=False), SHAPE[1])
    liking = rng.normal(0, user_spread, SHAPE[0])[users] + rng.normal(size=users.size)
    liking += rng.normal(0, item_spread, SHAPE[1])[items]
    values = 1.0 + np.quantile(liking, [0.02, 0.05, 0.12, 0.33]).searchsorted(liking)
    return ([x[part] for x in (users, items, values)] for part in (np.s_[:8000], np.s_[8000:]))


def shrunk_offsets(train, test, user_penalty, item_penalty):
    (users, items, values), row = train, np.zeros(SHAPE[0])
    rest = values - values.mean()

    def shrunk(ids, targets, size, penalty):
        return np.bincount(ids, targets, size) / (np.bincount(ids, None, size) + penalty)

    for _ in range(10):
        col = shrunk(items, rest - row[users], SHAPE[1], item_penalty)
        row = shrunk(users, rest - col[items], SHAPE[0], user_penalty)
    return values.mean() + row[test[0]] + col[test[1]]


@pytest.mark.parametrize("spreads", [(0.5, 0.3), (0.3, 0.6), (0.9, 0.2), (0, 0)])
def test_pooling_is_level_with_the_best_shrunk_offsets(spreads):
    train, test = reviews(*spreads, seed=11)

    def error(predictions):
        return np.sqrt(np.mean((predictions.clip(1, 5) - test[2]) ** 2))

    penalties = 2, 5, 15, 100
    best = min(error(shrunk_offsets(train, test, a, b)) for a in penalties for b in penalties)
    ratings = cc.Ratings.from_triples(*train)
    model = cc.BayesianFactors(pool_levels=True).fit(ratings)
    assert error(model.predict(*test[:2])) < 1.005 * best
    assert error(model.fold_in(ratings).predict(*test[:2])) < 1.005 * best
