"""Ratings, the canonical form, the SVD, lists and the whole fit."""

from functools import partial

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import consistent_core as cc
from benchmarks.harness import Entrant, case


@case("construct", ["small", "1m", "20m", "tail"])
def construct(data):
    yield from _construction(*data.triples)


@case("construct-text", ["small", "1m", "tail"])
def construct_text(data):
    users, items, values = data.triples
    names = np.array([f"id-{k:x}" for k in range(1 + max(users.max(), items.max()))], object)
    yield from _construction(names[users], names[items], values)


def _construction(users, items, values):
    yield Entrant("from_triples", lambda: cc.Ratings.from_triples(users, items, values))
    import pandas

    def peer():
        codes = [pandas.factorize(ids, sort=True)[0] for ids in (users, items)]
        return scipy.sparse.csr_array((values, codes))

    yield Entrant("pandas.factorize + SciPy", peer)


@case("canonicalize", ["small", "1m", "20m", "tail", "band", "wide", "dense"])
def canonical_form(data):
    yield from _canonical_form(data.ratings)


@case("canonicalize-transposed", ["1m", "tail", "band", "wide"])
def canonical_form_of_the_transpose(data):
    users, items, values = data.triples
    yield from _canonical_form(cc.Ratings.from_triples(items, users, values))


def _canonical_form(ratings):
    rows, columns, values = ratings.with_position_ids().to_triples()

    def largest_mean(residuals):
        means = (np.bincount(axis, residuals) / np.bincount(axis) for axis in (rows, columns))
        return f"largest mean {max(np.abs(part).max() for part in means):.0e}"

    def ours():
        ratings.blocks.pattern_facts.clear()  # or repeats would skip the counts and components
        return cc.canonicalize(ratings, "shift")

    yield Entrant("canonicalize", ours, lambda form: largest_mean(form.ratings.by_user.values))
    import within

    codes = np.asfortranarray(np.stack([rows, columns], axis=1), np.uint32)
    options = within.LsmrOptions(tol=1e-10, maxiter=5000)
    yield Entrant(
        "within-py", lambda: within.solve(codes, values, options=options).demeaned, largest_mean
    )


@case("svd", ["small", "1m", "20m", "few-users", "dense"])
def singular_values(data, rank=32):
    matrix = cc.canonicalize(data.ratings).ratings.to_sparse()
    exact = cc.truncated_svd(matrix, rank, tol=1e-10, seed=1)[1]
    matrix = matrix.astype(np.float32)

    def error(triplets):
        return f"values within {np.abs(np.sort(triplets[1])[::-1] / exact - 1).max():.0e}"

    yield Entrant("truncated_svd", lambda: cc.truncated_svd(matrix, rank), error)
    # SciPy squares the tolerance that it hands to ARPACK.
    for solver, tol in [("arpack", 1e-3**0.5), ("propack", 1e-3)]:
        yield Entrant(solver.upper(), partial(svds, matrix, rank, tol=tol, solver=solver), error)
    from sklearn.utils.extmath import randomized_svd

    yield Entrant("randomized_svd", lambda: randomized_svd(matrix, rank, random_state=0), error)


@case("top-n", ["small", "lists"])
def lists(data):
    model = cc.Consistent(cc.SVD(rank=32)).fit(data.ratings)

    def ours():
        model.scorer.training.derived.clear()  # so that packing the items is timed too
        return model.recommend(n=10, familiarity=0)

    yield Entrant("recommend", ours)
    from implicit.cpu.als import AlternatingLeastSquares

    factors, seen = model.inner.state, scipy.sparse.csr_matrix(data.ratings.to_sparse())
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(33)
    user, item = factors.scale * factors.user, factors.item
    peer.user_factors = np.column_stack([user, np.ones(len(user))]).astype(np.float32)
    peer.item_factors = np.column_stack([item, model.form.col]).astype(np.float32)
    expected = data.ratings.items.positions(ours().item)

    def theirs():
        with threadpool_limits(1, "blas"):
            return peer.recommend(np.arange(len(user)), seen, N=10)[0]

    yield Entrant(
        "implicit", theirs, lambda top: f"{np.mean(top.ravel() == expected):.2%} the same"
    )


@case("fit", ["small", "1m", "20m", "tail"])
def whole_fit(data):
    """From unsorted triples to a fitted model."""
    train = data.train
    yield Entrant(
        "Consistent(SVD())",
        lambda: cc.Consistent(cc.SVD(), item_shrinkage=5).fit(cc.Ratings.from_triples(*train)),
        lambda model: f"{data.rmse(model.predict(*data.test[:2]))}; {train[0].size:,} ratings",
    )
