"""PageRank and GraphConvolution."""

from functools import partial

import numpy as np
import scipy.sparse

import consistent_core as cc
from benchmarks.data import data_path
from benchmarks.harness import Entrant, case
from consistent_core.evaluation.popularity import Popularity
from consistent_core.models.graph.convolution import GraphConvolution
from consistent_core.models.graph.pagerank import PageRank

_WALKS = 256


@case("pagerank", ["small", "ml-100k", "1m", "few-users"])
def pagerank(data):
    yield from _walks(data.ratings)


@case("dense-tables", ["dense"])
def dense_tables(data):
    """Fit and predict, for the models whose cost can grow with the square of the users."""
    train = cc.Ratings.from_triples(*data.train)
    for model in (PageRank(), cc.UserKNN(), GraphConvolution()):
        yield Entrant(type(model).__name__, lambda m=model: m.fit(train).predict(*data.test[:2]))


@case("pagerank-side-graphs", ["flixster"])
def pagerank_with_side_graphs(data):
    ratings, graphs = data.ratings, _side_graphs(data).values()
    axes = zip(graphs, (ratings.user_ids, ratings.item_ids), strict=True)
    yield from _walks(ratings.with_position_ids(), *(graph[ids][:, ids] for graph, ids in axes))


@case("pagerank-lists", ["ml-100k", "ml-1m", "douban", "flixster"])
def pagerank_lists(data):
    """Fit, and judge every user's list."""
    train, test = cc.Ratings.from_triples(*data.train), cc.Ratings.from_triples(*data.test)
    models = {"PageRank": PageRank()}
    if graphs := _side_graphs(data):
        models["with side graphs"] = PageRank(**graphs)
    models |= {"Consistent(SVD())": cc.Consistent(cc.SVD()), "Popularity": Popularity()}
    for name, model in models.items():
        yield Entrant(
            name,
            lambda model=model: cc.evaluate(model.fit(train), test, n=10),
            lambda found: f"NDCG@10 {found.ndcg:.3f}",
        )


def _side_graphs(data):
    paths = {f"{side}_graph": data_path(data.name) / f"W_{side}s.npz" for side in ("user", "item")}
    return {name: scipy.sparse.load_npz(path) for name, path in paths.items() if path.exists()}


def _walks(ratings, friends=None, related=None):
    """Scores of every item for some users. All edges weigh 1, so the peer needs only SciPy."""
    height, width = ratings.shape
    rows = np.arange(min(_WALKS, height))
    settings = {"popularity_discount": 0, "sharpness": 0, "graph_weight": 1}
    build = partial(PageRank, user_graph=friends, item_graph=related, **settings)
    model, exact = build().fit(ratings), build(tol=1e-13).fit(ratings).scorer.score_users(rows)

    def gap(scores):
        return np.abs(scores - exact[: len(scores)]).max() / exact.max()

    def note(scores):
        return f"within {gap(scores):.0e}"

    yield Entrant("PageRank", lambda: model.scorer.score_users(rows), note)
    rated = ratings.with_values(np.ones(ratings.nnz)).to_sparse()
    weights = scipy.sparse.block_array([[friends, rated], [rated.T, related]], format="csr")
    step = weights @ scipy.sparse.diags_array((1 - model.restart) / weights.sum(axis=0))
    to_items, to_users = step[height:, :height], step[:height, height:]

    def everywhere(users, steps):
        visits = np.zeros((height + width, users.size))
        for _ in range(steps + 1):
            visits = step @ visits
            visits[users, np.arange(users.size)] += model.restart
        return visits[height:].T

    def alternating(users, steps):
        visits = first = model.restart * to_items[:, users].toarray()
        for _ in range(steps // 2):
            visits = to_items @ (to_users @ visits) + first
        return visits.T

    power_iteration = alternating if friends is None else everywhere
    wanted = max(gap(model.scorer.score_users(rows)), 1e-6)
    steps = next(k for k in range(1, 200) if gap(power_iteration(rows[:4], k)) <= wanted)
    yield Entrant(f"SciPy, {steps} power steps", lambda: power_iteration(rows, steps), note)


@case("graph-convolution", ["small", "ml-100k", "ml-1m"])
def graph_convolution(data):
    """Fit, and predict the test ratings."""
    train = cc.Ratings.from_triples(*data.train)
    for settings in [
        {"variant": "UU"},
        {"variant": "II"},
        {"similar_order": 2, "dissimilar_order": 2},
        {"architecture": "network"},
        {"objective": "bpr"},
    ]:
        model = GraphConvolution(**settings)
        yield Entrant(
            ", ".join(f"{name}={value}" for name, value in settings.items()),
            lambda model=model: model.fit(train).predict(*data.test[:2]),
            data.rmse if model.predicts_ratings else lambda scores: "",
        )


@case("graph-convolution-lists", ["small", "ml-100k", "ml-1m"])
def graph_convolution_lists(data):
    for variant in ("UU", "II"):
        model = GraphConvolution(variant).fit(data.ratings)
        yield Entrant(variant, partial(model.recommend, n=20, familiarity=0))
