import numpy as np
import pandas
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc

RNG = np.random.default_rng(0)
TRAITS = RNG.normal(size=(60, 2))
FULL = 10 + RNG.normal(0.5, 0.7, (80, 2)) @ TRAITS.T + RNG.normal(0, 0.2, (80, 60))
IDS = np.array([f"{(7 * k) % 60:02}" for k in range(60)])  # new ids sort among the old
ROWS, COLUMNS = np.nonzero(RNG.random((80, 50)) < 0.4)
NEW = IDS[50:]
ALL = cc.Ratings.from_triples(
    [*ROWS, *[0] * 5], IDS[[*COLUMNS, *range(50, 55)]], [*FULL[ROWS, COLUMNS], *[9] * 5]
)
TRAIN = ALL.subset(~np.isin(ALL.to_triples()[1], NEW))  # half of the new items have columns


def bayes(features=(IDS, TRAITS)):
    return cc.BayesianFactors(3, 20, item_features=features)


@pytest.fixture(scope="module", params=["plain", "shift", "affine", "without", "folded", "loaded"])
def model(request, tmp_path_factory):
    if request.param in ("shift", "affine"):
        return cc.Consistent(bayes(), request.param).fit(TRAIN)
    fitted = (cc.WithoutUsers(bayes(), [1]) if request.param == "without" else bayes()).fit(TRAIN)
    if request.param == "loaded":
        fitted.fold_in(TRAIN).save(path := tmp_path_factory.mktemp("new") / "model")
        return cc.load(path)
    return fitted.fold_in(TRAIN) if request.param == "folded" else fitted


def test_new_items_are_predicted(model):
    predictions = model.predict(np.arange(80).repeat(10), np.tile(NEW, 80), unknown="raise")
    assert np.std(predictions - FULL[:, 50:].ravel()) < 0.4 * FULL[:, 50:].std()
    assert np.corrcoef(model.predict(999, NEW), FULL[:, 50:].mean(axis=0))[0, 1] > 0.9
    assert set(model.explain(1, NEW).status) == {"new item"}
    columns = TRAIN.items.positions(NEW[:5])
    assert model.complete().shape == TRAIN.shape
    assert_allclose(model.complete()[1, columns], model.predict(1, NEW[:5]), atol=1e-5)


@pytest.mark.parametrize("user", [1, 999])
@pytest.mark.parametrize("familiarity", [0, 0.3, 1])
def test_new_items_are_listed(model, user, familiarity):
    best = NEW[np.argsort(-model.predict(user, NEW))]
    ask = {"users": [user], "familiarity": familiarity, "reasons": True}
    top = model.recommend(n=4, items=NEW, exclude=[(user, best[0])], **ask)
    assert_array_equal(top.item, best[1:5])
    assert_allclose(top.score, model.predict(user, top.item))
    everything = model.recommend(n=99, **ask).item
    assert_array_equal(everything[np.isin(everything, NEW)], best)
    assert (set(everything[-10:]) == set(NEW)) == (familiarity == 1)


def test_a_new_item_is_not_offered_to_whoever_rated_it(model, tmp_path):
    given = cc.Ratings.from_triples([500] * 4, IDS[[0, 1, 50, 59]], [9, 10, 11, 12])
    model.fold_in(given).save(tmp_path / "model")
    one_more = cc.Ratings.from_triples([500], IDS[[2]], [9])
    served = cc.load(tmp_path / "model").fold_in(one_more, add_history=True)
    assert set(served.recommend(n=99).item) == set(IDS[3:50]) | set(IDS[51:59])


def test_evaluate_uses_the_features(model):
    test = cc.Ratings.from_triples([1] * 10, NEW, FULL[1, 50:])
    found = cc.evaluate(model, test, n=5, threshold=0, familiarity=0)
    errors = model.predict(1, NEW, clip=True) - FULL[1, 50:]
    assert found.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_features_may_be_a_lazy_frame():
    lazy = polars.DataFrame({"item": IDS, "a": TRAITS[:, 0], "b": TRAITS[:, 1]}).lazy()
    assert_array_equal(*(m.fit(TRAIN).predict(1, NEW) for m in (bayes(lazy), bayes())))


def test_new_films_beat_the_users_mean(data):
    frame = pandas.read_csv(data / "ml-latest-small" / "ratings.csv")
    genres = pandas.read_csv(data / "ml-latest-small" / "movies.csv", index_col=0).genres
    films = np.unique(frame.movieId)
    held = frame.movieId.isin(np.random.default_rng(0).choice(films, films.size // 10, False))
    train, test = frame[~held], frame[held]
    model = cc.BayesianFactors(sweeps=10, item_features=genres.str.get_dummies("|")).fit(train)
    means = test.userId.map(train.groupby("userId").rating.mean())
    assert cc.evaluate(model, test).rmse < 0.98 * np.sqrt(np.mean((means - test.rating) ** 2))
