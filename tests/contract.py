"""What every model must do. A model's test file subclasses `ModelContract` and sets `build`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from samples import all_pairs, awkward_stars, predict_all, stars

TABLE = awkward_stars()
UNRATED = np.isnan(TABLE)


class ModelContract:
    build = None  # a function of no arguments, or a class, that gives an unfitted model

    @pytest.fixture(params=["plain", "shift", "unit", "affine", "order"])
    def new(self, request):
        build = type(self).build
        if request.param == "plain":
            return build
        if not self.takes(request.param):
            pytest.skip("the model refuses negative values")
        return lambda: cc.Consistent(build(), request.param)

    def takes(self, kind):
        return kind == "unit" or type(self).build().default_consistency != "unit"

    def test_predicts_every_pair_and_leaves_the_input_alone(self, new):
        table, model = TABLE.copy(), new()
        assert model.fit(table) is model
        predictions = model.predict(*all_pairs(table.shape))
        assert predictions.dtype == np.float64
        assert np.isfinite(predictions).all()
        assert_array_equal(table, TABLE)
        assert_array_equal(model.ratings.to_triples()[2], TABLE[~UNRATED])
        assert model.predict([], []).shape == (0,)

    def test_unknown_ids(self, new):
        model = new().fit(TABLE)
        users, items = [0, -1, 0, 99, 3], [0, 0, -1, 99, 0]
        assert np.isfinite(model.predict(users, items)).all()
        assert np.isnan(model.predict(users, items, unknown="nan")).tolist() == [0, 1, 1, 1, 1]
        assert model.explain(users, items).status.tolist() == [
            "linked",
            "unknown user",
            "unknown item",
            "unknown user and item",
            "unknown user",
        ]
        with pytest.raises(cc.UnknownIdError, match="user -1"):
            model.predict(users, items, unknown="raise")
        assert len(model.recommend([99], n=4)) == 4

    def test_text_ids_in_any_order_give_the_same_model(self, new):
        table = stars()
        users, items = np.nonzero(~np.isnan(table))
        order = np.random.default_rng(0).permutation(users.size)
        names = np.array([f"{k:03}" for k in range(len(table))])
        named = cc.Ratings.from_triples(
            names[users[order]], names[items[order]], table[users, items][order]
        )
        rows, columns = all_pairs(table.shape)
        expected = new().fit(table).predict(rows, columns)
        assert_array_equal(new().fit(named).predict(names[rows], names[columns]), expected)

    def test_a_refit_forgets_and_threads_change_rounding_only(self, new, threads):
        threads(1)
        expected = predict_all(new().fit(TABLE), TABLE.shape)
        model = new().fit(stars(12, 50, seed=3))
        model.recommend()
        threads(3)
        assert_allclose(predict_all(model.fit(TABLE), TABLE.shape), expected, atol=1e-4)

    @pytest.mark.parametrize("familiarity", [0, 1])
    def test_lists_hold_the_best_unrated_items(self, new, familiarity):
        model = new().fit(TABLE)
        everything = model.recommend(n=1000, familiarity=familiarity)
        assert len(everything) == UNRATED.sum()
        assert UNRATED[everything.user, everything.item].all()
        assert_allclose(
            everything.score, model.predict(everything.user, everything.item), atol=1e-5
        )
        top = model.recommend(n=3, familiarity=familiarity)
        assert_array_equal(top.item, everything.item[everything.rank <= 3])
        if familiarity == 0 and model.predicts_ratings:
            assert (np.diff(everything.score)[np.diff(everything.user) == 0] <= 1e-5).all()

    def test_complete_keeps_ratings_and_predicts_the_rest(self, new):
        model = new().fit(TABLE)
        if not model.predicts_ratings:
            with pytest.raises(cc.InputError, match="only ranks"):
                model.complete()
            return
        expected = np.where(UNRATED, predict_all(model, TABLE.shape), TABLE)
        assert_allclose(model.complete(), expected, atol=1e-5)

    @pytest.mark.parametrize(
        "table",
        [[[4.0]], [[1, 2, np.nan, 5]], [[1], [np.nan], [3]], np.where(UNRATED, np.nan, 3.0)],
        ids=["one cell", "one row", "one column", "all equal"],
    )
    def test_degenerate_tables(self, new, table):
        model = new().fit(table)
        assert np.isfinite(predict_all(model, np.shape(table))).all()
        listed = model.recommend(n=1000).item  # with any items that only the features name
        assert np.count_nonzero(listed < np.shape(table)[1]) == np.isnan(table).sum()

    @pytest.mark.parametrize("size", [2.0**-30, 2.0**30])
    def test_the_size_of_the_ratings_does_not_matter(self, new, size):
        usual, scaled = new().fit(TABLE), new().fit(TABLE * size)
        unit = size if usual.predicts_ratings else 1
        expected = predict_all(usual, TABLE.shape)
        assert_allclose(predict_all(scaled, TABLE.shape) / unit, expected, atol=1e-4)

    @pytest.mark.parametrize("kind", ["shift", "unit", "affine", "order"])
    def test_wrapped_it_is_consistent_for_users_old_and_new(self, kind):
        if not self.takes(kind):
            pytest.skip("the model refuses negative values")
        rng = np.random.default_rng(1)
        stretch = 1 if kind == "shift" else rng.uniform(0.5, 2, (len(TABLE), 1))
        shift = 0 if kind == "unit" else rng.uniform(0, 3, (len(TABLE), 1))
        tables = TABLE, stretch * TABLE + shift
        fitted = [cc.Consistent(type(self).build(), kind).fit(table) for table in tables]
        folded = [fitted[0].fold_in(table) for table in tables]
        rated = ~UNRATED.all(axis=1)
        for before, after in (fitted, folded):
            expected = predict_all(before, TABLE.shape)
            if before.predicts_ratings:
                expected = stretch * expected + shift
            assert_allclose(predict_all(after, TABLE.shape)[rated], expected[rated], atol=1e-4)
            assert_array_equal(after.recommend(n=3).item, before.recommend(n=3).item)

    def test_fold_in_serves_the_new_users_only_and_each_alone(self, new):
        model = new().fit(TABLE)
        before = predict_all(model, TABLE.shape)
        triples = (
            ["a"] * 4 + ["b"] * 3 + ["c"],
            [0, 1, 2, 99, 2, 4, 6, 99],
            [5, 1, 3, 2, 4, 2, 1, 3],
        )
        served = model.fold_in(cc.Ratings.from_triples(*triples))
        alone = model.fold_in(cc.Ratings.from_triples(*(column[:3] for column in triples)))
        assert served.ignored_ratings == 2
        assert_allclose(served.predict("a", range(30)), alone.predict("a", range(30)), atol=1e-5)
        top = served.recommend(n=100)
        assert set(top.item[top.user == "a"]) == set(range(3, 30))
        assert np.isfinite(top.score).all()
        assert set(top.user) == {"a", "b", "c"}
        nobody = model.fold_in(cc.Ratings.from_triples(["d"], [99], [3]))
        assert len(nobody.recommend(n=2)) == 2
        assert_array_equal(predict_all(model, TABLE.shape), before)

    def test_similar_items(self, new):
        model = new().fit(TABLE)
        similar = model.similar_items([4, 0], n=1000)
        assert set(similar.item[similar.query == 4]) == set(range(30)) - {4, 5}
        assert (np.diff(similar.score[similar.query == 0]) <= 1e-6).all()
        served = new().fit(TABLE).fold_in(TABLE[:2])
        assert_array_equal(served.similar_items(4, n=3).item, similar.item[:3])
        with pytest.raises(cc.UnknownIdError, match="item 5"):
            model.similar_items([0, 5])

    def test_saved_and_loaded_it_is_the_same(self, new, tmp_path):
        if isinstance(type(self).build(), cc.Blackbox):
            pytest.skip("a function cannot be saved")
        fitted = new().fit(TABLE)
        for model in (fitted, fitted.fold_in(TABLE[5:20])):
            model.save(tmp_path / "model")
            twins = model, cc.load(tmp_path / "model")
            assert_array_equal(*(predict_all(twin, TABLE.shape) for twin in twins))
            assert_array_equal(*(twin.recommend().item for twin in twins))
            assert_array_equal(*(twin.fold_in(TABLE[:4]).recommend().score for twin in twins))

    def test_it_pickles(self, new):
        model = new().fit(TABLE)
        top = model.recommend()
        twin = pickle.loads(pickle.dumps(model))
        assert_array_equal(predict_all(twin, TABLE.shape), predict_all(model, TABLE.shape))
        assert_array_equal(twin.recommend().item, top.item)
