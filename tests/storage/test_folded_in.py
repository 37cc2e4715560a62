"""A saved or pickled folded-in model holds nothing of other users, and works as before."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import consistent_core as cc
from consistent_core.models.registry import MODELS
from samples import stars

ROWS, ITEMS, VALUES = cc.Ratings.from_dense(stars()).to_triples()
OTHERS = np.array([f"user-{k}" for k in range(ROWS.max() + 1)])
RATINGS = cc.Ratings.from_triples(OTHERS[ROWS], ITEMS, VALUES)
NEW = cc.Ratings.from_triples(["new"] * 3, [0, 1, 2], [5, 2, 4])
TEST = cc.Ratings.from_triples(["new", "new", "who"], [3, 4, 4], [5, 4, 4])
FEATURES = {user: [k % 3] for k, user in enumerate([*OTHERS, "new"])}
NEED_RATINGS = {"user-knn", "clustered-knn", "pagerank", "graph-convolution"}
LEAN = {name: MODELS[name] for name in MODELS if name not in NEED_RATINGS} | {
    "pooled": lambda: cc.BayesianFactors(2, 8, True, FEATURES),
    "wrapped": lambda: cc.Consistent(cc.BayesianFactors(2, 8, user_features=FEATURES), "unit"),
    "without": lambda: cc.WithoutUsers(cc.Consistent(cc.SVD(2)), OTHERS[:2]),
    "ranking": lambda: cc.Consistent(cc.WithoutUsers(cc.TopN(), OTHERS[:2])),
}


def uses(model):
    pairs = ["new", "new", "who", "who"], [3, 99, 4, 99]
    yield model.predict(*pairs, clip=model.predicts_ratings)
    yield model.explain(*pairs).status
    yield model.recommend(["new", "who"]).item
    yield model.similar_items(0).item
    yield model.fold_in(TEST, add_history=True).recommend().score
    yield str(cc.evaluate(model, TEST, n=5))


@pytest.mark.parametrize("name", LEAN)
def test_it_holds_no_other_user_and_does_the_same(name, tmp_path):
    served, path = LEAN[name]().fit(RATINGS).fold_in(NEW), tmp_path / "model"
    served.save(path)
    pickled = pickle.dumps(served)
    for content in (path.read_bytes(), pickled):
        assert b"user-" not in content
        assert RATINGS.by_user.indices.tobytes() not in content
    for twin in (cc.load(path), pickle.loads(pickled)):
        for found, expected in zip(uses(twin), uses(served), strict=True):
            assert_array_equal(found, expected)


def test_without_lists_it_says_what_to_do(tmp_path):
    cc.SVD(2).fit(RATINGS).fold_in(NEW).save(tmp_path / "model", lists=False)
    cc.load(tmp_path / "model").save(tmp_path / "again")
    model = cc.load(tmp_path / "again")
    assert len(model.recommend(familiarity=0)) == 10
    with pytest.raises(cc.InputError, match="lists=True"):
        model.recommend()


@pytest.mark.parametrize("kind", ["", "features-", "pooling-", "without-users-"])
def test_a_version_1_file_comes_out_clean(kind, tmp_path):
    old = cc.load(Path(__file__).with_name("version_1") / f"{kind}folded-in.model")
    old.save(tmp_path / "model")
    assert b"user-" not in (tmp_path / "model").read_bytes()
    assert_array_equal(cc.load(tmp_path / "model").recommend().score, old.recommend().score)
