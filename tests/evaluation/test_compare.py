import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from outsiders import ItemTotals, UserMeans

import consistent_core as cc
from consistent_core.data.splits import fold_splits, split
from consistent_core.evaluation.compare import compare
from consistent_core.evaluation.popularity import Popularity
from samples import awkward_stars, predict_all, stars

RATINGS = cc.Ratings.from_dense(awkward_stars())


def models():
    return {"svd": cc.Consistent(cc.SVD(2)), "fill": cc.Fill()}


@pytest.mark.parametrize("options", [{}, {"familiarity": 0, "threshold": 3, "items": range(20)}])
def test_with_a_test_set_each_row_is_what_evaluate_gives(options):
    train, test = split(RATINGS)
    rows = compare(models(), train, test=test, n=5, **options).to_records()
    assert [row["model"] for row in rows] == ["svd", "fill", "popularity"]
    for row, model in zip(rows, models().values(), strict=False):
        expected = cc.evaluate(model.fit(train), test, 5, **options).to_dict()
        del expected["users"]
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_share_is_held_out_as_split_does():
    train, test = split(RATINGS, 0.3, seed=4, per_user=True)
    result = compare(models(), RATINGS, test=0.3, seed=4, per_user=True)
    assert_array_equal(result.ndcg, compare(models(), train, test=test).ndcg)


@pytest.mark.parametrize("options", [{}, {"test": 1, "per_user": True}])
def test_a_split_by_time_is_that_of_split(options):
    times = np.random.default_rng(0).permutation(RATINGS.nnz)
    ratings = cc.Ratings.from_triples(*RATINGS.to_triples(), times=times)
    train, test = split(ratings, by="time", **options)
    result = compare(models(), ratings, by="time", **options)
    assert_array_equal(result.ndcg, compare(models(), train, test=test).ndcg)
    for clash, message in [({"folds": 3}, "at random"), ({"test": test}, "needs a share")]:
        with pytest.raises(cc.InputError, match=message):
            compare(models(), ratings, by="time", **clash)


def test_the_callers_own_model_is_ranked_by_its_own_scores():
    own = {"own": UserMeans(), "wrapped": cc.Consistent(UserMeans())}
    ours, alone = (compare(own, RATINGS, test=0.3, familiarity=weight).ndcg for weight in (1, 0))
    assert ours[0] == alone[0] and ours[1] != alone[1]


def test_folds_are_pooled():
    folds = [cc.evaluate(cc.Fill().fit(a), b, 10) for a, b in fold_splits(RATINGS, 3, seed=1)]
    row = compare({"fill": cc.Fill()}, RATINGS, 3, seed=1).to_records()[0]

    def pooled(name, weight, power=1):
        values = [getattr(fold, name) ** power for fold in folds]
        return np.average(values, weights=[getattr(fold, weight) for fold in folds]) ** (1 / power)

    assert row["rmse"] == pytest.approx(pooled("rmse", "ratings", 2))
    assert row["recall"] == pytest.approx(pooled("recall", "users"))
    assert row["aggregate_diversity"] == pytest.approx(pooled("aggregate_diversity", "n"))
    assert row["fallbacks"] == sum(fold.fallbacks for fold in folds) > 0
    assert row["ratings"] == RATINGS.nnz


def test_paired_errors_match_a_bootstrap_over_users():
    train, test = split(stars(300, 30))
    result = compare(models(), train, test=test, n=None)
    users, items, values = test.to_triples()
    errors = [m.fit(train).predict(users, items, clip=True) - values for m in models().values()]
    weights = np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 2000)[:, users]
    for name, power in [("rmse", 2), ("mae", 1)]:
        a, b = ((weights @ np.abs(e) ** power / weights.sum(1)) ** (1 / power) for e in errors)
        assert result[name].argmin() == 0
        assert result[f"{name}_se"] == pytest.approx([0, np.std(a - b)], rel=0.06)


def test_identical_models_differ_by_nothing():
    result = compare({"a": cc.Fill(), "b": cc.Fill()}, RATINGS)
    assert result.rmse_se[:2].tolist() == [0, 0]


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_popularity_lists_the_most_rated_items_that_are_new_to_the_user(size):
    table = awkward_stars() * size
    top = Popularity().fit(table).recommend(n=30, familiarity=0)
    order = np.argsort(np.isnan(table).sum(axis=0), kind="stable")
    assert_array_equal(top.item, np.concatenate([order[np.isnan(row[order])] for row in table]))


def test_the_callers_models_work_and_are_not_changed():
    users, items, values = RATINGS.to_triples()
    named = cc.Ratings.from_triples(users.astype(str), items, values)
    own, ours = UserMeans(), cc.SVD(2).fit(stars(seed=3))
    before = predict_all(ours, (40, 30))
    result = compare({"own": own, "ours": ours, "popularity": ItemTotals()}, named, 3)
    assert own.means is None
    assert_array_equal(predict_all(ours, (40, 30)), before)
    assert result.model.tolist() == ["own", "ours", "popularity", "popularity (built in)"]
    assert np.isnan(result.rmse).tolist() == [False, False, True, True]
    assert (result.precision > 0).all()


def test_it_prints_one_table_and_converts():
    result = compare(models(), RATINGS)
    lines = str(result).splitlines()
    assert "5-fold" in lines[0]
    assert "threshold 4" in lines[0]
    assert [line.split()[0] for line in lines[1:5]] == ["model", "svd", "fill", "popularity"]
    assert f"{result.rmse[0]:.4f}"[:4] in lines[2]
    assert "nan" not in str(result)
    assert json.loads(json.dumps(result.to_records(), allow_nan=False))[2]["rmse"] is None
    assert (result.seconds > 0).all()
    pytest.importorskip("pandas")
    assert_array_equal(result.to_frame()["mae"], result.mae)


def test_without_lists_there_are_errors_only():
    result = compare(models(), RATINGS, n=None)
    assert result.model.tolist() == ["svd", "fill"]
    assert "ndcg" not in result.to_records()[0]
    assert "threshold" not in str(result)


def test_figures_that_do_not_exist_are_left_blank():
    one_dislike = cc.Ratings.from_triples([7], [1], [1])
    result = compare(models(), RATINGS, test=one_dislike)
    row = result.to_records()[0]
    assert (row["precision"], row["rmse_se"]) == (None, None)
    assert "nan" not in str(result)
    assert "RMSE" not in str(compare({"totals": ItemTotals()}, RATINGS))
    assert compare(models(), [[1, 2], [3, 5]], 4).ratings == 4


def test_an_error_names_its_model():
    with pytest.raises(cc.InputError, match="negative") as caught:
        compare({"scaled": cc.Consistent(cc.Fill(), "unit")}, stars() - 3)
    assert "'scaled'" in caught.value.__notes__[0]


def test_progress_counts_the_fits():
    heard = []
    compare(models(), RATINGS, 2, progress=lambda *step: heard.append(step))
    assert [step[1:] for step in heard if step[0] == "comparison"] == [(k, 6) for k in range(7)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": {}}, "dict of named models"),
        ({"models": cc.Fill()}, "dict of named models"),
        ({"models": {"a": cc.Fill}}, "expected a model"),
        ({"models": {"a": ItemTotals()}, "n": None}, "only ranks"),
        ({"folds": 1}, "at least 2"),
        ({"per_user": True}, "needs a share"),
        ({"test": 1.5}, "between 0 and 1"),
        ({"threshold": 9}, "highest is 5"),
        ({"familiarity": -1}, "familiarity"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(cc.InputError, match=message):
        compare(**{"models": models(), "ratings": RATINGS, **options})


def test_movielens(published_split):
    train, test = published_split("ml-100k")
    result = compare({"svd": cc.Consistent(cc.SVD(), item_shrinkage=5)}, train, test=test)
    assert 0.34 < result.precision[0] < 0.41
    assert result.precision[1] == pytest.approx(0.2136, abs=0.001)
    assert result.precision[0] - result.precision[1] > 5 * result.precision_se[1]
