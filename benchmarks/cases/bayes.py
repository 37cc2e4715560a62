"""The Gibbs sampler and alternating least squares: fit and predict, at one rank and sweep count."""

from functools import partial

from threadpoolctl import threadpool_limits

import consistent_core as cc
from benchmarks import factor_peers
from benchmarks.harness import Entrant, case


def _ours(model, data):
    def run():
        return model.fit(cc.Ratings.from_triples(*data.train)).predict(*data.test[:2])

    return Entrant(type(model).__name__, run, data.rmse)


@case("bayes", ["small", "ml-100k", "ml-1m"])
def sampling(data, sweeps=120):
    yield _ours(cc.BayesianFactors(factor_peers.sampling_rank(data), sweeps), data)
    yield Entrant("myFM", lambda: factor_peers.myfm(data, sweeps), data.rmse)


@case("bayes-defaults", ["small", "1m", "20m", "tail", "dense"])
def sampling_with_defaults(data):
    yield _ours(cc.BayesianFactors(), data)


@case("als", ["small", "ml-100k", "ml-1m", "20m"])
def least_squares(data, rank=32, sweeps=10):
    yield _ours(cc.ALS(rank, sweeps), data)

    def peer():
        with threadpool_limits(1, "blas"):  # it runs its own threads over the rows
            return factor_peers.cmfrec(data, rank, sweeps, lambda_=15)

    yield Entrant("cmfrec", peer, data.rmse)


for high in (64, 100, 200):
    case(f"als-{high}", ["small", "ml-1m"])(partial(least_squares, rank=high))
