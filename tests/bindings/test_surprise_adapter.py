import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import surprise
from surprise.model_selection import GridSearchCV, KFold, cross_validate

import consistent_core as cc
from consistent_bindings.surprise import Algorithm, wrap
from consistent_core.models.graph.pagerank import PageRank
from samples import awkward_stars, predict_all, stars


def model(rank=2):
    return cc.Consistent(cc.SVD(rank=rank), item_shrinkage=2)


def dataset(user=int, item=int):
    """Shuffled, so that inner ids differ from raw ones."""
    users, items, values = cc.Ratings.from_dense(stars(density=0.7)).to_triples()
    frame = pd.DataFrame({"u": map(user, users), "i": map(item, items), "r": values})
    return surprise.Dataset.load_from_df(frame.sample(frac=1, random_state=0), surprise.Reader())


def trainset_of(triples):
    return surprise.Dataset(surprise.Reader()).construct_trainset([(*t, None) for t in triples])


def fitted_directly(trainset):
    return model().fit(cc.Ratings.from_triples(*zip(*trainset.build_testset(), strict=True)))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_cross_validation_scores_what_the_model_predicts(n_jobs):
    data, folds, expected = dataset(str, str), KFold(3, random_state=0), []
    for train, test in folds.split(data):
        users, items, values = zip(*test, strict=True)
        errors = fitted_directly(train).predict(users, items, clip=(1, 5)) - values
        expected.append(np.sqrt(np.mean(errors**2)))
    found = cross_validate(Algorithm(model()), data, cv=folds, n_jobs=n_jobs)
    np.testing.assert_allclose(found["test_rmse"], expected)


def test_a_grid_searches_the_settings_of_the_wrapper_and_of_its_model():
    given = model()
    grid = {"model": [given], "rank": [2, 30], "item_shrinkage": [1, 1000]}
    search = GridSearchCV(Algorithm, grid, cv=KFold(3, random_state=0), refit=True)
    search.fit(dataset())
    assert search.best_params["rmse"] == {"model": given, "rank": 2, "item_shrinkage": 1}
    assert len(set(search.cv_results["mean_test_rmse"])) == 4
    assert 1 <= search.predict(0, 0).est <= 5
    with pytest.raises(cc.InputError, match="not fitted"):
        given.predict(0, 0)


@pytest.mark.parametrize("name", [int, "{:03}".format])
def test_batches_agree_with_surprises_own_loop_and_with_the_model(name, capsys):
    trainset = dataset(name, name).build_full_trainset()
    algo = pickle.loads(pickle.dumps(Algorithm(model()).fit(trainset)))
    strangers = [(name(99), name(1), 3.0), (name(1), name(99), 3.0), (name(99), name(99), None)]
    testset = trainset.build_anti_testset() + strangers
    batch = algo.test(iter(testset))
    assert batch == [surprise.AlgoBase.predict(algo, *triple) for triple in testset]
    assert batch[0].details is not batch[1].details
    users, items, _ = zip(*testset, strict=True)
    expected = fitted_directly(trainset).predict(users, items)
    assert expected.max() > 5 == max(prediction.est for prediction in batch)
    unclipped = [algo.predict(*triple, clip=False).est for triple in testset]
    np.testing.assert_allclose(unclipped, expected)
    np.testing.assert_array_equal(algo.model_.predict(users, items), unclipped)
    assert algo.test([]) == []
    algo.test(testset[:2], verbose=True)
    assert capsys.readouterr().out.count("est =") == 2


def test_a_test_set_is_one_call_of_the_model():
    class Counting:
        calls = 0

        def fit(self, ratings):
            pass

        def predict(self, users, items):
            self.calls += 1
            return np.full(len(users), 3.0)

    trainset = dataset().build_full_trainset()
    algo = Algorithm(Counting()).fit(trainset)
    assert {prediction.est for prediction in algo.test(trainset.build_testset())} == {3}
    assert algo.model_.state.calls == 1


@pytest.mark.parametrize("name", [lambda k: (k, "x"), lambda k: k + 0.5, lambda k: k or "zero"])
def test_any_hashable_is_a_raw_id(name):
    plain = Algorithm(model()).fit(dataset().build_full_trainset())
    algo = Algorithm(model()).fit(dataset(name).build_full_trainset())
    for user in (0, 7, 99):
        assert algo.predict(name(user), 3).est == pytest.approx(plain.predict(user, 3).est, 1e-4)


def test_an_id_of_the_wrong_type_is_an_error_and_not_a_stranger():
    algo = Algorithm(model()).fit(dataset(str, str).build_full_trainset())
    with pytest.raises(cc.InputError, match="user ids are strings"):
        algo.predict(7, "3")


def test_repeated_pairs():
    trainset = trainset_of([("a", "x", 1), ("b", "y", 3), ("a", "x", 4)])
    assert Algorithm(cc.Fill()).fit(trainset).predict("b", "x").est == 2.5
    assert Algorithm(cc.Fill(), "last").fit(trainset).predict("b", "x").est == 4
    with pytest.raises(cc.InputError, match="user 'a' rated item 'x'"):
        Algorithm(cc.Fill(), "raise").fit(trainset)


def test_misuse_is_named():
    with pytest.raises(cc.InputError, match=r"no setting 'n_factors'.*rank"):
        Algorithm(model(), n_factors=3)
    with pytest.raises(cc.InputError, match="only ranks"):
        Algorithm(PageRank())
    with pytest.raises(cc.InputError, match="not fitted"):
        Algorithm(model()).predict(1, 1)
    with pytest.raises(cc.InputError, match="Surprise algorithm"):
        wrap(surprise.SVD)
    with pytest.raises(cc.InputError, match="seed"):
        wrap(surprise.SVD(), 2**32)
    with pytest.raises(cc.InputError, match="new users"):
        wrap(surprise.BaselineOnly()).fit(stars()).fold_in(stars())


@pytest.mark.parametrize("algo", [surprise.SVD(random_state=3), surprise.KNNWithMeans()])
def test_a_wrapped_algorithm_predicts_as_in_surprise_but_unclipped_and_quiet(algo, capsys):
    table = stars()
    found = predict_all(wrap(algo).fit(table), table.shape)
    assert capsys.readouterr().out == ""
    assert not hasattr(algo, "trainset")
    own = pickle.loads(pickle.dumps(algo))
    own.fit(trainset_of(zip(*cc.Ratings.from_dense(table).to_triples(), strict=True)))
    expected = [own.predict(*pair, clip=False).est for pair in np.ndindex(table.shape)]
    np.testing.assert_allclose(found.ravel(), expected)
    assert isinstance(algo, surprise.SVD) or found.max() > 5


class Dice(surprise.AlgoBase):
    def fit(self, trainset):
        self.level = np.random.random() + random.random()  # noqa: NPY002
        return super().fit(trainset)

    def estimate(self, u, i):
        return self.level


@pytest.mark.parametrize(
    "algo",
    [
        surprise.SVD(),
        surprise.NMF(),
        surprise.CoClustering(),
        surprise.NormalPredictor(),
        Dice(),
    ],
)
def test_the_seed_decides_and_the_global_generators_are_left_alone(algo):
    def global_state():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    table, before = stars(), global_state()
    first, again, other = (predict_all(wrap(algo, s).fit(table), table.shape) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert global_state() == before


def test_nmf_refuses_negative_values():
    with pytest.raises(cc.InputError, match=r"NMF cannot take negative.*'unit'"):
        cc.Consistent(wrap(surprise.NMF()), "shift").fit(stars())


def test_a_division_by_zero_inside_surprise_is_named():
    cosine = wrap(surprise.KNNBasic(sim_options={"name": "cosine"}))
    with pytest.raises(cc.InputError, match="KNNBasic divides by zero"):
        cosine.fit(np.array([[0.0, 0.0], [1.0, 2.0]]))


def test_divergence_is_an_error_and_not_the_top_rating():
    diverged = wrap(surprise.SVD(lr_all=10)).fit(100 * stars())
    with pytest.raises(cc.InputError, match="NaN for user 0, item 1"):
        diverged.predict(0, 1)


@pytest.mark.parametrize("kind", ["shift", "affine"])
@pytest.mark.parametrize("algo", [surprise.SVD(), surprise.KNNBasic()])
def test_empty_rows_and_columns(algo, kind):
    assert np.isfinite(cc.Consistent(wrap(algo), kind).fit(awkward_stars()).complete()).all()


@pytest.mark.parametrize(
    ("algo", "kind", "properties"),
    [
        (surprise.SVD(), "shift", ["user_shift", "item_shift"]),
        (surprise.KNNBasic(), "affine", ["user_shift", "user_scale"]),
        (surprise.NMF(), "unit", ["user_scale", "item_scale"]),
    ],
)
def test_the_audit_fails_before_wrapping_and_passes_after(algo, kind, properties):
    before, after = (cc.audit(m, stars()) for m in (wrap(algo), cc.Consistent(wrap(algo), kind, 0)))
    for name in properties:
        assert getattr(before, name) > 0.05
        assert getattr(after, name) < 1e-6


@pytest.mark.parametrize("extra", ["surprise", "sklearn"])
def test_a_missing_extra_says_what_to_install(extra):
    script = f"import sys; sys.modules[{extra!r}] = None; import consistent_bindings.{extra}"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("ImportError")
    assert f"pip install 'consistent-core[{extra}]'" in errors


def test_a_subclass_may_override_estimate_or_predict():
    class Lower(Algorithm):
        def estimate(self, u, i):
            if not self.trainset.knows_user(u):
                raise surprise.PredictionImpossible("a stranger")
            return super().estimate(u, i) - 0.25

    class Rounded(Algorithm):
        def predict(self, uid, iid, r_ui=None, clip=True, verbose=False):
            plain = super().predict(uid, iid, r_ui, clip, verbose)
            return plain._replace(est=round(plain.est))

    train, pairs = dataset().build_full_trainset(), [(1, 2, 3.0), (4, 5, 3.0)]
    plain, lower, rounded = (kind(model()).fit(train) for kind in (Algorithm, Lower, Rounded))
    expected = np.array([p.est for p in plain.test(pairs)])
    assert [p.est for p in lower.test(pairs)] == pytest.approx(expected - 0.25)
    assert lower.predict(1, 2).est == pytest.approx(expected[0] - 0.25)
    assert lower.predict(999, 2).details["was_impossible"]
    assert [p.est for p in rounded.test(pairs)] == expected.round().tolist()
