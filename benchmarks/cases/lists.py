"""The learned lists: a fit with lists for everybody, one live request, and a loaded model."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse

import consistent_core as cc
from benchmarks.harness import Entrant, case
from benchmarks.list_data import ListData
from benchmarks.shapes import SHAPES


def _training(data):
    return data.ratings if data.name in SHAPES else ListData(data.name).ratings()


@case("lists", ["small", "ml-1m", "gowalla", "ml-1m-sequence", "amazon-beauty", "20m"])
def fit_and_list(data):
    ratings = _training(data)
    yield Entrant("TopN", lambda: cc.TopN().fit(ratings).recommend(n=10))
    from benchmarks.list_peers import implicit_lists

    seen = scipy.sparse.csr_matrix(ratings.with_values(np.ones(ratings.nnz)).to_sparse(), dtype="f")
    yield Entrant("implicit ALS", lambda: implicit_lists(seen, np.arange(seen.shape[0]), 10))


@case("request", ["ml-1m", "ml-1m-sequence"])
def one_request(data):
    """From the ratings of a user of median length to their top 10."""
    ratings = _training(data)
    users, items, values = ratings.to_triples()
    own = users == ratings.user_ids[np.argsort(ratings.blocks.row_counts)[ratings.shape[0] // 2]]
    times = None if ratings.times is None else ratings.times[own]
    history = users[own], items[own], values[own], None, times
    for model in (cc.TopN().fit(ratings), cc.BayesianFactors(sweeps=20).fit(ratings)):
        model.recommend(ratings.user_ids[:1])
        yield Entrant(
            type(model).__name__,
            lambda model=model: model.fold_in(cc.Ratings.from_triples(*history)).recommend(),
        )
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        yield Entrant("load, and a first list", lambda: cc.load(path).recommend(history[0][:1]))
