"""The peers of the lists. Each yields lists for several settings, of which the best counts."""

import numpy as np
import scipy.linalg
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

_MOST_DENSE_ITEMS = 13_000


def best_unseen(data, score, n):
    """The lists by score(rows of the pattern)."""
    lists = []
    for users in np.array_split(data.users, 1 + data.users.size // 2000):
        scores = score(data.seen[users])
        scores[data.seen[users].nonzero()] = -np.inf
        best = np.argpartition(-scores, n, axis=1)[:, :n]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
        lists.append(np.take_along_axis(best, order, axis=1))
    return np.vstack(lists)


def popularity(data, n):
    counts = data.seen.getnnz(0).astype(np.float32)
    yield best_unseen(data, lambda rows: np.tile(counts, (rows.shape[0], 1)), n)


def ease(data, n):
    """Steck (2019). It is dense, so large catalogues are passed over."""
    if data.seen.shape[1] > _MOST_DENSE_ITEMS:
        return
    for penalty in (20, 100, 500):
        gram = (data.seen.T @ data.seen).toarray()
        gram[np.diag_indices_from(gram)] += penalty
        inverse = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
        inverse /= -inverse.diagonal().copy()
        yield best_unseen(data, lambda rows, weights=inverse: rows @ weights, n)


def rp3beta(data, n):
    """Paudel, Christoffel, Newell and Bernstein (2016), without pruning."""
    items, users = (np.maximum(data.seen.getnnz(axis), 1).astype(np.float32) for axis in (0, 1))
    for alpha in (0.5, 1.0):
        to_users = data.seen.multiply(items**-alpha).T.tocsr()
        walks = to_users @ data.seen.multiply(users[:, None] ** -alpha).tocsr()
        for beta in (0.0, 0.3, 0.6):

            def score(rows, walks=walks, beta=beta):
                return (rows @ walks).toarray() * items**-beta + 1e-9 * items

            yield best_unseen(data, score, n)


def implicit_lists(seen, users, n, factors=128, regularization=20.0, alpha=2.0):
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors, regularization, alpha, iterations=15, random_state=0
        )
        model.fit(seen, show_progress=False)
        return model.recommend(users, seen[users], n)[0]


def implicit_als(data, n):
    for settings in ((32, 5.0, 2.0), (128, 40.0, 3.0), (128, 60.0, 20.0)):
        yield implicit_lists(data.seen, data.users, n, *settings)


PEERS = {"popularity": popularity, "ALS": implicit_als, "RP3beta": rp3beta, "EASE": ease}
