import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.models.graph.pagerank import PageRank
from consistent_core.models.graph.walks import Walk
from contract import ModelContract
from samples import all_pairs, awkward_stars, predict_all, stars


def random_graph(size, seed):
    return scipy.sparse.random_array((size, size), density=0.1, random_state=seed)


class TestPageRank(ModelContract):
    build = PageRank


class TestPageRankWithAnItemGraph(ModelContract):
    def build():
        return PageRank(item_graph=random_graph(30, 0) + scipy.sparse.eye_array(30))

    test_text_ids_in_any_order_give_the_same_model = None  # this graph's ids are integers


def edge_weights(table, training, sharpness):
    spread = np.nanstd(training - np.nanmean(training, axis=1, keepdims=True))
    z = (table - np.nanmean(table, axis=1, keepdims=True)) / spread
    return np.nan_to_num(2 / (1 + np.exp(-np.clip(sharpness * z, -10, 10))))


def undirected(graph, size, weight):
    if graph is None:
        return np.zeros((size, size))
    links = (graph + graph.T).toarray()
    np.fill_diagonal(links, 0)
    return weight * links / links[links > 0].mean()


def direct_solve(table, model, user_graph=None, item_graph=None):
    """Every node's stationary probabilities on the items, discounted; users come first."""
    (users, items), rated = table.shape, edge_weights(table, table, model.sharpness)
    weights = np.block(
        [
            [undirected(user_graph, users, model.graph_weight), rated],
            [rated.T, undirected(item_graph, items, model.graph_weight)],
        ]
    )
    degrees = weights.sum(axis=1)
    steps = (1 - model.restart) * weights / degrees[:, None]
    stationary = model.restart * np.linalg.inv(np.eye(users + items) - steps)
    return (stationary / degrees**model.popularity_discount)[:, users:]


@pytest.mark.parametrize("shape", [(40, 30), (20, 100)])
@pytest.mark.parametrize("sides", ["", "user", "item", "user item"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"restart": 0.15, "popularity_discount": 0, "sharpness": 0, "graph_weight": 3},
        {"restart": 0.01, "popularity_discount": 1, "tol": 1e-12},
        {"restart": 0.999, "tol": 1e-12},
    ],
)
def test_it_agrees_with_a_direct_solve(shape, sides, settings):
    table = stars(*shape)
    graphs = {
        f"{side}_graph": random_graph(size, 1)
        for side, size in zip(["user", "item"], shape, strict=True)
        if side in sides
    }
    model = PageRank(**settings, **graphs).fit(table)
    expected = direct_solve(table, model, **graphs)[: shape[0]]
    assert_allclose(predict_all(model, shape), expected, rtol=0, atol=model.tol * expected.max())


def test_a_new_user_steps_to_their_items_and_friends():
    table, friends = stars(), random_graph(40, 2)
    edges = [*zip(friends.row, friends.col, friends.data, strict=True), (50, 7, 1.0), (8, 50, 1.0)]
    model = PageRank(user_graph=edges).fit(table)
    assert model.ignored_nodes.users == 1
    history = stars(1, seed=5)
    items = np.flatnonzero(~np.isnan(history[0]))
    served = model.fold_in(cc.Ratings.from_triples([50] * items.size, items, history[0, items]))
    links = (friends + friends.T).toarray()[np.triu_indices(40, 1)]
    first_step = np.r_[np.zeros(40), edge_weights(history, table, 2)[0]]
    first_step[[7, 8]] = model.graph_weight / links[links > 0].mean()
    expected = 0.5 * first_step / first_step.sum() @ direct_solve(table, model, friends)
    assert_allclose(served.predict(50, range(30)), expected, atol=1e-7)


@pytest.mark.parametrize("friends", [None, random_graph(40, 3)])
def test_folding_in_a_training_user_gives_their_own_scores(friends):
    model = PageRank(user_graph=friends).fit(table := awkward_stars())
    assert_allclose(predict_all(model.fold_in(table), (40, 30)), predict_all(model, (40, 30)))


def test_pairs_in_any_order_walk_once_for_each_user(threads, monkeypatch):
    threads(3)
    model = PageRank().fit(stars())
    expected, walks = predict_all(model, (40, 30)), []
    visits = Walk.visits
    monkeypatch.setattr(
        "consistent_core.models.graph.walks.Walk.visits",
        lambda *given: walks.append(1) or visits(*given),
    )
    users, items = np.random.default_rng(0).permutation(np.stack(all_pairs((40, 30))), axis=1)
    assert_allclose(model.predict(users, items), expected[users, items], rtol=1e-12)
    assert len(walks) == 3


def test_only_a_side_graph_crosses_between_components():
    table = np.full((6, 6), np.nan)
    table[:3, :3] = table[3:, 3:] = [[-9, 0, 1], [2, -1, 4], [1e6, 0, -1e6]]
    assert (predict_all(PageRank().fit(table), (6, 6)) > 0).tolist() == (table == table).tolist()
    for side in ("user_graph", "item_graph"):
        assert PageRank(**{side: [(0, 3, 1)]}).fit(table).predict(0, [3, 4]).min() > 0


@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
def test_a_form_that_is_only_rounding_weighs_all_edges_alike(kind):
    rng = np.random.default_rng(0)
    rows, columns = rng.uniform(1, 3, (40, 1)), rng.uniform(1, 3, 30)
    exact = {"shift": rows + columns, "unit": rows * columns, "affine": rows + 0 * columns}[kind]
    table = np.where(np.isnan(stars()), np.nan, exact)
    expected = predict_all(PageRank(sharpness=0).fit(table), table.shape)
    found = predict_all(cc.Consistent(PageRank(), kind, 0).fit(table), table.shape)
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("restart", 0),
        ("restart", 1),
        ("tol", 0),
        ("sharpness", -1),
        ("popularity_discount", 2),
        ("graph_weight", np.nan),
    ],
)
def test_impossible_settings(name, value):
    with pytest.raises(cc.InputError, match=name):
        PageRank(**{name: value})


def test_a_saved_model_keeps_its_graphs(tmp_path):
    users, items, values = cc.Ratings.from_dense(stars()).to_triples()
    ratings = cc.Ratings.from_triples(users.astype(str), items, values)
    model = PageRank(user_graph=[("1", "2", 3)], item_graph=random_graph(30, 0)).fit(ratings)
    model.save(tmp_path / "model")
    assert_allclose(cc.load(tmp_path / "model").recommend().score, model.recommend().score)


def test_lists_on_movielens(published_split):
    train, test = published_split("ml-100k")
    for model in (PageRank(), cc.Consistent(PageRank())):
        assert 0.40 < cc.evaluate(model.fit(train), test, n=10).ndcg < 0.43


@pytest.mark.parametrize("sides", ["", "user item"])
def test_many_users_are_served_by_walks_from_the_few_items(sides, monkeypatch):
    table, walks, visits = stars(200, 20), [], Walk.visits
    graphs = {
        f"{side}_graph": random_graph(size, 1)
        for side, size in zip(sides.split(), table.shape, strict=False)
    }
    model = PageRank(**graphs).fit(table)
    expected = direct_solve(table, model, **graphs)[:200]
    monkeypatch.setattr(Walk, "visits", lambda *given: walks.append(1) or visits(*given))
    for served in (model, model.fold_in(table)):
        for found in (predict_all(served, table.shape), served.scorer.score_users(np.arange(200))):
            assert_allclose(found, expected, atol=1e-5 * expected.max())
    assert len(walks) == 4 * 2  # 20 items make two panels
