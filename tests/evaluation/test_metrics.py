import json

import numpy as np
import pytest
from outsiders import ItemTotals, UserMeans
from scipy.spatial.distance import pdist

import consistent_core as cc
from consistent_core.data.splits import split
from consistent_core.models.facts import default_threshold
from samples import awkward_stars, precision_at_10, stars

TRAIN, TEST = split(awkward_stars(), 0.3)


def fitted(ratings=TRAIN):
    return cc.Consistent(cc.SVD(3), item_shrinkage=0).fit(ratings)


def naive_list_metrics(model, train, test, n, threshold, all_users=False, **options):
    users, items, values = test.to_triples()
    judged = set(users[values >= threshold].tolist())
    everyone = sorted({*users.tolist(), *(model.ratings.to_triples()[0] if all_users else ())})
    top = model.recommend(everyone, n, **options)
    vectors = np.linalg.svd(train.to_sparse().toarray())[2][:7].T
    scores, distances = [], []
    for user in everyone:
        listed = top.item[top.user == user]
        if listed.size > 1:
            distances.append(pdist(vectors[train.items.positions(listed)]).mean())
        if user in judged:
            liked = items[(users == user) & (values >= threshold)]
            hits = np.isin(listed, liked)
            ideal = sum(1 / np.log2(2 + k) for k in range(min(n, liked.size)))
            gain = (hits / np.log2(2 + np.arange(hits.size))).sum()
            scores.append([hits.sum() / n, hits.sum() / liked.size, gain / ideal])
    candidates = len(options.get("items", train.item_ids))
    return [*np.mean(scores, axis=0), len(set(top.item)) / candidates, np.mean(distances)]


def list_metrics(result):
    names = "precision", "recall", "ndcg", "aggregate_diversity", "individual_diversity"
    return [getattr(result, name) for name in names]


def test_errors_are_of_clipped_predictions_with_fallbacks_counted():
    model = fitted()
    extra = [99, 0, 3], [0, 99, 1], [5, 1, 2]
    users, items, values = map(np.append, TEST.to_triples(), extra)
    errors = model.predict(users, items, clip=True) - values
    assert (model.predict(users, items) > 5).any()
    result = cc.evaluate(model, cc.Ratings.from_triples(users, items, values))
    assert result.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result.mae == pytest.approx(np.abs(errors).mean())
    assert result.fallbacks == np.isnan(model.predict(users, items, unknown="nan")).sum() >= 3
    assert set(result.to_dict()) == {"ratings", "fallbacks", "rmse", "mae"}


@pytest.mark.parametrize("n", [3, 10, 1000])
@pytest.mark.parametrize("options", [{}, {"familiarity": 0}, {"items": range(0, 30, 2)}])
def test_list_metrics_match_a_loop_over_users(n, options):
    extra = [99, 99, 0, 3], [0, 2, 99, 1], [5, 4, 5, 5]  # newcomers, and an unknown item
    test = cc.Ratings.from_triples(*map(np.append, TEST.to_triples(), extra))
    model = fitted()
    expected = naive_list_metrics(model, TRAIN, test, n, 4, **options)
    assert list_metrics(cc.evaluate(model, test, n, **options)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("all_users", [False, True])
def test_only_tested_users_get_lists_unless_all_are_asked_for(all_users):
    test, model = TEST.subset(TEST.to_triples()[0] < 4), fitted()
    expected = naive_list_metrics(model, TRAIN, test, 3, 4, all_users)
    found = cc.evaluate(model, test, 3, all_users=all_users)
    assert list_metrics(found) == pytest.approx(expected, 1e-5)


def test_every_test_event_is_relevant():
    users, items, counts = cc.Ratings.from_dense(stars()).to_triples()
    train, test = split(cc.Ratings.from_triples(*np.repeat([users, items], counts.astype(int), 1)))
    result = cc.evaluate(cc.Fill().fit(train), test, 5)
    assert (result.threshold, result.users) == (1, np.count_nonzero(test.blocks.row_counts))


def test_lists_may_come_in_several_batches(monkeypatch):
    expected = list_metrics(cc.evaluate(fitted(), TEST, 5))
    monkeypatch.setattr("consistent_core.lists.request._ENTRIES_PER_BATCH", 1)
    assert list_metrics(cc.evaluate(fitted(), TEST, 5)) == pytest.approx(expected)


def test_a_folded_in_model_with_text_users_is_judged_on_those_users():
    users, items, values = cc.Ratings.from_dense(stars(seed=1)).to_triples()
    history, test = split(cc.Ratings.from_triples(users.astype(str), items, values), per_user=True)
    served = fitted().fold_in(history)
    expected = naive_list_metrics(served, TRAIN, test, 5, 3)
    assert list_metrics(cc.evaluate(served, test, 5, threshold=3)) == pytest.approx(expected, 1e-5)


def test_the_result_prints_the_threshold_and_is_ready_for_json():
    result = cc.evaluate(fitted(), TEST, n=np.int64(10))
    assert "threshold 4" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["ndcg"] == result.ndcg
    assert "individual -" in str(cc.evaluate(fitted(), TEST, n=1))
    disliked = cc.evaluate(fitted(), cc.Ratings.from_triples([0], [0], [1]), n=5)
    assert (disliked.users, disliked.precision) == (0, None)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ([1, 2, 3, 4, 5], 4),
        ([2, 3, 4, 5], 4),
        (np.arange(1, 11) / 2, 4),
        (np.arange(11), 8),
        (np.arange(-10, 11), 5),
        ([0, 1], 1),
        ([1, 1], 1),
        ([1e-9, 2e-9, 3e-9, 4e-9, 5e-9], 4e-9),
        ([1] * 100 + [2] * 40 + [3] * 40 + [9] * 20 + [5000], 3),
    ],
)
def test_the_default_threshold_suits_the_scale(scale, expected):
    assert default_threshold(cc.Ratings.from_dense([scale])) == expected


def test_a_model_that_only_ranks_has_list_metrics_and_no_rmse():
    model = cc.Consistent(ItemTotals(), "unit").fit(TRAIN)
    with pytest.raises(cc.InputError, match="only ranks"):
        cc.evaluate(model, TEST)
    result = cc.evaluate(model, TEST, 5)
    assert result.rmse is None
    assert list_metrics(result) == pytest.approx(naive_list_metrics(model, TRAIN, TEST, 5, 4), 1e-5)


def test_the_callers_own_model():
    train, test = split(stars(), per_user=True)
    model = UserMeans().fit(train)
    users, items, values = test.to_triples()
    expected = np.abs(model.predict(users, items) - values).mean()
    assert cc.evaluate(model, test).mae == pytest.approx(expected)
    with pytest.raises(cc.InputError, match="need train="):
        cc.evaluate(model, test, 5)
    result = cc.evaluate(model, test, 5, train=train)
    assert result.mae == pytest.approx(expected)
    assert result.precision > 0
    assert cc.evaluate(model, cc.Ratings.from_triples([99], [0], [3]), train=train).fallbacks == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"threshold": 4}, "ask for those with n"),
        ({"n": 5, "threshold": 6}, "highest is 5"),
        ({"n": 5, "threshold": np.nan}, "finite"),
        ({"n": 5, "items": [99]}, "no candidates"),
        ({"model": cc.SVD()}, "not fitted"),
        ({"model": "svd"}, "expected a fitted model"),
        ({"test": cc.Ratings.from_triples(["0"], [0], [3])}, "ids are integers"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(cc.InputError, match=message):
        cc.evaluate(**{"model": fitted(), "test": TEST, **options})


def test_movielens(published_split):
    train, test = published_split("ml-100k")
    model = cc.Consistent(cc.SVD(), item_shrinkage=5).fit(train)
    result = cc.evaluate(model, test, 10)
    assert 0.92 < result.rmse < 0.95
    assert (result.threshold, result.fallbacks) == (4, 32)
    assert result.precision == pytest.approx(precision_at_10(model, test))
