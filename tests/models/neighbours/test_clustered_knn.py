from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from naive_neighbours import user_knn
from neighbourly import NeighbourContract, assert_predicts, rmse
from samples import predict_all, stars


class TestContract(NeighbourContract):
    build = partial(cc.ClusteredKNN, k=4, rank=3, cluster_size=5, probes=3)


def in_nearest_clusters(state, probes):
    """[u, v]: whether training user v is in one of the clusters nearest to that of u."""
    distances = np.linalg.norm(state.centres[:, None] - state.centres[:-1], axis=2)
    nearest = distances.argsort(axis=1)[state.of_users, :probes]
    return (nearest[:, :, None] == state.of_training).any(axis=1)


def test_it_is_user_knn_within_the_nearest_clusters():
    table, new = stars(200), stars(30, seed=1)
    model = cc.ClusteredKNN(k=5, rank=4, cluster_size=15, probes=3).fit(table)
    for served, asking in ((model, None), (model.fold_in(new), new)):
        expected = user_knn(table, asking, 5, 0.5, in_nearest_clusters(served.state, 3))
        assert_predicts(served, expected)
        alone = [served.predict(user, 2)[0] for user in range(30)]  # too few to copy a pool for
        assert_allclose(alone, expected[:30, 2])


def test_with_every_cluster_probed_it_is_user_knn():
    table = stars(100)
    clustered = cc.ClusteredKNN(cluster_size=10, probes=10).fit(table)
    expected = predict_all(cc.UserKNN().fit(table), table.shape)
    assert_array_equal(predict_all(clustered, table.shape), expected)


def test_clusters_find_planted_tastes_for_users_old_and_new():
    rng, tribes = np.random.default_rng(0), np.arange(240) % 2
    table = rng.normal(0, 1, (2, 50))[tribes] + rng.normal(0, 0.3, (240, 50))
    table[rng.random(table.shape) < 0.5] = np.nan
    model = cc.ClusteredKNN(cluster_size=100).fit(table[:200])
    labels = np.append(model.state.of_users, model.fold_in(table[200:]).state.of_users)
    assert_array_equal(labels == labels[0], tribes == 0)


def test_identical_users_still_make_clusters_of_bounded_size():
    table = np.tile([[1.0, 2, 5], [5, 2, 1], [3, 3, 3]], (70, 1))
    sizes = np.bincount(cc.ClusteredKNN(cluster_size=9).fit(table).state.of_training)
    assert set(sizes[:-1]) == {8, 9}
    assert sizes[-1] == 70  # those without spread


@pytest.mark.parametrize("name", ["k", "damping", "rank", "cluster_size", "probes", "seed"])
def test_bad_settings_are_refused(name):
    with pytest.raises(cc.InputError, match=name):
        cc.ClusteredKNN(**{name: -1})


@pytest.mark.parametrize(("name", "cluster_size"), [("ml-100k", 25), ("ml-1m", 500)])
def test_it_is_within_a_hundredth_of_user_knn(published_split, name, cluster_size):
    train, test = published_split(name)
    clustered = rmse(cc.ClusteredKNN(cluster_size=cluster_size).fit(train), test)
    assert clustered == pytest.approx(rmse(cc.UserKNN().fit(train), test), rel=0.01)


@pytest.mark.parametrize("kind", [np.int8, np.uint64])
def test_the_rank_may_be_any_numpy_integer(kind):
    models = (cc.ClusteredKNN(rank=rank, cluster_size=5, probes=2) for rank in (3, kind(3)))
    assert_allclose(*(predict_all(model.fit(stars()), (40, 30)) for model in models))
