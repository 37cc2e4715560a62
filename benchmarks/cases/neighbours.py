"""The neighbourhood models beside Surprise's, and `ClusteredKNN` beside `UserKNN`."""

from functools import partial

import numpy as np

import consistent_core as cc
from benchmarks.factor_peers import surprise_trainset
from benchmarks.harness import Entrant, case

MODELS = cc.ItemKNN, cc.UserKNN, cc.ClusteredKNN, cc.SignedLinks


@case("user-knn", ["small", "ml-100k", "ml-1m"])
def user_neighbours(data):
    """From triples to the predictions of the test pairs."""
    yield _ours(cc.UserKNN, data)
    yield _surprise("KNNWithMeans", {"name": "pearson", "user_based": True}, data)


@case("item-knn", ["small", "ml-100k", "ml-1m"])
def item_neighbours(data):
    yield _ours(cc.ItemKNN, data)
    yield _surprise("KNNBaseline", {"name": "pearson_baseline", "user_based": False}, data)


@case("clustered-knn", ["small", "ml-1m", "25k-users", "50k-users", "100k-users"])
def clustered_neighbours(data):
    yield _ours(cc.ClusteredKNN, data)
    yield _ours(cc.UserKNN, data)


@case("neighbour-shapes", ["small", "1m", "tail", "few-users", "dense"])
def awkward_shapes(data):
    for kind in MODELS:
        yield _ours(kind, data)


@case("neighbour-lists", ["small", "1m"])
def lists(data):
    for kind in MODELS:
        yield Entrant(kind.__name__, kind().fit(data.ratings).recommend)


@case("neighbour-newcomer", ["small", "1m", "100k-users"])
def one_new_user(data):
    """Fold in one user, and list ten items for them."""
    users, items, values = data.triples
    own = users == users[0]
    history = cc.Ratings.from_triples(users[own], items[own], values[own])

    def serve(model):
        return model.fold_in(history).recommend()

    for kind in MODELS:
        model = kind().fit(data.ratings)
        serve(model)  # the first use builds the model's index
        yield Entrant(kind.__name__, partial(serve, model))


def _ours(kind, data):
    def run():
        return kind().fit(cc.Ratings.from_triples(*data.train)).predict(*data.test[:2])

    return Entrant(kind.__name__, run, data.rmse)


def _surprise(name, similarity, data):
    """Its training set is built before the clock starts."""
    import surprise

    trainset = surprise_trainset(data)
    pairs = list(zip(data.test[0].tolist(), data.test[1].tolist(), strict=True))

    def run():
        model = getattr(surprise, name)(sim_options=similarity, verbose=False).fit(trainset)
        return np.array([model.predict(*pair).est for pair in pairs])

    return Entrant(f"Surprise {name}", run, data.rmse)
