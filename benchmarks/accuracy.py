"""The RMSE of the factor models' defaults on real ratings, and how often 90% intervals hold:
python -m benchmarks.accuracy [DATA ...] [--peers [PEER ...] | --forms]
"""

import argparse
from functools import cached_property, partial

import numpy as np

import consistent_core as cc
from benchmarks import factor_peers as peers
from benchmarks.data import Data, MissingDataError, data_path

PUBLISHED = ["ml-100k", "ml-1m", "douban", "flixster", "jester"]
FILES = {  # without a published split, so a seeded tenth is held out
    "ml-latest-small": "ratings.csv",
    "filmtrust": "ratings.txt",
    "movietweetings": "ratings.dat",
    "book-crossing": "BX-Book-Ratings.csv",
    "amazon-electronics": "ratings_Electronics.csv",
}
PEERS = {
    "myFM": peers.myfm,
    "myFM-pattern": partial(peers.myfm, pattern=True),
    "cmfrec": partial(peers.cmfrec, lambda_=15, add_implicit_features=True),
    "Surprise-SVD": partial(peers.surprise, algorithm="SVD", random_state=0),
    "Surprise-baseline": partial(peers.surprise, algorithm="BaselineOnly", verbose=False),
}
FORMS = {
    f"{model.__name__}, {kind}": cc.Consistent(model(), kind)
    for model in (cc.SVD, cc.BayesianFactors)
    for kind in ("affine", "order")
}


class FileData(Data):
    @cached_property
    def _arrays(self):
        ratings = cc.read_ratings(data_path(self.name) / FILES[self.name], duplicates="last")
        is_test = np.random.default_rng(self.seed).random(ratings.nnz) < 0.1
        return ratings.with_position_ids().to_triples(), is_test


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", nargs="*", help=f"default: {', '.join([*PUBLISHED, *FILES])}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="all of them if none is named")
    parser.add_argument("--forms", action="store_true", help="compare affine and order instead")
    options = parser.parse_args()
    chosen = [] if options.peers is None else options.peers or list(PEERS)
    own = FORMS if options.forms else ["BayesianFactors", "pool_levels", "90% intervals", "ALS"]
    columns, measure = [*own, *chosen], wrapped if options.forms else ours
    print(f"| data | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in options.data or [*PUBLISHED, *FILES]:
        data = (FileData if name in FILES else Data)(name)
        try:
            cells = measure(data) + [error(data, PEERS[peer](data)) for peer in chosen]
        except (MissingDataError, ModuleNotFoundError, OSError) as reason:
            parser.error(str(reason))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def ours(data):
    train, (*pairs, values) = cc.Ratings.from_triples(*data.train), data.test
    models = cc.BayesianFactors(), cc.BayesianFactors(pool_levels=True), cc.ALS()
    plain, pooled, als = (error(data, model.fit(train).predict(*pairs)) for model in models)
    low, high = models[0].predict_interval(*pairs)
    return [plain, pooled, f"{np.mean((low <= values) & (values <= high)):.1%}", als]


def wrapped(data):
    train = cc.Ratings.from_triples(*data.train)
    return [error(data, model.fit(train).predict(*data.test[:2])) for model in FORMS.values()]


def error(data, predictions):
    return data.rmse(predictions).removeprefix("RMSE ")


if __name__ == "__main__":
    main()
