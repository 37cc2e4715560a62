"""Real data for top-N lists: each set's training part, and what its users went on to like."""

import numpy as np
import pandas
import scipy.sparse

import consistent_core as cc
from benchmarks.data import data_path

# The least rating that counts as liked; None for events and counts, of which all do.
PUBLISHED_SPLITS = {
    "ml-100k": 4,
    "ml-1m": 4,
    "douban": 4,
    "flixster": 4,
    "jester": 5,
    "gowalla": None,
}
FILES = {
    "ml-latest-small": ("ratings.csv", 4, {}),
    "movietweetings": ("ratings.dat", 8, {"sep": "::", "header": None, "engine": "python"}),
    "filmtrust": ("ratings.txt", 3.5, {"sep": " ", "header": None}),
    "amazon-electronics": ("ratings_Electronics.csv", 4, {"header": None}),
    "lastfm": ("user_artists.dat", None, {"sep": "\t"}),
    "steam": ("game_purchase.dat", None, {"sep": "\t"}),
}
SEQUENCES = "ml-1m-sequence", "amazon-beauty"


class ListData:
    """A published split, or else a random tenth, or with `by_time` the latest tenth.

    Ids are positions. `users` have a training rating and a liked test rating.
    """

    def __init__(self, name, by_time=False):
        if name in FILES:
            file, self.threshold, options = FILES[name]
            table = pandas.read_csv(data_path(name) / file, **options)
            table = table.drop_duplicates(list(table.columns[:2]))
            users, items = (pandas.factorize(table.iloc[:, k], sort=True)[0] for k in (0, 1))
            values = table.iloc[:, 2].to_numpy(float)
            times = table.iloc[:, 3].to_numpy() if by_time else None
            order = times if by_time else np.random.default_rng(0).random(values.size)
            is_test = order > np.quantile(order, 0.9)
        else:
            saved, self.threshold = (
                np.load(data_path(name) / "ratings.npz"),
                PUBLISHED_SPLITS.get(name),
            )
            users, items, is_test = saved["user"], saved["item"], saved["is_test"]
            values, times = (
                saved.get("rating", np.ones(users.size)).astype(float),
                saved.get("order"),
            )
        self.triples = users[~is_test], items[~is_test], values[~is_test]
        self.times = None if times is None else times[~is_test]
        shape = int(users.max()) + 1, int(items.max()) + 1
        liked = is_test & (values >= (self.threshold or -np.inf))
        self.seen, self.liked = (
            scipy.sparse.csr_matrix((np.ones(k.sum(), np.float32), (users[k], items[k])), shape)
            for k in (~is_test, liked)
        )
        self.users = np.flatnonzero((self.seen.getnnz(1) > 0) & (self.liked.getnnz(1) > 0))

    def ratings(self, with_times=True):
        return cc.Ratings.from_triples(*self.triples, times=self.times if with_times else None)

    def lists_of(self, model, n):
        """A fitted model's lists for `users`, a row each; -1 pads."""
        top, lists = model.recommend(self.users, n), np.full((self.users.size, n), -1)
        lists[self.users.searchsorted(top.user), top.rank - 1] = top.item
        return lists

    def quality(self, lists):
        """NDCG and recall of the lists of `users`."""
        n, liked = lists.shape[1], self.liked.getnnz(1)[self.users]
        hits = np.asarray(self.liked[self.users.repeat(n), lists.ravel()]).reshape(-1, n) * (
            lists >= 0
        )
        gains = 1 / np.log2(2 + np.arange(n))
        ideal = gains.cumsum()[np.minimum(liked, n) - 1]
        return np.mean(hits @ gains / ideal), np.mean(hits.sum(axis=1) / liked)
