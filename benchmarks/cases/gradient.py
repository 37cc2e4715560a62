"""FunkSVD and NMF beside Surprise, at the same rank and sweeps: fit, and predict the test pairs."""

import numpy as np

import consistent_core as cc
from benchmarks.factor_peers import surprise_trainset
from benchmarks.harness import Entrant, case
from consistent_core.models.factor.funk import FunkSVD
from consistent_core.models.factor.nmf import NMF

INPUTS = ["small", "100k", "1m", "ml-100k", "ml-1m"]


@case("funk", INPUTS)
def funk(data):
    yield from _race(data, FunkSVD(), "SVD")


@case("funk-100", INPUTS)
def funk_at_surprises_defaults(data):
    yield from _race(data, FunkSVD(rank=100, sweeps=20), "SVD")


@case("nmf", INPUTS)
def nmf_at_surprises_defaults(data):
    yield from _race(data, NMF(rank=15, sweeps=50), "NMF")


def _race(data, model, peer_name):
    """Each side starts from its own structure for the training ratings, built beforehand."""
    train, (users, items, _) = cc.Ratings.from_triples(*data.train), data.test
    yield Entrant(
        f"{type(model).__name__}({model.rank}, {model.sweeps})",
        lambda: model.fit(train).predict(users, items),
        data.rmse,
    )
    import surprise

    trainset = surprise_trainset(data)
    peer = getattr(surprise, peer_name)(model.rank, model.sweeps, random_state=0)

    def theirs():
        peer.fit(trainset)
        pairs = zip(users.tolist(), items.tolist(), strict=True)
        return np.array([peer.predict(*pair).est for pair in pairs])

    yield Entrant(f"Surprise {peer_name}", theirs, data.rmse)
