import importlib
import pickle
import sys
from functools import partial

import dask.dataframe
import numpy as np
import pandas
import psutil
import pytest
from distributed import Client, LocalCluster

import consistent_core as cc
from consistent_bindings.dask import from_dask, recommend_to_parquet
from consistent_bindings.dask.packing import pack
from consistent_core.kernels.offsets import spread_row_means
from consistent_core.linalg.matrices import panels
from consistent_core.models.registry import MODELS
from samples import stars

pytestmark = pytest.mark.filterwarnings("ignore:.*ratings are 0")


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def shuffled(table, text=False):
    users, items, values = cc.Ratings.from_dense(table).to_triples()
    frame = pandas.DataFrame({"user": 7 * users - 20, "item": items, "rating": values})
    if text:
        frame = frame.assign(user="é" + frame.user.astype(str), item="0" + frame.item.astype(str))
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def in_parts(*parts):
    frames = [pandas.DataFrame(part, columns=["user", "item", "rating"]) for part in parts]
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(
            list(map(dask.delayed, frames)), verify_meta=False, meta=frames[0][:0]
        )


def both(client, frame, partitions=3, **options):
    spread = dask.dataframe.from_pandas(frame, npartitions=partitions)
    return from_dask(spread, client=client, **options), cc.Ratings.from_frame(frame)


def brought_home(ratings):
    return cc.Ratings(
        ratings.users, ratings.items, ratings.blocks.take(np.arange(ratings.shape[0]))
    )


def assert_same_ratings(remote, local):
    for found, expected in zip(brought_home(remote).to_triples(), local.to_triples(), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def assert_same_predictions(remote, local):
    users, items = (a.ravel() for a in np.meshgrid(local.ratings.user_ids, local.ratings.item_ids))
    np.testing.assert_allclose(remote.predict(users, items), local.predict(users, items), atol=1e-4)


def assert_same_lists(remote, local, folder, **request):
    expected = local.recommend(**request)
    assert recommend_to_parquet(remote, folder, **request) == len(expected)
    found = pandas.read_parquet(folder)
    for name in ("user", "rank", "item"):
        assert found[name].tolist() == expected[name].tolist()
    np.testing.assert_allclose(found.score, expected.score, atol=1e-4)


@pytest.mark.parametrize(
    ("inner", "kind", "text", "blocks"),
    [
        (cc.Fill(), "shift", True, None),
        (cc.Fill(), "unit", False, 3),
        (cc.SVD(4), "shift", False, 10),
        (cc.SVD(4), "unit", True, None),
        (cc.SVD(4), "affine", False, 1),
        (cc.SVD(4), "order", False, 3),
    ],
)
def test_fits_and_lists_equal_the_local_ones(client, tmp_path, inner, kind, text, blocks):
    table = stars()
    table[1, :3], table[2], table[5, 3:] = 0, 3, np.nan
    remote, local = both(client, shuffled(table, text), blocks=blocks)
    assert_same_ratings(remote, local)
    models = [cc.Consistent(inner, kind).fit(ratings) for ratings in (remote, local)]
    assert_same_predictions(*models)
    assert_same_lists(*models, tmp_path / "lists")


@pytest.mark.parametrize("kind", ["shift", "order"])
def test_typos_are_caught_on_the_workers_too(client, kind):
    table = stars()
    table[0, 0] = table[-1, -1] = 55
    pair = both(client, shuffled(table), blocks=3)
    assert_same_predictions(*(cc.Consistent(cc.SVD(2), kind).fit(ratings) for ratings in pair))


@pytest.mark.parametrize("shape", [(400, 350), (350, 400)])
def test_the_iterative_svd_on_either_side(client, shape):
    pair = both(client, shuffled(stars(*shape, density=0.3)))
    model = cc.SVD(2, tol=1e-10, dtype="float64")
    assert_same_predictions(*(cc.Consistent(model).fit(ratings) for ratings in pair))


def test_events_are_counted_and_times_refused(client):
    log = shuffled(stars()).rename(columns={"user": "userId", "rating": "timestamp"})
    remote, local = both(client, pandas.concat([log, log[:50]], ignore_index=True))
    assert remote.are_events and remote.extremes == (1, 2)
    assert_same_ratings(remote, local)
    with pytest.raises(cc.InputError, match="cannot carry times"):
        both(client, log, time="timestamp")
    with pytest.raises(cc.InputError, match="holds times"):
        both(client, log.assign(t=10**9))


def test_a_slowly_mixing_pattern(client):
    users = np.arange(1200) // 3
    values = np.random.default_rng(0).normal(size=users.size)
    frame = pandas.DataFrame({"user": users, "item": users + np.arange(1200) % 3, "rating": values})
    remote, local = map(cc.canonicalize, both(client, frame))
    np.testing.assert_allclose(remote.col, local.col, atol=1e-6)


def test_the_client_explains_and_serves_newcomers(client):
    pair = both(client, shuffled(stars()))
    remote, local = (cc.Consistent(cc.SVD(3), item_shrinkage=5).fit(ratings) for ratings in pair)
    assert remote.explain([15, 16], [3, 4]).status.tolist() == ["linked", "unknown user"]
    assert remote.similar_items([3]).item.tolist() == local.similar_items([3]).item.tolist()
    found, expected = (model.fold_in(stars(3, seed=1)).recommend() for model in (remote, local))
    assert found.item.tolist() == expected.item.tolist()


def test_lists_take_the_options_of_recommend(client, tmp_path):
    remote, local = (cc.SVD(3).fit(ratings) for ratings in both(client, shuffled(stars())))
    request = {"n": 4, "items": [0, 1, 2, 3, 4, 99], "exclude": [(-20, 1), (15, 2), (15, 4)]}
    assert_same_lists(remote, local, tmp_path, familiarity=0, **request)
    assert remote.recommend([15, 16]).item.tolist() == local.recommend([15, 16]).item.tolist()
    with pytest.raises(cc.InputError, match="not an empty folder"):
        recommend_to_parquet(remote, tmp_path)
    with pytest.raises(cc.InputError, match="n must be"):
        recommend_to_parquet(remote, tmp_path / "new", n=0)
    with pytest.raises(cc.InputError, match="not on a cluster"):
        recommend_to_parquet(local, tmp_path / "new")


@pytest.mark.parametrize("text", [False, True])
def test_top_n_lists_and_their_reasons(client, tmp_path, text):
    remote, local = (cc.TopN().fit(ratings) for ratings in both(client, shuffled(stars(), text)))
    recommend_to_parquet(remote, tmp_path, reasons=True)
    found, expected = pandas.read_parquet(tmp_path), local.recommend(reasons=True)
    assert list(found.columns) == list(expected.columns)
    for name in ("user", "item", "because"):
        assert found[name].tolist() == expected.columns[name].tolist()


@pytest.mark.parametrize("rule", ["last", "mean"])
def test_repeats_across_many_partitions_some_empty(client, rule):
    parts = [[(k % 3, k % 2, k), (2**40, k % 4, -k)] if k % 5 else [] for k in range(1, 13)]
    rows = [row for part in parts for row in part]
    remote = from_dask(in_parts(*parts), duplicates=rule, blocks=99, client=client)
    assert_same_ratings(remote, cc.Ratings.from_triples(*zip(*rows, strict=True), rule))


def test_ids_and_sizes_are_judged_over_all_partitions(client):
    rows = [(2**63 + 1, 1, 1e-200), (2**63 + 2, 1, 0.0), (5, 2, 1.0)]
    remote = from_dask(in_parts(rows[:2], rows[2:]), client=client)
    assert_same_ratings(remote, cc.Ratings.from_triples(*zip(*rows, strict=True)))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([[(1, 1, 1), (2, 5, 1)], [(2, 5, 3)]], "repeated pair: user 2 rated item 5 more"),
        ([[(1, 1, 1)], [(2, 1, 9), (2, 5, np.nan)]], r"rating nan \(user 2, item 5\)"),
        ([[(1, 1, -np.inf)]], "rating -inf"),
        ([[(1, 1, "good")]], "real numbers"),
        ([[(1, 1, 1)], [(1.5, 1, 1)]], "user id 1.5"),
        ([[("a", 1, 1), (None, 1, 1)]], "is missing"),
        ([[(1, 1, 1)], [(1, "a", 1)]], "item ids mix strings and integers"),
        ([[], []], "no ratings"),
    ],
)
def test_bad_ratings_get_the_local_errors(client, parts, message):
    with pytest.raises(cc.InputError, match=message):
        from_dask(in_parts(*parts), client=client)


def test_bad_arguments_are_named():
    frame = in_parts([(1, 1, 1)])
    with pytest.raises(cc.InputError, match="no column 'stars'"):
        from_dask(frame, rating="stars")
    with pytest.raises(cc.InputError, match="expected a Dask DataFrame"):
        from_dask(pandas.DataFrame())
    with pytest.raises(cc.InputError, match=r"start a distributed\.Client"):
        from_dask(frame)


def test_what_needs_all_the_ratings_refuses(client, tmp_path):
    ratings, _ = both(client, shuffled(stars()))
    model = cc.Consistent(cc.Fill()).fit(ratings)
    for action in (
        model.complete,
        ratings.to_triples,
        lambda: model.save(tmp_path / "model"),
        lambda: pickle.dumps(model),
        lambda: cc.Consistent(cc.Blackbox(np.nan_to_num)).fit(ratings),
        lambda: cc.SVD(rank="auto").fit(ratings),
        *(
            partial(MODELS[name]().fit, ratings)
            for name in MODELS.keys() - {"fill", "svd", "top-n"}
        ),
    ):
        with pytest.raises(cc.InputError, match="on a cluster"):
            action()
    assert not list(tmp_path.iterdir())


def test_kernels_travel_by_name_and_statistics_without_ratings():
    assert pickle.loads(pack(spread_row_means)) is spread_row_means
    assert len(pack(spread_row_means)) < 200
    (panel,) = pickle.loads(pack(panels(np.ones((5, 3)), np.float32)))
    assert panel.ctypes.data % 64 == 0 and panel.sum() == 15
    few, many = (cc.Fill().fit(stars(users)).scorer.training for users in (40, 4000))
    assert len(pack(few)) == len(pack(many))


def kill_holders(client, *futures):
    """End at once the processes that hold these results. Their nannies start empty ones."""
    victims = {address for holders in client.who_has(list(futures)).values() for address in holders}
    for nanny in client.cluster.workers.values():
        if nanny.worker_address in victims:
            psutil.Process(nanny.pid).kill()
    return victims


def test_lost_blocks_are_rebuilt_during_a_fit_unless_the_source_changed(client, tmp_path):
    frame, killed = shuffled(stars(400, 350, density=0.3)), set()
    for name in ("kept", "changed"):
        frame.to_parquet(tmp_path / name)
    ratings = from_dask(dask.dataframe.read_parquet(tmp_path / "kept"), client=client)
    source = dask.dataframe.from_map(lambda path: pandas.read_parquet(path), [tmp_path / "changed"])
    stale = from_dask(source, client=client)
    frame[10:].to_parquet(tmp_path / "changed")

    def kill(stage, done, total):
        if (stage, done) == ("singular values", 2):
            killed.update(kill_holders(client, ratings.blocks._blocks[0], stale.blocks._blocks[0]))

    undisturbed = cc.Consistent(cc.SVD(2)).fit(ratings)
    model = cc.Consistent(cc.SVD(2)).fit(ratings, progress=kill)
    assert killed and killed.isdisjoint(client.nthreads())
    np.testing.assert_array_equal(model.inner.state.user, undisturbed.inner.state.user)
    assert_same_predictions(model, cc.Consistent(cc.SVD(2)).fit(frame))
    with pytest.raises(cc.InputError, match="the frame has changed"):
        cc.canonicalize(stale)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("consistent_bindings.dask")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install 'consistent-core\[dask\]'"):
        importlib.import_module("consistent_bindings.dask")


def test_a_history_on_the_cluster_is_added_and_saved(client, tmp_path):
    new = cc.Ratings.from_triples([-20, -20, 999], [0, 1, 2], [1, 2, 3])
    far, near = (
        cc.Consistent(cc.Fill()).fit(ratings).fold_in(new, add_history=True)
        for ratings in both(client, shuffled(stars()))
    )
    far.save(tmp_path / "model")
    loaded = cc.load(tmp_path / "model")
    assert loaded.ratings.nnz == near.ratings.nnz > new.nnz
    np.testing.assert_allclose(loaded.predict(-20, range(9)), near.predict(-20, range(9)))
