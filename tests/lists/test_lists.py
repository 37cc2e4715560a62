import tracemalloc

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from samples import predict_all, stars

TABLE = stars(300, 230, density=0.15)
RATED = np.isfinite(TABLE)


@pytest.fixture(scope="module")
def model():
    return cc.Consistent(cc.SVD(rank=6)).fit(TABLE)


@pytest.mark.parametrize("inner", [cc.SVD(rank=6), cc.Blackbox(np.nan_to_num)])
def test_familiarity_0_ranks_by_prediction_and_low_values_lean_toward_it(inner):
    model = cc.Consistent(inner).fit(TABLE)
    best = -np.sort(-np.where(RATED, -np.inf, predict_all(model, TABLE.shape)))[:, :7].ravel()
    top = model.recommend(n=7, familiarity=0)
    assert_array_equal(top.rank, np.tile(np.arange(1, 8), 300))
    assert_allclose(top.score, best, atol=1e-5)
    means = [model.recommend(n=7, familiarity=f).score.mean() for f in (3, 1, 0.5, 0.1, 1e-4)]
    assert means == sorted(means)
    assert means[-1] == pytest.approx(best.mean(), abs=1e-3)


def test_ties_go_to_the_first_position():
    table = np.array([[3, np.nan, np.nan, np.nan], [3, 3, 3, 3]])
    assert cc.Consistent(cc.Fill()).fit(table).recommend(familiarity=0).item.tolist() == [1, 2, 3]


def test_a_huge_shift_moves_no_list(model):
    shifted = TABLE + np.where(np.arange(300) == 4, 1e9, 0)[:, None]
    assert_array_equal(
        cc.Consistent(model.model).fit(shifted).recommend().item, model.recommend().item
    )


def test_candidates_apply_before_selection(model):
    everything, candidates = model.recommend([5], n=10**9), [*range(0, 230, 9), 999, -1]
    top = model.recommend([5], n=4, items=candidates)
    assert top.item.tolist() == [item for item in everything.item if item in candidates][:4]
    assert top.ignored_items == 2
    assert len(model.recommend(items=[])) == len(model.recommend([])) == 0


@pytest.mark.parametrize(
    "shape",
    [
        lambda users, items: list(zip(users, items, strict=True)),
        lambda users, items: (users, items),
        lambda users, items: np.column_stack([users, items]),
        lambda users, items: pandas.DataFrame({"item": items, "user": users}),
    ],
)
def test_excluded_pairs_give_way_to_the_next_best(model, shape):
    longer = model.recommend([8, 777, 2], n=5)
    first = longer.rank <= 2
    top = model.recommend([8, 777, 2], n=3, exclude=shape(longer.user[first], longer.item[first]))
    assert_array_equal(top.item, longer.item[~first])


def test_users_come_in_the_order_asked_and_batches_change_nothing(model, monkeypatch):
    users = [9, 1000, *range(100), 9]
    whole = model.recommend(users, n=3)
    assert (whole.user[::3].tolist(), whole.unknown_users) == (users, 1)
    monkeypatch.setattr("consistent_core.lists.request._ENTRIES_PER_BATCH", 1)
    batches = list(model.recommend_batches(users, n=3))
    assert len(batches) > 1
    assert cc.Table.concatenate(batches).to_frame().equals(whole.to_frame())


def test_nothing_of_size_users_by_items_is_allocated():
    rng = np.random.default_rng(0)
    ids = np.arange(20_000).repeat(4), rng.integers(0, 20_000, 80_000)
    ratings = cc.Ratings.from_triples(*ids, rng.integers(1, 6, 80_000), duplicates="last")
    model = cc.Consistent(cc.SVD(rank=4, tol=0.01), item_shrinkage=5).fit(ratings)
    model.recommend([0])
    tracemalloc.start()
    model.recommend()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * np.prod(ratings.shape)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"familiarity": -1}, "familiarity"),
        ({"users": ["196"]}, "'196' cannot match: the user ids are integers"),
        ({"exclude": 7}, "exclude must be"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(cc.InputError, match=message):
        model.recommend(**options)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_lists_are_in_order_when_no_user_varies(scale):
    ratings = cc.Ratings.from_triples([0, 1, 2, 3], [0, 1, 2, 3], scale * np.array([3, 1, 2, 5]))
    assert_array_equal(cc.Fill().fit(ratings).recommend([0], familiarity=0).item, [3, 2, 1])


@pytest.mark.filterwarnings("error")
def test_lists_survive_item_scales_beyond_float32():
    users = np.arange(150).repeat(2)
    chain = cc.Ratings.from_triples(users, users + np.tile([0, 1], 150), np.tile([1, 5], 150))
    model = cc.Consistent(cc.Fill(), "unit", 0).fit(chain)
    assert model.form.col.max() > 1e40
    assert_array_equal(model.recommend([0], n=3, familiarity=0).item, [150, 149, 148])


@pytest.mark.parametrize("exclude", [["12", "21"], {"12": ["2"]}])
def test_ids_are_not_read_as_pairs_of_letters(exclude):
    model = cc.Fill().fit(cc.Ratings.from_triples(["1", "12"], ["2", "21"], [1, 2]))
    with pytest.raises(cc.InputError, match="exclude must be"):
        model.recommend(exclude=exclude)


@pytest.mark.parametrize("cartoons", [[1, 71, 95, 99, 588], [404, 418, 420, 432, 501]])
def test_five_cartoons_bring_more(data, cartoons):
    films = pandas.read_csv(data / "ml-100k/u.item", sep="|", header=None, encoding="latin-1")
    for_children = films[0][(films[8] == 1) | (films[9] == 1)]
    model = cc.Consistent(cc.SVD(), item_shrinkage=5).fit(cc.read_ratings(data / "ml-100k/u1.base"))
    top = model.fold_in(cc.Ratings.from_triples([0] * 5, cartoons, [5] * 5)).recommend()
    assert np.isin(top.item, for_children).sum() >= 5
